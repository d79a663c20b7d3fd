"""How far a difference between two candidates could be chance."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tinyreg.selection.folds import Splits
from tinyreg.selection.scores import Score
from tinyreg.selection.trials import Trial

BLOCKS = 50
SHUFFLES = 100
FALSE_CLAIMS = 0.05


class Spread(NamedTuple):
    """A candidate's score without each block of rows, and in each run alone."""

    without_block: np.ndarray
    by_run: np.ndarray


class HeldOut:
    """The held-out rows of all folds, end to end."""

    def __init__(self, splits: Splits, score: Score) -> None:
        rows = np.concatenate([fold.held_out for fold in splits.folds])
        self.score, self.targets = score, splits.y[rows]
        ends = np.cumsum([len(fold.held_out) for fold in splits.folds])
        self.runs = np.split(np.arange(len(rows)), ends[:-1])
        self.distinct_rows = len(np.unique(rows))
        units = np.unique(splits.units[rows], return_inverse=True)[1]
        self.block_of = np.random.default_rng(0).permutation(units.max() + 1)[units] % BLOCKS
        self.blocks = int(self.block_of.max()) + 1

    def pool(self, trials: Sequence[Trial]) -> tuple[np.ndarray, float]:
        """One candidate's outputs, ready to be scored, and their temperature."""
        return self.score.calibrate(np.concatenate([t.outputs for t in trials]), self.targets)

    def spread(self, outputs: np.ndarray) -> Spread:
        kept = [self.block_of != block for block in range(self.blocks) if self.blocks > 1]
        # A metric such as the area under a curve has no value on a row or two.
        runs = [run for run in self.runs if len(run) > 2]
        return Spread(
            np.array([self.score(outputs[rows], self.targets[rows]) for rows in kept]),
            np.array([self.score(outputs[rows], self.targets[rows]) for rows in runs]),
        )

    def standard_error(self, first: Spread, second: Spread) -> float:
        """Of the paired difference. A jackknife over blocks suits any score, and grouped rows."""
        if self.blocks < 2:
            return math.nan
        from_rows = math.sqrt(
            (self.blocks - 1) * np.var(first.without_block - second.without_block)
        )
        by_run = first.by_run - second.by_run
        from_runs = float(by_run.std(ddof=1)) / math.sqrt(len(by_run)) if len(by_run) > 1 else 0.0
        # Runs on different rows show the luck of the rows too, which must not count twice.
        disjoint = self.distinct_rows == len(self.targets)
        return max(from_rows, from_runs) if disjoint else math.hypot(from_rows, from_runs)

    def threshold(self, comparisons: int) -> float:
        """How many standard errors the best of so many candidates must gain (Bonferroni)."""
        from scipy.special import stdtrit

        return float(stdtrit(self.blocks - 1, 1 - FALSE_CLAIMS / max(comparisons, 1)))

    def beats_chance(self, outputs: np.ndarray, comparisons: int) -> bool:
        """Whether the outputs suit their own rows better than they suit other rows.

        On labels that are pure noise, a strong regularizer still lowers the loss, by guessing less
        boldly. That is no reason to use the model.
        """
        random = np.random.default_rng(0)
        runs = self.runs if min(map(len, self.runs)) > 2 else [np.arange(len(outputs))]
        shuffled = []
        for _ in range(SHUFFLES):
            seed = random.integers(2**32)  # repeats of a split must be shuffled alike
            order = np.concatenate([np.random.default_rng(seed).permutation(run) for run in runs])
            shuffled.append(self.score(outputs[order], self.targets))
        gain = self.score.sign * (np.mean(shuffled) - self.score(outputs, self.targets))
        return bool(gain > self.threshold(comparisons) * np.std(shuffled, ddof=1) + 1e-9)
