"""Test scores of `tinyreg.search` on few labels, with and without the rows that have none."""

import argparse
import time
from typing import Any, NamedTuple

from search import network
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

import tinyreg
from tinyreg import nn


def digits():
    x, y = load_digits(return_X_y=True)
    return x / 16, y


def mnist1d():
    from mnist1d.data import make_dataset

    data = make_dataset()
    return data["x"], data["y"]


def cancer():
    return load_breast_cancer(return_X_y=True)


def diabetes():
    x, y = load_diabetes(return_X_y=True)
    return x, (y - 150) / 75


class Task(NamedTuple):
    load: Any
    sizes: tuple  # the labelled, validation and test rows. All others lose their labels.
    widths: tuple
    shape: tuple | None = None
    trials: int | None = None
    epochs: int | None = None


TASKS = {
    "digits": Task(digits, (50, 100, 500), (64, 128, 128, 10), (1, 8, 8)),
    "mnist1d": Task(mnist1d, (200, 200, 1000), (40, 100, 100, 10), (1, 40), 64, 900),
    "cancer": Task(cancer, (20, 50, 200), (30, 64, 64, 2), None, 48, 450),
    "diabetes": Task(diabetes, (40, 50, 150), (10, 64, 64, 1), None, 48, 450),
}


def measure(task, seed, with_unlabeled):
    """The study, its test accuracy or R², and its seconds."""
    (x, y), parts, classes = task.load(), [], task.widths[-1] > 1
    for size in task.sizes:
        x_part, x, y_part, y = train_test_split(
            x, y, train_size=size, stratify=y if classes else None, random_state=seed
        )
        parts.append((x_part, y_part))
    if task.shape is None:  # both searches get the same scale
        scaler = StandardScaler().fit(x)
        x, parts = scaler.transform(x), [(scaler.transform(a), b) for a, b in parts]
    train, validation, test = parts
    start = time.perf_counter()
    study = tinyreg.search(
        lambda: network(task.widths),
        train,
        loss=nn.CrossEntropyLoss() if classes else nn.MSELoss(),
        validation=validation,
        unlabeled=x if with_unlabeled else None,
        shape=task.shape,
        trials=task.trials,
        epochs=task.epochs,
        seed=seed,
        progress=False,
    )
    seconds = time.perf_counter() - start
    if classes:
        return study, study.test(test)["accuracy"], seconds
    return study, r2_score(test[1], tinyreg.predict(study.model, test[0]).numpy()), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("seeds", type=int, nargs="*", default=[1, 2, 3], help="one for each split")
    parser.add_argument("--without", action="store_true", help="leave the unlabelled rows out")
    options = parser.parse_args()
    for seed in options.seeds:
        study, score, seconds = measure(TASKS[options.task], seed, not options.without)
        print(f"split {seed}: {score:.4f} in {seconds:.0f} s, by {study.winner.name}", flush=True)


if __name__ == "__main__":
    main()
