"""Arithmetic on single numbers, in forms that vectorize and keep float32 as float32."""

import math
from typing import Any

import numpy as np
from numba.extending import intrinsic

from tinyreg.jit.compiler import helper, in_float32


@intrinsic
def like(typing: Any, model: Any, value: Any) -> Any:
    """Cast `value` to the type of `model` or its elements. A bare 0.5 would be a float64."""
    kind = getattr(model, "dtype", model)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.cast(builder, args[1], value, kind)

    return kind(model, value), emit


@intrinsic
def add_in_any_order(typing: Any, total: Any, term: Any) -> Any:
    """total + term, allowing the compiler to reorder the sum so that its loop vectorizes.

    That loop must not write one array and read another. The compiler would run a scalar version
    when the two lie close together, and the sum's last bits would depend on their addresses.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fadd(*args, flags=("reassoc", "contract"))

    return total(total, total), emit


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a · b + c, certain to be rounded only once."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fma(*args)

    return a(a, a, a), emit


@helper
def share(count: int, part: int, parts: int) -> tuple[int, int]:
    """Split `count` items evenly into `parts` ranges, and return the bounds of range `part`."""
    return count * part // parts, count * (part + 1) // parts


@helper
def exp(x: Any) -> Any:
    """e^x. In float32 a polynomial stands in for the C library, whose calls do not vectorize."""
    return math.exp(x)


@in_float32(exp)
def _exp_float32(x: Any) -> Any:
    f = np.float32
    bounded = min(max(f(-87), x), f(89))  # in this order, NaN becomes -87
    # e^x = 2^n · e^r with |r| ≤ ln(2)/2. ln(2) comes in two parts, so that r is exact.
    n = np.floor(bounded * f(1.4426950408889634) + f(0.5))
    r = bounded - n * f(0.693359375) + n * f(2.1219444005469057e-4)
    tail = f(1 / 24) + r * (f(1 / 120) + r * (f(1 / 720) + r * f(1 / 5040)))
    series = f(1) + r * (f(1) + r * (f(1 / 2) + r * (f(1 / 6) + r * tail)))
    extra = f(1) if n > 0 else f(0)  # 2^128 overflows float32, so apply one factor of 2 last
    power = np.int32((np.int32(n - extra) + 127) << 23).view(np.float32)
    result = series * power * (f(1) + extra)
    underflow = f(0) if x == x else x
    return result if x > f(-87) else underflow
