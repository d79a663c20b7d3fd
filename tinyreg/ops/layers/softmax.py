"""Softmax and its relatives."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg._arguments import flag
from tinyreg.autograd.op import op
from tinyreg.kernels.layers import softmax as kernels
from tinyreg.ops import Op
from tinyreg.ops.base import dtypes
from tinyreg.ops.base.dtypes import as_dtype, floating, require_floats
from tinyreg.ops.base.keywords import numpy_keywords
from tinyreg.ops.elementwise.arithmetic import _mul, _sub
from tinyreg.ops.elementwise.choices import _where
from tinyreg.ops.elementwise.pointwise import _exp
from tinyreg.ops.reduce.sums import _aligned, _sum, fold
from tinyreg.ops.shape.shapes import Ints, around, axes_of, axis, remembered

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = ["log_softmax", "logsumexp", "softmax"]


def _normalized(x: np.ndarray, axis: int, log: bool) -> np.ndarray:
    out = tape.empty(x.shape, x.dtype)
    if not out.size:
        return out
    if rows := _as_rows(x.shape, axis):
        kernel = kernels.log_softmax if log else kernels.softmax
        tape.run(kernel, tape.reshape(x, rows), out.reshape(rows))
    else:
        lines = around(x, axis)
        tops, totals = tape.empty((2, lines.shape[2]), x.dtype)
        tape.run(kernels.down_columns, lines, log, tops, totals, out.reshape(lines.shape))
    return out


@remembered
def _as_rows(shape: tuple[int, ...], axis: int) -> tuple[int, int] | None:
    """The shape of a matrix whose rows run along `axis`, if only sizes of 1 follow that axis."""
    length, *later = shape[axis:] or (1,)
    return (-1, length) if math.prod(later) == 1 else None


def _slope_of_softmax(seed: np.ndarray, y: np.ndarray, axis: int) -> np.ndarray:
    if not (y.size and (rows := _as_rows(y.shape, axis))):
        return _mul(y, _sub(seed, _total(_mul(seed, y), axis)))
    out = tape.empty(y.shape, y.dtype)
    tape.run(
        kernels.softmax_slope, tape.reshape(seed, rows), tape.reshape(y, rows), out.reshape(rows)
    )
    return out


def _total(x: Any, axis: int) -> Any:
    return _sum(x, axes_of(axis, x.ndim), True)


def _logsumexp_forward(x: np.ndarray, axes: tuple[int, ...], keepdim: bool) -> np.ndarray:
    top = fold(np.maximum if x.size else np.add, x, axes, True)
    shift = _where(tape.apply(np.isinf, top), 0, top)
    out = tape.apply(np.add, tape.apply(np.log, _sum(_exp(_sub(x, shift)), axes, True)), shift)
    return out if keepdim and flag(keepdim, "keepdim") else out.squeeze(axes)


_softmax = op(
    lambda x, axis: _normalized(x, axis, False),
    lambda g, out, axis: _softmax_slope(g, out, axis),
    name="softmax",
    native=True,
)
_softmax_slope: Op = op(
    _slope_of_softmax,
    lambda g, y, axis: _softmax_slope(g, y, axis),
    lambda g, seed, y, axis: g * (seed - _total(seed * y, axis)) - seed * _total(g * y, axis),
    name="softmax_slope",
    native=True,
)
_log_softmax = op(
    lambda x, axis: _normalized(x, axis, True),
    lambda g, out, axis: g - _exp(out) * _total(g, axis),
    name="log_softmax",
    native=True,
)
_logsumexp = op(
    _logsumexp_forward,
    lambda g, x, out, axes: _aligned(g, x.shape, axes) * _exp(x - _aligned(out, x.shape, axes)),
    name="logsumexp",
    native=True,
)


@numpy_keywords
def softmax(input: Tensor, dim: int, dtype: dtypes.dtype | None = None) -> Tensor:
    """e^input, scaled to add up to 1 along `dim`."""
    x = require_floats(as_dtype(input, dtype), "softmax")
    return _softmax(x, axis(dim, x._array.ndim))


@numpy_keywords
def log_softmax(input: Tensor, dim: int, dtype: dtypes.dtype | None = None) -> Tensor:
    """The logarithm of `softmax`, without underflow."""
    x = require_floats(as_dtype(input, dtype), "log_softmax")
    return _log_softmax(x, axis(dim, x._array.ndim))


@numpy_keywords
def logsumexp(input: Tensor, dim: Ints, keepdim: bool = False) -> Tensor:
    """log Σ e^input over `dim`, without overflow."""
    return _logsumexp(floating(input), axes_of(dim, input._array.ndim), keepdim)


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    log_softmax = log_softmax
    logsumexp = logsumexp
    softmax = softmax
