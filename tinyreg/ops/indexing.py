"""Reading and writing with square brackets."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import Variable, mark_edited, read, tensor_types, wrap
from tinyreg.autograd.modes import mode
from tinyreg.autograd.op import node_of, op
from tinyreg.kernels import rows
from tinyreg.ops import Op
from tinyreg.ops.choices import masked_fill, require_mask
from tinyreg.ops.dtypes import Operand, cast, operand, require_tensor
from tinyreg.ops.edits import overwrite
from tinyreg.ops.gathering import as_vector, require_indices
from tinyreg.ops.pointwise import zero_slope
from tinyreg.ops.shapes import around, axis, broadcast_shapes
from tinyreg.ops.slicing import Indices, _slice, is_index, narrow, resolve
from tinyreg.ops.views import _expand, _permute, _reshape, broadcast_tensors

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = ["index_fill", "index_put", "index_select", "masked_scatter", "masked_select"]


def _range_error(index: np.ndarray, size: int) -> IndexError:
    wrong = index[(index < -size) | (index >= size)][0]
    return IndexError(f"index {wrong} is out of range for a dimension of size {size}")


def _taken(x: np.ndarray, index: np.ndarray, axis: int) -> np.ndarray:
    if x.dtype.char == "e":  # kernels know no float16, but can move its bits
        return _taken(x.view(np.int16), index, axis).view(x.dtype)
    shape, flat = x.shape, index if index.ndim == 1 else tape.reshape(index, (-1,))
    try:
        if axis:
            out = tape.empty(shape[:axis] + index.shape + shape[axis + 1 :], x.dtype)
            tape.run(rows.take_slices, around(x, axis), flat, out.ravel())
        else:
            out = tape.empty(index.shape + shape[1:], x.dtype)
            tape.run(rows.take_rows, x, flat, out)
    except IndexError:
        raise _range_error(index, shape[axis]) from None
    return out


def _write_slices(
    out: np.ndarray, values: np.ndarray, index: np.ndarray, axis: int, add: bool
) -> np.ndarray:
    source, flat = tape.reshape(values, (-1,)), tape.reshape(index, (-1,))
    tape.run(rows.put_slices, source, flat, add, around(out, axis))
    return out


# An index names whole slices along an axis, and its dimensions take the place of that axis.
_take = op(
    _taken, lambda g, index, axis, shape: _add(g, index, axis, shape), name="index", native=True
)
_add: Op = op(
    lambda values, index, axis, size: _write_slices(
        tape.full(size, 0, values.dtype), values, index, axis, True
    ),
    lambda g, index, axis: _take(g, index, axis),
    name="index_add",
    native=True,
)
_put: Op = op(
    lambda x, values, index, axis, add: _write_slices(tape.copy(x), values, index, axis, add),
    lambda g, index, axis, add: (
        g if add else _put(g, zero_slope(_take(g, index, axis)), index, axis, False)
    ),
    lambda g, index, axis: _take(g, index, axis),
    name="index_put",
    native=True,
)


def getitem(self: Tensor, key: Any) -> Tensor:
    """Integers and slices give a view; masks, lists and tensors of indices give a copy."""
    if type(key) is int:
        return _slice(self, (key, ...))
    if is_index(key) and self._array.ndim:
        return _take(self, key, 0)
    if type(key) is not tuple and _is_leading_mask(key, self):
        return _take(_merged(self, 0, key._array.ndim), wrap(read(key).ravel().nonzero()[0]), 0)
    view, indices = resolve(self, key)
    if not indices:
        return view
    if len(indices) == 1:
        ((place, index),) = indices.items()
        return _take(view, index, place)
    gathered, place = _side_by_side(view, indices)
    return _take(_merged(gathered, place, len(indices)), _flat_index(view, indices), place)


def _is_leading_mask(key: Any, x: Tensor) -> bool:
    is_mask = type(key) in tensor_types and key._array.dtype.kind == "b" and key._array.ndim > 0
    return is_mask and key._array.shape == x._array.shape[: key._array.ndim]


def setitem(self: Tensor, key: Any, value: Any) -> None:
    """Write into the elements that `getitem` would read."""
    source = operand(value)
    single = not isinstance(source, Variable) or not source._array.ndim
    if single and _is_leading_mask(key, self) and key._array.ndim == self._array.ndim:
        overwrite(self, masked_fill(self, key, source))
    else:
        _write(self, key, source, False)


def _write(self: Tensor, key: Any, source: Any, add: bool) -> None:
    view, indices = resolve(self, key)
    while isinstance(source, Variable) and source._array.shape[:1] == (1,):
        source = _reshape(source, source._array.shape[1:])  # extra leading ones are allowed
    if not indices:
        overwrite(view, source, False)
        return
    (target, place), index = _side_by_side(view, indices), _flat_index(view, indices)
    table = _merged(target, place, len(indices))
    array = table._array
    shape = array.shape[:place] + index._array.shape + array.shape[place + 1 :]
    if not isinstance(source, Variable):
        values = wrap(tape.full(shape, source, array.dtype))
    elif (values := cast(source, array.dtype))._array.shape != shape:  # type: ignore[arg-type]
        values = _expand(values, shape)
    tracked = mode.enabled and (node_of(view) or node_of(values))
    flags = array.flags
    if not tracked and table._version is self._version and flags.c_contiguous and flags.writeable:
        _write_slices(array, tape.copy(values._array), index._array, place, add)  # however large
        mark_edited(self)
    else:
        result = _put(table, values, index, place, add)
        overwrite(target, result if table is target else _reshape(result, target._array.shape))


def _side_by_side(x: Tensor, indices: Indices) -> tuple[Tensor, int]:
    """A view in which the indexed axes are adjacent, and the first. If apart, they go in front."""
    first = min(indices)
    if max(indices) - first < len(indices):
        return x, first
    return _permute(x, (*indices, *[i for i in range(x._array.ndim) if i not in indices])), 0


def _merged(x: Tensor, place: int, count: int) -> Tensor:
    """`count` axes merged into one."""
    if count == 1:
        return x
    shape, end = x._array.shape, place + count
    return _reshape(x, (*shape[:place], math.prod(shape[place:end]), *shape[end:]))


def _flat_index(x: Tensor, indices: Indices) -> Tensor:
    """The places along the merged axis that the indices name together. It checks their ranges."""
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


def index_put(
    input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False
) -> Tensor:
    """A copy with `values` written, or added, at `indices`."""
    result = input.clone()
    key = tuple(i if i._array.ndim else i.reshape(1) for i in indices)
    _write(result, key, require_tensor(values), accumulate)
    return result


def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """The slices along `dim` that a vector of indices names."""
    place = axis(dim, require_tensor(input)._array.ndim)
    return _take(input, as_vector(index), place) if input._array.ndim else input[as_vector(index)]


def index_fill(input: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
    """A copy with `value` in the slices that `index` names."""
    result = input.clone()
    result[(slice(None),) * axis(dim, input.ndim) + (require_indices(index),)] = value
    return result


def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """A vector of the elements where the mask holds."""
    return getitem(*broadcast_tensors(input, require_mask(mask)))


def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """A copy with the first elements of `source` where the mask holds."""
    result, mask = input.clone(), require_mask(mask).expand_as(input)
    result[mask] = narrow(source.flatten(), 0, 0, int(mask.sum()))
    return result
