"""How far a difference between two candidates could be chance."""

import contextlib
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
        self.units = units = np.unique(splits.units[rows], return_inverse=True)[1]
        self.block_of = np.random.default_rng(0).permutation(units.max() + 1)[units] % BLOCKS
        self.blocks = int(self.block_of.max()) + 1

    def pool(self, trials: Sequence[Trial]) -> tuple[np.ndarray, float]:
        """One candidate's outputs, ready to be scored, and their temperature."""
        return self.score.calibrate(np.concatenate([t.outputs for t in trials]), self.targets)

    def spread(self, outputs: np.ndarray) -> Spread:
        kept = [self.block_of != block for block in range(self.blocks) if self.blocks > 1]
        runs = [run for run in self.runs if len(run) > 2]
        return Spread(self._scores(outputs, kept), self._scores(outputs, runs))

    def _scores(self, outputs: np.ndarray, parts: list[np.ndarray]) -> np.ndarray:
        """NaN for a part that has no score, as one class has no area under a curve."""
        scores = np.full(len(parts), np.nan)
        for index, rows in enumerate(parts):
            with contextlib.suppress(ValueError, ZeroDivisionError):
                scores[index] = self.score(outputs[rows], self.targets[rows])
        return scores

    def standard_error(self, first: Spread, second: Spread) -> float:
        """Of the paired difference. A jackknife over blocks suits any score, and grouped rows."""
        by_block, by_run = ((a - b)[np.isfinite(a - b)] for a, b in zip(first, second, strict=True))
        if len(by_block) < 2:
            return math.nan
        from_rows = math.sqrt((self.blocks - 1) * np.var(by_block))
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
        varied = all(len(np.unique(self.units[run])) > 2 for run in self.runs)
        runs = self.runs if varied else [np.arange(len(outputs))]
        runs = [run[np.argsort(self.units[run], kind="stable")] for run in runs]
        targets, shuffled = self.targets[np.concatenate(runs)], []
        for _ in range(SHUFFLES):
            seed = int(random.integers(2**32))  # repeats of a split must be shuffled alike
            order = np.concatenate([self._shuffled(run, seed) for run in runs])
            shuffled.append(self.score(outputs[order], targets))
        gain = self.score.sign * (np.mean(shuffled) - self.score(outputs, self.targets))
        return bool(gain > self.threshold(comparisons) * np.std(shuffled, ddof=1) + 1e-9)

    def _shuffled(self, rows: np.ndarray, seed: int) -> np.ndarray:
        """The rows in another order. A group stays together, since its rows are lucky together."""
        random = np.random.default_rng(seed)
        distinct, units = np.unique(self.units[rows], return_inverse=True)
        places = np.argsort(random.permutation(len(distinct)))
        return rows[np.argsort(places[units] + random.random(len(rows)))]
