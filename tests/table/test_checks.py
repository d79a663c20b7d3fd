"""The table's checks can fail: each row is spoiled on purpose, in the ways that ops go wrong."""

import dataclasses
import math

import numpy as np
import pytest

import tinyreg
from tests.table import ROWS, rows
from tinyreg import tape
from tinyreg.autograd.op import op

# Rows whose results are constant between jumps, so that their right gradient is zero.
FLAT = {
    *("all", "any", "argmax", "argmin", "ceil", "floor", "round", "sign", "trunc", "comparisons"),
    *("rounded-division", "finiteness", "fills", "multinomial", "searchsorted", "scipy-loop"),
}
# The position of an input that has no gradient, in a row whose other inputs have one.
FLAT_INPUT = {
    **{f"{name} density": 2 for name in ("Uniform", "OneHotCategorical")},
    **{
        f"{name}{form} density": 2
        for name in ("Bernoulli", "Categorical")
        for form in ("", " logits")
    },
    "everyday-optimizer": 0,
    "grid_sample-nearest-border": 1,
}
# The position of an input that is meant to be a single number.
SINGLE_INPUT = {
    "assign-mask": 2,
    "conv2d-one-filter": 2,
    "everyday-optimizer": 0,
    "masked-fill": 2,
    "nn.CrossEntropyLoss-unbatched": 1,
    "nn.MultiMarginLoss-unbatched-p": 1,
}


def each_row(condition=lambda row: True):
    return pytest.mark.parametrize("row", list(filter(condition, ROWS)), ids=lambda row: row.name)


def spoiled(row, inputs=lambda *xs: xs, outputs=lambda y: y):
    """The row, with a fault on tinyreg's side only."""

    def call(T, *tensors):
        if T is not tinyreg:
            return row.call(T, *tensors)
        return [outputs(y) for y in rows.flat(row.call(T, *inputs(*tensors)))]

    return dataclasses.replace(row, call=call)


def at(position, change):
    return lambda *xs: [change(x) if i == position else x for i, x in enumerate(xs)]


def with_rule(rule):
    """A copy whose derivative is `rule`."""
    copy = op(lambda x: tape.copy(x), rule, name="spoiled", native=True)
    return lambda x: copy(x) if x.requires_grad else x


def with_values(change):
    """Other values, with the gradient of a copy. A tape does not see what NumPy does here."""
    return op(lambda x: np.array(change(x), x.dtype), lambda g: g, name="spoiled", native=True)


def last_one_off(array):
    array = array.copy()
    array.flat[-1] = (
        array.flat[-1] * 1.001 + 1e-6 if array.dtype.kind == "f" else array.flat[-1] == 0
    )
    return array


def reordered(array):
    return np.roll(array, 1) if array.size > 1 else last_one_off(array)


def without_strides(array):
    """What a kernel reads if it takes the array for contiguous."""
    return np.lib.stride_tricks.as_strided(array, strides=array.copy().strides)


def pooled(g):
    """Right for one element, and for a gradient that is the same everywhere."""
    return g * 0 + g.mean()


def bent(g, x):
    """Its value is right, and its derivative is not."""
    return g * (1 + 0.01 * (x - x.detach())) if isinstance(x, tinyreg.Tensor) else g


def stretched_without_a_sum(*tensors):
    """Broadcasts, and gives each input the gradient of its first copy only."""
    common = tinyreg.broadcast_shapes(*(x.shape for x in tensors))

    def stretched(x):
        first = tuple(map(slice, (1,) * (len(common) - x.ndim) + tuple(x.shape)))
        stretch = op(
            lambda x: np.broadcast_to(x, common).copy(), lambda g: g[first], name="spoiled"
        )
        return stretch(x)

    return map(stretched, tensors)


def sloped_inputs(row):
    """The positions of the inputs that should have a gradient other than zero."""
    arrays = row.full_arrays("contiguous", np.float64)
    floats = [i for i, array in enumerate(arrays) if array.dtype.kind == "f"]
    return [] if row.name in FLAT else [i for i in floats if i != FLAT_INPUT.get(row.name)]


def broadcasts(row):
    return row.sizes.full == rows.broadcasting(len(row.sizes.full[0])).full


