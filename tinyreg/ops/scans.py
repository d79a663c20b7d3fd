"""Running sums, products and extremes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.op import op
from tinyreg.kernels import axes
from tinyreg.ops import dtypes
from tinyreg.ops.choices import _where
from tinyreg.ops.extremes import Selection, select_at
from tinyreg.ops.joining import cat
from tinyreg.ops.keywords import numpy_keywords
from tinyreg.ops.reductions import _aligned, _sum, fold, summable
from tinyreg.ops.shapes import around, axes_of, axis
from tinyreg.ops.slicing import _slice

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = ["cummax", "cummin", "cumprod", "cumsum", "diff", "prod", "trapezoid"]


def _accumulated(x: np.ndarray, axis: int, multiply: bool) -> np.ndarray:
    out = tape.empty(x.shape, x.dtype)
    if out.size:
        tape.run(axes.accumulate, around(x, axis), multiply, around(out, axis))
    return out


def _from_the_end(g: Any, axis: int) -> Any:
    key = (*[slice(None)] * axis, slice(None, None, -1), ...) if g.ndim else (...,)
    return _slice(_cumsum(_slice(g, key), axis), key)


def _cumprod_slope(g: Any, x: Any, out: Any, axis: int) -> Any:
    zero = x == 0
    seen = _cumsum(zero * 1, axis)
    before, first = seen == 0, zero & (seen == 1)
    # Dividing by an element leaves it out of the products, except for a zero, which is replaced.
    without_first = _cumprod(_where(first, 1, x), axis)
    at_first = _where(first, _from_the_end(g * without_first, axis), 0)
    return _where(before, _from_the_end(g * out, axis) / _where(before, x, 1), at_first)


def _prod_slope(g: Any, x: Any, axes: tuple[int, ...]) -> Any:
    """g times the product of the other elements."""
    zero = x == 0
    safe = _where(zero, 1, x)
    no_other_zero = _sum(zero * 1, axes, True) == zero * 1
    return _where(no_other_zero, _aligned(g, x.shape, axes) * _prod(safe, axes, True) / safe, 0)


_cumsum = op(
    lambda x, axis: _accumulated(x, axis, False), _from_the_end, name="cumsum", native=True
)
_cumprod = op(
    lambda x, axis: _accumulated(x, axis, True), _cumprod_slope, name="cumprod", native=True
)
_prod = op(
    lambda x, axes, keepdim: fold(np.multiply, x, axes, keepdim),
    _prod_slope,
    name="prod",
    native=True,
)


@numpy_keywords
def cumsum(input: Tensor, dim: int, *, dtype: dtypes.dtype | None = None) -> Tensor:
    """The running sum along `dim`."""
    return _cumsum(summable(input, dtype), axis(dim, input._array.ndim))


@numpy_keywords
def cumprod(input: Tensor, dim: int, *, dtype: dtypes.dtype | None = None) -> Tensor:
    """The running product along `dim`."""
    return _cumprod(summable(input, dtype), axis(dim, input._array.ndim))


@numpy_keywords
def prod(
    input: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """The product along `dim`, or of everything."""
    return _prod(summable(input, dtype), axes_of(dim, input._array.ndim), keepdim)


def _places_of_records(x: np.ndarray, axis: int, extreme: np.ufunc) -> np.ndarray:
    lines = around(x, axis)
    records = (lines == extreme.accumulate(lines, 1)) | (lines != lines)
    return np.maximum.accumulate(records * np.arange(lines.shape[1])[:, None], 1).reshape(x.shape)


def _running(input: Tensor, dim: int, extreme: np.ufunc) -> Selection:
    place = axis(dim, input.ndim)
    return select_at(
        input, place, tape.call_python(_places_of_records, input._array, place, extreme)
    )


def cummax(input: Tensor, dim: int) -> Selection:
    """The largest element so far along `dim`, and where it last was."""
    return _running(input, dim, np.maximum)


def cummin(input: Tensor, dim: int) -> Selection:
    """The smallest element so far along `dim`, and where it last was."""
    return _running(input, dim, np.minimum)


@numpy_keywords
def diff(
    input: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    """The differences of neighbours along `dim`, taken `n` times."""
    if n < 0:
        raise RuntimeError(f"n must not be negative: {n}")
    x = cat([part for part in (prepend, input, append) if part is not None], dim)
    for _ in range(min(n, x.size(dim))):
        later, earlier = (x.narrow(dim, start, x.size(dim) - 1) for start in (1, 0))
        x = later ^ earlier if x.dtype is dtypes.bool else later - earlier
    return x


def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: float = 1, dim: int = -1) -> Tensor:
    """The area under straight lines through the points (x, y), or through points `dx` apart."""
    heights = y.movedim(dim, -1)
    widths = dx if x is None else diff(x if x.ndim == 1 else x.movedim(dim, -1))
    return ((heights[..., 1:] + heights[..., :-1]) * widths).sum(-1) / 2
