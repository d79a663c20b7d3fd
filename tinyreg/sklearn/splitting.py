"""Folds that work for any table, however few its rows or rare its classes."""

import math
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from tinyreg.selection.splitting.copies import Split


def given_folds(cv: Any, table: Any, targets: np.ndarray) -> list[Split]:
    """The splits of a splitter or a list, as positions."""
    rows = np.arange(len(targets))
    try:
        splits = [(rows[train], rows[held]) for train, held in check_cv(cv).split(table, targets)]
    except ValueError as error:
        if "groups" not in str(error):
            raise
        advice = "fit takes no groups: pass cv=list(splitter.split(X, y, groups))"
        raise ValueError(advice) from error
    if not splits:
        raise ValueError("cv gave no splits: pass a list of them, not a spent iterator")
    return splits


def by_content(splits: list[Split], inputs: np.ndarray, targets: np.ndarray) -> list[Split]:
    """The same splits, with their rows in an order that does not depend on their places."""
    rows = np.ascontiguousarray(np.c_[inputs, targets], np.float32)
    ranks = rows.view(f"S{rows[0].nbytes}").ravel().argsort().argsort()
    return [(train[ranks[train].argsort()], held[ranks[held].argsort()]) for train, held in splits]


def usual_folds(targets: np.ndarray, searching: bool, seed: int) -> list[Split]:
    """Five folds, or ten for a search on a small table. Two of ten are enough for a long one."""
    if len(targets) > 10_000:
        return folds(10, targets, 0, seed)[:2]
    return folds(10 if searching and len(targets) <= 1000 else 5, targets, 0, seed)


def folds(cv: Any, targets: np.ndarray, fraction: float, seed: int) -> list[Split]:
    """So many folds, or if `cv` is None, one split that holds out `fraction` of the rows.

    Targets are labels, or a column for each output. If no row can be held out, there are no splits.
    """
    rows = np.arange(len(targets))
    order = np.random.default_rng(seed).permutation(rows)
    if targets.ndim == 1:
        # A network that never saw a class would veto it, so a class's only row is never held out.
        order = order[np.bincount(targets)[targets[order]] > 1]
    # Dealing the rows out in the order of their targets stratifies them.
    order = order[np.argsort(targets.reshape(len(rows), -1)[order, 0], kind="stable")]
    if cv is None:
        count = math.ceil(fraction * len(order))
        held_out = [order[((np.arange(count) + 0.5) * len(order) / max(count, 1)).astype(int)]]
    else:
        held_out = [order[fold::cv] for fold in range(cv)]
    return [(np.delete(rows, held), held) for held in held_out if 0 < len(held) < len(rows)]
