"""`op`: lists of inputs and results, what its nodes hold, and its generated source."""

import gc
import inspect
import traceback
from contextlib import nullcontext
from types import FunctionType, ModuleType

import numpy as np
import pytest
import torch

import tinyreg
from tests.table import ROWS, rows
from tinyreg import autograd, tape
from tinyreg.autograd import engine
from tinyreg.autograd.graph import Leaf, Node, Port, wrap
from tinyreg.autograd.op import OpNode, op

squares = op(
    lambda terms, scale: np.asarray(scale * sum((x * x).sum() for x in terms)),
    lambda g, terms, scale, wanted: [e and 2 * scale * g * x for x, e in zip(terms, wanted)],  # noqa: B905
    name="squares",
    native=True,
    takes_list=True,
)
sine_and_cosine = op(
    lambda x: (np.sin(x), np.cos(x)),
    lambda g, out: g.get(0, 0) * out[1] - g.get(1, 0) * out[0],
    name="sine_and_cosine",
    returns_list=True,
)


def leaf(*values):
    return tinyreg.tensor(values, dtype=tinyreg.float64, requires_grad=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: squares([a, a.new_ones(2), b, a], 0.5),
        lambda a, b: sine_and_cosine(a)[1] * b.sum(),
        lambda a, b: tinyreg.mul(*sine_and_cosine(a * b.sum())),
    ],
)
def test_lists_of_inputs_and_results_have_two_derivatives(function):
    inputs = leaf(0.3, -1.0), leaf(0.5, 2.0, -0.7)
    assert autograd.gradcheck(function, inputs) and autograd.gradgradcheck(function, inputs)


def test_ops_of_lists_run_on_bare_arrays():
    assert squares([np.ones(2), np.ones(3)], 2.0) == 10
    assert [x.tolist() for x in sine_and_cosine(np.zeros(1))] == [[0], [1]]


def test_every_saved_item_of_a_list_is_guarded_and_freed():
    first, second = leaf(1.0) * 1, leaf(1.0, 2.0) * 1
    total, (sine, cosine) = squares([first, second], 1.0), sine_and_cosine(leaf(1.0, 2.0, 3.0))
    second.add_(1), cosine.add_(1)
    with pytest.raises(RuntimeError, match=r"shape \(2,\) that the gradient of squares"):
        total.backward()
    with pytest.raises(RuntimeError, match=r"shape \(3,\) that the gradient of sine_and_cosine"):
        sine.sum().backward()
    for result in (squares([leaf(1.0)], 1.0), sine_and_cosine(leaf(1.0))[0]):
        result.backward()
        with pytest.raises(RuntimeError, match="a second time"):
            result.backward()


def hidden_arrays(value, in_plain_sight=True):
    """The arrays that are reached through anything but tuples and lists."""
    if isinstance(value, np.ndarray):
        return [] if in_plain_sight else [value]
    if isinstance(value, tuple | list):
        return [array for item in value for array in hidden_arrays(item, in_plain_sight)]
    if isinstance(value, FunctionType):
        held = [*(value.__closure__ or ()), *(value.__defaults__ or ())]
    else:
        held = [] if isinstance(value, type | ModuleType | np.ufunc) else gc.get_referents(value)
    return hidden_arrays(held, False) if held else []


def test_the_search_for_hidden_arrays_finds_them():
    array = np.ones(2)
    assert not hidden_arrays([1, (array, None), slice(2)])
    assert all(map(hidden_arrays, [lambda: array, array.sum, wrap(array), [{"key": array}]]))


def inner_nodes(row):
    results = row.run(tinyreg, *rows.leaves(tinyreg, row.full_arrays("contiguous", np.float64)))
    stack, seen = [result.grad_fn for result in results], {None}
    while stack:
        if (node := stack.pop()) not in seen:
            seen.add(node)
            stack += node.edges
            if type(node) not in (Leaf, Port):
                yield node


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_nodes_are_ops_that_keep_the_arrays_of_a_call_in_plain_sight(row):
    """A setting may hold tables that all calls share, as the plan of a convolution does."""
    for first, second in zip(inner_nodes(row), inner_nodes(row), strict=True):
        assert type(first) is OpNode
        ours, theirs = hidden_arrays(first.saved), hidden_arrays(second.saved)
        assert list(map(id, ours)) == list(map(id, theirs)), first


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_rules_give_the_same_bits_for_arrays_and_for_recorded_tensors(row):
    inputs = rows.leaves(tinyreg, row.full_arrays("transposed", np.float32), "transposed")
    outputs, found = rows.tracked(row.run(tinyreg, *inputs)), []
    seeds = rows.upstream(tinyreg, outputs)

    def backward():
        if outputs:
            grads = autograd.grad(outputs, rows.tracked(inputs), seeds, True, allow_unused=True)
            found.append([grad._array.copy() for grad in grads if grad is not None])

    backward()
    tape.record(backward)
    assert len(found) == (2 if outputs else 0)
    for bare, recorded in zip(*found, strict=True):
        np.testing.assert_array_equal(bare, recorded, strict=True)


