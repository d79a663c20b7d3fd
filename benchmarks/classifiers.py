"""Times one training step of a classifier, in a plain loop with Adam, beside PyTorch."""

import harness
import numpy as np


def main(workloads, build):
    """`build(T, workload, random)` gives a model's layers, and a function for a batch's logits."""

    def measure(contestant, workload):
        T, random = harness.framework(contestant), np.random.default_rng(0)
        layers, logits = build(T, workload, random)
        optimizer = T.optim.Adam(T.nn.ModuleList(layers).parameters(), lr=1e-5)
        count, classes = logits().shape
        labels = T.from_numpy(random.integers(classes, size=count))

        def step():
            optimizer.zero_grad()
            T.nn.functional.cross_entropy(logits(), labels).backward()
            optimizer.step()

        return harness.best_time(step, 0.04, 4)

    harness.main(measure, workloads, {"PyTorch": harness.TORCH})
