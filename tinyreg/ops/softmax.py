"""Softmax and its relatives."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.op import op
from tinyreg.kernels import softmax as kernels
from tinyreg.kernels.compiler import Kernel
from tinyreg.ops import dtypes
from tinyreg.ops.choices import _where
from tinyreg.ops.dtypes import as_dtype, floating, require_floats
from tinyreg.ops.keywords import numpy_keywords
from tinyreg.ops.pointwise import _exp
from tinyreg.ops.reductions import _aligned, _sum, fold
from tinyreg.ops.shapes import Ints, axes_of, axis

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = ["log_softmax", "logsumexp", "softmax"]


def _by_rows(kernel: Kernel, axis: int, *arrays: np.ndarray) -> np.ndarray:
    """Run a kernel over rows along an axis of equally shaped arrays."""
    first = arrays[0]
    if axis < first.ndim - 1 and axis != -1:
        swapped = _by_rows(kernel, -1, *[x.swapaxes(axis, -1) for x in arrays])
        return tape.copy(swapped.swapaxes(axis, -1))
    out = tape.empty(first.shape, first.dtype)
    if out.size:
        shape = (-1, first.shape[-1] if first.ndim else 1)
        tape.run(kernel, *[tape.reshape(x, shape) for x in arrays], out.reshape(shape))
    return out


def _total(x: Any, axis: int) -> Any:
    return _sum(x, axes_of(axis, x.ndim), True)


def _logsumexp_forward(x: np.ndarray, axes: tuple[int, ...], keepdim: bool) -> np.ndarray:
    top = fold(np.maximum if x.size else np.add, x, axes, True)
    shift = _where(tape.apply(np.isinf, top), 0, top)
    total = fold(np.add, _exp(tape.apply(np.subtract, x, shift)), axes, True)
    out = tape.apply(np.add, tape.apply(np.log, total), shift)
    return out if keepdim else out.squeeze(axes)


_softmax = op(
    lambda x, axis: _by_rows(kernels.softmax, axis, x),
    lambda g, out, axis: _softmax_slope(g, out, axis),
    name="softmax",
    native=True,
)
_softmax_slope = op(
    lambda seed, y, axis: _by_rows(kernels.softmax_slope, axis, seed, y),
    lambda g, y, axis: _softmax_slope(g, y, axis),
    lambda g, seed, y, axis: g * (seed - _total(seed * y, axis)) - seed * _total(g * y, axis),
    name="softmax_slope",
    native=True,
)
_log_softmax = op(
    lambda x, axis: _by_rows(kernels.log_softmax, axis, x),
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
