"""What a row of the test table is, and the checks that every row gains."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import torch
from hypothesis import strategies as st
from hypothesis.extra import numpy as shapes
from numpy.testing import assert_allclose, assert_array_equal

import tinyreg
from tinyreg import autograd, tape

ANY = st.tuples(shapes.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3))
LAYOUTS = ("contiguous", "transposed", "strided")


def broadcasting(count=2):
    found = shapes.mutually_broadcastable_shapes(
        num_shapes=count, max_dims=3, min_side=0, max_side=3
    )
    return found.map(lambda result: result.input_shapes)


def sized(*patterns, low=1, high=3):
    """Shapes from patterns such as "nk", "km": a letter is a drawn size, a digit a fixed one."""
    letters = sorted({letter for pattern in patterns for letter in pattern if letter.isalpha()})
    drawn = st.fixed_dictionaries(dict.fromkeys(letters, st.integers(low, high)))
    return drawn.map(lambda size: tuple(tuple(int(size.get(c, c)) for c in p) for p in patterns))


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
    shapes: st.SearchStrategy = ANY
    values: tuple[Callable, ...] = (normal,)  # one per input; the last one repeats
    random: bool = False  # PyTorch's draws differ, so only shapes and dtypes are compared
    reads_values: bool = False  # its shapes or branches depend on the data, so no tape can hold it

    def arrays(self, sizes, seed, dtype):
        random = np.random.default_rng(seed)
        makers = [*self.values, *[self.values[-1]] * len(sizes)]
        made = [np.asarray(make(random, size)) for make, size in zip(makers, sizes, strict=False)]
        return [a.astype(dtype) if a.dtype.kind == "f" else a for a in made]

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


def with_gradients(T, outputs, inputs):
    """The outputs, then the gradient of a fixed weighted sum of them for each float input."""
    tracked, varied = (
        [y for y in outputs if y.requires_grad],
        [x for x in inputs if x.requires_grad],
    )
    if not tracked:
        return outputs
    waves = [np.cos(np.arange(np.prod(y.shape, dtype=int)) + 0.3) for y in tracked]
    seeds = [
        T.tensor(w.tolist(), dtype=y.dtype).reshape(y.shape)
        for w, y in zip(waves, tracked, strict=True)
    ]
    return [*outputs, *T.autograd.grad(tracked, varied, seeds, materialize_grads=True)]


def assert_close(ours, theirs, dtype):
    tolerance = 2e-4 if dtype == np.float32 else 1e-9
    assert_allclose(
        ours.detach().numpy(), theirs.detach().numpy(), tolerance, tolerance / 10, strict=True
    )


def check_against_pytorch(row, arrays, layout, dtype):
    inputs, others = leaves(tinyreg, arrays, layout), leaves(torch, arrays)
    outputs = row.run(tinyreg, *inputs)
    ours = with_gradients(tinyreg, outputs, inputs)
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


def check_replay(row, arrays, later_arrays, layout, dtype):
    """A tape recorded on some values gives the eager results on others."""
    inputs = leaves(tinyreg, arrays, layout)

    def compute():
        return with_gradients(tinyreg, flat(row.call(tinyreg, *inputs)), inputs)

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
        assert_close(replayed, eager, dtype)
