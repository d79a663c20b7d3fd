"""Searches over a user's own regularizers and ranges."""

import pickle
from functools import partial

import numpy as np
import pytest

import tinyreg
from tests.selection.test_search import LOSS, X, Y, bumps, network, search
from tinyreg import nn, transforms
from tinyreg import regularizers as reg
from tinyreg.regularizers import Between
from tinyreg.selection.running.runner import Runner
from tinyreg.selection.search_budget import plan
from tinyreg.selection.search_space import Space


class LogPenalty(reg.Penalty):
    def value(self, weight):
        return (weight.square() * 100).log1p().sum()


class Halving(reg.Regularizer):
    """Says nowhere that `times` must be whole, and computes with `rate` as it is made."""

    def __init__(self, times, rate=1):
        self.times, self.rate = times, rate * 1

    def batch(self, site, batch):
        for _ in range(self.times):
            batch = batch._replace(input=batch.input / 2)
        return batch


class Periodic(reg.Regularizer):
    every: int

    def after_step(self, site):
        pass


class Scale:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, example):
        return example * self.factor


def recipes(make_model=network, shape=None, **options):
    space = Space(Runner(make_model, (X, Y), loss=LOSS, cv=2, seed=0), shape, 8, **options)
    points = np.random.default_rng(0).random((100, len(space.dials)))
    return [space.candidate(point, 1).regularizers for point in points]


def parts(kind, recipes):
    return [part for recipe in recipes for part in recipe if type(part) is kind]


def drawn(part):
    return [recipe[-1] for recipe in recipes(fixed=[part])]


@pytest.mark.parametrize(
    ("low", "high", "median"), [(1e-5, 0.1, 1e-3), (0, 0.1, 0.05), (0.991, 0.999, 0.995)]
)
def test_the_scale_follows_from_the_ends(low, high, median):
    values = [part.strength for part in drawn(LogPenalty(Between(low, high)))]
    assert low <= min(values) and max(values) <= high and len(set(values)) > 15
    assert 35 < sum(value < median for value in values) < 65


def test_values_are_whole_only_where_they_must_be():
    made = drawn(Halving(Between(1, 3), rate=Between(1, 3)))
    assert {repr(part.times) for part in made} == {"1", "2", "3"}
    assert any(part.rate % 1 for part in made)
    assert {repr(part.every) for part in drawn(Periodic(Between(1, 3)))} == {"1", "2", "3"}


def test_ranges_inside_transforms():
    shift, own = transforms.RandomShift(Between(1, 3)), Scale(Between(0.5, 1))
    zoom = transforms.RandomAffine(0, scale=(Between(0.7, 0.9), 1.1))
    chain = transforms.Compose([shift, zoom, own, partial(tinyreg.mul, other=Between(2, 3))])
    made = [part.transform.transforms for part in drawn(reg.Augment(chain, shape=(1, 16)))]
    shifts, zooms, owns, partials = zip(*made, strict=True)
    assert {shift.k for shift in shifts} == {1, 2, 3}
    for values, low, high in [
        ({zoom.scale[0] for zoom in zooms}, 0.7, 0.9),
        ({own.factor for own in owns}, 0.5, 1),
        ({each.keywords["other"] for each in partials}, 2, 3),
    ]:
        assert len(values) > 10 and low <= min(values) and max(values) <= high


def test_an_included_part_is_on_in_some_recipes_and_a_compose_as_one():
    found = recipes(include=[reg.SAM(0.05), reg.Compose(reg.L1(Between(0, 1)), reg.L2(0.1))])
    assert 30 < len(parts(reg.SAM, found)) < 70 and 30 < len(parts(reg.L1, found)) < 70
    assert all(len(parts(reg.L1, [r])) == len(parts(reg.L2, [r])) for r in found)


def test_a_users_part_replaces_the_built_in_one_of_its_kind():
    found = recipes(include=[reg.Mixup(Between(2, 4)), reg.GaussianNoise(0.01, "weights")])
    assert min(part.alpha for part in parts(reg.Mixup, found)) >= 2
    assert {part.where for part in parts(reg.GaussianNoise, found)} == {"inputs", "weights"}


def test_an_included_part_replaces_a_fixed_one_that_it_clashes_with():
    fixed = [reg.L2(0.1, on="0"), reg.L2(0.2, on="2"), reg.EMA(0.9)]
    found = recipes(fixed=fixed, include=[reg.L2(0.3, on="2"), reg.SWA(0)])
    assert {tuple(p.strength for p in parts(reg.L2, [r])) for r in found} == {
        (0.1, 0.2),
        (0.1, 0.3),
    }
    assert all(len(parts(reg.EMA, [r]) + parts(reg.SWA, [r])) == 1 for r in found)


def test_excluded_classes_are_never_tried():
    everything = repr(recipes(shape=(1, 16)))
    rest = repr(recipes(shape=(1, 16), exclude=[reg.Mixup, transforms.RandomHorizontalFlip]))
    assert all(name in everything and name not in rest for name in ("Mixup", "Flip"))
    assert "RandomAffine" in rest and not any(recipes(exclude=reg.Regularizer))


def test_fixed_parts_are_tuned_in_the_baseline_too():
    options = {"fixed": [reg.L2(Between(1e-4, 1e4))], "include": [LogPenalty(Between(1e-5, 1e-2))]}
    study = search(trials=9, epochs=90, shape=None, anywhere=False, **options)
    (penalty,) = study.baseline.recipe
    assert penalty.strength < 0.1
    assert all(parts(reg.L2, [result.recipe]) for result in study.results)
    assert "LogPenalty" in repr(study) and "Between" not in repr(study)
    assert repr(pickle.loads(pickle.dumps(study))) == repr(study)


