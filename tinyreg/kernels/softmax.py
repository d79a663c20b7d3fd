"""Softmax over the rows of a matrix, none of them empty."""

import math
from typing import Any

from tinyreg.kernels.compiler import Array, Out, helper, kernel
from tinyreg.kernels.scalar import add_in_any_order, exp, like


@helper
def largest(x: Any, i: int) -> Any:
    top = x[i, 0]
    for j in range(1, x.shape[1]):
        top = x[i, j] if x[i, j] > top else top
    return top


@helper
def row_sum(x: Any, i: int) -> Any:
    total = like(x, 0)
    for j in range(x.shape[1]):
        total = add_in_any_order(total, x[i, j])
    return total


@helper
def shifted_exp(x: Any, out: Any) -> None:
    for i in range(x.shape[0]):
        top = largest(x, i)
        for j in range(x.shape[1]):
            out[i, j] = x[i, j] - top
    for i in range(out.size):  # one long loop vectorizes where short rows would not
        out.flat[i] = exp(out.flat[i])


@kernel
def softmax(x: Array, out: Out) -> None:
    shifted_exp(x, out)
    for i in range(x.shape[0]):
        total = row_sum(out, i)
        for j in range(x.shape[1]):
            out[i, j] /= total


@kernel
def log_softmax(x: Array, out: Out) -> None:
    shifted_exp(x, out)
    for i in range(x.shape[0]):
        top, log_total = largest(x, i), math.log(row_sum(out, i))
        for j in range(x.shape[1]):
            out[i, j] = (x[i, j] - top) - log_total


@kernel
def softmax_slope(g: Array, y: Array, out: Out) -> None:
    """The gradient of the logits, from that of y = softmax(logits)."""
    for i in range(y.shape[0]):
        mean = like(y, 0)
        for j in range(y.shape[1]):
            mean = add_in_any_order(mean, g[i, j] * y[i, j])
        for j in range(y.shape[1]):
            out[i, j] = y[i, j] * (g[i, j] - mean)
