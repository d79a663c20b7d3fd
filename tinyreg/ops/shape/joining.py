"""Joining tensors and cutting them up. Each is one node, and the other's derivative."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import Node, Port, tensor_types, wrap
from tinyreg.autograd.modes import mode
from tinyreg.autograd.views import View, node_of
from tinyreg.ops.base.dtypes import cast, require_tensor, wider
from tinyreg.ops.base.keywords import numpy_keywords
from tinyreg.ops.index.slicing import _slice, along
from tinyreg.ops.shape.shapes import Ints, axis, remembered, sizes

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = ["cat", "chunk", "split", "stack", "tensor_split", "unbind"]

Keys = list[tuple[Any, ...]]  # where each part lies in the whole


def _slices(place: int, count: int) -> Keys:
    before = (slice(None),) * place
    return [(*before, i, ...) for i in range(count)]


@remembered
def _runs(place: int, lengths: tuple[int, ...]) -> Keys:
    before, end = (slice(None),) * place, 0
    return [(*before, slice(end, end := end + length), ...) for length in lengths]


def _assemble(
    parts: Sequence[Any], keys: Keys, shape: tuple[int, ...], kind: np.dtype
) -> np.ndarray:
    out = tape.empty(shape, kind)
    for position, key in enumerate(keys):
        if tape.recorders:
            tape.assign(out[key], parts[position])
        else:
            out[key] = parts[position]  # in a third of the time
    return out


def _unpacked(tensors: Sequence[Tensor], name: str) -> tuple[list[np.ndarray], list[Node | None]]:
    """The arrays of tensors in their common dtype, and their nodes if the result needs them."""
    if not isinstance(tensors, (tuple, list)):
        raise TypeError(f"{name} takes a list or tuple of tensors, not {type(tensors).__name__}")
    if not tensors:
        raise (ValueError if name == "cat" else RuntimeError)(f"{name} needs at least one tensor")
    arrays, edges, kind = [], [], require_tensor(tensors[0])._array.dtype
    for x in tensors:
        if type(x) not in tensor_types or (x._array.dtype is not kind and x._array.dtype != kind):
            kind = functools.reduce(wider, [require_tensor(x)._array.dtype for x in tensors])
            return _unpacked([cast(x, kind) for x in tensors], name)
        arrays.append(x._array)
        edges.append(x._node if x._view is None else node_of(x))
    return arrays, edges if any(edges) and mode.enabled else []


def _joined(arrays: list[Any], edges: list[Any], keys: Keys, shape: tuple[int, ...]) -> Tensor:
    out = _assemble(arrays, keys, shape, arrays[0].dtype)
    return wrap(out, _Joined(out, edges, keys) if edges else None)


def _join(parts: Sequence[Tensor], keys: Keys, shape: tuple[int, ...]) -> Tensor:
    """A tensor of this shape, with each part written where its key says."""
    return _joined(*_unpacked(parts, "join"), keys, shape)


def _cut(whole: Tensor, keys: Keys) -> tuple[Tensor, ...]:
    array, version = whole._array, whole._version
    parts = [wrap(array[key], None, version) for key in keys]
    if mode.enabled:
        hub = node_of(whole) and _Cut(array, (whole._node,), keys)
        for position, part in enumerate(parts):
            part._view = View(_slice, (whole, keys[position]))
            part._node = hub and Port(part._array, hub, position)
    return tuple(parts)


class _Keyed(Node):
    __slots__ = ("keys",)

    def __init__(self, whole: np.ndarray, edges: Sequence[Node | None], keys: Keys) -> None:
        Node.__init__(self, whole, edges)
        self.keys = keys


class _Joined(_Keyed):
    __slots__ = ()

    def backward(self, grad: Any, wanted: Sequence[Node | None], lift: bool) -> Iterable[Any]:
        return _cut(grad, self.keys) if lift else [grad[key] for key in self.keys]

    def __repr__(self) -> str:
        return "<CatBackward0>"


class _Cut(_Keyed):
    __slots__ = ()

    def backward(self, grad: Any, wanted: Sequence[Node | None], lift: bool) -> Iterable[Any]:
        zero = np.zeros((), self.dtype)
        parts = [grad.get(i, wrap(zero) if lift else zero) for i in range(len(self.keys))]
        if lift:
            return (_join(parts, self.keys, self.shape),)
        return (_assemble(parts, self.keys, self.shape, self.dtype),)

    def __repr__(self) -> str:
        return "<SplitBackward0>"


@numpy_keywords
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors along a dimension. An empty vector joins anything."""
    arrays, edges = _unpacked(tensors, "cat")
    if not edges and not tape.recorders:
        try:
            return wrap(np.ascontiguousarray(np.concatenate(arrays, operator.index(dim))))
        except ValueError:
            pass  # what follows allows empty vectors, and explains the rest
    shapes = tuple([array.shape for array in arrays])
    if () in shapes:
        raise RuntimeError("zero-dimensional tensors cannot be concatenated: use stack()")
    if (0,) in shapes and max(map(len, shapes)) > 1:
        return cast(cat([x for x in tensors if x._array.shape != (0,)], dim), arrays[0].dtype)
    return _joined(arrays, edges, *_end_to_end(shapes, axis(dim, len(shapes[0]))))


@remembered
def _end_to_end(shapes: tuple[tuple[int, ...], ...], place: int) -> tuple[Keys, tuple[int, ...]]:
    before, after = shapes[0][:place], shapes[0][place + 1 :]
    for shape in shapes:
        if shape[:place] != before or shape[place + 1 :] != after or len(shape) <= place:
            raise RuntimeError(
                f"shapes {shapes[0]} and {shape} must match except in dimension {place}"
            )
    lengths = tuple(shape[place] for shape in shapes)
    return _runs(place, lengths), (*before, sum(lengths), *after)


@numpy_keywords
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors of one shape along a new dimension."""
    arrays, edges = _unpacked(tensors, "stack")
    shape, count = arrays[0].shape, len(arrays)
    place = axis(dim, len(shape) + 1)
    if not (place or edges or tape.recorders):
        try:
            return wrap(np.array(arrays, order="C"))
        except ValueError:
            pass
    if len(shapes := {array.shape for array in arrays}) > 1:
        raise RuntimeError(f"stack needs tensors of equal size, not {sorted(shapes)}")
    return _joined(arrays, edges, _slices(place, count), (*shape[:place], count, *shape[place:]))


@numpy_keywords
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of all slices along a dimension, without it."""
    return _cut(input, _slices(axis(dim, input._array.ndim), input.size(dim)))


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
    return _cut(tensor, _runs(dim % tensor._array.ndim, lengths))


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
