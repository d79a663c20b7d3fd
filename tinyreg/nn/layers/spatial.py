"""Layers that pad, resize and rearrange signals and images."""

from collections.abc import Sequence

from tinyreg._tensor import Tensor
from tinyreg.nn import functional as F
from tinyreg.nn.functional.geometry import Size, per_axis
from tinyreg.nn.layers.function_layer import Thin

__all__ = [
    "CircularPad1d", "CircularPad2d", "ConstantPad1d", "ConstantPad2d", "Fold", "PixelShuffle",
    "PixelUnshuffle", "ReflectionPad1d", "ReflectionPad2d", "ReplicationPad1d", "ReplicationPad2d",
    "Unfold", "Upsample", "UpsamplingBilinear2d", "UpsamplingNearest2d", "ZeroPad1d", "ZeroPad2d",
]  # fmt: skip


class _Pad(Thin):
    _shown, _rank, _mode = "padding", 1, "constant"
    padding: Size

    def __post_init__(self) -> None:
        if not isinstance(self.padding, Sequence):
            self.padding = per_axis(self.padding, 2 * self._rank, "padding")

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self._mode, getattr(self, "value", None))  # type: ignore[arg-type]


class ZeroPad1d(_Pad):
    """Pads the last dimension with zeros, by one size or by (left, right)."""


class ZeroPad2d(_Pad):
    """Pads the last two dimensions with zeros, by one size or by (left, right, top, bottom)."""

    _rank = 2


class ConstantPad1d(_Pad):
    """Pads the last dimension with `value`."""

    _shown = "padding= value="
    value: float


class ConstantPad2d(_Pad):
    """Pads the last two dimensions with `value`."""

    _shown, _rank = "padding= value=", 2
    value: float


class ReflectionPad1d(_Pad):
    """Pads the last dimension with its mirror image, without repeating the edge."""

    _mode = "reflect"


class ReflectionPad2d(_Pad):
    """Pads the last two dimensions with their mirror images, without repeating the edges."""

    _rank, _mode = 2, "reflect"


class ReplicationPad1d(_Pad):
    """Pads the last dimension by repeating its edges."""

    _mode = "replicate"


class ReplicationPad2d(_Pad):
    """Pads the last two dimensions by repeating their edges."""

    _rank, _mode = 2, "replicate"


class CircularPad1d(_Pad):
    """Pads the last dimension with values from its other end."""

    _mode = "circular"


class CircularPad2d(_Pad):
    """Pads the last two dimensions with values from their other ends."""

    _rank, _mode = 2, "circular"


class Upsample(Thin, function=F.interpolate):
    """Resizes to `size` or by `scale_factor`: see `functional.interpolate`."""

    size: Size | None = None
    scale_factor: float | Sequence[float] | None = None
    mode: str = "nearest"
    align_corners: bool | None = None
    recompute_scale_factor: bool | None = None


class UpsamplingNearest2d(Thin, function=F.interpolate):
    """`Upsample` with mode="nearest"."""

    size: Size | None = None
    scale_factor: float | Sequence[float] | None = None


class UpsamplingBilinear2d(Thin):
    """`Upsample` with mode="bilinear" and align_corners=True."""

    size: Size | None = None
    scale_factor: float | Sequence[float] | None = None

    def forward(self, input: Tensor) -> Tensor:
        return F.interpolate(input, self.size, self.scale_factor, "bilinear", True)


class Unfold(Thin, function=F.unfold):
    """Turns each window of (N, C, H, W) into a column."""

    _shown = "kernel_size= dilation= padding= stride="
    kernel_size: Size
    dilation: Size = 1
    padding: Size = 0
    stride: Size = 1


class Fold(Thin, function=F.fold):
    """Adds the columns that `Unfold` makes back into images."""

    _shown = "output_size= kernel_size= dilation= padding= stride="
    output_size: Size
    kernel_size: Size
    dilation: Size = 1
    padding: Size = 0
    stride: Size = 1


class PixelShuffle(Thin, function=F.pixel_shuffle):
    """Rearranges (..., C·r², H, W) into (..., C, H·r, W·r)."""

    upscale_factor: int


class PixelUnshuffle(Thin, function=F.pixel_unshuffle):
    """Rearranges (..., C, H·r, W·r) into (..., C·r², H, W)."""

    downscale_factor: int
