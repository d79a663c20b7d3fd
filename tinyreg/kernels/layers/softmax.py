"""Softmax over the rows of a matrix, none of them empty."""

import math
from typing import Any

from tinyreg.jit.compiler import Array, Out, helper, kernel
from tinyreg.jit.scalars import add_in_any_order, exp, like
from tinyreg.kernels.tensor.special import larger


@helper
def largest(x: Any, i: int) -> Any:
    top = x[i, 0]
    if x.shape[1] >= 32:  # long enough to gain from vectorizing
        for j in range(x.shape[1]):
            top = larger(top, x[i, j])
    else:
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
def down_columns(x: Array, log: int, tops: Out, totals: Out, out: Out) -> None:
    """`softmax` or `log_softmax` along the middle axis of three."""
    for i in range(len(x)):
        for k in range(len(tops)):
            tops[k], totals[k] = x[i, 0, k], 0
        for j in range(x.shape[1]):
            for k in range(len(tops)):
                tops[k] = x[i, j, k] if x[i, j, k] > tops[k] else tops[k]
        for j in range(x.shape[1]):
            for k in range(len(tops)):
                out[i, j, k] = exp(x[i, j, k] - tops[k])
                totals[k] += out[i, j, k]
        for k in range(len(tops) if log else 0):
            totals[k] = math.log(totals[k])
        for j in range(x.shape[1]):
            for k in range(len(tops)):
                out[i, j, k] = (
                    (x[i, j, k] - tops[k]) - totals[k] if log else out[i, j, k] / totals[k]
                )


@kernel
def softmax_slope(g: Array, y: Array, out: Out) -> None:
    """The gradient of the logits, from that of y = softmax(logits)."""
    for i in range(y.shape[0]):
        mean = like(y, 0)
        for j in range(y.shape[1]):
            mean = add_in_any_order(mean, g[i, j] * y[i, j])
        for j in range(y.shape[1]):
            out[i, j] = y[i, j] * (g[i, j] - mean)
