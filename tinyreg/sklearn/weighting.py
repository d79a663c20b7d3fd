"""`sample_weight`, as copies of the rows or as their chances of being drawn."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from tinyreg.training.copies import Split

MANY_COPIES = 10  # whole numbers with such a mean are seldom counts, and would fill the memory


class Weights:
    """Whole numbers count copies of a row. Of other weights, only the ratios matter.

    `rows` are those to learn from, each as often as it counts. `ratios`, if any, has a weight for
    each of those, divided by their mean `unit`.
    """

    def __init__(self, sample_weight: Any, count: int) -> None:
        given = np.ones(count) if sample_weight is None else _checked(sample_weight, count)
        self.present = np.flatnonzero(given)
        weights = given[self.present]
        mean = float((weights / len(weights)).sum())
        counts = mean < MANY_COPIES and not (weights % 1).any()
        self.unit = 1.0 if counts else mean
        self.ratios = None if counts or not np.ptp(weights) else weights / mean
        self.copies = (given if counts else given > 0).astype(int)
        self.rows = np.arange(count).repeat(self.copies)

    def spread(self, splits: list[Split]) -> list[Split]:
        """Splits of the table as splits of `rows`. A row's copies stay on one side."""
        ends = self.copies.cumsum()

        def copies_of(part: np.ndarray) -> np.ndarray:
            counts = self.copies[part]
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


def _checked(sample_weight: Any, count: int) -> np.ndarray:
    if np.isscalar(sample_weight):
        sample_weight = np.full(count, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (count,):
        raise ValueError(f"sample_weight has the shape {weights.shape}, but there are {count} rows")
    if weights.min() < 0 or not weights.any():
        raise ValueError(
            "sample_weight must have no negative weight, and one above zero, "
            f"but runs from {weights.min():g} to {weights.max():g}"
        )
    return weights
