"""The innermost pieces of a matrix product, written out vector by vector."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tinyreg.kernels.compiler import helper
from tinyreg.kernels.simd import INT64, REGISTERS, Vectors, advance, emit_offset, lanes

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
        whole = builder.udiv(builder.sub(width, INT64(1)), INT64(vectors.lanes))
        mask = vectors.first(builder.sub(width, builder.mul(whole, INT64(vectors.lanes))))
        done = builder.append_basic_block()
        shapes = builder.switch(builder.add(builder.mul(height, INT64(TILE_VECTORS)), whole), done)
        for rows in range(1, TILE_ROWS + 1):
            for unmasked in range(TILE_VECTORS):
                block = builder.append_basic_block()
                shapes.add_case(INT64(rows * TILE_VECTORS + unmasked), block)
                builder.position_at_end(block)
                _emit_tile(vectors, matrices, rows, [None] * unmasked + [mask], depth)
                builder.branch(done)
        builder.position_at_end(done)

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
    with cgutils.for_range(builder, depth) as loop:
        right_row = row(right, loop.index)
        factors = [vectors.load(right_row, j) for j in range(len(masks))]
        column = emit_offset(builder, inner, builder.add(first_inner, loop.index))
        for i in range(height):
            value = vectors.splat(builder.load(builder.gep(left_rows[i], [column])))
            for j, factor in enumerate(factors):
                total = vectors.multiply_add(value, factor, builder.load(sums[i, j]))
                builder.store(total, sums[i, j])
    for i, j in cells:
        vectors.store(builder.load(sums[i, j]), row(out, INT64(i)), j, masks[j])


@intrinsic
def copy_vector(typing: Any, source: Any, count: Any, target: Any) -> Any:
    """Write one whole vector: up to `count` elements of `source`, then zeros."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vectors = Vectors(context, builder, source.dtype)
        vectors.store(vectors.load(args[0], mask=vectors.first(args[1])), args[2])

    return types.void(source, types.int64, target), emit


@intrinsic
def transpose_block(typing: Any, source: Any, size: Any, target: Any) -> Any:
    """Transpose up to a vector's worth of rows and columns.

    `source` and `target` are (pointer, row offsets, first row). `size` is the rows and columns
    that may be read, then those that may be written.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        reader, (height, width, rows_out, columns_out), writer = (
            cgutils.unpack_tuple(builder, arg) for arg in args
        )

        def row(matrix: Any, i: int, limit: Any) -> Any:
            index = builder.select(builder.icmp_signed("<", INT64(i), limit), INT64(i), INT64(0))
            place = emit_offset(builder, matrix[1], builder.add(matrix[2], index))
            return builder.gep(matrix[0], [place])

        vectors = Vectors(context, builder, source[0].dtype)
        count, read, written = vectors.lanes, vectors.first(width), vectors.first(columns_out)
        rows = [vectors.load(row(reader, i, height), mask=read) for i in range(count)]
        # Each round swaps the off-diagonal blocks of one size: 1, 2, 4, ...
        for block in (2**power for power in range(count.bit_length() - 1)):
            upper = [j - block + count if j & block else j for j in range(count)]
            lower = [j + count if j & block else j + block for j in range(count)]
            rows = [
                vectors.shuffle(rows[i & ~block], rows[i | block], lower if i & block else upper)
                for i in range(count)
            ]
        for i in reversed(range(count)):  # surplus rows land on the first, which is written last
            vectors.store(rows[i], row(writer, i, rows_out), mask=written)

    return types.void(source, size, target), emit


@helper
def transpose(source: Any, height: int, width: int, target: Any) -> None:
    """Transpose a matrix of any size. Both matrices are (pointer, row offsets, first row)."""
    count = lanes(source[0])
    for i in range(0, height, count):
        for j in range(0, width, count):
            block = (advance(source[0], j), source[1], source[2] + i)
            mirror = (advance(target[0], i), target[1], target[2] + j)
            if i + count <= height and j + count <= width:  # constants remove the masks
                transpose_block(block, (count, count, count, count), mirror)
            else:
                transpose_block(block, (height - i, width - j, width - j, height - i), mirror)
