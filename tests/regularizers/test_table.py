"""The checks that every regularizer gains from its row."""

import inspect
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import tinyreg
from tests.regularizers.rows import LAYERS, PAIRS, RATE, ROWS, Rendering, data, network
from tests.table.rows import LAYOUTS, laid_out
from tinyreg import nn, optim, tape, transforms
from tinyreg import regularizers as reg

each_row = pytest.mark.parametrize("row", ROWS, ids=repr)
LOSS = nn.CrossEntropyLoss()


def flat(model):
    return np.concatenate([p.detach().numpy().ravel() for p in model.parameters()])


def batch(layout):
    return [tinyreg.from_numpy(laid_out(array, layout)) for array in data()]


def laid_out_network(layout):
    model = network()
    for layer in map(model.get_submodule, LAYERS):
        for name, parameter in list(layer.named_parameters()):
            array = laid_out(parameter.detach().numpy(), layout)
            setattr(layer, name, nn.Parameter(tinyreg.from_numpy(array)))
    return model


def step(active, layout="contiguous"):
    active.optimizer.zero_grad()
    loss = active.loss(LOSS, *batch(layout))
    loss.backward()
    active.optimizer.step()
    return loss.item()


def end_epoch(active):
    with active.evaluating():
        active.end_epoch(-active.epoch)


def train(recipe, epochs=3):
    model = network()
    with reg.attach(model, optim.Adam(model.parameters(), lr=0.01), recipe, seed=0) as active:
        for _ in range(epochs):
            step(active)
            end_epoch(active)
    return flat(model)


def test_every_regularizer_has_a_row():
    bases = {reg.Regularizer, reg.Compose, reg.Penalty, reg.ActivationPenalty}
    public = {
        c for c in vars(reg).values() if inspect.isclass(c) and issubclass(c, reg.Regularizer)
    }
    assert public - bases == {type(part) for row in ROWS for part in reg.Compose(row.regularizer)}


def check_formula(row, recipe, layout):
    model = laid_out_network(layout)
    rendering = Rendering(model)
    for name in LAYERS:

        def note(layer, args, output, name=name):
            input, weight = (torch.tensor(x.detach().numpy()) for x in (args[0], layer.weight))
            rendering.seen[name] = SimpleNamespace(
                input=input, weight=weight, before=rendering.seen.get(name)
            )

        model.get_submodule(name).register_forward_hook(note)
    with reg.attach(model, optim.SGD(model.parameters(), lr=RATE), recipe) as active:
        for _ in range(3):
            loss = step(active, layout)
            row.formula(rendering)
            assert_allclose(
                loss, rendering.value.item(), atol=row.tolerance, rtol=0, err_msg="loss"
            )
            end_epoch(active)
    for name, parameter in model.named_parameters():
        ours, theirs = parameter.detach().numpy(), rendering.parameters[name].detach().numpy()
        assert_allclose(ours, theirs, atol=row.tolerance, rtol=0, err_msg=name)
        assert_array_equal(ours == 0, theirs == 0)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_example_has_several_elements_on_every_axis_and_the_layout_asked_for(layout):
    """So a mask, norm or share that is broadcast along the wrong axis changes the result."""
    for tensor in (*batch(layout), *laid_out_network(layout).parameters()):
        assert min(tensor.shape) > 1 and tensor.detach().numpy().std() > 0
        dense = layout == "contiguous" or (layout == "transposed" and tensor.ndim == 1)
        assert tensor.is_contiguous() == dense


@each_row
@pytest.mark.parametrize("layout", LAYOUTS)
def test_it_follows_its_formula(row, layout):
    check_formula(row, row.regularizer, layout)


class WrongValue(reg.Penalty):
    def value(self, weight):
        return 0 * weight.sum() + 1


class WrongGradient(reg.Penalty):
    def value(self, weight):
        return (weight - weight.detach()).sum()


@each_row
@pytest.mark.filterwarnings("ignore:SWA.*averaged nothing")  # the check stops at the first step
def test_its_formula_notices_a_spoiled_penalty_or_gradient(row):
    with pytest.raises(AssertionError, match="loss"):
        check_formula(row, [row.regularizer, WrongValue(1e-3)], "strided")
    with pytest.raises(AssertionError):
        check_formula(row, [row.regularizer, WrongGradient(1e-2)], "strided")


@pytest.mark.parametrize("row", [r for r in ROWS if r.make is not reg.EarlyStopping], ids=repr)
def test_its_formula_notices_another_strength(row):
    # These formulas read a few draws off our model, which is too little to tell a tenth more.
    roughly = reg.GaussianNoise, reg.Mixup, reg.CutMix, reg.Augment
    exact = row.scheduled and not isinstance(row.regularizer, roughly)
    with pytest.raises(AssertionError):
        check_formula(row, row.make(1.1 * row.strength if exact else row.off), "strided")


