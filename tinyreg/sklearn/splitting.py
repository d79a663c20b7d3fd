"""Folds that work for any table, however few its rows or rare its classes."""

import math
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

Split = tuple[np.ndarray, np.ndarray]  # rows to train on, and rows held out


def usual_folds(targets: np.ndarray, searching: bool, seed: int) -> list[Split]:
    """Five folds, or ten for a search on a small table. Two of ten are enough for a long one."""
    if len(targets) > 10_000:
        return folds(10, targets, 0, seed)[:2]
    return folds(10 if searching and len(targets) <= 1000 else 5, targets, 0, seed)


def folds(cv: Any, targets: np.ndarray, fraction: float, seed: int) -> list[Split]:
    """The splits that `cv` asks for, or if it is None, one that holds out `fraction` of the rows.

    Targets are labels, or a column for each output. If no row can be held out, there are no splits.
    """
    rows = np.arange(len(targets))
    if cv is not None and not isinstance(cv, Integral):
        if "Group" in type(cv).__name__:
            raise ValueError("fit takes no groups: pass cv=list(splitter.split(X, y, groups))")
        if not (splits := list(check_cv(cv).split(rows[:, None], targets))):
            raise ValueError("cv gave no splits: pass a list of them, not a spent iterator")
        return splits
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
        held_out = [order[fold :: int(cv)] for fold in range(int(cv))]
    return [(np.delete(rows, held), held) for held in held_out if 0 < len(held) < len(rows)]
