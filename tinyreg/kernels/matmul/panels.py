"""Matrix products whose right factor is packed once and used many times, as in a recurrent layer.

A panel is a strip of that factor's columns, as wide as a tile and contiguous in memory.
"""

from typing import Any

import numpy as np

from tinyreg.jit.compiler import Out, Strided, helper, kernel
from tinyreg.jit.scalars import share
from tinyreg.jit.vector_loops import SLACK, aligned
from tinyreg.jit.vectors import advance, lanes
from tinyreg.kernels.matmul.packing import corner, pack
from tinyreg.kernels.matmul.products import ROW_BYTES, factor
from tinyreg.kernels.matmul.tile import TILE_ROWS, TILE_VECTORS, multiply_tile


def panels_size(matrix: np.ndarray) -> int:
    """How many elements `pack_panels` needs for a matrix."""
    (depth, width), stride = matrix.shape, ROW_BYTES // matrix.itemsize
    return -(-width // stride) * (depth + stride) * stride + SLACK


@helper
def _panel(panels: Any, depth: int, first: int) -> Any:
    """The aligned panel that starts at column `first`, with spare rows for `pack`."""
    start = aligned(panels)
    return advance(start, first * (depth + lanes(start)))


@kernel
def pack_panels(matrix: Strided, panels: Out) -> None:
    """Lay out a right factor for `multiply`."""
    (depth, width), stride = matrix.shape, ROW_BYTES // matrix.itemsize
    for first in range(0, width, stride):
        columns, panel = min(stride, width - first), _panel(panels, depth, first)
        pack(corner(factor(matrix), 0, first), depth, columns, panel, stride)


@helper
def multiply(left: Any, panels: Any, start: Any, out: Any, size: Any) -> None:
    """out = start + left @ panels, for dense rows. `start` is (pointer, row stride)."""
    height, width, depth = size
    stride, tiles = lanes(out) * TILE_VECTORS, (height + TILE_ROWS - 1) // TILE_ROWS
    for first in range(0, width, stride):
        for tile in range(tiles):
            top, bottom = share(height, tile, tiles)
            multiply_tile(
                (left, depth, top, 1, 0),
                (_panel(panels, depth, first), stride),
                (advance(start[0], top * start[1] + first), start[1]),
                (advance(out, top * width + first), width),
                (bottom - top, min(stride, width - first), depth),
            )