def test_tracebacks_and_inspect_show_the_generated_code():
    single = op(lambda x: x.reshape(7), lambda g: g, name="twin", native=True)
    double = op(lambda x, y: x + y, lambda g: 1 / 0, name="twin", native=True)
    with pytest.raises(ValueError, match="reshape") as forward:
        single(leaf(1.0))
    with pytest.raises(ZeroDivisionError) as backward:
        double(leaf(1.0), 2).backward()
    assert "out = compute(a0, )" in "".join(traceback.format_tb(forward.tb))
    assert "rule0(g, )" in "".join(traceback.format_tb(backward.tb))
    assert inspect.getsource(single).startswith("def run_op(x0, ):")
    assert inspect.getsource(double).startswith("def run_op(x0, x1, ):")


@pytest.mark.parametrize("source", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("target", [np.float32, np.float64])
@pytest.mark.parametrize("full", [(3, 5, 7), (40, 9, 20), (300, 9, 4), (3, 40, 100)])
def test_a_broadcast_is_undone_alike_for_arrays_and_tensors(source, target, full):
    """The strides must agree too, since they decide the order of any later sum."""
    values = np.random.default_rng(0).normal(size=full).astype(source)
    a, b, c = full
    for grad in (values, np.asfortranarray(values), np.broadcast_to(values[:1], full)):
        for shape in [(), (1,), (c,), (b, 1), (b, c), (a, 1, 1), (1, b, 1), (a, 1, c), full]:
            node = Node(np.empty(shape, target))
            bare, tensor = engine._conform(grad, node), engine._conform(wrap(grad), node)._array
            assert bare.shape == shape and bare.tobytes() == tensor.tobytes()
            assert bare.squeeze().strides == tensor.squeeze().strides


@pytest.mark.parametrize(
    ("name", "arguments", "frees"),
    [
        ("dropout", (0.5,), True),
        ("leaky_relu", (), True),
        ("hardtanh", (), True),
        ("max_pool2d", (2,), True),
        ("pad", ((1, 1),), False),
        ("pixel_shuffle", (2,), False),
    ],
)
@pytest.mark.parametrize("T", [tinyreg, torch], ids=["tinyreg", "torch"])
def test_a_backward_pass_frees_masks_and_slopes(T, name, arguments, frees):
    x = T.randn(1, 4, 2, 2, requires_grad=True)
    total = getattr(T.nn.functional, name)(x, *arguments).sum()
    total.backward(retain_graph=True)
    once = x.grad.clone()
    total.backward()
    assert T.equal(x.grad, 2 * once)
    with pytest.raises(RuntimeError, match="a second time") if frees else nullcontext():
        total.backward()


@pytest.mark.parametrize(
    "multiply", [lambda T, a, b: a @ b, lambda T, a, b: T.nn.functional.linear(a, b.T.contiguous())]
)
def test_a_replay_has_the_same_bits_where_numpy_reuses_a_large_temporary(multiply):
    row = rows.Row("thin", lambda T, a, b: multiply(T, a, b).T.square())
    first, later = (row.arrays([(600, 2), (2, 300)], seed, np.float32) for seed in (0, 1))
    for layout in rows.LAYOUTS:
        rows.check_replay(row, first, later, layout)


def test_a_users_rule_gets_tensors_so_that_its_replay_has_the_same_bits():
    spread = op(lambda x: x.copy(), lambda g: g - g.sum(0) + g @ g)
    row = rows.Row("spread", lambda T, x: spread(x))
    rows.check_replay(row, *(row.arrays([(70, 70)], s, np.float32) for s in (0, 1)), "transposed")
