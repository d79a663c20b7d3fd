"""Splits of a table whose rows have weights."""

import numpy as np

from tinyreg.training.copies import Split
from tinyreg.training.weighting import Weights


def spread(weights: Weights, splits: list[Split]) -> list[Split]:
    """Splits of the table as splits of `weights.rows`. A row's copies stay on one side."""
    ends = weights.copies.cumsum()

    def copies_of(part: np.ndarray) -> np.ndarray:
        counts = weights.copies[part]
        return (ends[part] - counts.cumsum()).repeat(counts) + np.arange(counts.sum())

    spread = [(copies_of(train), copies_of(held_out)) for train, held_out in splits]
    if not all(len(part) for split in spread for part in split):
        raise ValueError("each split of cv needs rows on both sides whose weight is not zero")
    return spread


def by_content(splits: list[Split], inputs: np.ndarray, targets: np.ndarray) -> list[Split]:
    """The same splits, with their rows in an order that does not depend on their places."""
    rows = np.ascontiguousarray(np.c_[inputs, targets], np.float32)
    ranks = rows.view(f"S{rows[0].nbytes}").ravel().argsort().argsort()
    return [(train[ranks[train].argsort()], held[ranks[held].argsort()]) for train, held in splits]
