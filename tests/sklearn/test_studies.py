"""What a clinical or business study needs: groups, losses, scorers, intervals and few columns."""

import gc
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import approx_fprime
from sklearn import metrics
from sklearn.model_selection import GroupKFold, KFold, RepeatedKFold, ShuffleSplit, cross_validate
from sklearn.utils import estimator_checks

import tinyreg
from tinyreg import regularizers as reg
from tinyreg.sklearn import MLPClassifier, MLPRegressor, blending
from tinyreg.sklearn.encoding import encoders
from tinyreg.sklearn.objectives import Classes, Counts, Labels, Means, Quantiles

draw = np.random.default_rng
QUICK = {"hidden_layer_sizes": (16,), "cv": 2, "max_iter": 30, "random_state": 0}
X = draw(0).normal(size=(4000, 4))
NOISE = draw(2).normal(size=4000)


class TestGroups:
    PATIENTS = np.arange(1000) // 10
    VISITS = draw(0).normal(size=(100, 8))[PATIENTS] + 0.1 * draw(1).normal(size=(1000, 8))
    ILL = draw(2).integers(2, size=100)[PATIENTS]  # nothing predicts it for a new patient

    def loss(self, model):
        return metrics.log_loss(self.ILL[400:], model.predict_proba(self.VISITS[400:]))

    @pytest.mark.parametrize("cv", ["auto", GroupKFold(4)])
    def test_they_keep_the_calibration_honest(self, cv):
        data, model = (self.VISITS[:400], self.ILL[:400]), MLPClassifier(**QUICK | {"cv": cv})
        assert self.loss(model.fit(*data, groups=self.PATIENTS[:400])) < 0.8
        assert self.loss(model.set_params(cv=5).fit(*data)) > 1.2

    def test_they_are_routed_without_being_asked_for(self):
        data, options = (self.VISITS[:400], self.ILL[:400]), {"return_estimator": True}
        with sklearn.config_context(enable_metadata_routing=True):
            options["params"] = {"groups": self.PATIENTS[:400]}
            found = cross_validate(MLPClassifier(**QUICK), *data, cv=GroupKFold(2), **options)
        assert max(map(self.loss, found["estimator"])) < 0.9

    @pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
    @pytest.mark.parametrize(
        ("cv", "groups", "message"),
        [
            (KFold(3, shuffle=True), PATIENTS, "both sides"),
            (2, PATIENTS[:5], "1000 rows"),
            (2, ["a"] * 1000, "one group"),
            (2, np.where(PATIENTS, PATIENTS, np.nan), "missing"),
        ],
    )
    def test_bad_groups(self, cv, groups, message):
        with pytest.raises(ValueError, match=message):
            MLPClassifier(cv=cv).fit(self.VISITS, self.ILL, groups=groups)


class TestClasses:
    @pytest.mark.parametrize(
        ("class_weight", "sample_weight", "share"),
        [("balanced", 1, 0.5), ("balanced", 0.3, 0.5), ({"b": 16}, 1, 0.8), ({"b": 8}, 2, 0.8)],
    )
    def test_class_weights_set_the_base_rate(self, class_weight, sample_weight, share):
        y = np.array(list("aaaab") * 60)
        model = MLPClassifier(class_weight=class_weight, **QUICK)
        model.fit(np.zeros((300, 1)), y, np.where(y == "b", sample_weight, 1))
        assert model.predict_proba([[0]])[0, 1] == pytest.approx(share, abs=0.04)

    @pytest.mark.parametrize(
        ("class_weight", "message"),
        [({0: -1}, "from 0 up"), ({0: 0}, "only one class"), ({7: 2}, "not in class_weight")],
    )
    def test_bad_class_weights(self, class_weight, message):
        with pytest.raises(ValueError, match=message):
            MLPClassifier(class_weight=class_weight).fit(X[:50], np.arange(50) % 2)

    @pytest.mark.parametrize("store", [np.asarray, pd.DataFrame, sparse.csr_array])
    def test_several_labels(self, store):
        labels = X[:, :3] > [0, 0.5, -1]
        model = MLPClassifier(**QUICK).fit(X[:300], store(labels[:300]))
        assert (model.predict(X) == labels).mean() > 0.95
        assert_allclose(model.predict_proba(X).mean(0), labels.mean(0), atol=0.04)

    @pytest.mark.parametrize("scoring", ["roc_auc", "average_precision", "f1_macro"])
    def test_two_labels_are_not_scored_as_two_classes(self, scoring):
        model = MLPClassifier(scoring=scoring, **QUICK).fit(X[:200], X[:200, :2] > 0)
        assert model.held_out_score_ > 0.9
        assert metrics.get_scorer(scoring)(model, X, X[:, :2] > 0) > 0.9

    def test_several_labels_must_be_flags(self):
        with pytest.raises(ValueError, match="2 at row 0, column 1"):
            MLPClassifier().fit(X[:3], [[0, 2], [1, 0], [0, 1]])


