"""Reads a data frame, an array or a sparse matrix column by column."""

import datetime
import math
import re
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?\s*", re.IGNORECASE)


def as_table(x: Any, estimator: Any) -> Any:
    """A pandas frame as it is, and anything else as an array or a matrix of sparse columns."""
    if hasattr(x, "iloc") and x.ndim == 2 and x.size:
        return x
    if isinstance(x, np.ma.MaskedArray):
        x = np.array(x.tolist(), object)  # with None where it is masked
    elif isinstance(x, list | tuple) and np.asarray(x).dtype.kind == "U":
        x = np.array(x, object)  # or NaN and True would turn into words beside the text
    return check_array(
        x, accept_sparse="csc", dtype=None, ensure_all_finite=False, estimator=estimator
    )


def columns(table: Any) -> Iterator[tuple[Any, Any]]:
    """Each column with its name or number."""
    if hasattr(table, "iloc"):
        yield from table.items()
    elif sparse.issparse(table):
        yield from ((i, table[:, [i]].toarray()[:, 0]) for i in range(table.shape[1]))
    else:
        yield from enumerate(table.T)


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
    for name, column in columns(table):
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


def numbers(column: Any, name: Any) -> np.ndarray:
    """A column as floats, with NaN for a missing value. Times count in seconds."""
    kind = column.dtype.kind
    if kind in "mM":
        times = np.asarray(column, f"{kind}8[us]")
        return np.where(np.isnat(times), np.nan, times.view(np.int64) / 1e6)
    if kind == "c":
        raise ValueError(f"column {name!r} is complex: split it into its two parts")
    plain = kind in "biuf" and isinstance(column.dtype, np.dtype)
    try:
        floats = np.asarray(column, float) if plain else _floats(column)
    except (TypeError, ValueError) as error:
        raise ValueError(f"column {name!r} must hold numbers: {error}") from None
    if np.isinf(floats).any():
        raise ValueError(
            f"column {name!r} holds infinity at row {np.isinf(floats).argmax()}: "
            "clip it, or mark it as missing with NaN"
        )
    return floats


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
