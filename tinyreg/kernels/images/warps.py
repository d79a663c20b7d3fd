"""Reading images between their pixels, as `grid_sample` does.

A tap is one of the input pixels that an output pixel is interpolated from. Each image is copied
into a frame with a margin of fill values, so that no tap needs a bounds check. Then, for a chunk of
pixels at a time, one vectorized loop finds the positions and weights, and another sums the taps. It
loads a row of taps at once, where a gather instruction would need a load for each.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from tinyreg.jit.compiler import Array, Out, helper, kernel
from tinyreg.jit.scalars import like
from tinyreg.jit.vectors import INT32, INT64, advance, pointer, scratch
from tinyreg.kernels.tensor.random import reserve, unit

MARGIN = 4  # a place clamped to two pixels outside the image still has all its taps in the frame
CHUNK = 256
TABLE_BYTES = 4 * CHUNK * 8


@helper
def _drawn(key: Any, n: int, bounds: Any, which: int) -> float:
    low, high = bounds[2 * which], bounds[2 * which + 1]
    return low + (high - low) * unit(key, 6 * n + which)


@kernel
def draw_affine(
    state: Out, bounds: Array, whole: int, center_x: float, center_y: float, maps: Out
) -> None:
    """Maps from output to input places, as rows (xx, xy, x0, yx, yy, y0).

    `bounds` are the least and most of the angle, the move in x and y, the scale, and the shear in
    x and y. An image is sheared in x, then in y, then turned and scaled, then moved.
    """
    key = reserve(state, 6 * len(maps))
    for n in range(len(maps)):
        angle, scale = _drawn(key, n, bounds, 0), _drawn(key, n, bounds, 3)
        x, y = _drawn(key, n, bounds, 1), _drawn(key, n, bounds, 2)
        if whole:
            x, y = np.rint(x), np.rint(y)
        lean_x, lean_y = math.tan(_drawn(key, n, bounds, 4)), math.tan(_drawn(key, n, bounds, 5))
        cos, sin = math.cos(angle) / scale, math.sin(angle) / scale
        yx, yy = lean_y * cos - sin, lean_y * sin + cos
        xx, xy = lean_x * yx + cos, lean_x * yy + sin
        x, y = x + center_x, y + center_y
        maps[n, 0], maps[n, 1], maps[n, 2] = xx, xy, center_x - xx * x - xy * y
        maps[n, 3], maps[n, 4], maps[n, 5] = yx, yy, center_y - yx * x - yy * y


@helper
def _place(maps: Any, n: int, row: int, x: Any, y: Any, size: int) -> Any:
    """One coordinate, in pixels from the first. Even a NaN ends up inside the frame."""
    place = maps[n, row] * x + maps[n, row + 1] * y + maps[n, row + 2] + like(x, (size - 1) / 2)
    low, high = like(x, -2), like(x, size + 1)
    place = place if place > low else low
    return place if place < high else high


@helper
def _weigh(place: Any, taps: int, weights: Any, i: int) -> Any:
    """Store the weights of one axis's taps, and return the position of the first."""
    if taps == 1:
        weights[i] = 1
        return np.int32(np.rint(place))
    before, one = np.floor(place), like(place, 1)
    t = place - before
    s = one - t
    if taps == 2:
        weights[i], weights[CHUNK + i] = s, t
        return np.int32(before)
    a, b, c = like(t, -0.75), like(t, 1.25), like(t, 2.25)  # Keys's cubic, with PyTorch's a
    weights[i], weights[3 * CHUNK + i] = a * t * s * s, a * s * t * t
    weights[CHUNK + i] = (b * t - c) * t * t + one
    weights[2 * CHUNK + i] = (b * s - c) * s * s + one
    return np.int32(before - one)


@helper
def _locate(
    maps: Any, grids: Any, n: int, start: int, count: int, frame: Any, taps: int, tables: Any
) -> None:
    """Fill `tables` with each pixel's first tap in the frame, and its weights on both axes."""
    corners, across, down = tables
    height, width = frame.shape[1] - 2 * MARGIN, frame.shape[2] - 2 * MARGIN
    xs = advance(pointer(grids), n % len(grids) * 2 * grids.shape[2] + start)
    ys, m = advance(xs, grids.shape[2]), n % len(maps)
    for i in range(count):
        column = _weigh(_place(maps, m, 0, xs[i], ys[i], width), taps, across, i)
        row = _weigh(_place(maps, m, 3, xs[i], ys[i], height), taps, down, i)
        corners[i] = (row + MARGIN) * frame.shape[2] + column + MARGIN


