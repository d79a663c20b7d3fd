"""Convolution, its input gradient and its weight gradient, which are each other's derivatives."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.op import op
from tinyreg.jit.vector_loops import SLACK
from tinyreg.kernels.layers import convolution as kernels
from tinyreg.kernels.layers.convolution import INPUT, OUTPUT, PIXELS, WEIGHT
from tinyreg.kernels.matmul.products import sum_rows
from tinyreg.ops.base.operands import WORK_PER_ELEMENT, flat
from tinyreg.ops.shape.views import _expand, _reshape

Sizes = tuple[int, ...]
Shapes = tuple[Sizes, Sizes, Sizes]  # of y, x and the weight: indexed by OUTPUT, INPUT and WEIGHT
MOST_SLICES = 8


def grid(counts: Sequence[int], steps: Any, start: int = 0) -> np.ndarray:
    """The offsets of the points of a grid, in row-major order."""
    axes = (np.arange(n, dtype=np.int64) * step for n, step in zip(counts, steps, strict=True))
    return functools.reduce(np.add.outer, axes).ravel() + start


def count_slices(count: int, rows: int, weights: int) -> int:
    """Into how many slices to cut a batch of `count` images, each with `rows` rows to multiply.

    Each slice sums a gradient of its own for the weights, so large weights get few slices. The
    number depends on shapes alone, so that sums round alike on any number of threads.
    """
    most = min(MOST_SLICES, count, count * rows // 128, 2**21 // max(weights, 1))
    return 2 ** int(math.log2(max(1, most)))


class Plan:
    """The shapes of y = x ∗ weight, and the tables that the kernel follows.

    `before` is the padding ahead of each axis. The output's shape decides how much comes after.
    """

    def __init__(
        self,
        shapes: Shapes,
        stride: Sizes,
        before: Sizes,
        dilation: Sizes,
        groups: int,
    ) -> None:
        self.shapes = shapes
        (count, filters, *out), (_, channels, *size), (_, own_channels, *kernel) = shapes
        reach = np.subtract(out, 1) * stride + np.subtract(kernel, 1) * dilation + 1
        extent = np.maximum(reach, np.add(size, before))
        steps = np.cumprod([channels, *extent[:0:-1]])[::-1]  # in a padded, channels-last image
        padded, pixels = int(extent[0] * steps[0]), math.prod(out)
        depth = own_channels * math.prod(kernel)
        self.work = count * pixels * filters * depth
        self.cost = self.work + WORK_PER_ELEMENT * count * (padded + pixels * filters)
        self.depthwise = 1 < groups == channels == filters
        self.slices = count_slices(count, pixels, 1)
        chunk = max(1, min(-(-count // self.slices), PIXELS // pixels, 2**16 // max(padded, 1)))
        self.spare = chunk * (padded + pixels * filters) + SLACK + depth * max(PIXELS, filters)
        # A run is a part of a window that is contiguous in memory. Each step along the first
        # `apart` axes of the kernel starts a new run.
        apart = len(kernel) - (groups == 1 and dilation[-1] == 1)
        self.arguments = (
            # Where each pixel of x lies in a chunk of images, and where each one's window begins.
            grid([chunk, *size], [padded, *steps], steps @ before).reshape(chunk, math.prod(size)),
            grid([chunk, *out], [padded, *steps * stride]).reshape(chunk, pixels),
            grid([own_channels, *kernel], [1, *steps * dilation]),  # each tap's place in a window
            grid([1, *kernel[:apart]], [0, *(steps * dilation)[:apart]]),  # and each run's
            grid([PIXELS], [filters]),  # two strides, as tables so that they have the same type
            grid([filters], [1]),
            *(count, channels, filters, groups, padded),
        )

    def run(self, task: int, x: Any, weight: Any, y: Any, bias: Any) -> np.ndarray:
        """Compute the one of `x`, `weight` and `y` that is None."""
        shape, kind = self.shapes[task], (y if x is None else x).dtype
        if not self.work:
            fill = 0 if bias is None else bias.reshape(-1, *[1] * (len(shape) - 2))
            return tape.full(shape, fill, kind)
        if task == INPUT or (task == OUTPUT and self.depthwise):  # channels last, as in the images
            axes = range(2, len(shape))
            weight = weight.transpose((*axes, 0, 1) if self.depthwise else (0, *axes, 1))
        given = (flat(x, kind), flat(weight, kind), flat(y, kind), flat(bias, kind))
        out, spare = tape.empty(shape, kind), tape.empty((self.slices, self.spare), kind)
        terms = tape.empty((self.slices, out.size), kind) if task == WEIGHT else out
        arguments = (task, *given, terms.ravel(), spare, *self.arguments)
        tape.in_parts(kernels.convolve, self.cost)(*arguments)
        if task == WEIGHT:
            tape.run(sum_rows, terms, out.ravel())
        return out


def _summed_channels(x: np.ndarray) -> np.ndarray:
    sums, out = tape.empty(x.shape[:2], x.dtype), tape.empty(x.shape[1:2], x.dtype)
    planes = tape.reshape(x, (*x.shape[:2], math.prod(x.shape[2:])))
    tape.in_parts(kernels.sum_planes, WORK_PER_ELEMENT * x.size)(planes, sums)
    tape.run(sum_rows, sums, out)
    return out


_sum_channels = op(
    _summed_channels,
    lambda g, shape: _expand(_reshape(g, (shape[1], *[1] * (len(shape) - 2))), shape),
    native=True,
)
convolve: Callable[..., Any] = op(
    lambda x, weight, bias, plan: plan.run(OUTPUT, x, weight, None, bias),
    lambda g, weight, plan: convolve_transposed(g, weight, None, plan),
    lambda g, x, plan: _correlate(x, g, plan),
    lambda g: _sum_channels(g),
    name="convolution",
    native=True,
)
convolve_transposed: Callable[..., Any] = op(
    lambda y, weight, bias, plan: plan.run(INPUT, None, weight, y, bias),
    lambda g, weight, plan: convolve(g, weight, None, plan),
    lambda g, y, plan: _correlate(g, y, plan),
    lambda g: _sum_channels(g),
    name="transposed_convolution",
    native=True,
)
_correlate: Callable[..., Any] = op(
    lambda x, y, plan: plan.run(WEIGHT, x, None, y, None),
    lambda g, y, plan: convolve_transposed(y, g, None, plan),
    lambda g, x, plan: convolve(x, g, None, plan),
    name="convolution_weight",
    native=True,
)
