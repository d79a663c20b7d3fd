"""How much a search tries. It counts work and not seconds, so that a seed fixes the result."""

import math
from typing import NamedTuple

from tinyreg._arguments import optional_count
from tinyreg._nested import leaves
from tinyreg.nn.layers.convolution import Convolution
from tinyreg.selection.running.runner import Runner

STRETCH = 3  # each stage trains this many times as long as the one before
SHARES = 1, 1 / 3, 1 / 16  # the runs of each stage, as shares of the first's
MOST_FITS = 1280  # of the first stage, over all folds: each takes milliseconds to set up

# Costs, in multiply-adds.
EXAMPLE = 8_000  # an example, beside the weights
TARGET = 60  # each value of a target: its loss, its gradient and its copies
EPOCH = 1e6  # the Python between two epochs, which outweighs the steps on few rows
WORK = 4.59e9  # a first-stage trial of a small problem, on all its folds
SMALL = 7e6  # one pass over the examples of such a problem


class Budget(NamedTuple):
    """The recipes of the first stage, the epochs of the longest runs, and the size of a batch."""

    trials: int
    epochs: int
    batch_size: int

    @property
    def stages(self) -> list[tuple[int, int]]:
        """For each stage of successive halving, its number of recipes and their epochs."""
        last = len(SHARES) - 1
        return [
            (math.ceil(self.trials * share), math.ceil(self.epochs / STRETCH ** (last - stage)))
            for stage, share in enumerate(SHARES)
        ]


def plan(runner: Runner, trials: int | None, epochs: int | None, batch_size: int | None) -> Budget:
    """Fill in what the user left open. A larger problem gets fewer epochs and fewer trials."""
    folds = runner.splits.folds
    rows = len(folds[0].train)
    pass_work = len(folds) * rows * (EXAMPLE + _multiply_adds(runner))
    targets = sum(y[0].size for y in leaves(runner.splits.y))
    epoch_work = pass_work + len(folds) * (EPOCH + rows * TARGET * targets)
    size = max(pass_work / SMALL, 1)  # a larger problem may take longer, but not in proportion
    first_epochs = min(max(round(WORK * size**0.45 / epoch_work), 3), 600)
    recipes = max(round(min(128 / size ** (1 / 6), MOST_FITS / len(folds))), 24)
    steps = max(round(rows / min(max(math.sqrt(rows), 40), 256)), 1)
    return Budget(
        optional_count(trials, "trials") or recipes,
        optional_count(epochs, "epochs") or first_epochs * STRETCH ** (len(SHARES) - 1),
        optional_count(batch_size, "batch_size") or math.ceil(rows / steps),  # no tiny last batch
    )


def _multiply_adds(runner: Runner) -> int:
    """A rough count for one example, made without running the user's model."""
    x, total = max(leaves(runner.splits.x), key=lambda part: part.size), 0
    for module in runner.specimen.modules():
        uses = math.prod(x.shape[1:-1])  # the steps of a sequence
        if isinstance(module, Convolution):
            uses = x[0].size // 4  # a guess at its positions, since later layers have fewer
        elif x.ndim == 4:
            uses = 1
        if not hasattr(module, "num_embeddings"):
            total += uses * sum(p._array.size for p in module.parameters(recurse=False))
    return total
