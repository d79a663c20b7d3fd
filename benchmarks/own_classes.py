"""Classes of the user's own, with default settings, trained with AdamW on cross-entropy.

The first argument chooses a part:

loop      a hand-written loop, beside PyTorch's with a fused optimizer
fit       a whole call of `fit` for 1,000 steps on a new model, beside one jitted JAX scan
refused   passes of which no part can be replayed, beside the same without capture
short     the first twenty steps of a new model, beside the same without capture
"""

import collections
import functools
import sys
import time

import harness
import jax_scan
import numpy as np
import own_models
from networks import DECAY, RATE

BATCHES, EPOCHS = 20, 50


def data(shape):
    random, rows = np.random.default_rng(0), BATCHES * shape[0]
    return random.standard_normal((rows, *shape[1:]), np.float32), random.integers(10, size=rows)


def adamw(T, model):
    return T.optim.AdamW(model.parameters(), lr=RATE, weight_decay=DECAY, fused=True)


def epoch_of(T, model, shape, update=True):
    optimizer, criterion = adamw(T, model), T.nn.CrossEntropyLoss()
    x, y = (T.from_numpy(array).split(shape[0]) for array in data(shape))

    def epoch():
        for inputs, labels in zip(x, y, strict=True):
            optimizer.zero_grad()
            criterion(model(inputs), labels).backward()
            if update:
                optimizer.step()

    return epoch


def best_first_call(make, rounds):
    """Seconds for the first call of a function that `make` returns."""
    times = []
    for _ in range(rounds):
        function, start = make(), time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def library(contestant):
    if contestant != "eager":
        return harness.framework(contestant)
    T = harness.framework("tinyreg")
    T.set_capture(False)
    return T


def loop(contestant, name):
    T = library(contestant)
    kind, shape = own_models.build(T)[name]
    return harness.best_time(epoch_of(T, kind(), shape), seconds=0.05) / BATCHES


def refused(contestant, name):
    T = library(contestant)
    kind, shape = own_models.build(T)[name]
    model, log = kind(), collections.deque(maxlen=100)
    for module in model.modules():  # otherwise its parts would still be replayed
        module.register_forward_hook(lambda module, args, output: log.append(output.max().item()))
    epoch = epoch_of(T, model, shape, update=False)
    return harness.best_time(epoch, seconds=0.15) / BATCHES


def short(contestant, name):
    T = library(contestant)
    kind, shape = own_models.build(T)[name]
    return best_first_call(lambda: epoch_of(T, kind(), shape), rounds=40) / BATCHES


def fit(contestant, name):
    if contestant != "tinyreg":
        jax_scan.start(contestant)
    import tinyreg

    kind, shape = own_models.build(tinyreg)[name]

    def ours():
        model = kind()
        options = {"loss": tinyreg.nn.CrossEntropyLoss(), "optimizer": adamw(tinyreg, model)}
        options |= {"epochs": EPOCHS, "batch_size": shape[0], "progress": False}
        return functools.partial(tinyreg.fit, model, data(shape), **options)

    if contestant == "tinyreg":
        return best_first_call(ours, rounds=5) / (EPOCHS * BATCHES)
    from own_twins import TWINS, weights_of

    weights = weights_of(kind())
    run = jax_scan.training(contestant, TWINS[name], weights, data(shape), shape[0], EPOCHS)
    return best_first_call(lambda: run, rounds=4) / (EPOCHS * BATCHES)


PARTS = {
    "loop": (loop, {"PyTorch": harness.TORCH}),
    "fit": (fit, {"JAX": jax_scan.CONTESTANTS}),
    "refused": (refused, {"without capture": ["eager"]}),
    "short": (short, {"without capture": ["eager"]}),
}


def main():
    import tinyreg

    part = sys.argv[1].partition(":")[0] if sys.argv[1:] else None
    if part not in PARTS:
        sys.exit(__doc__)
    measure, peers = PARTS[part]
    harness.main(measure, {f"{part}: {name}": name for name in own_models.build(tinyreg)}, peers)


if __name__ == "__main__":
    main()
