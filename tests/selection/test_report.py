import pickle
from collections import OrderedDict
from xml.etree import ElementTree

import numpy as np
import pytest

import tinyreg
from tinyreg import nn, transforms
from tinyreg import regularizers as reg
from tinyreg.selection import ablation, chart, report
from tinyreg.selection.candidates import brief
from tinyreg.selection.running import runner
from tinyreg.selection.running.trials import Problem

X = np.random.default_rng(0).normal(size=(340, 16))
Y = (X[:, 0] > 0).astype(int)
TRAIN = X[:40], Y[:40]
TASK = {"loss": nn.CrossEntropyLoss(), "validation": (X[40:], Y[40:]), "seed": 0, "n_jobs": 1}
MARKUP = "<script>&amp;\"'"


def network(first="first"):
    return nn.Sequential(OrderedDict({first: nn.Linear(16, 8), "last": nn.Linear(8, 2)}))


def search(**options):
    return tinyreg.search(network, TRAIN, **TASK | {"trials": 8, "epochs": 60} | options)


def winner_of(recipe, make_model=network, **options):
    options |= {"optimizer": lambda params: tinyreg.optim.Adam(params, lr=0.03), "epochs": 150}
    return tinyreg.select(make_model, TRAIN, candidates=[recipe], **TASK | options).results[1]


def ablate(winner):
    rests = [[other for other in winner.recipe if other is not part] for part in winner.recipe]
    return ablation.train(winner, zip(winner.recipe, rests, strict=True))


@pytest.fixture(scope="module")
def study():
    return search()


def test_the_report_shows_strengths_within_a_terminal(study):
    printed = repr(study).removesuffix(study.code)
    assert study.best and max(map(len, printed.splitlines())) <= report.WIDTH
    assert all(repr(part) in printed for result in study.results for part in result.recipe)
    assert "chosen on these same rows" in " ".join(printed.split())
    assert sorted(repr(each.part) for each in study.contributions) == sorted(map(repr, study.best))
    assert study._repr_html_().count("<svg") == 2


def test_an_augment_shows_its_amounts():
    warp = transforms.RandomAffine(9.0, (0.1, 0.1), shear=(-4, 4, -4, 4), interpolation="bicubic")
    both = transforms.Compose([warp, transforms.RandomShift(2, wrap=True), np.flip])
    assert brief(reg.Augment(both, shape=(1, 4, 4), p=0.5)) == (
        "Augment(RandomAffine(9.0, translate=0.1, shear=(-4,4)), "
        "RandomShift(2, wrap=True), flip, p=0.5)"
    )


@pytest.mark.parametrize("scoring", ["loss", "accuracy"])
def test_a_part_that_helps_is_told_from_one_that_does_nothing(scoring):
    recipe = [reg.L2(1e-12), reg.GroupLasso(0.05, on="first")]
    winner = winner_of(recipe, scoring=scoring)
    runs = ablate(winner)
    lasso, idle = ablation.contributions(winner, runs)
    assert [result.recipe for _, result in runs] == [recipe, recipe[1:], recipe[:1]]
    assert (lasso.part, lasso.status, idle.status) == (recipe[1], "helps", "unclear")
    assert lasso.worse_by == abs(lasso.score - runs[0][1].score) > 2 * lasso.standard_error > 0
    assert (idle.worse_by, idle.standard_error) == pytest.approx((0, 0), abs=1e-5)
    seeds = {result.trials[0].seed for _, result in runs}
    assert len(seeds) == 1 and winner.trials[0].seed not in seeds


def test_a_part_hurts_only_by_more_than_the_seeds_do():
    winner = winner_of([reg.L2(10.0)], scoring="calibrated_loss")
    runs = ablate(winner)
    assert ablation.contributions(winner, runs)[0].status == "hurts"
    winner.score -= 10
    assert ablation.contributions(winner, runs)[0].status == "unclear"


def test_fixed_parts_are_never_left_out():
    found = search(fixed=[reg.L1(reg.Between(1e-6, 1e-5))], trials=24, epochs=150)
    (fixed,) = (part for part in found.best if isinstance(part, reg.L1))
    parts = [each.part for each in found.contributions]
    assert parts and sorted(map(repr, [fixed, *parts])) == sorted(map(repr, found.best))
    for part, result in found._ablated:
        assert result.recipe == [other for other in found.best if other != part]


def test_the_extra_trials_change_nothing_else(study, monkeypatch):
    monkeypatch.setattr(ablation, "train", lambda *_: ())
    plain = search()
    assert (plain.rows(), plain.notes(), plain.code) == (study.rows(), study.notes(), study.code)


def test_the_extra_trials_are_counted_and_stored(study, tmp_path, monkeypatch):
    shown = []
    monkeypatch.setattr(runner.Progress, "update", lambda bar, n, _: shown.append((n, bar.total)))
    search(checkpoint=tmp_path)
    assert shown[-1] == (shown[0][1] + len(study.best) + 1,) * 2
    monkeypatch.setattr(Problem, "attempt", lambda *_: pytest.fail("a trial ran again"))
    assert search(checkpoint=tmp_path).contributions == study.contributions


def test_a_study_without_the_extra_trials_prints(study):
    old = pickle.loads(pickle.dumps(study))
    assert old.contributions == study.contributions
    del old._ablated
    assert old.contributions == [] and "What helped" not in repr(old) + old._repr_html_()


def test_names_stay_text():
    def scorer(output, target):
        return float((output.argmax(1) == target).float().mean())

    scorer.__name__ = f"score{MARKUP}"
    recipe = [type(f"Kind{MARKUP}", (reg.L2,), {})(0.01), reg.L1(0.01, on="<script>&")]
    options = {"make_model": lambda: network("<script>&"), "scoring": scorer, "maximize": True}
    winner = winner_of(recipe, **options)
    rows = [report.Row(winner.name, winner.score, 0.1, 0.01, "best")]
    table, picture = report.cells(rows, scorer.__name__), report.svg(rows, scorer.__name__)
    helped = ablation.html(winner, ablate(winner), scorer.__name__)
    for markup in (report.html(table, picture, []), helped):
        page = ElementTree.fromstring(f"<body>{markup}</body>")
        assert "<script" not in markup
        for element in (page.find(".//table"), page.find(".//{*}svg")):
            words = "".join(element.itertext())
            assert f"Kind{MARKUP}" in words and f"score{MARKUP}" in words and "'<script>&'" in words


@pytest.mark.parametrize("values", [[0.0], [1e-30, np.nan], [-3e20, 5e20]])
@pytest.mark.parametrize("error", [0.0, np.nan, 1.0])
def test_the_chart_keeps_its_points_in_view(values, error):
    bars = [chart.Bar("part", value, error, chart.GRAY) for value in values]
    points = ElementTree.fromstring(chart.svg(bars, "loss")).findall(".//{*}circle")
    assert len(points) == np.isfinite(values).sum()
    assert all(chart.LEFT <= float(point.get("cx")) <= chart.RIGHT for point in points)
