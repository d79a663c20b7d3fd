"""`MLPClassifier` and `MLPRegressor`."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from tinyreg import regularizers as reg
from tinyreg.autograd.graph import wrap
from tinyreg.regularizers.protocol import flatten
from tinyreg.selection.splitting.splitters import dealt_splits, given_splits
from tinyreg.sklearn import plans, tables
from tinyreg.sklearn.columns import Style
from tinyreg.sklearn.encoding import Encoder
from tinyreg.sklearn.ensemble import Trainer
from tinyreg.sklearn.parameters import check_parameters
from tinyreg.sklearn.weighting import by_content, spread
from tinyreg.training.copies import Split, number_copies, split_with_copies
from tinyreg.training.weighting import Weights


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

    def _start(self, x: Any, y: Any, sample_weight: Any) -> tuple[Any, Weights]:
        """Check the arguments of `fit`, and forget any earlier fit."""
        check_parameters(self)
        if self.n_candidates != "auto" and self.regularizers != "search":
            raise ValueError('n_candidates belongs to a search: pass regularizers="search"')
        if self.cv is None and self.regularizers == "search":
            raise ValueError("a search compares recipes on held-out rows: pass cv=5, not None")
        table = tables.as_table(x, self)
        self.__dict__.pop("ensemble_", None)
        validate_data(self, x if hasattr(x, "columns") else table, y, skip_check_array=True)
        tables.warn_of_numbers_as_text(table)
        self._columns = getattr(table, "columns", None)
        return table, Weights(sample_weight, table.shape[0])

    def _fit(self, table: Any, targets: np.ndarray, outputs: int, weights: Weights) -> Self:
        seed = int(check_random_state(self.random_state).randint(2**31))
        given = self._given()
        splits = spread(weights, self._splits(table, targets, weights.present, given, seed))
        if (weights.copies != 1).any():
            table, targets = tables.take(table, weights.rows), targets[weights.rows]
        if not isinstance(self.cv, str | int | np.integer | None):
            # Then a weight of 2 is the same as a second copy, wherever that stands in the table.
            splits = by_content(splits, Encoder(table, Style(bins=0))(table), targets)
        rows = max((len(train) for train, _ in splits), default=len(targets))
        proposed = plans.propose(rows, targets.ndim == 1, self._count(table, rows), given)
        trainer = Trainer(
            table, targets, outputs, weights.ratios, splits, seed, self.n_jobs, bool(self.verbose)
        )
        self.ensemble_ = trainer.ensemble(
            [self._extended(plan, rows, targets, weights.unit) for plan in proposed]
        )
        best = self.ensemble_.members[0]
        self.regularizers_ = list(best.plan.regularizers)
        self.loss_curve_, self.n_iter_ = best.history["train_loss"], best.history.epochs
        return self

    def _splits(
        self, table: Any, targets: np.ndarray, rows: np.ndarray, given: dict[str, Any], seed: int
    ) -> list[Split]:
        """The user's splits of the table, or else folds of some of its `rows`."""
        recipe = given.get("regularizers", ())
        watched = self.early_stopping or any(part.needs_validation for part in recipe)
        if self.cv is None and not watched:
            return []
        if not isinstance(self.cv, str | int | np.integer | None):
            try:
                return given_splits(self.cv, table, targets)
            except ValueError as error:
                if "groups" not in str(error):
                    raise
                advice = "fit takes no groups: pass cv=list(splitter.split(X, y, groups))"
                raise ValueError(advice) from error
        copies = number_copies(tables.as_numbers(tables.take(table, rows)), targets[rows])
        folds = split_with_copies(lambda y: self._folds(y, seed), targets[rows], copies)
        return [(rows[train], rows[held_out]) for train, held_out in folds]

    def _folds(self, targets: np.ndarray, seed: int) -> list[Split]:
        """By default five folds, ten for a search on a small table, or two of ten on a long one."""
        if not isinstance(self.cv, str):
            return dealt_splits(self.cv, targets, self.validation_fraction, seed)
        if len(targets) > 10_000:
            return dealt_splits(10, targets, 0, seed)[:2]
        small_search = self.regularizers == "search" and len(targets) <= 1000
        return dealt_splits(10 if small_search else 5, targets, 0, seed)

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
            for name, value in vars(self).items()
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

    def _extended(
        self, plan: plans.Plan, rows: int, targets: np.ndarray, unit: float
    ) -> plans.Plan:
        """The plan, with the regularizers that scikit-learn's parameters stand for."""
        recipe = list(plan.regularizers)
        if self.alpha:
            # scikit-learn halves squared errors and sums over outputs, where MSELoss averages.
            scale = 1 if targets.ndim == 1 else 2 / targets.shape[1]
            recipe.append(reg.L2(scale * self.alpha / unit / min(plan.batch_size, rows)))
        if self.early_stopping:
            recipe.append(reg.EarlyStopping(self.n_iter_no_change))
        return plan._replace(regularizers=tuple(recipe))

    def _outputs(self, x: Any) -> np.ndarray:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        table = tables.as_table(x, self)
        # scikit-learn's check takes longer than a small prediction, so it runs only when in doubt.
        columns = getattr(table, "columns", None)
        if columns is not None and self._columns is not None:
            if not columns.equals(self._columns):
                validate_data(self, table, skip_check_array=True, reset=False)
                # It compares only names that are text.
                raise ValueError(
                    f"X has the columns {list(columns)}, not {list(self._columns)}: reorder them"
                )
        elif hasattr(x, "columns"):
            validate_data(self, x, skip_check_array=True, reset=False)
        elif hasattr(self, "feature_names_in_") or table.shape[1] != self.n_features_in_:
            validate_data(self, table, skip_check_array=True, reset=False)
        return self.ensemble_(table)


class MLPClassifier(ClassifierMixin, _MLP):
    __doc__ = f"Regularized networks that give calibrated class probabilities.\n\n{_MLP.__doc__}"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from a table, with a label and perhaps a weight for each of its rows."""
        table, weights = self._start(X, y, sample_weight)
        y = column_or_1d(y, warn=True)
        check_consistent_length(table, y)
        if y.dtype.kind not in "biuU" and None in (labels := tables.values(y)):
            raise ValueError(f"y is NaN or missing at row {labels.index(None)}: drop such rows")
        check_classification_targets(y)
        self.classes_, targets = np.unique(y, return_inverse=True)
        if not np.ptp(targets[weights.present]):
            label = y[weights.present].tolist()[0]
            raise ValueError(f"y gives weight to only one class, {label!r}: a classifier needs two")
        return self._fit(table, targets, len(self.classes_), weights)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The log of each class's probability, in the order of `classes_`."""
        return wrap(self._outputs(X)).log_softmax(1).numpy()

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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from a table, targets of shape (rows,) or (rows, outputs), and perhaps weights."""
        table, weights = self._start(X, y, sample_weight)
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y", estimator=self)
        check_consistent_length(table, y)
        known = y[weights.rows]
        unit = np.ldexp(1.0, np.frexp(np.abs(known).max(0))[1] - 1)  # so that no square overflows
        self._mean, self._deviation = (known / unit).mean(0) * unit, (known / unit).std(0) * unit
        targets = (y - self._mean) / np.where(self._deviation > 0, self._deviation, 1)
        return self._fit(table, targets.reshape(len(y), -1), y[0].size, weights)

    def predict(self, X: Any) -> np.ndarray:
        """The predictions, shaped like the targets."""
        outputs = self._outputs(X)
        return outputs.reshape(len(outputs), *self._mean.shape) * self._deviation + self._mean
