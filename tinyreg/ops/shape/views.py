"""Views of a tensor in another shape or order."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from tinyreg import tape
from tinyreg.autograd.op import op
from tinyreg.ops import Op
from tinyreg.ops.base.dtypes import require_tensor
from tinyreg.ops.base.keywords import numpy_keywords
from tinyreg.ops.elementwise.pointwise import _clone
from tinyreg.ops.shape.shapes import (
    Ints,
    axes_of,
    axis,
    broadcast_shapes,
    remembered,
    shape_of,
    sizes,
)

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = [
    "broadcast_tensors",
    "broadcast_to",
    "flatten",
    "movedim",
    "permute",
    "ravel",
    "reshape",
    "squeeze",
    "t",
    "transpose",
    "unflatten",
    "unsqueeze",
]


@remembered
def _repeating(old: tuple[int, ...], steps: tuple[int, ...], new: tuple[int, ...]) -> list[int]:
    """The strides that expand one shape to another."""
    extra = len(new) - len(old)
    if extra < 0 or min(new) < 0 or any(n not in (1, new[i]) for i, n in enumerate(old, extra)):
        raise RuntimeError(f"shape {list(old)} cannot be expanded to {list(new)}")
    return [0] * extra + [step * (old[i] == new[extra + i]) for i, step in enumerate(steps)]


def _expanded(x: np.ndarray, new: tuple[int, ...]) -> np.ndarray:
    if x.shape == new:
        return x.view()
    strides = _repeating(x.shape, x.strides, new)
    if x.size == math.prod(new) != 0:
        return x.reshape(new)
    if not x.flags.c_contiguous:
        return np.broadcast_to(x, new)
    out = np.ndarray(new, x.dtype, x, 0, strides)  # several times quicker
    if out.size:
        out.setflags(write=False)
    return out


def _reshaped(x: np.ndarray, new: tuple[int, ...]) -> np.ndarray:
    try:
        return x.reshape(new) if x.flags.c_contiguous else tape.reshape(x, new)
    except ValueError:
        raise RuntimeError(
            f"shape {list(new)} is invalid for input of shape {list(x.shape)}"
        ) from None


@remembered
def _inverse(order: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


_reshape: Op = op(_reshaped, lambda g, shape: _reshape(g, shape), name="view", view=True)
_permute: Op = op(
    lambda x, order: x.transpose(order),
    lambda g, order: _permute(g, _inverse(order)),
    name="permute",
    view=True,
)
_expand = op(_expanded, lambda g: g, name="expand", view=True)


def reshape(input: Tensor, *sizes_: Ints, shape: Sequence[int] | None = None) -> Tensor:
    """The same elements in another shape: a view if possible. One size may be −1."""
    return _reshape(require_tensor(input), shape_of(sizes_, shape, -1))


def view(input: Tensor, *shape: Ints, size: Sequence[int] | None = None) -> Tensor:
    """The same memory in another shape. One size may be −1."""
    result = _reshape(input, shape_of(shape, size, -1))
    if result._version is not input._version and input._array.size:
        raise RuntimeError(
            f"view size {list(result.shape)} is not compatible with this tensor's strides: "
            "use reshape(), which copies"
        )
    return result


def view_as(input: Tensor, other: Tensor) -> Tensor:
    """A view in another tensor's shape."""
    return view(input, other._array.shape)


def reshape_as(input: Tensor, other: Tensor) -> Tensor:
    """The same elements in another tensor's shape."""
    return _reshape(input, other._array.shape)


def contiguous(input: Tensor, memory_format: object = None) -> Tensor:
    """The tensor itself if its elements lie in order, or else a copy in which they do."""
    return input if input._array.flags.c_contiguous else _clone(input)


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge a range of dimensions into one. With nothing to merge, it is the tensor itself."""
    shape = require_tensor(input)._array.shape
    start, end = axis(start_dim, len(shape)), axis(end_dim, len(shape)) + 1
    if start >= end:
        raise RuntimeError(f"start_dim {start_dim} comes after end_dim {end_dim}")
    if end - start == 1 and shape:
        return input
    return _reshape(input, shape[:start] + (math.prod(shape[start:end]),) + shape[end:])


def ravel(input: Tensor) -> Tensor:
    """The elements as one contiguous vector."""
    return flatten(contiguous(input))


def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Split one dimension into several."""
    shape = input._array.shape
    place = axis(dim, len(shape))
    parts = reshape(input.new_empty(shape[place]), sizes).shape  # fills in a −1
    return _reshape(input, (*shape[:place], *parts, *shape[place + 1 :]))


