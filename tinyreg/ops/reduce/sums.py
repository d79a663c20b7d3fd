"""Sums and means over dimensions."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg._arguments import flag
from tinyreg.autograd.graph import wrap
from tinyreg.autograd.op import op
from tinyreg.kernels.tensor import ordering, sums
from tinyreg.ops.base import dtypes
from tinyreg.ops.base.dtypes import as_dtype, cast, require_floats, require_tensor
from tinyreg.ops.base.keywords import numpy_keywords
from tinyreg.ops.elementwise.choices import _where
from tinyreg.ops.elementwise.comparisons import _eq, _isnan
from tinyreg.ops.elementwise.pointwise import _clone
from tinyreg.ops.shape.shapes import Ints, axes_of, broadcast_shapes, in_three, remembered, sizes
from tinyreg.ops.shape.views import _expand, _reshape

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = ["count_nonzero", "mean", "nanmean", "nansum", "sum"]

Dims = Ints | None

_SHORT = 32  # for rows up to this length, a loop takes longer to start than to run


@remembered
def kept(shape: tuple[int, ...], axes: tuple[int, ...]) -> tuple[int, ...]:
    """The shape of a reduction that keeps its dimensions."""
    return tuple([1 if i in axes else n for i, n in enumerate(shape)])


@remembered
def count(shape: tuple[int, ...], axes: tuple[int, ...]) -> int:
    """How many elements a reduction folds into each result."""
    return math.prod([shape[i] for i in axes])


def _aligned(g: Any, shape: tuple[int, ...], axes: tuple[int, ...]) -> Any:
    """A reduction's result or gradient, in a shape that broadcasts against its input."""
    return _reshape(g, kept(shape, axes)) if 0 < g.ndim < len(shape) else g


def _spread(g: Any, shape: tuple[int, ...], axes: tuple[int, ...]) -> Any:
    """A reduction's gradient, repeated along the axes that it folded."""
    return _expand(_aligned(g, shape, axes), shape)


@remembered
def layout(shape: tuple[int, ...], axes: tuple[int, ...], keepdim: bool) -> Any:
    """The result's shape and the input's in three dimensions, if the axes are adjacent."""
    start, end = (min(axes), max(axes) + 1) if axes else (0, 0)
    result = kept(shape, axes) if flag(keepdim, "keepdim") else shape[:start] + shape[end:]
    return end - start == len(axes) and (result, in_three(shape, start, end))


def fold(ufunc: np.ufunc, x: np.ndarray, axes: tuple[int, ...], keepdim: bool) -> np.ndarray:
    """A reduction of an array. The result is contiguous, as `view` may expect."""
    if type(keepdim) is not bool:
        keepdim = flag(keepdim, "keepdim")
    if not x.size and ufunc.identity is None and not count(x.shape, axes):
        raise RuntimeError(f"a tensor of shape {x.shape} has no extreme along dimensions {axes}")
    if ufunc.identity is None and x.size and x.dtype.kind == "f":
        return _extreme(ufunc, x, axes, keepdim)
    if x.size >= 1024 and x.flags.c_contiguous and (plan := layout(x.shape, axes, keepdim)):
        # NumPy starts a loop for each row, so for short rows it pays to transpose them first.
        shape, (outer, length, inner) = plan
        if inner == 1 and length <= _SHORT <= outer:
            columns = tape.copy(x.reshape(outer, length).T)
            return tape.reduce(ufunc, columns, (0,), True).reshape(shape)
        if 1 < inner <= _SHORT // 2 and length >= 4 * _SHORT:
            columns = tape.copy(x.reshape(outer, length, inner).mT)
            return tape.reduce(ufunc, columns, (2,), True).reshape(shape)
    out = tape.reduce(ufunc, x, axes, keepdim)
    return out if out.flags.c_contiguous else tape.copy(out)


def _extreme(ufunc: np.ufunc, x: np.ndarray, axes: tuple[int, ...], keepdim: bool) -> np.ndarray:
    """Maxima or minima of floats. Between 0 and −0, NumPy would not choose as its replay does."""
    if x.dtype.char == "e":
        return tape.copy(_extreme(ufunc, tape.copy(x, np.float32), axes, keepdim), x.dtype)
    if not (plan := layout(x.shape, axes, keepdim)):
        first, *others = sorted(axes)
        return _extreme(ufunc, _extreme(ufunc, x, tuple(others), keepdim), (first,), keepdim)
    out = tape.empty(plan[0], x.dtype)
    tape.run(ordering.extremes, tape.reshape(x, plan[1]), ufunc is np.maximum, out.ravel())
    return out


