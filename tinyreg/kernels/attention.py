"""Attention over arrays of shape (batch, heads, positions, features)."""

import math
from typing import Annotated, Any

from numpy.typing import NDArray

from tinyreg.kernels.compiler import Array, Out, Strided, helper, kernel
from tinyreg.kernels.products import factor, product
from tinyreg.kernels.scalar import exp, like, share
from tinyreg.kernels.simd import advance, pointer
from tinyreg.kernels.softmax import largest, row_sum

Rows = Annotated[NDArray[Any], "strided", "written"]  # only the last axis must be dense


@helper
def _matrix(array: Any, sample: int, head: int) -> Any:
    start, rows, columns = factor(array)
    place = sample * array.strides[0] + head * array.strides[1]
    return advance(start, place // array.itemsize), rows, columns


@kernel
def products(part: int, parts: int, a: Strided, b: Strided, out: Rows) -> None:
    """out = a @ b. The heads need not be gathered from between the positions first."""
    size = (a.shape[2], b.shape[3], a.shape[3])
    first, last = share(len(out), part, parts)
    for i in range(first, last):
        for head in range(out.shape[1]):
            target, stride, _ = _matrix(out, i, head)
            left, right = _matrix(a, i, head), _matrix(b, i, head)
            product(left, right, (target, -1), (target, stride), size)


@kernel
def masked_softmax(part: int, parts: int, scores: Array, mask: Array, out: Out) -> None:
    """softmax(scores + mask), or zeros where a row is all masked. The mask's rows broadcast."""
    heads, length, keys = out.shape[1:]
    first, last = share(len(out), part, parts)
    for sample in range(first, last):
        for head in range(heads):
            x, y = scores[sample, head], out[sample, head]
            added = mask[min(sample, len(mask) - 1), min(head, mask.shape[1] - 1)]
            for i in range(length):
                row = advance(pointer(added), min(i, len(added) - 1) * keys)
                for j in range(keys):
                    y[i, j] = x[i, j] + row[j]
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
