"""Time of `tinyreg.search` on small regression problems, with its default budget and five folds."""

import argparse
import time
from functools import partial

import numpy as np
from search import network
from sklearn.datasets import load_diabetes, load_digits

import tinyreg
from tinyreg import nn


def sine():
    x = np.linspace(-3, 3, 60)[:, None]
    return (x, np.sin(x)), (1, 32, 32, 1)


def diabetes():
    x, y = load_diabetes(return_X_y=True)
    return (x / x.std(), ((y - y.mean()) / y.std())[:, None]), (10, 64, 1)


def autoencoder():
    x = load_digits().data[:200] / 16
    return (x, x), (64, 32, 8, 32, 64)


def main():
    tasks = {task.__name__: task for task in (sine, diabetes, autoencoder)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", choices=tasks, help="by default, all of them")
    chosen = parser.parse_args().task
    for name in [chosen] if chosen else tasks:
        data, widths = tasks[name]()
        start = time.perf_counter()
        study = tinyreg.search(
            partial(network, widths), data, loss=nn.MSELoss(), seed=0, progress=False
        )
        seconds = time.perf_counter() - start
        print(f"{name}: validation loss {study.winner.score:.3g} in {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
