"""Trigonometric and special functions of each element."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.op import Rule, op
from tinyreg.kernels import pointwise as kernels
from tinyreg.ops import Op
from tinyreg.ops.arithmetic import _add, _sub, binary
from tinyreg.ops.choices import _maximum, _where
from tinyreg.ops.dtypes import Operand, floating, promote
from tinyreg.ops.pointwise import _exp, _sigmoid, _sqrt, by_kernel, unary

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
    "digamma",
    "erf",
    "erfc",
    "erfinv",
    "exp2",
    "hypot",
    "lgamma",
    "log10",
    "log2",
    "logaddexp",
    "logit",
    "rad2deg",
    "sin",
    "sinh",
    "tan",
    "xlogy",
]


def _scipy() -> Any:
    return importlib.import_module("scipy.special")  # too slow to load on every start


def _scipy_ufunc(name: str, *operands: Any) -> np.ndarray:
    out, kind = tape.apply(getattr(_scipy(), name), *operands), np.result_type(*operands)
    return out if out.dtype == kind else tape.copy(out, kind)  # SciPy has no float16 loops


def _from_scipy(name: str, rule: Rule) -> Callable[..., Any]:
    return op(lambda x: _scipy_ufunc(name, x), rule, name=name, native=True)


def _log_of_sum(a: Any, b: Any) -> np.ndarray:
    """Three vectorized passes, several times quicker than NumPy's one."""
    return _add(_maximum(a, b), by_kernel(kernels.log_sum_excess, _sub(a, b)))


_BELL = 2 / math.sqrt(math.pi)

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
_exp2 = unary(np.exp2, lambda g, out: g * out * math.log(2))
_log2 = unary(np.log2, lambda g, x: g / (x * math.log(2)))
_log10 = unary(np.log10, lambda g, x: g / (x * math.log(10)))
_erf = op(
    lambda x: by_kernel(kernels.erf, x),
    lambda g, x: g * _BELL * _exp(-(x * x)),
    name="erf",
    native=True,
)
_erfc = _from_scipy("erfc", lambda g, x: g * -_BELL * _exp(-(x * x)))
_erfinv = _from_scipy("erfinv", lambda g, out: g / _BELL * _exp(out * out))
_lgamma = _from_scipy("gammaln", lambda g, x: g * _digamma(x))
_digamma: Op = _from_scipy("psi", lambda g, x: g * _polygamma(x, 1))
_polygamma: Op = op(
    lambda x, order: _scipy().polygamma(order, x).astype(x.dtype),
    lambda g, x, order: g * _polygamma(x, order + 1),
    name="polygamma",
)
_atan2 = binary(
    np.atan2, lambda g, a, b: g * b / (a * a + b * b), lambda g, a, b: -g * a / (a * a + b * b)
)
_hypot = binary(np.hypot, lambda g, a, out: g * a / out, lambda g, b, out: g * b / out)
_logaddexp = op(
    _log_of_sum,
    lambda g, a, b: g * _sigmoid(a - b),
    lambda g, a, b: g * _sigmoid(b - a),
    name="logaddexp",
    native=True,
)
_xlogy: Op = op(
    lambda a, b: _scipy_ufunc("xlogy", a, b),
    lambda g, a, b: _where((a == 0) & (b <= 0), 0, _xlogy(g, b)),
    lambda g, a, b: g * a / b,
    name="xlogy",
    native=True,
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


def exp2(input: Tensor) -> Tensor:
    """2 to the power of each element."""
    return _exp2(floating(input))


def log2(input: Tensor) -> Tensor:
    """The logarithm to base 2."""
    return _log2(floating(input))


def log10(input: Tensor) -> Tensor:
    """The logarithm to base 10."""
    return _log10(floating(input))


def erf(input: Tensor) -> Tensor:
    """The error function."""
    return _erf(floating(input))


def erfc(input: Tensor) -> Tensor:
    """1 − erf(input), accurate for large inputs."""
    return _erfc(floating(input))


def erfinv(input: Tensor) -> Tensor:
    """The inverse of the error function."""
    return _erfinv(floating(input))


def lgamma(input: Tensor) -> Tensor:
    """The logarithm of the gamma function's magnitude."""
    return _lgamma(floating(input))


def digamma(input: Tensor) -> Tensor:
    """The derivative of `lgamma`."""
    return _digamma(floating(input))


def atan2(input: Tensor, other: Tensor) -> Tensor:
    """The angle of the point (other, input)."""
    return _atan2(*promote(input, other, to_float=True))


def hypot(input: Tensor, other: Tensor) -> Tensor:
    """√(input² + other²)."""
    return _hypot(*promote(input, other, to_float=True))


def logaddexp(input: Tensor, other: Tensor) -> Tensor:
    """log(e^input + e^other), without overflow."""
    return _logaddexp(*promote(input, other, to_float=True))


def deg2rad(input: Tensor) -> Tensor:
    """Degrees as radians."""
    return input * (math.pi / 180)


def rad2deg(input: Tensor) -> Tensor:
    """Radians as degrees."""
    return input * (180 / math.pi)


def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """The inverse of `sigmoid`, of probabilities kept `eps` away from 0 and 1."""
    p = input if eps is None else input.clamp(eps, 1 - eps)
    return (p / (1 - p)).log()


def xlogy(input: Operand, other: Operand) -> Tensor:
    """input · log(other), and 0 where input is 0."""
    return _xlogy(*promote(input, other, to_float=True))
