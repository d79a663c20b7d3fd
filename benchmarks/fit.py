"""A whole call of `fit`, with its checks and its recording, beside one jitted JAX scan."""

from itertools import pairwise

import harness
import jax_scan
import numpy as np
from networks import SMALL, WIDE

GROUPS = {"small": SMALL, "wide": WIDE}


def tinyreg_run(workload, epochs):
    import tinyreg

    model, optimizer = workload.build(tinyreg)
    options = {"loss": tinyreg.nn.CrossEntropyLoss(), "optimizer": optimizer, "progress": False}
    data = workload.data()
    return lambda: tinyreg.fit(model, data, epochs=epochs, batch_size=workload.batch, **options)


def jax_run(contestant, workload, epochs):
    random = np.random.default_rng(0)
    weights = [
        (np.float32(random.uniform(-1, 1, (m, n)) / m**0.5), np.zeros(n, np.float32))
        for m, n in pairwise(workload.widths)
    ]

    def forward(weights, h, key):
        from jax.nn import relu

        for layer, (w, b) in enumerate(weights[:-1]):
            h = jax_scan.dropout(relu(h @ w + b), workload.dropout, key, layer)
        return h @ weights[-1][0] + weights[-1][1]

    settings = workload.batch, epochs, workload.optimizer
    return jax_scan.training(contestant, forward, weights, workload.data(), *settings)


def measure(contestant, workload):
    epochs = 10 if workload in WIDE else 200
    if contestant == "tinyreg":
        run = tinyreg_run(workload, epochs)
    else:
        run = jax_run(contestant, workload, epochs)
    return harness.best_time(run, seconds=0.05, rounds=3) / (epochs * workload.batches)


if __name__ == "__main__":
    workloads = {f"{group}: {w}": w for group, members in GROUPS.items() for w in members}
    harness.main(measure, workloads, {"JAX": jax_scan.CONTESTANTS})
