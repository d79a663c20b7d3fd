"""Running sums, products and extremes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import wrap
from tinyreg.autograd.op import op
from tinyreg.jit.compiler import Kernel
from tinyreg.kernels.tensor import scans
from tinyreg.ops import Op
from tinyreg.ops.base import dtypes
from tinyreg.ops.base.dtypes import floating, require_tensor
from tinyreg.ops.base.keywords import numpy_keywords
from tinyreg.ops.index.slicing import _place
from tinyreg.ops.reduce.extremes import Selection, comparable, select_at
from tinyreg.ops.reduce.sums import _aligned, fold, layout, summable
from tinyreg.ops.shape.joining import cat
from tinyreg.ops.shape.shapes import around, axes_of, axis
from tinyreg.ops.shape.views import _reshape

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = ["cummax", "cummin", "cumprod", "cumsum", "diff", "logcumsumexp", "prod", "trapezoid"]


_HEAD, _TAIL = slice(None, -1), slice(1, None)


def _part(x: np.ndarray, axis: int, part: slice) -> np.ndarray:
    return x[(slice(None),) * axis + (part,)]


def _scan(kernel: Kernel, x: np.ndarray, axis: int, *settings: Any) -> np.ndarray:
    out = tape.empty(x.shape, x.dtype)
    if out.size:
        tape.run(kernel, around(x, axis), *settings, around(out, axis))
    return out


def _delayed(x: np.ndarray, axis: int, backward: bool, first: int) -> np.ndarray:
    """`x` shifted by one step in the direction of the scan, with `first` in the freed place."""
    out = tape.full(x.shape, first, x.dtype)
    old, new = (_TAIL, _HEAD) if backward else (_HEAD, _TAIL)
    if x.ndim:
        tape.assign(_part(out, axis, new), _part(x, axis, old))
    return out


def _flowing_back(g: Any, factors: Any, axis: int, backward: bool) -> Any:
    """The gradient of each running total, through the later ones that were multiplied from it."""
    return _carry(g, _delay(factors, axis, not backward, 0), axis, not backward)


def _carry_gradients(g: Any, factors: Any, out: Any, axis: int, backward: bool) -> tuple[Any, Any]:
    of_totals = _flowing_back(g, factors, axis, backward)
    return of_totals, of_totals * _delay(out, axis, backward, 0)


def _cumprod_gradient(g: Any, x: Any, out: Any, axis: int, backward: bool) -> Any:
    """It uses no division, so derivatives of every order are right at zeros."""
    return _flowing_back(g, x, axis, backward) * _delay(out, axis, backward, 1)


def _prod_gradient(g: Any, x: Any, out: Any, axes: tuple[int, ...]) -> Any:
    """g times the product of the other elements. Dividing by x would fail at a zero."""
    lines = _reshape(x, layout(x.shape, axes, True)[1])
    before, after = (_delay(_cumprod(lines, 1, way), 1, way, 1) for way in (False, True))
    return _aligned(g, x.shape, axes) * _reshape(before * after, x.shape)


def _neighbours_gradient(g: Any, shape: Any, axis: int, ufunc: np.ufunc, parts: Any) -> Any:
    """The same sums or differences, taken the other way round between two zeros."""
    padded = (*shape[:axis], shape[axis] + 1, *shape[axis + 1 :])
    inside = (slice(None),) * axis + (slice(1, -1), ...)
    return _neighbours(_place(g, padded, inside), axis, ufunc, parts[::-1])


_delay: Op = op(_delayed, lambda g, axis, backward: _delay(g, axis, not backward, 0), native=True)
_carry: Op = op(
    lambda x, factors, axis, backward: _scan(scans.carry, x, axis, around(factors, axis), backward),
    _carry_gradients,
    name="carry",
    native=True,
    joint=2,
)
_cumsum: Op = op(
    lambda x, axis, backward: _scan(scans.accumulate, x, axis, False, backward),
    lambda g, axis, backward: _cumsum(g, axis, not backward),
    name="cumsum",
    native=True,
)
_cumprod: Op = op(
    lambda x, axis, backward: _scan(scans.accumulate, x, axis, True, backward),
    _cumprod_gradient,
    name="cumprod",
    native=True,
)
_prod = op(
    lambda x, axes, keepdim: fold(np.multiply, x, axes, keepdim),
    _prod_gradient,
    name="prod",
    native=True,
)
_neighbours: Op = op(
    lambda x, axis, ufunc, parts: tape.apply(ufunc, *[_part(x, axis, part) for part in parts]),
    _neighbours_gradient,
    name="diff",
    native=True,
)


@numpy_keywords
def cumsum(input: Tensor, dim: int, *, dtype: dtypes.dtype | None = None) -> Tensor:
    """The running sum along `dim`."""
    return _cumsum(summable(input, dtype), axis(dim, input._array.ndim), False)


@numpy_keywords
def cumprod(input: Tensor, dim: int, *, dtype: dtypes.dtype | None = None) -> Tensor:
    """The running product along `dim`."""
    return _cumprod(summable(input, dtype), axis(dim, input._array.ndim), False)


def logcumsumexp(input: Tensor, dim: int) -> Tensor:
    """The logarithm of the running sum of exponentials along `dim`, without overflow."""
    out, place = floating(input).clone(), axis(dim, input._array.ndim)
    length, span = out.shape[place] if out.ndim else 1, 1
    while span < length:  # each pass doubles the number of terms in every sum
        done, rest = out.split([span, length - span], place)
        out = cat([done, rest.logaddexp(out.narrow(place, 0, length - span))], place)
        span *= 2
    return out


@numpy_keywords
def prod(
    input: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """The product along `dim`, or of everything."""
    if isinstance(dim, tuple | list):
        raise TypeError(f"prod takes one dimension, not {dim}: flatten them, or call it for each")
    return _prod(summable(input, dtype), axes_of(dim, input._array.ndim), keepdim)


def _running(input: Tensor, dim: int, largest: bool) -> Selection:
    x = require_tensor(input)._array
    place, found = axis(dim, x.ndim), tape.empty(x.shape, np.int64)
    if x.size:
        lines = around(comparable(x, x.shape), place)
        tape.run(scans.find_records, lines, largest, around(found, place))
    return select_at(input, dim, wrap(found))


def cummax(input: Tensor, dim: int) -> Selection:
    """The largest element so far along `dim`, and where it last was."""
    return _running(input, dim, True)


def cummin(input: Tensor, dim: int) -> Selection:
    """The smallest element so far along `dim`, and where it last was."""
    return _running(input, dim, False)


@numpy_keywords
def diff(
    input: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    """The differences of neighbours along `dim`, taken `n` times."""
    if n < 0 or not require_tensor(input)._array.ndim:
        raise RuntimeError(f"diff needs n >= 0 and a dimension, not {n} and shape {input.shape}")
    parts = [x for x in (prepend, input, append) if x is not None] if n else [input]
    place = axis(dim, input.ndim)
    x = input if len(parts) == 1 and n and input._array.shape[place] else cat(parts, dim)
    difference = np.not_equal if x.dtype is dtypes.bool else np.subtract
    for _ in range(min(n, x._array.shape[place])):
        x = _neighbours(x, place, difference, (_TAIL, _HEAD))
    return x


def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: float = 1, dim: int = -1) -> Tensor:
    """The area under straight lines through the points (x, y), or through points `dx` apart."""
    shape = require_tensor(y)._array.shape
    place, ndim = axis(dim, len(shape)), len(shape)
    if not ndim or (x is not None and x.ndim == 1 and len(x) != shape[place]):
        raise RuntimeError(
            f"the heights of shape {shape} need one x for each along dimension {dim}"
        )
    heights = _neighbours(floating(y), place, np.add, (_TAIL, _HEAD)) if shape[place] else y
    from_end = place - ndim
    if x is None:
        return heights.sum(from_end) * (dx / 2)
    widths = diff(x if x.ndim > 1 else _reshape(x, (-1, *[1] * (-from_end - 1))), dim=from_end)
    return (heights * widths).sum(from_end) / 2


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    cummax = cummax
    cummin = cummin
    cumprod = cumprod
    cumsum = cumsum
    diff = diff
    logcumsumexp = logcumsumexp
    prod = prod
