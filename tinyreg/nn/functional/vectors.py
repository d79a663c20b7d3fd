"""Lengths, distances and products of vectors."""

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.ops import public as ops
from tinyreg.ops.dtypes import promote
from tinyreg.ops.linear import linear

__all__ = ["bilinear", "cosine_similarity", "normalize", "pairwise_distance", "pdist"]


def normalize(
    input: Tensor, p: float = 2.0, dim: int | tuple[int, ...] = 1, eps: float = 1e-12
) -> Tensor:
    """Divide by the p-norm along `dim`, or by `eps` if that is larger."""
    return input / input.norm(p, dim, keepdim=True).clamp(min=eps)


def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `dim`."""
    x1, x2 = promote(x1, x2)
    if x1.shape != x2.shape:
        x1, x2 = ops.broadcast_tensors(x1, x2)
    return (x1 * x2).sum(dim) / x1.norm(2, dim).clamp(min=eps) / x2.norm(2, dim).clamp(min=eps)


def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """The p-norm of x1 − x2 + eps along the last dimension."""
    return (x1 - x2 + eps).norm(p, -1, keepdim)


def pdist(input: Tensor, p: float = 2.0) -> Tensor:
    """The distance between each row of a matrix and each later row."""
    if input.ndim != 2:
        raise RuntimeError(f"pdist needs a matrix, not shape {tuple(input.shape)}")
    first, second = map(wrap, np.triu_indices(len(input), 1))
    return (input[first] - input[second]).norm(p, -1)


def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input1ᵀ · weight[k] · input2 + bias[k] for each k, over the last dimension."""
    if input1.shape[:-1] != input2.shape[:-1] or input1.shape[-1:] != weight.shape[1:2]:
        raise RuntimeError(
            f"inputs of shapes {tuple(input1.shape)} and {tuple(input2.shape)} do not fit each "
            f"other and a weight of shape {tuple(weight.shape)}"
        )
    halfway = linear(input2, weight.flatten(0, 1)).unflatten(-1, weight.shape[:2])
    out = (halfway * input1.unsqueeze(-2)).sum(-1)
    return out if bias is None else out + bias
