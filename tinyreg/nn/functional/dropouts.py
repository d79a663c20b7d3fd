"""Dropout and its variants."""

from tinyreg._tensor import Tensor
from tinyreg.ops.arithmetic import _mul
from tinyreg.ops.random import dropout_mask

__all__ = ["dropout"]


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero each element with probability `p`, and scale the others by 1 / (1 − p)."""
    if not 0 <= p <= 1:
        raise ValueError(f"a dropout probability must lie between 0 and 1, not {p}")
    if not training or p == 0:
        return input
    mask = dropout_mask(input._array.shape, p, input._array.dtype)
    return input.mul_(mask) if inplace else _mul(input, mask)