def total(
    x: np.ndarray, axes: tuple[int, ...], keepdim: bool, divisor: float = 1.0, squares: bool = False
) -> np.ndarray:
    """The sum of an array, or of its squares, over a divisor."""
    if type(keepdim) is not bool:
        keepdim = flag(keepdim, "keepdim")
    plan = layout(x.shape, axes, keepdim)
    if not (plan and x.size and x.dtype.char in "fd" and x.flags.c_contiguous):
        return _fallback_total(x, axes, keepdim, divisor, squares)
    out, (outer, length, inner) = tape.empty(plan[0], x.dtype), plan[1]
    rows = x.reshape(outer, length * inner)
    if inner == 1:
        tape.run(sums.sum_rows, rows, squares, divisor, out.ravel())
    elif length <= 256 and not squares:
        tape.run(sums.sum_short_columns, x.reshape(plan[1]), divisor, out.ravel())
    else:
        totals = tape.empty((inner * (64 // inner or 1) if length > _SHORT else inner,), float)
        tape.run(sums.sum_columns, rows, squares, divisor, totals, out.reshape(outer, inner))
    return out


def _fallback_total(
    x: np.ndarray, axes: tuple[int, ...], keepdim: bool, divisor: float, squares: bool
) -> np.ndarray:
    """Sums that the kernels cannot take as they are.

    NumPy gets no floats to add, since a replay could not follow its order of summation. Nor
    may the order depend on strides: those of a gradient can differ between arrays and tensors.
    """
    if x.dtype.char == "e":
        return tape.copy(total(tape.copy(x, np.float32), axes, keepdim, divisor, squares), x.dtype)
    if x.dtype.kind != "f" or not x.size:
        out = fold(np.add, tape.apply(np.square, x) if squares else x, axes, keepdim)
        return out if divisor == 1 else tape.apply(np.divide, out, divisor)
    if not x.flags.c_contiguous:
        return total(_clone(x), axes, keepdim, divisor, squares)
    first, *others = sorted(axes)
    return total(total(x, tuple(others), keepdim, 1.0, squares), (first,), keepdim, divisor)


_sum = op(lambda x, axes, keepdim: total(x, axes, keepdim), _spread, name="sum", native=True)
_mean = op(
    lambda x, axes, keepdim: total(x, axes, keepdim, float(count(x.shape, axes))),
    lambda g, shape, axes: _spread(g / count(shape, axes), shape, axes),
    name="mean",
    native=True,
)
_nansum = op(
    lambda x, axes, keepdim: total(_where(_isnan(x), 0, x), axes, keepdim),
    lambda g, x, axes: _where(x == x, _aligned(g, x.shape, axes), 0),
    name="nansum",
    native=True,
)
_unbroadcast = op(
    lambda x, axes, size: total(x, axes, True).reshape(size),
    lambda g, shape: _expand(g, shape),
    name="sum",
    native=True,
)


def summable(input: Tensor, dtype: dtypes.dtype | None) -> Tensor:
    """A tensor in the dtype in which it adds up: int64 for integers and booleans."""
    if dtype is None and require_tensor(input)._array.dtype.kind != "f":
        return cast(input, dtypes.int64.numpy)
    return input if dtype is None else as_dtype(input, dtype)


@numpy_keywords
def sum(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.dtype | None = None
) -> Tensor:
    """The sum over `dim`, or over everything. Integers and booleans add up as int64."""
    return _sum(summable(input, dtype), axes_of(dim, input._array.ndim), keepdim)


def sum_to_size(self: Tensor, *size: Ints) -> Tensor:
    """The sum over the dimensions along which `size` broadcasts to this tensor's shape."""
    shape, target = self._array.shape, sizes(size)
    if broadcast_shapes(shape, target) != shape:
        raise RuntimeError(f"shape {shape} cannot be summed to {target}")
    if shape == target != ():  # as in PyTorch, a 0-d tensor is summed all the same
        return self
    padded = (1,) * (len(shape) - len(target)) + target
    axes = tuple(i for i, n in enumerate(padded) if n != shape[i])
    return _unbroadcast(summable(self, None), axes, target)


@numpy_keywords
def mean(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.dtype | None = None
) -> Tensor:
    """The mean over `dim`, or over everything."""
    input = require_floats(input if dtype is None else as_dtype(input, dtype), "mean")
    if input._array.itemsize == 2:  # in the gradient, a large count would overflow
        return mean(input.float(), dim, keepdim).half()
    return _mean(input, axes_of(dim, input._array.ndim), keepdim)


@numpy_keywords
def nansum(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.dtype | None = None
) -> Tensor:
    """The sum of the elements that are not NaN."""
    return _nansum(summable(input, dtype), axes_of(dim, input._array.ndim), keepdim)


@numpy_keywords
def nanmean(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.dtype | None = None
) -> Tensor:
    """The mean of the elements that are not NaN."""
    input = require_floats(as_dtype(input, dtype), "nanmean")
    x, axes = input._array, axes_of(dim, input._array.ndim)
    counts = total(tape.copy(_eq(x, x), x.dtype), axes, keepdim)
    return _nansum(input, axes, keepdim) / wrap(counts)


@numpy_keywords
def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    """The number of elements other than 0."""
    flags = tape.apply(np.not_equal, require_tensor(input)._array, 0)
    return wrap(fold(np.add, tape.copy(flags, np.int64), axes_of(dim, flags.ndim), False))


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    count_nonzero = count_nonzero
    mean = mean
    nanmean = nanmean
    nansum = nansum
    sum = sum
    sum_to_size = sum_to_size
