"""Attention over arrays of shape (batch, heads, positions, features)."""

import math

from tinyreg.jit.compiler import Array, Out, kernel
from tinyreg.jit.scalars import exp, like, share
from tinyreg.jit.vectors import advance
from tinyreg.kernels.layers.softmax import largest, row_sum
from tinyreg.kernels.matmul.products import matrix_of


@kernel
def masked_softmax(
    part: int, parts: int, scores: Array, mask: Array, causal: int, out: Out
) -> None:
    """softmax(scores + mask), or zeros where a row is all masked. The mask's rows broadcast.

    With `causal`, row i sees only the keys up to i.
    """
    heads, length, keys = out.shape[1:]
    first, last = share(len(out) * heads, part, parts)
    for matrix in range(first, last):
        sample, head = divmod(matrix, heads)
        x, y, added = scores[sample, head], out[sample, head], matrix_of(mask, sample, head)[0]
        for i in range(length):
            row = advance(added, min(i, mask.shape[2] - 1) * keys)
            for j in range(keys):
                y[i, j] = like(y, -math.inf) if causal and j > i else x[i, j] + row[j]
            top = largest(y, i)
            top = like(y, 0) if top == -math.inf else top
            for j in range(keys):
                y[i, j] -= top
        for i in range(y.size):
            y.flat[i] = exp(y.flat[i])
        for i in range(length):
            total = row_sum(y, i)
            scale = like(y, 0) if total == 0 else like(y, 1) / total
            for j in range(keys):
                y[i, j] *= scale
