"""Turns a `cv` argument into splits: the user's own, or a number of folds."""

import contextlib
import math
from typing import Any

import numpy as np

from tinyreg._nested import leaves
from tinyreg.selection.splitting.periods import period_splits
from tinyreg.training.copies import Split, number_copies, originals, split_with_copies


def given_splits(cv: Any, x: Any, y: np.ndarray, *given: Any) -> list[Split]:
    """The splits of the user's splitter or list, as positions of rows.

    `given` holds the groups, if the caller has such an argument. If not, `split` need not take it.
    """
    from sklearn.model_selection import TimeSeriesSplit, check_cv  # slow to import

    rows, groups = np.arange(len(y)), given[0] if given else None
    if groups is not None and isinstance(cv, TimeSeriesSplit):
        return period_splits(cv, np.asarray(groups), number_groups(groups))
    splits = [(rows[train], rows[held]) for train, held in check_cv(cv).split(x, y, *given)]
    if not splits:
        raise ValueError("cv gave no splits: pass at least one split, and not a spent iterator")
    whole = rows if groups is None else number_groups(groups)
    if any(np.isin(whole[held], whole[train]).any() for train, held in splits):
        raise ValueError(
            "cv puts a row or a group on both sides of a split: give it splits that keep "
            "each group whole. If the groups are periods of time, TimeSeriesSplit does"
        )
    return splits


def dealt_splits(cv: int | None, targets: np.ndarray, fraction: float, seed: int) -> list[Split]:
    """`cv` stratified folds, or if it is None, one split that holds out `fraction` of the rows.

    Unlike scikit-learn's folds, these suit any table, however few its rows or rare its classes.
    Targets are labels, or a column for each output. If no row can be held out, there are no splits.
    """
    rows = np.arange(len(targets))
    order = np.random.default_rng(seed).permutation(rows)
    if targets.ndim == 1:
        # A class's only row is never held out: a network that missed it would rule the class out.
        order = order[np.bincount(targets)[targets[order]] > 1]
    # Dealing the rows out in the order of their targets stratifies them.
    order = order[np.argsort(targets.reshape(len(rows), -1)[order, 0], kind="stable")]
    if cv is None:
        count = math.ceil(fraction * len(order))
        held_out = [order[((np.arange(count) + 0.5) * len(order) / max(count, 1)).astype(int)]]
    else:
        held_out = [order[fold::cv] for fold in range(cv)]
    return [(np.delete(rows, held), held) for held in held_out if 0 < len(held) < len(rows)]


def shuffled_splits(
    count: Any, x: Any, y: Any, task: str | None, groups: Any, seed: int
) -> tuple[list[Split], np.ndarray]:
    """`count` of scikit-learn's folds, keeping copies and groups whole, and each row's unit."""

    def without_groups(targets: np.ndarray) -> list[Split]:
        folds = len(targets) if 1 < len(targets) < count <= len(y) else count
        return list(_splitter(folds, targets, task, False, seed).split(targets, targets))

    copies, y = number_copies(x, y), strata(y)
    if groups is None:
        return split_with_copies(without_groups, y, copies), copies
    units = joined_groups(number_groups(groups), copies, count)
    # If the groups stayed apart, copies of held-out rows do not train.
    pairs = _splitter(count, y, task, True, seed).split(y, y, units)
    return [(a[~np.isin(copies[a], copies[b])], b) for a, b in pairs], units


def strata(y: Any) -> np.ndarray:
    """The target to stratify by: the first that could be class labels, or else the first."""
    return next(filter(_could_be_labels, leaves(y)), leaves(y)[0])


def _could_be_labels(y: np.ndarray) -> bool:
    return y.size == len(y) and bool((y % 1 == 0).all())


def check_groups(groups: Any, rows: int) -> None:
    """Raise unless there are no groups, or one for each row."""
    if groups is not None and np.shape(groups) != (rows,):
        raise ValueError(f"groups has the shape {np.shape(groups)}, but there are {rows} rows")


def number_groups(groups: Any) -> np.ndarray:
    """A number for each row's group, in the order of the sorted labels."""
    labels = np.asarray(groups)
    with contextlib.suppress(TypeError):  # None or NA among the labels
        if (labels == labels).all():
            return np.unique(labels, return_inverse=True)[1]
    raise ValueError("groups has missing or mixed labels: give every row a number, or a string")


def joined_groups(groups: np.ndarray, copies: np.ndarray, folds: int) -> np.ndarray:
    """The groups, with those that share a copy of a row made one, unless that leaves too few."""
    from scipy.sparse import coo_matrix, csgraph  # slow to import

    ends, size = (groups, groups[originals(copies)[copies]]), groups.max() + 1
    links = coo_matrix((np.ones(len(groups)), ends), (size, size))
    count, numbers = csgraph.connected_components(links, directed=False)
    joined = numbers[groups]
    return joined if count >= folds and np.bincount(joined).max() <= len(groups) / 2 else groups


def _splitter(count: Any, y: np.ndarray, task: str | None, grouped: bool, seed: int) -> Any:
    from sklearn import model_selection as splitters  # slow to import

    labelled = task != "regression" and _could_be_labels(y)
    if labelled and np.unique(y, return_counts=True)[1].max() >= count:
        kind = splitters.StratifiedGroupKFold if grouped else splitters.StratifiedKFold
    else:
        kind = splitters.GroupKFold if grouped else splitters.KFold
    return kind(count, shuffle=True, random_state=seed % 2**32)
