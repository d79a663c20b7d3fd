"""Circular and hyperbolic functions of each element."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg.kernels.tensor import two_operands
from tinyreg.ops import Op
from tinyreg.ops.base.dtypes import floating, promote
from tinyreg.ops.elementwise.arithmetic import binary, vectorized
from tinyreg.ops.elementwise.pointwise import _sqrt, unary

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = [
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "cos",
    "cosh",
    "deg2rad",
    "hypot",
    "rad2deg",
    "sin",
    "sinh",
    "tan",
]


def _over_squared_radius(g: Any, a: Any, b: Any) -> Any:
    squared = a * a + b * b
    return g / (squared + (squared == 0))  # so the angle of the origin has a gradient of 0


_sin = unary(np.sin, lambda g, x: g * _cos(x))
_cos: Op = unary(np.cos, lambda g, x: -g * _sin(x))
_tan = unary(np.tan, lambda g, out: g * (1 + out * out))
_asin = unary(np.asin, lambda g, x: g / _sqrt(1 - x * x))
_acos = unary(np.acos, lambda g, x: -g / _sqrt(1 - x * x))
_atan = unary(np.atan, lambda g, x: g / (1 + x * x))
_sinh = unary(np.sinh, lambda g, x: g * _cosh(x))
_cosh: Op = unary(np.cosh, lambda g, x: g * _sinh(x))
_asinh = unary(np.asinh, lambda g, x: g / _sqrt(x * x + 1))
_acosh = unary(np.acosh, lambda g, x: g / _sqrt(x * x - 1))
_atanh = unary(np.atanh, lambda g, x: g / (1 - x * x))
_atan2 = binary(
    np.atan2,
    lambda g, a, b: b * _over_squared_radius(g, a, b),
    lambda g, a, b: -a * _over_squared_radius(g, a, b),
)
_hypot = vectorized(
    np.hypot, two_operands.hypot, lambda g, a, out: g * a / out, lambda g, b, out: g * b / out
)


def sin(input: Tensor) -> Tensor:
    """The sine."""
    return _sin(floating(input))


def cos(input: Tensor) -> Tensor:
    """The cosine."""
    return _cos(floating(input))


def tan(input: Tensor) -> Tensor:
    """The tangent."""
    return _tan(floating(input))


def asin(input: Tensor) -> Tensor:
    """The inverse sine."""
    return _asin(floating(input))


def acos(input: Tensor) -> Tensor:
    """The inverse cosine."""
    return _acos(floating(input))


def atan(input: Tensor) -> Tensor:
    """The inverse tangent."""
    return _atan(floating(input))


def sinh(input: Tensor) -> Tensor:
    """The hyperbolic sine."""
    return _sinh(floating(input))


def cosh(input: Tensor) -> Tensor:
    """The hyperbolic cosine."""
    return _cosh(floating(input))


def asinh(input: Tensor) -> Tensor:
    """The inverse hyperbolic sine."""
    return _asinh(floating(input))


def acosh(input: Tensor) -> Tensor:
    """The inverse hyperbolic cosine."""
    return _acosh(floating(input))


def atanh(input: Tensor) -> Tensor:
    """The inverse hyperbolic tangent."""
    return _atanh(floating(input))


def atan2(input: Tensor, other: Tensor) -> Tensor:
    """The angle of the point (other, input)."""
    return _atan2(*promote(input, other, to_float=True))


def hypot(input: Tensor, other: Tensor) -> Tensor:
    """√(input² + other²)."""
    return _hypot(*promote(input, other, to_float=True))


def deg2rad(input: Tensor) -> Tensor:
    """Degrees as radians."""
    return input * (math.pi / 180)


def rad2deg(input: Tensor) -> Tensor:
    """Radians as degrees."""
    return input * (180 / math.pi)


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    acos = arccos = acos
    acosh = arccosh = acosh
    asin = arcsin = asin
    asinh = arcsinh = asinh
    atan = arctan = atan
    atan2 = arctan2 = atan2
    atanh = arctanh = atanh
    cos = cos
    cosh = cosh
    deg2rad = deg2rad
    hypot = hypot
    rad2deg = rad2deg
    sin = sin
    sinh = sinh
    tan = tan
