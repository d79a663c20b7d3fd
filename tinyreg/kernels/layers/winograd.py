"""Wide 3×3 convolutions by Winograd's algorithm F(2×2, 3×3) (Lavin and Gray, 2016).

A 2×2 tile of the output is Aᵀ[(G w Gᵀ) ⊙ (Bᵀ x B)]A, for a filter w and a 4×4 tile x of the input.
That takes 16 multiplications in place of 36. Summed over the channels, each of those 16 points is a
matrix product of (tiles, channels) by (channels, filters). The gradients take the same steps in
reverse, with the matrices transposed.

Larger tiles would save more, but they round worse, and spread a NaN beyond its own windows.
"""

import functools
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tinyreg.jit.compiler import Array, Out, helper, kernel
from tinyreg.jit.scalars import share
from tinyreg.jit.vector_loops import aligned, clear
from tinyreg.jit.vectors import (
    INT64,
    Vectors,
    advance,
    emit_loop,
    emit_offset,
    lanes,
    pointer,
    scratch,
)
from tinyreg.kernels.layers.convolution import INPUT, OUTPUT, WEIGHT, add_bias
from tinyreg.kernels.matmul.packing import transpose
from tinyreg.kernels.matmul.products import ROW_BYTES, product
from tinyreg.kernels.matmul.tile import TILE_VECTORS

POINTS, TAPS = 16, 9
TAPS_BYTES = TAPS * ROW_BYTES

A = np.array([[1, 0], [1, 1], [1, -1], [0, -1]])
B = np.array([[1, 0, 0, 0], [0, 1, -1, 1], [-1, 1, 1, 0], [0, 0, 0, -1]])
G = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]])


def _emit_transform(vectors: Vectors, matrix: np.ndarray, tile: list[Any]) -> list[Any]:
    """matrix @ tile @ matrixᵀ, for a square tile of vectors in row-major order."""
    builder, size = vectors.builder, matrix.shape[1]

    def combine(factors: np.ndarray, values: list[Any]) -> Any:
        used = np.flatnonzero(factors)  # 0 · NaN would spread the NaN
        terms = (builder.fmul(vectors.type(float(factors[i])), values[i]) for i in used)
        return functools.reduce(builder.fadd, terms)

    half = [[combine(row, tile[j::size]) for j in range(size)] for row in matrix]
    return [combine(row, values) for values in half for row in matrix]


