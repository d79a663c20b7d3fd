"""Reading and writing at indices along one dimension."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg._arguments import checks_flags
from tinyreg.autograd.graph import Variable
from tinyreg.autograd.op import op
from tinyreg.kernels.tensor.lookups import check_range
from tinyreg.ops.base import dtypes
from tinyreg.ops.base.creation import full_like, zeros
from tinyreg.ops.base.dtypes import Operand, operand, require_tensor
from tinyreg.ops.base.keywords import numpy_keywords
from tinyreg.ops.elementwise.choices import masked_fill
from tinyreg.ops.index.lookups import Span, elements, range_message, slices
from tinyreg.ops.inplace.edits import edit_by, is_tracked, on_a_copy, overwrite
from tinyreg.ops.shape.shapes import axis, broadcast_shapes, remembered
from tinyreg.ops.shape.views import widened

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = [
    "gather",
    "index_add",
    "index_copy",
    "index_fill",
    "index_select",
    "scatter",
    "scatter_add",
    "scatter_reduce",
    "take",
    "take_along_dim",
]

_gather = elements.take


def require_indices(index: Tensor) -> Tensor:
    if require_tensor(index)._array.dtype.kind != "i":
        raise RuntimeError(f"indices must be integers, not {index.dtype}: call .long()")
    return index


def _corner(x: Tensor, index: Tensor, whole: int | None) -> Tensor:
    """`x` cut down to the shape of the index, along every axis except `whole`."""
    key = _corner_key(x._array.shape, index._array.shape, whole)
    return x[key] if key else x


@remembered
def _corner_key(have: tuple[int, ...], index: tuple[int, ...], whole: int | None) -> Any:
    need = tuple(a if i == whole else b for i, (a, b) in enumerate(zip(have, index, strict=False)))
    if len(have) != len(index) or any(map(operator.lt, have, need)):
        raise RuntimeError(f"an index of shape {index} does not fit shape {have}")
    return None if have == need else tuple(map(slice, need))


def _is_one_place(input: Tensor, index: Tensor) -> bool:
    """Whether the index is a scalar that stands for one element of a vector."""
    return (require_indices(index)._array.ndim, input._array.ndim) == (0, 1)


def source_for(input: Tensor, source: Any) -> Tensor:
    if require_tensor(source)._array.dtype != input._array.dtype:
        raise RuntimeError(f"cannot write {source.dtype} into {input.dtype}: convert one")
    return source


@numpy_keywords
def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """The elements that `index` names along `dim`: out[i][j] = input[i][index[i][j]] for dim 1."""
    place = axis(dim, require_tensor(input)._array.ndim)
    if _is_one_place(input, index):
        return gather(input, 0, index[None])[0]
    return _gather(_corner(input, index, place), place, index)


def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """`gather`, with the other dimensions broadcast. Negative indices count from the end."""
    if dim is None:
        return take(input, indices.flatten())
    shapes, place = (input._array.shape, indices._array.shape), axis(dim, input._array.ndim)
    if len(shapes[0]) != len(shapes[1]):
        raise RuntimeError(f"indices of shape {shapes[1]} do not fit shape {shapes[0]}")
    batch = tuple(broadcast_shapes(*[shape[:place] + shape[place + 1 :] for shape in shapes]))
    wide = [batch[:place] + shape[place : place + 1] + batch[place:] for shape in shapes]
    x, index = widened(input, wide[0]), require_indices(indices)._array
    if tape.recorders or np.count_nonzero(index < 0):
        indices = indices + (indices < 0) * math.prod(shapes[0][place : place + 1])
    return _gather(x, place, widened(indices, wide[1]))


def take(input: Tensor, index: Tensor) -> Tensor:
    """The elements at these places of the flattened tensor."""
    return slices.take(input, (0, require_tensor(input)._array.ndim), require_indices(index))


def scatter_(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Operand | None = None,
    *,
    value: float | None = None,
    reduce: str | None = None,
) -> Tensor:
    """Write `src` where `gather` would read."""
    if reduce not in (None, "add"):
        raise RuntimeError(f"reduce must be None or 'add', not {reduce!r}")
    source, place = operand(value if src is None else src), axis(dim, input._array.ndim)
    if _is_one_place(input, index):
        index = index[None]
        if isinstance(source, Variable):
            source = source_for(input, source).reshape(-1)
    target = _corner(input, index, place)
    if isinstance(source, Variable):
        source = _corner(source_for(input, source), index, None)
    edit_by(elements.put_, target, source, place, index, reduce == "add")
    return input


def scatter_add_(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """Add `src` where `gather` would read."""
    return scatter_(input, dim, index, src, reduce="add")


def _extremes(x: Any, src: Any, place: int, index: Any, largest: bool, include_self: bool) -> Any:
    """The result of "amax" or "amin", and each value's share of its gradient. Ties split it."""
    any_sent = elements.put(x, src, place, index, False)  # which also checks the index
    out = x.copy() if include_self else any_sent
    places = list(np.indices(index.shape, sparse=True))
    places[place] = index
    (np.maximum if largest else np.minimum).at(out, tuple(places), src)
    kept, won = x == out, src == _gather(out, place, index)
    ties = elements.put_(kept.astype(x.dtype), won, place, index, True)
    own = kept / ties if include_self else elements.put_(kept / ties, 0, place, index, False)
    return out, own, won / _gather(ties, place, index)


