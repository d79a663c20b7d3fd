"""Fully connected layers."""

from typing import Any

from tinyreg._tensor import Tensor
from tinyreg.nn import functional as F
from tinyreg.nn import init
from tinyreg.nn.module import Module
from tinyreg.nn.parameter import blank_parameter

__all__ = ["Linear"]


class Linear(Module):
    """x @ weight.T + bias."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, dtype: Any = None
    ) -> None:
        self.in_features, self.out_features = in_features, out_features
        self.weight = blank_parameter(out_features, in_features, dtype=dtype)
        self.bias = blank_parameter(out_features, dtype=dtype) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw weights and biases evenly from ±1/√in_features."""
        bound = self.in_features**-0.5 if self.in_features else 0
        for parameter in (self.weight, self.bias):
            if parameter is not None:
                init.uniform_(parameter, -bound, bound)

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)