@numpy_keywords
def squeeze(input: Tensor, dim: Ints | None = None, *more: int) -> Tensor:
    """A view without the dimensions of size 1: all of them, or those among `dim`."""
    shape = require_tensor(input)._array.shape
    return _reshape(input, _squeezed(shape, None if dim is None else sizes((dim, *more))))


@remembered
def _squeezed(shape: tuple[int, ...], dims: tuple[int, ...] | None) -> tuple[int, ...]:
    axes = () if dims == () else axes_of(dims, len(shape))
    return tuple(n for i, n in enumerate(shape) if n != 1 or i not in axes)


@numpy_keywords
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """A view with a dimension of size 1 inserted."""
    shape = require_tensor(input)._array.shape
    place = axis(dim, len(shape) + 1)
    return _reshape(input, (*shape[:place], 1, *shape[place:]))


def permute(input: Tensor, *order: Ints, dims: Sequence[int] | None = None) -> Tensor:
    """A view with the dimensions in this order."""
    given = sizes(order if dims is None else (dims,))
    return _permute(input, _order(require_tensor(input)._array.ndim, given))


@remembered
def _order(ndim: int, dims: tuple[int, ...]) -> tuple[int, ...]:
    axes = tuple(axis(dim, ndim) for dim in dims)
    if not len(axes) == len(set(axes)) == ndim:
        raise RuntimeError(f"{dims} is not an order of {ndim} dimensions")
    return axes


def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """A view with two dimensions swapped."""
    ndim = require_tensor(input)._array.ndim
    return _permute(input, _swapped(ndim, operator.index(dim0), operator.index(dim1)))


@remembered
def _swapped(ndim: int, dim0: int, dim1: int) -> tuple[int, ...]:
    first, second = axis(dim0, ndim), axis(dim1, ndim)
    return tuple({first: second, second: first}.get(i, i) for i in range(ndim))


def t(input: Tensor) -> Tensor:
    """The transpose of a matrix."""
    if require_tensor(input)._array.ndim > 2:
        raise RuntimeError(f"t() takes a matrix, not shape {input._array.shape}: use transpose()")
    return reverse_dimensions(input)


def reverse_dimensions(input: Tensor) -> Tensor:
    """A view with the dimensions in reverse order."""
    return _permute(input, tuple(range(input._array.ndim - 1, -1, -1)))


def movedim(input: Tensor, source: Ints, destination: Ints) -> Tensor:
    """A view with dimensions moved to new places, and the others in their order."""
    ndim = require_tensor(input)._array.ndim
    return _permute(input, _moved(ndim, sizes((source,)), sizes((destination,))))


@remembered
def _moved(ndim: int, source: tuple[int, ...], destination: tuple[int, ...]) -> tuple[int, ...]:
    if len(source) != len(destination):
        raise RuntimeError(f"cannot move dimensions {source} to {destination}")
    moved = dict(zip(axes_of(destination, ndim), axes_of(source, ndim), strict=True))
    rest = (i for i in range(ndim) if i not in moved.values())
    return tuple(moved[i] if i in moved else next(rest) for i in range(ndim))


def expand(input: Tensor, *shape: Ints, size: Sequence[int] | None = None) -> Tensor:
    """A view that repeats dimensions of size 1. A size of −1 stays as it is."""
    new, old = sizes(shape if size is None else (size,)), require_tensor(input)._array.shape
    if -1 in new:
        places = enumerate(new, len(old) - len(new))
        new = tuple([old[i] if n == -1 and i >= 0 else n for i, n in places])
    return _expand(input, new)


def widened(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    """`expand`, without a step in the graph if the tensor has that shape already."""
    return x if x._array.shape == shape else _expand(x, shape)


def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    """`expand`, by its NumPy name."""
    return expand(input, size)


def expand_as(input: Tensor, other: Tensor) -> Tensor:
    """A view expanded to another tensor's shape."""
    return _expand(input, other._array.shape)


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors in their common shape."""
    shape = broadcast_shapes(*(require_tensor(x)._array.shape for x in tensors))
    return tuple(_expand(x, shape) for x in tensors)


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    T = property(reverse_dimensions)
    contiguous = contiguous
    expand = broadcast_to = expand
    expand_as = expand_as
    flatten = flatten
    movedim = moveaxis = movedim
    permute = permute
    ravel = ravel
    reshape = resize = reshape
    reshape_as = reshape_as
    squeeze = squeeze
    t = t
    transpose = swapaxes = swapdims = transpose
    unflatten = unflatten
    unsqueeze = unsqueeze
    view = view
    view_as = view_as
