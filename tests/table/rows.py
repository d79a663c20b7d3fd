"""What a row of the test table is, and the checks that every row gains."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations, cycle, product
from math import prod
from typing import NamedTuple

import numpy as np
import torch
from hypothesis import strategies as st
from hypothesis.extra import numpy as shapes
from numpy.testing import assert_allclose, assert_array_equal, assert_array_less

import tinyreg
from tinyreg import autograd, tape

LAYOUTS = ("contiguous", "transposed", "strided")


class Sizes(NamedTuple):
    """The shapes of a row's inputs: a strategy that reaches the edges, and a full set per layout.

    Drawn shapes are often empty or of one element, where most wrong rules give right results.
    The `large` set has thousands of elements, where loops run in vectors and sums in blocks.
    """

    drawn: st.SearchStrategy
    full: tuple
    large: tuple


def any_shape(count=1):
    drawn = shapes.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)
    full = [(3, 23), (2, 3, 4), (4, 5)]
    large = ((5, 21, 43),) * count
    return Sizes(drawn.map(lambda s: (s,) * count), tuple((s,) * count for s in full), large)


def broadcasting(count=2):
    found = shapes.mutually_broadcastable_shapes(
        num_shapes=count, max_dims=3, min_side=0, max_side=3
    )
    # Each input is stretched along an axis of size 1, and each also gains an axis.
    full = [(2, 1, 19), (3, 1), (19,)], [(3, 4), (2, 3, 1), (2, 1, 4)], [(3, 1), (4,), (2, 1, 1)]
    large = [(11, 1, 43), (21, 1), (43,)][:count]
    return Sizes(found.map(lambda r: r.input_shapes), tuple(s[:count] for s in full), large)


def sized(*patterns, low=1, high=3, most=300):
    """Shapes from patterns such as "nk", "km": a letter is a size that varies, a digit a fixed one.

    A small letter is drawn between `low` and `high`. A capital is drawn as 1, to save time. In the
    full and large shapes every letter is between 2 and `most`.
    """
    letters = list(dict.fromkeys(filter(str.isalpha, "".join(patterns))))

    def spelled(size):
        return tuple(tuple(int(size.get(c, c)) for c in pattern) for pattern in patterns)

    drawn = {c: st.integers(low, high) if c.islower() else st.just(1) for c in sorted(letters)}
    full = [
        {c: min(size, most) for c, size in zip(letters, cycle(sizes))}
        for sizes in ((5, 9, 4, 3), (2, 3, 4), (4, 3, 2))
    ]
    for base in range(2, most + 1):
        large = spelled({c: min(base + i % 3, most) for i, c in enumerate(letters)})
        if max(map(prod, large), default=0) > 3000:
            break
    return Sizes(st.fixed_dictionaries(drawn).map(spelled), tuple(map(spelled, full)), large)


ANY = any_shape()


def normal(random, shape):
    return random.normal(size=shape)


def positive(random, shape):
    return random.uniform(0.3, 2, shape)


def probability(random, shape):
    return random.uniform(0.05, 0.95, shape)


def below(count):
    return lambda random, shape: random.integers(count, size=shape)


def boolean(random, shape):
    return random.random(shape) < 0.5


@dataclass(frozen=True)
class Row:
    """`call(T, *tensors)` runs on the framework T and returns a tensor or several."""

    name: str
    call: Callable
    sizes: Sizes = ANY
    values: tuple[Callable, ...] = (normal,)  # one per input; the last one repeats
    random: bool = False  # PyTorch's draws differ, so they are compared on average
    reads_values: bool = False  # its shapes or branches depend on the data, so no tape can hold it

    @property
    def shapes(self):
        return self.sizes.drawn

    def arrays(self, sizes, seed, dtype):
        random = np.random.default_rng(seed)
        makers = [*self.values, *[self.values[-1]] * len(sizes)]
        made = [np.asarray(make(random, size)) for make, size in zip(makers, sizes, strict=False)]
        return [a.astype(dtype) if a.dtype.kind == "f" else a for a in made]

    def full_arrays(self, layout, dtype, unlike=()):
        """Inputs of the full shapes. None is one value repeated, or equals its twin in `unlike`."""
        for seed in range(100):
            made = self.arrays(self.sizes.full[LAYOUTS.index(layout)], seed, dtype)
            if all(a.size == 1 or a.std() for a in made) and not any(
                map(np.array_equal, made, unlike)
            ):
                return made
        raise ValueError(f"the values of {self.name} do not vary")

    def run(self, T, *tensors):
        T.manual_seed(0)  # the same masks on every call
        return flat(self.call(T, *tensors))


def flat(result):
    if isinstance(result, tuple | list):
        return [tensor for part in result for tensor in flat(part)]
    return [] if result is None else [result]


def laid_out(array, layout):
    if layout == "strided" and array.ndim:
        return np.repeat(array, 2, axis=-1)[..., ::2]
    return np.array(array, order="F" if layout == "transposed" else "C")


def leaves(T, arrays, layout="contiguous"):
    return [T.from_numpy(laid_out(a, layout)).requires_grad_(a.dtype.kind == "f") for a in arrays]


def upstream(T, outputs, layout="contiguous"):
    """A gradient for each output, in which no two numbers are the same."""
    seeds = []
    for number, y in enumerate(outputs):
        wave = np.cos(np.arange(y.numel()) + 0.3 + 0.37 * number).reshape(tuple(y.shape))
        seeds.append(T.tensor(wave.tolist(), dtype=y.dtype).reshape(y.shape))
    if layout == "contiguous":
        return seeds
    return [T.from_numpy(laid_out(seed.numpy(), layout)) for seed in seeds]


def tracked(tensors):
    return [tensor for tensor in tensors if tensor.requires_grad]


def with_gradients(T, outputs, inputs, layout="contiguous"):
    """The outputs, then the gradient of a fixed weighted sum of them for each float input."""
    if not (ends := tracked(outputs)):
        return outputs
    seeds = upstream(T, ends, layout)
    return [*outputs, *T.autograd.grad(ends, tracked(inputs), seeds, materialize_grads=True)]


def assert_close(ours, theirs, dtype):
    tolerance = 2e-4 if dtype == np.float32 else 1e-9
    assert_allclose(
        ours.detach().numpy(), theirs.detach().numpy(), tolerance, tolerance / 10, strict=True
    )


def check_against_pytorch(row, arrays, layout, dtype):
    inputs, others = leaves(tinyreg, arrays, layout), leaves(torch, arrays)
    outputs = row.run(tinyreg, *inputs)
    ours = with_gradients(tinyreg, outputs, inputs, layout)
    theirs = with_gradients(torch, row.run(torch, *others), others)
    for a, b in zip(ours, theirs, strict=True):
        assert (tuple(a.shape), str(a.dtype)) == (tuple(b.shape), str(b.dtype))
        if not row.random:
            assert_close(a, b, dtype)
    gradients = [x.detach().numpy() for x in ours[len(outputs) :]]
    assert not any(np.shares_memory(*pair) for pair in combinations(gradients, 2))
    for tensor, array in zip(inputs, arrays, strict=True):
        assert_array_equal(tensor.detach().numpy(), array, "an input was mutated")


def check_against_differences(row, arrays, layout):
    inputs = leaves(tinyreg, arrays, layout)
    if any(x.requires_grad for x in inputs):
        for check in (autograd.gradcheck, autograd.gradgradcheck):
            check(lambda *tensors: row.run(tinyreg, *tensors), inputs, atol=1e-6, rtol=1e-4)


def check_along_directions(row, arrays, layout):
    """Two derivatives along one random direction per input, which is quick at any size."""
    inputs = leaves(tinyreg, arrays, layout)
    varied = tracked(inputs)

    def outputs():
        return tracked(row.run(tinyreg, *inputs))

    def gradients(create_graph=True):
        return autograd.grad(
            outputs(), varied, seeds, create_graph=create_graph, materialize_grads=True
        )

    if seeds := [seed.requires_grad_() for seed in upstream(tinyreg, outputs(), layout)]:
        assert_slopes(outputs, varied, "first derivative")
        for with_graph, plain in zip(gradients(), gradients(False), strict=True):
            assert_close(with_graph, plain, np.float64)
        assert_slopes(gradients, [*varied, *seeds], "second derivative")


def assert_slopes(function, varied, message, step=1e-6):
    # No input has this seed. Along itself, a scale-free op such as `normalize` has no slope.
    random, results = np.random.default_rng(1000), function()
    weights = [tinyreg.from_numpy(np.asarray(random.normal(size=y.shape))) for y in results]

    def total(results):
        return sum((y * weight).sum() for y, weight in zip(results, weights, strict=True))

    value = total(results) + 0 * varied[0].sum()  # in the graph even if every result is constant
    for x, slope in zip(varied, autograd.grad(value, varied, materialize_grads=True), strict=True):
        array, direction, ends = x.detach().numpy(), random.normal(size=x.shape), []
        centre = array.copy()
        for nudge in (step, -step):
            array[...] = centre + nudge * direction
            ends.append(total(function()).item())
        array[...] = centre
        exact = (slope.numpy() * direction).sum()
        assert_allclose(exact, (ends[0] - ends[1]) / (2 * step), 1e-5, 1e-6, err_msg=message)


def check_draws(row, arrays, layout, count=150):
    """Each element of a random result has PyTorch's mean and spread, within six standard errors."""

    def draws(T):
        inputs = [x.detach() for x in leaves(T, arrays, layout)]
        T.manual_seed(0)
        results = (flat(row.call(T, *inputs)) for _ in range(count))
        return [np.concatenate([y.numpy().ravel() for y in ys], dtype=float) for ys in results]

    both = np.array([draws(tinyreg), draws(torch)])
    for measure in (both, np.abs(both - both.mean((0, 1)))):
        # A small bias that all elements share shows only in their mean, so that is one more column.
        columns = np.dstack([measure, np.abs(measure).mean(2)])
        ours, theirs = columns.mean(1)
        error = np.sqrt(2 * columns.var((0, 1)) / count)
        assert_array_less(np.abs(ours - theirs), 6 * error + 1e-6)