class TestScoring:
    def test_the_blend_moves_towards_a_better_score(self):
        shares = blending.best_scoring_shares(np.array([0.5, 0.5, 0]), lambda s: -abs(s[2] - 0.44))
        assert_allclose(shares, [0.28125, 0.28125, 0.4375])

    def test_a_scorer_sees_the_held_out_rows_and_steers_the_blend(self):
        x, y = pd.DataFrame(X[:200]), pd.Series(np.where(X[:200, 0] + NOISE[:200] > 0, "y", "n"))

        def accuracy(model, rows, labels):
            assert sorted(rows.index) == list(range(200)) and (y[rows.index] == labels).all()
            return (model.predict(rows) == labels).mean()

        best, worst, named = (
            MLPClassifier(scoring=scoring, **QUICK).fit(x, y)
            for scoring in (accuracy, lambda *given: -accuracy(*given), "accuracy")
        )
        assert 0.6 < -worst.held_out_score_ < best.held_out_score_ == named.held_out_score_ < 0.85

    def test_a_regressor_is_scored_in_the_units_of_its_targets(self):
        model = MLPRegressor(scoring="neg_root_mean_squared_error", **QUICK)
        score = model.fit(X[:500], 100 * (X[:500, 0] + NOISE[:500])).held_out_score_
        assert score == pytest.approx(-100, rel=0.1)

    @pytest.mark.filterwarnings("ignore:Only one class")
    @pytest.mark.parametrize(
        ("scoring", "y", "message"),
        [
            ("neg_log_loss", [2] + [0, 1, 1] * 13, r"classes \[2\]: merge"),
            ("roc_auc", X[:40, :3] > [0, 9, 0], r"(?s)NaN.*label columns \[1\]"),
            (lambda model, x, y: model.score(x[::-1], y[::-1]), [0, 1] * 20, "only the X"),
            (metrics.roc_auc_score, [0, 1] * 20, "make_scorer"),
        ],
    )
    def test_a_score_that_cannot_be_had_fails_and_leaves_nothing_fitted(self, scoring, y, message):
        model = MLPClassifier(**QUICK).fit(X[:40], [0, 1] * 20).set_params(scoring=scoring)
        with pytest.raises(ValueError, match=message):
            model.fit(X[:40], y)
        assert vars(model) == model.get_params()

    @pytest.mark.parametrize("option", [{"scoring": "accuracy"}, {"select_features": True}])
    def test_options_are_not_ignored_when_nothing_can_be_held_out(self, option):
        with pytest.raises(ValueError, match="too few rows or groups"):
            MLPClassifier(**option).fit(X[:40], [0, 1] * 20, groups=[0, 1] * 20)


