"""One way to reach the rows and columns of frames, arrays and sparse matrices."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import check_array


class Column(NamedTuple):
    """A column's name or position, its cells, and whether its dtype declares categories."""

    name: Any
    cells: np.ndarray
    categorical: bool = False

    def distinct(self) -> tuple[list[Any], np.ndarray]:
        """The distinct cells, and each row's index among them."""
        times = self.cells.dtype.kind in "mM"
        cells = list(self.cells) if times else self.cells.tolist()
        try:
            seen = dict.fromkeys(cells)
        except TypeError:
            cells = [cell if isinstance(cell, Hashable) else repr(cell) for cell in cells]
            seen = dict.fromkeys(cells)
        indices = {cell: index for index, cell in enumerate(seen)}
        return list(seen), np.fromiter(map(indices.__getitem__, cells), np.intp, len(cells))


def as_table(x: Any, estimator: Any = None) -> Any:
    """A pandas or Polars frame as it is, and anything else as an array or a CSR matrix."""
    plain = type(x) is np.ndarray and x.dtype.kind in "biuf"
    if (plain or _is_frame(x)) and len(x.shape) == 2 and all(x.shape):
        return x
    if isinstance(x, np.ma.MaskedArray):
        x = np.array(x.tolist(), object)  # with None where it is masked
    elif isinstance(x, list | tuple) and np.asarray(x).dtype.kind == "U":
        x = np.array(x, object)  # or NaN and True would turn into words beside the text
    return check_array(
        x, accept_sparse="csr", dtype=None, ensure_all_finite=False, estimator=estimator
    )


def names(table: Any) -> list[Any] | None:
    """The names of a frame's columns, or None for any other table."""
    return list(table.columns) if _is_frame(table) else None


def take(table: Any, rows: Any) -> Any:
    """Some rows, by position."""
    return getattr(table, "iloc", table)[rows]


def column(table: Any, position: int) -> Column:
    """One column, with its cells as a NumPy array. Dates with a time zone are given in UTC."""
    if sparse.issparse(table):
        return Column(position, table[:, [position]].toarray().ravel())
    if not _is_frame(table):
        return Column(position, table[:, position])
    if not hasattr(table, "iloc"):
        series = table.to_series(position)
        cells = np.fromiter(series.to_list(), object) if series.dtype.is_nested() else series
        declared = type(series.dtype).__name__ in ("Categorical", "Enum")
        return Column(series.name, np.asarray(cells), declared)
    series = table.iloc[:, position]
    kind = series.dtype.kind
    if isinstance(series.dtype, np.dtype):
        cells = series.to_numpy()
    elif kind in "mM":
        cells = np.asarray(series, f"{kind}8[us]")
    elif kind in "biuf":
        cells = series.to_numpy(float, na_value=np.nan) if series.hasnans else series.to_numpy()
    else:
        cells = series.to_numpy(object)
    return Column(series.name, cells, series.dtype.name == "category")


def plain_numbers(table: Any) -> Any:
    """The table's own array or CSR matrix if all its dtypes are plain numbers, or else None."""
    if hasattr(table, "iloc"):
        dtypes = set(table.dtypes.tolist())
        plain = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)
        return table.to_numpy(np.result_type(*dtypes)) if plain else None
    if _is_frame(table):
        plain = all(dtype.is_float() or dtype.is_integer() for dtype in table.dtypes)
        return table.to_numpy() if plain else None
    return table if table.dtype.kind in "biuf" else None


def _is_frame(table: Any) -> bool:
    return hasattr(table, "iloc") or hasattr(table, "iter_rows")