_scatter_extreme = op(
    _extremes,
    lambda g, own: g * own,
    lambda g, place, index, sent: _gather(g, place, index) * sent,
    name="scatter_reduce",
    extras=("own", "sent"),
)


@checks_flags
def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """A copy with the "sum", "mean", "amax" or "amin" of what `scatter` sends to each place."""
    if reduce in ("sum", "mean"):
        start = input if include_self else scatter(input, dim, index, 0)
        totals = scatter_add(start, dim, index, src)
        if reduce == "sum":
            return totals
        counts = scatter_(full_like(input, include_self), dim, index, 1, reduce="add").clamp_(1)
        return totals / counts if input.is_floating_point() else totals // counts
    if reduce not in ("amax", "amin"):
        raise RuntimeError(f"reduce must be 'sum', 'mean', 'amax' or 'amin', not {reduce!r}")
    place = axis(dim, require_tensor(input)._array.ndim)
    if _is_one_place(input, index):
        index, src = index[None], src.reshape(-1)
    corner = _corner(input, index, place)
    sent = _corner(source_for(input, src), index, None)
    if not input._array.ndim:  # as one element of a vector
        return scatter_reduce(
            input[None], 0, index[None], src[None], reduce, include_self=include_self
        )[0]
    result = _scatter_extreme(corner, sent, place, index, reduce == "amax", include_self)
    if corner is input:
        return result
    whole = input.clone()
    _corner(whole, index, place).copy_(result)
    return whole


def _along(input: Tensor, dim: int, index: Tensor, wraps: bool = False) -> tuple[Span, Tensor]:
    """The span and index that `slices` takes for `dim`. `wraps` allows negative indices."""
    shape, vector = require_tensor(input)._array.shape, require_indices(index)._array
    if vector.ndim > 1:
        raise IndexError(f"the index must be a vector, not of shape {vector.shape}")
    place = axis(dim, len(shape))
    if not vector.ndim:
        index = index.reshape(1)
    if not wraps:
        size = shape[place] if shape else 1
        try:
            tape.run(check_range, index._array, size)
        except IndexError:
            raise IndexError(range_message(index._array, 0, size)) from None
    return (place, place + bool(shape)), index


def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """The slices along `dim` that a vector of indices names."""
    result = slices.take(input, *_along(input, dim, index))
    return result if input._array.ndim else result.reshape(())


def index_fill_(input: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
    """Write `value` into the slices that `index` names."""
    span, vector = _along(input, dim, index, True)
    if not is_tracked(value):
        return edit_by(slices.put_, input, operand(value), span, vector, False)
    # Through a mask, a slice that is named twice counts once in the value's gradient.
    line = [size if i == span[0] else 1 for i, size in enumerate(input._array.shape)]
    mask = slices.put(zeros(line, dtype=dtypes.bool), True, span, vector, False)
    return overwrite(input, masked_fill(input, mask, value), True)


def _write_slices(input: Tensor, dim: int, index: Tensor, source: Tensor, add: bool) -> Tensor:
    span, vector = _along(input, dim, index)
    shape = input._array.shape
    needed = shape[: span[0]] + vector._array.shape + shape[span[1] :]
    if source_for(input, source)._array.shape != needed:
        raise RuntimeError(f"the source has shape {source._array.shape} where {needed} is needed")
    return edit_by(slices.put_, input, source, span, vector, add)


def index_add_(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1
) -> Tensor:
    """Add alpha · source to the slices that `index` names."""
    return _write_slices(input, dim, index, source if alpha == 1 else source * alpha, True)


def index_copy_(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """Write `source` into the slices that `index` names."""
    return _write_slices(input, dim, index, source, False)


scatter, scatter_add = on_a_copy(scatter_), on_a_copy(scatter_add_)
index_add, index_copy = on_a_copy(index_add_), on_a_copy(index_copy_)
index_fill = on_a_copy(index_fill_)


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    gather = gather
    index_add = index_add
    index_add_ = index_add_
    index_copy = index_copy
    index_copy_ = index_copy_
    index_fill = index_fill
    index_fill_ = index_fill_
    index_select = index_select
    scatter = scatter
    scatter_ = scatter_
    scatter_add = scatter_add
    scatter_add_ = scatter_add_
    scatter_reduce = scatter_reduce
    take = take
    take_along_dim = take_along_dim
