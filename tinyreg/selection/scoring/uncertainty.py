"""How far a difference between two candidates could be chance."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tinyreg.selection.running.trials import Trial
from tinyreg.selection.scoring.pooling import runs_to_score
from tinyreg.selection.scoring.scores import Score
from tinyreg.selection.splitting.folds import Splits
from tinyreg.selection.splitting.rows import count, end_to_end, take

BLOCKS = 50
SHUFFLES = 100
FALSE_CLAIMS = 0.05


class Spread(NamedTuple):
    """A candidate's score without each block of rows, and in each run alone."""

    without_block: np.ndarray
    by_run: np.ndarray


class HeldOut:
    """The held-out rows of all folds, end to end.

    A mean over rows is taken over all of them at once. Any other score may compare rows, and the
    outputs of two networks are not comparable, so the runs in `apart` are scored one by one.
    """

    apart: Sequence[np.ndarray] = ()
    _examined = False

    def __init__(self, splits: Splits, score: Score) -> None:
        rows = np.concatenate([fold.held_out for fold in splits.folds])
        self.score, self.targets = score, take(splits.y, rows)
        ends = np.cumsum([len(fold.held_out) for fold in splits.folds])
        self.runs = np.split(np.arange(len(rows)), ends[:-1])
        self.distinct_rows = len(np.unique(rows))
        self.units = units = np.unique(splits.units[rows], return_inverse=True)[1]
        self.block_of = np.random.default_rng(0).permutation(units.max() + 1)[units] % BLOCKS
        self.blocks = int(self.block_of.max()) + 1

    def pool(self, trials: Sequence[Trial]) -> tuple[Any, float]:
        """One candidate's outputs, ready to be scored, and their temperature."""
        outputs = end_to_end([trial.outputs for trial in trials])
        if not self._examined:  # once, so that all candidates are scored on the same folds
            self.apart, self._examined = (
                runs_to_score(self.score, outputs, self.targets, self.runs),
                True,
            )
        if self.score.scoring != "calibrated_loss":
            return outputs, 1.0
        from tinyreg.selection.scoring import calibration  # slow to import

        def loss_at(temperature: float) -> float:
            return self.total(self.score.tempered(outputs, temperature))

        best = calibration.best_temperature(loss_at)
        supported = calibration.supported_temperature(loss_at, best, len(outputs))
        return self.score.tempered(outputs, best), supported

    def total(self, outputs: Any) -> float:
        """A candidate's score. Runs that are scored apart count by their numbers of rows."""
        if not self.apart:
            return self.score(outputs, self.targets)
        sizes = [len(run) for run in self.apart]
        return float(np.average(self._scores(outputs, self.apart), weights=sizes))

    def spread(self, outputs: Any) -> Spread:
        parts = self.apart or [np.arange(count(outputs))]
        whole, without_block = self._scores(outputs, parts), []
        for block in range(self.blocks if self.blocks > 1 else 0):
            kept = [part[self.block_of[part] != block] for part in parts]
            sizes, scores = np.array([len(rows) for rows in kept]), whole.copy()
            changed = np.flatnonzero(sizes < [len(part) for part in parts])
            scores[changed] = self._scores(outputs, [kept[index] for index in changed])
            without_block.append(_mean_of_defined(scores, sizes))
        runs = [run for run in self.runs if len(run) > 2]
        return Spread(np.array(without_block), self._scores(outputs, runs))

    def _scores(self, outputs: Any, parts: Sequence[np.ndarray]) -> np.ndarray:
        score, both = self.score.or_nan, (outputs, self.targets)
        return np.array([score(*take(both, p)) if len(p) else math.nan for p in parts])

    def standard_error(self, first: Spread, second: Spread) -> float:
        """Of the paired difference. A jackknife over blocks suits any score, and grouped rows."""
        by_block, by_run = ((a - b)[np.isfinite(a - b)] for a, b in zip(first, second, strict=True))
        if len(by_block) < 2:
            return math.nan
        from_rows = math.sqrt((self.blocks - 1) * np.var(by_block))
        from_runs = float(by_run.std(ddof=1)) / math.sqrt(len(by_run)) if len(by_run) > 1 else 0.0
        # Runs on different rows show the luck of the rows too, which must not count twice.
        disjoint = self.distinct_rows == count(self.targets)
        return max(from_rows, from_runs) if disjoint else math.hypot(from_rows, from_runs)

    def threshold(self, comparisons: int) -> float:
        """How many standard errors the best of so many candidates must gain (Bonferroni)."""
        from scipy.special import stdtrit

        return float(stdtrit(self.blocks - 1, 1 - FALSE_CLAIMS / max(comparisons, 1)))

    def beats_chance(self, outputs: Any, comparisons: int) -> bool:
        """Whether the outputs suit their own rows better than they suit other rows.

        On labels that are pure noise, a strong regularizer still lowers the loss, by guessing less
        boldly. That is no reason to use the model.
        """
        random = np.random.default_rng(0)
        varied = all(len(np.unique(self.units[run])) > 2 for run in self.runs)
        runs = self.apart or (self.runs if varied else [np.arange(count(outputs))])
        runs = [run[np.argsort(self.units[run], kind="stable")] for run in runs]
        rows, moved, shuffled = np.concatenate(runs), np.arange(count(outputs)), []
        for _ in range(SHUFFLES):
            seed = int(random.integers(2**32))  # repeats of a split must be shuffled alike
            moved[rows] = np.concatenate([self._shuffled(run, seed) for run in runs])
            shuffled.append(self.total(take(outputs, moved)))
        gain = self.score.sign * (np.mean(shuffled) - self.total(outputs))
        return bool(gain > self.threshold(comparisons) * np.std(shuffled, ddof=1) + 1e-9)

    def _shuffled(self, rows: np.ndarray, seed: int) -> np.ndarray:
        """The rows in another order. A group stays together, since its rows are lucky together."""
        random = np.random.default_rng(seed)
        distinct, units = np.unique(self.units[rows], return_inverse=True)
        places = np.argsort(random.permutation(len(distinct)))
        return rows[np.argsort(places[units] + random.random(len(rows)))]


def _mean_of_defined(scores: np.ndarray, sizes: np.ndarray) -> float:
    defined = np.isfinite(scores)
    return np.average(scores[defined], weights=sizes[defined]) if defined.any() else math.nan
