"""Copies of matrices into the layouts that vector loops read fastest."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tinyreg.jit.calling import address_of
from tinyreg.jit.compiler import helper, large_helper
from tinyreg.jit.vectors import (
    INT64,
    VECTOR_BYTES,
    Vectors,
    advance,
    emit_offset,
    lanes,
)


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

    `source` and `target` are (pointer, row offsets, first row). `size` holds the numbers of rows
    and columns that may be read, and then of rows and columns that may be written.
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
        # Rows beyond the limit are stored over row 0. Going backwards writes the real row 0 last.
        for i in reversed(range(count)):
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
            if i + count <= height and j + count <= width:  # constant sizes compile without masks
                transpose_block(block, (count, count, count, count), mirror)
            else:
                transpose_block(block, (height - i, width - j, width - j, height - i), mirror)


@large_helper
def transpose_by_call(source: Any, height: int, width: int, target: Any) -> None:
    """`transpose` for a kernel that needs it in many places. Constant strides gain nothing here."""
    transpose(source, height, width, target)


@large_helper
def pack(matrix: Any, depth: int, width: int, panel: Any, stride: int) -> None:
    """Copy a matrix, which is (pointer, row stride, column stride), into dense and padded rows."""
    (data, rows, columns), count = matrix, lanes(panel)
    if columns == 1:
        for k in range(depth):
            for j in range(0, width, count):
                copy_vector(advance(data, k * rows + j), width - j, advance(panel, k * stride + j))
    elif rows == 1 and depth > 2:
        for j in range(0, width, count):
            for k in range(0, depth, count):
                source, target = (advance(data, k), columns, j), (advance(panel, j), stride, k)
                transpose_block(source, (width - j, depth - k, count, count), target)
    else:
        for k in range(depth):
            for j in range((width + count - 1) // count * count):
                panel[k * stride + j] = data[k * rows + min(j, width - 1) * columns]


@helper
def corner(matrix: Any, row: int, column: int) -> Any:
    """The submatrix whose top left element is at `row` and `column`."""
    data, rows, columns = matrix
    return advance(data, row * rows + column * columns), rows, columns


@helper
def as_panel(matrix: Any, depth: int, width: int, spare: Any, stride: int) -> Any:
    """A matrix as (pointer, row stride), with rows that are aligned and padded to whole vectors.

    A matrix that already has this layout is used in place. Any other is copied into `spare`.
    """
    (data, rows, columns), count = matrix, lanes(spare)
    ragged = (rows | width) % count or address_of(data) % VECTOR_BYTES
    # Rows that lie further apart would compete for the same cache sets, so those are copied too.
    if columns == 1 and not ragged and 0 < rows <= 8 * count:
        return data, rows
    pack(matrix, depth, width, spare, stride)
    return spare, stride