def test_the_first_layer_is_the_first_to_run():
    class Backwards(nn.Module):
        def __init__(self):
            super().__init__()
            self.head, self.body = nn.Linear(4, 2), nn.Linear(16, 4)

        def forward(self, x):
            return self.head(self.body(x).relu())

    assert {part.on for part in parts(reg.GroupLasso, recipes(Backwards))} == {"body.weight"}


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"include": [reg.ChannelDropout(Between(0.1, 0.5))]}, ValueError, "selects no layer"),
        ({"include": [reg.L2(0.1, on="body")]}, ValueError, "body"),
        ({"include": [reg.CutMix(1.0)]}, ValueError, "CutMix"),
        ({"include": [reg.Dropout(Between(0.1, 1.5))]}, ValueError, "p must be"),
        ({"include": [reg.L2(Between(0, 1), of="0")]}, TypeError, "'of'"),
        ({"include": [reg.L2]}, TypeError, "include= lists"),
        ({"fixed": [transforms.RandomShift(Between(1, 2))]}, TypeError, "inside Augment"),
        ({"fixed": [reg.EMA(0.9), reg.SWA(0)]}, ValueError, "only one can"),
        ({"exclude": [reg.Mixup(0.2)]}, TypeError, "exclude= lists classes"),
    ],
)
def test_parts_that_cannot_work_are_refused(options, error, words):
    with pytest.raises(error, match=words):
        recipes(**options)


@pytest.mark.parametrize(
    "use",
    [
        lambda span: reg.attach(m := network(), tinyreg.optim.Adam(m.parameters()), [reg.L2(span)]),
        lambda span: reg.L2(span)(network()),
        lambda span: transforms.RandomRotation(span)(tinyreg.zeros(1, 4, 4)),
        lambda span: nn.Dropout(span),
        lambda span: 2 * span,
    ],
)
def test_a_range_outside_a_search_is_refused(use):
    with pytest.raises(TypeError, match=r"Between\(0.1, 0.5\).*search"):
        use(Between(0.1, 0.5))


@pytest.mark.parametrize("ends", [(1, 1), (2, 1), (0, np.inf), (np.nan, 1), ("0", 1)])
def test_bad_ends(ends):
    with pytest.raises((TypeError, ValueError), match="Between takes"):
        Between(*ends)


@pytest.mark.parametrize("held_out", [{}, {"validation": None, "cv": 2}])
def test_the_printed_code_repeats_a_recipe_that_stops_early(held_out):
    fixed = [reg.EarlyStopping(Between(1, 3)), LogPenalty(1e-4)]
    options = {"data": (X, Y), "shape": None, "trials": 3, "epochs": 27, "fixed": fixed}
    study = search(**options | held_out)
    scope = {"make_model": network, "x": X, "y": Y, "loss": LOSS, "LogPenalty": LogPenalty}
    exec(study.code, scope := scope | {"validation": bumps(200, 1, True)})
    assert tinyreg.equal(tinyreg.predict(scope["model"], X), tinyreg.predict(study.model, X))


class TwoInputs(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.body = nn.Embedding(500, 2), network()

    def forward(self, codes, signal):
        return self.body(signal) + self.table(codes)


@pytest.mark.parametrize("shape", [None, (1, 16)])
def test_the_space_of_several_inputs(shape):
    inputs = {"codes": np.arange(len(X)) * 7, "signal": X}
    runner = Runner(TwoInputs, (inputs, Y), loss=LOSS, cv=2, seed=0)
    space = Space(runner, shape, plan(runner, None, None, None).batch_size)
    assert space.deviation == pytest.approx(X.var(axis=0).mean() ** 0.5)
    most = space.candidate(np.ones(len(space.dials)), 2)
    assert "Noise" in most.name and ("Augment" if shape else "body.0.weight") in most.name
    assert runner.run([most])[0][0].failure is None


@pytest.mark.parametrize(
    "fixed",
    [
        reg.EarlyStopping(2, monitor="neg_log_loss"),
        reg.Mixup(Between(0.1, 1), on=nn.Linear),
        reg.L2(lambda epoch: epoch / 100),
        reg.VirtualAdversarial(0.5),
        [reg.L2(np.float64(0.01)), reg.ClipGradients(np.inf)],
    ],
    ids=["a scorer", "a class of layers", "a function", "copies of validation rows", "numbers"],
)
def test_the_code_trains_the_winner_again_with(fixed):
    names = {"make_model": network, "x": X[:20], "y": Y[:20], "loss": LOSS}
    rows = {"validation": (X[20:40], Y[20:40])}
    if isinstance(fixed, reg.VirtualAdversarial):
        rows["unlabeled"] = X
    budget = {"trials": 1, "epochs": 2, "seed": 0, "n_jobs": 1}
    study = tinyreg.search(network, (X[:20], Y[:20]), loss=LOSS, fixed=fixed, **rows, **budget)
    exec(study.code, names := names | rows | {"study": study})
    for ours, theirs in zip(names["model"].parameters(), study.model.parameters(), strict=True):
        np.testing.assert_array_equal(ours.detach().numpy(), theirs.detach().numpy())


def test_a_part_may_depend_on_a_fixed_one():
    r_drop, dropout = reg.RDrop(Between(1, 5)), reg.Dropout(0.2)
    for options in ({"fixed": [r_drop, dropout]}, {"fixed": dropout, "include": r_drop}):
        assert any(part.strength % 1 for part in parts(reg.RDrop, recipes(**options)))
    with pytest.raises(reg.InactiveError, match="add Dropout"):
        recipes(include=r_drop)
