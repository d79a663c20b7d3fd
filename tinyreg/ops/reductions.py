"""Sums and extremes over dimensions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.op import op
from tinyreg.ops.dtypes import cast
from tinyreg.ops.shapes import _expand, _reshape, axis

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = ["mean", "sum"]

Dims = int | Sequence[int] | None


def axes_of(dim: Dims, ndim: int) -> tuple[int, ...]:
    """The axes that a `dim=` argument names. None and () name them all."""
    dims = dim if isinstance(dim, Sequence) else () if dim is None else (dim,)
    axes = tuple(axis(d, ndim) for d in dims)
    return axes if axes and ndim else tuple(range(ndim))


def _spread(g: Any, shape: tuple[int, ...], axes: tuple[int, ...]) -> Any:
    """A reduction's gradient, repeated along the axes that it folded."""
    return _expand(_reshape(g, tuple(1 if i in axes else n for i, n in enumerate(shape))), shape)


_sum = op(
    lambda x, axes, keepdim: tape.reduce(np.add, x, axes, keepdim), _spread, name="sum", native=True
)


def sum(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The sum over `dim`, or over everything. Integers and booleans add up as int64."""
    if input._array.dtype.kind != "f":
        input = cast(input, np.dtype(np.int64))
    return _sum(input, axes_of(dim, input._array.ndim), keepdim)


def mean(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The mean over `dim`, or over everything."""
    array = input._array
    if array.dtype.kind != "f":
        raise RuntimeError(
            f"mean needs floating-point values, not {input.dtype}: call .float() first"
        )
    axes = axes_of(dim, array.ndim)
    return _sum(input, axes, keepdim) / math.prod(array.shape[i] for i in axes)
