"""Reading and writing with square brackets, and by masks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg._arguments import checks_flags
from tinyreg.autograd.graph import Variable, read, tensor_types, wrap
from tinyreg.kernels.tensor.lookups import flat_index
from tinyreg.ops.base.dtypes import operand, require_tensor
from tinyreg.ops.base.operands import flattened
from tinyreg.ops.elementwise.choices import masked_fill, require_mask
from tinyreg.ops.index.gathering import source_for
from tinyreg.ops.index.lookups import Span, range_message, slices
from tinyreg.ops.index.slicing import Pick, _slice, fixed, resolve
from tinyreg.ops.inplace.edits import edit_by, on_a_copy, overwrite
from tinyreg.ops.shape.shapes import broadcast_shapes
from tinyreg.ops.shape.views import _expand, _permute, _reshape, broadcast_tensors

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = ["index_put", "masked_scatter", "masked_select"]


def getitem(self: Tensor, key: Any) -> Tensor:
    """Integers and slices give a view; masks, lists and tensors of indices give a copy."""
    if type(key) is int or type(key) is np.int64:
        return _slice(self, (key, ...))
    if type(key) is slice:
        return _slice(self, (fixed(key), ...))
    if _picks_rows(key, self):
        return slices.take(self, (0, 1), key)
    view, picks = resolve(self, key)
    return slices.take(*_merge_indices(view, picks)) if picks else view


def setitem(self: Tensor, key: Any, value: Any) -> None:
    """Write into the elements that `getitem` would read."""
    source = operand(value)
    is_mask = type(key) in tensor_types and key._array.dtype.kind == "b"
    single = not isinstance(source, Variable) or not source._array.ndim
    if is_mask and single and key._array.shape == self._array.shape:
        overwrite(self, masked_fill(self, key, source), True)  # reads no value, so it can replay
    else:
        _write(self, key, source, False)


def _write(self: Tensor, key: Any, source: Any, add: bool) -> None:
    while isinstance(source, Variable) and source._array.shape[:1] == (1,):
        source = _reshape(source, source._array.shape[1:])  # extra leading ones are allowed
    if _picks_rows(key, self):
        edit_by(slices.put_, self, source, (0, 1), key, add)
        return
    view, picks = resolve(self, key)
    if picks:
        target, span, index = _merge_indices(view, picks)
        edit_by(slices.put_, target, source, span, index, add)
    else:
        overwrite(view, source)


def _picks_rows(key: Any, x: Tensor) -> bool:
    """Whether a key is of the commonest kind, which needs no resolving."""
    is_index = type(key) in tensor_types and key._array.dtype.kind == "i"
    return is_index and key._array.ndim > 0 and x._array.ndim > 0


def _merge_indices(x: Tensor, picks: list[Pick]) -> tuple[Tensor, Span, Tensor]:
    """Merge several indices into one, which treats their axes as one flattened axis.

    If those axes are not adjacent, they are moved to the front first, as in NumPy.
    """
    shape, (start, end, index) = x._array.shape, picks[0]
    index = _flat_positions(index, shape[start:end])
    if len(picks) == 1:
        return x, (start, end), index
    axes, array, rows = list(range(start, end)), index._array, math.prod(shape[start:end])
    for first, last, other in picks[1:]:
        columns = math.prod(sizes := shape[first:last])
        array, rows = (
            _flat_index(array, rows, _flat_positions(other, sizes)._array, columns),
            rows * columns,
        )
        axes += range(first, last)
    if axes[-1] - start >= len(axes):
        x, start = _permute(x, (*axes, *[i for i in range(len(shape)) if i not in axes])), 0
    return x, (start, start + len(axes)), wrap(array)


def _flat_positions(index: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Turn a mask of this shape into the flat positions where it is true. Indices pass through."""
    if index._array.dtype.kind != "b":
        return index
    if (index._array.shape or (1,)) != (shape or (1,)):
        raise IndexError(f"a mask of shape {index._array.shape} does not fit shape {shape}")
    return wrap(read(index).ravel().nonzero()[0])


def _flat_index(first: np.ndarray, rows: int, second: np.ndarray, columns: int) -> np.ndarray:
    """The indices of two axes as one index of both."""
    shape = first.shape
    if second.shape != shape:
        try:
            shape = broadcast_shapes(shape, second.shape)
        except RuntimeError as error:
            raise IndexError(f"the indices' {error}") from None
    a, b = flattened(first, shape, first.dtype), flattened(second, shape, second.dtype)
    out = tape.empty(shape, np.int64)
    try:
        tape.run(flat_index, a, rows, b, columns, out.ravel())
    except IndexError:
        index, size = (a, rows) if a.min() < -rows or a.max() >= rows else (b, columns)
        raise IndexError(range_message(index, -size, size)) from None
    return out


@checks_flags
def index_put_(
    input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False
) -> Tensor:
    """Write, or add, `values` at `indices`."""
    key = tuple([i if i._array.ndim else i.reshape(1) for i in indices])
    _write(input, key, require_tensor(values), accumulate)
    return input


def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """A vector of the elements where the mask holds."""
    if require_tensor(input)._array.shape != require_mask(mask)._array.shape:
        input, mask = broadcast_tensors(input, mask)
    return slices.take(input, (0, input._array.ndim), _flat_positions(mask, mask._array.shape))


def masked_scatter_(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """Write the first elements of `source` where the mask holds."""
    shape, count = input._array.shape, source_for(input, source)._array.size
    places = _expand(read(require_mask(mask)), shape).ravel().nonzero()[0]
    if count < len(places):
        raise RuntimeError(f"the mask needs {len(places)} elements, but the source has {count}")
    values = _slice(source.flatten(), (slice(len(places)), ...))
    return edit_by(slices.put_, input, values, (0, len(shape)), places, False)


index_put, masked_scatter = on_a_copy(index_put_), on_a_copy(masked_scatter_)


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    __getitem__ = getitem
    __setitem__ = setitem
    index_put = index_put
    index_put_ = index_put_
    masked_scatter = masked_scatter
    masked_scatter_ = masked_scatter_
    masked_select = masked_select