@intrinsic
def _sum_rows(typing: Any, corner: Any, stride: Any, weights: Any, out: Any) -> Any:
    """out[j] = Σ weights[k · CHUNK] · corner[k · stride + j], for j and k below 4."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start, step, factors, target = args
        row, total = ir.VectorType(context.get_value_type(corner.dtype), 4), None
        for k in range(4):
            pixels = builder.gep(start, [builder.mul(step, INT64(k))])
            pixels = builder.load(builder.bitcast(pixels, row.as_pointer()), align=4)
            weight = builder.load(builder.gep(factors, [INT64(k * CHUNK)]))
            weight = builder.insert_element(row(ir.Undefined), weight, INT32(0))
            weight = builder.shuffle_vector(weight, weight, ir.VectorType(INT32, 4)(None))
            term = builder.fmul(pixels, weight, flags=("contract",))
            total = term if total is None else builder.fadd(total, term, flags=("contract",))
        builder.store(total, builder.bitcast(target, row.as_pointer()), align=4)

    return types.none(corner, types.int64, weights, out), emit


@helper
def _blend(plane: Any, stride: int, count: int, taps: int, tables: Any, out: Any) -> None:
    corners, across, down = tables
    if taps == 1:
        for i in range(count):
            out[i] = plane[corners[i]]
    elif taps == 2:
        for i in range(count):
            near = advance(plane, corners[i])
            left = down[i] * near[0] + down[CHUNK + i] * near[stride]
            right = down[i] * near[1] + down[CHUNK + i] * near[stride + 1]
            out[i] = across[i] * left + across[CHUNK + i] * right
    else:
        sums = scratch(out, TABLE_BYTES)
        for i in range(count):
            _sum_rows(advance(plane, corners[i]), stride, advance(down, i), advance(sums, 4 * i))
        for i in range(count):
            total = across[i] * sums[4 * i]
            for j in range(1, 4):
                total += across[j * CHUNK + i] * sums[4 * i + j]
            out[i] = total


@intrinsic
def _index_table(typing: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.alloca_once(builder, INT64, size=CHUNK)

    return types.CPointer(types.int64)(), emit


@kernel
def warp(
    images: Array, maps: Array, grids: Array, taps: int, fill: Array, frame: Out, out: Out
) -> None:
    """out[n, c, p] is image n at maps[n] · grids[n, :, p], with `taps` (1, 2 or 4) on each axis.

    Places count from the image's centre. One map or one grid may serve all the images.
    """
    channels, height, width = images.shape[1:]
    pixels, stride, area = out.shape[2], frame.shape[2], frame.shape[1] * frame.shape[2]
    # The tables are on the stack, where the compiler knows that nothing else aliases them.
    tables = _index_table(), scratch(frame, TABLE_BYTES), scratch(frame, TABLE_BYTES)
    source = pointer(images)
    for c in range(channels):
        plane, blank = advance(pointer(frame), c * area), fill[c]
        for i in range(area):
            plane[i] = blank
    for n in range(len(images)):
        for c in range(channels):
            for y in range(height):
                row = advance(pointer(frame), c * area + (y + MARGIN) * stride + MARGIN)
                for x in range(width):
                    row[x] = source[x]
                source = advance(source, width)
        for start in range(0, pixels, CHUNK):
            count = min(CHUNK, pixels - start)
            _locate(maps, grids, n, start, count, frame, taps, tables)
            for c in range(channels):
                target = advance(pointer(out), (n * channels + c) * pixels + start)
                _blend(advance(pointer(frame), c * area), stride, count, taps, tables, target)


@kernel
def unwarp(grad: Array, maps: Array, grids: Array, taps: int, frames: Out) -> None:
    """Add the transpose of `warp` to `frames`, which has a plane for each image and channel."""
    channels, pixels, stride = grad.shape[1], grad.shape[2], frames.shape[2]
    tables = _index_table(), scratch(frames, TABLE_BYTES), scratch(frames, TABLE_BYTES)
    corners, across, down = tables
    for n in range(len(grad)):
        for start in range(0, pixels, CHUNK):
            count = min(CHUNK, pixels - start)
            _locate(maps, grids, n, start, count, frames, taps, tables)
            for c in range(channels):
                plane = advance(pointer(frames), (n * channels + c) * frames.shape[1] * stride)
                for i in range(count):
                    for k in range(taps):
                        share = grad[n, c, start + i] * down[k * CHUNK + i]
                        for j in range(taps):
                            plane[corners[i] + k * stride + j] += share * across[j * CHUNK + i]
