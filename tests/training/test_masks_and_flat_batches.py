"""Masks given as floats, batches that are no pairs, and batch norm under several inputs."""

import numpy as np
import pytest

import tinyreg
from tinyreg import nn, optim
from tinyreg import regularizers as reg
from tinyreg.nn import functional as F
from tinyreg.utils.data import DataLoader, TensorDataset

RNG = np.random.default_rng(0)
X = RNG.normal(size=(48, 5)).astype("f")
KEPT = np.arange(5) < RNG.integers(1, 6, (48, 1))
MASK, ADDITIVE = KEPT.astype("f"), np.where(KEPT, 0, -np.inf).astype("f")
Y = (X[:, 0] > 0).astype(int)


class Masked(nn.Module):
    def __init__(self, additive=False):
        super().__init__()
        tinyreg.manual_seed(0)
        self.additive, self.norm, self.head = additive, nn.BatchNorm1d(5), nn.Linear(5, 2)

    def forward(self, x, mask):
        return self.head(self.norm(x * (mask.exp() if self.additive else mask)))


def fitted(data, recipe=(), additive=False, epochs=3, **options):
    model = Masked(additive)
    history = tinyreg.fit(
        model,
        data,
        loss=F.cross_entropy,
        optimizer=optim.SGD(model.parameters(), 0.1),
        regularizers=list(recipe),
        epochs=epochs,
        seed=0,
        **options,
    )
    return model, history


def same(first, second):
    pairs = zip(first.state_dict().values(), second.state_dict().values(), strict=True)
    return all(np.allclose(a.numpy(), b.numpy(), atol=1e-6) for a, b in pairs)


def batches(*parts):
    return [[part[i : i + 16] for part in parts] for i in range(0, 48, 16)]


@pytest.mark.parametrize(
    "regularizer",
    [reg.GaussianNoise(0.5), reg.Mixup(1.0), reg.Adversarial(0.2), reg.InputGradientPenalty(1.0)],
    ids=repr,
)
@pytest.mark.parametrize("mask", [MASK, ADDITIVE], ids=["binary", "additive"])
def test_a_float_mask_trains_as_a_boolean_one(regularizer, mask):
    # A mask takes draws of noise too, so the streams agree only in the first step.
    is_noise = isinstance(regularizer, reg.GaussianNoise)
    options = {"batch_size": 48, "epochs": 1} if is_noise else {"batch_size": 8}
    model, history = fitted(((X, mask), Y), [regularizer], mask is ADDITIVE, **options)
    assert is_noise or history.captured
    assert same(model, fitted(((X, KEPT), Y), [regularizer], **options)[0])


def test_a_loaders_mask_is_kept_until_it_holds_other_values():
    seen, model = [], Masked()
    model.register_forward_pre_hook(lambda m, args: seen.append(args[1].numpy().copy()))
    with reg.attach(model, optim.SGD(model.parameters(), 0.1), reg.GaussianNoise(0.5)) as active:
        for mask in (MASK, 3 * MASK, MASK):
            input = tinyreg.tensor(X), tinyreg.tensor(mask)
            active.loss(F.cross_entropy, input, tinyreg.tensor(Y))
            assert np.array_equal(seen[-1], mask) == (mask is MASK)


@pytest.mark.parametrize("regularizer", [reg.GaussianNoise(1), reg.Mixup(1), reg.Adversarial(1)])
def test_codes_and_a_float_mask_leave_nothing_to_act_on(regularizer):
    with pytest.raises(reg.InactiveError, match="nothing to act on"):
        fitted(((X.round().astype(int), MASK), Y), [regularizer])


def test_hooks_on_layers_do_not_keep_a_masked_model_from_replay():
    recipe, data = [reg.Dropout(0, inputs=0.2), reg.GaussianNoise(0.1)], ((X, MASK), Y)
    model, history = fitted(data, recipe, batch_size=8)
    assert history.captured
    assert same(model, fitted(data, recipe, batch_size=8, capture=False)[0])


