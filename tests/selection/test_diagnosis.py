from functools import partial

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import tinyreg
from tinyreg import nn, optim
from tinyreg import regularizers as reg

SLOPES = np.array([0.0, 2.0, 0.5, 1.0])
NOISE = 0.25  # the variance that no model can explain
OPTIONS = {"loss": nn.MSELoss(), "optimizer": partial(optim.SGD, lr=0.1), "epochs": 150}
OPTIONS |= {"batch_size": 500, "seed": 0, "progress": False}


def table(rows, seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 4))
    return x, x @ SLOPES + random.normal(0, NOISE**0.5, rows)


def line():
    return nn.Linear(4, 1)


def wide():
    return nn.Sequential(nn.Linear(4, 64), nn.ReLU(), nn.Linear(64, 1))


def history(model, rows, recipe=(), rate=0.02, epochs=400):
    optimizer = optim.Adam(model.parameters(), rate)
    settings = {"optimizer": optimizer, "epochs": epochs, "regularizers": recipe}
    return tinyreg.fit(model, table(rows, 0), validation=table(500, 1), **OPTIONS | settings)


@pytest.mark.parametrize(
    ("verdict", "make_model", "rows", "settings"),
    [
        ("neither", line, 500, {}),
        ("overfitting", wide, 30, {}),
        ("underfitting", line, 500, {"recipe": reg.L2(3.0)}),
        ("underfitting", line, 500, {"epochs": 30}),
    ],
)
def test_real_runs_get_their_verdicts(verdict, make_model, rows, settings):
    diagnosis = tinyreg.diagnose(history(make_model(), rows, **settings), attainable=NOISE)
    assert diagnosis.verdict == verdict
    assert "attainable 0.25" in repr(diagnosis) and "Next: " in repr(diagnosis)


def test_verdicts_without_an_attainable_loss():
    assert tinyreg.diagnose(history(line(), 500)).verdict == "neither"
    assert tinyreg.diagnose(history(wide(), 30)).verdict == "overfitting"
    assert "longer" in tinyreg.diagnose(history(line(), 500, epochs=30)).advice
    assert tinyreg.diagnose(history(line(), 500, rate=1e-6)).verdict == "underfitting"


def test_a_high_loss_with_a_gap_is_both():
    curves = {"train_loss": [1.0] + [0.15] * 20, "validation_loss": [1.0] + [0.3] * 20}
    assert tinyreg.diagnose(curves, attainable=0.0).verdict == "both"
    assert tinyreg.diagnose(curves, attainable=0.14).verdict == "overfitting"
    with pytest.raises(ValueError, match="validation="):
        tinyreg.diagnose({"train_loss": [1.0, 0.5]})


def test_group_lasso_drops_the_weakest_features_first():
    x, y = table(400, 0)
    frame = pd.DataFrame(x, columns=["none", "strong", "weak", "middling"])
    strengths = [10.0, 0.0, 0.3, 1.4, 3.0]
    path = tinyreg.path(
        line, (frame, y), regularizer=reg.GroupLasso, strengths=strengths, **OPTIONS
    )
    assert list(path.dropped.items()) == [
        ("none", 0.3),
        ("weak", 1.4),
        ("middling", 3.0),
        ("strong", 10.0),
    ]
    coarse = tinyreg.path(line, (x, y), regularizer=reg.GroupLasso, strengths=[0, 10], **OPTIONS)
    assert list(coarse.dropped) == [0, 2, 3, 1]
    assert path["sparsity"] == [0, 0.25, 0.5, 0.75, 1]
    assert path["norm"][0] == pytest.approx(np.linalg.norm(SLOPES), rel=0.05)
    assert path["train_loss"] == sorted(path["train_loss"])
    assert [len(ax.lines) for ax in path.plot(Figure().subplots(1, 3))] == [2, 1, 1]


