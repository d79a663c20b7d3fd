"""Pooling layers."""

from typing import Any

from tinyreg._tensor import Tensor
from tinyreg.nn import functional as F
from tinyreg.nn.functional.geometry import Size
from tinyreg.nn.layers.function_layer import Thin

__all__ = [
    "AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AdaptiveAvgPool3d", "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d", "AdaptiveMaxPool3d", "AvgPool1d", "AvgPool2d", "AvgPool3d", "MaxPool1d",
    "MaxPool2d", "MaxPool3d", "MaxUnpool1d", "MaxUnpool2d", "MaxUnpool3d",
]  # fmt: skip


class _Sliding(Thin):
    kernel_size: Size
    stride: Size | None = None
    padding: Size = 0

    def __post_init__(self) -> None:
        if self.stride is None:
            self.stride = self.kernel_size


class _MaxPool(_Sliding):
    _shown = "kernel_size= stride= padding= dilation= ceil_mode="
    dilation: Size = 1
    return_indices: bool = False
    ceil_mode: bool = False


class MaxPool1d(_MaxPool, function=F.max_pool1d):
    """The maximum of each window of (N, C, L)."""


class MaxPool2d(_MaxPool, function=F.max_pool2d):
    """The maximum of each window of (N, C, H, W)."""


class MaxPool3d(_MaxPool, function=F.max_pool3d):
    """The maximum of each window of (N, C, D, H, W)."""


class _MaxUnpool(_Sliding):
    _shown = "kernel_size= stride= padding="

    def forward(self, input: Tensor, indices: Tensor, output_size: Any = None) -> Tensor:
        return super().forward(input, indices, output_size=output_size)


class MaxUnpool1d(_MaxUnpool, function=F.max_unpool1d):
    """Puts the maxima of `MaxPool1d` back in their places, among zeros."""


class MaxUnpool2d(_MaxUnpool, function=F.max_unpool2d):
    """Puts the maxima of `MaxPool2d` back in their places, among zeros."""


class MaxUnpool3d(_MaxUnpool, function=F.max_unpool3d):
    """Puts the maxima of `MaxPool3d` back in their places, among zeros."""


class _AvgPool(_Sliding):
    _shown = "kernel_size= stride= padding="
    ceil_mode: bool = False
    count_include_pad: bool = True
    divisor_override: int | None = None


class AvgPool1d(_AvgPool, function=F.avg_pool1d):
    """The mean of each window of (N, C, L)."""


class AvgPool2d(_AvgPool, function=F.avg_pool2d):
    """The mean of each window of (N, C, H, W)."""


class AvgPool3d(_AvgPool, function=F.avg_pool3d):
    """The mean of each window of (N, C, D, H, W)."""


class _Adaptive(Thin):
    output_size: Any


class AdaptiveAvgPool1d(_Adaptive, function=F.adaptive_avg_pool1d):
    """Averages (N, C, L) into `output_size` cells."""


class AdaptiveAvgPool2d(_Adaptive, function=F.adaptive_avg_pool2d):
    """Averages (N, C, H, W) into `output_size` cells."""


class AdaptiveAvgPool3d(_Adaptive, function=F.adaptive_avg_pool3d):
    """Averages (N, C, D, H, W) into `output_size` cells."""


class _AdaptiveMax(_Adaptive):
    return_indices: bool = False


class AdaptiveMaxPool1d(_AdaptiveMax, function=F.adaptive_max_pool1d):
    """The maxima of `output_size` cells of (N, C, L)."""


class AdaptiveMaxPool2d(_AdaptiveMax, function=F.adaptive_max_pool2d):
    """The maxima of `output_size` cells of (N, C, H, W)."""


class AdaptiveMaxPool3d(_AdaptiveMax, function=F.adaptive_max_pool3d):
    """The maxima of `output_size` cells of (N, C, D, H, W)."""