@each_row()
def test_full_examples_have_several_different_elements_and_strided_memory(row):
    for layout in rows.LAYOUTS:
        inputs = rows.leaves(tinyreg, row.full_arrays(layout, np.float32), layout)
        for position, x in enumerate(inputs):
            if position != SINGLE_INPUT.get(row.name):
                assert len(np.unique(x.detach().numpy())) > 1
                assert layout != "strided" or not x.is_contiguous()
        assert all(y.numel() for y in row.run(tinyreg, *inputs))


@pytest.mark.parametrize("count", [2, 3])
def test_full_examples_of_broadcasting_stretch_every_input(count):
    for shapes in rows.broadcasting(count).full:
        assert math.prod(np.broadcast_shapes(*shapes)) > max(map(math.prod, shapes))


@each_row()
def test_a_wrong_value_is_noticed(row):
    # Draws are compared on average, which shows only larger faults.
    for change in [lambda y: 1.5 * y] if row.random else [last_one_off, reordered]:
        with pytest.raises(AssertionError):
            rows.check_full_against_pytorch(spoiled(row, outputs=with_values(change)))


@each_row(lambda row: row.name != "fills")  # it reads only its input's shape
def test_ignored_strides_are_noticed(row):
    with pytest.raises(AssertionError):
        rows.check_full_against_pytorch(
            spoiled(row, lambda *xs: map(with_values(without_strides), xs))
        )


@each_row(sloped_inputs)
def test_a_wrong_gradient_is_noticed_for_each_input(row):
    for position in sloped_inputs(row):
        rule = (lambda g: 1.01 * g) if position == SINGLE_INPUT.get(row.name) else pooled
        wrong = spoiled(row, at(position, with_rule(rule)))
        with pytest.raises(AssertionError, match="first derivative"):
            rows.check_full_derivatives(wrong)
        if not row.random:
            with pytest.raises(AssertionError):
                rows.check_full_against_pytorch(wrong)


@each_row(lambda row: row.name in FLAT)
def test_a_gradient_where_there_is_none_is_noticed(row):
    def call(T, x, *rest):
        first, *others = rows.flat(row.call(T, x, *rest))
        leak = (x - x.detach()).sum() * (T is tinyreg)
        return first + leak, *others

    with pytest.raises(AssertionError):
        rows.check_full_derivatives(dataclasses.replace(row, call=call))


@each_row(sloped_inputs)
def test_a_wrong_second_derivative_is_noticed(row):
    with pytest.raises(AssertionError, match="second derivative"):
        rows.check_full_derivatives(spoiled(row, lambda *xs: map(with_rule(bent), xs)))


@each_row(lambda row: broadcasts(row) and sloped_inputs(row))
def test_a_missing_sum_over_broadcast_axes_is_noticed(row):
    for check in (rows.check_full_against_pytorch, rows.check_full_derivatives):
        with pytest.raises(AssertionError):
            check(spoiled(row, stretched_without_a_sum))


@each_row(lambda row: not row.reads_values)
def test_a_stale_replay_is_noticed(row):
    with pytest.raises(AssertionError, match="the bits differ"):
        rows.check_full_replays(spoiled(row, outputs=with_values(np.copy)))


def test_a_replay_that_is_off_in_the_last_bit_is_noticed():
    def call(T, x):
        return x * (1 + 2.0**-23 if tinyreg.tape.recording() else 1)

    with pytest.raises(AssertionError, match="the bits differ"):
        rows.check_large_replays(rows.Row("drifting", call))


def test_a_rule_that_is_wrong_only_while_it_builds_a_graph_is_noticed():
    wrong = with_rule(lambda g: 2 * g if isinstance(g, tinyreg.Tensor) else g)
    with pytest.raises(AssertionError):
        rows.check_full_derivatives(rows.Row("sinh", lambda T, x: wrong(x).sinh()))


@pytest.mark.parametrize("rule", [pooled, bent])
def test_the_whole_jacobians_of_drawn_examples_notice_a_wrong_rule(rule):
    row = rows.Row("sinh", lambda T, x: with_rule(rule)(x).sinh())
    with pytest.raises(RuntimeError, match="Jacobian mismatch"):
        rows.check_against_differences(row, row.arrays([(2,)], 0, np.float64), "strided")
