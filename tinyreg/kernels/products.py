"""Matrix products. On small matrices BLAS spends most of its time preparing; these do not."""

from typing import Any

from tinyreg.kernels.compiler import Array, Out, Strided, helper, kernel
from tinyreg.kernels.scalar import share
from tinyreg.kernels.simd import VECTOR_BYTES, advance, is_dense, lanes, offset, pointer, scratch
from tinyreg.kernels.tile import (
    TILE_ROWS,
    TILE_VECTORS,
    copy_vector,
    multiply_tile,
    transpose_block,
)

DEPTH = 128  # rows of the right factor in a panel, which then fits the first-level cache
ROW_BYTES = TILE_VECTORS * VECTOR_BYTES
PANEL_BYTES = DEPTH * ROW_BYTES


@helper
def pack(right: Any, top: int, depth: int, first: int, width: int, panel: Any) -> None:
    """Copy a block of the right factor into dense, padded rows."""
    data, inner, columns = right
    count = lanes(panel)
    stride = count * TILE_VECTORS
    if is_dense(columns):
        for k in range(depth):
            row = advance(data, offset(inner, top + k) + first)
            for j in range(0, width, count):
                copy_vector(advance(row, j), width - j, advance(panel, k * stride + j))
    elif is_dense(inner) and depth > 2:
        for j in range(0, width, count):
            for k in range(0, depth, count):
                source = (advance(data, top + k), columns, first + j)
                target = (advance(panel, j), stride, k)
                transpose_block(source, (width - j, depth - k, count, count), target)
    else:
        for k in range(depth):
            for j in range((width + count - 1) // count * count):
                column = offset(columns, first + min(j, width - 1))
                panel[k * stride + j] = data[offset(inner, top + k) + column]


@helper
def product(left: Any, right: Any, start: Any, out: Any, size: Any, part: int, parts: int) -> None:
    """out = start + left @ right, or one of `parts` shares of it.

    The factors are (pointer, row offsets, column offsets), each either a stride or a pointer to a
    table. `out` is (pointer, row stride). So is `start`, where a stride of 0 repeats a bias and
    one below 0 stands for zeros. `size` is (height, width, depth).
    """
    height, width, depth = size
    panel, zeros = scratch(out[0], PANEL_BYTES), scratch(out[0], ROW_BYTES)
    stride = lanes(panel) * TILE_VECTORS
    for j in range(stride):
        zeros[j] = 0
    panels, tiles = (width + stride - 1) // stride, (height + TILE_ROWS - 1) // TILE_ROWS
    # Either way a layer's weights, and their gradient, are cut where the optimizer cuts them.
    by_columns = depth >= height and (panels >= 4 * parts or panels % parts == 0)
    first_panel, last_panel = share(panels, part, parts) if by_columns else (0, panels)
    first_tile, last_tile = (0, tiles) if by_columns else share(tiles, part, parts)
    short, taller = divmod(height, max(tiles, 1))  # even heights: a tile of one row is slow
    for first in range(first_panel * stride, last_panel * stride, stride):
        columns = min(stride, width - first)
        for top in range(0, max(depth, 1), DEPTH):
            inner = min(DEPTH, depth - top)
            pack(right, top, inner, first, columns, panel)
            source, step = out if top else start
            for tile in range(first_tile, last_tile):
                row = tile * short + min(tile, taller)
                multiply_tile(
                    (left[0], left[1], row, left[2], top),
                    (panel, stride),
                    (zeros, 0) if step < 0 else (advance(source, row * step + first), step),
                    (advance(out[0], row * out[1] + first), out[1]),
                    (short + (tile < taller), columns, inner),
                )


@helper
def factor(array: Any) -> Any:
    """The last two axes of an array, as `product` takes them."""
    return pointer(array), array.strides[-2] // array.itemsize, array.strides[-1] // array.itemsize


@kernel
def matmul(part: int, parts: int, a: Strided, b: Strided, bias: Array, out: Out) -> None:
    """out = a @ b + bias. An empty bias is none."""
    start = (pointer(bias), 0 if bias.size else -1)
    size = (a.shape[0], b.shape[1], a.shape[1])
    product(factor(a), factor(b), start, (pointer(out), b.shape[1]), size, part, parts)


@kernel
def batched_matmul(part: int, parts: int, a: Strided, b: Strided, out: Out) -> None:
    size = (a.shape[1], b.shape[2], a.shape[2])
    first, last = share(len(out), part, parts)
    for i in range(first, last):
        target = pointer(out[i])
        product(factor(a[i]), factor(b[i]), (target, -1), (target, b.shape[2]), size, 0, 1)


@kernel
def sum_rows(matrix: Array, out: Out) -> None:
    for j in range(matrix.shape[1]):
        out[j] = 0
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            out[j] += matrix[i, j]