def check_replay(row, arrays, later_arrays, layout, tracking=True):
    """A tape recorded on some values gives the very bits of eager mode on others."""
    inputs, seeds = [x if tracking else x.detach() for x in leaves(tinyreg, arrays, layout)], []

    def compute():
        outputs = flat(row.call(tinyreg, *inputs))
        if not (tracking and (ends := tracked(outputs))):
            return outputs
        seeds[:] = seeds or upstream(tinyreg, ends, layout)  # made once, before the recording
        return [*outputs, *autograd.grad(ends, tracked(inputs), seeds, materialize_grads=True)]

    def step():
        for target, result in zip(targets, compute(), strict=True):
            target.copy_(result.detach())

    targets = [result.detach().clone() for result in compute()]
    recorded = tape.record(step)
    if row.reads_values:
        assert isinstance(recorded, str)
        return
    assert isinstance(recorded, tape.Tape), recorded
    for tensor, array in zip(inputs, later_arrays, strict=True):
        tensor.detach().numpy()[...] = array
    for _ in range(2):  # the second replay starts from used buffers
        tinyreg.manual_seed(1)
        recorded.play()
    tinyreg.manual_seed(1)
    for replayed, eager in zip(targets, compute(), strict=True):
        assert_same_bits(replayed.numpy(), eager.detach().numpy())


