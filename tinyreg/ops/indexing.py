"""Reading and writing with square brackets."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import Variable, mark_edited, wrap
from tinyreg.autograd.modes import mode
from tinyreg.autograd.op import node_of, op
from tinyreg.kernels import rows
from tinyreg.ops import Op
from tinyreg.ops.choices import masked_fill, require_mask
from tinyreg.ops.dtypes import cast, operand, require_tensor
from tinyreg.ops.edits import copy_
from tinyreg.ops.gathering import _gather
from tinyreg.ops.pointwise import zero_slope
from tinyreg.ops.shapes import (
    _expand,
    _permute,
    _reshape,
    broadcast_shapes,
    broadcast_tensors,
)
from tinyreg.ops.slicing import Indices, _slice, is_index, narrow, resolve

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = ["index_put", "masked_scatter", "masked_select"]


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


_take_rows = op(
    _taken_rows, lambda g, index, shape: _add_rows(g, index, shape), name="index", native=True
)
_add_rows: Op = op(
    lambda values, index, size: _write_rows(tape.full(size, 0, values.dtype), values, index, True),
    lambda g, index: _take_rows(g, index),
    name="index_add",
    native=True,
)
_put_rows: Op = op(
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
    if type(key) is int:
        return _slice(self, (key, ...))
    if is_index(key) and self._array.ndim:
        return _take_rows(self, key)
    view, indices = resolve(self, key)
    if not indices:
        return view
    place, index = _place_of(indices), _flat_index(view, indices)
    if not place:
        return _take_rows(_as_table(view, indices), index)
    shape, end = view._array.shape, place + len(indices)
    outer, inner, count = math.prod(shape[:place]), math.prod(shape[end:]), index._array.size
    lines = _reshape(view, (outer, math.prod(shape[place:end]), inner))
    taken = _gather(lines, 1, wrap(_expand(index._array.reshape(count, 1), (outer, count, inner))))
    return _reshape(taken, (*shape[:place], *index._array.shape, *shape[end:]))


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
    view, indices = resolve(self, key)
    while isinstance(source, Variable) and source._array.shape[:1] == (1,):
        source = _reshape(source, source._array.shape[1:])  # extra leading ones are allowed
    if not indices:
        copy_(view, source)
        return
    table, index, place = _as_table(view, indices), _flat_index(view, indices), _place_of(indices)
    rest, kind = table._array.shape[1:], view._array.dtype
    values = cast(source, kind) if isinstance(source, Variable) else view.new_full((), source)  # type: ignore[arg-type]
    values = _expand(values, (*rest[:place], *index._array.shape, *rest[place:]))
    values = _to_front(values, range(place, place + index._array.ndim))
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


def _to_front(x: Tensor, axes: Iterable[int]) -> Tensor:
    first = tuple(axes)
    if not first or first[-1] == len(first) - 1:  # they rise, so they are the first ones already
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
            tape.run(rows.append_index, tape.reshape(array, (-1,)), size, out.ravel())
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


def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """A vector of the elements where the mask holds."""
    return getitem(*broadcast_tensors(input, require_mask(mask)))


def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """A copy with the first elements of `source` where the mask holds."""
    result, mask = input.clone(), require_mask(mask).expand_as(input)
    result[mask] = narrow(source.flatten(), 0, 0, int(mask.sum()))
    return result
