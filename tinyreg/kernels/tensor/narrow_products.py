"""Batches of products that are only a vector or two wide, as those of attention heads are."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tinyreg.jit.compiler import Strided, helper, kernel
from tinyreg.jit.scalars import share
from tinyreg.jit.vectors import (
    INT64,
    VECTOR_BYTES,
    Vectors,
    advance,
    emit_cases,
    emit_loop,
    lanes,
    scratch,
)
from tinyreg.kernels.matmul.packing import corner, pack
from tinyreg.kernels.matmul.products import DEPTH, Rows, factor

WIDEST_BYTES = 2 * VECTOR_BYTES
STRIP_ROWS, STRIP_BYTES = 12, DEPTH * VECTOR_BYTES


@helper
def _batch(array: Any) -> Any:
    """The first matrix, and the distances to the next sample and head: 0 where they broadcast."""
    samples, heads = array.strides[0] * (len(array) > 1), array.strides[1] * (array.shape[1] > 1)
    return factor(array), samples // array.itemsize, heads // array.itemsize


@helper
def _matrix(batch: Any, sample: int, head: int) -> Any:
    (start, rows, columns), samples, heads = batch
    return advance(start, sample * samples + head * heads), rows, columns


@kernel
def narrow_products(part: int, parts: int, a: Strided, b: Strided, out: Rows) -> None:
    """As `batched_matmul`, for a depth of at most DEPTH. It has less to set up for each matrix."""
    heads, height, width = out.shape[1:]
    depth, spare = a.shape[3], scratch(out, STRIP_BYTES)
    strips = (height + STRIP_ROWS - 1) // STRIP_ROWS
    rows = (height + strips - 1) // max(strips, 1)
    first, last = share(len(out) * heads, part, parts)
    sample, head = divmod(first, max(heads, 1))
    lefts, rights, results = _batch(a), _batch(b), _batch(out)
    for _ in range(first, last):
        target, stride, _ = _matrix(results, sample, head)
        left, right = _matrix(lefts, sample, head), _matrix(rights, sample, head)
        for column in range(0, width, lanes(spare)):
            columns, strip = min(lanes(spare), width - column), corner(right, 0, column)
            if strip[2] != 1:
                pack(strip, depth, columns, spare, lanes(spare))
                strip = spare, lanes(spare), 1
            for i in range(strips):
                top = i * rows
                result = advance(target, top * stride + column), stride
                size = min(rows, height - top), columns, depth
                _multiply_strip(corner(left, top, 0), strip, result, size)
        sample, head = (sample, head + 1) if head + 1 < heads else (sample + 1, 0)


@intrinsic
def _multiply_strip(typing: Any, left: Any, right: Any, out: Any, size: Any) -> Any:
    """out = left @ right, for at most STRIP_ROWS rows of one vector, summed in registers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        a, b, target, (height, width, depth) = (cgutils.unpack_tuple(builder, x) for x in args)
        vectors = Vectors(context, builder, out[0].dtype)
        mask = vectors.first(width)

        def moved(start: Any, index: Any, stride: Any) -> Any:
            return builder.gep(start, [builder.mul(index, stride)])

        for count in emit_cases(builder, height, range(1, STRIP_ROWS + 1)):
            sums = [cgutils.alloca_once_value(builder, vectors.zero) for _ in range(count)]
            with emit_loop(builder, depth) as k:
                terms, column = vectors.load(moved(b[0], k, b[1]), 0, mask), moved(a[0], k, a[2])
                for i, total in enumerate(sums):
                    value = vectors.splat(builder.load(moved(column, INT64(i), a[1])))
                    builder.store(vectors.multiply_add(value, terms, builder.load(total)), total)
            for i, total in enumerate(sums):
                vectors.store(builder.load(total), moved(target[0], INT64(i), target[1]), 0, mask)

    return types.void(left, right, out, size), emit
