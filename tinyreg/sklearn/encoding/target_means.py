"""Describes each category that gets no flag by the mean target of its rows."""

from typing import Any

import numpy as np
from scipy import sparse

from tinyreg.sklearn.encoding.rules import MOST_FLAGS
from tinyreg.sklearn.reading.tables import column
from tinyreg.training.copies import Split

PRIOR_ROWS = 3  # a mean is pulled towards the overall one, as if by so many rows
MOST_OUTPUTS = 32  # of more classes or outputs, only their main directions are described


class TargetMeans:
    """Adds fields to a matrix: for each field of very many categories, one for each output.

    Categories with a flag get 0. With both, a network could work out a row's own target.
    """

    def __init__(self, matrix: Any, levels: np.ndarray, targets: np.ndarray) -> None:
        self.means = {
            field: _means(_codes(matrix, field), _as_numbers(targets), levels[field])
            for field in np.flatnonzero(levels > MOST_FLAGS).tolist()
        }

    @property
    def fields(self) -> np.ndarray:
        """The field behind each added one."""
        return np.array([field for field, means in self.means.items() for _ in means.T], int)

    def extend(self, matrix: Any) -> Any:
        """New rows, with the means of all training rows."""
        return _joined(matrix, [means[_codes(matrix, f)] for f, means in self.means.items()])

    def keep(self, fields: np.ndarray) -> None:
        """Adapt to matrices that have only the fields in a mask."""
        self.means = {int(fields[:f].sum()): m for f, m in self.means.items() if fields[f]}

    def extend_held_out(self, matrix: Any, targets: np.ndarray, splits: list[Split]) -> Any:
        """The training rows, each with the means from the last split that holds it out."""
        parts = []
        for field, means in self.means.items():
            codes, values = _codes(matrix, field), _as_numbers(targets)
            parts.append(part := np.zeros(values.shape))
            for train, held_out in splits:
                own = _means(codes[train], values[train], len(means) - 1)
                part[held_out] = own[codes[held_out]]
        return _joined(matrix, parts)


def _means(codes: np.ndarray, values: np.ndarray, levels: int) -> np.ndarray:
    """A row for each code, and a last one of zeros for the unknown code -1."""
    sums = np.zeros((levels + 1, values.shape[1]))
    np.add.at(sums, codes, values - values.mean(0))
    sums[:MOST_FLAGS] = sums[-1] = 0
    return sums / (np.bincount(codes % (levels + 1), minlength=levels + 1) + PRIOR_ROWS)[:, None]


def _as_numbers(targets: np.ndarray) -> np.ndarray:
    """The targets as a few columns. Labels become flags, of which two classes need only one."""
    if targets.ndim == 1:
        targets = np.eye(targets.max() + 1)[targets][:, int(targets.max() == 1) :]
    if targets.shape[1] > MOST_OUTPUTS:
        targets = targets @ np.linalg.eigh(np.cov(targets.T))[1][:, -MOST_OUTPUTS:]
    return targets


def _codes(matrix: Any, field: int) -> np.ndarray:
    return column(matrix, field).cells.astype(np.intp)


def _joined(matrix: Any, parts: list[np.ndarray]) -> Any:
    if not parts:
        return matrix
    if sparse.issparse(matrix):
        return sparse.hstack([matrix, *map(sparse.csr_array, parts)], "csr")
    return np.hstack([matrix, *parts])
