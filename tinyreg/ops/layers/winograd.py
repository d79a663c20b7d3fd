"""Which convolutions take Winograd's algorithm, and the tables that its kernels follow."""

import math
from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg.jit.vector_loops import SLACK
from tinyreg.kernels.layers import winograd as kernels
from tinyreg.kernels.layers.convolution import INPUT, WEIGHT
from tinyreg.kernels.layers.winograd import NODES, VECTOR
from tinyreg.ops.base.operands import flat
from tinyreg.ops.layers.convolution import Plan, Shapes, Sizes, count_slices, grid
from tinyreg.tape.thread_pool import parts_for

PANEL = 64  # elements that fill whole panels, for any dtype and processor


def fastest_plan(
    shapes: Shapes, stride: Sizes, before: Sizes, dilation: Sizes, groups: int
) -> "Plan | WinogradPlan":
    """Winograd's algorithm where it saves enough to be worth compiling, or else the direct one."""
    (count, _, *out), _, (filters, channels, *kernel) = shapes
    side = kernel[0]
    if kernel == [side, side] and side in NODES and max(groups, *stride, *dilation) == 1:
        tiles = math.prod(-(-n // 2) for n in out)
        least = 32 * 64 if count * tiles >= 1024 else 48 * 48  # many tiles repay compiling sooner
        wide = min(channels, filters) >= 32 and channels * filters >= least
        saves = (side + 1) ** 2 * tiles < 0.8 * side**2 * math.prod(out)  # not on tiny, odd images
        if wide and saves and count * tiles >= 16:  # fewer would not repay transforming the weight
            return WinogradPlan(shapes, before)
    return Plan(shapes, stride, before, dilation, groups)


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def _staggered(size: int) -> int:
    """A distance between the points' matrices at which they do not compete for cache sets."""
    return size | VECTOR


class WinogradPlan:
    """As `Plan`, for a 3×3 or 5×5 kernel without stride, dilation or groups.

    A chunk of images at a time, x and y are both padded to whole tiles and made channels-last.
    Their tiles are then transformed and multiplied in blocks.
    """

    def __init__(self, shapes: Shapes, before: Sizes) -> None:
        self.shapes = shapes
        (count, filters, *out), (_, channels, *size), (*_, side) = shapes
        counts, matrix = [-(-n // 2) for n in out], channels * filters
        tiles, self.points = math.prod(counts), (side + 1) ** 2
        self.cost = count * tiles * self.points * matrix
        # Threads that share a slice all transform its tiles, but each reads only a part of the
        # weight. That is cheaper where the tiles are few.
        self.most_slices = count if count * tiles > max(channels, filters) else 1
        self.summed_slices = count_slices(self.most_slices, tiles, self.points * matrix)
        # Small blocks stay in cache, but each block reads the whole weight again.
        block = min(max(48, matrix // 2048), 128)
        chunk = max(1, min(count, block // tiles))
        self.spare, tables = SLACK, []
        images = (channels, size, before, side + 1), (filters, out, (0, 0), 2)
        for planes, shape, ahead, span in images:
            width = _round_up(planes, VECTOR)
            rows, columns = (2 * (n - 1) + span for n in counts)
            steps, padded = np.array([columns * width, width]), rows * columns * width
            apart = _staggered(block * width)
            self.spare += chunk * padded + self.points * apart
            tables += [
                # Where each pixel lies in a chunk, where each tile begins, and a tile's pixels.
                grid([chunk, *shape], [padded, *steps], steps @ ahead).reshape(chunk, -1),
                grid([chunk, *counts], [padded, *2 * steps]).reshape(chunk, -1),
                grid([span, span], steps),
                *(padded, apart),
            ]
        self.arguments = (*tables, count, block)

    def run(self, task: int, x: Any, weight: Any, y: Any, bias: Any) -> np.ndarray:
        """Compute the one of `x`, `weight` and `y` that is None."""
        kind, (filters, channels, side, _) = (y if x is None else x).dtype, self.shapes[WEIGHT]
        depth, width = (filters, channels) if task == INPUT else (channels, filters)
        parts, copies = parts_for(self.cost), self.summed_slices if task == WEIGHT else 1
        slices = copies if task == WEIGHT else min(parts, self.most_slices)
        apart = _staggered(depth * _round_up(width, PANEL))
        layout = (side, channels, filters, slices, apart)
        x, weight, y, bias = (flat(array, kind) for array in (x, weight, y, bias))
        out = tape.empty(self.shapes[task], kind)
        points = tape.empty((copies * self.points * apart + SLACK,), kind)
        spare = tape.empty((parts, self.spare), kind)
        transform = tape.in_parts(kernels.transform_weight, self.cost)
        convolve = tape.in_parts(kernels.convolve, self.cost)
        if task == WEIGHT:
            convolve(task, x, weight, y, bias, points, spare, *self.arguments, *layout)
            transform(task, points, out.ravel(), *layout)
        else:
            transform(task, weight, points, *layout)
            convolve(task, x, points, y, bias, out.ravel(), spare, *self.arguments, *layout)
        return out
