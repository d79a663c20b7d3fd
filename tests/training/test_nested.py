"""Tuples and dicts of inputs, targets and outputs, and targets that are missing."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import tinyreg as T
from tinyreg import nn, optim, transforms
from tinyreg import regularizers as reg
from tinyreg.nn import functional as F
from tinyreg.utils.data import DataLoader

_rng = np.random.default_rng(0)
CODES, X = _rng.integers(3, size=42), _rng.normal(size=(42, 4))
MASK, Y = _rng.random((42, 4)) < 0.7, _rng.integers(2, size=42)
NAMED = {"mask": MASK, "codes": CODES, "x": X}
TENSORS = T.tensor(CODES), T.tensor(X).float(), T.tensor(MASK)
GAPS = np.where(MASK[:, :2], X[:, :2], np.nan)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        T.manual_seed(0)
        self.table, self.first, self.head = nn.Embedding(3, 5), nn.Linear(4, 5), nn.Linear(5, 2)

    def forward(self, codes, x, mask):
        hidden = self.first(x.flatten(1).masked_fill(~mask, 0))
        return self.head((self.table(codes.long()) + hidden).tanh())


class Heads(Net):
    def forward(self, codes, x, mask):
        scores = super().forward(codes, x, mask)
        return {"kind": scores, "size": scores.sum(1)}


class Spy(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 2)

    def forward(self, x, *others):
        self.seen = x, *others
        return self.layer(x.flatten(1)[:, :4])


def both(output, target):
    return F.cross_entropy(output["kind"], target[0]) + F.mse_loss(output["size"], target[1])


def masked(output, target):
    return ((output - target.nan_to_num()) * ~target.isnan()).square().mean()


def fit(model, data, recipe=(), **options):
    usual = {"loss": F.cross_entropy, "epochs": 3, "seed": 0, "regularizers": recipe}
    return T.fit(model, data, optimizer=optim.Adam(model.parameters(), 0.01), **usual | options)


def weights(model):
    return nn.utils.parameters_to_vector(model.parameters()).tolist()


def seen_under(recipe, inputs):
    model = Spy()
    with reg.attach(model, optim.SGD(model.parameters(), 0.1), recipe, seed=0) as active:
        active.loss(F.cross_entropy, inputs, T.tensor(Y))
    return [part.detach().numpy() for part in model.seen]


def test_every_form_of_the_same_data_trains_alike():
    rows = [((c, x, m), y) for c, x, m, y in zip(CODES, X, MASK, Y, strict=True)]
    dicts = [(dict(zip(["codes", "x", "mask"], x, strict=True)), y) for x, y in rows]
    frames = {"codes": pd.Series(CODES), "x": pd.DataFrame(X), "mask": MASK.tolist()}
    pairs = [(CODES, X, MASK), [CODES, scipy.sparse.csr_array(X), MASK], NAMED, frames]
    # The last batch has as many rows as there are inputs.
    loaders = [DataLoader(rows, 13), DataLoader(dicts, 13), list(DataLoader(rows, 13))]
    results = []
    for data in [*((x, Y) for x in pairs), *loaders]:
        options = {"batch_size": 13, "shuffle": False} if type(data) is tuple else {}
        history = fit(model := Net(), data, validation=data, **options)
        assert history.captured
        output = T.predict(model, data[0] if options else data)
        results.append((weights(model), history["validation_accuracy"], output.argmax(1).tolist()))
    assert all(result == results[0] for result in results)


def test_each_part_keeps_its_kind_and_shape():
    T.predict(model := Spy(), (X, CODES.astype(np.uint8), MASK, X[:, 0]))
    assert [part.dtype for part in model.seen] == [T.float32, T.int64, T.bool, T.float32]
    assert model.seen[3].shape == (42,)


def test_a_tuple_of_rows_is_still_one_array():
    model = nn.Linear(4, 4)
    assert T.equal(T.predict(model, tuple(X)), T.predict(model, X))
    scores = [T.evaluate(model, (x, x), loss=F.mse_loss) for x in (X, tuple(X))]
    assert scores[0] == scores[1]


def test_a_model_of_one_argument_gets_the_parts_whole():
    class Whole(Net):
        def forward(self, batch):
            return super().forward(**batch)

    assert T.equal(T.predict(Whole(), NAMED), T.predict(Net(), NAMED))


@pytest.mark.parametrize(
    "part",
    [
        *(reg.GaussianNoise(0.1), reg.Mixup(0.4), reg.Adversarial(0.1), reg.SAM(), reg.EMA()),
        *(reg.InputGradientPenalty(0.1), reg.Dropout(0.1, inputs=0.2)),
        reg.CutMix(1.0, shape=(1, 4)),
    ],
    ids=repr,
)
def test_regularizers_replay_with_the_bits_of_eager_steps(part):
    data, models = (NAMED, (Y, X[:, 0])), [Heads(), Heads(), Heads()]
    assert fit(models[0], data, [part], loss=both).captured
    fit(models[1], data, [part], loss=both, capture=False)
    fit(models[2], data, loss=both)
    assert weights(models[0]) == weights(models[1]) != weights(models[2])
    reg.check(part, NAMED, (Y, X[:, 0]), model=Heads(), loss=both)


def test_outputs_reach_metrics_and_predictions_whole():
    model, data = Heads(), (NAMED, (Y, X[:, 0]))
    output = T.predict(model, NAMED, batch_size=2)
    np.testing.assert_allclose(output["size"], model(*TENSORS)["size"].detach(), atol=1e-6)
    scores = T.evaluate(model, data, loss=both, metrics={"again": both}, batch_size=5)
    assert scores["again"] == pytest.approx(scores["loss"])
    spread = reg.monte_carlo(model, NAMED, [reg.Dropout(0.5)], samples=4, seed=0)
    assert spread.samples["kind"].shape == (4, 42, 2) and spread.std["size"].min() > 0


@pytest.mark.parametrize("part", [reg.GaussianNoise(0.1), reg.Mixup(5.0)], ids=repr)
def test_every_measurement_changes_and_no_code_or_mask_is_spoiled(part):
    x, rows = TENSORS[1], T.arange(42)
    first, codes, mask, second = seen_under([part], (x, rows, TENSORS[2], x.clone()))
    assert (first != x.numpy()).mean() > 0.8 and (second != x.numpy()).mean() > 0.8
    assert sorted(codes) == list(range(42)) and (mask == MASK[codes]).all()


@pytest.mark.parametrize("seed", range(4))
def test_codes_come_from_the_example_with_the_larger_share(seed):
    model = Spy()
    with reg.attach(model, optim.SGD(model.parameters(), 0.1), reg.Mixup(1.0), seed=seed) as active:
        active.loss(F.cross_entropy, (2 * T.eye(42), T.arange(42)), T.tensor(Y))
    assert T.equal(model.seen[0].argmax(1), model.seen[1])


def test_codes_that_are_given_as_floats_are_found():
    models = Net(), Net()
    for model, codes in zip(models, (CODES, CODES.astype(float)), strict=True):
        fit(model, ((codes, X, MASK), Y), [reg.Mixup(1.0), reg.Adversarial(0.6)])
    np.testing.assert_allclose(weights(models[0]), weights(models[1]), atol=1e-6)


def test_augment_finds_the_images_or_says_why_not():
    images, flip = T.randn(42, 1, 2, 3), reg.Augment(transforms.RandomHorizontalFlip(1.0))
    flipped, table = seen_under([flip], (images, TENSORS[1]))
    assert (flipped == images.flip(3).numpy()).all() and (table == TENSORS[1].numpy()).all()
    for others, message in [(images, "cannot choose"), (images[:, 0] > 0, "not input 1")]:
        with pytest.raises(ValueError, match=message):
            seen_under([flip], (images, others))


def test_a_loop_of_ones_own_takes_the_same_forms():
    recipe, models = [reg.GaussianNoise(0.1), reg.Mixup(0.4), reg.Dropout(0.1, 0.1)], (Net(), Net())
    fit(models[0], (TENSORS, Y), recipe, epochs=40, batch_size=42, shuffle=False)
    optimizer = optim.Adam(models[1].parameters(), 0.01)
    with reg.attach(models[1], optimizer, recipe, seed=0) as active:
        for _ in range(40):
            active.loss(F.cross_entropy, list(TENSORS), T.tensor(Y)).backward()
            optimizer.step()
            optimizer.zero_grad()
    assert weights(models[0]) == weights(models[1])


def test_a_checkpoint_resumes_and_knows_each_part(tmp_path):
    fit(whole := Net(), (NAMED, Y), epochs=4)
    for epochs in (2, 4):
        fit(model := Net(), (NAMED, Y), epochs=epochs, checkpoint=tmp_path / "run")
    assert weights(model) == weights(whole)
    with pytest.raises(ValueError, match="mask"):
        fit(Net(), (NAMED | {"mask": ~MASK}, Y), epochs=5, checkpoint=tmp_path / "run")


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ((NAMED | {"mask": MASK[:5]}, Y), {}, "input 'mask' has 5 rows, not 42"),
        (((CODES[:5], X, MASK), Y), {}, "input 0 has 5 rows, not 42"),
        ((NAMED | {"x": GAPS}, Y), {"loss": masked}, "input 'x' hold nan at row"),
        ((NAMED, (Y, Y[:5])), {"loss": both}, "target 1 has 5 rows, not 42"),
        ((NAMED, (Y, Y)), {}, "a built-in loss takes one array"),
        ((NAMED, Y), {"validation": (X, Y)}, "but the training data input 'mask'"),
        ((NAMED, GAPS), {"loss": nn.MSELoss()}, "hold nan at row"),
        ((NAMED, GAPS * np.inf), {"loss": masked}, "inf at row"),
        ((NAMED, GAPS), {"loss": lambda a, b: F.mse_loss(a, b)}, "some targets are NaN"),
        (((CODES, CODES, MASK), Y), {"recipe": reg.Mixup(1.0)}, "needs floating-point inputs"),
        ((NAMED, Y), {"recipe": reg.CutMix(1.0)}, "images or signals"),
        ((NAMED, (Y, Y)), {"recipe": reg.LabelSmoothing(0.1), "loss": both}, "several targets"),
    ],
)
def test_errors_name_their_cause(data, options, message):
    with pytest.raises((ValueError, TypeError, FloatingPointError), match=message):
        fit(Net(), data, **options)


def test_a_built_in_loss_refuses_several_outputs():
    with pytest.raises(TypeError, match="several outputs"):
        fit(Heads(), (NAMED, Y))


def test_no_regularizer_spreads_missing_targets_silently():
    class Blends(reg.Regularizer):
        def batch(self, site, batch):
            return batch._replace(target=(batch.target + batch.target.flip(0)) / 2)

    history = fit(Net(), (NAMED, GAPS), [reg.Mixup(1.0)], loss=masked, validation=(NAMED, GAPS))
    assert history.captured and np.isfinite(history["validation_loss"]).all()
    with pytest.raises(ValueError, match="which targets are NaN"):
        fit(Net(), (NAMED, GAPS), [Blends()], loss=masked)
