"""`MLPClassifier`."""

import dataclasses
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import log_expit
from sklearn.base import ClassifierMixin
from sklearn.utils import check_consistent_length, column_or_1d, compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets

from tinyreg.autograd.graph import wrap
from tinyreg.sklearn.base import BaseMLP
from tinyreg.sklearn.objectives import Classes, Labels
from tinyreg.sklearn.preparation import Data
from tinyreg.sklearn.reading import is_missing
from tinyreg.training.arrays import numbers, refuse
from tinyreg.training.weighting import Weights


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class MLPClassifier(ClassifierMixin, BaseMLP):
    __doc__ = f"""Regularized networks that give calibrated class probabilities.

    class_weight: "balanced", or a dict of weights by class. The probabilities then are those of
        a table in which the classes had these weights.

    {BaseMLP.__doc__}"""

    class_weight: Any = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _learn(self, table: Any, y: Any, weights: Weights, groups: Any) -> None:
        y = y.toarray() if sparse.issparse(y) else np.asarray(y)
        several = y.ndim == 2 and y.shape[1] > 1
        y = _flags(y) if several else _labels(y)
        check_consistent_length(table, y)
        if several:
            # Given the numbers of two labels, scorers would take them for two classes.
            self.classes_, targets = np.tile([0, 1], (y.shape[1], 1)), y.astype(float)
        else:
            self.classes_, targets = np.unique(y, return_inverse=True)
        factors = None if self.class_weight is None else self._class_weights(y, targets, weights)
        counted = weights.present[slice(None) if factors is None else factors[weights.present] > 0]
        if not several and len(labels := np.unique(y[counted]).tolist()) < 2:
            which = f"only one class, {labels[0]!r}" if labels else "no class"
            raise ValueError(f"y gives weight to {which}: a classifier needs two")
        objective = (Labels if several else Classes)(len(self.classes_))
        self._fit(Data(table, y, targets, weights, groups), objective, factors)

    def _class_weights(self, y: np.ndarray, targets: np.ndarray, weights: Weights) -> np.ndarray:
        """The factor of each row."""
        if self.class_weight == "balanced" and y.ndim == 1:
            totals = np.bincount(targets[weights.rows], weights.ratios, len(self.classes_))
            return totals[totals > 0].mean() / np.where(totals > 0, totals, np.inf)[targets]
        factors = compute_sample_weight(self.class_weight, y)
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise ValueError(f"class_weight must hold numbers from 0 up, not {self.class_weight}")
        return factors

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The log of each class's probability, in the order of `classes_`."""
        logits = self._outputs(X)
        if isinstance(self._objective, Labels):
            return log_expit(logits)
        return wrap(logits).log_softmax(1).numpy()

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability, in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row, or a 0 or a 1 for each of its labels."""
        logits = self._outputs(X)
        if isinstance(self._objective, Labels):
            return (logits > 0).astype(int)
        return self.classes_[logits.argmax(1)]


def _labels(y: np.ndarray) -> np.ndarray:
    y = column_or_1d(y, warn=True)
    if y.dtype.kind not in "biuU" and any(missing := list(map(is_missing, y.tolist()))):
        raise ValueError(f"y is NaN or missing at row {missing.index(True)}: drop such rows")
    check_classification_targets(y)
    return y


def _flags(y: np.ndarray) -> np.ndarray:
    flags = numbers(y, "several labels")
    reason = "each must be 0 or 1. For several targets of more classes, use MultiOutputClassifier"
    refuse(flags, (flags != 0) & (flags != 1), "several labels", reason)
    return flags.astype(int)
