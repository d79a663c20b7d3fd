"""Conformal prediction intervals, from the errors on held-out rows (Lei and others, 2018).

Small networks learn how large the error is at each row. Measured in that size, an interval has the
same centre and radius for all rows, and the radius covers the wanted share of the held-out errors.
"""

import dataclasses
import math
from typing import Any

import numpy as np

from tinyreg.sklearn import plans, portfolio
from tinyreg.sklearn.ensemble import Ensemble
from tinyreg.sklearn.objectives import Counts
from tinyreg.sklearn.trainer import Trainer
from tinyreg.training.copies import Split
from tinyreg.training.weighting import in_proportion

FEWEST_ROWS = 40  # with fewer, all intervals have one width
LEAST_SIZE = 0.05  # added to each size, over the mean one, so that no interval shrinks to a point
ROUNDING = 1e-9


class Intervals:
    """`distances` has a sorted column for each output, of the held-out errors from `center`."""

    def __init__(self, trainer: Trainer, errors: np.ndarray) -> None:
        """`errors` are the targets minus the predictions, on the trainer's held-out rows."""
        self.objective, self.networks = Counts(errors.shape[1], spread=1.0), None
        sizes: Any = 1.0
        rows, places = np.unique(trainer.held_out, return_inverse=True)
        parts = np.split(places, np.cumsum([len(held) for _, held in trainer.splits])[:-1])
        splits = [(np.delete(np.arange(len(rows)), part), part) for part in parts]
        if len(rows) >= FEWEST_ROWS and all(len(train) for train, _ in splits):
            totals = np.column_stack([np.bincount(places, column) for column in abs(errors).T])
            means = totals / np.bincount(places)[:, None]
            self.networks, outputs = self._learn_sizes(trainer, rows, means, splits)
            sizes = self.objective.predictions(outputs) + LEAST_SIZE
        ratios, weights = errors / sizes, trainer.truth[1]
        by_row = np.bincount(places, weights)
        self.rows = by_row.sum() ** 2 / (by_row @ by_row)  # how many equal ones they are worth
        if np.ptp(weights):
            ratios = ratios[in_proportion(np.arange(len(ratios)), weights)]
        self.center = np.median(ratios, axis=0)  # far from 0 for a quantile, or for skewed errors
        self.distances = np.sort(abs(ratios - self.center), axis=0)

    def _learn_sizes(
        self, trainer: Trainer, rows: np.ndarray, sizes: np.ndarray, splits: list[Split]
    ) -> tuple[Ensemble, np.ndarray]:
        """Each split's sizes are predicted from the `rows` that only other splits hold out."""
        learner = dataclasses.replace(
            trainer,
            matrix=trainer.matrix[rows],
            targets=sizes / np.maximum(sizes.mean(0), 1e-300),
            objective=self.objective,
            weights=None,
            splits=splits,
            progress=False,
        )
        plan = plans.plan_at(portfolio.FOR_ERRORS, len(learner.splits[0][0]), False, {})
        return learner.blend(learner.on_folds([plan]))

    def around(self, matrix: Any, coverage: float) -> np.ndarray:
        """What to add to the predictions, shaped (rows, outputs, 2)."""
        if not 0 < coverage < 1:
            raise ValueError(f"coverage must be between 0 and 1, such as 0.9, not {coverage!r}")
        share = coverage * (self.rows + 1) / self.rows - ROUNDING  # the new row counts too
        if share > 1:
            raise ValueError(
                f"a coverage of {coverage} needs {math.ceil(coverage / (1 - coverage) - ROUNDING)} "
                f"held-out rows, and there were {self.rows:.0f}: lower it, or fit on more rows"
            )
        radius = self.distances[int(share * len(self.distances))]
        ends = np.column_stack([self.center - radius, self.center + radius])
        if self.networks is None:
            return np.broadcast_to(ends, (matrix.shape[0], *ends.shape))
        return (self.objective.predictions(self.networks(matrix)) + LEAST_SIZE)[..., None] * ends
