"""The engine: ordering, memory, modes, hooks, `Function` and the checkers."""

import gc
import threading
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinyreg
from tests.table import rows
from tinyreg import autograd, tape
from tinyreg.autograd.op import op


def leaf(*values):
    return tinyreg.tensor(values, dtype=tinyreg.float64, requires_grad=True)


def test_a_long_chain_needs_no_recursion_and_no_collector():
    x = y = leaf(1.0)
    for _ in range(20_000):
        y = y * 1.0 + 0.5
    y.backward()
    assert x.grad.item() == 1
    gc.collect()
    gc.disable()
    try:
        hidden = x.exp()
        hidden[0].mul_(2)
        watched = weakref.ref(hidden._array)
        del hidden, y
        assert watched() is None
        assert gc.collect() == 0
    finally:
        gc.enable()


def test_backward_frees_saved_arrays_and_refuses_a_second_pass():
    hidden = leaf(1.0, 2.0).exp()
    watched, loss = weakref.ref(hidden._array), (hidden * hidden).sum()
    del hidden
    loss.backward(retain_graph=True)
    assert watched() is not None
    loss.backward()
    assert watched() is None
    with pytest.raises(RuntimeError, match="second time"):
        loss.backward()


def test_a_view_taken_once_serves_many_passes():
    x = leaf(1.0, 2.0)
    first = x[0]
    for _ in range(2):
        (first * first).backward()
    assert x.grad.tolist() == [4, 0]


def test_an_edit_raises_only_if_a_wanted_gradient_reads_the_value():
    w, data = leaf(1.0, 2.0), tinyreg.tensor([3.0, 4.0], dtype=tinyreg.float64)
    harmless, spoiled = (w * data).sum(), (w * w).sum()
    with tinyreg.no_grad():
        w += 1
    harmless.backward()
    assert w.grad.tolist() == [3, 4]
    with pytest.raises(RuntimeError, match="inplace"):
        spoiled.backward()


@pytest.mark.parametrize("create_graph", [False, True])
def test_gradients_own_their_memory(create_graph):
    a, b, seed = leaf(1.0, 2.0), leaf(3.0, 4.0), tinyreg.ones(2, dtype=tinyreg.float64)
    (a + b).backward(seed, create_graph=create_graph)
    a.grad.detach().zero_()
    assert b.grad.tolist() == seed.tolist() == [1, 1]


def test_grad_visits_only_what_it_needs_and_reports_unused_inputs():
    a, b, unused = leaf(2.0), leaf(3.0), leaf(0.0)
    square, other = a * a, b * b
    total = square * other
    assert autograd.grad(total, square)[0].item() == 9
    assert a.grad is None
    other.backward()  # its part of the graph was not freed
    with pytest.raises(RuntimeError, match="allow_unused"):
        autograd.grad(a * 2, [a, unused])
    assert autograd.grad(a * 2, [a, unused], allow_unused=True)[1] is None
    (a * b).backward(inputs=[a])
    assert (a.grad.item(), b.grad.item()) == (3, 6)


def test_hooks_change_gradients_until_they_are_removed():
    x = leaf(1.0)
    hidden = x * 3
    hidden.retain_grad()
    with x.register_hook(lambda g: g * 10):
        (hidden + x).backward()
    assert (x.grad.item(), hidden.grad.item()) == (40, 1)
    (x * 2).backward()
    assert x.grad.item() == 42


def test_gradient_mode_belongs_to_its_thread():
    seen = []
    with tinyreg.no_grad():
        thread = threading.Thread(target=lambda: seen.append((leaf(1.0) * 2).requires_grad))
        thread.start()
        thread.join()
        seen.append((leaf(1.0) * 2).requires_grad)
    assert seen == [True, False]


def test_modes_decorate_functions_and_generators():
    @tinyreg.no_grad
    def bare():
        return tinyreg.is_grad_enabled()

    @tinyreg.set_grad_enabled(False)
    def generator():
        yield tinyreg.is_grad_enabled()

    running = generator()
    assert (bare(), next(running), tinyreg.is_grad_enabled()) == (False, False, True)


