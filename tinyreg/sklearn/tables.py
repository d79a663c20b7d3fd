"""Reads a data frame, an array or a sparse matrix."""

import datetime
import math
import re
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

BLOCK = 2**18  # inputs at once: encoded rows are many times wider than those of the table
_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?\s*", re.IGNORECASE)


def as_table(x: Any, estimator: Any) -> Any:
    """A pandas frame as it is, and anything else as an array or a matrix of sparse rows."""
    plain = type(x) is np.ndarray and x.dtype.kind in "biuf"
    if (plain or hasattr(x, "iloc")) and x.ndim == 2 and all(x.shape):
        return x
    if isinstance(x, np.ma.MaskedArray):
        x = np.array(x.tolist(), object)  # with None where it is masked
    elif hasattr(x, "iter_rows") and not all(dtype.is_numeric() for dtype in x.dtypes):
        x = np.array(x.rows(), object)  # Polars makes no array of dates or text beside numbers
    elif isinstance(x, list | tuple) and np.asarray(x).dtype.kind == "U":
        x = np.array(x, object)  # or NaN and True would turn into words beside the text
    return check_array(
        x, accept_sparse="csr", dtype=None, ensure_all_finite=False, estimator=estimator
    )


def columns(table: Any) -> Iterator[tuple[Any, Any]]:
    """Each column with its name or number."""
    if hasattr(table, "iloc"):
        yield from table.items()
    elif sparse.issparse(table):
        yield from enumerate(row.toarray().ravel() for row in table.T.tocsr())
    else:
        yield from enumerate(table.T)


def column(block: Any, position: int) -> tuple[Any, Any]:
    """One column of a frame or an array, with its name or number."""
    if hasattr(block, "iloc"):
        return block.columns[position], block.iloc[:, position]
    return position, block[:, position]


def take(table: Any, rows: Any) -> Any:
    """Some rows, by position."""
    return getattr(table, "iloc", table)[rows]


def blocks(table: Any, width: int) -> Iterator[tuple[slice, Any]]:
    """The table as frames or dense arrays of a few rows, if each will give `width` inputs."""
    size = min(max(BLOCK // max(width, table.shape[1]), 64), 2048)
    for start in range(0, table.shape[0], size):
        rows = slice(start, start + size)
        block = table if table.shape[0] <= size else take(table, rows)
        yield rows, block.toarray() if sparse.issparse(block) else block


def holds_text(column: Any) -> bool:
    """Whether a column holds categories. An array may spell its numbers out; a frame does not."""
    if column.dtype.name == "category":
        return True
    if column.dtype.kind in "biufcmM":
        return False
    if hasattr(column, "iloc") and any(isinstance(value, str) for value in column):
        return True
    try:
        _floats(column)
    except (TypeError, ValueError):
        return True
    return False


def warn_of_numbers_as_text(table: Any) -> None:
    """One "?" in a file makes text of a whole column, whose values then lose their order."""
    for name, column in () if _all_numeric(table) else columns(table):
        if column.dtype.name != "category" and holds_text(column):
            distinct = {value for value in values(column) if isinstance(value, str | float | int)}
            words = sorted(str(value) for value in distinct if not _NUMBER.fullmatch(str(value)))
            if len(distinct) > 20 and len(words) < len(distinct) / 10:
                warnings.warn(
                    f"column {name!r} is read as categories, though it is mostly numbers"
                    + f", with {words}" * bool(words)
                    + ': use pandas.to_numeric(errors="coerce"), or .astype("category")',
                    stacklevel=4,
                )


def values(column: Any) -> list[Any]:
    """A column as a list, with None for whatever marks a missing value."""
    return [None if _is_missing(value) else value for value in column.tolist()]


def as_numbers(table: Any) -> np.ndarray:
    """A number for each cell, which is the same for equal cells of a column."""
    if _all_numeric(table):
        return table.toarray() if sparse.issparse(table) else np.asarray(table)
    return np.column_stack(
        [_codes(cells) if holds_text(cells) else numbers(cells, n) for n, cells in columns(table)]
    )


def _codes(column: Any) -> np.ndarray:
    """Whole numbers for categories. Sentences get fractions: like measurements, they are unique."""
    codes: dict[str, float] = {}
    texts = map(str, values(column))
    return np.array([codes.setdefault(t, len(codes) + 0.5 * (t.count(" ") > 2)) for t in texts])


def all_numbers(block: Any, positions: list[int], first_row: int) -> np.ndarray:
    """A row of `numbers` for each of some columns."""
    if _all_numeric(block):
        floats = np.asarray(block, float).T[positions]
        if not np.isinf(floats).any():
            return floats
    floats = np.empty((len(positions), len(block)))
    for row, (name, cells) in enumerate(column(block, position) for position in positions):
        floats[row] = numbers(cells, name, first_row)
    return floats


def numbers(column: Any, name: Any, first_row: int = 0) -> np.ndarray:
    """A column as floats, with NaN for a missing value. Times count in seconds."""
    kind = column.dtype.kind
    if kind in "mM":
        times = np.asarray(column, f"{kind}8[us]")
        return np.where(np.isnat(times), np.nan, times.view(np.int64) / 1e6)
    if kind == "c":
        raise ValueError(f"column {name!r} is complex: split it into its two parts")
    try:
        floats = np.asarray(column, float) if _is_numeric(column.dtype) else _floats(column)
    except (TypeError, ValueError) as error:
        raise ValueError(f"column {name!r} must hold numbers: {error}") from None
    if np.isinf(floats).any():
        raise ValueError(
            f"column {name!r} holds infinity at row {first_row + np.isinf(floats).argmax()}: "
            "clip it, or mark it as missing with NaN"
        )
    return floats


def _is_numeric(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _all_numeric(table: Any) -> bool:
    dtypes = set(table.dtypes.tolist()) if hasattr(table, "iloc") else [table.dtype]
    return all(map(_is_numeric, dtypes))


def _floats(column: Any) -> np.ndarray:
    def number(value: Any) -> float:
        if isinstance(value, datetime.date):
            return np.datetime64(value, "us").astype(np.int64) / 1e6
        return np.nan if value is None else float(value)

    return np.array([number(value) for value in values(column)])


def _is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")  # pandas is optional
