"""Whole-pixel moves: shifts, crops, pads and flips copy a window of each image."""

import math
from typing import Any

from tinyreg.jit.compiler import Array, Out, helper, kernel
from tinyreg.jit.vectors import advance, pointer
from tinyreg.kernels.tensor.random import below, reserve, unit

# What lies beyond an image's edge, under torchvision's names for padding.
BORDERS = ("constant", "edge", "reflect", "symmetric", "wrap")
CONSTANT, EDGE, REFLECT, SYMMETRIC, WRAP = range(len(BORDERS))


@helper
def fold(index: int, size: int, border: int) -> int:
    """The pixel that stands for position `index` of an axis, or −1 for the fill."""
    if 0 <= index < size:
        return index
    if border == CONSTANT or size == 0:
        return -1
    if border == EDGE or size == 1:
        return 0 if index < 0 else size - 1
    if border == WRAP:
        return index % size
    period = 2 * size - 2 if border == REFLECT else 2 * size
    index %= period
    return index if index < size else period - index - (border == SYMMETRIC)


@kernel
def draw_corners(state: Out, top: int, tops: int, left: int, lefts: int, windows: Out) -> None:
    """Windows whose corners are drawn evenly from a block of `tops` × `lefts` places."""
    key = reserve(state, 2 * len(windows))
    for n in range(len(windows)):
        windows[n, 0] = top + below(key, 2 * n, tops)
        windows[n, 1] = left + below(key, 2 * n + 1, lefts)
        windows[n, 2] = windows[n, 3] = 1


@kernel
def draw_flips(state: Out, p: float, axis: int, size: int, windows: Out) -> None:
    """Windows that run backwards along `axis` with probability `p`."""
    key = reserve(state, len(windows))
    for n in range(len(windows)):
        windows[n, 0] = windows[n, 1] = 0
        windows[n, 2] = windows[n, 3] = 1
        if unit(key, n) < p:
            windows[n, axis], windows[n, 2 + axis] = size - 1, -1


@helper
def _copy_row(row: Any, width: int, left: int, step: int, blank: Any, count: int, out: Any) -> None:
    for j in range(count):
        x = left + step * j
        out[j] = row[x] if (x >= 0) & (x < width) else blank


@helper
def _fold_ends(
    row: Any, width: int, left: int, step: int, border: int, count: int, out: Any
) -> None:
    """Fill in each end of a copied row, up to the first place that lies in the image."""
    for j, inwards in ((0, 1), (count - 1, -1)):
        while 0 <= j < count and not 0 <= left + step * j < width:
            out[j] = row[fold(left + step * j, width, border)]
            j += inwards


@helper
def _window(windows: Any, n: int) -> Any:
    """Image n's window: its first row and column, then its steps (±1) down and across.

    If there is only one window, all images share it.
    """
    n %= len(windows)
    return windows[n, 0], windows[n, 1], windows[n, 2], windows[n, 3]


@kernel
def cut(images: Array, windows: Array, border: int, fill: Array, out: Out) -> None:
    height, width = images.shape[2:]
    rows, columns = out.shape[2:]
    source, target = pointer(images), pointer(out)
    for n in range(len(out)):
        top, left, down, across = _window(windows, n)
        for channel in range(out.shape[1]):
            blank = fill[channel]
            for i in range(rows):
                y = fold(top + down * i, height, border)
                row, end = advance(source, y * width), width if y >= 0 else 0
                if across == 1:  # with a constant step, each branch is a masked vector copy
                    _copy_row(row, end, left, 1, blank, columns, target)
                elif columns - 1 <= left < end:  # a flip, which is much quicker without the mask
                    for j in range(columns):
                        target[j] = row[left - j]
                else:
                    _copy_row(row, end, left, -1, blank, columns, target)
                if border != CONSTANT and end > 0:
                    _fold_ends(row, width, left, across, border, columns, target)
                target = advance(target, columns)
            source = advance(source, height * width)


@kernel
def invert(windows: Array, out: Out) -> None:
    """The windows that take each pixel back to where it was."""
    for n in range(len(out)):
        top, left, down, across = _window(windows, n)
        out[n, 0], out[n, 1], out[n, 2], out[n, 3] = -down * top, -across * left, down, across


@kernel
def paste(grad: Array, windows: Array, border: int, out: Out) -> None:
    """Add the transpose of `cut` to `out`."""
    for n in range(len(grad)):
        top, left, down, across = _window(windows, n)
        for channel in range(grad.shape[1]):
            for i in range(grad.shape[2]):
                y = fold(top + down * i, out.shape[2], border)
                for j in range(grad.shape[3]):
                    x = fold(left + across * j, out.shape[3], border)
                    if min(x, y) >= 0:
                        out[n, channel, y, x] += grad[n, channel, i, j]


@kernel
def draw_boxes(
    state: Out, bounds: Array, height: int, width: int, slack: int, fallback: Array, boxes: Out
) -> None:
    """Boxes (top, left, height, width) that are at least `slack` smaller than the image.

    `bounds` holds the range of a box's share of the area, then the range of log(width / height),
    which is ignored for images of one row. If ten attempts give no box that fits, the box is
    `fallback`.
    """
    for n in range(len(boxes)):
        key = reserve(state, 22)
        for i in range(4):
            boxes[n, i] = fallback[i]
        for attempt in range(10):
            area = height * width * (bounds[0] + (bounds[1] - bounds[0]) * unit(key, 2 * attempt))
            ratio = math.exp(bounds[2] + (bounds[3] - bounds[2]) * unit(key, 2 * attempt + 1))
            rows = 1 if height == 1 else round(math.sqrt(area / ratio))
            columns = round(area if height == 1 else math.sqrt(area * ratio))
            if 0 < rows <= max(height - slack, 1) and 0 < columns <= width - slack:
                boxes[n, 0] = below(key, 20, height - rows + 1)
                boxes[n, 1] = below(key, 21, width - columns + 1)
                boxes[n, 2], boxes[n, 3] = rows, columns
                break


@kernel
def mark_boxes(state: Out, p: float, boxes: Array, masks: Out) -> None:
    """With probability `p`, a mask is true inside its box. It is false elsewhere."""
    key = reserve(state, len(masks))
    for n in range(len(masks)):
        top, left, right = boxes[n, 0], boxes[n, 1], boxes[n, 1] + boxes[n, 3]
        bottom = top + boxes[n, 2] if unit(key, n) < p else top
        for y in range(masks.shape[2]):
            for x in range(masks.shape[3]):
                masks[n, 0, y, x] = (y >= top) & (y < bottom) & (x >= left) & (x < right)
