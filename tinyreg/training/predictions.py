"""Shows finished predictions to a scorer of scikit-learn, which expects an estimator."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin


class Predictions(ClassifierMixin, BaseEstimator):
    """`answers` holds what each method returns, by the method's name."""

    def __init__(self, scorer: str, answers: dict[str, np.ndarray]) -> None:
        self.scorer, self.answers = scorer, answers

    @property
    def classes_(self) -> np.ndarray:
        """A scorer reads from these whether the task is binary, multiclass or multilabel."""
        margins = self.answers.get("decision_function", np.empty(0))
        if margins.ndim == 1:
            return np.arange(2)
        one_label = self.answers.get("predict", margins).ndim == 1
        return np.arange(margins.shape[1]) if one_label else np.eye(margins.shape[1], dtype=int)

    def predict(self, x: Any) -> np.ndarray:
        return self._answer("predict")

    def predict_proba(self, x: Any) -> np.ndarray:
        return self._answer("predict_proba")

    def decision_function(self, x: Any) -> np.ndarray:
        return self._answer("decision_function")

    def _answer(self, method: str) -> np.ndarray:
        if method not in self.answers:
            raise ValueError(
                f"{self.scorer} needs labels or probabilities, and a loss of your own does not say "
                "whether the outputs are logits: pass a function of (output, target) instead"
            )
        return self.answers[method]
