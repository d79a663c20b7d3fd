"""Stacking tensors of any rank, and combining vectors into grids."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg._arguments import checks_flags
from tinyreg.autograd.graph import Variable
from tinyreg.ops.base.dtypes import require_tensor
from tinyreg.ops.index.lookups import slices
from tinyreg.ops.shape.joining import cat, stack
from tinyreg.ops.shape.views import _expand, _reshape

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = [
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "cartesian_prod",
    "column_stack",
    "combinations",
    "dstack",
    "hstack",
    "meshgrid",
    "vstack",
]


def listed(tensors: tuple[Any, ...]) -> Sequence[Tensor]:
    """Tensors that were passed one by one or as a sequence."""
    return tensors[0] if len(tensors) == 1 and isinstance(tensors[0], tuple | list) else tensors


def _at_least(ndim: int, tensors: tuple[Any, ...]) -> Any:
    results = tuple([_padded(x, ndim) for x in listed(tensors)])
    return results[0] if len(tensors) == 1 and isinstance(tensors[0], Variable) else results


def _padded(x: Tensor, ndim: int) -> Tensor:
    shape = require_tensor(x)._array.shape
    if len(shape) >= ndim:
        return x
    rows = (1,) * (min(ndim, 2) - len(shape)) + shape
    return _reshape(x, rows + (1,) * (ndim - len(rows)))


def atleast_1d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Each tensor with at least one dimension."""
    return _at_least(1, tensors)


def atleast_2d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Each tensor with at least two dimensions. A vector becomes a row."""
    return _at_least(2, tensors)


def atleast_3d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Each tensor with at least three dimensions. A matrix gains a last one."""
    return _at_least(3, tensors)


def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join vectors end to end, and other tensors along dimension 1."""
    parts = atleast_1d(tensors)
    return cat(parts, int(any(part.ndim > 1 for part in parts)))


def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along dimension 0, with vectors as rows."""
    return cat(atleast_2d(tensors), 0)


def dstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along dimension 2."""
    return cat(atleast_3d(tensors), 2)


def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along dimension 1, with vectors as columns."""
    return cat([x if x.ndim > 1 else x.reshape(x.numel(), 1) for x in tensors], 1)


def meshgrid(
    *tensors: Tensor | Sequence[Tensor], indexing: str | None = None
) -> tuple[Tensor, ...]:
    """For each vector, its coordinate at each point of their grid. "xy" swaps the first axes."""
    vectors = listed(tensors)
    if indexing not in (None, "ij", "xy") or any(x.ndim > 1 for x in vectors):
        shapes = [tuple(x.shape) for x in vectors]
        raise RuntimeError(
            f"meshgrid takes vectors and 'ij' or 'xy', not {shapes} and {indexing!r}"
        )
    order = list(range(len(vectors)))  # the axis of each vector, and the vector of each axis
    if indexing == "xy":
        order[:2] = order[1::-1]
    shape, grids = tuple([vectors[i]._array.size for i in order]), []
    for x, place in zip(vectors, order, strict=True):
        ones = (1,) * (len(shape) - place - 1)
        grids.append(_expand(_reshape(x, (shape[place], *ones)) if ones else x, shape))
    return tuple(grids)


def cartesian_prod(*tensors: Tensor) -> Tensor:
    """A row for each way to take one element of every vector."""
    return tensors[0] if len(tensors) == 1 else stack(meshgrid(tensors), -1).flatten(0, -2)


@checks_flags
def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    """A row for each way to choose `r` elements of a vector."""
    if input.ndim != 1 or r < 1:
        raise RuntimeError(f"cannot choose {r} elements of shape {input._array.shape}")
    places, may_follow = np.arange(len(input)), np.less_equal if with_replacement else np.less
    columns = [places]
    # Extend each partial combination by every position that may follow its last one.
    for _ in range(r - 1):
        allowed = may_follow(columns[-1][:, None], places)
        counts, added = allowed.sum(1), np.broadcast_to(places, allowed.shape)[allowed]
        columns = [*(column.repeat(counts) for column in columns), added]
    return slices.take(input, (0, 1), np.stack(columns, 1))
