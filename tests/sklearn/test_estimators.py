import datetime
import decimal
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import datasets
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import tinyreg
from tinyreg import regularizers as reg
from tinyreg import transforms
from tinyreg.selection.splitting.splitters import dealt_splits
from tinyreg.sklearn import MLPClassifier, MLPRegressor, blending, plans, portfolio
from tinyreg.sklearn.objectives import Classes, Means

QUICK = {"hidden_layer_sizes": (16,), "cv": 2, "max_iter": 30, "random_state": 0}
IRIS = datasets.load_iris(return_X_y=True)


def mixed_frame(rows, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "number": random.normal(size=rows),
            "count": pd.array(random.integers(5, size=rows), "Int64"),
            "flag": pd.array(random.random(rows) < 0.5, "boolean"),
            "color": random.choice(["red", "green", "blue"], rows),
            "grade": pd.Categorical(random.integers(3, size=rows)),
            "day": pd.Timestamp(2020, 1, 1, tz="UTC") + pd.to_timedelta(range(rows), "D"),
            "wait": pd.to_timedelta(random.integers(99, size=rows), "s"),
            "name": [f"id{seed}-{row}" for row in range(rows)],
        }
    )
    return frame.mask(random.random(frame.shape) < 0.1).assign(same=7, empty=np.nan)


