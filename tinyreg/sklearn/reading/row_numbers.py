"""Finds saved row numbers, which give the label away in a sorted file and mean nothing later."""

import re
from typing import Any

import numpy as np
from scipy import sparse

from tinyreg.sklearn.reading import tables
from tinyreg.sklearn.reading.tables import Column

FEWEST_ROWS = 50  # with fewer, a real column may well sort the target

_NUMBERING = re.compile(
    r"unnamed 0( \d+)?|level 0|index|idx|(.* )?id|row ?(names?|n[or]|num|number|index|id)?"
)
_TIME = re.compile(
    r"\b(t|time\w*|date|(second|minute|hour|day|week|month|quarter|year|period|step|epoch|cycle)s?"
    r"|age|elapsed)\b"
)


def is_row_numbers(column: Column, matrix: Any, field: int, targets: np.ndarray | None) -> bool:
    """Whether a frame's column of numbers, which gives `field` of `matrix`, only numbers the rows.

    Raises if the values suggest so and the name does not settle it.
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(column.name))
    name = " ".join(re.findall(r"[^\W_]+", spaced.lower()))
    named = column.name == "" or _NUMBERING.fullmatch(name)
    if not named and (column.cells.dtype.kind not in "iu" or _TIME.search(name)):
        return False
    values = tables.column(matrix, field).cells.astype(float)
    if (values != values.round()).any():
        return False
    numbers, firsts, indices = np.unique(values, return_index=True, return_inverse=True)
    # A split into training and test rows leaves holes in the numbering.
    counting = numbers[0] >= 0 and numbers[-1] - numbers[0] < 5 * len(numbers)
    sorts = targets is not None and len(numbers) >= FEWEST_ROWS and _in_order(targets[firsts])
    if not named and not (counting and sorts and matrix.shape[1] > 1):
        return False
    if name == "index" and not (counting or sorts):
        return False  # it may be a measurement, such as a price index
    if len(numbers) < len(values) and not _are_copies(firsts[indices], matrix, targets):
        return False
    if not named:
        raise ValueError(
            f"column {column.name!r} counts from {numbers[0]:.0f} to {numbers[-1]:.0f} and sorts "
            "the target perfectly, as the row numbers of a sorted file do: drop it if that is what "
            "it holds, or keep it with .astype(float)"
        )
    return True


def _in_order(targets: np.ndarray) -> bool:
    """Whether each class forms one run, or an output only rises or only falls, by uneven steps."""
    if targets.ndim == 1 and targets.dtype.kind != "f":
        runs = 1 + int(np.count_nonzero(targets[1:] != targets[:-1]))
        return 1 < runs <= len(targets) / 2 and runs == len(np.unique(targets))
    steps = np.diff(targets.reshape(len(targets), -1).astype(float), axis=0)
    monotonic = (steps >= 0).all(0) | (steps <= 0).all(0)
    return bool((monotonic & ~np.isclose(steps, steps[0], atol=0).all(0)).any())


def _are_copies(originals: np.ndarray, matrix: Any, targets: np.ndarray | None) -> bool:
    """Whether rows that share a number are exact copies, as after oversampling."""
    if matrix.shape[1] == 1 or (targets is not None and (targets != targets[originals]).any()):
        return False
    if sparse.issparse(matrix):
        return not np.nan_to_num((matrix - matrix[originals]).data).any()
    return all(np.array_equal(field, field[originals], equal_nan=True) for field in matrix.T)
