"""Views by integers and slices, and how a key divides into a view and tensors of indices."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg._arguments import flag
from tinyreg.autograd.graph import Variable, read, tensor_types, wrap
from tinyreg.autograd.op import op
from tinyreg.ops import Op
from tinyreg.ops.base.creation import tensor
from tinyreg.ops.base.dtypes import require_tensor
from tinyreg.ops.shape.shapes import axis

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = ["argwhere", "narrow", "nonzero", "select", "unravel_index"]

_ALL = slice(None)
Pick = tuple[int, int, "Tensor"]  # the start and end of some axes, and an index or mask for them


def _placed(g: np.ndarray, size: tuple[int, ...], key: tuple[Any, ...]) -> np.ndarray:
    out = tape.full(size, 0, g.dtype)
    tape.assign(out[key], g)
    return out


# A key holds an ellipsis, so that NumPy returns a view even of a single element.
_slice = op(
    lambda x, key: x[key], lambda g, shape, key: _place(g, shape, key), name="slice", view=True
)
_place: Op = op(_placed, lambda g, key: _slice(g, key), native=True)


def resolve(x: Tensor, key: Any) -> tuple[Tensor, list[Pick]]:
    """The view that a key's integers and slices select, and what its tensors pick from that."""
    if type(key) is list and len(key) < 32 and any(type(k) in (slice, list, tuple) for k in key):
        key = tuple(key)  # an old spelling that PyTorch still reads
    parts, has_tensors = [], False
    for part in key if isinstance(key, tuple) else (key,):
        if type(part) is slice:
            part = fixed(part)
        elif not (type(part) is int or part is None or part is ...):
            part = _index(part)
            has_tensors |= type(part) is not int
        parts.append(part)
    if has_tensors:
        return _resolve_tensors(x, parts)
    return _slice(x, tuple(parts) if ... in parts else (*parts, ...)), []


def _resolve_tensors(x: Tensor, parts: list[Any]) -> tuple[Tensor, list[Pick]]:
    basic: list[Any] = []
    picks: list[Any] = []
    place, whole = 0, True  # the next axis of the view, and whether the view is all of `x`
    spare = None  # the slices that an ellipsis stands for
    for part in parts:
        if isinstance(part, Variable):
            width = _width(part)
            basic += [_ALL] * width or [None]  # a 0-d mask adds an axis to pick from
            picks.append((place, place := place + (width or 1), part))
            whole &= width > 0
        elif part is not ...:
            basic.append(part)
            place += type(part) is not int
            whole &= part == _ALL
        elif spare is None:
            spare = [_ALL] * (x._array.ndim - sum(map(_width, parts)))
            basic += spare
            place += len(spare)
    return x if whole and place <= x._array.ndim else _slice(x, tuple(basic)), picks


def fixed(part: slice) -> slice:
    """A slice whose bounds cannot change."""
    if part.step is not None and part.step <= 0:
        raise ValueError(f"a slice's step must be positive, not {part.step}: use flip()")
    if type(part.start) in tensor_types or type(part.stop) in tensor_types:
        bounds = part.start, part.stop, part.step
        return slice(*(n if n is None else operator.index(n) for n in bounds))
    return part


def _index(part: Any) -> Any:
    """An integer, a mask or a tensor of indices."""
    index: Any = part
    if not isinstance(part, Variable):
        if isinstance(part, np.integer):
            return int(part)
        index = tensor(part)
    kind = index._array.dtype.kind
    if kind == "i":
        return index if index._array.ndim else read(index).item()
    if kind == "f" and index._array.size:
        raise IndexError(f"indices must be integers or booleans, not {index.dtype}: call .long()")
    return index.long() if kind == "f" else index.bool()  # an empty list has the default dtype


def _width(part: Any) -> int:
    """How many dimensions a part of a key uses up."""
    if isinstance(part, Variable) and part._array.dtype.kind == "b":
        return part._array.ndim
    return part is not None and part is not ...


def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """The indices of the elements other than 0: a row for each, or a vector per dimension."""
    array = read(require_tensor(input))
    if as_tuple and flag(as_tuple, "as_tuple"):
        found = (array if array.ndim else array[None]).nonzero()
        return tuple([wrap(np.ascontiguousarray(i)) for i in found])
    return wrap(np.ascontiguousarray(np.argwhere(array)))


def argwhere(input: Tensor) -> Tensor:
    """A row of indices for each element other than 0."""
    return nonzero(input)


def along(dim: int, input: Tensor, part: int | slice) -> tuple[Any, ...]:
    """The key that applies an integer or a slice to one dimension."""
    return (_ALL,) * axis(dim, input._array.ndim) + (part, ...)


def select(input: Tensor, dim: int, index: int) -> Tensor:
    """The view at one index along `dim`."""
    return _slice(input, along(dim, input, operator.index(index)))


def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """The view of `length` slices along `dim`."""
    size = input.size(dim)
    first = int(start) + size if start < 0 else int(start)
    if not 0 <= first <= first + length <= size:
        raise RuntimeError(f"{length} slices from {start} do not fit a dimension of size {size}")
    return _slice(input, along(dim, input, slice(first, first + length)))


def unravel_index(indices: Tensor, shape: Sequence[int]) -> tuple[Tensor, ...]:
    """Places in a flattened tensor of this shape, as an index for each dimension."""
    return tuple(indices.long() // math.prod(shape[i + 1 :]) % size for i, size in enumerate(shape))


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    argwhere = argwhere
    narrow = narrow
    nonzero = nonzero
    select = select
