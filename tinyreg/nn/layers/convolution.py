"""Convolution layers."""

from collections.abc import Callable, Sequence
from typing import Any

from tinyreg._arguments import checks_flags, require_choice
from tinyreg._tensor import Tensor
from tinyreg.nn import functional as F
from tinyreg.nn.functional.convolution import padding_pairs
from tinyreg.nn.functional.geometry import Size, per_axis, spatial_shape
from tinyreg.nn.layers.linear import Affine
from tinyreg.nn.lazy import Lazy

__all__ = [
    "Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d",
    "LazyConv1d", "LazyConv2d", "LazyConvTranspose1d", "LazyConvTranspose2d",
]  # fmt: skip


class Convolution(Affine):
    """The base of the convolution layers, transposed ones included."""

    transposed = False  # if so, the weight's first dimension counts inputs and not outputs
    _shown = "in_channels out_channels kernel_size= stride="
    _padding_modes: tuple[str, ...] = ("zeros", "reflect", "replicate", "circular")
    _rank: int
    _function: Callable[..., Tensor]

    @checks_flags
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"groups={groups} must be positive, and divide both in_channels={in_channels} "
                f"and out_channels={out_channels}"
            )
        require_choice(padding_mode, "padding_mode", self._padding_modes)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size = per_axis(kernel_size, self._rank, "kernel_size")
        self.stride = per_axis(stride, self._rank, "stride")
        self.padding = padding if type(padding) is str else per_axis(padding, self._rank, "padding")
        self.dilation = per_axis(dilation, self._rank, "dilation")
        self.groups, self.padding_mode = groups, padding_mode
        self.output_padding = (0,) * self._rank
        if isinstance(padding, str):
            try:
                padding_pairs(padding, self.kernel_size, self.stride, self.dilation)
            except RuntimeError as error:
                raise ValueError(error) from None
        rows, columns = (in_channels, out_channels)[:: 1 if self.transposed else -1]
        shape = (rows, columns // groups, *self.kernel_size)
        self._create(shape, out_channels, bias, device=device, dtype=dtype)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """Convolve with the given weights. Subclasses written for PyTorch call this by name."""
        padding: Any = self.padding
        if self.padding_mode != "zeros":
            pairs = padding_pairs(padding, self.kernel_size, self.stride, self.dilation)
            input, padding = F.pad(input, sum(reversed(pairs), ()), self.padding_mode), 0
        return self._function(input, weight, bias, self.stride, padding, self.dilation, self.groups)


class _Transposed(Convolution):
    transposed = True
    _padding_modes = ("zeros",)

    @checks_flags
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        output_padding: Size = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Size = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        geometry = (kernel_size, stride, per_axis(padding, self._rank, "padding"), dilation, groups)
        super().__init__(in_channels, out_channels, *geometry, bias, padding_mode, device, dtype)
        self.output_padding = per_axis(output_padding, self._rank, "output_padding")

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        extra = (
            self.output_padding
            if output_size is None
            else self._output_padding_for(output_size, input)
        )
        settings = (self.stride, self.padding, extra, self.groups, self.dilation)
        return self._function(input, self.weight, self.bias, *settings)

    def _output_padding_for(self, output_size: Sequence[int], input: Tensor) -> tuple[int, ...]:
        """The `output_padding` that makes the output have the size `output_size`."""
        size = spatial_shape(input, self._rank, type(self).__name__)
        settings: Any = (size, self.stride, self.padding, self.dilation, self.kernel_size)
        least = [
            (n - 1) * s - 2 * p + d * (k - 1) + 1 for n, s, p, d, k in zip(*settings, strict=True)
        ]
        if len(output_size) in (self._rank, input.ndim):
            extra = tuple(n - m for n, m in zip(output_size[-self._rank :], least, strict=True))
            if all(0 <= e < s for e, s in zip(extra, self.stride, strict=True)):
                return extra
        raise ValueError(
            f"output_size {tuple(output_size)} must be {tuple(least)}, "
            f"or larger by less than the stride {self.stride}"
        )


class Conv1d(Convolution):
    """A convolution of (N, C, L) or (C, L)."""

    _rank, _function = 1, staticmethod(F.conv1d)


class Conv2d(Convolution):
    """A convolution of (N, C, H, W) or (C, H, W)."""

    _rank, _function = 2, staticmethod(F.conv2d)


class Conv3d(Convolution):
    """A convolution of (N, C, D, H, W) or (C, D, H, W)."""

    _rank, _function = 3, staticmethod(F.conv3d)


class ConvTranspose1d(_Transposed):
    """The transpose of `Conv1d`: a stride enlarges the output."""

    _rank, _function = 1, staticmethod(F.conv_transpose1d)


class ConvTranspose2d(_Transposed):
    """The transpose of `Conv2d`: a stride enlarges the output."""

    _rank, _function = 2, staticmethod(F.conv_transpose2d)


class ConvTranspose3d(_Transposed):
    """The transpose of `Conv3d`: a stride enlarges the output."""

    _rank, _function = 3, staticmethod(F.conv_transpose3d)


class LazyConv1d(Lazy, Conv1d):
    """A `Conv1d` that takes `in_channels` from its first input."""

    _input_dim = -2


class LazyConv2d(Lazy, Conv2d):
    """A `Conv2d` that takes `in_channels` from its first input."""

    _input_dim = -3


class LazyConvTranspose1d(Lazy, ConvTranspose1d):
    """A `ConvTranspose1d` that takes `in_channels` from its first input."""

    _input_dim = -2


class LazyConvTranspose2d(Lazy, ConvTranspose2d):
    """A `ConvTranspose2d` that takes `in_channels` from its first input."""

    _input_dim = -3
