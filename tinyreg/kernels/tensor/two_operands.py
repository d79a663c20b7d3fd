"""Functions of two floats whose versions in the C library do not vectorize.

Each kernel has a quick formula, and falls back on the library for values that it cannot take.
"""

import math
from typing import Any

import numpy as np

from tinyreg.jit.compiler import Array, Out, helper, kernel
from tinyreg.jit.scalars import like, multiply_add


@helper
def _divmod(a: Any, b: Any) -> tuple[Any, Any]:
    quotient = np.floor(a / b)
    rest = multiply_add(-quotient, b, a)
    if (rest < 0 < b) or (b < 0 < rest):  # the division rounded up to a whole number
        quotient, rest = quotient - like(a, 1), rest + b
    return quotient, math.copysign(rest, b)


@helper
def _are_easy(a: Any, b: Any) -> bool:
    """Whether `_divmod` is exact: not so for huge quotients, zero divisors, infinities and NaN."""
    hard = 0
    for i in range(a.size):
        hard |= not abs(a[i]) * like(a, 2.0**-21) < abs(b[i]) < like(b, math.inf)
    return not hard


@helper
def _any_floor_quotient(a: Any, b: Any) -> Any:
    """Floor division as in Python. Numba's is a plain floor(a / b), which gives 10 for 1

    0.1.
    """
    rest = np.fmod(a, b)
    quotient = (a - rest) / b - like(a, (rest < 0 < b) or (b < 0 < rest))
    below = np.floor(quotient)
    return a / b if b == 0 else below + like(a, quotient - below > 0.5)


@kernel
def floor_divide(a: Array, b: Array, out: Out) -> None:
    if _are_easy(a, b):
        for i in range(out.size):
            out[i] = _divmod(a[i], b[i])[0]
    else:
        for i in range(out.size):
            out[i] = _any_floor_quotient(a[i], b[i])


@kernel
def remainder(a: Array, b: Array, out: Out) -> None:
    if _are_easy(a, b):
        for i in range(out.size):
            out[i] = _divmod(a[i], b[i])[1]
    else:
        for i in range(out.size):
            out[i] = np.remainder(a[i], b[i])


@kernel
def fmod(a: Array, b: Array, out: Out) -> None:
    if _are_easy(a, b):
        for i in range(out.size):
            out[i] = math.copysign(_divmod(abs(a[i]), abs(b[i]))[1], a[i])
    else:
        for i in range(out.size):
            out[i] = np.fmod(a[i], b[i])


@kernel
def hypot(a: Array, b: Array, out: Out) -> None:
    for i in range(out.size):
        out[i] = math.sqrt(a[i] * a[i] + b[i] * b[i])
    for i in range(out.size):
        if not like(out, 1e-15) < out[i] < math.inf:  # a square may have over- or underflowed
            out[i] = math.hypot(a[i], b[i])
