import pickle
from collections import OrderedDict

import numpy as np
import pytest

import tinyreg
from tinyreg import nn
from tinyreg import regularizers as reg
from tinyreg.regularizers.selectors import select_weights
from tinyreg.selection.running.runner import Runner
from tinyreg.selection.search_budget import plan
from tinyreg.selection.search_space import Space

LOSS = nn.CrossEntropyLoss()


def bumps(rows, seed, anywhere):
    """Signals of 16 values. The class is a bump's width if it may be anywhere, else its side."""
    random = np.random.default_rng(seed)
    y = np.arange(rows) % 2
    centers = random.uniform(2, 14, rows) if anywhere else 4 + 7 * y
    widths = 0.6 + y if anywhere else np.ones(rows)
    x = np.exp(-(((np.arange(16) - centers[:, None]) / widths[:, None]) ** 2))
    return x + random.normal(0, 0.1, x.shape), y


def network(outputs=2):
    return nn.Sequential(nn.Linear(16, 24), nn.ReLU(), nn.Linear(24, outputs))


def search(make_model=network, anywhere=True, **options):
    usual = {"loss": LOSS, "validation": bumps(200, 1, anywhere), "shape": (1, 16), "seed": 0}
    usual |= {"trials": 40, "epochs": 450, "progress": False}
    return tinyreg.search(
        make_model, options.pop("data", bumps(12, 0, anywhere)), **usual | options
    )


@pytest.fixture(scope="module")
def study():
    return search()


def test_it_finds_an_invariance_that_the_data_has(study):
    test = bumps(500, 2, True)
    plain = tinyreg.evaluate(study.baseline.model, test, loss=LOSS)["accuracy"]
    assert study.baseline.recipe == [] and study.benefit
    assert "Augment" in study.winner.name
    assert study.test(test)["accuracy"] > plain + 0.1


def test_it_rejects_an_invariance_that_the_data_lacks():
    study = search(anywhere=False, epochs=90)
    assert "Flip" not in repr(study.best)
    assert study.test(bumps(500, 2, False))["accuracy"] > 0.98


def test_the_printed_code_trains_the_same_model(study):
    x, y = bumps(12, 0, True)
    scope = {"make_model": network, "x": x, "y": y, "loss": LOSS}
    exec(study.code, scope)
    assert study.code in repr(study) and "<pre>" in study._repr_html_()
    assert scope["recipe"] == study.best
    assert study.winner.temperature != 1
    assert tinyreg.equal(tinyreg.predict(scope["model"], x), tinyreg.predict(study.model, x))


def test_the_ensemble_averages_the_finalists_probabilities(study):
    x, ensemble = bumps(50, 2, True)[0], pickle.loads(pickle.dumps(study.ensemble))
    each = [tinyreg.predict(result.model, x).softmax(1).numpy() for result in study.results[1:]]
    assert len(each) == 8
    assert tinyreg.predict(ensemble, x).exp().numpy() == pytest.approx(np.mean(each, 0), abs=1e-6)


@pytest.mark.parametrize("name", ["fc(1)", 'it\'s "a"\\', "fc[0]", "*", "f?"])
def test_layers_may_have_any_name(name, monkeypatch):
    def make_model():
        return nn.Sequential(OrderedDict({name: nn.Linear(16, 4), "fc": nn.Linear(4, 2)}))

    candidate = Space.candidate
    monkeypatch.setattr(Space, "candidate", lambda self, at, n: candidate(self, at * 0 + 0.8, n))
    study = search(make_model, shape=None, trials=1, epochs=2)
    study.winner = study.results[1]
    (lasso,) = (part for part in study.best if isinstance(part, reg.GroupLasso))
    assert list(select_weights(make_model(), lasso.on, lasso)) == [f"{name}.weight"]
    x, y = bumps(12, 0, True)
    exec(study.code, scope := {"make_model": make_model, "x": x, "y": y, "loss": LOSS})
    assert tinyreg.equal(tinyreg.predict(scope["model"], x), tinyreg.predict(study.model, x))


def test_an_empty_recipe_that_wins_is_the_baseline(monkeypatch):
    monkeypatch.setattr(Space, "_regularizers", lambda self, value: [])
    study = search(trials=24, epochs=18)
    assert study.results == [study.winner] and not study.benefit


def test_a_seed_fixes_the_result_whatever_the_workers():
    one, three = (search(n_jobs=n, trials=24, epochs=18) for n in (1, 3))
    assert repr(one) == repr(three) != repr(search(seed=1, trials=24, epochs=18))


def embedding():
    return nn.Sequential(nn.Embedding(5, 2), nn.Flatten(), nn.Linear(32, 2))


def convolution():
    return nn.Sequential(nn.Conv2d(1, 2, 3), nn.Flatten(), nn.Linear(8, 2))


X, Y = bumps(30, 0, True)


