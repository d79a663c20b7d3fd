"""The innermost pieces of a matrix product, written out vector by vector."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tinyreg.jit.vectors import INT64, REGISTERS, Vectors, emit_cases, emit_loop, emit_offset

# The sums of a tile, a row of the right factor and one broadcast value all stay in registers.
TILE_ROWS, TILE_VECTORS = 6, REGISTERS // 8


@intrinsic
def multiply_tile(typing: Any, left: Any, right: Any, start: Any, out: Any, size: Any) -> Any:
    """out = start + left @ right, for at most TILE_ROWS rows of TILE_VECTORS vectors.

    `left` is (pointer, row offsets, first row, inner offsets, first inner index). The other three
    matrices are (pointer, row stride), and `size` is (height, width, depth). Rows of `right` are
    read in whole vectors, so they must be padded.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        *matrices, (height, width, depth) = (cgutils.unpack_tuple(builder, arg) for arg in args)
        vectors = Vectors(context, builder, out[0].dtype)
        whole, mask = vectors.split(width)
        shape = builder.add(builder.mul(height, INT64(TILE_VECTORS)), whole)
        for case in emit_cases(builder, shape, range(TILE_VECTORS, (TILE_ROWS + 1) * TILE_VECTORS)):
            rows, unmasked = divmod(case, TILE_VECTORS)
            _emit_tile(vectors, matrices, rows, [None] * unmasked + [mask], depth)

    return types.void(left, right, start, out, size), emit


def _emit_tile(vectors: Vectors, matrices: Any, height: int, masks: list[Any], depth: Any) -> None:
    builder = vectors.builder
    (left, rows, first_row, inner, first_inner), right, start, out = matrices

    def row(matrix: Any, index: Any) -> Any:
        return builder.gep(matrix[0], [emit_offset(builder, matrix[1], index)])

    starts = [row(start, INT64(i)) for i in range(height)]
    sums = [vectors.load(line, j, mask) for line in starts for j, mask in enumerate(masks)]
    left_rows = [row((left, rows), builder.add(first_row, INT64(i))) for i in range(height)]
    with emit_loop(builder, depth, sums) as k:
        right_row = row(right, k)
        factors = [vectors.load(right_row, j) for j in range(len(masks))]
        column = emit_offset(builder, inner, builder.add(first_inner, k))
        values = (vectors.splat(builder.load(builder.gep(line, [column]))) for line in left_rows)
        terms = ((value, factor) for value in values for factor in factors)
        sums[:] = [vectors.multiply_add(*x, total) for x, total in zip(terms, sums, strict=True)]
    outs = (row(out, INT64(i)) for i in range(height))
    places = ((line, j, mask) for line in outs for j, mask in enumerate(masks))
    for total, place in zip(sums, places, strict=True):
        vectors.store(total, *place)


@intrinsic
def dot(typing: Any, a: Any, b: Any, count: Any) -> Any:
    """The sum of a[i] · b[i] for i below `count`, which is at least 1."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors = Vectors(context, builder, a.dtype)
        whole, mask = vectors.split(args[2])

        def add(index: Any, total: Any, mask: Any = None) -> Any:
            first = builder.mul(index, INT64(vectors.lanes))
            x, y = (vectors.load(builder.gep(line, [first]), mask=mask) for line in args[:2])
            return vectors.multiply_add(x, y, total)

        sums = [add(whole, vectors.zero, mask)]
        with emit_loop(builder, whole, sums) as index:
            sums[0] = add(index, sums[0])
        return vectors.sum(sums[0])

    return a.dtype(a, b, types.int64), emit
