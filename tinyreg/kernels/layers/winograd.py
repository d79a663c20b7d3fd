"""Wide 3×3 and 5×5 convolutions by Winograd's algorithm (Lavin and Gray, 2016).

A 2×2 tile of the output is Aᵀ[(G w Gᵀ) ⊙ (Bᵀ x B)]A, for a 3×3 filter w and a 4×4 tile x of the
input. That takes 16 multiplications in place of 36, and a 5×5 filter takes 36 in place of 100.
Summed over the channels, each of those points is a matrix product of (tiles, channels) by
(channels, filters). The gradients take the same steps in reverse, with the matrices transposed.

Larger tiles would save more, but they round worse, and spread a NaN beyond its own windows.
"""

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
    emit_cases,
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

# For each size of filter, where its polynomial is evaluated, besides infinity. Those for 5 give a
# quarter of the rounding error of the usual ±1 and ±2.
NODES = {3: (0, 1, -1), 5: (0, 0.75, -0.75, 1.5, -1.5)}
VECTOR = 16  # elements that fill whole vectors, for any dtype and processor
TAPS_BYTES = max(NODES) ** 2 * ROW_BYTES


def _matrices(side: int) -> dict[str, np.ndarray]:
    """Toom and Cook's matrices: A and G evaluate polynomials at the nodes, and B interpolates."""
    nodes = np.array(NODES[side], float)
    others = [np.delete(nodes, i) for i in range(side)]
    scales = [np.prod(node - rest) for node, rest in zip(nodes, others, strict=True)]
    a, g = (np.vstack([np.vander(nodes, n, increasing=True), np.eye(n)[-1]]) for n in (2, side))
    b = np.array([*([0, *np.poly(rest)] for rest in others), np.poly(nodes)]).T[::-1]
    return {"A": a, "B": b, "G": g / np.c_[[*scales, 1]]}


def _emit_transform(vectors: Vectors, matrix: np.ndarray, tile: list[Any]) -> list[Any]:
    """matrix @ tile @ matrixᵀ, for a square tile of vectors in row-major order."""

    def combine(factors: np.ndarray, values: list[Any]) -> Any:
        used = np.flatnonzero(factors)  # 0 · NaN would spread the NaN
        first, *rest = ((vectors.type(float(factors[i])), values[i]) for i in used)
        total = vectors.builder.fmul(*first)
        for factor, value in rest:
            total = vectors.multiply_add(factor, value, total)
        return total

    size = matrix.shape[1]
    half = [[combine(row, tile[j::size]) for j in range(size)] for row in matrix]
    return [combine(row, values) for values in half for row in matrix]


