"""Matrix products that avoid the setup cost of BLAS, which dominates on small matrices.

The right factor is cut into panels that fit the cache, and the result is computed in tiles that fit
the registers.
"""

from typing import Annotated, Any

from numpy.typing import NDArray

from tinyreg.jit.compiler import Array, Out, Strided, helper, kernel, large_helper
from tinyreg.jit.scalars import like, share
from tinyreg.jit.vector_loops import clear
from tinyreg.jit.vectors import VECTOR_BYTES, advance, lanes, pointer, scratch
from tinyreg.kernels.matmul.packing import as_panel, corner
from tinyreg.kernels.matmul.skip_zeros import has_many_zeros, sparse_product
from tinyreg.kernels.matmul.tile import TILE_ROWS, TILE_VECTORS, dot, multiply_tile

DEPTH = 128  # rows of the right factor in a panel, which then fits the first-level cache
ROW_BYTES = TILE_VECTORS * VECTOR_BYTES
PANEL_BYTES = DEPTH * ROW_BYTES

Rows = Annotated[NDArray[Any], "strided", "written"]  # only the last axis must be dense


@large_helper
def product(left: Any, right: Any, start: Any, out: Any, size: Any) -> None:
    """out = start + left @ right.

    The factors are (pointer, row stride, column stride). In place of its strides, `left` may have
    pointers to tables of offsets. `out` and `start` are (pointer, row stride). A stride of 0 in
    `start` repeats one row, as for a bias, and a negative stride means that there is nothing to
    add. `size` is (height, width, depth).
    """
    height, width, depth = size
    spare, zeros = scratch(out[0], PANEL_BYTES), scratch(out[0], ROW_BYTES)
    stride = lanes(spare) * TILE_VECTORS
    clear(zeros, stride)
    tiles = (height + TILE_ROWS - 1) // TILE_ROWS
    # Spread the rows evenly over the tiles, because a leftover tile of one row would be slow.
    short, taller = divmod(height, max(tiles, 1))
    for first in range(0, width, stride):
        columns = min(stride, width - first)
        for top in range(0, max(depth, 1), DEPTH):
            inner = min(DEPTH, depth - top)
            panel = as_panel(corner(right, top, first), inner, columns, spare, stride)
            source, step = out if top else start
            for tile in range(tiles):
                row = tile * short + min(tile, taller)
                multiply_tile(
                    (left[0], left[1], row, left[2], top),
                    panel,
                    (zeros, 0) if step < 0 else (advance(source, row * step + first), step),
                    (advance(out[0], row * out[1] + first), out[1]),
                    (short + (tile < taller), columns, inner),
                )


@large_helper
def dot_products(left: Any, right: Any, start: Any, out: Any, size: Any) -> None:
    """As `product`, for factors contiguous along the depth. `start` must be a bias or absent."""
    height, width, depth = size
    for j in range(width):
        bias = like(out[0], 0) if start[1] < 0 else start[0][j]
        for i in range(height):
            row, column = advance(left[0], i * left[1]), advance(right[0], j * right[2])
            out[0][i * out[1] + j] = bias + dot(row, column, depth)


@helper
def factor(array: Any) -> Any:
    """The last two axes of an array, as `product` takes them."""
    return pointer(array), array.strides[-2] // array.itemsize, array.strides[-1] // array.itemsize


@kernel
def matmul(part: int, parts: int, a: Strided, b: Strided, bias: Array, out: Out) -> None:
    """out = a @ b + bias. Pass an empty array for no bias."""
    (height, depth), width = a.shape, b.shape[1]
    top, bottom, first, last = 0, height, 0, width
    if parts > 1:
        stride = lanes(pointer(out)) * TILE_VECTORS
        panels = (width + stride - 1) // stride
        # Both branches split a layer's weights, or their gradient, between the threads as the
        # optimizer does. Each thread then finds its part in its own cache.
        if depth >= height and (panels >= 4 * parts or panels % parts == 0):
            first, last = share(panels, part, parts)
            first, last = first * stride, min(last * stride, width)
        else:
            top, bottom = share(height, part, parts)
    left, right = corner(factor(a), top, 0), corner(factor(b), 0, first)
    start = advance(pointer(bias), first), 0 if bias.size else -1
    target = advance(pointer(out), top * width + first), width
    size = bottom - top, last - first, depth
    thin = (width <= 3 and depth >= 8 * width) or (height == 1 and depth >= 32)
    if thin and left[2] == 1 == right[1]:  # a tile would be mostly empty
        dot_products(left, right, start, target, size)
    elif has_many_zeros(left, size):
        sparse_product(left, right, start, target, size)
    else:
        product(left, right, start, target, size)


@helper
def matrix_of(array: Any, sample: int, head: int) -> Any:
    """One sample's and head's matrix. Either dimension may broadcast."""
    start, rows, columns = factor(array)
    sample, head = min(sample, len(array) - 1), min(head, array.shape[1] - 1)
    place = sample * array.strides[0] + head * array.strides[1]
    return advance(start, place // array.itemsize), rows, columns


@kernel
def batched_matmul(part: int, parts: int, a: Strided, b: Strided, out: Rows) -> None:
    """out = a @ b over two batch dimensions, so attention's heads need not be gathered first."""
    size = (a.shape[2], b.shape[3], a.shape[3])
    first, last = share(len(out) * out.shape[1], part, parts)
    for i in range(first, last):
        sample, head = divmod(i, out.shape[1])
        target, stride, _ = matrix_of(out, sample, head)
        left, right = matrix_of(a, sample, head), matrix_of(b, sample, head)
        product(left, right, (target, -1), (target, stride), size)


@kernel
def sum_rows(matrix: Array, out: Out) -> None:
    for j in range(matrix.shape[1]):
        out[j] = 0
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            out[j] += matrix[i, j]
