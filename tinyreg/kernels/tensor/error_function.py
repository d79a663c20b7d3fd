"""The error function, its complement and its inverse, for float32."""

import math
from typing import Any

from tinyreg.jit.compiler import Array, Out, helper, kernel
from tinyreg.jit.scalars import exp
from tinyreg.kernels.tensor.special import f, log, normal_cdf

BELL = 2 / math.sqrt(math.pi)  # the slope at 0


@helper
def _erfc(x: Any) -> Any:
    return f(2) * normal_cdf(f(-math.sqrt(2)) * x)


@helper
def _erf_near_zero(x: Any) -> Any:
    """Taylor's series, for |x| up to a half."""
    q = x * x
    tail = f(1 / 10) - q * (f(1 / 42) - q * (f(1 / 216) - q * f(1 / 1320)))
    return f(BELL) * x * (f(1) - q * (f(1 / 3) - q * tail))


@kernel
def erf(x: Array, out: Out) -> None:
    for i in range(out.size):
        far = math.copysign(f(1) - _erfc(abs(x[i])), x[i])
        out[i] = _erf_near_zero(x[i]) if abs(x[i]) < f(0.5) else far


@kernel
def erfc(x: Array, out: Out) -> None:
    for i in range(out.size):
        out[i] = _erfc(x[i])


@kernel
def erfinv(x: Array, out: Out) -> None:
    """A guess to two digits (a series, or Winitzki's formula), then one step of Halley's method."""
    for i in range(out.size):
        p = abs(x[i])
        depth = -log((f(1) - p) * (f(1) + p))
        middle = f(2 / (math.pi * 0.147)) - depth / f(2)
        far = math.sqrt(math.sqrt(middle * middle + depth / f(0.147)) - middle)
        y = p / f(BELL) * (f(1) + f(math.pi / 12) * p * p) if p < f(0.5) else far
        miss = _erf_near_zero(y) - p if p < f(0.5) else (f(1) - p) - _erfc(y)
        step = miss / f(BELL) * exp(y * y)
        beyond = f(math.inf) if p == 1 else f(math.nan)
        out[i] = math.copysign(y - step / (f(1) + y * step) if p < 1 else beyond, x[i])
