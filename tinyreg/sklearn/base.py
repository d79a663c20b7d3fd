"""What `MLPClassifier` and `MLPRegressor` share: their parameters, and the steps of `fit`."""

import copy
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from tinyreg import regularizers as reg
from tinyreg.regularizers.protocol import flatten
from tinyreg.selection.splitting.splitters import dealt_splits, given_splits, number_groups
from tinyreg.sklearn import elimination, migrations, plans, portfolio, reading, splitting
from tinyreg.sklearn.encoding import Style, TableEncoder, TargetMeans
from tinyreg.sklearn.objectives import Objective
from tinyreg.sklearn.parameters import check_parameters
from tinyreg.sklearn.trainer import Scorer, Trainer, Tried
from tinyreg.training.copies import Split
from tinyreg.training.weighting import Weights, in_proportion


class Data(NamedTuple):
    """The arguments of `fit` once they are checked, and `y` as the networks' `targets`."""

    table: Any
    y: np.ndarray
    targets: np.ndarray
    weights: Weights
    groups: Any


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

    def _start(self, x: Any, y: Any, sample_weight: Any, groups: Any) -> tuple[Any, Weights]:
        """Check the arguments of `fit`, and forget any earlier fit."""
        check_parameters(self)
        table = reading.as_table(x, self)
        for name in ("ensemble_", "held_out_score_", "_target_means", "_intervals"):
            self.__dict__.pop(name, None)
        validate_data(self, x if hasattr(x, "columns") else table, y, skip_check_array=True)
        if groups is not None and np.shape(groups) != table.shape[:1]:
            raise ValueError(
                f"groups has the shape {np.shape(groups)}, but there are {table.shape[0]} rows"
            )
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
            scorer = self._scorer(data, trainer.held_out) if self.scoring else None
            ensemble, outputs = trainer.blend(tried, scorer)
            if scorer:
                self.held_out_score_ = scorer(outputs)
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
        table, y, targets, weights, groups = data
        seed = int(check_random_state(self.random_state).randint(2**31))
        codes = None if groups is None else number_groups(groups)[weights.present]
        if len(weights.present) < len(targets):
            table, targets = reading.take(table, weights.present), targets[weights.present]
        self._schema = schema = reading.Schema(table, targets, encode="style" not in given)
        matrix, levels, sources = schema.read(table), schema.levels, schema.sources
        units = functools.cache(functools.partial(splitting.units_of, matrix, targets, codes))
        if own_splits := not isinstance(self.cv, str | int | np.integer | None):
            more = () if groups is None else (groups,)
            splits = given_splits(self.cv, data.table, data.targets if y.ndim > 1 else y, *more)
            splits = splitting.spread(weights.copies, splitting.without_early_ones(splits))
        else:
            splits = self._splits(targets, units, given, seed)
            splits = splitting.spread(weights.copies[weights.present], splits)
        repeats = np.searchsorted(weights.present, weights.rows)
        if len(repeats) > len(targets):
            matrix, targets = matrix[repeats], targets[repeats]
        if own_splits:
            splits = splitting.in_order_of_content(splits, matrix, targets)
        if (means := TargetMeans(matrix, levels, targets)).means:
            # Rows that the splits never hold out take their means from folds of their own.
            folds = splitting.split_units(
                lambda strata: dealt_splits(5, strata, 0, seed), targets, units()[repeats]
            )
            matrix = means.extend_held_out(matrix, targets, folds + splits)
            levels, sources = np.r_[levels, 0 * means.fields], np.r_[sources, sources[means.fields]]
            self._target_means = means
        settings = ratios, splits, seed, self.n_jobs, bool(self.verbose)
        return Trainer(matrix, levels, targets, self._objective, *settings), sources

    def _splits(
        self, targets: np.ndarray, units: Any, given: dict[str, Any], seed: int
    ) -> list[Split]:
        """By default five folds, ten for a search on a small table, or two of ten on a long one."""

        def folds(strata: np.ndarray) -> list[Split]:
            if not isinstance(self.cv, str):
                return dealt_splits(self.cv, strata, self.validation_fraction, seed)
            if len(strata) > 10_000:
                return dealt_splits(10, strata, 0, seed)[:2]
            small_search = self.regularizers == "search" and len(targets) <= 1000
            return dealt_splits(10 if small_search else 5, strata, 0, seed)

        watched = any(part.needs_validation for part in given.get("regularizers", ()))
        if self.cv is None and not (watched or self.early_stopping):
            return []
        return splitting.split_units(folds, targets, units())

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
        augments = any(isinstance(part, reg.Augment) for part in given.get("regularizers", ()))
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

    def _scorer(self, data: Data, held_out: np.ndarray) -> Scorer:
        """`scoring`, which asks a copy of this estimator that has its outputs ready."""
        places, ratios = np.arange(len(held_out)), data.weights.ratios
        places = places if ratios is None else in_proportion(places, ratios[held_out])
        rows = data.weights.rows[held_out[places]]
        table, stand_in = reading.take(data.table, rows), copy.copy(self)
        stand_in._matrix = lambda x: x  # type: ignore[method-assign]

        def score(outputs: np.ndarray) -> float:
            stand_in.ensemble_ = lambda matrix: outputs[places]  # type: ignore[assignment]
            return float(get_scorer(self.scoring)(stand_in, table, data.y[rows]))

        return score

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
