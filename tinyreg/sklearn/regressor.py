"""`MLPRegressor`."""

import dataclasses
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import check_array, check_consistent_length

from tinyreg.sklearn.base import BaseMLP
from tinyreg.sklearn.intervals import Intervals
from tinyreg.sklearn.objectives import Counts, Means, Objective, Quantiles
from tinyreg.sklearn.preparation import Data
from tinyreg.sklearn.trainer import Trainer
from tinyreg.training.arrays import refuse
from tinyreg.training.weighting import Weights

LONG_TAIL = 0.7  # the skewness from which a target without negative values is taken for an amount


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class MLPRegressor(RegressorMixin, BaseMLP):
    __doc__ = f"""Regularized networks that predict one number or several.

    loss: "squared_error"; "poisson" for counts and other amounts; or "quantile".
    quantile: the share of targets that should lie below the predictions, by default a half.

    {BaseMLP.__doc__}"""

    loss: str = "squared_error"
    quantile: float | None = None

    _floor = _intervals = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags

    def _learn(self, table: Any, y: Any, weights: Weights, groups: Any) -> None:
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y", estimator=self)
        y = y.ravel() if y.size == len(y) else y
        check_consistent_length(table, y)
        if self.loss == "poisson":
            refuse(y, y < 0, "the targets", 'loss="poisson" needs counts or amounts from 0 up')
        objective = self._learn_scale(y[weights.rows])
        targets = (y - self._mean) / np.where(self._deviation > 0, self._deviation, 1)
        self._fit(Data(table, y, targets.reshape(len(y), -1), weights, groups), objective)

    def _learn_scale(self, y: np.ndarray) -> Objective:
        """Set how outputs turn into predictions, and give the objective for the scaled targets."""
        unit = np.ldexp(1.0, np.frexp(np.abs(y).max(0))[1] - 1)  # so that no square overflows
        mean, deviation, lowest = (y / unit).mean(0), (y / unit).std(0), y.min(0)
        skewness = (((y / unit - mean) / np.where(deviation > 0, deviation, 1)) ** 3).mean(0)
        # Half the lowest keeps predictions positive, and still lets them follow a falling trend.
        is_amount = (lowest >= 0) & ((skewness > LONG_TAIL) | (self.loss == "poisson"))
        self._floor = np.where(is_amount, lowest / 2, -np.inf)
        if self.loss == "poisson":
            self._mean, self._deviation = 0 * mean, mean * unit
            spread = np.mean(deviation / np.where(mean > 0, mean, 1))
            return Counts(y[0].size, float(np.clip(spread, 1e-3, 1)))
        self._mean, self._deviation = mean * unit, deviation * unit
        if self.loss == "quantile":
            return Quantiles(y[0].size, float(self.quantile or 0.5))
        return Means(y[0].size)

    def _study_errors(self, trainer: Trainer, outputs: np.ndarray) -> None:
        errors = trainer.truth[0] - self._objective.predictions(outputs)
        self._intervals = Intervals(trainer, errors)

    def predict(self, X: Any) -> np.ndarray:
        """The predictions, with a column for each output if there are several."""
        outputs = self._outputs(X)
        return self._unscaled(self._objective.predictions(outputs), self._floor)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """The lower and upper ends, along a last axis, of intervals that hold so many targets.

        The share holds on average over rows like the training rows, not for each single row.
        """
        matrix = self._matrix(X)
        if self._intervals is None or self._floor is None:
            raise ValueError("intervals need errors on held-out rows: fit again, with cv=5")
        centers = self._objective.predictions(self.ensemble_(matrix))
        ends = centers[..., None] + self._intervals.around(matrix, coverage)
        floor = np.minimum(self._floor, 0)
        return np.stack([self._unscaled(ends[..., side], floor) for side in (0, 1)], axis=-1)

    def _unscaled(self, values: np.ndarray, floor: np.ndarray | None) -> np.ndarray:
        values = values.reshape(len(values), *self._mean.shape) * self._deviation + self._mean
        return values if floor is None else np.maximum(values, floor)
