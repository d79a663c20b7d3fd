"""`MLPClassifier` and `MLPRegressor`."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from tinyreg import regularizers as reg
from tinyreg.regularizers.protocol import flatten
from tinyreg.sklearn import plans, tables
from tinyreg.sklearn.encoding import Encoder, Style
from tinyreg.sklearn.ensemble import Trainer
from tinyreg.sklearn.parameters import check_parameters
from tinyreg.sklearn.splitting import folds, usual_folds


@dataclasses.dataclass(eq=False, repr=False)
class _MLP(BaseEstimator):
    """Settings left at "auto" follow the size of the table, and a search may vary them.

    regularizers: a list; None to blend three fixed recipes; or "search" to blend many.
    cv: a number of folds (usually 5) or a splitter. Each fold trains a network, and their
        outputs are averaged. None trains one network on all rows.
    n_candidates: how many recipes a search tries.
    encode: whether to turn columns into z-scores, bins and flags. False takes numbers as they
        are, and so does "auto" if the recipe has an `Augment`.
    learning_rate: the schedule, "cosine" or "constant".
    n_jobs: how many networks train at once, by default one on each core. It changes no result.

    The other parameters mean what they do in `sklearn.neural_network`.
    """

    hidden_layer_sizes: Sequence[int] | int | str = "auto"
    activation: str = "auto"
    _: dataclasses.KW_ONLY
    regularizers: Any = None
    cv: Any = "auto"
    n_candidates: int | str = "auto"
    encode: bool | str = "auto"
    solver: str = "adam"
    alpha: float = 0.0
    batch_size: int | str = "auto"
    learning_rate: str = "cosine"
    learning_rate_init: float | str = "auto"
    max_iter: int | str = "auto"
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 10
    n_jobs: int | None = None
    random_state: Any = None
    verbose: bool = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = tags.input_tags.string = self.encode is not False
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "ensemble_")

    def _start(self, x: Any, y: Any) -> Any:
        """Check the arguments of `fit`, forget any earlier fit, and return the table."""
        check_parameters(self)
        if self.n_candidates != "auto" and self.regularizers != "search":
            raise ValueError('n_candidates belongs to a search: pass regularizers="search"')
        if self.cv is None and self.regularizers == "search":
            raise ValueError("a search compares recipes on held-out rows: pass cv=5, not None")
        table = tables.as_table(x, self)
        self.__dict__.pop("ensemble_", None)
        validate_data(self, table, y, skip_check_array=True)
        tables.warn_of_numbers_as_text(table)
        self._columns = getattr(table, "columns", None)
        return table

    def _fit(self, table: Any, targets: np.ndarray) -> Self:
        check_consistent_length(table, targets)
        seed = int(check_random_state(self.random_state).randint(2**31))
        given = self._given()
        watched = self.early_stopping or any(
            part.needs_validation for part in given.get("regularizers", ())
        )
        if isinstance(self.cv, str):
            splits = usual_folds(targets, self.regularizers == "search", seed)
        else:
            splits = folds(self.cv, targets, self.validation_fraction if watched else 0, seed)
        rows = max((len(train) for train, _ in splits), default=len(targets))
        proposed = plans.propose(rows, targets.ndim == 1, self._count(table, rows), given)
        trainer = Trainer(table, targets, splits, seed, self.n_jobs, bool(self.verbose))
        self.ensemble_ = trainer.ensemble(
            [self._extended(plan, rows, targets) for plan in proposed]
        )
        best = self.ensemble_.members[0]
        self.regularizers_ = list(best.plan.regularizers)
        self.loss_curve_, self.n_iter_ = best.history["train_loss"], best.history.epochs
        return self

    def _count(self, table: Any, rows: int) -> int:
        if self.regularizers != "search":
            return len(plans.FOR_LABELS) if self.regularizers is None else 1
        if self.n_candidates != "auto":
            return int(self.n_candidates)
        return plans.usual_count(rows, Encoder(table, Style()).width)

    def _given(self) -> dict[str, Any]:
        """The settings of a plan that the parameters fix."""
        given = {
            name: value
            for name, value in self.get_params(deep=False).items()
            if name in plans.Plan._fields and not (isinstance(value, str) and value == "auto")
        }
        if self.regularizers in (None, "search"):
            del given["regularizers"]
        else:
            given["regularizers"] = tuple(flatten(self.regularizers))
        if "hidden_layer_sizes" in given:
            sizes = np.atleast_1d(self.hidden_layer_sizes).tolist()
            if not all(isinstance(size, int) and size > 0 for size in sizes):
                raise ValueError(f"hidden_layer_sizes must be whole numbers above 0, not {sizes}")
            given["hidden_layer_sizes"] = tuple(sizes)
        augments = any(isinstance(part, reg.Augment) for part in given.get("regularizers", ()))
        if not self.encode or (self.encode == "auto" and augments):
            given["style"] = None
        return given

    def _extended(self, plan: plans.Plan, rows: int, targets: np.ndarray) -> plans.Plan:
        """The plan, with the regularizers that scikit-learn's parameters stand for."""
        recipe = list(plan.regularizers)
        if self.alpha:
            # scikit-learn halves squared errors and sums over outputs, where MSELoss averages.
            scale = 1 if targets.ndim == 1 else 2 / targets.shape[1]
            recipe.append(reg.L2(scale * self.alpha / min(plan.batch_size, rows)))
        if self.early_stopping:
            recipe.append(reg.EarlyStopping(self.n_iter_no_change))
        return plan._replace(regularizers=tuple(recipe))

    def _outputs(self, x: Any) -> np.ndarray:
        check_is_fitted(self)
        table = tables.as_table(x, self)
        validate_data(self, table, skip_check_array=True, reset=False)
        columns = getattr(table, "columns", None)  # scikit-learn compares only names that are text
        if columns is not None and self._columns is not None and not columns.equals(self._columns):
            raise ValueError(
                f"X has the columns {list(columns)}, not {list(self._columns)}: reorder them"
            )
        return self.ensemble_(table)


class MLPClassifier(ClassifierMixin, _MLP):
    __doc__ = f"Regularized networks that give calibrated class probabilities.\n\n{_MLP.__doc__}"

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from a table and a label for each of its rows."""
        table = self._start(X, y)
        y = column_or_1d(y, warn=True)
        if None in (labels := tables.values(y)):
            raise ValueError(f"y is NaN or missing at row {labels.index(None)}: drop such rows")
        check_classification_targets(y)
        self.classes_, targets = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y holds only one class, {labels[0]!r}: a classifier needs two")
        return self._fit(table, targets)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The log of each class's probability, in the order of `classes_`."""
        return log_softmax(self._outputs(X), 1)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability, in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row."""
        likeliest = self._outputs(X).argmax(1)
        return self.classes_[likeliest]


class MLPRegressor(RegressorMixin, _MLP):
    __doc__ = f"Regularized networks that predict one number or several.\n\n{_MLP.__doc__}"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from a table and its targets, of shape (rows,) or (rows, outputs)."""
        table = self._start(X, y)
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y", estimator=self)
        self._mean, self._deviation = y.mean(0), y.std(0)
        targets = (y - self._mean) / np.where(self._deviation > 0, self._deviation, 1)
        return self._fit(table, targets.reshape(len(y), -1))

    def predict(self, X: Any) -> np.ndarray:
        """The predictions, shaped like the targets."""
        outputs = self._outputs(X)
        return outputs.reshape(len(outputs), *self._mean.shape) * self._deviation + self._mean
