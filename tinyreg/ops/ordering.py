"""Sorting, and what follows from the order of elements."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import wrap
from tinyreg.autograd.op import op
from tinyreg.kernels import axes as along
from tinyreg.ops.creation import as_tensor
from tinyreg.ops.dtypes import Operand, require_floats, require_tensor
from tinyreg.ops.extremes import Selection, among_ties, select_at
from tinyreg.ops.keywords import numpy_keywords
from tinyreg.ops.shapes import around, axis

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = [
    "argsort",
    "bucketize",
    "kthvalue",
    "median",
    "mode",
    "quantile",
    "searchsorted",
    "sort",
    "topk",
]

_FEW = 8  # up to which insertion beats partitioning


def _order(x: np.ndarray, axis: int, descending: bool) -> np.ndarray:
    """Ties stay in order, and NaN counts as the largest value."""
    if not x.ndim:
        return np.zeros((), np.int64)
    if not descending:
        return np.ascontiguousarray(x.argsort(axis, stable=True))
    return np.ascontiguousarray(
        x.shape[axis] - 1 - np.flip(np.flip(x, axis).argsort(axis, stable=True), axis)
    )


def _first_in_order(x: np.ndarray, axis: int, descending: bool, k: int) -> np.ndarray:
    if not x.ndim:
        return _order(x, axis, descending)
    size = x.shape[axis]
    if size < 64 or not 0 < k < size // 2:
        return _order(x, axis, descending).take(range(k), axis)
    wanted = range(size - k, size) if descending else range(k)
    places = x.argpartition(size - k if descending else k - 1, axis).take(wanted, axis)
    places.sort(axis)
    order = _order(np.take_along_axis(x, places, axis), axis, descending)
    return np.take_along_axis(places, order, axis)


def _place_of_rank(x: np.ndarray, axis: int, rank: int, nan_wins: bool) -> np.ndarray:
    if not x.ndim:
        return np.zeros((), np.int64)
    nan = x != x
    if (any_nan := nan.any()) or x.shape[axis] < 32:
        places = _order(x, axis, False).take([rank], axis)
        if not (any_nan and nan_wins):
            return places
        return np.where(nan.any(axis, keepdims=True), nan.argmax(axis, keepdims=True), places)
    value = np.partition(x, rank, axis).take([rank], axis)
    ties = x == value
    if np.count_nonzero(ties) > value.size:  # take the one that a stable sort would
        ties = ties.cumsum(axis) > rank - (x < value).sum(axis, keepdims=True)
    return ties.argmax(axis, keepdims=True)


def _place_of_mode(x: np.ndarray, axis: int) -> np.ndarray:
    if not x.ndim:
        return np.zeros((), np.int64)
    lines = np.moveaxis(x, axis, -1)
    ordered, steps = np.sort(lines), np.arange(lines.shape[-1])
    starts = np.maximum.accumulate(steps * (ordered != ordered[..., steps - 1]), -1)
    value = np.take_along_axis(ordered, (steps - starts).argmax(-1, keepdims=True), -1)
    return np.expand_dims(steps[-1] - (lines == value)[..., ::-1].argmax(-1), axis)


def _middle(x: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    if not x.size or (x != x).any():
        return np.array(np.nan).astype(x.dtype)
    return np.partition(x, (x.size - 1) // 2, None)[(x.size - 1) // 2]


_median = op(_middle, among_ties, name="median")


def _length(input: Tensor, dim: int) -> tuple[int, int]:
    """An axis, and the size along it."""
    shape = require_tensor(input)._array.shape
    place = axis(dim, len(shape))
    return place, shape[place] if shape else 1


@numpy_keywords
def argsort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> Tensor:
    """The indices that sort along `dim`. The sort is always stable."""
    return wrap(tape.call_python(_order, input._array, _length(input, dim)[0], descending))


@numpy_keywords
def sort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> Selection:
    """The elements in order along `dim`, and where they were. The sort is always stable."""
    return select_at(input, _length(input, dim)[0], argsort(input, dim, descending)._array)


@numpy_keywords
def topk(
    input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Selection:
    """The `k` largest or smallest elements along `dim`, always in order, and where they were."""
    place, size = _length(input, dim)
    if not 0 <= (k := operator.index(k)) <= size:
        raise RuntimeError(f"k = {k} is out of range for a dimension of size {size}")
    x = input._array
    if not (x.ndim and 0 < k <= _FEW) or x.dtype.char == "e":
        return select_at(input, place, tape.call_python(_first_in_order, x, place, largest, k))
    places = tape.empty((*x.shape[:place], k, *x.shape[place + 1 :]), np.int64)
    tape.run(along.find_extremes, around(x, place), largest, around(places, place))
    return select_at(input, place, places)


def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Selection:
    """The k-th smallest element along `dim`, counting from 1."""
    place, size = _length(input, dim)
    if not 1 <= k <= size:
        raise RuntimeError(f"k = {k} is out of range for a dimension of size {size}")
    places = tape.call_python(_place_of_rank, input._array, place, int(k) - 1, False)
    return select_at(input, place, places, keepdim)


@numpy_keywords
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The lower of the middle elements; with `dim`, (values, indices) along it."""
    if dim is None:
        return _median(require_tensor(input), tuple(range(input.ndim)))
    place, size = _length(input, dim)
    if not size:
        raise IndexError(f"a tensor of shape {input._array.shape} has no median along {dim}")
    places = tape.call_python(_place_of_rank, input._array, place, (size - 1) // 2, True)
    return select_at(input, place, places, keepdim)


def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> Selection:
    """The smallest of the most frequent elements along `dim`, and where it last was."""
    place = _length(input, dim)[0]
    return select_at(input, place, tape.call_python(_place_of_mode, input._array, place), keepdim)


@numpy_keywords
def quantile(
    input: Tensor,
    q: Operand,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    """The value below which a share `q` of the elements lie. A vector of shares comes first."""
    shares = as_tensor(q, require_floats(input, "quantile").dtype)
    if (
        shares.ndim > 1
        or not input.numel()
        or not ((shares._array >= 0) & (shares._array <= 1)).all()
    ):
        raise RuntimeError(f"cannot take the quantiles {q} of shape {input._array.shape}")
    whole = dim is None or not input.ndim
    ordered = sort(input.flatten() if whole else input.movedim(dim, -1)).values  # type: ignore[arg-type]
    ranks = shares.flatten() * (ordered.shape[-1] - 1)
    low, high = ranks.floor(), ranks.ceil()
    positions = {
        "linear": ranks,
        "lower": low,
        "higher": high,
        "nearest": ranks.round(),
        "midpoint": (low + high) / 2,
    }
    if interpolation not in positions:
        raise RuntimeError(f"interpolation must be one of {list(positions)}, not {interpolation!r}")
    at = positions[interpolation]
    result = ordered[..., at.floor().long()].lerp(ordered[..., at.ceil().long()], at.frac())
    result = result.masked_fill(ordered[..., -1:].isnan(), math.nan).movedim(-1, 0).contiguous()
    return result.reshape(shares.shape + input.detach().sum(dim, keepdim).shape)


def _search(rows: np.ndarray, values: np.ndarray, side: Any) -> np.ndarray:
    if rows.ndim == 1:
        return np.searchsorted(rows, values, side)
    return np.array([_search(*pair, side) for pair in zip(rows, values, strict=True)])


def searchsorted(
    sorted_sequence: Tensor,
    input: Operand,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
) -> Tensor:
    """Where each value would go in a sorted vector, or in its own row of several."""
    rows, values = sorted_sequence._array, as_tensor(input)._array
    if rows.ndim != 1 and (not rows.ndim or rows.shape[:-1] != values.shape[:-1]):
        raise RuntimeError(f"cannot look up shape {values.shape} in rows of shape {rows.shape}")
    places = wrap(tape.call_python(_search, rows, values, side or ("right" if right else "left")))
    return places.int() if out_int32 else places


def bucketize(
    input: Operand, boundaries: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    """The number of the interval between sorted boundaries into which each value falls."""
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)