class ExpAndDouble(autograd.Function):
    @staticmethod
    def forward(ctx, x, factor):
        power = x.exp()
        ctx.save_for_backward(power)
        ctx.factor = factor
        return power, x * factor

    @staticmethod
    def backward(ctx, of_power, of_double):
        (power,) = ctx.saved_tensors
        return of_power * power + of_double * ctx.factor, None


def test_a_function_has_several_results_and_two_derivatives():
    for check in (autograd.gradcheck, autograd.gradgradcheck):
        assert check(lambda x: ExpAndDouble.apply(x, 2.0), leaf(0.3, -1.0))
    assert autograd.gradgradcheck(lambda x: ExpAndDouble.apply(x, 2.0)[0] ** 2, leaf(0.3))
    x = leaf(0.0)
    ExpAndDouble.apply(x, 2.0)[1].backward()
    assert x.grad.item() == 2


class Scale(autograd.Function):
    forward = staticmethod(lambda x, factor=2.0, shift=0.0: x * factor + shift)
    backward = staticmethod(lambda ctx, g: (g * ctx.factor, None, g))

    @staticmethod
    def setup_context(ctx, inputs, output):
        _, ctx.factor, _ = inputs


def test_a_function_takes_keywords_and_defaults():
    x, shift = leaf(1.0), leaf(0.0)
    (Scale.apply(x, shift=shift) + Scale.apply(x) + ExpAndDouble.apply(x, factor=5.0)[1]).backward()
    assert (x.grad.item(), shift.grad.item()) == (9, 1)


def test_a_keyword_that_leaves_a_gap_among_the_gradients_is_refused():
    class Gap(autograd.Function):
        forward = staticmethod(lambda ctx, x, factor=1, shift=0: x * factor + shift)

    with pytest.raises(TypeError, match="shift"):
        Gap.apply(leaf(1.0), shift=leaf(1.0))


