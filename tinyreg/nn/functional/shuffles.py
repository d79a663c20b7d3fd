"""Copies of a tensor with its elements in another order."""

import math

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.op import op
from tinyreg.ops import Op
from tinyreg.ops.base.dtypes import require_tensor
from tinyreg.ops.layers.pooling import Sizes
from tinyreg.ops.shape.views import _inverse, _permute, _reshape

__all__ = ["pixel_shuffle", "pixel_unshuffle"]


def _shuffled(x: np.ndarray, split: Sizes, order: Sizes, merged: Sizes) -> tuple[np.ndarray, Sizes]:
    turned, out = tape.reshape(x, split).transpose(order), tape.empty(merged, x.dtype)
    tape.assign(out.reshape(turned.shape), turned)
    return out, turned.shape


# A contiguous x.reshape(split).permute(order).reshape(merged), as one node of the graph.
shuffle: Op = op(
    _shuffled,
    lambda g, order, turned, shape: shuffle(g, turned, _inverse(order), shape),
    native=True,
    extras=("turned",),
)


def channel_rows(input: Tensor) -> Tensor:
    """(N, C, ...) as a matrix with a row of C values for each position."""
    x = input._array
    count, channels, area = *x.shape[:2], math.prod(x.shape[2:])
    if x.strides[1] == x.itemsize:  # the rows are there already, as in logits.transpose(1, 2)
        return _reshape(_permute(input, (0, *range(2, x.ndim), 1)), (count * area, channels))
    return shuffle(input, (count, channels, area), (0, 2, 1), (count * area, channels))


def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Rearrange (..., C·r², H, W) into (..., C, H·r, W·r)."""
    shape, r = require_tensor(input)._array.shape, upscale_factor
    if len(shape) < 3 or r < 1 or shape[-3] % r**2:
        raise RuntimeError(f"pixel_shuffle by {r} needs (..., C · {r * r}, H, W), not {shape}")
    *batch, channels, height, width = shape
    blocks = (math.prod(shape[:-2]) // r**2, r, r, height, width)
    result = (*batch, channels // r**2, height * r, width * r)
    return shuffle(input, blocks, (0, 3, 1, 4, 2), result)


def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """Rearrange (..., C, H·r, W·r) into (..., C·r², H, W)."""
    shape, r = require_tensor(input)._array.shape, downscale_factor
    if len(shape) < 3 or r < 1 or shape[-2] % r or shape[-1] % r:
        raise RuntimeError(f"pixel_unshuffle by {r} needs (..., C, H · {r}, W · {r}), not {shape}")
    batch, channels, height, width = shape[:-3], shape[-3], shape[-2] // r, shape[-1] // r
    blocks = (math.prod(shape[:-2]), height, r, width, r)
    return shuffle(input, blocks, (0, 2, 4, 1, 3), (*batch, channels * r**2, height, width))
