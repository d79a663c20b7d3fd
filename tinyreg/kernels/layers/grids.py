"""The kernel of `grid_sample`: reads images at a grid of positions, and gives the gradients."""

from typing import Any

import numpy as np

from tinyreg.jit.compiler import Array, Out, helper, kernel
from tinyreg.jit.scalars import like
from tinyreg.jit.vectors import advance, pointer

# Which array to compute: the values (N, C, P), or the gradient of the images (N, C, H, W) or of the
# grid (N, P, 2).
VALUES, IMAGES, GRID = range(3)
PADDINGS = ("zeros", "border", "reflection")
ZEROS, BORDER, REFLECTION = range(len(PADDINGS))
CHUNK = 128  # positions whose taps are found together, and then serve every channel


@helper
def _place(position: Any, size: int, padding: int, corners: int) -> tuple[Any, Any]:
    """Convert a position from [−1, 1] to pixels. Also return the derivative of that map."""
    one, half, last = like(position, 1), like(position, 0.5), like(position, size - 1)
    share, slope = (position + one) * half, half
    if padding == REFLECTION:
        phase = abs(share) % (one + one)
        slope = slope if (share >= 0) == (phase < one) else -slope
        share = phase if phase < one else one + one - phase
    span = last if corners else last + one
    place = share * span if corners else share * span - half
    if padding == ZEROS or 0 < place < last:
        return place, slope * span
    return last if place >= last else like(place, 0), like(place, 0)


@helper
def _axis(position: Any, size: int, style: Any, order: int) -> tuple[int, Any, Any]:
    """Linear interpolation along one axis.

    Returns the index of the first of two pixels, the `order`-th derivative of their two weights
    with respect to the position, and the derivative of the next order.
    """
    nearest, padding, corners = style
    place, slope = _place(position, size, padding, corners)
    zero, one = like(place, 0), like(place, 1)
    if not (np.isfinite(place) or nearest):  # a diverged grid must show in the result
        unknown = like(place, np.nan)
        return 0, (unknown, unknown), (unknown, unknown)
    if not -1 <= place <= size:
        return -2, (zero, zero), (zero, zero)
    low = np.rint(place) if nearest else np.floor(place)
    step, slope = (zero, zero) if nearest else (place - low, slope)
    if order == 0:
        return int(low), (one - step, step), (-slope, slope)
    return int(low), (-slope, slope) if order == 1 else (zero, zero), (zero, zero)


@helper
def _find_taps(
    x: Any, y: Any, size: Any, style: Any, orders: Any, pixels: Any, factors: Any
) -> None:
    """A position's four pixels (−1 outside), then their weights and slopes in x and in y."""
    height, width = size
    left, across, across_slope = _axis(x, width, style, orders[0])
    top, down, down_slope = _axis(y, height, style, orders[1])
    for i in range(2):
        for j in range(2):
            tap, inside = 2 * i + j, (0 <= top + i < height) & (0 <= left + j < width)
            unused = style[0] and tap > 0  # the nearest pixel is the first
            pixels[tap] = (top + i) * width + left + j if inside and not unused else -1
            factors[tap] = down[i] * across[j]
            factors[4 + tap] = down[i] * across_slope[j]
            factors[8 + tap] = down_slope[i] * across[j]


@helper
def _blend(plane: Any, pixels: Any, weights: Any) -> Any:
    total = like(weights[0], 0)
    for tap in range(4):
        if pixels[tap] >= 0:
            total += weights[tap] * plane[pixels[tap]]
    return total


@kernel
def sample(
    task: int,
    images: Array,
    grid: Array,
    values: Array,
    nearest: int,
    padding: int,
    corners: int,
    order_x: int,
    order_y: int,
    out: Out,
    pixels: Out,
    factors: Out,
    count: int,
    channels: int,
    height: int,
    width: int,
) -> None:
    """Add to `out` the gradient of Σ values · (images read at the grid) in one of the three.

    All are flat. The reading is differentiated `order_x` and `order_y` times in the position first.
    `pixels` and `factors` have a row for each position of a chunk, which `_find_taps` fills.
    """
    style, orders = (nearest, padding, corners), (order_x, order_y)
    points, area = grid.size // max(2 * count, 1), height * width
    image = pointer(out) if task == IMAGES else pointer(images)
    for n in range(count):
        for first in range(0, points, CHUNK):
            start, length = 2 * (n * points + first), min(CHUNK, points - first)
            for p in range(length):
                x, y = grid[start + 2 * p], grid[start + 2 * p + 1]
                _find_taps(x, y, (height, width), style, orders, pixels[p], factors[p])
            for c in range(n * channels, (n + 1) * channels):
                plane, row = advance(image, c * area), c * points + first
                for p in range(length):
                    taps, weights = pointer(pixels[p]), pointer(factors[p])
                    if task == VALUES:
                        out[row + p] += _blend(plane, taps, weights)
                    elif task == GRID:
                        for axis in range(2):
                            slope = _blend(plane, taps, advance(weights, 4 + 4 * axis))
                            out[start + 2 * p + axis] += values[row + p] * slope
                    else:
                        for tap in range(4):
                            if taps[tap] >= 0:
                                plane[taps[tap]] += weights[tap] * values[row + p]
