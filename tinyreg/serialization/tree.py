"""Converts a nested value to a JSON tree and a set of named arrays, and back.

JSON's own values stand for themselves. Any other is an object of one entry, {tag: content}.
Files outlive releases, so a tag's meaning never changes.
"""

import math
from argparse import Namespace
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import read, wrap
from tinyreg.ops.base import dtypes
from tinyreg.ops.shape.shapes import Size
from tinyreg.serialization.container import CODES, MAX_DEPTH, Unreadable, too_deep, too_deep_to_save

# Lists of numbers this long are stored as arrays, because the header's size is limited.
LONG_LIST = 1000

_DTYPES = {kind.name: dtype for kind, dtype in dtypes.BY_NUMPY.items()}

# A value takes the first tag that fits it, so subclasses come before their bases.
_SEQUENCES: dict[str, Any] = {"size": Size, "tuple": tuple, "set": set, "frozenset": frozenset}
_MAPPINGS: dict[str, Any] = {"ordered_dict": OrderedDict, "counter": Counter, "dict": dict}
_TEXTS: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "float": (float, repr, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "path": (Path, Path.as_posix, Path),
    "device": (dtypes.device, str, dtypes.device),
    "dtype": (dtypes.dtype, lambda d: d.numpy.name, lambda name: _DTYPES[name]),
}

Place = tuple[Any, ...]  # the keys and positions that lead to a value


class Encoder:
    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self._names_by_memory: dict[tuple[Any, ...], str] = {}

    def encode(self, value: Any, place: Place = ()) -> Any:
        kind = type(value)
        if len(place) > MAX_DEPTH:
            raise too_deep_to_save()
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if isinstance(value, Tensor):
            return {"tensor": self._tensor(value, place)}
        if kind in (np.ndarray, np.memmap) or isinstance(value, np.generic):
            return self._numpy(value, place)
        if isinstance(value, list):
            if len(value) >= LONG_LIST and {*map(type, value)} in ({float}, {int}):
                packed = np.array(value)
                if packed.dtype == type(value[0]):  # unless an integer needs more than 64 bits
                    return {"list": self._store(packed, place)}
            return self._items(value, place)
        if kind is Namespace:
            return {"namespace": self._entries(vars(value), place)}
        for tag, base in _MAPPINGS.items():
            if isinstance(value, base):
                return {tag: self._entries(value, place)}
        for tag, base in _SEQUENCES.items():
            if isinstance(value, base):
                return {tag: self._items(value, place)}
        for tag, (base, to_text, _) in _TEXTS.items():
            if isinstance(value, base):
                return {tag: to_text(value)}
        if hasattr(value, "state_dict"):
            advice = "save its state_dict(), or use a name that ends in .pt"
            raise _refusal(f"a whole {kind.__name__}", place, advice)
        advice = "this format holds no code, so convert it to tensors, numbers, lists or dicts"
        raise _refusal(f"a {kind.__name__}", place, advice)

    def _items(self, items: Iterable[Any], place: Place) -> list[Any]:
        return [self.encode(item, (*place, index)) for index, item in enumerate(items)]

    def _entries(self, mapping: dict[Any, Any], place: Place) -> list[Any]:
        """Keys and values in turn: JSON's own objects would make strings of the keys."""
        return [self.encode(part, (*place, pair[0])) for pair in mapping.items() for part in pair]

    def _tensor(self, tensor: Tensor, place: Place) -> dict[str, Any]:
        array = read(tensor)
        # Each tied tensor is written in full, so that other readers find every key.
        fields: dict[str, Any] = {"name": self._store(array, place)}
        memory = memory_of(array)
        if (first := self._names_by_memory.setdefault(memory, fields["name"])) != fields["name"]:
            fields["tied_to"] = first
        return fields | ({"requires_grad": True} if tensor.requires_grad else {})

    def _numpy(self, value: Any, place: Place) -> Any:
        if isinstance(value, np.str_):
            return str(value)
        array = np.asarray(value, value.dtype.newbyteorder("<"))
        if array.dtype.kind == "U":
            return {
                "strings": self._store(np.ascontiguousarray(array[..., None]).view("<u4"), place)
            }
        if array.dtype not in CODES:
            raise _refusal(f"NumPy {array.dtype} values", place, "use astype() or tolist()")
        return {"scalar" if isinstance(value, np.generic) else "array": self._store(array, place)}

    def _store(self, array: np.ndarray, place: Place) -> str:
        name = ".".join(map(str, place)).encode(errors="replace").decode() if place else "value"
        while name in self.arrays or name == "__metadata__":
            name += f"#{len(self.arrays)}"
        self.arrays[name] = np.asarray(array, order="C")
        return name


def memory_of(array: np.ndarray) -> tuple[Any, ...]:
    """A key that tied tensors have in common."""
    return array.ctypes.data, array.shape, array.strides, array.dtype


def _refusal(what: str, place: Place, advice: str) -> TypeError:
    where = " at " + "".join(f"[{key!r}]" for key in place) if place else ""
    return TypeError(f"cannot save {what}{where}: {advice}")


class Decoder:
    """Rebuilds a value. It uses each array once, so a small file cannot grow into a huge value."""

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self._take = arrays.pop
        self._tensors: dict[str, Tensor] = {}

    def decode(self, node: Any, depth: int = 0) -> Any:
        if depth > MAX_DEPTH:
            raise too_deep()
        if type(node) is list:
            return [self.decode(item, depth + 1) for item in node]
        if type(node) is not dict:
            return node
        ((tag, content),) = node.items()
        if tag in _SEQUENCES and type(content) is list:
            return _SEQUENCES[tag](self.decode(content, depth))
        if (tag in _MAPPINGS or tag == "namespace") and type(content) is list:
            parts = self.decode(content, depth)
            entries = dict(zip(parts[::2], parts[1::2], strict=True))
            return _MAPPINGS[tag](entries) if tag in _MAPPINGS else Namespace(**entries)
        if tag in _TEXTS:
            return _TEXTS[tag][2](content)
        return self._tensor(**content) if tag == "tensor" else self._numpy(tag, content)

    def _tensor(self, name: str, tied_to: str | None = None, requires_grad: bool = False) -> Tensor:
        own = as_tensor(self._take(name))
        self._tensors[name] = own if tied_to is None else self._tensors[tied_to].detach()
        return self._tensors[name].requires_grad_(requires_grad)

    def _numpy(self, tag: str, name: str) -> Any:
        array = self._take(name)
        if tag == "list" and array.ndim == 1:
            return array.tolist()
        if tag == "strings":
            return array.view(f"<U{array.shape[-1]}")[..., 0]
        return {"array": array, "scalar": array[()]}[tag]


def as_tensor(array: np.ndarray) -> Tensor:
    if array.dtype not in dtypes.BY_NUMPY:
        raise Unreadable(f"it holds {array.dtype} values, which no tensor can: convert them first")
    return wrap(array)
