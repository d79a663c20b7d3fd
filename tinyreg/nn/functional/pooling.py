"""Max and average pooling, over windows of a given size or into a given number of cells."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._arguments import flag
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.nn.functional.geometry import Size, named, per_axis, remembered, sliding, spatial_shape
from tinyreg.ops.base.dtypes import require_tensor
from tinyreg.ops.base.operands import kernel_dtype
from tinyreg.ops.layers.pooling import Mixing, Sizes, Windows, mix, window_maxima
from tinyreg.ops.shape.views import _reshape

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool1d",
    "adaptive_max_pool2d", "adaptive_max_pool3d", "avg_pool1d", "avg_pool2d", "avg_pool3d",
    "max_pool1d", "max_pool2d", "max_pool3d", "max_unpool1d", "max_unpool2d", "max_unpool3d",
]  # fmt: skip


def _window(rank: int, kernel: Any, stride: Any, padding: Any) -> tuple[Sizes, Sizes, Sizes]:
    kernel = per_axis(kernel, rank, "kernel_size", 1)
    stride = kernel if stride in (None, ()) else per_axis(stride, rank, "stride", 1)
    return kernel, stride, per_axis(padding, rank, "padding", 0)


def _tables(
    size: Sizes, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> list[np.ndarray]:
    rank = len(size)
    kernel, stride, padding = _window(rank, kernel, stride, padding)
    if any(2 * p > k for p, k in zip(padding, kernel, strict=True)):
        raise RuntimeError(f"padding {padding} must be at most half of kernel_size {kernel}")
    axes = zip(size, kernel, stride, padding, per_axis(dilation, rank, "dilation", 1), strict=True)
    return [sliding(*axis, ceil_mode=flag(ceil_mode, "ceil_mode")) for axis in axes]


def _cells(size: Sizes, output_size: Any) -> list[np.ndarray]:
    """Nearly equal cells along each axis. An output size of None keeps the input's."""
    if isinstance(output_size, tuple) and len(output_size) == len(size):
        output_size = [n if m is None else m for n, m in zip(size, output_size, strict=True)]
    if 0 in size:
        raise RuntimeError(f"cannot pool an input whose planes are empty, of size {size}")
    tables = []
    for n, count in zip(size, per_axis(output_size, len(size), "output_size", 0), strict=True):
        cell = np.arange(count)[:, None]
        start, stop = cell * n // max(count, 1), -(-(cell + 1) * n // max(count, 1))
        table = start + np.arange((stop - start).max(initial=1))
        tables.append(np.where(table < stop, table, n))
    return tables


def _mean_over(table: np.ndarray, size: int, margin: Any = 0) -> tuple[np.ndarray, np.ndarray]:
    """Weights that average over the input and `margin` positions on each side of it."""
    return table, 1 / ((table >= -margin) & (table < size + margin)).sum(1, keepdims=True)


@remembered
def _windows(size: Sizes, *settings: Any) -> Windows:
    return Windows.of(size, _tables(size, *settings))


@remembered
def _adaptive_windows(size: Sizes, output_size: Any) -> Windows:
    return Windows.of(size, _cells(size, output_size))


@remembered
def _means(size: Sizes, kernel: Any, stride: Any, padding: Any, *options: Any) -> Mixing:
    ceil_mode, count_include_pad, divisor = options
    tables = _tables(size, kernel, stride, padding, 1, ceil_mode)
    if divisor == 0:
        raise RuntimeError("divisor_override cannot be 0")
    if divisor is not None:
        return Mixing.separable(size, [(tables[0], 1 / divisor), *((t, 1) for t in tables[1:])])
    margins = per_axis(
        padding if flag(count_include_pad, "count_include_pad") else 0, len(size), "padding"
    )
    return Mixing.separable(size, list(map(_mean_over, tables, size, margins)))


@remembered
def adaptive_means(size: Sizes, output_size: Any) -> Mixing:
    return Mixing.separable(size, list(map(_mean_over, _cells(size, output_size), size)))


@remembered
def _unpooled_size(size: Sizes, kernel: Any, stride: Any, padding: Any, given: Any) -> Sizes:
    kernel, stride, padding = _window(rank := len(size), kernel, stride, padding)
    axes = zip(size, kernel, stride, padding, strict=True)
    usual = tuple((n - 1) * step + width - 2 * margin for n, width, step, margin in axes)
    out = usual if given is None else tuple(given[-rank:])
    near = all(abs(a - b) < step for a, b, step in zip(out, usual, stride, strict=False))
    if not near or not rank <= len(given or usual) <= rank + 2:
        raise ValueError(f"output_size {given} must differ from {usual} by less than {stride}")
    return out


def _family(rank: int) -> list[Callable[..., Any]]:
    def max_pool(
        input: Tensor,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        dilation: Size = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        """The maximum of each window. Of equal values the first gets the gradient; NaN wins."""
        size = spatial_shape(input, rank, "max pooling")
        windows = _windows(size, kernel_size, stride, padding, dilation, ceil_mode)
        return window_maxima(input, windows, return_indices)

    def avg_pool(
        input: Tensor,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        """The mean of each window, or its sum over `divisor_override`."""
        kernel_dtype("average pooling", input)
        settings = (kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)
        return mix(input, _means(spatial_shape(input, rank, "average pooling"), *settings))

    def adaptive_max_pool(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
        """The maxima of `output_size` cells that cover the input."""
        windows = _adaptive_windows(spatial_shape(input, rank, "max pooling"), output_size)
        return window_maxima(input, windows, return_indices)

    def adaptive_avg_pool(input: Tensor, output_size: Any) -> Tensor:
        """The means of `output_size` cells that cover the input."""
        kernel_dtype("average pooling", input)
        size = spatial_shape(input, rank, "average pooling")
        means = adaptive_means(size, output_size)
        if means.out == (1,) * rank:  # one long sum, which a reduction does faster
            return input.mean(tuple(range(-rank, 0)), keepdim=True)
        return mix(input, means)

    def max_unpool(
        input: Tensor,
        indices: Tensor,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        output_size: Sequence[int] | None = None,
    ) -> Tensor:
        """Put maxima back at the `indices` that max pooling took them from, among zeros."""
        size = spatial_shape(input, rank, "unpooling")
        shape, places = input._array.shape, require_tensor(indices)._array
        if places.shape != shape:
            raise RuntimeError(f"the indices have shape {places.shape}, not {shape}")
        out = _unpooled_size(size, kernel_size, stride, padding, output_size)
        planes = math.prod(shape[:-rank]), math.prod(size)
        zeros = wrap(tape.full((planes[0], math.prod(out)), 0, input._array.dtype))
        filled = zeros.scatter(1, _reshape(indices, planes), _reshape(input, planes))
        return _reshape(filled, shape[:-rank] + out)

    family = max_pool, avg_pool, adaptive_max_pool, adaptive_avg_pool, max_unpool
    return [named(function, rank) for function in family]


max_pool1d, avg_pool1d, adaptive_max_pool1d, adaptive_avg_pool1d, max_unpool1d = _family(1)
max_pool2d, avg_pool2d, adaptive_max_pool2d, adaptive_avg_pool2d, max_unpool2d = _family(2)
max_pool3d, avg_pool3d, adaptive_max_pool3d, adaptive_avg_pool3d, max_unpool3d = _family(3)
