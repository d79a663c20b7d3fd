"""Joining tensors and cutting them up. Each is one node, and the other's derivative."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import ResultGrads, tensor_types, wrap
from tinyreg.autograd.modes import mode
from tinyreg.autograd.op import op
from tinyreg.autograd.views import View, node_of
from tinyreg.ops import Op
from tinyreg.ops.base.dtypes import cast, require_tensor, wider
from tinyreg.ops.base.keywords import numpy_keywords
from tinyreg.ops.index.slicing import _slice, along
from tinyreg.ops.shape.shapes import Ints, axis, remembered, sizes

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = ["cat", "chunk", "split", "stack", "tensor_split", "unbind"]

Keys = list[tuple[Any, ...]]  # where each part lies in the whole


def _index_keys(place: int, count: int) -> Keys:
    before = (slice(None),) * place
    return [(*before, i, ...) for i in range(count)]


@remembered
def _consecutive_keys(place: int, lengths: tuple[int, ...]) -> Keys:
    before, end = (slice(None),) * place, 0
    return [(*before, slice(end, end := end + length), ...) for length in lengths]


def _assemble(parts: Sequence[np.ndarray], keys: Keys, size: tuple[int, ...]) -> np.ndarray:
    """An array of this size, with each part written where its key says."""
    out = tape.empty(size, parts[0].dtype)
    for position, key in enumerate(keys):
        tape.assign(out[key], parts[position])
    return out


def _cut(whole: Any, keys: Keys) -> Any:
    """A view for each key."""
    if type(whole) is np.ndarray:
        return [whole[key] for key in keys]
    parts = _parts(whole, keys)
    if mode.enabled:
        for position, part in enumerate(parts):
            part._view = View(_slice, (whole, keys[position]))
    return parts


def _gradient_of_whole(grads: ResultGrads, shape: tuple[int, ...], keys: Keys) -> Any:
    zero = None
    if len(grads) < len(keys):
        some = next(iter(grads.values()))
        bare = type(some) is np.ndarray
        zero = np.zeros((), some.dtype) if bare else wrap(np.zeros((), some._array.dtype))
    return _join([grads.get(i, zero) for i in range(len(keys))], keys, shape)


_join: Op = op(_assemble, _cut, name="cat", native=True, takes_list=True)
_parts: Op = op(_cut, _gradient_of_whole, name="split", view=True, returns_list=True)


def in_common_dtype(
    tensors: Sequence[Tensor], name: str
) -> tuple[Sequence[Tensor], list[np.ndarray], bool]:
    """The tensors in one dtype, their arrays, and whether a result of them joins the graph."""
    if not isinstance(tensors, (tuple, list)):
        raise TypeError(f"{name} takes a list or tuple of tensors, not {type(tensors).__name__}")
    if not tensors:
        raise (ValueError if name == "cat" else RuntimeError)(f"{name} needs at least one tensor")
    arrays, tracked, kind = [], None, require_tensor(tensors[0])._array.dtype
    for x in tensors:
        if type(x) not in tensor_types or (x._array.dtype is not kind and x._array.dtype != kind):
            kind = functools.reduce(wider, [require_tensor(x)._array.dtype for x in tensors])
            return in_common_dtype([cast(x, kind) for x in tensors], name)
        arrays.append(x._array)
        if tracked is None:
            tracked = x._node if x._view is None else node_of(x)
    return tensors, arrays, tracked is not None and mode.enabled


@numpy_keywords
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors along a dimension. An empty vector joins anything."""
    tensors, arrays, tracked = in_common_dtype(tensors, "cat")
    if not tracked and not tape.recorders:
        try:
            return wrap(np.ascontiguousarray(np.concatenate(arrays, operator.index(dim))))
        except ValueError:
            pass  # what follows allows empty vectors, and explains the rest
    shapes = tuple([array.shape for array in arrays])
    if () in shapes:
        raise RuntimeError("zero-dimensional tensors cannot be concatenated: use stack()")
    if (0,) in shapes and max(map(len, shapes)) > 1:
        return cast(cat([x for x in tensors if x._array.shape != (0,)], dim), arrays[0].dtype)
    return _join(tensors, *_end_to_end(shapes, axis(dim, len(shapes[0]))))


@remembered
def _end_to_end(shapes: tuple[tuple[int, ...], ...], place: int) -> tuple[Keys, tuple[int, ...]]:
    before, after = shapes[0][:place], shapes[0][place + 1 :]
    for shape in shapes:
        if shape[:place] != before or shape[place + 1 :] != after or len(shape) <= place:
            raise RuntimeError(
                f"shapes {shapes[0]} and {shape} must match except in dimension {place}"
            )
    lengths = tuple(shape[place] for shape in shapes)
    return _consecutive_keys(place, lengths), (*before, sum(lengths), *after)


@numpy_keywords
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors of one shape along a new dimension."""
    tensors, arrays, tracked = in_common_dtype(tensors, "stack")
    shape, count = arrays[0].shape, len(arrays)
    place = axis(dim, len(shape) + 1)
    if not (place or tracked or tape.recorders):
        try:
            return wrap(np.array(arrays, order="C"))
        except ValueError:
            pass
    if len(shapes := {array.shape for array in arrays}) > 1:
        raise RuntimeError(f"stack needs tensors of equal size, not {sorted(shapes)}")
    return _join(tensors, _index_keys(place, count), (*shape[:place], count, *shape[place:]))


@numpy_keywords
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of all slices along a dimension, without it."""
    return _cut(input, _index_keys(axis(dim, input._array.ndim), input.size(dim)))


@remembered
def _lengths(size: int, step: int) -> tuple[int, ...]:
    return tuple(min(step, size - i) for i in range(0, size, step)) if step > 0 < size else (0,)


def split(tensor: Tensor, split_size_or_sections: Ints, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of consecutive parts: of one length (the last may be shorter), or of listed ones."""
    size = require_tensor(tensor).size(dim)
    given: Any = split_size_or_sections
    listed = isinstance(given, (tuple, list))
    lengths = sizes((given,)) if listed else _lengths(size, operator.index(given))
    if sum(lengths) != size or (listed and min(lengths, default=0) < 0):
        raise RuntimeError(f"cannot split a dimension of size {size} into parts of {given}")
    return _cut(tensor, _consecutive_keys(dim % tensor._array.ndim, lengths))


def split_method(self: Tensor, split_size: Ints, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of consecutive parts, of one length or of the listed ones."""
    return split(self, split_size, dim)


@numpy_keywords
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of at most `chunks` parts of one length. The last may be shorter."""
    if chunks < 1:
        raise RuntimeError(f"chunks must be positive, not {chunks}")
    return split(input, -(-input.size(dim) // chunks) or [0] * chunks, dim)


def tensor_split(
    input: Tensor, indices_or_sections: Ints | Tensor, dim: int = 0
) -> tuple[Tensor, ...]:
    """Views of this many nearly equal parts, or of the parts between these indices."""
    size, cuts = input.size(dim), np.asarray(indices_or_sections).tolist()
    if not isinstance(cuts, list):
        if cuts < 1:
            raise RuntimeError(f"the number of sections must be positive, not {cuts}")
        return split(input, [size // cuts + (i < size % cuts) for i in range(cuts)], dim)
    bounds = itertools.pairwise([0, *cuts, size])
    return tuple(_slice(input, along(dim, input, slice(*pair))) for pair in bounds)


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    split = split_method
    chunk = chunk
    tensor_split = tensor_split
    unbind = unbind