@pytest.mark.parametrize("regularizer", [reg.GaussianNoise(0.5), reg.Mixup(1.0)], ids=repr)
def test_a_loop_of_ones_own_replays_and_judges_each_batch(regularizer):
    def trained(capture):
        model = Masked()
        optimizer = optim.SGD(model.parameters(), 0.1)
        tinyreg.set_capture(capture)
        try:
            with reg.attach(model, optimizer, regularizer, seed=0) as active:
                for step in range(60):
                    x, mask, y = map(tinyreg.tensor, batches(X, MASK, Y)[step % 3])
                    optimizer.zero_grad()
                    active.loss(F.cross_entropy, (x, mask * (1 + (step == 55))), y).backward()
                    optimizer.step()
                assert bool(active.replayers["loss"].replays) == capture
        finally:
            tinyreg.set_capture(True)
        return model

    assert same(trained(True), trained(False))


def test_a_search_takes_no_mask_for_an_image():
    class Attending(Masked):
        def forward(self, x, mask):
            return super().forward(x, mask[:, 0, 0])

    data = TensorDataset(*map(tinyreg.tensor, (X, np.tile(MASK[:, None, None], (1, 1, 5, 1)), Y)))
    options = {"trials": 8, "epochs": 1, "cv": 2, "n_jobs": 1, "seed": 0}
    study = tinyreg.search(Attending, data, loss=F.cross_entropy, **options)
    assert not any(result.failure for result in study.results)
    assert "Augment" not in str(study)
    assert tinyreg.predict(study.refit(data), data).shape == (48, 2)


def test_arrays_are_judged_whole():
    counts = MASK.copy()
    counts[-1, 0] = 2
    data = (X.round().astype(int), counts), Y
    noisy, _ = fitted(data, [reg.GaussianNoise(1)], batch_size=8, shuffle=False)
    assert not same(noisy, fitted(data, batch_size=8, shuffle=False)[0])


def test_infinity_is_refused_outside_a_mask():
    with pytest.raises(ValueError, match="input 1 hold -inf"):
        fitted(((X, ADDITIVE + X), Y))


FORMS = {
    "loader": DataLoader(TensorDataset(*map(tinyreg.tensor, (X, MASK, Y))), 16),
    "lists": batches(X, MASK, Y),
    "dicts": [{"x": x, "mask": m, "labels": y} for x, m, y in batches(X, MASK, Y)],
}


@pytest.mark.parametrize("form", FORMS)
def test_flat_batches_and_labelled_dicts_are_read_as_pairs(form):
    recipe, pairs = [reg.GaussianNoise(0.1)], [((x, m), y) for x, m, y in batches(X, MASK, Y)]
    model, history = fitted(FORMS[form], recipe, epochs=8)
    assert history.captured
    assert same(model, fitted(pairs, recipe, epochs=8, capture=False)[0])
    expected = tinyreg.predict(model, (X, MASK)).numpy()
    assert np.allclose(tinyreg.predict(model, FORMS[form]).numpy(), expected, atol=1e-6)


def test_two_flat_batches_are_no_pair():
    two = batches(X, MASK, Y)[:2]
    assert same(fitted(two)[0], fitted([((x, m), y) for x, m, y in two])[0])


def test_a_flat_batch_must_fit_the_arguments():
    with pytest.raises(TypeError, match="must be a pair"):
        fitted(batches(X, MASK, Y, Y))


@pytest.mark.parametrize("inputs", [(X, KEPT), {"mask": MASK, "x": X}], ids=["tuple", "dict"])
def test_averaging_measures_batch_norm_on_several_clean_inputs(inputs, tmp_path):
    recipe = [reg.EMA(0.9), reg.GaussianNoise(1.0)]
    model, history = fitted((inputs, Y), recipe, batch_size=8, epochs=4)
    assert history.captured
    assert np.allclose(model.norm.running_mean.numpy(), (X * MASK).mean(0), atol=1e-5)
    assert np.allclose(model.norm.running_var.numpy(), (X * MASK).var(0, ddof=1), atol=1e-5)
    for epochs in (2, 4):
        resumed, _ = fitted(
            (inputs, Y), recipe, False, epochs, batch_size=8, checkpoint=tmp_path / "c"
        )
    assert same(model, resumed)