@each_row
@pytest.mark.filterwarnings("error::UserWarning")
def test_it_passes_the_checker_and_so_finite_differences(row):
    reg.check(row.regularizer, *data(), model=network(), loss=LOSS)


@each_row
def test_it_acts_unless_its_strength_is_zero(row):
    plain = train([])
    assert_array_equal(train([row.make(row.off)]), plain)
    if not row.regularizer.needs_validation:
        assert np.abs(train([row.regularizer]) - plain).max() > 1e-5
    if row.scheduled and not isinstance(row.regularizer, reg.Dropout):
        assert_allclose(train([row.make(lambda epoch: row.off)]), plain, atol=1e-12)


@each_row
def test_a_captured_fit_equals_an_eager_one(row, monkeypatch):
    tapes, record = [], tape.record
    monkeypatch.setattr(tape, "record", lambda *a, **k: tapes.append(record(*a, **k)) or tapes[-1])
    # The list has no entry for an epoch after the last.
    schedule = [row.strength * share for share in (0.5, 0.25, 1, 0.75)].__getitem__
    results = []
    for capture in (True, False):
        model = network()
        history = tinyreg.fit(
            model, data(20), loss=LOSS, optimizer=optim.AdamW(model.parameters(), lr=0.01),
            regularizers=row.make(schedule) if row.scheduled else row.regularizer,
            validation=data(), epochs=4, batch_size=6, seed=0, capture=capture,
        )  # fmt: skip
        assert history.captured == capture, history.capture_obstacle
        curves = [history[key] for key in ("train_loss", "penalty", "validation_loss")]
        results.append(np.concatenate([flat(model), *curves]))
    assert_allclose(*results, atol=1e-10)
    assert tapes and all(len(t.segments) == 1 for t in tapes), "a tape calls Python"


@each_row
def test_it_is_captured_by_default(row):
    tinyreg.manual_seed(0)
    layers = nn.Conv2d(2, 2, 2), nn.Conv2d(2, 2, 2), nn.Flatten(), nn.Linear(12, 3)
    model = nn.Sequential(*layers, nn.Tanh(), nn.Identity(), nn.Linear(3, 3)).double()
    history = tinyreg.fit(
        model, data(), loss=LOSS, optimizer=optim.SGD(model.parameters(), lr=0.01),
        regularizers=row.regularizer, validation=data(), epochs=3, seed=0,
    )  # fmt: skip
    assert history.captured, history.capture_obstacle


@each_row
def test_it_can_be_reused_printed_and_pickled(row):
    regularizer = row.regularizer
    first = train([regularizer])
    printed = eval(repr(regularizer), vars(transforms) | vars(reg))
    assert regularizer == printed == row.regularizer != row.make(row.off)
    for twin in (regularizer, pickle.loads(pickle.dumps(regularizer))):
        assert_array_equal(train([twin]), first)


@each_row
def test_it_continues_from_a_saved_state(row, tmp_path):
    for resumed in (False, True):
        model = network()
        optimizer = optim.Adam(model.parameters(), lr=0.01)
        parts = {"model": model, "optimizer": optimizer}
        with reg.attach(model, optimizer, row.regularizer, seed=int(resumed)) as parts["active"]:
            if resumed:
                for name, state in tinyreg.load(tmp_path / "state").items():
                    parts[name].load_state_dict(state)
            for _ in range(2):
                step(parts["active"])
                end_epoch(parts["active"])
            tinyreg.save({name: p.state_dict() for name, p in parts.items()}, tmp_path / "state")
    assert_array_equal(flat(model), train([row.regularizer], epochs=4))


def test_every_pair_takes_a_step_or_says_why_not():
    refused = []
    for first, second in PAIRS:
        pair = [first.regularizer, second.regularizer]
        try:
            assert np.isfinite(train(pair, epochs=2)).all(), pair
        except ValueError as error:
            assert "only one can" in str(error), pair
            refused.append(pair)
    assert refused == [[reg.SAM(0.1), reg.SAM(0.5, adaptive=True)], [reg.EMA(0.5), reg.SWA(1)]]


def test_all_at_once_pass_the_checker():
    recipe = [row.regularizer for row in ROWS if type(row.regularizer) not in (reg.SWA, reg.SAM)]
    recipe = [r for r in recipe if not r.makes_zeros]  # the absolute value has a kink at zero
    reg.check(recipe, *data(), model=network(), loss=LOSS)
    reg.check([*recipe, reg.SAM()], *data(), model=network(), loss=LOSS)
