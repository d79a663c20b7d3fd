"""Calling the random kernels, and checking what they are given."""

from __future__ import annotations

import collections
import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import Variable, wrap
from tinyreg.jit.compiler import Kernel
from tinyreg.kernels.tensor import random
from tinyreg.ops.base.dtypes import LIMITS
from tinyreg.ops.base.operands import flattened
from tinyreg.ops.random.streams import Generator, current
from tinyreg.ops.shape.views import _expand

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

_unseeded_draws: collections.deque[tuple[int, np.ndarray]] = collections.deque(maxlen=4096)


def draw_into(out: np.ndarray, kernel: Kernel, generator: Generator | None, *settings: Any) -> None:
    """Fill an array by one of the random kernels."""
    half = out.dtype.char == "e"  # kernels know no float16
    if out.flags.c_contiguous and not half:
        generator, flat = generator or current.generator, out.ravel()
        tape.run(kernel, generator.state, *settings, flat)
        if generator.unseeded:
            _unseeded_draws.append((flat.size, _sample(flat).copy()))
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


def is_unseeded_draw(array: np.ndarray) -> bool:
    """Whether these values come from a recent draw that no seed decided, perhaps scaled or cut off.

    That tells a layer's random start, which differs each time, from weights that were chosen.
    """
    values = _sample(array.ravel()).astype(float)
    draws = [sample for size, sample in list(_unseeded_draws) if size == array.size]
    if len(values) < 4 or not (np.isfinite(values).all() and values.std()):
        return any(np.allclose(values, draw) for draw in draws)
    least = math.tanh(4 / math.sqrt(len(values) - 3))  # four standard errors of a correlation
    return any(draw.std() and abs(np.corrcoef(values, draw)[0, 1]) > least for draw in draws)


def _sample(values: np.ndarray) -> np.ndarray:
    return values[:: len(values) // 64 or 1]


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
