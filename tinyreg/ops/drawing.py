"""Calling the random kernels, and checking what they are given."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import Variable, wrap
from tinyreg.kernels import random
from tinyreg.kernels.compiler import Kernel
from tinyreg.ops.dtypes import LIMITS
from tinyreg.ops.floats import flattened
from tinyreg.ops.streams import Generator, state_of
from tinyreg.ops.views import _expand

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor


def draw_into(out: np.ndarray, kernel: Kernel, generator: Generator | None, *settings: Any) -> None:
    """Fill an array by one of the random kernels."""
    half = out.dtype.char == "e"  # kernels know no float16
    if out.flags.c_contiguous and not half:
        tape.run(kernel, state_of(generator), *settings, out.ravel())
        return
    dense = draw(kernel, out.shape, np.float32 if half else out.dtype, generator, *settings)._array
    if half and kernel is random.uniform:  # or rounding would reach the upper bound
        span, low = settings
        dense = tape.apply(np.minimum, dense, low + span * (1 - 2**-11))
    tape.assign(out, dense)


def draw(
    kernel: Kernel, shape: tuple[int, ...], kind: Any, generator: Generator | None, *settings: Any
) -> Tensor:
    """A tensor filled by one of the random kernels."""
    out = tape.empty(shape, kind)
    draw_into(out, kernel, generator, *settings)
    return wrap(out)


def dropout_mask(
    shape: tuple[int, ...], rate: float, kind: np.dtype, generator: Generator | None = None
) -> Tensor:
    """0 with probability `rate`, and otherwise 1 / (1 − rate)."""
    return draw(random.dropout_mask, shape, kind, generator, rate)


def integer_bounds(low: Any, high: Any, kind: np.dtype) -> tuple[int, int]:
    """The checked range of integer draws. If a single bound is given, it is the upper one."""
    if high is None:
        if low is None:
            raise TypeError("integer draws need an upper bound")
        low, high = None, low
    first, end = 0 if low is None else operator.index(low), operator.index(high)
    if first >= end:
        raise RuntimeError(f"integer draws need low < high, not {first} and {end}")
    least, most = LIMITS.get(kind, (first, end))
    if first < least or end - 1 > most:
        raise RuntimeError(f"{kind} cannot hold the integers from {first} to {end - 1}")
    return first, end


def bounded(value: Any, shape: tuple[int, ...], high: float, name: str) -> np.ndarray:
    """A parameter from 0 to `high`, as a vector for a kernel. A replay repeats the check."""
    if isinstance(value, Variable):
        array = _expand(value._array, shape) if value._array.ndim else value._array
        values = flattened(array, array.shape, np.promote_types(array.dtype, np.float32))
    else:
        values = np.array([float(value)])
    try:
        tape.run(random.require_between, values, 0.0, high)
    except ValueError:
        wrong = next(x for x in values.tolist() if not 0 <= x <= high)
        raise RuntimeError(f"{name} must lie between 0 and {high:g}, not {wrong}") from None
    return values
