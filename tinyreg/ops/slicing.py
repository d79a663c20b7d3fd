"""Views by integers and slices, and how a key divides into a view and tensors of indices."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import Variable, read, tensor_types, wrap
from tinyreg.autograd.op import op
from tinyreg.ops import Op
from tinyreg.ops.creation import tensor
from tinyreg.ops.dtypes import require_tensor
from tinyreg.ops.shapes import axis

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = ["argwhere", "narrow", "nonzero", "select", "unravel_index"]

_ALL = slice(None)
Indices = dict[int, "Tensor"]  # index tensors, by the axis that each applies to


def _placed(g: np.ndarray, size: tuple[int, ...], key: tuple[Any, ...]) -> np.ndarray:
    out = tape.full(size, 0, g.dtype)
    tape.assign(out[key], g)
    return out


# A key holds an ellipsis, so that NumPy returns a view even of a single element.
_slice = op(
    lambda x, key: x[key], lambda g, shape, key: _place(g, shape, key), name="slice", view=True
)
_place: Op = op(_placed, lambda g, key: _slice(g, key), native=True)


def is_index(part: Any) -> bool:
    return isinstance(part, Variable) and part._array.dtype.kind == "i" and part._array.ndim > 0


def resolve(x: Tensor, key: Any) -> tuple[Tensor, Indices]:
    """The view that a key's integers and slices select, and the index tensors for its axes."""
    if type(key) is list and len(key) < 32 and any(type(k) in (slice, list, tuple) for k in key):
        key = tuple(key)  # an old spelling that PyTorch still reads
    parts, tensors, masks = [], 0, 0
    for part in key if isinstance(key, tuple) else (key,):
        if not (type(part) is int or part is None or part is ...):
            if type(part) is slice:
                part = _fixed(part)
            elif is_index(part):
                tensors += 1
            elif type(part := _part(part)) is not int:
                tensors, masks = tensors + 1, masks + (not is_index(part))
        parts.append(part)
    if not tensors:
        return _slice(x, tuple(parts) if ... in parts else (*parts, ...)), {}
    if not masks and tensors == len(parts) <= x._array.ndim:
        return x, dict(enumerate(parts))
    return _resolve_mixed(x, parts)


def _resolve_mixed(x: Tensor, parts: list[Any]) -> tuple[Tensor, Indices]:
    spanned = x._array.ndim - sum([_width(part) for part in parts])
    basic: list[Any] = []
    indices: Indices = {}
    masks, position = [], 0
    for part in parts:
        if not isinstance(part, Variable):
            basic.append(part)
            position += spanned if part is ... else type(part) is not int
            continue
        found: Any = (part,)
        if part._array.dtype.kind == "b":
            masks.append((position, part._array.shape or (1,)))
            found = nonzero(part, as_tuple=True)  # type: ignore[arg-type]
        basic += [_ALL] * len(found) if part._array.ndim else [None]
        indices.update(enumerate(found, position))
        position += len(found)
    whole = spanned >= 0 and basic.count(_ALL) + basic.count(...) == len(basic)
    view = x if whole else _slice(x, tuple(basic))
    for start, shape in masks:
        if view._array.shape[start : start + len(shape)] != shape:
            raise IndexError(f"a mask of shape {shape} does not fit shape {x._array.shape}")
    return view, indices


def _fixed(part: slice) -> slice:
    """A slice whose bounds cannot change."""
    if part.step is not None and part.step <= 0:
        raise ValueError(f"a slice's step must be positive, not {part.step}: use flip()")
    if type(part.start) in tensor_types or type(part.stop) in tensor_types:
        bounds = part.start, part.stop, part.step
        return slice(*(n if n is None else operator.index(n) for n in bounds))
    return part


def _part(part: Any) -> Any:
    """An integer, a mask or a tensor of indices."""
    if isinstance(part, np.integer):
        return int(part)
    index: Any = part if isinstance(part, Variable) else tensor(part)
    kind = index._array.dtype.kind
    if kind == "f" and index._array.size:
        raise IndexError(f"indices must be integers or booleans, not {index.dtype}: call .long()")
    if kind in "bu":
        return index if kind == "b" else index.bool()
    return index.long() if index._array.ndim else int(index)


def _width(part: Any) -> int:
    """How many dimensions a part of a key uses up."""
    if isinstance(part, Variable) and part._array.dtype.kind == "b":
        return part._array.ndim
    return part is not None and part is not ...


def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """The indices of the elements other than 0: a row for each, or a vector per dimension."""
    array = read(require_tensor(input))
    if as_tuple:
        found = (array if array.ndim else array[None]).nonzero()
        return tuple([wrap(np.ascontiguousarray(i)) for i in found])
    return wrap(np.ascontiguousarray(np.argwhere(array)))


def argwhere(input: Tensor) -> Tensor:
    """A row of indices for each element other than 0."""
    return nonzero(input)


def select(input: Tensor, dim: int, index: int) -> Tensor:
    """The view at one index along `dim`."""
    return _slice(input, (*[_ALL] * axis(dim, input.ndim), operator.index(index), ...))


def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """The view of `length` slices along `dim`."""
    size = input.size(dim)
    first = int(start) + size if start < 0 else int(start)
    if not 0 <= first <= first + length <= size:
        raise RuntimeError(f"{length} slices from {start} do not fit a dimension of size {size}")
    return _slice(input, (*[_ALL] * axis(dim, input.ndim), slice(first, first + length), ...))


def unravel_index(indices: Tensor, shape: Sequence[int]) -> tuple[Tensor, ...]:
    """Places in a flattened tensor of this shape, as an index for each dimension."""
    return tuple(indices // math.prod(shape[i + 1 :]) % size for i, size in enumerate(shape))