class TestLosses:
    @estimator_checks.parametrize_with_checks(
        [MLPRegressor(loss=loss, regularizers=[], **QUICK) for loss in ("poisson", "quantile")],
        expected_failed_checks=lambda model: (
            {"check_regressor_multioutput": "it passes negative targets, whatever the tags say"}
            if model.loss == "poisson"
            else {}
        ),
    )
    def test_scikit_learn_checks(self, estimator, check):
        check(estimator)

    def test_poisson_predicts_mean_counts(self):
        rates = np.exp(1 + X[:, 0])
        model = MLPRegressor(loss="poisson", random_state=0)
        found = model.fit(X[:500], draw(1).poisson(rates[:500])).predict(X)
        assert found.min() > 0 and np.median(abs(found / rates - 1)) < 0.1
        assert all(member.history.captured for member in model.ensemble_.members)

    @pytest.mark.parametrize("level", [0.1, None, 0.8])
    def test_a_quantile_holds_where_the_noise_is_small_and_where_it_is_large(self, level):
        y = X[:, 0] + np.where(X[:, 1] > 0, 2, 0.3) * NOISE
        model = MLPRegressor(loss="quantile", quantile=level, random_state=0).fit(
            X[:1500], y[:1500]
        )
        below = (y <= model.predict(X))[1500:]
        shares = [below[(X[1500:, 1] > 0) == side].mean() for side in (False, True)]
        assert_allclose(shares, level or 0.5, atol=0.06)

    @pytest.mark.parametrize(
        "objective", [Classes(2), Labels(2), Means(2), Counts(2, 0.7), Quantiles(2, 0.8)], ids=repr
    )
    def test_costs_have_the_right_gradient_and_it_points_as_the_losses_does(self, objective):
        outputs, weights = X[:6, :2], np.arange(1.0, 7)
        targets = np.arange(6) % 2 if isinstance(objective, Classes) else 1.0 * (X[:6, 2:] > 0)
        expected = approx_fprime(
            outputs.ravel(), lambda flat: objective.cost(flat.reshape(6, 2), targets, weights)[0]
        )
        assert_allclose(objective.cost(outputs, targets, weights)[1].ravel(), expected, 1e-4)
        leaf = tinyreg.tensor(outputs, requires_grad=True)
        objective.loss()(leaf, tinyreg.tensor(targets)).backward()
        ratios = objective.cost(outputs, targets, np.ones(6))[1] / leaf.grad.numpy()
        assert (ratios > 0).all() and np.allclose(ratios, ratios[0])

    def test_a_column_of_targets_gives_flat_predictions(self):
        model = MLPRegressor(**QUICK).fit(X[:50], pd.DataFrame(X[:50, :1]))
        assert model.predict(X[:7]).shape == (7,) and model.predict_interval(X[:7]).shape == (7, 2)

    @pytest.mark.parametrize(
        ("settings", "message"),
        [
            ({"loss": "poisson"}, "row 1: .* from 0 up"),
            ({"quantile": 0.9}, "no effect"),
            ({"loss": "quantile", "quantile": 90}, "between 0 and 1"),
            ({"scoring": "auc"}, "'scoring' parameter"),
            ({"scoring": "r2", "cv": None}, "held-out rows"),
            ({"select_features": True, "cv": None}, "held-out rows"),
        ],
    )
    def test_bad_settings(self, settings, message):
        with pytest.raises(ValueError, match=message):
            MLPRegressor(**settings).fit(X[:4], [1, -1, 2, 3])


