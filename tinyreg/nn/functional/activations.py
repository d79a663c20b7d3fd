"""Activation functions."""

from tinyreg._tensor import Tensor
from tinyreg.ops import pointwise

__all__ = ["relu"]


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(input, 0)."""
    return input.relu_() if inplace else pointwise.relu(input)
