"""Functions of each element, where NumPy would be slow or need several passes."""

import math
from typing import Any

from tinyreg.jit.compiler import Array, Out, helper, kernel
from tinyreg.jit.scalars import like, share
from tinyreg.kernels.tensor.special import sigmoids, softplus


@kernel
def relu(part: int, parts: int, x: Array, out: Out) -> None:
    zero, (first, last) = like(out, 0), share(out.size, part, parts)
    for i in range(max(first, 0), last):  # knowing that i >= 0 lets the loop vectorize
        out.flat[i] = zero if x.flat[i] <= zero else x.flat[i]  # in this order NaN survives


@kernel
def where_positive(part: int, parts: int, values: Array, gate: Array, out: Out) -> None:
    zero, (first, last) = like(out, 0), share(out.size, part, parts)
    for i in range(max(first, 0), last):
        value = values.flat[i]
        out.flat[i] = zero if gate.flat[i] <= zero else value


@kernel
def sigmoid(x: Array, out: Out) -> None:
    for i in range(out.size):
        out[i] = sigmoids(x[i])[0]


@kernel
def squashing_slope(g: Array, y: Array, low: float, out: Out) -> None:
    """g · (1 − y) · (y − low): the gradient through y = sigmoid for low = 0, or tanh for −1."""
    for i in range(out.size):
        out[i] = g[i] * (like(out, 1) - y[i]) * (y[i] - like(out, low))


@kernel
def sign(x: Array, out: Out) -> None:
    for i in range(out.size):
        out[i] = like(out, x[i] > 0) - like(out, x[i] < 0)  # so NaN gives 0


@kernel
def trigamma(x: Array, out: Out) -> None:
    """The derivative of digamma.

    A recurrence moves x up to where the asymptotic series is accurate. Negative x uses the
    reflection formula.
    """
    for i in range(out.size):
        z, total = 1.0 - x[i] if x[i] < 0 else 1.0 * x[i], 0.0
        for _ in range(4 if out.itemsize == 4 else 24):
            total, z = total + 1 / (z * z), z + 1
        q = 1 / (z * z)
        out[i] = total + q / 2 + (1 + q * (1 / 6 - q * (1 / 30 - q * (1 / 42 - q / 30)))) / z
    for i in range(out.size):
        if x[i] < 0:
            out[i] = (math.pi / math.sin(math.pi * (x[i] % 1))) ** 2 - out[i]


@kernel
def log_sum_excess(gap: Array, out: Out) -> None:
    """log(eᵃ + eᵇ) − max(a, b), from a − b. Equal infinities have a gap of NaN, and give 0."""
    for i in range(out.size):
        out[i] = softplus(-abs(gap[i])) if gap[i] == gap[i] else like(out, 0)


@helper
def _clamped(x: Any, low: float, high: float) -> Any:
    raised = like(x, low) if x < like(x, low) else x
    return like(x, high) if raised > like(x, high) else raised


@kernel
def clamp(x: Array, low: float, high: float, out: Out) -> None:
    for i in range(out.size):
        out[i] = _clamped(x[i], low, high)


@kernel
def clamp_in_place(low: float, high: float, out: Out) -> None:
    """`clamp` would not vectorize with one array on both sides."""
    for i in range(out.size):
        out[i] = _clamped(out[i], low, high)
