"""Takes the tensors out of a call's arguments, and puts new ones into the shape of its output."""

import copy
from collections.abc import Callable, Container
from itertools import repeat
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np

from tinyreg.autograd.graph import Leaf, tensor_types
from tinyreg.autograd.views import node_of
from tinyreg.reach import is_ours, kinds
from tinyreg.reach.kinds import LEAVES, SCALARS
from tinyreg.replay.graphs import NotReplayable

Builder = Callable[[list[Any]], Any]
_VERSION = attrgetter("_version")


def describe(value: Any, tensors: list[Any], objects: list[Any]) -> Any:
    """A key that is equal for arguments which differ only in the values of their tensors.

    Those are added to `tensors`. Other objects, which count by their identity, go to `objects`.
    """
    kind = type(value)
    if kind in tensor_types and not value.__dict__:
        array, node = value._array, value._node if value._view is None else node_of(value)
        tensors.append(value)
        return kind, array.shape, array.strides, array.dtype, node and type(node) is Leaf
    if kind in SCALARS:
        return kind, repr(value) if kind is float or kind is complex else value
    if kind is dict:
        return kind, *value, *map(describe, value.values(), repeat(tensors), repeat(objects))
    if kind is list or (isinstance(value, tuple) and not kind.__dictoffset__):
        return kind, *map(describe, value, repeat(tensors), repeat(objects))
    if isinstance(value, np.generic):
        return kind, value.dtype, value.tobytes()
    objects.append(value)
    return id(value)


def sharing(tensors: list[Any]) -> tuple[list[Any], Any]:
    """Each tensor once, and a key that tells which are the same, or views of the same memory."""
    versions = list(map(id, map(_VERSION, tensors)))
    if len(set(versions)) == len(versions):
        return tensors, None
    ids = list(map(id, tensors))
    key = *map(ids.index, ids), *map(versions.index, versions)
    return list(dict(zip(ids, tensors, strict=True)).values()), key


def builder(value: Any, tensors: list[Any], lasting: Container[int]) -> Builder:
    """A function that makes such a value from a list like `tensors`, to which new ones are added.

    What was there before the call, with its `id` in `lasting`, stays the very same object.
    """
    kind: Any = type(value)
    if _is_fixed(value, lasting):
        return lambda tensors: value
    if kind in tensor_types and kind.__name__ == "Tensor" or id(value) in map(id, tensors):
        if id(value) not in map(id, tensors):
            tensors.append(value)
        return itemgetter(list(map(id, tensors)).index(id(value)))
    if kind is set and all(_is_fixed(item, lasting) for item in value):
        items = value.copy()
        return lambda tensors: items.copy()
    if kind in (tuple, list) or (isinstance(value, tuple) and hasattr(kind, "_make")):
        parts, make = (
            [builder(item, tensors, lasting) for item in value],
            getattr(kind, "_make", kind),
        )
        return lambda tensors: make([part(tensors) for part in parts])
    if isinstance(value, dict) and not (kind.__dictoffset__ and vars(value)):
        empty = copy.copy(value)
        empty.clear()
        return _filling(lambda: copy.copy(empty), lambda made: made, value, tensors, lasting)
    record = (kinds.is_record(kind) or is_ours(kind)) and kind not in tensor_types
    if record and kind.__dictoffset__ and not (kinds.slots(kind) or hasattr(kind, "__del__")):
        new: Any = kind.__new__ if kind.__module__ == "types" else object.__new__
        return _filling(lambda: new(kind), vars, vars(value), tensors, lasting)
    raise NotReplayable(f"it returns a {kind.__name__}")


def _filling(
    make: Callable[[], Any], table_of: Any, items: Any, tensors: list[Any], lasting: Container[int]
) -> Builder:
    parts = [(key, builder(item, tensors, lasting)) for key, item in items.items()]

    def build(tensors: list[Any]) -> Any:
        made = make()
        table_of(made).update({key: part(tensors) for key, part in parts})
        return made

    return build


def _is_fixed(value: Any, lasting: Container[int]) -> bool:
    if isinstance(value, tuple):
        return all(_is_fixed(item, lasting) for item in value)
    return isinstance(value, LEAVES) or id(value) in lasting or type(value).__name__ == "dtype"