@estimator_checks.parametrize_with_checks([MLPClassifier(**QUICK), MLPRegressor(**QUICK)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_column_names_are_checked(kind):
    estimator_checks.check_dataframe_column_names_consistency(kind.__name__, kind(**QUICK))


def test_importing_tinyreg_leaves_the_estimators_out():
    code = "import sys, tinyreg; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


class TestTables:
    def test_a_mixed_frame_with_text_labels_survives_pickling(self):
        def labels(frame):
            return np.where((frame.color == "red") | frame.number.isna(), "yes", "no")

        x, fresh = mixed_frame(200), mixed_frame(200, 1)
        before = x.copy()
        model = MLPClassifier(random_state=0).fit(x, labels(x))
        assert model.score(fresh, labels(fresh)) > 0.97
        twin = pickle.loads(pickle.dumps(model))
        np.testing.assert_array_equal(twin.predict_proba(fresh), model.predict_proba(fresh))
        pd.testing.assert_frame_equal(x, before)

    @pytest.mark.parametrize(
        "cell", [decimal.Decimal, datetime.date.fromordinal, lambda day: np.full(2, day > 30)]
    )
    def test_cells_may_be_objects(self, cell):
        days = np.r_[1:11, 51:61].repeat(2).tolist()
        x, y = pd.DataFrame({"cell": map(cell, days)}), np.array(days) > 30
        assert MLPClassifier(**QUICK | {"cv": None}).fit(x, y).score(x, y) == 1

    def test_prose_is_read_by_word(self):
        words = np.random.default_rng(0).choice(list("abcdefghij") + ["Bad!"], (300, 6))
        x, y = pd.DataFrame({"text": map(" ".join, words)}), (words == "Bad!").any(1)
        assert MLPClassifier(**QUICK).fit(x[:200], y[:200]).score(x[200:], y[200:]) > 0.97

    def test_every_container_gives_the_same_inputs(self):
        x = IRIS[0]
        expected = MLPClassifier(**QUICK).fit(*IRIS).predict_proba(x)
        for same in x.tolist(), x.astype(object), sparse.csr_array(x), pd.DataFrame(x):
            found = MLPClassifier(**QUICK).fit(same, IRIS[1]).predict_proba(same)
            np.testing.assert_array_equal(found, expected)

    def test_a_list_may_mix_numbers_text_and_gaps(self):
        x = [[1.5, "a"], [np.nan, "b"], [np.nan, "a"], [1.5, "b"]] * 10
        model = MLPClassifier(**QUICK).fit(x, [0, 1] * 20)
        assert model.predict([[None, "a"], [1.0, "b"]]).tolist() == [0, 1]

    def test_a_list_keeps_the_types_of_its_cells(self):
        model = MLPClassifier(**QUICK).fit([[True, "a"], [False, "a"]] * 20, [0, 1] * 20)
        assert model.predict([[True, None], [False, None]]).tolist() == [0, 1]

    def test_masked_values_are_missing(self):
        model, masked = MLPClassifier(**QUICK).fit(*IRIS), np.ma.masked_greater(IRIS[0], 5)
        expected = model.predict_proba(masked.filled(np.nan))
        np.testing.assert_array_equal(model.predict_proba(masked), expected)

    def test_constant_columns_leave_the_base_rate(self):
        model = MLPClassifier(random_state=0).fit(np.ones((100, 2)), [0] * 80 + [1] * 20)
        assert model.predict_proba([[1, 5]])[0, 1] == pytest.approx(0.2, abs=0.03)

    @pytest.mark.parametrize("y", [[0, 1], [0, 0, 1], [0, 0, 0, 0, 1, 1, 2]])
    def test_tiny_classes_are_learned(self, y):
        x = np.eye(3)[y] + np.arange(len(y))[:, None] / 100
        model = MLPClassifier(regularizers="search", n_candidates=2, random_state=0).fit(x, y)
        assert model.predict(x).tolist() == y


class TestRegression:
    def test_each_output_keeps_its_own_scale(self):
        x = np.random.default_rng(0).uniform(-1, 1, (400, 3))
        y = np.c_[1e6 + 1e3 * x[:, 0], 1e-3 * x[:, 1] * x[:, 2], np.full(400, 4.0)]
        found = MLPRegressor(random_state=0).fit(x[:300], y[:300]).predict(x[300:])
        assert (np.abs(found - y[300:]).mean(0) <= 0.15 * y.std(0)).all()

    @pytest.mark.parametrize("scale", [1e-200, 1e200])
    def test_the_units_of_targets_do_not_matter(self, scale):
        x, y = IRIS
        found = MLPRegressor(**QUICK).fit(x, y * scale).predict(x) / scale
        np.testing.assert_allclose(found, MLPRegressor(**QUICK).fit(x, y).predict(x), atol=1e-4)

    def test_alpha_means_what_it_does_in_scikit_learn(self):
        x, y = datasets.make_regression(40, 3, n_targets=3, noise=5, random_state=0)
        model = MLPRegressor((), regularizers=[], cv=None, encode=False, alpha=20, random_state=0)
        model.set_params(learning_rate_init=0.05, max_iter=600)
        expected = Ridge(alpha=20).fit(x, y).predict(x)
        np.testing.assert_allclose(model.fit(x, y).predict(x), expected, atol=0.05)


class TestWeights:
    TIES = np.zeros((200, 1)), np.arange(200) % 2

    @pytest.mark.parametrize("scale", [1, 0.1, 1000, 1e-300, 1e307])
    @pytest.mark.parametrize(
        "settings", [{}, {"cv": None}, {"early_stopping": True, "regularizers": []}], ids=str
    )
    def test_predictions_lean_as_the_weights_do(self, scale, settings):
        x, y = self.TIES
        options, weights = QUICK | {"max_iter": 100} | settings, scale * (1.0 + 3 * y)
        classifier = MLPClassifier(**options).fit(x, y, weights)
        assert classifier.predict_proba(x[:1])[0, 1] == pytest.approx(0.8, abs=0.04)
        assert classifier.ensemble_.members[0].history.captured
        regressor = MLPRegressor(**options).fit(x, y, weights)
        assert regressor.predict(x[:1]) == pytest.approx(0.8, abs=0.04)

    @pytest.mark.parametrize("weight", [1, 0.3])
    def test_a_row_without_weight_has_no_effect(self, weight):
        x, y = pd.DataFrame(IRIS[0]), IRIS[1]
        kept = np.arange(150) % 3 > 0
        weighted = MLPRegressor(**QUICK).fit(x, np.where(kept, y, 1e9), weight * kept)
        expected = MLPRegressor(**QUICK).fit(x[kept], y[kept]).predict(x)
        np.testing.assert_array_equal(weighted.predict(x), expected)

    def test_copies_of_a_row_do_not_score_each_other(self):
        random = np.random.default_rng(0)
        x, y = random.normal(size=(600, 20)), random.integers(2, size=600)
        model = MLPClassifier(regularizers=[], random_state=0).fit(x[:100], y[:100], 4)
        assert log_loss(y[100:], model.predict_proba(x[100:])) < 0.75

    def test_a_class_without_weight_keeps_its_column(self):
        model = MLPClassifier(**QUICK).fit(*IRIS, IRIS[1] < 2)
        assert model.predict_proba(IRIS[0]).shape == (150, 3) and 2 not in model.predict(IRIS[0])

    @pytest.mark.parametrize("scale", [1, 0.7])
    def test_alpha_is_set_against_the_total_weight(self, scale):
        x, y = datasets.make_regression(40, 3, noise=5, random_state=0)
        weights = scale * (1 + np.arange(40) % 3)
        model = MLPRegressor((), regularizers=[], cv=None, encode=False, alpha=40, random_state=0)
        model.set_params(learning_rate_init=0.01, max_iter=3000, batch_size=100).fit(x, y, weights)
        expected = Ridge(alpha=40).fit(x, y, weights).predict(x)
        np.testing.assert_allclose(model.predict(x), expected, atol=0.03 * y.std())

    @pytest.mark.parametrize(
        ("weights", "message"),
        [([-1.0, 2], "negative"), ([np.nan, 1], "NaN"), ([1], "150 rows"), ([0, 1], "both sides")],
    )
    def test_bad_weights(self, weights, message):
        even = np.arange(150) % 2 == 0
        with pytest.raises(ValueError, match=message):
            MLPClassifier(cv=[(even, ~even)]).fit(*IRIS, weights * 75)


class TestTraining:
    def test_a_search_is_the_same_on_any_number_of_cores(self):
        def run(**changes):
            model = MLPClassifier(regularizers="search", n_candidates=7, **QUICK | changes)
            return model.fit(*IRIS).predict_proba(IRIS[0])

        np.testing.assert_array_equal(run(n_jobs=1), run(n_jobs=2))
        assert not np.array_equal(run(), run(random_state=1))

    def test_a_search_keeps_the_settings_that_are_given(self):
        model = MLPClassifier(regularizers="search", n_candidates=4, activation="tanh", **QUICK)
        members = model.fit(*IRIS).ensemble_.members
        assert len(members) > 1 and sum(m.weight for m in members) == pytest.approx(1)
        assert {m.plan[1:3] for m in members} == {((16,), "tanh")}
        assert model.n_iter_ == len(model.loss_curve_) == 30

    def test_any_recipe_of_a_search_can_be_passed_back(self):
        gated = next(p for p in portfolio.propose(240, True, 20, {}) if plans.GATES in str(p))
        model = MLPClassifier(regularizers=gated.regularizers, **QUICK | {"max_iter": 400}).fit(
            *IRIS
        )
        assert (model.ensemble_.members[0].networks[0].gates.factors == 0).any()

    @pytest.mark.parametrize("rows", [1, 30, 100_000])
    @pytest.mark.parametrize("classifies", [True, False])
    def test_strengths_are_valid_at_any_size(self, rows, classifies):
        for plan in portfolio.propose(rows, classifies, 100, {}):
            assert 1 <= plan.batch_size <= rows
            assert all(part.p < 0.5 for part in plan.regularizers if isinstance(part, reg.Dropout))

    def test_batches_of_one_are_not_mixed(self):
        for size in 1, 2:
            assert ("Mixup" in str(portfolio.propose(9, True, 50, {"batch_size": size}))) == (
                size > 1
            )

    def test_noise_gets_no_confidence(self):
        random = np.random.default_rng(0)
        x, y = random.normal(size=(700, 20)), random.integers(2, size=700)
        model = MLPClassifier(regularizers=[], random_state=0).fit(x[:200], y[:200])
        assert log_loss(y[200:], model.predict_proba(x[200:])) < 0.72

    def test_a_recipe_replaces_the_default_and_acts(self):
        recipe = [reg.GroupLasso(10.0)]
        model = MLPClassifier(regularizers=recipe, **QUICK).fit(*IRIS)
        assert model.regularizers_ == recipe
        assert model.predict_proba(IRIS[0]).std(0).max() < 1e-9

    def test_the_default_recipe_is_replayed(self):
        for kind in MLPClassifier, MLPRegressor:
            assert kind(**QUICK).fit(*IRIS).ensemble_.members[0].history.captured

    def test_an_augmentation_sees_the_columns_as_they_are(self):
        x, y = datasets.load_digits(return_X_y=True)
        shift = reg.Augment(transforms.RandomShift(1), shape=(1, 8, 8), p=0.3)
        model = MLPClassifier(regularizers=[shift], **QUICK).fit(x[:400] / 16, y[:400])
        assert model.score(x[400:] / 16, y[400:]) > 0.7

    @pytest.mark.parametrize("cv", [None, 2])
    def test_early_stopping(self, cv):
        x, y = np.random.default_rng(0).normal(size=(100, 9)), [0, 1] * 50
        for way in {"early_stopping": True}, {"regularizers": [reg.EarlyStopping(10)]}:
            assert 10 < MLPClassifier(cv=cv, max_iter=500, **way).fit(x, y).n_iter_ < 400

    def test_a_recipe_that_diverges_is_left_out(self, monkeypatch):
        first, *others = portfolio.FOR_NUMBERS
        monkeypatch.setattr(portfolio, "FOR_NUMBERS", [first._replace(rate=1e30), *others])
        with pytest.warns(FitFailedWarning, match="left out, as it diverged"):
            assert MLPRegressor(**QUICK).fit(*IRIS).score(*IRIS) > 0.8

    def test_a_long_table_trains_two_networks_and_is_predicted_in_blocks(self):
        x = pd.DataFrame({"a": np.linspace(-1, 1, 10_001)}, index=np.arange(10_001)[::-1])
        model = MLPRegressor((8,), regularizers=[], max_iter=5, random_state=0).fit(x, x.a)
        assert len(model.ensemble_.members[0].networks) == 2
        assert model.score(x, x.a) > 0.99
        with pytest.raises(ValueError, match="infinity at row 10000"):
            model.predict(x.replace(1.0, np.inf))

    def test_splitters(self):
        x, y = IRIS
        for cv in TimeSeriesSplit(5), list(GroupKFold(3).split(x, y, np.arange(150) % 7)):
            model = MLPRegressor(**QUICK | {"cv": cv}).fit(x, y)
            assert len(model.ensemble_.members[0].networks) == 3

    def test_a_splitter_sees_the_table_and_may_give_masks(self):
        class ByGroup:
            def get_n_splits(self):
                return 2

            def split(self, x, y):
                return [(x.site != site, x.site == site) for site in "ab"]

        x = pd.DataFrame({"site": list("ab") * 75, "size": IRIS[0][:, 3]})
        assert MLPClassifier(**QUICK | {"cv": ByGroup()}).fit(x, IRIS[1]).score(x, IRIS[1]) > 0.9

    def test_a_grid_search_over_recipes_in_a_pipeline(self):
        grid = {"mlpclassifier__regularizers": [[reg.ProximalL1(10.0)], [reg.Dropout(0.1)]]}
        pipeline = make_pipeline(StandardScaler(), MLPClassifier(**QUICK))
        search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(*IRIS)
        assert search.best_index_ == 1 and search.best_score_ > 0.9

    def test_global_state_is_neither_used_nor_changed(self):
        expected = MLPClassifier(**QUICK).fit(*IRIS).predict_proba(IRIS[0])
        tinyreg.set_default_dtype(tinyreg.float64)
        state = tinyreg.manual_seed(5).get_state()
        found = MLPClassifier(**QUICK).fit(*IRIS).predict_proba(IRIS[0])
        np.testing.assert_array_equal(found, expected)
        assert tinyreg.equal(state, tinyreg.get_rng_state())

    def test_the_work_of_a_plan_grows_no_faster_than_the_rows(self):
        found = [
            portfolio.propose(rows, True, portfolio.usual_count(rows, 50), {})
            for rows in (300, 3000, 30000, 300000)
        ]
        epochs = [sum(plan.max_iter for plan in each) for each in found]
        assert epochs == sorted(epochs, reverse=True)


class TestParts:
    def test_folds_are_stratified_and_keep_a_lone_row_in_training(self):
        y = np.array([0] * 10 + [1] * 5 + [2])
        for train, held_out in dealt_splits(5, y, 0, seed=0):
            assert y[held_out].tolist() == [0, 0, 1]
            assert sorted([*train, *held_out]) == list(range(16))

    def test_calibration_undoes_overconfidence_and_bias(self):
        random = np.random.default_rng(0)
        logits = 2 * random.normal(size=(5000, 3))
        labels = (logits + random.gumbel(size=logits.shape)).argmax(1)
        factor, shifts = Classes(3).calibration(4 * logits + [4, 0, -4], labels, np.ones(5000))
        assert factor == pytest.approx(0.25, rel=0.06)
        np.testing.assert_allclose(shifts, [-1, 0, 1], atol=0.1)

    def test_shares_follow_the_precision_of_independent_errors(self):
        random = np.random.default_rng(0)
        y = random.normal(size=(5000, 1))
        outputs = np.array([y + size * random.normal(size=y.shape) for size in (1, 2, 30)])
        shares = blending.likeliest_shares(outputs, lambda o: Means(1).cost(o, y, np.ones(5000)))
        np.testing.assert_allclose(shares, [0.8, 0.2, 0], atol=0.02)


class TestErrors:
    @pytest.mark.parametrize(
        ("settings", "error", "message"),
        [
            ({"regularizers": "serach"}, ValueError, "search"),
            ({"regularizers": [tinyreg.nn.Dropout()]}, TypeError, "is a layer"),
            ({"regularizers": [reg.L2(1, on="nothing")]}, ValueError, "selects no"),
            ({"regularizers": "search", "cv": None}, ValueError, "held-out rows"),
            ({"n_candidates": 3}, ValueError, "belongs to a search"),
            ({"hidden_layer_sizes": (8, 0)}, ValueError, "above 0"),
            ({"cv": iter([])}, ValueError, "no splits"),
            ({"cv": GroupKFold(2)}, ValueError, "groups"),
            ({"cv": 1}, ValueError, "'cv' parameter"),
            ({"solver": "lbfgs"}, ValueError, "'adam' or 'sgd', not 'lbfgs'"),
            ({"alpha": np.nan}, ValueError, "'alpha' parameter"),
            ({"max_iter": 2.5}, ValueError, "'auto' or an int above 0, not 2.5"),
            ({"hidden_layer_sizes": "a list"}, ValueError, "'hidden_layer_sizes' parameter"),
            ({"random_state": "zero"}, ValueError, "seed"),
            ({"regularizers": [], "learning_rate_init": 1e30}, tinyreg.DivergenceError, "rate"),
        ],
    )
    def test_bad_settings(self, settings, error, message):
        model = MLPRegressor(**QUICK | settings)
        with pytest.raises(error, match=message):
            model.fit(*IRIS)
        with pytest.raises(NotFittedError):
            model.predict(IRIS[0])

    def test_numbered_columns_must_be_in_order(self):
        x = pd.DataFrame(IRIS[0])
        with pytest.raises(ValueError, match="reorder"):
            MLPClassifier(**QUICK).fit(x, IRIS[1]).predict(x.iloc[:, ::-1])

    def test_unencoded_numbers_must_be_finite(self):
        with pytest.raises(ValueError, match="nan at row 1, column 2"):
            MLPClassifier(encode=False, **QUICK).fit(*IRIS).predict([[1] * 4, [1, 1, np.nan, 1]])

    def test_bad_data(self):
        x = pd.DataFrame({"size": [1.0, 2, 3, 4]})
        model = MLPClassifier(**QUICK).fit(x, list("abab"))
        with pytest.raises(ValueError, match="'size' must hold numbers"):
            model.predict(pd.DataFrame({"size": ["big"]}))
        with pytest.raises(ValueError, match="'size' holds infinity at row 1"):
            model.predict(x.replace(2, np.inf))
        with pytest.raises(ValueError, match="missing at row 2"):
            model.fit(x, pd.Series(["a", "b", None, "a"]))
        with pytest.raises(ValueError, match="only one class"):
            model.fit(x, list("aaaa"))
