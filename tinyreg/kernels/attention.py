"""Attention over arrays of shape (batch, heads, positions, features)."""

import math
from typing import Annotated, Any

from numpy.typing import NDArray

from tinyreg.kernels.compiler import Array, Out, Strided, helper, kernel
from tinyreg.kernels.products import factor, product
from tinyreg.kernels.scalar import exp, like, share
from tinyreg.kernels.simd import advance
from tinyreg.kernels.softmax import largest, row_sum

Rows = Annotated[NDArray[Any], "strided", "written"]  # only the last axis must be dense


@helper
def _matrix(array: Any, sample: int, head: int) -> Any:
    """One sample's and head's matrix. Either dimension may broadcast."""
    start, rows, columns = factor(array)
    sample, head = min(sample, len(array) - 1), min(head, array.shape[1] - 1)
    place = sample * array.strides[0] + head * array.strides[1]
    return advance(start, place // array.itemsize), rows, columns


@kernel
def products(part: int, parts: int, a: Strided, b: Strided, out: Rows) -> None:
    """out = a @ b. The heads need not be gathered from between the positions first."""
    size = (a.shape[2], b.shape[3], a.shape[3])
    first, last = share(len(out) * out.shape[1], part, parts)
    for i in range(first, last):
        sample, head = divmod(i, out.shape[1])
        target, stride, _ = _matrix(out, sample, head)
        left, right = _matrix(a, sample, head), _matrix(b, sample, head)
        product(left, right, (target, -1), (target, stride), size)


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
        x, y, added = scores[sample, head], out[sample, head], _matrix(mask, sample, head)[0]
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
