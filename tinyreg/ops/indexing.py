"""Reading and writing with square brackets."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import Variable, mark_edited, read, wrap
from tinyreg.autograd.modes import mode
from tinyreg.autograd.op import node_of, op
from tinyreg.kernels import rows
from tinyreg.ops.choices import masked_fill, require_mask
from tinyreg.ops.creation import tensor
from tinyreg.ops.dtypes import cast, operand, require_tensor
from tinyreg.ops.edits import copy_
from tinyreg.ops.pointwise import zero_slope
from tinyreg.ops.shapes import (
    _permute,
    _reshape,
    axis,
    broadcast_shapes,
    broadcast_tensors,
    contiguous,
)

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = [
    "argwhere",
    "index_put",
    "masked_scatter",
    "masked_select",
    "narrow",
    "nonzero",
    "select",
]

_ALL = slice(None)
Indices = dict[int, "Tensor"]  # index tensors, by the axis that each applies to


def _placed(g: np.ndarray, size: tuple[int, ...], key: tuple[Any, ...]) -> np.ndarray:
    out = tape.full(size, 0, g.dtype)
    tape.assign(out[key], g)
    return out


def _range_error(index: np.ndarray, size: int) -> IndexError:
    wrong = index[(index < -size) | (index >= size)][0]
    return IndexError(f"index {wrong} is out of range for a dimension of size {size}")


def _taken_rows(x: np.ndarray, index: np.ndarray) -> np.ndarray:
    if x.dtype.char == "e":  # kernels know no float16, but can move its bits
        return _taken_rows(x.view(np.int16), index).view(x.dtype)
    out = tape.empty(index.shape + x.shape[1:], x.dtype)
    try:
        tape.run(rows.take_rows, x, index if index.ndim == 1 else tape.reshape(index, (-1,)), out)
    except IndexError:
        raise _range_error(index, len(x)) from None
    return out


def _write_rows(out: np.ndarray, values: np.ndarray, index: np.ndarray, add: bool) -> np.ndarray:
    width = math.prod(out.shape[1:])
    source, flat = tape.reshape(values, (index.size, width)), tape.reshape(index, (-1,))
    tape.run(rows.put_rows, source, flat, add, out.reshape(len(out), width))
    return out


# A key holds an ellipsis, so that NumPy returns a view even of a single element.
_slice = op(
    lambda x, key: x[key], lambda g, shape, key: _place(g, shape, key), name="slice", view=True
)
_place = op(_placed, lambda g, key: _slice(g, key), native=True)
_take_rows = op(
    _taken_rows, lambda g, index, shape: _add_rows(g, index, shape), name="index", native=True
)
_add_rows = op(
    lambda values, index, size: _write_rows(tape.full(size, 0, values.dtype), values, index, True),
    lambda g, index: _take_rows(g, index),
    name="index_add",
    native=True,
)
_put_rows = op(
    lambda x, values, index, add: _write_rows(tape.copy(x), values, index, add),
    lambda g, index, add: (
        g if add else _put_rows(g, zero_slope(_take_rows(g, index)), index, False)
    ),
    lambda g, index: _take_rows(g, index),
    name="index_put",
    native=True,
)


def getitem(self: Tensor, key: Any) -> Tensor:
    """Integers and slices give a view; masks, lists and tensors of indices give a copy."""
    if (
        isinstance(key, Variable)
        and key._array.dtype.kind == "i"
        and key._array.ndim
        and self._array.ndim
    ):
        return _take_rows(self, key)
    view, indices = _resolve(self, key)
    if not indices:
        return view
    table = _as_table(view, indices)
    place, index = _place_of(indices), _flat_index(view, indices)
    taken = _take_rows(table, index)
    return contiguous(_to_front(taken, range(index.ndim, index.ndim + place))) if place else taken


def setitem(self: Tensor, key: Any, value: Any) -> None:
    """Write into the elements that `getitem` would read."""
    source = operand(value)
    single = not isinstance(source, Variable) or not source._array.ndim
    if (
        single
        and isinstance(key, Variable)
        and key._array.dtype.kind == "b"
        and key._array.shape == self._array.shape
    ):
        copy_(self, masked_fill(self, key, source))  # type: ignore[arg-type]
    else:
        _write(self, key, source, False)


def _write(self: Tensor, key: Any, source: Any, add: bool) -> None:
    view, indices = _resolve(self, key)
    while isinstance(source, Variable) and source._array.shape[:1] == (1,):
        source = _reshape(source, source._array.shape[1:])  # extra leading ones are allowed
    if not indices:
        copy_(view, source)
        return
    table, index, place = _as_table(view, indices), _flat_index(view, indices), _place_of(indices)
    rest, kind = table._array.shape[1:], view._array.dtype
    values = cast(source, kind) if isinstance(source, Variable) else view.new_full((), source)  # type: ignore[arg-type]
    values = values.expand(*rest[:place], *index.shape, *rest[place:])
    values = _to_front(values, range(place, place + index.ndim))
    tracked = mode.enabled and (node_of(view) or node_of(values))
    flags = table._array.flags
    if not tracked and table._version is self._version and flags.c_contiguous and flags.writeable:
        _write_rows(
            table._array, tape.copy(values._array), index._array, add
        )  # however large it is
        mark_edited(self)
    else:
        target = _to_front(view, indices)
        copy_(target, _reshape(_put_rows(table, values, index, add), target._array.shape))


def _resolve(x: Tensor, key: Any) -> tuple[Tensor, Indices]:
    """The view that a key's integers and slices select, and the index tensors for its axes."""
    if type(key) is int:
        return _slice(x, (key, ...)), {}
    nested = (
        type(key) is list and len(key) < 32 and any(type(k) in (slice, list, tuple) for k in key)
    )
    parts = [
        k if k is None or k is ... or type(k) is int else _part(k)
        for k in (key if nested or isinstance(key, tuple) else (key,))
    ]
    if not any([part is ... for part in parts]):
        parts.append(...)
    if not any([isinstance(part, Variable) for part in parts]):
        return _slice(x, tuple(parts)), {}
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
    view = (
        x
        if spanned >= 0 and all([b is _ALL or b is ... or b == _ALL for b in basic])
        else _slice(x, tuple(basic))
    )
    for start, shape in masks:
        if view._array.shape[start : start + len(shape)] != shape:
            raise IndexError(f"a mask of shape {shape} does not fit shape {x._array.shape}")
    return view, indices


