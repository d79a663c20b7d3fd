"""Elementwise operations on two tensors, which broadcast."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import Variable, is_sparse
from tinyreg.autograd.op import Rule, op
from tinyreg.jit.compiler import Kernel
from tinyreg.kernels.tensor import two_operands
from tinyreg.ops import Op
from tinyreg.ops.base.dtypes import Operand, promote
from tinyreg.ops.base.operands import flattened
from tinyreg.ops.elementwise.pointwise import (
    _log,
    _trunc,
    reciprocal,
    rsqrt,
    sqrt,
    square,
    zero_slope,
)
from tinyreg.ops.shape.shapes import broadcast_shapes

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = [
    "add",
    "addcdiv",
    "addcmul",
    "div",
    "floor_divide",
    "fmod",
    "lerp",
    "mul",
    "pow",
    "remainder",
    "sub",
]


def binary(ufunc: np.ufunc, *rules: Rule | None, name: str = "") -> Callable[..., Any]:
    """An op from a ufunc. Its rules call the operands `a` and `b`."""

    def forward(a: Any, b: Any) -> np.ndarray:
        try:
            return tape.apply(ufunc, a, b)
        except (ValueError, TypeError) as error:  # shapes or dtypes that do not fit
            raise RuntimeError(f"{name or ufunc.__name__}: {error}") from None

    return op(forward, *rules, name=name or ufunc.__name__, native=True)


def vectorized(ufunc: np.ufunc, kernel: Kernel, *rules: Rule) -> Callable[..., Any]:
    """`binary`, for a slow ufunc whose work a kernel takes over on large arrays of floats."""
    plain = binary(ufunc)

    def forward(a: Any, b: Any) -> np.ndarray:
        larger = b if type(a) is not np.ndarray or getattr(b, "size", 0) > a.size else a
        if larger.size < 2048 or larger.dtype.char not in "fd":
            return plain(a, b)
        shape, kind = broadcast_shapes(np.shape(a), np.shape(b)), larger.dtype
        out = tape.empty(shape, kind)
        tape.run(kernel, flattened(a, shape, kind), flattened(b, shape, kind), out.ravel())
        return out

    return op(forward, *rules, name=ufunc.__name__, native=True)


# A default that is compared with `is`, since `==` would read the value of a tensor argument.
_ONE = 1

_add = binary(np.add, lambda g: g, lambda g: g)
_sub = binary(np.subtract, lambda g: g, lambda g: -g, name="sub")
_mul = binary(np.multiply, lambda g, b: g * b, lambda g, a: g * a, name="mul")
_div = binary(np.divide, lambda g, b: g / b, lambda g, a, b: -g * (a / b) / b, name="div")
_floor_divide = vectorized(np.floor_divide, two_operands.floor_divide, zero_slope, zero_slope)
_remainder = vectorized(
    np.remainder, two_operands.remainder, lambda g: g, lambda g, a, b: -g * _floor_divide(a, b)
)
_fmod = vectorized(np.fmod, two_operands.fmod, lambda g: g, lambda g, a, b: -g * _trunc(a / b))


def _base_gradient(g: Any, a: Any, b: Any) -> Any:
    return g * (b * _pow(a, b - 1 + (b == 0)))  # a⁰ has a gradient of 0, even at a = 0


def _exponent_gradient(g: Any, a: Any, b: Any, out: Any) -> Any:
    base = a + ((a == 0) & (b >= 0))  # 0ᵇ has a gradient of 0
    return g * out * (float(np.log(base)) if isinstance(base, int | float) else _log(base))


_pow: Op = binary(np.power, _base_gradient, _exponent_gradient, name="pow")


def add(input: Operand, other: Operand, *, alpha: Operand = 1) -> Tensor:
    """input + alpha · other."""
    other = other if alpha is _ONE else other * alpha
    try:
        return _add(*promote(input, other))
    except TypeError:
        if not is_sparse(other):
            raise
    return other.__radd__(input)  # type: ignore[operator,return-value]


def sub(input: Operand, other: Operand, *, alpha: Operand = 1) -> Tensor:
    """input − alpha · other."""
    other = other if alpha is _ONE else other * alpha
    try:
        return _sub(*promote(input, other))
    except TypeError:
        if not is_sparse(other):
            raise
    return other.__rsub__(input)  # type: ignore[operator,return-value]


def mul(input: Operand, other: Operand) -> Tensor:
    """input · other."""
    return _mul(*promote(input, other))


def div(input: Operand, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    """input / other: in floating point, or rounded by "floor" or "trunc"."""
    if rounding_mode is None:
        return _div(*promote(input, other, to_float=True))
    if rounding_mode == "floor":
        return floor_divide(input, other)
    if rounding_mode != "trunc":
        raise RuntimeError(f"rounding_mode must be None, 'floor' or 'trunc', not {rounding_mode!r}")
    a, b = promote(input, other)
    return _trunc(a / b) if _are_floats(a, b) else floor_divide(a - fmod(a, b), b)


def floor_divide(input: Operand, other: Operand) -> Tensor:
    """input / other, rounded down."""
    return _floor_divide(*_for_division(input, other))


def remainder(input: Operand, other: Operand) -> Tensor:
    """input % other, with the sign of `other`."""
    return _remainder(*_for_division(input, other))


def fmod(input: Operand, other: Operand) -> Tensor:
    """The remainder with the sign of `input`."""
    return _fmod(*_for_division(input, other))


def _are_floats(a: Any, b: Any) -> bool:
    return (a if isinstance(a, Variable) else b)._array.dtype.kind == "f"


def _for_division(input: Operand, other: Operand) -> tuple[Any, Any]:
    a, b = promote(input, other)
    if not _are_floats(a, b) and isinstance(b, Variable):
        tape.call_python(_refuse_zero, b._array)  # a replay checks its own divisors
    elif not _are_floats(a, b):
        _refuse_zero(b)
    return a, b


def _refuse_zero(divisor: Any) -> None:
    if not np.all(divisor):
        raise RuntimeError("ZeroDivisionError: integers cannot be divided by 0")


def pow(input: Operand, exponent: Operand) -> Tensor:
    """input ** exponent."""
    a, b = promote(input, exponent)
    if not isinstance(b, Variable):  # the general power is many times slower
        if b == 2:
            return square(a)
        if b == 1:
            return a.clone()
        if b in (3, 4, 5, 6, 7, 8):
            return _mul(pow(a, b - 1), a) if b % 2 else square(pow(a, b // 2))
        if b in (0.5, -0.5):
            return sqrt(a) if b > 0 else rsqrt(a)
        if b in (-1, -2, -3) and a._array.dtype.kind == "f":
            return reciprocal(a) if b == -1 else pow(reciprocal(a), -b)
    return _pow(a, b)


def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Operand = 1) -> Tensor:
    """input + value · tensor1 · tensor2."""
    product = tensor1 * tensor2
    if input._array.dtype.kind != "f" and product._array.dtype.kind != "f":
        value = int(value)  # as in PyTorch, the scale takes the dtype of the result
    return add(input, product, alpha=value)


def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Operand = 1) -> Tensor:
    """input + value · tensor1 / tensor2."""
    return add(input, tensor1 / tensor2, alpha=value)


def lerp(input: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """input + weight · (end − input)."""
    if isinstance(weight, (int, float)) and weight >= 0.5:  # so that 1 gives exactly `end`
        return end - (end - input) * (1 - weight)
    return input + (end - input) * weight


def scale_first(method: Callable[..., Tensor], count: int, *scales: str) -> Callable[..., Tensor]:
    """Let a method of `count` operands take its scales before them, as published scripts do."""

    @functools.wraps(method)
    def call(input: Tensor, *args: Any, **options: Any) -> Tensor:
        if len(args) > count:
            early = dict(zip(scales, args[:-count], strict=True))
            return method(input, *args[-count:], **early, **options)
        return method(input, *args, **options)

    return call


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    __add__ = __radd__ = add
    add = scale_first(__add__, 1, "alpha")
    __sub__ = sub
    sub = subtract = scale_first(__sub__, 1, "alpha")
    mul = multiply = __mul__ = __rmul__ = mul
    div = divide = true_divide = __truediv__ = div
    floor_divide = __floordiv__ = floor_divide
    remainder = __mod__ = remainder
    fmod = fmod
    pow = __pow__ = pow
    addcmul = scale_first(addcmul, 2, "value")
    addcdiv = scale_first(addcdiv, 2, "value")
    lerp = lerp
