"""Lets a scikit-learn scorer judge a blend by its outputs on the held-out rows."""

import copy
from typing import Any

import numpy as np
from sklearn.metrics import check_scoring

from tinyreg.sklearn import reading
from tinyreg.sklearn.preparation import Data
from tinyreg.training.weighting import in_proportion


class HeldOutScorer:
    """Calls the estimator's `scoring` on a copy of the estimator that has its outputs ready."""

    def __init__(self, estimator: Any, data: Data, held_out: np.ndarray) -> None:
        places, ratios = np.arange(len(held_out)), data.weights.ratios
        self.places = places if ratios is None else in_proportion(places, ratios[held_out])
        rows = data.weights.rows[held_out[self.places]]
        self.table, self.y = reading.take(data.table, rows), data.y[rows]
        self.scorer = check_scoring(estimator, estimator.scoring)
        self.stand_in = copy.copy(estimator)
        self.stand_in._matrix = self._only_held_out_rows

    def __call__(self, outputs: np.ndarray) -> float:
        self.stand_in.ensemble_ = lambda _: outputs[self.places]
        try:
            return float(self.scorer(self.stand_in, self.table, self.y))
        except ValueError as error:
            raise ValueError(f"scoring failed on the held-out rows: {error}{self._hint}") from error

    def final(self, outputs: np.ndarray) -> float:
        """The score of the chosen blend. A NaN here means that the scorer played no part."""
        if np.isnan(score := self(outputs)):
            raise ValueError(f"scoring gave NaN on the held-out rows{self._hint}")
        return score

    def _only_held_out_rows(self, x: Any) -> Any:
        if x is not self.table:
            raise ValueError(
                "a scorer can predict only the X that it is given: "
                "predict all its rows, and then pick from the predictions"
            )
        return x

    @property
    def _hint(self) -> str:
        """Names the classes that the held-out rows lack, for which many scores are undefined."""
        if not hasattr(self.stand_in, "classes_"):
            return ""
        if self.y.ndim == 1:
            absent = np.setdiff1d(self.stand_in.classes_, self.y).tolist()
            problem = f"None of them is of the classes {absent}"
        else:
            absent = np.flatnonzero(np.ptp(self.y, axis=0) == 0).tolist()
            problem = f"They all agree in the label columns {absent}"
        return f"\n{problem}: merge or drop those, or use another scorer" if absent else ""