def _transform(name: str, transposed: bool = False, add: bool = False) -> Any:
    """An intrinsic that writes or adds M @ tile @ Mᵀ for `count` tiles, with the named matrix M.

    `source` and `target` are (pointer, offsets of the tiles, offsets within a tile). Each element
    of a tile is a run of `width` channels, which must fill whole vectors. `side` is the filter's.
    """

    @intrinsic
    def transform(typing: Any, side: Any, source: Any, target: Any, count: Any, width: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            vectors = Vectors(context, builder, source[0].dtype)
            runs = builder.udiv(args[4], INT64(vectors.lanes))

            def places(tiles: Any, tile: Any, run: Any, size: int) -> list[Any]:
                start, corners, offsets = cgutils.unpack_tuple(builder, tiles)
                start = builder.gep(start, [emit_offset(builder, corners, tile)])
                start = builder.gep(start, [builder.mul(run, INT64(vectors.lanes))])
                steps = (emit_offset(builder, offsets, INT64(i)) for i in range(size * size))
                return [builder.gep(start, [step]) for step in steps]

            for case in emit_cases(builder, args[0], NODES):
                matrix = _matrices(case)[name].T if transposed else _matrices(case)[name]
                with emit_loop(builder, args[3]) as t, emit_loop(builder, runs) as run:
                    tile = [vectors.load(at) for at in places(args[1], t, run, matrix.shape[1])]
                    values = _emit_transform(vectors, matrix, tile)
                    for value, at in zip(values, places(args[2], t, run, len(matrix)), strict=True):
                        vectors.store(builder.fadd(value, vectors.load(at)) if add else value, at)

        return types.void(types.int64, source, target, types.int64, types.int64), emit

    return transform


x_to_points, add_points_to_x = _transform("B", transposed=True), _transform("B", add=True)
y_to_points, points_to_y = _transform("A"), _transform("A", transposed=True)
taps_to_points, add_points_to_taps = _transform("G"), _transform("G", transposed=True, add=True)


@kernel
def transform_weight(
    part: int,
    parts: int,
    task: int,
    given: Array,
    out: Out,
    side: int,
    channels: int,
    filters: int,
    slices: int,
    apart: int,
) -> None:
    """Turn the weight into one matrix for each point. The matrices lie `apart` elements apart.

    A matrix is (channels, filters), or (filters, channels) for INPUT. It is stored as panels, which
    are strips of columns that are contiguous in memory. WEIGHT goes the other way: it sums the
    matrices of all slices of the batch, and turns them into the weight's gradient.
    """
    weight = pointer(out) if task == WEIGHT else pointer(given)
    matrices = aligned(given) if task == WEIGHT else aligned(out)
    taps, points = side * side, (side + 1) * (side + 1)
    depth, width, down, across = channels, filters, taps, taps * channels
    if task == INPUT:
        depth, width, down, across = width, depth, across, down
    buffer, stride = scratch(weight, TAPS_BYTES), lanes(weight) * TILE_VECTORS
    first, last = share((width + stride - 1) // stride * depth, part, parts)
    for row in range(first, last):
        panel, k = divmod(row, depth)
        columns = min(stride, width - panel * stride)
        by_column, by_tap = (advance(weight, k * down), across, panel * stride), (buffer, stride, 0)
        own = advance(matrices, row * stride)
        clear(buffer, taps * stride)
        if task == WEIGHT:
            for piece in range(slices):
                term = advance(own, piece * points * apart)
                add_points_to_taps(side, (term, 0, apart), (buffer, 0, stride), 1, stride)
            transpose(by_tap, taps, columns, by_column)
        else:
            transpose(by_column, columns, taps, by_tap)
            taps_to_points(side, (buffer, 0, stride), (own, 0, apart), 1, stride)


@helper
def multiply(task: int, given: Any, own: Any, weight: Any, size: Any, add: bool) -> None:
    """One point's matrix product for the columns from `low` to `high`, a panel at a time.

    `given` and `own` are (pointer, row stride), with a row per tile. `own` starts at column `low`.
    `add` keeps what the weight's gradient holds.
    """
    (tiles, depth, low, high), stride = size, lanes(weight) * TILE_VECTORS
    for edge in range(low - low % stride, high, stride):
        first = max(edge, low)
        panel, strip = advance(weight, edge * depth + first - edge), advance(own[0], first - low)
        if task == WEIGHT:  # panel = givenᵀ @ strip
            left, right, out = (given[0], 1, given[1]), (strip, own[1], 1), (panel, stride)
        else:  # strip = given @ panel
            left, right, out = (given[0], given[1], 1), (panel, stride, 1), (strip, own[1])
        columns = min(edge + stride, high) - first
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
    side: int,
    channels: int,
    filters: int,
    slices: int,
    apart: int,
) -> None:
    """Compute one of `x`, `weight` and `y` into `out`. All are flat, and that one is not read.

    The weight is in the form of `transform_weight`, and `spare` has a row for each part.
    `ops.layers.winograd.WinogradPlan` describes the other arguments. `side` is the filter's.
    """
    parts = min(parts, len(spare))
    if part >= parts:
        return
    (chunk, tiles), points = x_corners.shape, x_tile.size
    x_image = aligned(spare[part])
    y_image = advance(x_image, chunk * x_padded)
    x_start = advance(y_image, chunk * y_padded)
    y_start = advance(x_start, points * x_apart)
    clear(x_image, chunk * (x_padded + y_padded))
    # Each slice of the batch has products of `width` columns, and the threads share all of those.
    depth, width = (filters, x_tile[1]) if task == INPUT else (channels, y_tile[1])
    first_vector, last_vector = share(slices * width // VECTOR, part, parts)
    for piece in range(slices):
        low = max(first_vector * VECTOR - piece * width, 0)
        high = min(last_vector * VECTOR - piece * width, width)
        if low >= high:
            continue
        x_low, x_high = (low, high) if task == INPUT else (0, x_tile[1])
        y_low, y_high = (0, y_tile[1]) if task == INPUT else (low, high)
        x_own, x_width = advance(x_image, x_low), x_high - x_low
        y_own, y_width = advance(y_image, y_low), y_high - y_low
        x_points, y_points = (x_start, x_width, x_apart), (y_start, y_width, y_apart)
        given, own = (y_points, x_points) if task == INPUT else (x_points, y_points)
        arrays = (  # indexed by OUTPUT and INPUT
            (pointer(y), filters, y_low, min(y_high, filters) - y_low, y_own, y_interior),
            (pointer(x), channels, x_low, min(x_high, channels) - x_low, x_own, x_interior),
        )
        gradient = advance(aligned(out), piece * points * apart)
        matrices = gradient if task == WEIGHT else aligned(weight)
        begin, end = share(count, piece, slices)
        for first in range(begin, end, chunk):
            images = min(chunk, end - first)
            for which in (OUTPUT, INPUT):
                data, total, skipped, planes, image, interior = arrays[which]
                size = interior.shape[1]
                for i in range(0 if which == task else images):
                    source = (data, size, (first + i) * total + skipped)
                    transpose(source, planes, size, (image, pointer(interior), i * size))
            if task == INPUT:
                clear(x_image, images * x_padded)
            blocks = (images * tiles + block - 1) // block
            for b in range(blocks):
                top, bottom = share(images * tiles, b, blocks)
                x_tiles = (x_own, advance(pointer(x_corners), top), pointer(x_tile))
                y_tiles = (y_own, advance(pointer(y_corners), top), pointer(y_tile))
                height, add = bottom - top, task == WEIGHT and first + b > begin
                if task != INPUT:
                    x_to_points(side, x_tiles, x_points, height, x_width)
                if task != OUTPUT:
                    y_to_points(side, y_tiles, y_points, height, y_width)
                for p in range(points):
                    left = (advance(given[0], p * given[2]), given[1])
                    right = (advance(own[0], p * own[2]), own[1])
                    shape = (height, depth, low, high)
                    multiply(task, left, right, advance(matrices, p * apart), shape, add)
                if task == INPUT:
                    add_points_to_x(side, x_points, x_tiles, height, x_width)
                if task == OUTPUT:
                    points_to_y(side, y_points, y_tiles, height, y_width)
            if task != WEIGHT:
                _, total, skipped, planes, image, interior = arrays[task]
                size = interior.shape[1]
                for i in range(images):
                    target = advance(pointer(out), ((first + i) * total + skipped) * size)
                    transpose((image, pointer(interior), i * size), size, planes, (target, size, 0))
                    add_bias(bias[skipped : skipped + planes], target, size)