def assert_same_bits(ours, theirs):
    """Any NaN equals any other, but the sign of a zero counts."""
    assert_array_equal(ours, theirs, "the bits differ", strict=True)
    assert_array_equal(
        np.signbit(ours[ours == 0]), np.signbit(theirs[ours == 0]), "the bits differ"
    )


def check_full_against_pytorch(row):
    for layout, dtype in product(LAYOUTS, (np.float64, np.float32)):
        check_against_pytorch(row, row.full_arrays(layout, dtype), layout, dtype)
    if row.random:
        check_draws(row, row.full_arrays("strided", np.float32), "strided")


def check_full_derivatives(row):
    for layout in LAYOUTS:
        check_along_directions(row, row.full_arrays(layout, np.float64), layout)


def check_full_replays(row):
    for layout, dtype in product(LAYOUTS, (np.float32, np.float64)):
        first = row.full_arrays(layout, dtype)
        check_replay(row, first, row.full_arrays(layout, dtype, unlike=first), layout)


def check_large_against_pytorch(row):
    for layout in LAYOUTS:
        check_against_pytorch(row, row.arrays(row.sizes.large, 0, np.float64), layout, np.float64)


def check_large_replays(row):
    """Also outside a graph, where ops take other paths, and with ties and zeros of both signs."""
    for layout, dtype in product(LAYOUTS, (np.float32, np.float64)):
        first, later = (row.arrays(row.sizes.large, seed, dtype) for seed in (0, 1))
        check_replay(row, first, later, layout)
        check_replay(row, first, later, layout, tracking=False)
        if row.values == (normal,):
            check_replay(row, first, [np.round(a / 6) for a in later], layout)
