"""R-Drop and mixing at a hidden layer, alone and with other regularizers."""

import numpy as np
import pytest

import tinyreg
from tests.training.problem import X, Y, assert_same_weights, fit, network
from tinyreg import nn, optim
from tinyreg import regularizers as reg
from tinyreg.tape.recorder import Recorder

LOSS = nn.CrossEntropyLoss()


def one_pass(model, recipe, loss=LOSS, target=Y, seed=0):
    """The total loss, and the input and output of each call of the last layer."""
    calls = []
    with (
        model[-1].register_forward_hook(lambda _, args, out: calls.append((args[0], out))),
        reg.attach(model, optim.SGD(model.parameters(), 0.1), recipe, seed=seed) as active,
    ):
        return active.loss(loss, tinyreg.tensor(X), tinyreg.tensor(target)), calls


def test_r_drop_without_noise_is_refused():
    with pytest.raises(reg.InactiveError, match="add Dropout"), pytest.warns(match="no effect"):
        fit(network(), regularizers=reg.RDrop(1))


@pytest.mark.parametrize("binary", [True, False])
def test_r_drop_for_binary_logits_and_regression(binary):
    loss, y = nn.BCEWithLogitsLoss() if binary else nn.MSELoss(), np.float32(Y[:, None] % 2)
    total, ((_, a), (_, b)) = one_pass(network(nn.Dropout(), outputs=1), reg.RDrop(3), loss, y)
    gap = (a - b) * (a.sigmoid() - b.sigmoid() if binary else a - b)
    expected = sum(loss(z, tinyreg.tensor(y)) for z in (a, b)) / 2 + 3 / 4 * gap.mean()
    assert total.item() == pytest.approx(expected.item(), rel=1e-5)


def test_r_drop_smooths_both_passes_and_moves_statistics_once():
    model = network(nn.BatchNorm1d(12), nn.Dropout())
    total, calls = one_pass(model, [reg.RDrop(1e-9), reg.LabelSmoothing(0.3)])
    losses = [nn.CrossEntropyLoss(label_smoothing=0.3)(z, tinyreg.tensor(Y)) for _, z in calls]
    assert total.item() == pytest.approx(sum(losses).item() / 2, rel=1e-5)
    assert model[1].num_batches_tracked == 1


def test_each_batch_is_mixed_at_one_of_the_layers():
    model = network()
    plain = model[0](tinyreg.tensor(X))
    before_relu = set()
    for seed in range(8):
        mixed = {
            name: one_pass(model, reg.Mixup(9, on=on), seed=seed)[1][0][0]
            for name, on in {"first": "0", "second": "1", "either": ["0", "1"]}.items()
        }
        matches = [tinyreg.equal(mixed["either"], mixed[name]) for name in ("first", "second")]
        assert sum(matches) == 1 and not tinyreg.equal(mixed["either"], plain.relu())
        before_relu.add(matches[0])
    assert before_relu == {True, False}


@pytest.mark.parametrize(
    ("other", "mixes"),
    [(reg.Adversarial(1e-9), True), (reg.SAM(1e-9), True), (reg.VirtualAdversarial(1e-9), False)],
)
@pytest.mark.parametrize("order", [1, -1])
def test_extra_passes_are_mixed_only_if_they_meet_the_mixed_targets(other, mixes, order):
    model = network()
    plain = model[:-1](tinyreg.tensor(X))
    (first, _), *others = one_pass(model, [reg.Mixup(9, on="1"), other][::order])[1]
    assert others and not tinyreg.allclose(first, plain, atol=1e-3)
    assert all(tinyreg.allclose(h, first if mixes else plain, atol=1e-5) for h, _ in others)


def test_a_layer_that_runs_twice_or_not_in_training_is_refused():
    model = network(shared := nn.Tanh(), shared)
    with pytest.raises(ValueError, match="once in a pass"):
        fit(model, regularizers=reg.Mixup(1, on=shared))
    model = network()
    model[0].eval()
    with pytest.raises(reg.InactiveError, match="training mode"):
        fit(model, regularizers=reg.Mixup(1, on=["0", "1"]))


@pytest.mark.parametrize("replayable", [True, False])
def test_both_train_on_tokens_with_the_same_bits_as_eagerly(replayable):
    def reading_loss(output, target):
        return LOSS(output, target) * (output.sum().item() != 0)

    models, tokens = [], (X > 0).astype(int)
    for capture in (None, False):
        tinyreg.manual_seed(0)
        model = nn.Sequential(nn.Embedding(2, 2), nn.Flatten(), nn.Dropout(0.2), nn.Linear(12, 3))
        recipe = [reg.Mixup(1, on=["0", "1"]), reg.RDrop(1)]
        options = {"loss": LOSS if replayable else reading_loss, "capture": capture, "epochs": 9}
        history = fit(model, (tokens, Y), regularizers=recipe, **options)
        assert history.captured == (replayable and capture is None), history.capture_obstacle
        models.append(model)
    assert_same_weights(*models)


def test_a_replay_copies_buffers_only_for_penalties_that_use_them():
    class Scaled(reg.Regularizer):
        def penalty(self, site, forward):
            return forward.data_loss * (site.model.used if uses else other)

    def calls(spare):
        model = network()
        for name in ("used", *spare):
            model.register_buffer(name, tinyreg.ones(()))
        with reg.attach(model, optim.SGD(model.parameters(), 0.1), Scaled()) as active:
            active.start_epoch()
            with Recorder() as recorder:
                active.runner.training_pass(LOSS, tinyreg.tensor(X), tinyreg.tensor(Y))
        return len(recorder.calls)

    other = tinyreg.ones(())
    for uses in (False, True):
        assert calls(["spare"]) - calls([]) == uses


def test_a_penalty_that_runs_the_clean_input_is_not_mixed():
    class Clean(reg.Regularizer):
        def penalty(self, site, forward):
            return site.model(site.clean_input).sum()

    model = network()
    expected = model(tinyreg.tensor(X)).detach().numpy()
    _, ((_, mixed), (_, clean)) = one_pass(model, [reg.Mixup(5, on="0"), Clean()])
    np.testing.assert_array_equal(clean.detach().numpy(), expected)
    assert not np.allclose(mixed.detach().numpy(), expected)
