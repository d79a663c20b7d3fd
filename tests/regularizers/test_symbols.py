"""Regularizers perturb measurements, and leave codes and marks as they are."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinyreg
from tests.training.problem import X, Y, assert_same_weights, fit, network
from tinyreg import nn, optim, transforms
from tinyreg import regularizers as reg
from tinyreg.nn import functional as F

LOSS = nn.CrossEntropyLoss()
TABLE = np.c_[2 * Y + 1, np.round(4 * X[:, 1]) + 20, X[:, 2:]].astype("f")  # a code, then an age
MARKED = np.where(X > 1, -999, X).astype("f")


class Reader(nn.Module):
    """Keeps each training input that it has read."""

    def __init__(self, read, width=6):
        super().__init__()
        tinyreg.manual_seed(0)
        self.read, self.seen, self.head = read, [], nn.Linear(width, 3)

    def forward(self, x):
        extra = self.read(x).float().reshape(len(x), -1).mean(1, keepdim=True)
        if self.training and self.seen is not None:
            self.seen.append(x.detach().numpy().copy())
        return self.head(x.flatten(1).clamp(-30, 30)) + extra


class OwnNoise(reg.Regularizer):
    def batch(self, site, batch):
        return batch._replace(input=batch.input + batch.input.std() * tinyreg.randn(6))


class OwnMask(reg.Regularizer):
    def batch(self, site, batch):
        return batch._replace(input=F.dropout(batch.input))


class OwnAttack(reg.Regularizer):
    def objective(self, site, loss_at, input):
        return loss_at(input) + loss_at(input + 1)


class OwnMixing(reg.Regularizer):
    careful: bool = False

    def batch(self, site, batch):
        x, other = batch.input, batch.input.flip(0)
        mixed = 0.7 * x + 0.3 * other
        if self.careful and site.symbols(x) is not None:
            mixed = tinyreg.where(site.symbols(x) | site.symbols(other), x, mixed)
        return reg.Batch(mixed, batch.target, lambda out, y: batch.criterion(out, y))


def jitter(example):
    return example + 0.1 * tinyreg.randn_like(example)


PERTURBING = [
    *(reg.GaussianNoise(0.1), reg.Mixup(1), reg.Adversarial(0.1), reg.Augment(jitter, p=0.5)),
    *(OwnNoise(), OwnMask(), OwnAttack(), OwnMixing(careful=True)),
]


def seen_by(read, x, recipe):
    model = Reader(read, x[0].size)
    fit(model, (x, Y), regularizers=recipe, epochs=1)
    return np.concatenate(model.seen)


@pytest.mark.parametrize("regularizer", PERTURBING, ids=lambda each: type(each).__name__)
def test_codes_stay_and_whole_measurements_change(regularizer):
    seen = seen_by(lambda x: x[:, 0].long(), TABLE, regularizer)
    assert set(seen[:, 0]) == {1, 3, 5}
    assert not np.isin(seen[:, 1], TABLE[:, 1]).all()


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x[:, :1].int(),
        lambda x: x[:, [0]].to(tinyreg.int64),
        lambda x: x.split([1, 5], 1)[0].type(tinyreg.LongTensor),
        lambda x: x.detach()[:, [0]].long(),
        lambda x: x[:, 0].round().clamp(0, 9).long(),
        lambda x: (x[:, 0] / 7 * 21).round().long(),
        lambda x: (x[:, 0] + 0.5).long(),
        lambda x: F.one_hot((x[:, 0] - 1).long()),
        lambda x: x[:, :1] == tinyreg.arange(6),
        lambda x: (x[:, 0] == 1) | (x[:, 0] == 3) | (x[:, 0] == 5),
        lambda x: x[:, 0].long() + (x[:, 1] / 10).long() + (x[:, 2] > x[:, 3]),
    ],
)
def test_ways_to_read_a_code(read):
    seen = seen_by(read, TABLE, reg.GaussianNoise(0.1))
    assert set(seen[:, 0]) == {1, 3, 5}
    assert (seen[:, 1] % 1 != 0).mean() > 0.95


@pytest.mark.parametrize("regularizer", PERTURBING, ids=lambda each: type(each).__name__)
@pytest.mark.parametrize("read", [lambda x: x == -999, lambda x: x < -900])
def test_marks_stay(read, regularizer):
    seen = seen_by(read, MARKED, regularizer)
    assert 0.1 < (seen == -999).mean() < 0.2
    assert not np.isin(seen, MARKED).all()
    if not isinstance(regularizer, OwnNoise):  # whose noise is as large as the marks
        assert abs(seen[seen != -999]).max() < 10


def test_a_mark_that_the_first_batch_lacks():
    x = X.copy()
    x[50:, 2] = -1
    model = Reader(lambda x: x != -1)
    fit(model, (x, Y), regularizers=reg.GaussianNoise(0.1), epochs=1, shuffle=False)
    assert_array_equal(np.concatenate(model.seen) == -1, x == -1)


@pytest.mark.parametrize(
    "read", [lambda x: x.abs().sum(-1) > 0, lambda x: x.bool(), lambda x: x.any(-1)]
)
def test_padding_in_batches_of_several_lengths(read):
    model = Reader(read)
    model.head = nn.Sequential(nn.AdaptiveAvgPool1d(4), nn.Linear(4, 3))
    batches = [tinyreg.randn(4, length, 2) for length in (5, 7, 5)]
    for x in batches:
        x[:2, 2:] = x[:, 4:] = 0
    with reg.attach(model, optim.SGD(model.parameters()), reg.GaussianNoise(0.1)) as active:
        for x in batches:
            active.loss(LOSS, x, tinyreg.tensor(Y[:4]))
            assert_array_equal(model.seen[-1] == x.numpy(), x.numpy() == 0)


def test_marks_move_with_a_flip():
    flip = transforms.RandomHorizontalFlip(1)
    both = transforms.Compose([flip, jitter])
    for transform in (flip, both):
        model = Reader(lambda x: x == -999)
        recipe = reg.Augment(transform, shape=(1, 1, 6))
        fit(model, (MARKED, Y), regularizers=recipe, epochs=1, shuffle=False)
        assert_array_equal(np.concatenate(model.seen) == -999, MARKED[:, ::-1] == -999)


def test_a_code_may_be_replaced_on_purpose():
    def unknown(example):
        example[0] = 0
        return example

    assert set(seen_by(lambda x: x[:, 0].long(), TABLE, reg.Augment(unknown))[:, 0]) == {0}


def test_mixed_examples_take_the_code_of_the_larger_share():
    x = np.c_[Y > 0, Y > 0, X[:, 2:]].astype("f")
    seen = seen_by(lambda x: x[:, 0].long(), x, reg.Mixup(1))
    assert_array_equal(seen[:, 0], seen[:, 1] > 0.5)


def test_dropout_of_the_inputs_of_a_block():
    model = nn.Sequential(Reader(lambda x: x[:, 0].long()))
    model.append(model[0].head)
    model[0].head = nn.Identity()
    fit(model, (TABLE, Y), regularizers=reg.Dropout(0, inputs=0.5, on=Reader), epochs=1)
    seen = np.concatenate(model[0].seen)
    assert set(seen[:, 0]) == {1, 3, 5} and 0.3 < (seen[:, 1] == 0).mean() < 0.7


def test_what_cannot_be_mended_is_refused():
    with pytest.raises(ValueError, match=r"column \[0\].*site.symbols"):
        seen_by(lambda x: x[:, 0].long(), TABLE, OwnMixing())
    for regularizer in (reg.GaussianNoise(0.1), reg.Mixup(1)):
        with pytest.raises(reg.InactiveError, match="all its input as codes"):
            seen_by(lambda x: x.long(), TABLE[:, :2], regularizer)


@pytest.mark.parametrize("regularizer", PERTURBING, ids=lambda each: type(each).__name__)
def test_a_replay_keeps_them_too(regularizer):
    models = [Reader(lambda x: x[:, 0].long() * (x[:, 2] == -999)) for _ in range(2)]
    x = np.c_[TABLE[:, :2], MARKED[:, 2:]]
    for model, capture in zip(models, (False, True), strict=True):
        model.seen = None
        assert fit(model, (x, Y), regularizers=regularizer, capture=capture).captured == capture
    assert_same_weights(*models, 1e-5)


@pytest.mark.parametrize("frozen", [False, True])
def test_comparing_hidden_values_changes_nothing(frozen):
    class Counting(nn.Module):
        def forward(self, h):
            self.active = (h > 0).sum().item()
            return h

    models = [network(nn.BatchNorm1d(12), nn.Dropout(), m) for m in (nn.Identity(), Counting())]
    for model in models:
        model[0].requires_grad_(not frozen)
        fit(model, (X.round(), Y), regularizers=[reg.GaussianNoise(0.1), reg.Dropout()])
        assert model[0].weight.requires_grad != frozen
    assert_same_weights(*models)


def test_a_regularizer_of_ones_own_may_not_erase_the_marks_of_targets():
    class Shrinking(reg.Regularizer):
        careful: bool

        def batch(self, site, batch):
            y = batch.target
            return batch._replace(target=tinyreg.where((y < 0) & self.careful, y, 0.9 * y))

    def masked(output, target):
        return ((output - target) * (target != -1)).square().mean()

    data = X, np.where(X[:, :3] > 1, -1, X[:, 3:] > 0).astype("f")
    for regularizers in (Shrinking(True), [OwnNoise(), reg.LabelSmoothing(0.1, classes=2)]):
        fit(network(), data, loss=masked, regularizers=regularizers, capture=True)
    with pytest.raises(ValueError, match=r"Shrinking.*targets of -1"):
        fit(network(), data, loss=masked, regularizers=Shrinking(False))


def smoothed_loss(criterion, scores, target, **options):
    model = nn.Linear(1, 1)
    model.forward = lambda x: x + 0 * model.bias
    with reg.attach(model, optim.SGD(model.parameters()), reg.LabelSmoothing(0.2, **options)) as on:
        first, second = (on.loss(criterion, scores, target).item() for _ in range(2))
    assert first == second
    return first


class TestSmoothing:
    @pytest.mark.parametrize("mark", [-1, -100, 9, np.nan])
    @pytest.mark.parametrize("hard", [False, True])
    def test_marks_among_binary_targets(self, mark, hard):
        def masked(output, target):
            known = ~target.isnan() & (target != mark)
            labels = (target == 1).float() if hard else target
            return F.binary_cross_entropy_with_logits(output[known], labels[known])

        scores, known = tinyreg.tensor(X[:, :2]), tinyreg.tensor(X[:, 2:4] < 0.5)
        labels = tinyreg.tensor(X[:, 4:] > 0).float()
        expected = F.binary_cross_entropy_with_logits(scores[known], 0.8 * labels[known] + 0.1)
        loss = smoothed_loss(masked, scores, labels.masked_fill(~known, mark), classes=2)
        assert_allclose(loss, expected.item(), 1e-5)

    @pytest.mark.parametrize("missing", [0, 20])
    def test_marks_among_class_indices(self, missing):
        def masked(output, target):
            return F.cross_entropy(output[target != -1], target[target != -1])

        scores, labels = tinyreg.tensor(X[:, :3]), tinyreg.tensor(Y)
        labels[:missing] = -1
        expected = F.cross_entropy(scores, labels, ignore_index=-1, label_smoothing=0.2).item()
        for loss in (masked, lambda out, y: F.cross_entropy(out, y, ignore_index=-1)):
            assert_allclose(smoothed_loss(loss, scores, labels), expected, 1e-5)

    def test_a_mark_that_a_recording_did_not_foresee_is_refused(self):
        def loss(output, target):
            return F.cross_entropy(output, target, ignore_index=-1)

        labels = np.r_[Y[:45], -1, Y[46:]]
        options = {"loss": loss, "regularizers": reg.LabelSmoothing(0.1), "shuffle": False}
        fit(network(), (X, labels), capture=False, **options)
        with pytest.raises(ValueError, match="ignore_index"):
            fit(network(), (X, labels), capture=True, **options)


class TestBatchNormOfAnAverage:
    ROWS = np.linspace(-3, 3, 3000, dtype="f")[:, None].repeat(6, 1)
    DATA = ROWS, (ROWS[:, 0] > 0).astype(int)

    def model(self):
        return nn.Sequential(nn.Dropout(), nn.BatchNorm1d(6), network())

    @pytest.mark.parametrize("capture", [False, True])
    @pytest.mark.parametrize("size", [100, 3000])
    def test_is_measured_on_clean_rows_from_all_over(self, size, capture):
        model, recipe = self.model(), [reg.EMA(), reg.GaussianNoise(3), reg.Mixup(1)]
        fit(model, self.DATA, regularizers=recipe, shuffle=False, batch_size=size, capture=capture)
        assert_allclose(model[1].running_mean.numpy(), 0, atol=0.2)
        assert_allclose(model[1].running_var.numpy(), 3, rtol=0.1)

    def test_continues_from_a_checkpoint(self, tmp_path):
        options = {"regularizers": reg.SWA(1), "batch_size": 500}
        fit(whole := self.model(), self.DATA, **options)
        for epochs in (2, 4):
            part = self.model()
            fit(part, self.DATA, epochs=epochs, checkpoint=tmp_path / "run", **options)
        assert_same_weights(whole, part)

    @pytest.mark.parametrize("freeze", [nn.Module.eval, lambda norm: setattr(norm, "momentum", 0)])
    def test_stays_as_it_was_frozen(self, freeze):
        model = network(nn.BatchNorm1d(12))
        optimizer = optim.SGD(model.parameters(), lr=0.1)
        with reg.attach(model, optimizer, reg.EMA()) as active:
            for step in range(6):
                if step == 3:
                    freeze(model[1])
                    expected = model[1].running_mean.clone()
                active.loss(LOSS, tinyreg.tensor(X), tinyreg.tensor(Y)).backward()
                optimizer.step()
        assert_array_equal(model[1].running_mean.numpy(), expected.numpy())
