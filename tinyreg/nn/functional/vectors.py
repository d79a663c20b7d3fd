"""Lengths, distances and products of vectors."""

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.autograd.op import op
from tinyreg.kernels.tensor import distances
from tinyreg.ops import Op
from tinyreg.ops import public as ops
from tinyreg.ops.base.dtypes import promote, require_floats
from tinyreg.ops.layers.linear import linear

__all__ = ["bilinear", "cosine_similarity", "normalize", "pairwise_distance", "pdist"]


def normalize(
    input: Tensor, p: float = 2.0, dim: int | tuple[int, ...] = 1, eps: float = 1e-12
) -> Tensor:
    """Divide by the p-norm along `dim`, or by `eps` if that is larger."""
    return input / input.norm(p, dim, keepdim=True).clamp(min=eps)


def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `dim`."""
    x1, x2 = promote(x1, x2)
    if x1.ndim != x2.ndim or (x1.ndim and x1.size(dim) != x2.size(dim)):
        x1, x2 = ops.broadcast_tensors(x1, x2)
    return (x1 * x2).sum(dim) / x1.norm(2, dim).clamp(min=eps) / x2.norm(2, dim).clamp(min=eps)


def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """The p-norm of x1 − x2 + eps along the last dimension."""
    return (x1 - x2 + eps).norm(p, -1, keepdim)


def _pair_products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    out = tape.empty((len(a) * (len(a) - 1) // 2,), a.dtype)
    tape.run(distances.products, a, b, out)
    return out


def _pair_pulls(weights: np.ndarray, x: np.ndarray) -> np.ndarray:
    out = tape.full(x.shape, 0, x.dtype)
    tape.run(distances.pulls, weights, x, out)
    return out


_products: Op = op(
    _pair_products, lambda g, b: _pulls(g, b), lambda g, a: _pulls(g, a), native=True
)
_pulls: Op = op(
    _pair_pulls, lambda g, x: _products(g, x), lambda g, weights: _pulls(weights, g), native=True
)
_distances = op(
    lambda x: tape.apply(np.sqrt, _pair_products(x, x)),
    lambda g, x, out: _pulls(g / (out + (out == 0)), x),  # equal rows get no gradient
    name="pdist",
    native=True,
)


def pdist(input: Tensor, p: float = 2.0) -> Tensor:
    """The distance between each row of a matrix and each later row."""
    shape = require_floats(input, "pdist")._array.shape
    if len(shape) != 2 or p < 0:
        raise RuntimeError(f"pdist needs a matrix and p >= 0, not shape {shape} and {p}")
    if p == 2:
        return _distances(input)
    first, second = map(wrap, np.triu_indices(shape[0], 1))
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
