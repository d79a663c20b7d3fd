"""Dropout layers."""

from tinyreg._tensor import Tensor
from tinyreg.nn import functional as F
from tinyreg.nn.module import Module

__all__ = ["Dropout"]


class Dropout(Module):
    """Inverted dropout, with a fresh mask for each example and call."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        self.p, self.inplace = p, inplace

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout(input, self.p, self.training, self.inplace)
