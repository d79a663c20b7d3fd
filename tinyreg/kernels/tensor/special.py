"""Special functions, in forms that vectorize in float32. float64 uses the C library."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from tinyreg.jit.compiler import helper, in_float32
from tinyreg.jit.scalars import exp, like

f = np.float32


@helper
def log(x: Any) -> Any:
    """ln x, for finite x ≥ 0."""
    return math.log(x)


@in_float32(log)
def _log(x: Any) -> Any:
    tiny = x < f(1e-30)  # subnormal numbers have no exponent to read
    bits = f(x * f(2.0**32) if tiny else x).view(np.int32)
    power = np.int32(np.int32(bits - 0x3F3504F3) >> 23)  # x = m · 2^power with √½ ≤ m < √2
    m = np.int32(bits - (power << 23)).view(np.float32)
    s = (m - f(1)) / (m + f(1))
    q = s * s
    series = s * (f(2) + q * (f(2 / 3) + q * (f(2 / 5) + q * (f(2 / 7) + q * f(2 / 9)))))
    result = series + (f(power) - (f(32) if tiny else f(0))) * f(0.6931471805599453)
    return f(-np.inf) if x == 0 else result


@helper
def log1p(x: Any) -> Any:
    """ln(1 + x), for finite x ≥ −1."""
    one = like(x, 1)
    rounded = one + x
    return log(rounded) + ((x - (rounded - one)) / rounded if rounded > 0 else like(x, 0))


@helper
def log1p_fraction(x: Any) -> Any:
    """ln(1 + x), for x between 0 and 1."""
    return math.log1p(x)


@in_float32(log1p_fraction)
def _log1p_fraction(x: Any) -> Any:
    s = x / (f(2) + x)
    q = s * s
    high = f(2 / 7) + q * (f(2 / 9) + q * (f(2 / 11) + q * f(2 / 13)))
    return s * (f(2) + q * (f(2 / 3) + q * (f(2 / 5) + q * high)))


@helper
def expm1(x: Any) -> Any:
    """e^x − 1."""
    return math.expm1(x)


@in_float32(expm1)
def _expm1(x: Any) -> Any:
    series = x + x * x * (f(1 / 2) + x * (f(1 / 6) + x * (f(1 / 24) + x * f(1 / 120))))
    return series if abs(x) < f(0.125) else exp(x) - f(1)


@helper
def normal_cdf(x: Any) -> Any:
    """The probability that a standard normal draw is below x."""
    return 0.5 * math.erfc(-x * 0.7071067811865476)


@in_float32(normal_cdf)
def _normal_cdf(x: Any) -> Any:
    # A least-squares fit of the tail over e^(−x²/2), with a relative error of 2e-7 up to |x| = 14.
    t = f(1) / (f(1) + f(0.3) * abs(x))
    high = f(-0.0566391167) + t * (f(0.209813392) + t * (f(-0.159351023) + t * f(0.0362225433)))
    fit = f(0.119625877) + t * (
        f(0.120812017) + t * (f(0.0995145002) + t * (f(0.130001806) + t * high))
    )
    tail = t * fit * exp(f(-0.5) * x * x)
    return f(1) - tail if x > 0 else tail


@intrinsic
def larger(typing: Any, a: Any, b: Any) -> Any:
    """max(a, b), or NaN if either is. In this form a running maximum vectorizes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = args[0].type
        maximum = builder.module.declare_intrinsic(
            "llvm.maximum", [kind], ir.FunctionType(kind, [kind, kind])
        )
        return builder.call(maximum, args, fastmath=("nsz",))

    return a(a, a), emit


@helper
def sigmoids(x: Any) -> tuple[Any, Any]:
    """σ(x) and σ(−x). Neither is computed as 1 minus the other, which would lose precision."""
    decay = exp(-abs(x))
    large = like(x, 1) / (like(x, 1) + decay)
    return (large, decay * large) if x > 0 else (decay * large, large)


@helper
def softplus(x: Any) -> Any:
    """ln(1 + e^x)."""
    return (like(x, 0) if x < 0 else x) + log1p_fraction(exp(-abs(x)))
