"""Sparse data, which is made dense one batch at a time."""

import dataclasses
import math
from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg.kernels.training.sparse_rows import expand_rows
from tinyreg.training.lazy import LazyRows


@dataclasses.dataclass(eq=False)
class SparseRows(LazyRows):
    """A matrix in compressed sparse row (CSR) form.

    Row `i` holds `values[starts[i]:starts[i + 1]]`, and the same slice of `columns` gives their
    columns in increasing order.
    """

    shape: tuple[int, ...]
    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, data: Any) -> "SparseRows | None":
        """A copy of a SciPy matrix or a sparse frame, or None if it is better taken as dense."""
        if hasattr(data, "columns") and hasattr(getattr(data, "sparse", None), "to_coo"):
            if {repr(dtype.fill_value) for dtype in data.dtypes} - {"0", "0.0", "False"}:
                return None
            data = data.sparse.to_coo()
        if not hasattr(data, "tocsr") or data.dtype.kind not in "biuf":
            return None
        rows, width = data.shape[0], math.prod(data.shape[1:])
        if rows == 0 or width < 2:
            return None
        matrix = (data if data.ndim == 2 else data.reshape(rows, width)).tocsr(copy=True)
        matrix.check_format()  # the kernel trusts the indices
        matrix.sum_duplicates()
        indices = (np.asarray(array, np.int64) for array in (matrix.indptr, matrix.indices))
        return cls(data.shape, next(indices), next(indices), matrix.data)

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    def take(self, rows: np.ndarray) -> np.ndarray:
        out = tape.empty((len(rows), math.prod(self.shape[1:])), self.dtype)
        tape.run(expand_rows, *map(np.asarray, (self.starts, self.columns, self.values)), rows, out)
        return tape.reshape(out, (len(rows), *self.shape[1:]))

    def position(self, entry: int) -> int:
        """Where one of `values` would be in the flattened dense array."""
        row = int(self.starts.searchsorted(entry, "right")) - 1
        return row * math.prod(self.shape[1:]) + int(self.columns[entry])
