"""Reading images at a grid of positions, and the derivatives of that in both."""

from typing import Any

import numpy as np

from tinyreg.kernels.compiler import Array, Out, helper, kernel
from tinyreg.kernels.scalar import like

# Of images (N, C, H, W), a grid (N, P, 2) and values (N, C, P), the one that is computed.
VALUES, IMAGES, GRID = range(3)
PADDINGS = ("zeros", "border", "reflection")
ZEROS, BORDER, REFLECTION = range(len(PADDINGS))


@helper
def _place(position: Any, size: int, padding: int, corners: int) -> tuple[Any, Any]:
    """A position in pixels, and its slope."""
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
    """The first of two pixels, the `order`-th derivative of their weights, and the next one."""
    nearest, padding, corners = style
    place, slope = _place(position, size, padding, corners)
    zero, one = like(place, 0), like(place, 1)
    if not -1 <= place <= size:
        return -2, (zero, zero), (zero, zero)
    low = np.rint(place) if nearest else np.floor(place)
    step, slope = (zero, zero) if nearest else (place - low, slope)
    if order == 0:
        return int(low), (one - step, step), (-slope, slope)
    return int(low), (-slope, slope) if order == 1 else (zero, zero), (zero, zero)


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
    count: int,
    channels: int,
    height: int,
    width: int,
) -> None:
    """Add to `out` the gradient of Σ values · (images read at the grid) in one of the three.

    All are flat. The reading is differentiated `order_x` and `order_y` times in the position first.
    """
    style, area = (nearest, padding, corners), height * width
    points = grid.size // max(2 * count, 1)
    for n in range(count):
        for p in range(points):
            point = 2 * (n * points + p)
            left, across, across_slope = _axis(grid[point], width, style, order_x)
            top, down, down_slope = _axis(grid[point + 1], height, style, order_y)
            for i in range(2 - nearest):
                for j in range(2 - nearest):
                    if not (0 <= top + i < height and 0 <= left + j < width):
                        continue
                    pixel = n * channels * area + (top + i) * width + left + j
                    value, weight = n * channels * points + p, down[i] * across[j]
                    if task == VALUES:
                        for c in range(channels):
                            out[value + c * points] += weight * images[pixel + c * area]
                    elif task == IMAGES:
                        for c in range(channels):
                            out[pixel + c * area] += weight * values[value + c * points]
                    else:
                        total = like(out, 0)
                        for c in range(channels):
                            total += values[value + c * points] * images[pixel + c * area]
                        out[point] += total * down[i] * across_slope[j]
                        out[point + 1] += total * down_slope[i] * across[j]
