"""Layers that normalize each example on its own."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from tinyreg._arguments import checks_flags
from tinyreg._tensor import Tensor
from tinyreg.nn import functional as F
from tinyreg.nn import init
from tinyreg.nn.layers.function_layer import Thin
from tinyreg.nn.module import Module
from tinyreg.nn.parameter import blank_parameter

__all__ = ["GroupNorm", "LayerNorm", "LocalResponseNorm", "RMSNorm"]


class Normalization(Module):
    """The base of every normalization layer."""

    def _create(self, shape: Sequence[int], weight: bool, bias: bool, **options: Any) -> None:
        for name, wanted in (("weight", weight), ("bias", weight and bias)):
            self.register_parameter(name, blank_parameter(*shape, **options) if wanted else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set the weight to 1 and the bias to 0."""
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)


class GroupNorm(Normalization):
    """Standardizes each of `num_groups` groups of channels of each example."""

    _shown = "num_groups num_channels eps= affine= bias="

    @checks_flags
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(f"num_groups, {num_groups}, must divide num_channels, {num_channels}")
        self.num_groups, self.num_channels = num_groups, num_channels
        self.eps, self.affine = eps, affine
        self._create((num_channels,), affine, bias, device=device, dtype=dtype)

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class LayerNorm(Normalization):
    """Standardizes over the last dimensions, which have `normalized_shape`."""

    _shown = "normalized_shape eps= elementwise_affine= bias="

    @checks_flags
    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.normalized_shape = _as_shape(normalized_shape)
        self.eps, self.elementwise_affine = eps, elementwise_affine
        self._create(self.normalized_shape, elementwise_affine, bias, device=device, dtype=dtype)

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Normalization):
    """Divides by the root mean square of the last dimensions, which have `normalized_shape`."""

    _shown = "normalized_shape eps= elementwise_affine="

    @checks_flags
    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.normalized_shape = _as_shape(normalized_shape)
        self.eps, self.elementwise_affine = eps, elementwise_affine
        self._create(self.normalized_shape, elementwise_affine, False, device=device, dtype=dtype)

    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)


class LocalResponseNorm(Thin, function=F.local_response_norm):
    """Damps each value by the squares of `size` neighbouring channels."""

    _shown = "size alpha= beta= k="
    size: int
    alpha: float = 1e-4
    beta: float = 0.75
    k: float = 1.0


def _as_shape(size: Any) -> tuple[int, ...]:
    return (int(size),) if isinstance(size, Integral) else tuple(size)
