"""Special functions of each element, and the less common logarithms."""

from __future__ import annotations

import functools
import importlib
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.op import Rule, op
from tinyreg.jit.compiler import Kernel
from tinyreg.kernels.tensor import error_function
from tinyreg.kernels.tensor import pointwise as kernels
from tinyreg.kernels.tensor.error_function import BELL
from tinyreg.ops import Op
from tinyreg.ops.base.dtypes import Operand, floating, promote
from tinyreg.ops.elementwise.arithmetic import _add, _div, _sub
from tinyreg.ops.elementwise.choices import _maximum, _where
from tinyreg.ops.elementwise.pointwise import _exp, _log, _sigmoid, by_kernel, from_kernel, unary

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = [
    "digamma",
    "erf",
    "erfc",
    "erfinv",
    "exp2",
    "lgamma",
    "log10",
    "log2",
    "logaddexp",
    "logit",
    "xlogy",
]


@functools.cache
def _scipy() -> Any:
    return importlib.import_module("scipy.special")  # too slow to load on every start


def _scipy_ufunc(name: str, *operands: Any) -> np.ndarray:
    out, kind = tape.apply(getattr(_scipy(), name), *operands), np.result_type(*operands)
    return out if out.dtype == kind else tape.copy(out, kind)  # SciPy has no float16 loops


def _from_scipy(name: str, rule: Rule, in_float32: Kernel | None = None) -> Callable[..., Any]:
    """An op from one of SciPy's ufuncs, for which a faster kernel may stand in below float64."""

    def forward(x: np.ndarray) -> np.ndarray:
        return by_kernel(in_float32, x) if in_float32 and x.itemsize < 8 else _scipy_ufunc(name, x)

    return op(forward, rule, name=name, native=True)


def _log_of_sum(a: Any, b: Any) -> np.ndarray:
    """log(eᵃ + eᵇ). These three vectorized passes are several times quicker than `np.logaddexp`."""
    return _add(_maximum(a, b), by_kernel(kernels.log_sum_excess, _sub(a, b)))


def _log_density(x: Any) -> Any:
    """That of the standard normal distribution."""
    return (x * x + math.log(2 * math.pi)) * -0.5


_exp2 = unary(np.exp2, lambda g, out: g * out * math.log(2))
_log2 = unary(np.log2, lambda g, x: g / (x * math.log(2)))
_log10 = unary(np.log10, lambda g, x: g / (x * math.log(10)))
_logit = op(
    lambda p: _log(_div(p, _sub(1, p))), lambda g, p: g / (p * (1 - p)), name="logit", native=True
)
_erf = _from_scipy("erf", lambda g, x: g * BELL * _exp(-(x * x)), error_function.erf)
_erfc = _from_scipy("erfc", lambda g, x: g * -BELL * _exp(-(x * x)), error_function.erfc)
_erfinv = _from_scipy("erfinv", lambda g, out: g / BELL * _exp(out * out), error_function.erfinv)
_ndtr = _from_scipy("ndtr", lambda g, x: g * _exp(_log_density(x)))
_log_ndtr = _from_scipy("log_ndtr", lambda g, x, out: g * _exp(_log_density(x) - out))
_lgamma = _from_scipy("gammaln", lambda g, x: g * _digamma(x))
_digamma: Op = _from_scipy("psi", lambda g, x: g * _trigamma(x))
_trigamma: Op = from_kernel(kernels.trigamma, lambda g, x: g * _polygamma(x, 2))
_polygamma: Op = op(
    lambda x, order: _scipy().polygamma(order, x).astype(x.dtype),
    lambda g, x, order: g * _polygamma(x, order + 1),
    name="polygamma",
)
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


def ndtr(input: Tensor) -> Tensor:
    """The standard normal distribution function."""
    return _ndtr(floating(input))


def log_ndtr(input: Tensor) -> Tensor:
    """The logarithm of `ndtr`, accurate far into the left tail."""
    return _log_ndtr(floating(input))


def lgamma(input: Tensor) -> Tensor:
    """The logarithm of the gamma function's magnitude."""
    return _lgamma(floating(input))


def digamma(input: Tensor) -> Tensor:
    """The derivative of `lgamma`."""
    return _digamma(floating(input))


def logaddexp(input: Tensor, other: Tensor) -> Tensor:
    """log(e^input + e^other), without overflow."""
    return _logaddexp(*promote(input, other, to_float=True))


def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """The inverse of `sigmoid`, of probabilities kept `eps` away from 0 and 1."""
    return _logit(floating(input if eps is None else input.clamp(eps, 1 - eps)))


def xlogy(input: Operand, other: Operand) -> Tensor:
    """input · log(other), and 0 where input is 0."""
    return _xlogy(*promote(input, other, to_float=True))


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    digamma = digamma
    erf = erf
    erfc = erfc
    erfinv = erfinv
    exp2 = exp2
    lgamma = lgamma
    log10 = log10
    log2 = log2
    logaddexp = logaddexp
    logit = logit
    xlogy = xlogy
