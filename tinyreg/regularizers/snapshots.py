"""Copies of state, and putting them back where replayed steps read them."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import mark_edited
from tinyreg.nn import Module


def tensors_of(model: Module) -> dict[str, Tensor]:
    """The parameters and buffers by name."""
    return dict((*model.named_parameters(), *model.named_buffers()))


def snapshot(model: Module) -> dict[str, np.ndarray]:
    return {name: tensor._array.copy() for name, tensor in tensors_of(model).items()}


def restore(model: Module, arrays: dict[str, np.ndarray]) -> None:
    tensors = tensors_of(model)
    for name, array in arrays.items():
        tensors[name]._array[...] = array
        mark_edited(tensors[name])


@contextlib.contextmanager
def preserved(model: Module) -> Iterator[None]:
    """Put the values of the parameters and buffers back afterwards, as if never edited."""
    tensors = tensors_of(model).values()
    copies = [(t._array, t._array.copy(), t._version, t._version[0]) for t in tensors]
    try:
        yield
    finally:
        for array, values, version, edited in copies:
            array[...], version[0] = values, edited


def refilled(live: Any, saved: Any) -> Any:
    """A copy of `saved`, in the dictionaries, lists and arrays of `live` wherever those fit."""
    if isinstance(live, dict) and isinstance(saved, dict):
        items = {key: refilled(live.get(key), value) for key, value in saved.items()}
        live.clear()
        live.update(items)
        return live
    if isinstance(live, list) and isinstance(saved, list) and len(live) == len(saved):
        live[:] = map(refilled, live, saved)
        return live
    target, source = (x._array if isinstance(x, Tensor) else x for x in (live, saved))
    if isinstance(target, np.ndarray) and getattr(source, "shape", None) == target.shape:
        target[...] = source
        return live
    return copy.deepcopy(saved)
