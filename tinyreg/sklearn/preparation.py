"""Reads and splits the arguments of `fit`, which gives what a `Trainer` needs."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tinyreg.selection.splitting.splitters import dealt_splits, given_splits, number_groups
from tinyreg.sklearn import reading, splitting
from tinyreg.sklearn.encoding import TargetMeans
from tinyreg.training.copies import Split
from tinyreg.training.weighting import Weights


class Data(NamedTuple):
    """The arguments of `fit` once they are checked, and `y` as the networks' `targets`."""

    table: Any
    y: np.ndarray
    targets: np.ndarray
    weights: Weights
    groups: Any


class Prepared:
    """A `matrix` and `targets` that hold each row as often as its weight counts it.

    `levels` and `sources` give each field's number of categories, and the column behind it.
    `count` is the number of rows that have weight.
    """

    def __init__(self, data: Data, encode: bool) -> None:
        table, targets, present = data.table, data.targets, data.weights.present
        if len(present) < len(targets):
            table, targets = reading.take(table, present), targets[present]
        schema = reading.Schema(table, targets, encode=encode)
        self.schema, self.levels, self.sources = schema, schema.levels, schema.sources
        self.matrix, self.targets = schema.read(table), targets
        self._data, self._unrepeated = data, (self.matrix, targets)
        self.count, self._copies = len(present), data.weights.copies[present]
        if len(data.weights.rows) > len(present):
            repeats = np.arange(len(present)).repeat(self._copies)
            self.matrix, self.targets = self.matrix[repeats], targets[repeats]

    def splits_of(self, cv: Any) -> list[Split]:
        """The splits of the user's splitter or list, which sees the table as it was passed."""
        table, y, targets, weights, groups = self._data
        more = () if groups is None else (groups,)
        splits = given_splits(cv, table, targets if y.ndim > 1 else y, *more)
        splits = splitting.spread(weights.copies, splitting.without_early_ones(splits))
        return splitting.in_order_of_content(splits, self.matrix, self.targets)

    def whole_splits(self, deal: Callable[[np.ndarray], list[Split]]) -> list[Split]:
        """The splits that `deal` makes of the groups, or of the rows with their copies."""
        splits = splitting.split_units(deal, self._unrepeated[1], self._units)
        return splitting.spread(self._copies, splits)

    def add_target_means(self, splits: list[Split], seed: int) -> TargetMeans | None:
        """Extend the matrix if a column has very many categories. No row sees its own target."""
        means = TargetMeans(self.matrix, self.levels, self.targets)
        if not means.means:
            return None
        # Rows that the splits never hold out take their means from folds of their own.
        folds = self.whole_splits(lambda strata: dealt_splits(5, strata, 0, seed))
        self.matrix = means.extend_held_out(self.matrix, self.targets, folds + splits)
        self.levels = np.r_[self.levels, 0 * means.fields]
        self.sources = np.r_[self.sources, self.sources[means.fields]]
        return means

    @functools.cached_property
    def _units(self) -> np.ndarray:
        groups, present = self._data.groups, self._data.weights.present
        codes = None if groups is None else number_groups(groups)[present]
        return splitting.units_of(*self._unrepeated, codes)
