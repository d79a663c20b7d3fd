"""What each regularizer adds to a step of `fit`: 64-128-128-10, batches of 20, one thread.

interfaces.py times them beside PyTorch. An argument keeps the recipes that have it in their name.
"""

import sys
import time

import numpy as np

import tinyreg
from tinyreg import nn, optim, transforms
from tinyreg import regularizers as reg

ROWS, BATCH, EPOCHS, ROUNDS = 2000, 20, 8, 3
IMAGE = (1, 8, 8)
COLUMNS = {  # an optimizer, its learning rate, and whether to capture
    "AdamW": (optim.AdamW, 1e-3, None),
    "SGD": (optim.SGD, 0.05, None),
    "AdamW not captured": (optim.AdamW, 1e-3, False),
}
RECIPES = [
    [],
    *([kind(1e-4)] for kind in (reg.L2, reg.L1, reg.L2SP, reg.Orthogonality, reg.WeightDecay)),
    *([kind(1e-4)] for kind in (reg.ProximalL1, reg.ElasticNet, reg.GroupLasso)),
    [reg.GroupLasso(1e-4, by="output")],
    [reg.MaxNorm(1.0)],
    [reg.MaxSpectralNorm(2.0)],
    [reg.MagnitudePruning(0.5)],
    *([kind(1e-4)] for kind in (reg.ActivationL1, reg.ActivationL2, reg.ConfidencePenalty)),
    *([kind(0.05)] for kind in (reg.InputGradientPenalty, reg.Adversarial, reg.SAM)),
    *([reg.GaussianNoise(0.01, where)] for where in ("inputs", "activations", "weights")),
    *([kind(0.1)] for kind in (reg.Dropout, reg.DropConnect, reg.LabelSmoothing, reg.Mixup)),
    [reg.ChannelDropout(0.1, on=nn.Linear)],
    [reg.StochasticDepth(0.1, on="2")],
    [reg.CutMix(1.0, IMAGE)],
    [reg.Augment(transforms.RandomShift(1), IMAGE, 0.5)],
    [reg.EMA()],
    [reg.SWA(0)],
    [reg.L2(1e-4), reg.Dropout(0.1), reg.GaussianNoise(0.1), reg.LabelSmoothing(0.1), reg.EMA()],
    [reg.WeightDecay(0.1), reg.Dropout(0.1), reg.Mixup(0.2), reg.MaxNorm(1.0), reg.EMA()],
    [reg.ProximalL1(1e-4), reg.Dropout(0.1), reg.Mixup(0.2), reg.LabelSmoothing(0.1), reg.EMA()],
    [reg.GroupLasso(1e-4), reg.L2(1e-4), reg.Dropout(0.1), reg.GaussianNoise(0.1), reg.EMA()],
]


def seconds_per_step(recipe, data, optimizer, rate, capture):
    """The time of a whole call, with its checks and its recording."""
    tinyreg.manual_seed(0)
    hidden = nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU()
    model = nn.Sequential(*hidden, nn.Linear(128, 10))
    options = {"loss": nn.CrossEntropyLoss(), "optimizer": optimizer(model.parameters(), rate)}
    options |= {"epochs": EPOCHS, "batch_size": BATCH, "capture": capture, "progress": False}
    start = time.perf_counter()
    tinyreg.fit(model, data, regularizers=recipe, **options)
    return (time.perf_counter() - start) / (EPOCHS * ROWS / BATCH)


def main(only=""):
    tinyreg.set_num_threads(1)
    random = np.random.default_rng(0)
    data = random.random((ROWS, 64), np.float32), random.integers(10, size=ROWS)
    print("| Recipe | " + " | ".join(f"{name}, µs | ratio" for name in COLUMNS) + " |")
    print("|---" * (1 + 2 * len(COLUMNS)) + "|")
    bare = None
    for recipe in (r for r in RECIPES if not r or only in repr(r)):
        times = [
            min(seconds_per_step(recipe, data, *column) for _ in range(ROUNDS))
            for column in COLUMNS.values()
        ]
        bare = bare or times
        cells = (f"{t * 1e6:.1f} | {t / base:.2f}" for t, base in zip(times, bare, strict=True))
        print(f"| {', '.join(map(repr, recipe)) or 'none'} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
