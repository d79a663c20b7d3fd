"""Sorting, and what follows from the order of elements."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg._arguments import checks_flags, flag
from tinyreg.autograd.graph import wrap
from tinyreg.autograd.op import op
from tinyreg.kernels.tensor import ordering
from tinyreg.ops.base.creation import as_tensor
from tinyreg.ops.base.dtypes import Operand, common_dtype, require_tensor
from tinyreg.ops.base.keywords import numpy_keywords
from tinyreg.ops.reduce.extremes import Selection, among_ties, comparable, select_at
from tinyreg.ops.shape.shapes import axis, in_three

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = [
    "argsort",
    "bucketize",
    "kthvalue",
    "median",
    "mode",
    "searchsorted",
    "sort",
    "topk",
]

_FEW = 8  # for at most this many results, insertion is quicker than partitioning


def _lines(input: Tensor, dim: int) -> np.ndarray:
    """The elements in three dimensions, of which `dim` is the middle one."""
    x = require_tensor(input)._array
    place = axis(dim, x.ndim)
    return comparable(x, in_three(x.shape, place, place + 1))


def _indices(input: Tensor, dim: int, places: np.ndarray, keepdim: bool = True) -> Tensor:
    """Positions along the middle axis of `_lines`, reshaped to the input's dimensions."""
    if shape := list(input._array.shape):
        shape[dim] = places.shape[1]
        if not flag(keepdim, "keepdim"):
            del shape[dim]
    return wrap(places.reshape(shape))


def _order(lines: np.ndarray, descending: bool) -> np.ndarray:
    """Ties stay in order, and NaN counts as the largest value."""
    if not descending:
        return np.ascontiguousarray(lines.argsort(1, "stable"))
    return np.subtract(lines.shape[1] - 1, lines[:, ::-1].argsort(1, "stable")[:, ::-1], order="C")


def _first_in_order(lines: np.ndarray, descending: bool, k: int) -> np.ndarray:
    size = lines.shape[1]
    if size < 64 or not 0 < k < size // 2:
        return _order(lines, descending)[:, :k].copy()
    parted = lines.argpartition(size - k if descending else k - 1, 1)
    places = np.sort(parted[:, size - k :] if descending else parted[:, :k], 1)
    return np.take_along_axis(places, _order(np.take_along_axis(lines, places, 1), descending), 1)


def _place_of_rank(lines: np.ndarray, rank: int) -> np.ndarray:
    if lines.shape[1] < 32 or np.isnan(lines).any():
        return _order(lines, False)[:, rank, None].copy()
    value = np.partition(lines, rank, 1)[:, rank, None]
    ties = lines == value
    if np.count_nonzero(ties) > value.size:  # take the one that a stable sort would
        ties = ties.cumsum(1) > rank - (lines < value).sum(1, keepdims=True)
    return ties.argmax(1, keepdims=True)


def _place_of_median(lines: np.ndarray) -> np.ndarray:
    places, nan = _place_of_rank(lines, (lines.shape[1] - 1) // 2), np.isnan(lines)
    if not np.count_nonzero(nan):
        return places
    return np.where(nan.any(1, keepdims=True), nan.argmax(1, keepdims=True), places)


def _middle(x: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    if not x.size or np.count_nonzero(x != x):
        return np.array(np.nan).astype(x.dtype)
    return np.partition(x, (x.size - 1) // 2, None)[(x.size - 1) // 2]


_median = op(_middle, among_ties, name="median")


def _require_some(input: Tensor, dim: int, name: str) -> np.ndarray:
    if not (lines := _lines(input, dim)).shape[1]:
        raise IndexError(f"a tensor of shape {input._array.shape} has no {name} along {dim}")
    return lines


def _require_rank(lines: np.ndarray, k: int, least: int) -> int:
    if not least <= (k := operator.index(k)) <= lines.shape[1]:
        raise RuntimeError(f"k = {k} is out of range for a dimension of size {lines.shape[1]}")
    return k


@numpy_keywords
def argsort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> Tensor:
    """The indices that sort along `dim`. The sort is always stable."""
    return _indices(
        input, dim, tape.call_python(_order, _lines(input, dim), flag(descending, "descending"))
    )


@numpy_keywords
def sort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> Selection:
    """The elements in order along `dim`, and where they were. The sort is always stable."""
    return select_at(input, dim, argsort(input, dim, descending))


@numpy_keywords
def topk(
    input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Selection:
    """The `k` largest or smallest elements along `dim`, always in order, and where they were."""
    lines, largest = _lines(input, dim), flag(largest, "largest")
    k = _require_rank(lines, k, 0 if input._array.ndim else 1)
    if 0 < k <= _FEW:
        places = tape.empty((len(lines), k, lines.shape[2]), np.int64)
        tape.run(ordering.find_extremes, lines, largest, places)
    else:
        places = tape.call_python(_first_in_order, lines, largest, k)
    return select_at(input, dim, _indices(input, dim, places))


def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Selection:
    """The k-th smallest element along `dim`, counting from 1."""
    lines = _lines(input, dim)
    places = tape.call_python(_place_of_rank, lines, _require_rank(lines, k, 1) - 1)
    return select_at(input, dim, _indices(input, dim, places, keepdim))


@numpy_keywords
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The lower of the middle elements; with `dim`, (values, indices) along it."""
    if dim is None:
        return _median(require_tensor(input), tuple(range(input.ndim)))
    places = tape.call_python(_place_of_median, _require_some(input, dim, "median"))
    return select_at(input, dim, _indices(input, dim, places, keepdim))


def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> Selection:
    """The smallest of the most frequent elements along `dim`, and where it last was."""
    lines = _require_some(input, dim, "mode")
    places = tape.empty((len(lines), 1, lines.shape[2]), np.int64)
    tape.run(ordering.find_mode, lines, tape.call_python(np.sort, lines, 1), places)
    return select_at(input, dim, _indices(input, dim, places, keepdim))


def _search(rows: np.ndarray, values: np.ndarray, side: Any) -> np.ndarray:
    if rows.ndim == 1:
        return rows.searchsorted(values, side)
    each = [_search(*pair, side) for pair in zip(rows, values, strict=True)]
    return np.array(each, np.int64).reshape(values.shape)


@checks_flags
def searchsorted(
    sorted_sequence: Tensor,
    input: Operand,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
) -> Tensor:
    """Where each value would go in a sorted vector, or in its own row of several."""
    if side not in (None, "right") and (side != "left" or right):
        raise RuntimeError(f"side must be 'left' or 'right' and agree with right, not {side!r}")
    rows, values = require_tensor(sorted_sequence)._array, array_beside(sorted_sequence, input)
    row_by_row = rows.ndim == values.ndim > 1 and rows.shape[:-1] == values.shape[:-1]
    if rows.ndim != 1 and not row_by_row:
        raise RuntimeError(f"cannot look up shape {values.shape} in rows of shape {rows.shape}")
    places = wrap(tape.call_python(_search, rows, values, side or ("right" if right else "left")))
    return places.int() if out_int32 else places


def array_beside(model: Operand, value: Operand) -> np.ndarray:
    """A tensor's values, or a number in the dtype in which it would meet another operand."""
    if isinstance(value, (int, float)):
        return np.array(value, common_dtype(model, value))
    return as_tensor(value)._array


def bucketize(
    input: Operand, boundaries: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    """The number of the interval between sorted boundaries into which each value falls."""
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    argsort = argsort
    kthvalue = kthvalue
    median = median
    mode = mode
    sort = sort
    topk = topk