class TestIntervals:
    @pytest.mark.parametrize("loss", ["squared_error", "poisson", "quantile"])
    def test_they_cover_and_are_wider_where_the_noise_is(self, loss):
        noisy = X[:, 1] > 0
        y = np.c_[20 + X[:, 0] + np.where(noisy, 2, 0.3) * NOISE, 1e3 * np.exp(NOISE)]
        model = MLPRegressor(loss=loss, random_state=0).fit(X[:800], y[:800])
        for coverage in 0.5, 0.9:
            ends = pickle.loads(pickle.dumps(model)).predict_interval(X, coverage)
            inside = (ends[..., 0] <= y) & (y <= ends[..., 1])
            assert_allclose(inside[800:].mean(0), coverage, atol=0.05)
        widths = np.ptp(ends[:, 0], axis=1)
        assert widths[noisy].mean() > 2.5 * widths[~noisy].mean()

    def test_few_rows_cover_on_average(self):
        def covered(start):
            rows, model = slice(start, start + 19), MLPRegressor(regularizers=[], **QUICK)
            low, high = model.fit(X[rows], NOISE[rows]).predict_interval(X).T
            return ((low <= NOISE) & (high >= NOISE)).mean()

        assert 0.88 < np.mean([covered(start) for start in range(0, 1000, 20)]) < 0.97

    @pytest.mark.parametrize(
        "cv",
        [
            RepeatedKFold(n_splits=2, n_repeats=4, random_state=0),
            ShuffleSplit(12, test_size=0.5, random_state=0),
        ],
    )
    def test_a_row_that_is_held_out_often_counts_once(self, cv):
        model = MLPRegressor(regularizers=[], **QUICK | {"cv": cv}).fit(X[:30], NOISE[:30])
        with pytest.raises(ValueError, match="there were 30"):
            model.predict_interval(X, 0.99)

    def test_repeating_the_splits_does_not_show_a_row_its_own_error(self):
        x, cv = draw(3).normal(size=(4000, 60)), RepeatedKFold(n_repeats=3, random_state=0)
        model = MLPRegressor((), regularizers=[reg.L2(1)], cv=cv, max_iter=30, random_state=0)

        def covered(rows):
            low, high = model.fit(x[rows], NOISE[rows]).predict_interval(x[800:]).T
            return ((low <= NOISE[800:]) & (high >= NOISE[800:])).mean()

        assert np.mean([covered(rows) for rows in np.arange(800).reshape(8, 100)]) > 0.87

    def test_what_cannot_be_promised_is_refused(self):
        model = MLPRegressor(**QUICK).fit(X[:30], NOISE[:30])
        with pytest.raises(ValueError, match="needs 99 held-out rows, and there were 30"):
            model.predict_interval(X, 0.99)
        with pytest.raises(ValueError, match="such as 0.9"):
            model.predict_interval(X, 90)
        with pytest.raises(ValueError, match="with cv=5"):
            model.set_params(cv=None).fit(X[:30], NOISE[:30]).predict_interval(X)


class TestSelection:
    def test_whole_columns_go_and_are_not_read_again(self):
        random = draw(4)
        x = pd.DataFrame(random.normal(size=(300, 12))).add_prefix("x")
        x["site"], x["nurse"] = random.choice(list("abcd"), (2, 300))
        y = x.x2 * x.x5 + 2 * (x.site == "b") + 0.3 * random.normal(size=300)
        model = MLPRegressor(select_features=True, random_state=0).fit(x, y)
        assert model.get_support(indices=True).tolist() == [2, 5, 12]
        spoiled = x.assign(**dict.fromkeys(x.columns[~model.get_support()], "not measured"))
        assert_allclose(model.predict_interval(spoiled), model.predict_interval(x))

    def test_an_augmentation_of_images_needs_all_columns(self):
        recipe = [reg.Augment(lambda image: image, shape=(1, 2, 2))]
        with pytest.raises(ValueError, match="drop select_features"):
            MLPRegressor(regularizers=recipe, select_features=True).fit(X, NOISE)

    def test_lucky_columns_get_no_confidence(self):
        x, y = draw(0).normal(size=(1060, 300)), draw(1).integers(2, size=1060)
        model = MLPClassifier(select_features=True, scoring="roc_auc", random_state=0)
        assert model.fit(x[:60], y[:60]).held_out_score_ < 0.75
        assert metrics.log_loss(y[60:], model.predict_proba(x[60:])) < 0.85


def test_a_finished_trial_on_a_large_table_leaves_no_buffers_behind(monkeypatch):
    monkeypatch.setattr(encoders, "MOST_STORED", 0)
    x = sparse.random_array((600, 4000), density=0.01, random_state=0)
    model = MLPClassifier((4,), regularizers=[], cv=4, max_iter=8, batch_size=200, n_jobs=1)
    model.fit(x, np.arange(600) % 2)  # compiles the kernels
    gc.disable()
    tracemalloc.start()
    try:
        model.fit(x, np.arange(600) % 2)
        kept = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert kept < 200 * 4000 * 8  # one dense batch
