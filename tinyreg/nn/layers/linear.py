"""Fully connected layers, and the layers that shape their inputs."""

import math
from collections.abc import Sequence
from typing import Any

from tinyreg._arguments import checks_flags
from tinyreg._tensor import Tensor
from tinyreg.nn import functional as F
from tinyreg.nn import init
from tinyreg.nn.layers.function_layer import Thin
from tinyreg.nn.lazy import Lazy
from tinyreg.nn.module import Module
from tinyreg.nn.parameter import blank_parameter

__all__ = ["Bilinear", "Flatten", "Identity", "LazyLinear", "Linear", "Unflatten"]


class Affine(Module):
    """The base of the layers that have a weight and perhaps a bias."""

    _fan_in = slice(1, None)  # the dimensions of the weight that count its inputs

    def _create(self, shape: tuple[int, ...], outputs: int, bias: bool, **options: Any) -> None:
        self.weight = blank_parameter(*shape, **options)
        self.bias: Any
        self.register_parameter("bias", blank_parameter(outputs, **options) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw weights and biases evenly from ±1/√n, where n counts the inputs of one unit."""
        inputs = math.prod(self.weight.shape[self._fan_in])
        bound = inputs**-0.5 if inputs else 0
        for parameter in (self.weight, self.bias):
            if parameter is not None:
                init.uniform_(parameter, -bound, bound)


class Linear(Affine):
    """x @ weight.T + bias."""

    _shown = "in_features= out_features= bias="

    @checks_flags
    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.in_features, self.out_features = in_features, out_features
        self._create((out_features, in_features), out_features, bias, device=device, dtype=dtype)

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)


class LazyLinear(Lazy, Linear):
    """A `Linear` that takes `in_features` from its first input."""

    _input_dim = -1

    @checks_flags
    def __init__(
        self, out_features: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(out_features, bias, device, dtype)


class Bilinear(Affine):
    """x₁ᵀ · weight[k] · x₂ + bias[k] for each output k."""

    _shown, _fan_in = "in1_features= in2_features= out_features= bias=", slice(1, 2)

    @checks_flags
    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.in1_features, self.in2_features = in1_features, in2_features
        self.out_features = out_features
        shape = (out_features, in1_features, in2_features)
        self._create(shape, out_features, bias, device=device, dtype=dtype)

    def forward(self, input1: Tensor, input2: Tensor) -> Tensor:
        return F.bilinear(input1, input2, self.weight, self.bias)


class Identity(Module):
    """Returns its input. It takes any arguments, so that it can stand in for any layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def forward(self, input: Any) -> Any:
        return input


class Flatten(Thin):
    """Merges a range of dimensions, by default all but the batch."""

    _shown = "start_dim= end_dim="
    start_dim: int = 1
    end_dim: int = -1

    def forward(self, input: Tensor) -> Tensor:
        return input.flatten(self.start_dim, self.end_dim)


class Unflatten(Thin):
    """Splits one dimension into several."""

    dim: int
    unflattened_size: Sequence[int]

    def forward(self, input: Tensor) -> Tensor:
        return input.unflatten(self.dim, self.unflattened_size)
