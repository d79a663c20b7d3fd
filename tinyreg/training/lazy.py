"""Tables whose rows are made one batch at a time."""

import abc
import dataclasses
from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg.kernels.tensor.lookups import take_rows


class LazyRows(abc.ABC):
    """A table that would be too large as an array. Indexing it gives lazy rows again."""

    shape: tuple[int, ...]

    @property
    @abc.abstractmethod
    def dtype(self) -> np.dtype: ...

    @abc.abstractmethod
    def take(self, rows: np.ndarray) -> np.ndarray:
        """These rows as a new array, in a way that can be replayed. The indices are trusted."""

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray | slice) -> "LazyRows":
        return Subset(self, np.ascontiguousarray(np.arange(len(self))[rows]))

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.take(np.arange(len(self))), dtype)


@dataclasses.dataclass(eq=False)
class Subset(LazyRows):
    """Some rows of a lazy table."""

    table: LazyRows
    rows: np.ndarray

    def __post_init__(self) -> None:
        self.shape = (len(self.rows), *self.table.shape[1:])

    @property
    def dtype(self) -> np.dtype:
        return self.table.dtype

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.table.take(gathered(np.asarray(self.rows), rows))


Table = np.ndarray | LazyRows


def gathered(table: Table, rows: np.ndarray) -> np.ndarray:
    """Some rows of a table as a new array, in a way that can be replayed."""
    if isinstance(table, LazyRows):
        return table.take(rows)
    out = tape.empty((len(rows), *table.shape[1:]), table.dtype)
    tape.run(take_rows, table, rows, out)
    return out
