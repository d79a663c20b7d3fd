"""Tables as people hold them give good predictions, from `read_csv` to `predict`."""

import io
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import TimeSeriesSplit

from tinyreg.sklearn import MLPClassifier, MLPRegressor
from tinyreg.sklearn.encoding import encoders

draw = np.random.default_rng
QUICK = {"hidden_layer_sizes": (16,), "cv": 2, "max_iter": 30, "random_state": 0}


def test_a_saved_frame_predicts_as_the_tidy_one():
    random = draw(0)
    tidy = pd.DataFrame(
        {
            "day": pd.Timestamp(2021, 3, 1) + pd.to_timedelta(random.integers(400, size=90), "D"),
            "dose": np.where(random.random(90) < 0.1, np.nan, random.integers(50, size=90) / 4),
            "ward": random.choice(["east", "west", "north"], 90),
        }
    )
    y = random.normal(size=90)
    text = tidy.to_csv(na_rep="?").replace("east", " East ", 1)
    raw = pd.read_csv(io.StringIO(text))
    model = MLPRegressor(**QUICK).fit(raw, y)
    assert_allclose(model.predict(raw), MLPRegressor(**QUICK).fit(tidy, y).predict(tidy), atol=1e-6)
    assert model.get_support().tolist() == [False, True, True, True]


@pytest.mark.parametrize("cell", [999_999, -1e30])
def test_an_absurd_cell_counts_as_a_missing_one(cell):
    x = draw(3).normal(size=(900, 3))
    y = x @ [1, 2, -1] + 0.1 * draw(4).normal(size=900)
    dirty = x.copy()
    dirty[[5, 500], 1] = cell
    assert MLPRegressor(random_state=0).fit(dirty[:300], y[:300]).score(dirty[300:], y[300:]) > 0.99


class TestManyCategories:
    CODES = draw(0).integers(700, size=7000)
    FRAME = pd.DataFrame({"noise": draw(1).normal(size=7000), "town": [f"t{c}" for c in CODES]})

    @pytest.mark.parametrize("select", [False, True])
    def test_all_of_them_count(self, select):
        x, y = self.FRAME, draw(2).integers(3, size=700)[self.CODES]
        model = MLPClassifier(select_features=select, **QUICK | {"cv": 3, "max_iter": 10})
        model = pickle.loads(pickle.dumps(model.fit(x[:6000], y[:6000])))
        assert model.score(x[6000:], y[6000:]) > 0.98
        assert model.get_support().tolist() == [not select, True]
        assert model.predict_proba(x[:1].assign(town="new")).max() < 0.9

    def test_their_means_do_not_give_a_rows_target_away(self):
        x, y = self.FRAME, draw(2).integers(2, size=7000)
        model = MLPClassifier(scoring="roc_auc", **QUICK).fit(x[:2000], y[:2000])
        assert model.held_out_score_ < 0.55
        assert log_loss(y[2000:], model.predict_proba(x[2000:])) < 0.7


@pytest.mark.parametrize("drift", [3, -3])
def test_a_trend_is_followed_beyond_the_training_rows(drift):
    series = 1000 + np.cumsum(draw(5).normal(drift, 1, 300))
    x, y = np.lib.stride_tricks.sliding_window_view(series[:-1], 4), series[4:]
    ours, linear = (
        root_mean_squared_error(y[250:], model.fit(x[:250], y[:250]).predict(x[250:]))
        for model in (MLPRegressor(cv=TimeSeriesSplit(), random_state=0), LinearRegression())
    )
    assert ours < 2 * linear


def test_the_latest_rows_of_a_series_are_learned_from():
    x = np.arange(120.0)[:, None]
    model = MLPClassifier(**QUICK | {"cv": TimeSeriesSplit(3), "max_iter": 200})
    assert model.fit(x, x[:, 0] // 50).predict([[115]]) == 2


def test_amounts_stay_positive_and_other_targets_are_free():
    x = draw(6).normal(size=(2300, 4))
    y = np.exp(1.5 * x[:, 0] + 0.5 * draw(7).normal(size=2300))
    model = MLPRegressor(random_state=0).fit(x[:300], np.c_[y, 4 + x[:, 1]][:300])
    assert model.predict(x)[:, 0].min() > 0 and model.predict_interval(x)[:, 0].min() >= 0
    assert model.predict([[0, -8, 0, 0]])[0, 1] < 0


def test_unencoded_columns_may_have_any_scale():
    x = draw(8).normal(size=(200, 3))
    table = x * [1e5, 1e-4, 1] + [0, 0, 2000]
    assert MLPRegressor(encode=False).fit(table, x.sum(1)).score(table, x.sum(1)) > 0.98


def test_unencoded_text_is_named():
    with pytest.raises(ValueError, match="'ward' must hold numbers"):
        MLPRegressor(encode=False).fit(pd.DataFrame({"ward": list("ab") * 5}), np.arange(10))


class TestMemory:
    def test_encoding_by_the_batch_changes_no_result(self, monkeypatch):
        x, weights = draw(0).normal(size=(200, 5)), draw(1).random(200)
        expected = MLPRegressor(**QUICK).fit(x, x[:, 0], weights).predict_interval(x)
        monkeypatch.setattr(encoders, "MOST_STORED", 0)
        found = MLPRegressor(**QUICK).fit(x, x[:, 0], weights).predict_interval(x)
        assert_array_equal(found, expected)

    def test_wide_sparse_rows_are_never_all_dense(self):
        x = sparse.random_array((5000, 10_000), density=0.001, format="csr", random_state=0)
        model = MLPClassifier((4,), regularizers=[], cv=2, max_iter=1)
        tracemalloc.start()
        model.fit(x, np.arange(5000) % 2).predict(x)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 100e6  # dense, the table alone has 400 MB
