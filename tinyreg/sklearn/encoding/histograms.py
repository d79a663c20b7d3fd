"""Statistics of a matrix's fields, taken from their distinct values and the counts of those.

So they depend neither on the order of the rows, nor on dense or sparse storage.
"""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

CELLS = 2**18  # at once, so that the temporaries stay small
WILD_SHARE = 0.1  # at most this share of a field's cells, at each end, can be outliers ("wild")
WILD_GAP = 4  # the gap before an outlier is at least this many times the range of the other cells


class Histograms:
    """The known values of some fields, each distinct one once, in order of field and value.

    `owners` gives the field of each value, and `gaps` each field's number of missing cells.
    """

    def __init__(
        self, owners: np.ndarray, values: np.ndarray, counts: np.ndarray, gaps: np.ndarray
    ) -> None:
        self.owners, self.values, self.counts, self.gaps = owners, values, counts, gaps
        self.starts = owners.searchsorted(np.arange(len(gaps) + 1))
        self.distinct = np.diff(self.starts)
        self.lowest, self.highest = values[self.starts[:-1]], values[self.starts[1:] - 1]
        self.known = self.reduce(np.add, counts)
        self.unusual = self.known - self.reduce(np.maximum, counts)  # cells other than the mode
        # A power of two near the largest magnitude. In such units no square overflows.
        self.unit = np.ldexp(1.0, np.frexp(np.maximum(-self.lowest, self.highest))[1] - 1)

    def reduce(self, ufunc: np.ufunc, terms: np.ndarray) -> np.ndarray:
        """Combine a term for each value into a result for each field."""
        return ufunc.reduceat(terms, self.starts[:-1])

    def at(self, ranks: np.ndarray) -> np.ndarray:
        """The cells at these places in each field's sorted order. The last axis is the field."""
        return self.values[self._place(ranks)]

    def quantiles(self, shares: np.ndarray) -> np.ndarray:
        """A row for each share, in units."""
        ranks = shares[:, None] * (self.known - 1)
        below, above = (self.at(way(ranks).astype(int)) / self.unit for way in (np.floor, np.ceil))
        return below + (above - below) * (ranks % 1)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The means and the standard deviations, in units."""
        values = self.values / self.unit[self.owners]
        mean = self.reduce(np.add, values * self.counts) / self.known
        squares = (values - mean[self.owners]) ** 2 * self.counts
        return mean, np.sqrt(self.reduce(np.add, squares) / self.known)

    def without_wild_cells(self, candidates: np.ndarray) -> "Histograms":
        """Drop the few cells, such as typing errors and -9999, that a wide gap parts from the rest.

        A long tail has no such gap, and stays. Only the fields in the mask `candidates` change.
        """
        most = candidates * np.minimum(WILD_SHARE * self.known, self.unusual / 2).astype(int)
        first, last = self._place(np.array([most, self.known - 1 - most]))
        values = self.values / (4 * WILD_GAP)  # so that nothing overflows
        steps = np.diff(values, prepend=values[0])
        # Only gaps that are wide compared with the central range can lead to outliers.
        wide = np.flatnonzero(steps > (WILD_GAP * (values[last] - values[first]))[self.owners])
        if not len(wide := wide[wide > self.starts[self.owners[wide]]]):
            return self
        owners, low, high = self.owners[wide], self.starts[:-1].copy(), self.starts[1:].copy()
        first, last = first[owners], last[owners]
        rest = np.where(wide > last, values[wide - 1] - values[first], values[last] - values[wide])
        parts = (rest > 0) & (steps[wide] > WILD_GAP * rest)
        np.maximum.at(low, owners[parts & (wide <= first)], wide[parts & (wide <= first)])
        np.minimum.at(high, owners[parts & (wide > last)], wide[parts & (wide > last)])
        places = np.arange(len(values))
        tame = (low[self.owners] <= places) & (places < high[self.owners])
        return Histograms(self.owners[tame], self.values[tame], self.counts[tame], self.gaps)

    def _place(self, ranks: np.ndarray) -> np.ndarray:
        return self._ends.searchsorted(ranks + (self.known.cumsum() - self.known), "right")

    @functools.cached_property
    def _ends(self) -> np.ndarray:
        return self.counts.cumsum()


def histograms(matrix: Any, rows: np.ndarray | None) -> Iterator[tuple[slice, Histograms]]:
    """The histograms of some rows, or of all, for a few fields at a time."""
    count, width = matrix.shape[0] if rows is None else len(rows), matrix.shape[1]
    if is_sparse := sparse.issparse(matrix):
        matrix = (matrix if rows is None else matrix[rows]).tocsc(copy=True)
        matrix.sum_duplicates()
    step = max(CELLS // (matrix.nnz // width + 1 if is_sparse else count), 1) if width else 1
    for start in range(0, width, step):
        fields = slice(start, start + step)
        if is_sparse:
            yield fields, _of_sparse(matrix[:, fields])
        else:
            yield fields, _of_dense(matrix[slice(None) if rows is None else rows, fields])


def _of_dense(block: np.ndarray) -> Histograms:
    cells = np.array(block.T, float, order="C")
    cells.sort()
    cells[np.isnan(cells[:, 0])] = 0  # a field without any known value counts as constant
    new = np.ones(cells.shape, bool)
    np.not_equal(cells[:, 1:], cells[:, :-1], out=new[:, 1:])
    firsts = np.flatnonzero(new)
    counts = np.diff(firsts, append=cells.size)
    return _known(firsts // len(block), cells.ravel()[firsts], counts, len(cells))


def _of_sparse(block: Any) -> Histograms:
    (rows, width), stored = block.shape, np.diff(block.indptr)
    with_zeros = np.flatnonzero(stored < rows)
    owners = np.r_[np.arange(width).repeat(stored), with_zeros]
    cells = np.r_[block.data.astype(float), np.zeros(len(with_zeros))]
    counts = np.r_[np.ones(block.nnz, int), rows - stored[with_zeros]]
    cells[(np.bincount(owners, counts * np.isnan(cells)) == rows)[owners]] = 0
    order = np.lexsort((cells, owners))
    owners, cells = owners[order], cells[order]
    firsts = np.flatnonzero(np.r_[True, (owners[1:] != owners[:-1]) | (cells[1:] != cells[:-1])])
    return _known(owners[firsts], cells[firsts], np.add.reduceat(counts[order], firsts), width)


def _known(owners: np.ndarray, values: np.ndarray, counts: np.ndarray, width: int) -> Histograms:
    missing = np.isnan(values)  # NaN differs from itself, so each has a count of one
    gaps = np.bincount(owners[missing], minlength=width)
    known = ~missing if gaps.any() else slice(None)
    return Histograms(owners[known], values[known], counts[known], gaps)