def _transform(matrix: np.ndarray, add: bool = False) -> Any:
    """An intrinsic that writes, or adds, matrix @ tile @ matrixᵀ for `count` tiles.

    `source` and `target` are (pointer, offsets of the tiles, offsets within a tile). Each element
    of a tile is a run of `width` channels, which must fill whole vectors.
    """

    @intrinsic
    def transform(typing: Any, source: Any, target: Any, count: Any, width: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            vectors = Vectors(context, builder, source[0].dtype)
            step = INT64(vectors.lanes)

            def places(tiles: Any, tile: Any, channel: Any, side: int) -> list[Any]:
                start, corners, offsets = cgutils.unpack_tuple(builder, tiles)
                start = builder.gep(
                    start, [builder.add(emit_offset(builder, corners, tile), channel)]
                )
                steps = (emit_offset(builder, offsets, INT64(i)) for i in range(side * side))
                return [builder.gep(start, [offset]) for offset in steps]

            with (
                emit_loop(builder, args[2]) as t,
                emit_loop(builder, builder.udiv(args[3], step)) as v,
            ):
                channel = builder.mul(v, step)
                tile = [vectors.load(at) for at in places(args[0], t, channel, matrix.shape[1])]
                results = _emit_transform(vectors, matrix, tile)
                for value, at in zip(
                    results, places(args[1], t, channel, len(matrix)), strict=True
                ):
                    vectors.store(builder.fadd(value, vectors.load(at)) if add else value, at)

        return types.void(source, target, types.int64, types.int64), emit

    return transform


x_to_points, add_points_to_x = _transform(B.T), _transform(B, add=True)
y_to_points, points_to_y = _transform(A), _transform(A.T)
taps_to_points, add_points_to_taps = _transform(G), _transform(G.T, add=True)


@kernel
def transform_weight(
    part: int,
    parts: int,
    task: int,
    given: Array,
    out: Out,
    channels: int,
    filters: int,
    slices: int,
    apart: int,
) -> None:
    """Turn the weight into a matrix per point, which lie `apart` elements from each other.

    A matrix is (channels, filters), or (filters, channels) for INPUT. It is stored as panels, which
    are strips of columns that are contiguous in memory. WEIGHT goes the other way: it sums the
    matrices of all slices of the batch, and turns them into the weight's gradient.
    """
    weight = pointer(out) if task == WEIGHT else pointer(given)
    points = aligned(given) if task == WEIGHT else aligned(out)
    depth, width, down, across = channels, filters, TAPS, TAPS * channels
    if task == INPUT:
        depth, width, down, across = width, depth, across, down
    taps, stride = scratch(weight, TAPS_BYTES), lanes(weight) * TILE_VECTORS
    first, last = share((width + stride - 1) // stride * depth, part, parts)
    for row in range(first, last):
        panel, k = divmod(row, depth)
        columns = min(stride, width - panel * stride)
        by_column, by_tap = (advance(weight, k * down), across, panel * stride), (taps, stride, 0)
        clear(taps, TAPS * stride)
        if task == WEIGHT:
            for piece in range(slices):
                own = advance(points, piece * POINTS * apart + row * stride)
                add_points_to_taps((own, 0, apart), (taps, 0, stride), 1, stride)
            transpose(by_tap, TAPS, columns, by_column)
        else:
            transpose(by_column, columns, TAPS, by_tap)
            taps_to_points((taps, 0, stride), (advance(points, row * stride), 0, apart), 1, stride)


@helper
def multiply(task: int, x: Any, y: Any, weight: Any, point: int, size: Any, add: bool) -> None:
    """One point's matrix product, a panel at a time.

    `x` and `y` are (pointer, distance between tiles, distance between points).
    """
    (tiles, channels, filters), stride = size, lanes(weight) * TILE_VECTORS
    left_side, right_side, depth = (y, x, filters) if task == INPUT else (x, y, channels)
    rows, step, width = advance(left_side[0], point * left_side[2]), left_side[1], right_side[1]
    for first in range(0, width, stride):
        panel, columns = advance(weight, first * depth), min(stride, width - first)
        strip = advance(right_side[0], point * right_side[2] + first)
        if task == WEIGHT:  # panel = rowsᵀ @ strip
            left, right, out = (rows, 1, step), (strip, width, 1), (panel, stride)
        else:  # strip = rows @ panel
            left, right, out = (rows, step, 1), (panel, stride, 1), (strip, width)
        shape = (depth, columns, tiles) if task == WEIGHT else (tiles, columns, depth)
        product(left, right, (panel, stride if add else -1), out, shape)


@kernel
def convolve(
    part: int,
    parts: int,
    task: int,
    x: Array,
    weight: Array,
    y: Array,
    bias: Array,
    out: Out,
    spare: Out,
    x_interior: Array,
    x_corners: Array,
    x_tile: Array,
    x_padded: int,
    x_apart: int,
    y_interior: Array,
    y_corners: Array,
    y_tile: Array,
    y_padded: int,
    y_apart: int,
    count: int,
    block: int,
    channels: int,
    filters: int,
    slices: int,
    apart: int,
) -> None:
    """Compute one of `x`, `weight` and `y` into `out`. All are flat, and that one is not read.

    The weight is in the form of `transform_weight`, and `spare` has a row for each part.
    `ops.layers.winograd.WinogradPlan` describes the other arguments.
    """
    parts = min(parts, len(spare))
    if part >= parts:
        return
    (chunk, tiles), x_width, y_width = x_corners.shape, x_tile[1], y_tile[1]
    x_image = aligned(spare[part])
    y_image = advance(x_image, chunk * x_padded)
    x_points = (advance(y_image, chunk * y_padded), x_width, x_apart)
    y_points = (advance(x_points[0], POINTS * x_apart), y_width, y_apart)
    sides = (  # indexed by OUTPUT and INPUT
        (pointer(y), filters, y_interior.shape[1], y_image, pointer(y_interior)),
        (pointer(x), channels, x_interior.shape[1], x_image, pointer(x_interior)),
    )
    clear(x_image, chunk * (x_padded + y_padded))
    # Only the weight's gradient sums over the batch, so only its slices must ignore the number of
    # threads. Where those are too few, several threads share the points of one slice.
    slices = slices if task == WEIGHT else parts
    low, high = share(slices * POINTS, part, parts)
    for piece in range(low // POINTS, (high + POINTS - 1) // POINTS):
        matrices = (
            advance(aligned(out), piece * POINTS * apart) if task == WEIGHT else aligned(weight)
        )
        begin, end = share(count, piece, slices)
        for first in range(begin, end, chunk):
            images = min(chunk, end - first)
            for side in range(2):
                data, planes, size, image, interior = sides[side]
                for i in range(0 if side == task else images):
                    source = (data, size, (first + i) * planes)
                    transpose(source, planes, size, (image, interior, i * size))
            if task == INPUT:
                clear(x_image, images * x_padded)
            blocks = (images * tiles + block - 1) // block
            for b in range(blocks):
                top, bottom = share(images * tiles, b, blocks)
                x_tiles = (x_image, advance(pointer(x_corners), top), pointer(x_tile))
                y_tiles = (y_image, advance(pointer(y_corners), top), pointer(y_tile))
                height, add = bottom - top, task == WEIGHT and first + b > begin
                if task != INPUT:
                    x_to_points(x_tiles, x_points, height, x_width)
                if task != OUTPUT:
                    y_to_points(y_tiles, y_points, height, y_width)
                for p in range(max(low - piece * POINTS, 0), min(high - piece * POINTS, POINTS)):
                    matrix, shape = advance(matrices, p * apart), (height, channels, filters)
                    multiply(task, x_points, y_points, matrix, p, shape, add)
                if task == INPUT:
                    add_points_to_x(x_points, x_tiles, height, x_width)
                if task == OUTPUT:
                    points_to_y(y_points, y_tiles, height, y_width)
            if task != WEIGHT:
                _, planes, size, image, interior = sides[task]
                for i in range(images):
                    target = advance(pointer(out), (first + i) * planes * size)
                    transpose((image, interior, i * size), size, planes, (target, size, 0))
                    add_bias(bias, target, size)
