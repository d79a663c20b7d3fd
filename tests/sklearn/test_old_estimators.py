"""Estimators that earlier releases fitted on untidy tables still predict what they did.

Running this file with a release on the path writes its fixture. Never write one again.
"""

import collections
import datetime
import gzip
import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import tinyreg
from tinyreg.sklearn import MLPClassifier, MLPRegressor

FIXTURES, RELEASES = Path(__file__).parents[1] / "fixtures", ["0.1.0", "0.2.0", "0.3.0"]
ROWS = 40  # to fit on. Ten more hold unknown values, outliers and new gaps.
X = np.sin(np.arange(50.0 * 6) ** 2).reshape(50, 6)
Y = X[:, 0] + X[:, 1] * X[:, 2]
X[41, 0], X[42, 1], X[43, 2] = 999_999, -30, 1e12


def cycled(known, new):
    cells = [known[row * row % 11 % len(known)] for row in range(ROWS)] + (new * 10)[:10]
    return pd.Series(cells, dtype=object)


def frame():
    days, words = np.round(500 * np.sin(np.arange(50.0) ** 3)), ["Red", "red", "fox", "ÉTÉ", "a_1"]
    days[[3, 44]], days[45] = np.nan, 40_000
    prose = [f"the {words[row % 5]}, {words[row // 9 % 5]} no{row}" for row in range(50)]
    prose[5], prose[6], prose[46], prose[47] = None, None, None, "unheard of"
    day = datetime.date(2020, 1, 1)
    columns = {
        "number": X[:, 0],
        "grade": cycled(["good", "Good", "good ", "?", "", None], ["GOOD", "Good", "", None, "?"]),
        "gaps": np.where(X[:, 3] > 0.7, np.nan, X[:, 1]),
        "constant": cycled([1], [2, "text"]),
        "date": pd.Timestamp(day) + pd.to_timedelta(days, "D"),
        "zoned": pd.Timestamp(day, tz="Asia/Tokyo") + pd.to_timedelta(days, "h"),
        "day": cycled([day + datetime.timedelta(n) for n in range(6)], [day, None]),
        "duration": pd.to_timedelta(days**2, "s"),
        "prose": pd.Series(prose, dtype=object),
        "code": cycled([10, 2.5, 30], [30, 7, None, 2.5]).astype("category"),
        "mixed": cycled([2, "2", True, (1, 2), [3]], ["2", 2.0, 1, [3], (1, 2), "True"]),
        "spelled": cycled(["1.5", "01", "1", "2020-01-02"], ["1", "1.0", "01"]),
        "two": cycled(["yes", "no"], ["no", "maybe", "yes"]),
        "name": pd.Series([f"n{row}" for row in range(50)], dtype=object),
        "flag": cycled([True, False, None], [True, None]).astype("boolean"),
        "empty": cycled([None], ["text", 1]),
        "only gaps": cycled([5, None], [5, 6, None]).astype("Int64"),
        "row": np.arange(50),
        "huge": np.where(np.arange(50) == 48, 1e300, X[:, 2]),
    }
    return pd.DataFrame(columns).set_axis(pd.Index(list(columns), dtype=object), axis=1)


def spelled_out():
    return np.column_stack([X[:, :2].round(2).astype(str), np.where(X[:, 3] > 0, "a", "A")])


# A table, and the estimator's parameters.
CASES = {
    "frame": (frame, {}),
    "search": (lambda: frame().iloc[:, :5], {"regularizers": "search", "n_candidates": 12}),
    "text array": (spelled_out, {}),
    "sparse": (lambda: sparse.csr_matrix(X * (abs(X) > 0.6)), {}),
    "constant": (lambda: np.ones((50, 2)), {}),
    "unencoded": (lambda: 100 * X[:, 3:], {"encode": False}),
    "unencoded sparse": (lambda: sparse.csr_matrix(X * (X > 0.5)), {"encode": False}),
}


def saved(release, case):
    """An estimator's pickle, its predictions, and the inputs that each of its encoders gave."""
    content = (FIXTURES / f"{release}-estimators.pickle.gz").read_bytes()
    return pickle.loads(gzip.decompress(content))[case]


def predictions(estimator, table):
    return getattr(estimator, "predict_proba", estimator.predict)(table)


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("case", CASES)
def test_predictions_are_what_they_were(release, case):
    content, expected, _ = saved(release, case)
    assert_allclose(predictions(pickle.loads(content), CASES[case][0]()), expected, 1e-4, 1e-5)


class StateReader(pickle.Unpickler):
    """Loads an old estimator as mere state, without migrating it."""

    def find_class(self, module, name):
        if name in ("MLPClassifier", "MLPRegressor"):
            return type(name, (), {})
        if name == "Ensemble":
            return collections.namedtuple(name, "members encoders")
        if name in ("Encoder", "Unencoded", "Numbers", "Scale", "Terms"):
            return getattr(tinyreg.sklearn.migrations, name)
        return super().find_class(module, name)


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("case", CASES)
def test_every_input_is_what_it_was(release, case):
    content, _, expected = saved(release, case)
    old, table = StateReader(io.BytesIO(content)).load().ensemble_.encoders, CASES[case][0]()
    schema, encoders = tinyreg.sklearn.migrations.schema_and_encoders(old, table.shape[1])
    for encoder, inputs in zip(encoders.values(), expected, strict=True):
        assert_allclose(encoder(schema.read(table)), inputs, 1e-6, 1e-5)


def fitted(case):
    make_table, options = CASES[case]
    table, options = make_table(), {"hidden_layer_sizes": (2,), "max_iter": 20, "cv": 2} | options
    kind, y = (MLPClassifier, Y > 0) if case == "search" else (MLPRegressor, Y)
    estimator = kind(random_state=0, **options).fit(table[:ROWS], y[:ROWS])
    inputs = [encoder(table) for encoder in estimator.ensemble_.encoders.values()]
    return pickle.dumps(estimator), predictions(estimator, table), inputs


if __name__ == "__main__":
    with gzip.open(FIXTURES / f"{tinyreg.__version__}-estimators.pickle.gz", "xb") as file:
        pickle.dump({case: fitted(case) for case in CASES}, file)
