"""Elementwise functions of one tensor."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.op import Rule, op
from tinyreg.jit.compiler import Kernel
from tinyreg.kernels.tensor import pointwise as kernels
from tinyreg.ops import Op
from tinyreg.ops.base import dtypes
from tinyreg.ops.base.dtypes import floating, require_tensor
from tinyreg.ops.base.exact_reads import listeners, report
from tinyreg.ops.base.operands import WORK_PER_ELEMENT, flattened

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = [
    "abs",
    "ceil",
    "clone",
    "exp",
    "expm1",
    "floor",
    "frac",
    "log",
    "log1p",
    "neg",
    "reciprocal",
    "relu",
    "round",
    "rsqrt",
    "sigmoid",
    "sign",
    "sqrt",
    "square",
    "tanh",
    "trunc",
]


def unary(ufunc: np.ufunc, rule: Rule | None = None, name: str = "") -> Callable[..., Any]:
    """An op from a ufunc. Its rule calls the operand `x`."""
    return op(lambda x: tape.apply(ufunc, x), rule, name=name or ufunc.__name__, native=True)


def by_kernel(kernel: Kernel, x: np.ndarray, *settings: Any) -> np.ndarray:
    """Run a kernel that takes flat arrays."""
    if x.dtype.char == "e":  # kernels know no float16
        return tape.copy(by_kernel(kernel, tape.copy(x, np.float32), *settings), x.dtype)
    out = tape.empty(x.shape, x.dtype)
    tape.run(kernel, (x if x.flags.c_contiguous else tape.copy(x)).ravel(), *settings, out.ravel())
    return out


def from_kernel(kernel: Kernel, rule: Rule) -> Callable[..., Any]:
    """An op from a kernel that takes flat arrays. Its rule calls the operand `x`."""
    return op(lambda x: by_kernel(kernel, x), rule, name=kernel.py_func.__name__, native=True)


def _relu_forward(x: np.ndarray) -> np.ndarray:
    out = tape.empty(x.shape, x.dtype)
    tape.in_parts(kernels.relu, WORK_PER_ELEMENT * x.size)(x, out)
    return out


def _where_positive_forward(values: np.ndarray, gate: np.ndarray) -> np.ndarray:
    out = tape.empty(gate.shape, values.dtype)
    tape.in_parts(kernels.where_positive, WORK_PER_ELEMENT * out.size)(values, gate, out)
    return out


def _slope_of_squashing(seed: np.ndarray, y: np.ndarray, low: float) -> np.ndarray:
    kind = np.dtype(np.float32) if y.dtype.char == "e" else y.dtype  # as `by_kernel` computes
    return by_kernel(kernels.squashing_slope, seed, flattened(y, y.shape, kind), low)


def _cloned(x: np.ndarray) -> np.ndarray:
    if x.size < 2**16 or x.ndim < 2 or x.strides[-1] <= 8 * x.itemsize:
        return tape.copy(x)
    out = tape.empty(x.shape, x.dtype)
    # A transposed array is copied in strips, so that each strip stays in the cache.
    for start in range(0, x.shape[-1], 32):
        tape.assign(out[..., start : start + 32], x[..., start : start + 32])
    return out


def zero_slope(g: Any) -> Any:
    """The rule of a function that is flat almost everywhere. Unlike g · 0, it never gives NaN."""
    return _zeros_like(g)


_zeros_like = op(lambda x: tape.full(x.shape, 0, x.dtype), name="zeros", native=True)
_clone = op(_cloned, lambda g: g, name="clone", native=True)
_neg = unary(np.negative, lambda g: -g, "neg")
_sign = from_kernel(kernels.sign, zero_slope)
_floor, _ceil = unary(np.floor, zero_slope), unary(np.ceil, zero_slope)
_round, _trunc = unary(np.rint, zero_slope, "round"), unary(np.trunc, zero_slope)
_frac = op(lambda x: tape.apply(np.subtract, x, _trunc(x)), lambda g: g, name="frac", native=True)
_square = unary(np.square, lambda g, x: g * (x + x), "pow")
_reciprocal = unary(np.reciprocal, lambda g, out: -g * (out * out))
_expm1 = unary(np.expm1, lambda g, out: g * (out + 1))
_log1p = unary(np.log1p, lambda g, x: g / (x + 1))
_abs = unary(np.abs, lambda g, x: g * _sign(x), "abs")
_exp = unary(np.exp, lambda g, out: g * out)
_log = unary(np.log, lambda g, x: g / x)
_sqrt = unary(np.sqrt, lambda g, out: g / (2 * out))
_rsqrt = op(
    lambda x: tape.apply(np.reciprocal, tape.apply(np.sqrt, x)),
    lambda g, out: g * -0.5 * (out * out * out),
    name="rsqrt",
    native=True,
)
_tanh = unary(np.tanh, lambda g, out: _squashing_slope(g, out, -1.0))
_sigmoid = from_kernel(kernels.sigmoid, lambda g, out: _squashing_slope(g, out, 0.0))
_squashing_slope: Op = op(
    _slope_of_squashing,
    lambda g, y, low: _squashing_slope(g, y, low),
    lambda g, seed, y, low: g * seed * (1 + low - 2 * y),
    name="squashing_slope",
    native=True,
)
_relu = op(_relu_forward, lambda g, out: _where_positive(g, out), name="relu", native=True)
_where_positive: Op = op(
    _where_positive_forward, lambda g, gate: _where_positive(g, gate), native=True
)


def clone(input: Tensor, *, memory_format: dtypes.memory_format | None = None) -> Tensor:
    """A contiguous copy, through which gradients flow."""
    return _clone(require_tensor(input))


def neg(input: Tensor) -> Tensor:
    """−input."""
    if require_tensor(input)._array.dtype.kind == "b":
        raise RuntimeError("booleans have no negative: invert a mask with ~")
    return _neg(input)


def sign(input: Tensor) -> Tensor:
    """−1, 0 or 1."""
    return _sign(require_tensor(input))


def abs(input: Tensor) -> Tensor:
    """|input|, whose gradient at 0 is 0."""
    return _abs(require_tensor(input))


def exp(input: Tensor) -> Tensor:
    """e to the power of each element."""
    return _exp(floating(input))


def log(input: Tensor) -> Tensor:
    """The natural logarithm."""
    return _log(floating(input))


def sqrt(input: Tensor) -> Tensor:
    """The square root."""
    return _sqrt(floating(input))


def tanh(input: Tensor) -> Tensor:
    """The hyperbolic tangent."""
    return _tanh(floating(input))


def sigmoid(input: Tensor) -> Tensor:
    """1 / (1 + e^−input)."""
    return _sigmoid(floating(input))


def relu(input: Tensor) -> Tensor:
    """max(input, 0), whose gradient at 0 is 0."""
    return _relu(require_tensor(input))


def expm1(input: Tensor) -> Tensor:
    """e^input − 1, accurate near 0."""
    return _expm1(floating(input))


def log1p(input: Tensor) -> Tensor:
    """log(1 + input), accurate near 0."""
    return _log1p(floating(input))


def reciprocal(input: Tensor) -> Tensor:
    """1 / input."""
    return _reciprocal(floating(input))


def rsqrt(input: Tensor) -> Tensor:
    """1 / √input."""
    return _rsqrt(floating(input))


def square(input: Tensor) -> Tensor:
    """input²."""
    return input * 1 if require_tensor(input)._array.dtype.kind == "b" else _square(input)


def floor(input: Tensor) -> Tensor:
    """Round down."""
    return _whole(_floor, input)


def ceil(input: Tensor) -> Tensor:
    """Round up."""
    return _whole(_ceil, input)


def trunc(input: Tensor) -> Tensor:
    """Round towards zero."""
    return _whole(_trunc, input)


def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """Round to the nearest value, and ties to the even one."""
    scale = 10.0**decimals
    return _round(input * scale) / scale if decimals else _whole(_round, input)


def frac(input: Tensor) -> Tensor:
    """What `trunc` cuts off."""
    return _frac(require_tensor(input))


def _whole(rounding: Callable[..., Tensor], input: Tensor) -> Tensor:
    if listeners:
        report(np.trunc, input)
    return (rounding if require_tensor(input)._array.dtype.kind == "f" else _clone)(input)


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    abs = absolute = __abs__ = abs
    ceil = ceil
    clone = clone
    exp = exp
    expm1 = expm1
    floor = floor
    frac = frac
    log = log
    log1p = log1p
    neg = negative = __neg__ = neg
    reciprocal = reciprocal
    relu = relu
    round = round
    rsqrt = rsqrt
    sigmoid = sigmoid
    sign = sgn = sign
    sqrt = sqrt
    square = square
    tanh = tanh
    trunc = fix = trunc
