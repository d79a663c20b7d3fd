"""`sample_weight`, as copies of the rows or as their chances of being drawn.

No loss or regularizer sees a weight, so each treats weighted rows exactly as it treats copies.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tinyreg.kernels.tensor.random import permutation
from tinyreg.ops.random import streams
from tinyreg.ops.random.tensors import rand
from tinyreg.training.batches import Rows, Stream
from tinyreg.utils.data import DataLoader, Sampler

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


class WeightedOrder(Sampler[int]):
    """An epoch's rows, each as often as its weight says."""

    def __init__(self, weights: Weights, shuffle: bool, fixed: bool) -> None:
        """With `fixed`, every epoch has the same rows, as scoring needs."""
        self.rows, self.ratios, self.shuffle = weights.rows, weights.ratios, shuffle
        if self.ratios is None:
            return
        multiples = self.ratios / max(self.ratios.min(), 1 / MANY_COPIES)
        if np.allclose(multiples, multiples.round(), rtol=1e-6, atol=0):  # such as 0.25 and 0.75
            self.rows, self.ratios = self.rows.repeat(multiples.round().astype(int)), None
        elif fixed:
            self.rows, self.ratios = in_proportion(self.rows, self.ratios), None

    def draw_order(self) -> np.ndarray:
        rows = self.rows
        if self.ratios is not None:
            # Systematic resampling: each row comes its expected number of times, rounded up or
            # down. The order is random, so that no two rows always come together.
            order = _permutation(len(rows))
            ends = np.r_[0, self.ratios[order].cumsum()] + rand(()).item()
            ends = np.minimum(ends.astype(int), len(rows))
            ends[-1] = len(rows)
            rows = np.sort(rows[order].repeat(np.diff(ends)))
        return rows[_permutation(len(rows))] if self.shuffle else rows

    def __iter__(self) -> Iterator[int]:
        return iter(self.draw_order().tolist())

    def __len__(self) -> int:
        return len(self.rows)


def weigh(batches: Rows | Stream, order: WeightedOrder, generator: streams.Generator) -> None:
    """Make the batches of a pair or a data set follow `order`."""
    if isinstance(batches, Rows):
        batches.follow(order.draw_order, generator, first=order.rows)
    else:
        loader: Any = batches.batches
        batches.batches = DataLoader(loader.dataset, loader.batch_size, sampler=order)


def in_proportion(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The rows, repeated in proportion to their weights: about twice for the mean weight."""
    ends = np.round(2 * len(rows) * weights.cumsum() / weights.sum()).astype(int)
    return rows.repeat(np.diff(ends, prepend=0))


def _permutation(count: int) -> np.ndarray:
    order = np.empty(count, np.int64)
    permutation(streams.current.generator.state, order)
    return order


def _checked(sample_weight: Any, count: int) -> np.ndarray:
    from sklearn.utils import check_array  # slow to import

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