def _part(part: Any) -> Any:
    """An integer, a slice, a mask or a tensor of indices."""
    if type(part) is slice:
        if part.step is not None and part.step <= 0:
            raise ValueError(f"a slice's step must be positive, not {part.step}: use flip()")
        if isinstance(part.start, Variable) or isinstance(part.stop, Variable):  # they may change
            return slice(
                *(n if n is None else operator.index(n) for n in (part.start, part.stop, part.step))
            )
        return part
    if isinstance(part, np.integer):
        return int(part)
    index: Any = part if isinstance(part, Variable) else tensor(part)
    kind = index._array.dtype.kind
    if kind == "f" and index._array.size:
        raise IndexError(f"indices must be integers or booleans, not {index.dtype}: call .long()")
    if kind in "bu":
        return index.bool()
    return index.long() if index._array.ndim else int(index)


def _width(part: Any) -> int:
    """How many dimensions a part of a key uses up."""
    if isinstance(part, Variable) and part._array.dtype.kind == "b":
        return part._array.ndim
    return part is not None and part is not ...


def _to_front(x: Tensor, axes: Iterable[int]) -> Tensor:
    first = tuple(axes)
    if first == tuple(range(len(first))):
        return x
    return _permute(x, (*first, *[i for i in range(x._array.ndim) if i not in first]))


def _as_table(x: Tensor, indices: Indices) -> Tensor:
    """The indexed axes merged into the first one."""
    x, count = _to_front(x, indices), len(indices)
    shape = x._array.shape
    return x if count == 1 else _reshape(x, (math.prod(shape[:count]), *shape[count:]))


def _flat_index(x: Tensor, indices: Indices) -> Tensor:
    """The rows of `_as_table` that the indices name together. It checks their ranges."""
    shapes = {index._array.shape for index in indices.values()}
    try:
        shape = shapes.pop() if len(shapes) == 1 else broadcast_shapes(*shapes)
    except RuntimeError as error:
        raise IndexError(f"the indices' {error}") from None
    out = tape.full(shape, 0, np.int64)
    for place, index in indices.items():
        array, size = index._array, x._array.shape[place]
        array = array if array.shape == shape else tape.full(shape, array, np.int64)
        try:
            tape.run(rows.append_index, tape.reshape(array, (-1,)), size, out.reshape(-1))
        except IndexError:
            raise _range_error(array, size) from None
    return wrap(out)


def _place_of(indices: Indices) -> int:
    """Where the indices' own dimensions go: in place of adjacent axes, and otherwise first."""
    return min(indices) if max(indices) - min(indices) < len(indices) else 0


def index_put(
    input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False
) -> Tensor:
    """A copy with `values` written, or added, at `indices`."""
    result = input.clone()
    key = tuple(i if i._array.ndim else i.reshape(1) for i in indices)
    _write(result, key, require_tensor(values), accumulate)
    return result


def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """The indices of the elements other than 0: a row for each, or a vector per dimension."""
    array = read(require_tensor(input))
    if as_tuple:
        return tuple([wrap(np.ascontiguousarray(i)) for i in np.atleast_1d(array).nonzero()])
    return wrap(np.ascontiguousarray(np.argwhere(array)))


def argwhere(input: Tensor) -> Tensor:
    """A row of indices for each element other than 0."""
    return nonzero(input)


def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """A vector of the elements where the mask holds."""
    return getitem(*broadcast_tensors(input, require_mask(mask)))


def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """A copy with the first elements of `source` where the mask holds."""
    result, mask = input.clone(), require_mask(mask).expand_as(input)
    result[mask] = narrow(source.flatten(), 0, 0, int(mask.sum()))
    return result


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