@pytest.mark.parametrize(
    ("make_model", "x", "loss"),
    [
        (lambda: network(1), X, nn.MSELoss()),
        (lambda: network(1), X, nn.BCEWithLogitsLoss()),
        (lambda: nn.Sequential(network(1), nn.Sigmoid()), X, nn.BCELoss()),
        (lambda: nn.Sequential(network(), nn.LogSoftmax(1)), X, nn.NLLLoss()),
        (lambda: nn.Linear(16, 2), X, lambda output, y: LOSS(output, y)),
        (network, X, nn.MultiMarginLoss()),
        (embedding, (X > 0.3).astype(int), LOSS),
        (convolution, X.reshape(-1, 1, 4, 4), LOSS),
    ],
    ids=[
        "squares",
        "logits",
        "probabilities",
        "log-probabilities",
        "own-loss",
        "margin",
        "tokens",
        "images",
    ],
)
def test_every_recipe_suits_the_task(make_model, x, loss):
    options = {"validation": None, "cv": 2, "shape": None, "trials": 16, "epochs": 2}
    study = search(make_model, data=(x, Y), loss=loss, **options)
    assert "failed" not in repr(study)
    assert np.isfinite(study.test((x, Y))["loss"])
    # These losses are convex, so an average does at least as well as its members do on average.
    together, *alone = (
        tinyreg.evaluate(model, (x, Y), loss=loss)["loss"]
        for model in (study.ensemble, *study.ensemble.members)
    )
    assert together < np.mean(alone)


@pytest.mark.parametrize("shape", [(1, 16), (1, 4, 4), (2, 2, 4)])
def test_the_corners_of_the_space_are_valid(shape):
    runner = Runner(network, (X, Y), loss=LOSS, cv=2, seed=0)
    space = Space(runner, shape, 8)
    least, most = (space.candidate(np.full(len(space.dials), end), 2) for end in (0.0, 1.0))
    assert least.regularizers == () and "Flip" in most.name
    edges = space.at_their_most(np.ones(len(space.dials)))
    assert {"rate", "noise", "move"} <= set(edges) and not {"mirror", "group lasso"} & set(edges)
    assert [trials[0].failure for trials in runner.run([least, most])] == [None, None]


def test_no_recipe_is_tried_that_would_be_off():
    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm, self.head = nn.LSTM(4, 3, batch_first=True), nn.Linear(3, 2)

        def forward(self, x):
            return self.head(self.lstm(x)[0][:, -1])

    runner = Runner(Recurrent, (X.reshape(-1, 4, 4), Y), loss=LOSS, cv=2, seed=0)
    space = Space(runner, None, batch_size=1)
    most = space.candidate(np.ones(len(space.dials)), 2)
    assert "Dropout" in most.name and runner.run([most])[0][0].failure is None


class Coded(nn.Module):
    """Reads the first `codes` columns as categories, and −999 in the others as a gap."""

    def __init__(self, codes):
        super().__init__()
        self.codes, self.head, self.table = codes, nn.Linear(16, 2), nn.Embedding(500, 2)

    def forward(self, x):
        codes, rest = x[:, : self.codes], x[:, self.codes :]
        rest = tinyreg.where(rest == -999, 0.0, rest) if self.codes < 16 else rest
        return self.head(tinyreg.cat([self.table(codes.long())[..., 0], rest], 1))


def test_noise_is_scaled_to_measurements_alone():
    x = X.copy()
    x[:, 0], x[::4, 1] = np.arange(len(x)) * 7 % 500, -999
    space = Space(Runner(lambda: Coded(1), (x, Y), loss=LOSS, cv=2, seed=0), None, 8)
    measured = np.where(x == -999, np.nan, x)[:, 1:]
    assert space.deviation == pytest.approx(np.nanvar(measured, axis=0).mean() ** 0.5)


def test_no_noise_is_tried_on_floats_that_are_all_codes():
    x = np.random.default_rng(0).integers(500, size=X.shape).astype(float)
    runner = Runner(lambda: Coded(16), (x, Y), loss=LOSS, cv=2, seed=0)
    space = Space(runner, None, 8)
    most = space.candidate(np.ones(len(space.dials)), 2)
    assert "Noise" not in most.name and runner.run([most])[0][0].failure is None


def test_larger_problems_get_fewer_epochs_and_trials():
    def budget(rows, width):
        data = np.zeros((rows, 50)), np.zeros(rows)
        runner = Runner(lambda: nn.Linear(50, width), data, loss=LOSS, validation=data)
        return plan(runner, None, None, None)

    small, long, wide = budget(200, 500), budget(20_000, 500), budget(200, 20_000)
    for larger in (long, wide):
        assert larger.epochs < small.epochs and larger.trials < small.trials


def default_budget(widths, rows, classes=False, cv=None):
    x = np.random.default_rng(0).normal(size=(rows, widths[0]))
    data = x, np.arange(rows) % widths[-1] if classes else np.zeros((rows, widths[-1]))
    runner = Runner(
        lambda: nn.Sequential(*map(nn.Linear, widths, widths[1:])),
        data,
        loss=LOSS if classes else nn.MSELoss(),
        **{"cv": cv} if cv else {"validation": data},
    )
    return plan(runner, None, None, None)


def test_the_documented_searches_have_their_budgets():
    assert default_budget((64, 128, 128, 10), 200, classes=True) == (128, 5274, 40)
    assert default_budget((40, 100, 100, 10), 3500, classes=True)[:2] == (85, 1512)


def test_the_budget_counts_the_values_of_a_target():
    narrow, wide = (default_budget(widths, 200, cv=5) for widths in [(200, 8, 1), (1, 8, 200)])
    assert wide.epochs < 0.7 * narrow.epochs


@pytest.mark.parametrize("folds", [5, 10, 30])
def test_many_folds_of_few_rows_do_not_multiply_the_epochs_and_fits(folds):
    stages = default_budget((1, 32, 1), 30, cv=folds).stages
    assert folds * sum(count * epochs for count, epochs in stages) < 1.3e6
    assert folds * sum(count for count, _ in stages) < 2000


@pytest.mark.parametrize("options", [{"shape": (1, 5, 5)}, {"shape": (16,)}, {"trials": 0}])
def test_bad_arguments(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        search(**options)
