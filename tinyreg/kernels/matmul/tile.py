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

    cells = [(i, j) for i in range(height) for j in range(len(masks))]
    sums = {cell: cgutils.alloca_once(builder, vectors.type) for cell in cells}
    for i, j in cells:
        builder.store(vectors.load(row(start, INT64(i)), j, masks[j]), sums[i, j])
    left_rows = [row((left, rows), builder.add(first_row, INT64(i))) for i in range(height)]
    with emit_loop(builder, depth) as k:
        right_row = row(right, k)
        factors = [vectors.load(right_row, j) for j in range(len(masks))]
        column = emit_offset(builder, inner, builder.add(first_inner, k))
        for i in range(height):
            value = vectors.splat(builder.load(builder.gep(left_rows[i], [column])))
            for j, factor in enumerate(factors):
                total = vectors.multiply_add(value, factor, builder.load(sums[i, j]))
                builder.store(total, sums[i, j])
    for i, j in cells:
        vectors.store(builder.load(sums[i, j]), row(out, INT64(i)), j, masks[j])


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

        total = cgutils.alloca_once_value(builder, add(whole, vectors.zero, mask))
        with emit_loop(builder, whole) as index:
            builder.store(add(index, builder.load(total)), total)
        return vectors.sum(builder.load(total))

    return a.dtype(a, b, types.int64), emit