def test_an_input_that_is_returned_as_a_constant_passes_no_gradient():
    class Stop(autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_non_differentiable(x)
            return x

    x = leaf(1.0)
    assert not Stop.apply(x).requires_grad and x.requires_grad


def test_hooks_on_a_saved_result_see_second_derivatives():
    x = leaf(0.0)
    power = ExpAndDouble.apply(x, 2.0)[0]
    (slope,) = autograd.grad(power, x, create_graph=True)
    power.register_hook(lambda g: g * 10)
    slope.backward()
    assert x.grad.item() == 10


@pytest.mark.parametrize(
    ("returned", "message"),
    [(lambda g: (g, g), "2 gradients for 1"), (lambda g: g[:1].repeat(3), "shape")],
)
def test_a_function_with_a_malformed_backward_is_refused(returned, message):
    class Malformed(autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 1)
        backward = staticmethod(lambda ctx, g: returned(g))

    with pytest.raises(RuntimeError, match=message):
        Malformed.apply(leaf(1.0, 2.0)).sum().backward()


def square(x):
    return tape.apply(np.square, x)


def square_and_spoil(x):
    out = np.square(x)
    x += 1
    return out


UNTRACKED = op(lambda x: tape.copy(x), native=True)
BROKEN = {
    "first derivative": op(square, lambda g, x: g * x * 2.01, native=True),
    "second derivative": op(square, lambda g, x: g * UNTRACKED(x) * 2, native=True),
    "mutated input": op(square_and_spoil, lambda g, out: g * 2 * out**0.5),
    "unrecorded": op(lambda x: np.square(x), lambda g, x: g * x * 2, native=True),
}


@pytest.mark.parametrize(
    ("fault", "check", "complaint"),
    [
        ("first derivative", "pytorch", "Not equal"),
        ("first derivative", "differences", "Jacobian mismatch"),
        ("second derivative", "differences", "Jacobian mismatch"),
        ("mutated input", "pytorch", "mutated"),
        ("unrecorded", "replay", "the bits differ"),
    ],
)
def test_the_checkers_catch_broken_ops(fault, check, complaint):
    row = rows.Row(fault, lambda T, x: BROKEN[fault](x) if T is tinyreg else x * x)
    arrays, later = [np.array([0.5, 2.0])], [np.array([1.5, 3.0])]
    checks = {
        "pytorch": lambda: rows.check_against_pytorch(row, arrays, "contiguous", np.float64),
        "differences": lambda: rows.check_against_differences(row, arrays, "contiguous"),
        "replay": lambda: rows.check_replay(row, arrays, later, "contiguous"),
    }
    with pytest.raises((AssertionError, autograd.GradcheckError), match=complaint):
        checks[check]()


def test_gradcheck_needs_fixed_masks_and_restores_its_inputs():
    x = leaf(*np.linspace(1, 2, 20))
    assert not autograd.gradcheck(tinyreg.nn.Dropout(0.5), x, raise_exception=False)
    assert_allclose(x.detach().numpy(), np.linspace(1, 2, 20), rtol=0)


@pytest.mark.parametrize("freeze", [lambda x: x.requires_grad_(False), lambda x: x.detach_()])
def test_a_leaf_frozen_before_backward_gets_no_gradient(freeze):
    frozen, other = leaf(2.0), leaf(3.0)
    product = frozen * other
    freeze(frozen)
    product.backward()
    assert (frozen.grad, other.grad.item()) == (None, 2)


class Reverse(autograd.Function):
    forward = staticmethod(lambda ctx, x: x.view_as(x))
    backward = staticmethod(lambda ctx, g: -g)


@pytest.mark.parametrize(
    "edit", [lambda x, y: y.relu_(), lambda x, y: y[0].zero_(), lambda x, y: x.mul_(2) + y]
)
def test_a_result_on_the_memory_of_an_input_refuses_edits(edit):
    hidden = leaf(-1.0, 2.0) * 1
    with pytest.raises(RuntimeError, match="Reverse returns its input"):
        edit(hidden, Reverse.apply(hidden))


def test_a_result_on_the_memory_of_a_weight_outlasts_an_update():
    weight = leaf(1.0, 2.0)
    first = Reverse.apply(weight)[0]
    with tinyreg.no_grad():
        weight += 1
    first.backward()
    assert weight.grad.tolist() == [-1, 0]


class ExpInPlace(autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x.exp_())
        ctx.save_for_backward(x)
        return x

    @staticmethod
    def backward(ctx, g):
        return g * ctx.saved_tensors[0]


@pytest.mark.parametrize("part", [lambda x: x, lambda x: x[1:]])
def test_a_dirty_input_takes_the_place_of_the_result(part):
    def edited(x):
        hidden = x * 2
        ExpInPlace.apply(part(hidden))
        return hidden

    for check in (autograd.gradcheck, autograd.gradgradcheck):
        assert check(edited, leaf(0.3, -1.0))
    watched = weakref.ref(edited(leaf(0.3, -1.0))._array)
    assert watched() is None


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda y: y.backward(np.ones(1)), TypeError, "gradients must be tensors"),
        (lambda y: autograd.grad(y, [1.0]), TypeError, "inputs must be tensors, not float"),
        (lambda y: autograd.grad(1.0, y), TypeError, "outputs must be tensors"),
        (lambda y: autograd.backward([y, y], [y]), RuntimeError, "1 gradients .* 2 outputs"),
        (lambda y: (y.register_hook(lambda g: 1.0), y.backward()), TypeError, "hook must return"),
    ],
)
def test_wrong_arguments_of_a_backward_pass_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(leaf(1.0) * 2)


@pytest.mark.parametrize("part", [lambda x: x, lambda x: x[:]])
def test_a_retained_gradient_follows_edits_and_hooks_do_not(part):
    x = leaf(1.0)
    whole = x * 1
    hidden = part(whole)
    hidden.retain_grad()
    hidden.register_hook(lambda g: g * 10)
    before = hidden * 1
    whole.mul_(2)
    (before + hidden).backward()
    assert (hidden.grad.item(), x.grad.item()) == (1, 30 if hidden is whole else 12)


@pytest.mark.parametrize("named", [False, True])
def test_a_gradient_is_retained_once_and_after_every_hook(named):
    hidden = leaf(1.0) * 1
    hidden.retain_grad()
    hidden.register_hook(lambda g: g * 10)
    hidden.backward(inputs=[hidden] if named else None)
    assert hidden.grad.item() == 10
