"""Views of a tensor in another shape or order."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.op import op

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = ["flatten", "permute", "reshape", "t", "transpose", "unsqueeze"]


def sizes(given: tuple[Any, ...]) -> tuple[int, ...]:
    """Integers that were passed one by one or as a sequence."""
    if len(given) == 1 and isinstance(given[0], tuple | list):
        given = tuple(given[0])
    return tuple(map(operator.index, given))


def axis(dim: int, ndim: int) -> int:
    """A dimension counted from the front. A 0-d tensor answers to 0 and −1."""
    count = ndim or 1
    if not -count <= dim < count:
        raise IndexError(f"dimension {dim} is out of range for a tensor of {ndim} dimensions")
    return operator.index(dim) % count


def _reshaped(x: np.ndarray, new: tuple[int, ...]) -> np.ndarray:
    try:
        return tape.reshape(x, new)
    except ValueError:
        raise RuntimeError(
            f"shape {list(new)} is invalid for input of shape {list(x.shape)}"
        ) from None


def _inverse(order: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


_reshape = op(_reshaped, lambda g, shape: _reshape(g, shape), name="view", view=True)
_permute = op(
    lambda x, order: x.transpose(order),
    lambda g, order: _permute(g, _inverse(order)),
    name="permute",
    view=True,
)
_expand = op(lambda x, new: np.broadcast_to(x, new), lambda g: g, name="expand", view=True)


def reshape(input: Tensor, *shape: Any) -> Tensor:
    """The same elements in another shape: a view if possible. One size may be −1."""
    return _reshape(input, sizes(shape))


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge a range of dimensions into one."""
    shape = input._array.shape
    start, end = axis(start_dim, len(shape)), axis(end_dim, len(shape)) + 1
    return _reshape(input, (*shape[:start], int(np.prod(shape[start:end])), *shape[end:]))


def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """A view with a dimension of size 1 inserted."""
    shape = input._array.shape
    place = axis(dim, len(shape) + 1)
    return _reshape(input, (*shape[:place], 1, *shape[place:]))


def permute(input: Tensor, *dims: Any) -> Tensor:
    """A view with the dimensions in this order."""
    return _permute(input, tuple(axis(dim, input._array.ndim) for dim in sizes(dims)))


def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """A view with two dimensions swapped."""
    ndim = input._array.ndim
    swap = {axis(dim0, ndim): axis(dim1, ndim), axis(dim1, ndim): axis(dim0, ndim)}
    return _permute(input, tuple(swap.get(i, i) for i in range(ndim)))


def t(input: Tensor) -> Tensor:
    """The transpose of a matrix."""
    return transpose(input, 0, -1)


def expand(input: Tensor, *size: Any) -> Tensor:
    """A view that repeats dimensions of size 1. A size of −1 stays as it is."""
    new, old = sizes(size), input._array.shape
    return _expand(input, tuple(old[i - len(new)] if n == -1 else n for i, n in enumerate(new)))
