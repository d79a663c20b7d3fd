"""Arithmetic on shapes, and the arguments that name sizes and dimensions."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyreg import tape

__all__ = ["Size", "broadcast_shapes"]

Ints = int | Sequence[int]

# Caches arithmetic on shapes, which can cost a small op more than computing its values does.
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


def shape_of(given: tuple[Any, ...], size: Any = None, least: int = 0) -> tuple[int, ...]:
    """A shape, from its sizes one by one, as a sequence or as `size=`. Views allow down to −1."""
    shape = given if size is None else (size, *given)
    for length in shape:
        if type(length) is not int or length < least:
            shape = sizes(shape)
            if shape and min(shape) < least:
                raise RuntimeError(f"a shape cannot have a size below {least}: {list(shape)}")
            break
    return shape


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
