"""Random draws from SplitMix64 (Steele, Lea and Flood, 2014).

Draw i of a stream is a hash of its state and i, so loops of draws vectorize. The state is an array
of one int64 that kernels advance in place, so a replayed step draws afresh.
"""

import math
from typing import Any

import numpy as np

from tinyreg.jit.compiler import Array, Out, helper, kernel
from tinyreg.jit.scalars import like
from tinyreg.kernels.tensor.special import log

GAMMA = np.uint64(0x9E3779B97F4A7C15)


@helper
def reserve(state: Any, count: int) -> Any:
    """Advance a stream by `count` draws, and return the key from which `bits` computes them."""
    key = np.uint64(state[0])
    state[0] = np.int64(key + GAMMA * np.uint64(count))
    return key


@helper
def bits(key: Any, index: int) -> Any:
    z = key + GAMMA * np.uint64(index + 1)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@helper
def unit(key: Any, index: int) -> float:
    """A float64 in [0, 1)."""
    return np.int64(bits(key, index) >> np.uint64(11)) * 2.0**-53


@helper
def below(key: Any, index: int, count: int) -> int:
    """An integer in [0, count)."""
    return int(np.int64(bits(key, index) % np.uint64(count)))


@helper
def _stretch(out: Any, scale: float, shift: float) -> None:
    """out = out · scale + shift.

    Separate loops prevent a fused multiply-add, which rounds differently and which not every
    processor has. So a seed gives the same values everywhere.
    """
    if scale != 1 or shift != 0:
        for i in range(out.size):
            out[i] *= like(out, scale)
        for i in range(out.size):
            out[i] += like(out, shift)


@kernel
def uniform(state: Out, span: float, low: float, out: Out) -> None:
    key = reserve(state, out.size)
    digits = 24 if out.itemsize == 4 else 53  # with more, rounding could reach 1
    scale = like(out, 1 / (1 << digits))
    for i in range(out.size):
        out.flat[i] = like(out, np.int64(bits(key, i) >> np.uint64(64 - digits))) * scale
    _stretch(out, span, low)


@helper
def _float32_pair(word: Any) -> tuple[Any, Any]:
    """Two normal draws from 64 bits, without calls to the C library, which do not vectorize."""
    f = np.float32
    radius = np.sqrt(f(-2) * log((f(np.int32(word >> np.uint64(33))) + f(0.5)) * f(2.0**-31)))
    a = (f(np.int32(word & np.uint64(0xFFFFFF))) - f(2**23 - 0.5)) * f(math.pi * 2.0**-24)
    q = a * a  # a is half the angle, so that the series converge quickly
    high = f(1 / 5040) - q * (f(1 / 362880) - q * f(1 / 39916800))
    sin = a * (f(1) - q * (f(1 / 6) - q * (f(1 / 120) - q * high)))
    high = f(1 / 720) - q * (f(1 / 40320) - q * (f(1 / 3628800) - q * f(1 / 479001600)))
    cos = f(1) - q * (f(1 / 2) - q * (f(1 / 24) - q * high))
    return radius * (cos * cos - sin * sin), radius * f(2) * sin * cos


@kernel
def normal(state: Out, std: float, mean: float, out: Out) -> None:
    """Normal draws by the Box-Muller method. Each pair puts one value in each half of `out`."""
    key, half = reserve(state, out.size + 1), out.size // 2
    first, second = out[:half], out[half:]
    if out.itemsize == 4:
        for i in range(half):
            first[i], second[i] = _float32_pair(bits(key, i))
    for i in range(half if out.itemsize == 4 else 0, out.size - half):
        radius = math.sqrt(-2 * math.log(1 - unit(key, 2 * i)))
        angle = 2 * math.pi * unit(key, 2 * i + 1)
        second[i] = radius * math.cos(angle)
        if i < half:
            first[i] = radius * math.sin(angle)
    _stretch(out, std, mean)


@kernel
def exponential(state: Out, rate: float, out: Out) -> None:
    key = reserve(state, out.size)
    for i in range(out.size):
        out[i] = math.log1p(-unit(key, i)) / -rate  # in float32, some draws would be exactly 0


@kernel
def bernoulli(state: Out, chances: Array, out: Out) -> None:
    """Draw 1 with the probabilities in `chances`. A single probability applies to all draws."""
    key = reserve(state, out.size)
    for i in range(out.size):
        out[i] = unit(key, i) < (chances[0] if chances.size == 1 else chances[i])


@kernel
def integers(state: Out, low: int, high: int, out: Out) -> None:
    key = reserve(state, out.size)
    for i in range(out.size):
        out.flat[i] = low + below(key, i, high - low)


@kernel
def permutation(state: Out, out: Out) -> None:
    key = reserve(state, out.size)
    for i in range(out.size):
        j = below(key, i, i + 1)
        out[i] = out[j]
        out[j] = i


@kernel
def dropout_mask(state: Out, rate: float, out: Out) -> None:
    """0 with probability `rate`, and otherwise 1 / (1 − rate)."""
    key = reserve(state, out.size)
    limit, scale, zero = np.uint64(rate * 2.0**32), like(out, 1 / (1 - rate)), like(out, 0)
    for i in range(out.size):
        out.flat[i] = scale if bits(key, i) >> np.uint64(32) >= limit else zero


@kernel
def running_totals(weights: Array, out: Out) -> None:
    """The sums along each row, for `categorical`. It refuses weights that give no distribution."""
    for i in range(len(weights)):
        total, fine = 0.0, True
        for j in range(weights.shape[1]):
            total += weights[i, j]
            fine &= weights[i, j] >= 0
            out[i, j] = total
        if not (fine and 0 < total < math.inf):
            raise ValueError("the weights of a row give no distribution")


@kernel
def categorical(state: Out, totals: Array, out: Out) -> None:
    """Draw the same number of indices from each row of `totals`, which holds cumulative weights."""
    key = reserve(state, out.size)
    for i in range(out.size):
        row = totals[i // (out.size // len(totals))]
        target, low, high = unit(key, i) * row[-1], 0, len(row) - 1
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if row[middle] > target else (middle + 1, high)
        out[i] = low


@kernel
def require_between(values: Array, low: float, high: float) -> None:
    fine = True
    for i in range(values.size):
        fine &= (values[i] >= low) & (values[i] <= high)
    if not fine:
        raise ValueError("a parameter of a random draw is out of range")
