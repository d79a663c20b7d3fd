"""Views of a tensor in another shape or order."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.op import op
from tinyreg.ops import Op
from tinyreg.ops.dtypes import require_tensor
from tinyreg.ops.keywords import numpy_keywords
from tinyreg.ops.pointwise import _clone

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = [
    "Size",
    "broadcast_shapes",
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


Ints = int | Sequence[int]

# For arithmetic on shapes, which would otherwise cost a small op more than its values do.
remembered = functools.lru_cache(512)


class Size(tuple[int, ...]):
    """The shape of a tensor."""

    __slots__ = ()

    def numel(self) -> int:
        """The number of elements in a tensor of this shape."""
        return math.prod(self)

    def __getitem__(self, key: Any) -> Any:
        found = tuple.__getitem__(self, key)
        return Size(found) if type(found) is tuple else found

    def __add__(self, other: Any) -> Any:
        return Size(tuple.__add__(self, other))

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"


def sizes(given: tuple[Any, ...]) -> tuple[int, ...]:
    """Integers that were passed one by one or as a sequence."""
    if len(given) == 1 and isinstance(given[0], (tuple, list)):
        given = tuple(given[0])
    for size in given:
        if type(size) is not int:
            return tuple(map(operator.index, given))
    return given


def axis(dim: int, ndim: int) -> int:
    """A dimension counted from the front. A 0-d tensor answers to 0 and −1."""
    if type(dim) is int and -ndim <= dim < ndim:
        return dim % ndim
    count = ndim or 1
    if not -count <= dim < count:
        raise IndexError(f"dimension {dim} is out of range for a tensor of {ndim} dimensions")
    return operator.index(dim) % count


def axes_of(dim: Ints | None, ndim: int) -> tuple[int, ...]:
    """The axes that a `dim=` argument names. None and () name them all."""
    if dim is None:
        return tuple(range(ndim))
    if not isinstance(dim, (tuple, list)):
        only = axis(dim, ndim)  # type: ignore[arg-type]
        return (only,) if ndim else ()
    axes = tuple([axis(d, ndim) for d in dim])
    if len(set(axes)) < len(axes):
        raise RuntimeError(f"a dimension appears twice in {dim}")
    return axes if axes and ndim else tuple(range(ndim))


def around(array: np.ndarray, axis: int) -> np.ndarray:
    """An array in three dimensions, as kernels take it: before an axis, along it, and after."""
    shape = array.shape or (1,)
    if axis == 1 and len(shape) in (2, 3):
        return array if len(shape) == 3 else array[:, :, None]
    return tape.reshape(array, in_three(shape, axis, axis + 1))


@remembered
def in_three(shape: tuple[int, ...], start: int, end: int) -> tuple[int, int, int]:
    """The numbers of elements before, in and after a range of axes."""
    return math.prod(shape[:start]), math.prod(shape[start:end]), math.prod(shape[end:])


def broadcast_shapes(*shapes: Ints) -> Size:
    """The shape to which all these broadcast."""
    return _common_shape(*[s if type(s) is tuple else sizes((s,)) for s in shapes])


@remembered
def _common_shape(*shapes: tuple[int, ...]) -> Size:
    try:
        return Size(np.broadcast_shapes(*shapes))
    except ValueError:
        raise RuntimeError(f"shapes {list(shapes)} do not broadcast") from None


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
    out.setflags(write=not out.size)
    return out


def _reshaped(x: np.ndarray, new: tuple[int, ...]) -> np.ndarray:
    try:
        return tape.reshape(x, new)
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
    new = sizes(sizes_ if shape is None else (shape,))
    for size in new:
        if size < -1:
            raise RuntimeError(f"shape {list(new)} has a negative size other than -1")
    return _reshape(require_tensor(input), new)


def view(input: Tensor, *shape: Ints, size: Sequence[int] | None = None) -> Tensor:
    """The same memory in another shape. One size may be −1."""
    result = reshape(input, *shape) if size is None else reshape(input, size)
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
    """Merge a range of dimensions into one."""
    shape = require_tensor(input)._array.shape
    start, end = axis(start_dim, len(shape)), axis(end_dim, len(shape)) + 1
    if start >= end:
        raise RuntimeError(f"start_dim {start_dim} comes after end_dim {end_dim}")
    return _reshape(input, (*shape[:start], math.prod(shape[start:end]), *shape[end:]))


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
    axes = axes_of(sizes((dim, *more)) if more else dim, len(shape))
    return _reshape(input, tuple([n for i, n in enumerate(shape) if n != 1 or i not in axes]))


@numpy_keywords
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """A view with a dimension of size 1 inserted."""
    shape = require_tensor(input)._array.shape
    place = axis(dim, len(shape) + 1)
    return _reshape(input, (*shape[:place], 1, *shape[place:]))


def permute(input: Tensor, *order: Ints, dims: Sequence[int] | None = None) -> Tensor:
    """A view with the dimensions in this order."""
    ndim, given = require_tensor(input)._array.ndim, sizes(order if dims is None else (dims,))
    axes = tuple([axis(dim, ndim) for dim in given])
    if not len(axes) == len(set(axes)) == ndim:
        raise RuntimeError(f"{given} is not an order of {ndim} dimensions")
    return _permute(input, axes)


def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """A view with two dimensions swapped."""
    ndim = require_tensor(input)._array.ndim
    first, second, order = axis(dim0, ndim), axis(dim1, ndim), list(range(ndim))
    if ndim:
        order[first], order[second] = second, first
    return _permute(input, tuple(order))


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
    old, new = axes_of(source, input.ndim), axes_of(destination, input.ndim)
    if len(old) != len(new):
        raise RuntimeError(f"cannot move dimensions {source} to {destination}")
    moved, rest = dict(zip(new, old, strict=True)), (i for i in range(input.ndim) if i not in old)
    return _permute(input, tuple(moved[i] if i in moved else next(rest) for i in range(input.ndim)))


def expand(input: Tensor, *shape: Ints, size: Sequence[int] | None = None) -> Tensor:
    """A view that repeats dimensions of size 1. A size of −1 stays as it is."""
    new, old = sizes(shape if size is None else (size,)), require_tensor(input)._array.shape
    if -1 in new:
        places = enumerate(new, len(old) - len(new))
        new = tuple([old[i] if n == -1 and i >= 0 else n for i, n in places])
    return _expand(input, new)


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
