"""The estimators against default CatBoost and RealMLP, on real tables cut to a number of rows.

A loss is the test log loss, or the squared error over the target's variance. Each is shown over
CatBoost's, and so is the processor time of `fit`. Run it on an idle machine.
"""

import argparse
import itertools
import logging
import time
import warnings

import numpy as np
import pandas as pd
import real_tables
from scipy.stats import gmean
from sklearn.metrics import log_loss, r2_score

TASKS = ["classes", "numbers", "intervals"]


def catboost(task, x, seed):
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostClassifier if task == "classes" else CatBoostRegressor
    text = list(x.select_dtypes(exclude=["number", "bool"]))
    model = kind(cat_features=text, random_seed=seed, verbose=0, allow_writing_files=False)
    return model, lambda frame: frame.fillna(dict.fromkeys(text, "missing"))


def realmlp(task, x, seed):
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    logging.disable(logging.INFO)
    text, medians = list(x.select_dtypes(exclude=["number", "bool"])), x.median(numeric_only=True)

    def prepare(frame):  # it refuses missing numbers
        frame = frame.fillna(dict.fromkeys(text, "missing") | medians.fillna(0).to_dict())
        return frame.astype(dict.fromkeys(text, "category"))

    if task == "numbers":
        return RealMLP_TD_Regressor(random_state=seed), prepare
    # Its manual advises these two settings where the log loss counts.
    options = {"val_metric_name": "cross_entropy", "use_ls": False}
    return RealMLP_TD_Classifier(random_state=seed, **options), prepare


def tinyreg(task, x, seed, **options):
    from tinyreg.sklearn import MLPClassifier, MLPRegressor

    kind = MLPClassifier if task == "classes" else MLPRegressor
    return kind(random_state=seed, **options), lambda frame: frame


def search(task, x, seed):
    return tinyreg(task, x, seed, regularizers="search")


MODELS = {model.__name__: model for model in (catboost, realmlp, tinyreg, search)}


def loss_of(probabilities, y, classes):
    # Unclipped, a single zero would decide a table.
    probabilities = probabilities.clip(1e-4)
    return log_loss(y, probabilities / probabilities.sum(1, keepdims=True), labels=classes)


def score(name, table, task, rows, seed):
    """The test loss, and the processor seconds that fitting took."""
    x, x_test, y, y_test = real_tables.split(table, task, rows, seed)
    model, prepare = MODELS[name](task, x, seed)
    with warnings.catch_warnings(action="ignore"):
        start = time.process_time()
        model.fit(prepare(x), y)
        seconds = time.process_time() - start
        if task == "numbers":
            return 1 - r2_score(y_test, model.predict(prepare(x_test))), seconds
        return loss_of(model.predict_proba(prepare(x_test)), y_test, np.unique(y)), seconds


def compare(tables, task, rows, seeds, names):
    for name in names:  # so that no table pays for imports and compilation
        score(name, tables[0], task, 100, 0)
    results = {
        table.name: np.ravel(
            [np.mean([score(name, table, task, rows, s) for s in seeds], 0) for name in names]
        )
        for table in tables
    }
    columns = pd.MultiIndex.from_product([names, ["loss", "seconds"]])
    results = pd.DataFrame.from_dict(results, "index", columns=columns)
    results.loc["geometric mean"] = means = results.apply(gmean)
    results.loc[f"over {names[0]}"] = means.div(means[names[0]], level=1)
    print(f"\n{task}, {rows} rows\n{results.to_string(float_format='{:.3f}'.format)}", flush=True)


def cover(tables, rows, seeds):
    """How many test targets the regressor's 90% intervals hold."""
    shares = {}
    for table, seed in itertools.product(tables, seeds):
        x, x_test, y, y_test = real_tables.split(table, "numbers", rows, seed)
        low, high = tinyreg("numbers", x, seed)[0].fit(x, y).predict_interval(x_test).T
        shares[table.name, seed] = np.mean((low <= y_test) & (y_test <= high))
    print(f"\ncoverage, {rows} rows\n{pd.Series(shares).agg(['mean', 'min', 'max']).round(3)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--development", action="store_true", help="use the development suite")
    parser.add_argument("--rows", nargs="+", type=int, default=[300, 3000])
    parser.add_argument("--splits", nargs="+", type=int, default=[100])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["catboost", "tinyreg"])
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS[:2])
    options = parser.parse_args()
    suite = real_tables.DEVELOPMENT if options.development else real_tables.PUBLISHED
    for rows, task in itertools.product(options.rows, options.tasks):
        tables = real_tables.with_rows(suite.get(task, suite["numbers"]), rows)
        if task == "intervals":
            cover(tables, rows, options.splits)
        else:
            compare(tables, task, rows, options.splits, options.models)


if __name__ == "__main__":
    main()
