"""How `select` scales, how fast the digits study is, and how often a report claims too much."""

import argparse
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from timeit import repeat

import numpy as np
from harness import CORES
from search import digits, network

import tinyreg
from tinyreg import nn, optim
from tinyreg import regularizers as reg

HERE = Path(__file__).parent
RECIPES = [
    *(reg.L2(strength) for strength in (1e-4, 1e-3, 1e-2, 1e-1)),
    *(reg.Dropout(rate) for rate in (0.1, 0.3, 0.5)),
    reg.WeightDecay(0.01),
    reg.EarlyStopping(20),
]


def study(widths, data, recipes=RECIPES, **options):
    return tinyreg.select(
        lambda: network(widths),
        data,
        loss=nn.CrossEntropyLoss(),
        optimizer=lambda params: optim.SGD(params, lr=0.1),
        candidates=recipes,
        batch_size=20,
        progress=False,
        **options,
    )


def cores():
    """The same cross-validated study on one core and on all."""
    train, _, test, widths, _ = digits(0)
    for data in (train, test):
        run = partial(study, widths, data, cv=5, epochs=200 if data is train else 50, seed=0)
        run(epochs=3)  # compiles the kernels
        one, every = (min(repeat(partial(run, n_jobs=n), number=1, repeat=2)) for n in (1, CORES))
        print(
            f"{len(data[0])} rows: {one:.2f} s, on {CORES} cores {every:.2f} s; {one / every:.2f}"
        )


def example():
    """The digits study from start to exit, against PyTorch at its best number of threads."""

    def seconds(*command):
        start = time.perf_counter()
        subprocess.run([sys.executable, *command], check=True, capture_output=True)
        return time.perf_counter() - start

    script = HERE.parent / "examples" / "regularized_digits.py"
    seconds(script)  # compiles the kernels, the first time
    ours = seconds(script)
    theirs = min(seconds(HERE / "selection_torch.py", f"--threads={n}") for n in {1, CORES})
    print(f"tinyreg: {ours:.1f} s; PyTorch: {theirs:.1f} s; ratio {theirs / ours:.1f}")


def noise(studies=100):
    """False claims: on labels that are pure noise, and among recipes that differ only by luck."""
    placebos = [reg.Dropout(0.001 * n) for n in range(1, 10)]
    claims = dict.fromkeys(["noise, held out", "noise, folds", "placebos, held out"], 0)
    for seed in range(studies):
        random = np.random.default_rng(seed)
        x, y = random.normal(size=(300, 10)), random.integers(2, size=300)
        signal = x[:, 0] + random.normal(size=300) > 0
        settings = [
            {"data": (x[:150], y[:150]), "validation": (x[150:], y[150:])},
            {"data": (x, y), "cv": 3},
            {"data": (x[:150], signal[:150]), "validation": (x[150:], signal[150:])},
        ]
        for name, options in zip(claims, settings, strict=True):
            recipes = placebos if name.startswith("placebos") else RECIPES
            claims[name] += study(
                (10, 32, 2), recipes=recipes, epochs=40, seed=seed, **options
            ).benefit
    for name, count in claims.items():
        print(f"{name}: a benefit is claimed in {count} of {studies} studies")


if __name__ == "__main__":
    parts = {"cores": cores, "example": example, "noise": noise}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()
