"""What `MLPClassifier` and `MLPRegressor` share: their parameters, and the steps of `fit`."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from tinyreg import regularizers as reg
from tinyreg.regularizers.protocol import flatten
from tinyreg.selection.splitting.splitters import check_groups, dealt_splits
from tinyreg.sklearn import elimination, migrations, plans, portfolio, reading
from tinyreg.sklearn.encoding import Style, TableEncoder
from tinyreg.sklearn.objectives import Objective
from tinyreg.sklearn.parameters import check_parameters
from tinyreg.sklearn.preparation import Data, Prepared
from tinyreg.sklearn.scoring import HeldOutScorer
from tinyreg.sklearn.trainer import Trainer, Tried
from tinyreg.training.copies import Split
from tinyreg.training.weighting import Weights

# What `fit` learns, beside the attributes whose names end in an underscore.
_LEARNED = {"_names", "_schema", "_target_means", "_objective"}
_LEARNED |= {"_mean", "_deviation", "_floor", "_intervals"}  # by the regressor


@dataclasses.dataclass(eq=False, repr=False)
class BaseMLP(BaseEstimator):
    """Settings left at "auto" follow the size of the table, and a search may vary them.

    regularizers: a list; None to blend a few fixed recipes; or "search" to blend many.
    cv: a number of folds (usually 5) or a splitter. Each fold trains a network, and their
        outputs are averaged. None trains one network on all rows.
    n_candidates: how many recipes a search tries.
    encode: whether to turn columns into z-scores, bins and flags. False takes numbers as they
        are, and so does "auto" if the recipe has an `Augment`.
    scoring: a scorer or its name. The blend is moved towards recipes that it prefers.
    select_features: whether to drop the columns that do not help on held-out rows.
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
    scoring: Any = None
    select_features: bool = False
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

    _target_means = None
    __metadata_request__fit = {"groups": True}  # groups that went astray would leak silently

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = tags.input_tags.string = self.encode is not False
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "ensemble_")

    def __setstate__(self, state: dict[str, Any]) -> None:
        is_old = "ensemble_" in state and "_schema" not in state
        super().__setstate__(migrations.upgraded(state) if is_old else state)

    def get_support(self, indices: bool = False) -> np.ndarray:
        """A mask of the columns that predictions depend on, or with `indices` their positions."""
        check_is_fitted(self)
        used = np.unique(self._schema.sources)
        return used if indices else np.isin(np.arange(self.n_features_in_), used)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn from a table. If that fails or is interrupted, the estimator is left unfitted.

        A classifier takes a label for each row, or a column of 0 and 1 for each label. A regressor
        takes targets of shape (rows,) or (rows, outputs). Rows with the same value in `groups`,
        such as a patient's visits, are held out together.
        """
        self._forget()
        try:
            table, weights = self._start(X, y, sample_weight, groups)
            self._learn(table, y, weights, groups)
        except BaseException:
            self._forget()
            raise
        return self

    def _learn(self, table: Any, y: Any, weights: Weights, groups: Any) -> None:
        """Check and scale the targets, and pass them to `_fit` with their objective."""
        raise NotImplementedError

    def _forget(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_") or name in _LEARNED]:
            delattr(self, name)

    def _start(self, x: Any, y: Any, sample_weight: Any, groups: Any) -> tuple[Any, Weights]:
        """Check the parameters, and the arguments of `fit`."""
        check_parameters(self)
        table = reading.as_table(x, self)
        validate_data(self, x if hasattr(x, "columns") else table, y, skip_check_array=True)
        check_groups(groups, table.shape[0])
        self._names = reading.names(table)
        return table, Weights(sample_weight, table.shape[0])

    def _fit(
        self, data: Data, objective: Objective, class_weights: np.ndarray | None = None
    ) -> None:
        """`class_weights` has a factor for each row of the table."""
        self._objective, given, weights = objective, self._given(), data.weights
        ratios, unit = weights.ratios, weights.unit
        if class_weights is not None:
            ratios = class_weights[weights.rows] * (1 if ratios is None else ratios)
            ratios, unit = ratios / ratios.mean(), unit * ratios.mean()
        trainer, sources = self._trainer(data, given, ratios)
        rows = max((len(train) for train, _ in trainer.splits), default=len(trainer.targets))
        proposed = [self._extended(plan, rows, unit) for plan in self._plans(trainer, rows, given)]
        if not trainer.splits:
            ensemble = trainer.alone(proposed[0])
        else:
            if self.select_features and len(sources):
                trainer, tried = self._on_selected_columns(trainer, sources, proposed)
            else:
                tried = trainer.on_folds(proposed)
            scorer = HeldOutScorer(self, data, trainer.held_out) if self.scoring else None
            ensemble, outputs = trainer.blend(tried, scorer)
            if scorer:
                self.held_out_score_ = scorer.final(outputs)
            self._study_errors(trainer, outputs)
        self.ensemble_, best = ensemble, ensemble.members[0]
        self.regularizers_ = list(best.plan.regularizers)
        self.loss_curve_, self.n_iter_ = best.history["train_loss"], best.history.epochs

    def _study_errors(self, trainer: Trainer, outputs: np.ndarray) -> None:
        """Learn what else the estimator needs from the blend's outputs on the held-out rows."""

    def _trainer(
        self, data: Data, given: dict[str, Any], ratios: np.ndarray | None
    ) -> tuple[Trainer, np.ndarray]:
        """Read and split the table. Also gives the column behind each field of the matrix."""
        seed = int(check_random_state(self.random_state).randint(2**31))
        rows = Prepared(data, encode="style" not in given)
        splits = self._splits(rows, given, seed)
        if not splits and (self.scoring or self.select_features):
            raise ValueError(
                f"{'scoring' if self.scoring else 'select_features'} compares networks on held-out "
                "rows, but too few rows or groups are there to hold any out: a class needs two"
            )
        self._schema, self._target_means = rows.schema, rows.add_target_means(splits, seed)
        task = rows.matrix, rows.levels, rows.targets, self._objective, ratios, splits
        return Trainer(*task, seed, self.n_jobs, bool(self.verbose)), rows.sources

    def _splits(self, rows: Prepared, given: dict[str, Any], seed: int) -> list[Split]:
        """By default five folds, ten for a search on a small table, or two of ten on a long one."""

        def folds(strata: np.ndarray) -> list[Split]:
            if not isinstance(self.cv, str):
                return dealt_splits(self.cv, strata, self.validation_fraction, seed)
            if len(strata) > 10_000:
                return dealt_splits(10, strata, 0, seed)[:2]
            small_search = self.regularizers == "search" and rows.count <= 1000
            return dealt_splits(10 if small_search else 5, strata, 0, seed)

        if not isinstance(self.cv, str | int | np.integer | None):
            return rows.splits_of(self.cv)
        watched = any(part.needs_validation for part in given.get("regularizers", ()))
        if self.cv is None and not (watched or self.early_stopping):
            return []
        return rows.whole_splits(folds)

    def _plans(self, trainer: Trainer, rows: int, given: dict[str, Any]) -> list[plans.Plan]:
        classifies, count = self._objective.classifies, None
        if "regularizers" in given or not trainer.splits:
            return [portfolio.alone(rows, classifies, given)]
        if self.n_candidates != "auto":
            count = int(self.n_candidates)
        elif self.regularizers == "search":
            width = TableEncoder(trainer.matrix, trainer.levels, Style()).width
            count = portfolio.usual_count(rows, width)
        return portfolio.propose(rows, classifies, count, given)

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
        augments = [part for part in given.get("regularizers", ()) if isinstance(part, reg.Augment)]
        if self.select_features and any(part.shape for part in augments):
            raise ValueError("an Augment with a shape needs every column: drop select_features")
        if not self.encode or (self.encode == "auto" and augments):
            given["style"] = None
        return given

    def _extended(self, plan: plans.Plan, rows: int, unit: float) -> plans.Plan:
        """The plan, with the regularizers that scikit-learn's parameters stand for."""
        recipe = list(plan.regularizers)
        if self.alpha:
            strength = self._objective.alpha_scale * self.alpha / unit
            recipe.append(reg.L2(strength / min(plan.batch_size, rows)))
        if self.early_stopping:
            recipe.append(reg.EarlyStopping(self.n_iter_no_change))
        return plan._replace(regularizers=tuple(recipe))

    def _on_selected_columns(
        self, trainer: Trainer, sources: np.ndarray, proposed: list[plans.Plan]
    ) -> tuple[Trainer, list[Tried]]:
        """Drop columns from the schema, and train on the others."""
        columns, narrow, tried = elimination.train_on_best_columns(trainer, sources, proposed)
        if self._target_means:
            self._target_means.keep(np.isin(self._schema.sources, columns))
        self._schema = self._schema.without(np.setdiff1d(sources, columns))
        return narrow, tried

    def _matrix(self, x: Any) -> Any:
        """Check the argument of a prediction, and read it."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        table = reading.as_table(x, self)
        names = reading.names(table)
        # scikit-learn's check takes longer than a small prediction, so it runs only when in doubt.
        if names != self._names or table.shape[1] != self.n_features_in_:
            validate_data(self, table, skip_check_array=True, reset=False)
            if names and self._names:  # it compares only names that are text
                raise ValueError(f"X has the columns {names}, not {self._names}: reorder them")
        matrix = self._schema.read(table)
        return self._target_means.extend(matrix) if self._target_means else matrix

    def _outputs(self, x: Any) -> np.ndarray:
        matrix = self._matrix(x)
        return self.ensemble_(matrix)