def test_a_path_goes_on_past_a_failure():
    path = tinyreg.path(line, table(40, 0), regularizer=reg.L2, strengths=[0.1, 1e4], **OPTIONS)
    assert np.isnan(path["validation_loss"]).tolist() == [False, True]
    assert "diverged" in repr(path)


def test_a_learning_curve_closes_on_the_noise():
    options = OPTIONS | {"validation": table(2000, 1), "repeats": 5, "shares": [0.02, 1]}
    curve = tinyreg.learning_curve(line, table(500, 0), **options)
    assert curve["rows"] == [10, 500]
    assert curve["train_loss"][0] < NOISE < curve["validation_loss"][0] - 0.05
    assert [curve["train_loss"][1], curve["validation_loss"][1]] == pytest.approx([NOISE] * 2, 0.15)


def test_the_decomposition_follows_least_squares_theory():
    measure = partial(tinyreg.bias_variance, line, table(200, 0), validation=table(2000, 1))
    free, held = (measure(regularizers=r, samples=60, **OPTIONS) for r in ([], reg.L2(2.0)))
    assert free.variance == pytest.approx(NOISE * 5 / 200, rel=0.35)  # σ² · parameters / rows
    assert free.bias == pytest.approx(NOISE, rel=0.15)
    assert held.bias == pytest.approx(NOISE + (SLOPES**2).sum() / 4, rel=0.25)  # slopes are halved


def test_a_decomposition_prints_each_part_and_unpacks():
    error, bias, variance = parts = tinyreg.selection.Decomposition(0.75, 0.5, 0.25)
    assert (error, bias, variance) == (parts.error, parts.bias, parts.variance)
    shown = [line.split()[:2] for line in str(parts).splitlines()]
    assert shown == [["error", "0.75"], ["bias", "0.5"], ["variance", "0.25"]]


def test_a_path_of_decompositions_agrees_with_single_ones_and_outlasts_a_failure():
    from matplotlib.figure import Figure

    data, options = table(50, 0), OPTIONS | {"validation": table(200, 1), "samples": 4}
    sweep = tinyreg.bias_variance_path(
        line, data, regularizer=reg.L2, strengths=[2, 1e9, 0], **options
    )
    assert sweep["strength"] == [0, 2, 1e9]
    for place, strength in enumerate([0, 2]):
        single = tinyreg.bias_variance(line, data, regularizers=reg.L2(strength), **options)
        assert {name: sweep[name][place] for name in single._fields} == single._asdict()
    assert np.isnan(sweep["error"][2]) and "At strength 1e+09, a run diverged" in str(sweep)
    (ax,) = sweep.plot([Figure().subplots()])
    assert [curve.get_label() for curve in ax.lines] == ["error", "bias", "variance"]


def test_for_classes_it_splits_the_brier_score():
    x, y = table(400, 0)
    data, options = (x, y > 0), OPTIONS | {"samples": 3}
    one, two = (
        tinyreg.bias_variance(
            partial(nn.Linear, 4, n), data, validation=data, **options | {"loss": f}
        )
        for n, f in ((1, nn.BCEWithLogitsLoss()), (2, nn.CrossEntropyLoss()))
    )
    assert 0 < one.variance < one.error < 0.1
    assert two.error == pytest.approx(2 * one.error, rel=0.3)


def test_the_decomposition_leaves_out_ignored_labels():
    x, y = table(60, 0)
    labels = np.where(np.arange(60) < 40, y > 0, -100)
    options = OPTIONS | {"samples": 2, "epochs": 3, "loss": nn.CrossEntropyLoss()}
    measure = partial(tinyreg.bias_variance, partial(nn.Linear, 4, 2), (x, y > 0), **options)
    expected = measure(validation=(x[:40], labels[:40]))
    assert measure(validation=(x, labels)) == pytest.approx(expected, rel=1e-4)
    with pytest.raises(TypeError, match="not repeats"):
        measure(validation=(x, labels), repeats=2)
