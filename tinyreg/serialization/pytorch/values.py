"""The plain values that a pickle may build by default, each from checked arguments."""

import re
from argparse import Namespace
from collections import Counter, OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.ops.base import dtypes
from tinyreg.serialization import container
from tinyreg.serialization.container import Unreadable


class NeedsCode(Unreadable):
    def __init__(self, what: str) -> None:
        super().__init__(
            f"it holds {what:.200}, which is not a plain value, and loading that can run code. If "
            "you trust the file, pass weights_only=False"
        )


def _bytes(data: str | bytes = b"", encoding: str = "latin1") -> bytes:
    """Pickle's protocol 2 writes bytes as Latin-1 text."""
    if not isinstance(data, str | bytes | bytearray) or encoding not in ("latin1", "latin-1"):
        raise Unreadable("it is damaged (it has bytes in an unknown form)")
    return data.encode("latin1") if isinstance(data, str) else bytes(data)


def _dtype(code: str, *flags: Any) -> np.dtype:
    if not re.fullmatch(r"[biufcSU]\d{1,9}", code):
        raise NeedsCode(f"NumPy values of type {code}")
    return np.dtype(code)


def _array(data: Any, kind: np.dtype, shape: Any, order: Any = "C") -> np.ndarray:
    if not isinstance(kind, np.dtype):
        raise Unreadable("it is damaged (an array has no dtype)")
    flat = np.frombuffer(_bytes(data), kind)
    if kind.kind == "U" and flat.view(f"{kind.str[0]}u4").max(initial=0) > 0x10FFFF:
        raise Unreadable("it is damaged (an array of strings is not Unicode)")
    return flat.astype(kind.newbyteorder("=")).reshape(shape, order=order)


def _scalar(kind: np.dtype, data: Any = b"") -> Any:
    return _array(data, kind, ())[()] if kind.itemsize else kind.type()


def with_state(blank: np.ndarray | np.dtype, state: Any) -> Any:
    """A new array or dtype. NumPy's own `__setstate__` is not safe on damaged input."""
    if isinstance(blank, np.dtype):
        return blank.newbyteorder(state[1])
    _, shape, kind, by_columns, data = state
    return _array(data, kind, shape, "F" if by_columns else "C")


_NUMPY = {
    "multiarray._reconstruct": lambda *placeholders: np.empty(0),
    "multiarray.scalar": _scalar,
    "numeric._frombuffer": _array,
}
NAMES: dict[str, Any] = {
    "_codecs.encode": _bytes,
    "argparse.Namespace": Namespace,
    "builtins.bytes": _bytes,
    "builtins.bytearray": lambda *arguments: bytearray(_bytes(*arguments)),
    "builtins.complex": complex,
    "builtins.frozenset": frozenset,
    "builtins.set": set,
    "collections.Counter": Counter,
    "collections.OrderedDict": OrderedDict,
    "numpy.dtype": _dtype,
    "numpy.ndarray": object(),  # only ever an argument of `_reconstruct`
    **{f"numpy.{core}.{name}": f for name, f in _NUMPY.items() for core in ("core", "_core")},
    **{
        f"{module}.{name}": Path
        for module in ("pathlib", "pathlib._local")
        for name in ("Path", "PosixPath", "WindowsPath")
    },
}

SINGLE = {type(None), bool, int, float, complex, str, bytes, bytearray}
_OTHER_LEAVES = (np.ndarray, np.generic, np.dtype, Path, dtypes.dtype, dtypes.device)


def check_limits(value: Any, allowed: Any = ()) -> int:
    """Refuse a value that is too deep, too large or not plain. Return its number of parts.

    A shared part is visited once, but counts for each place that holds it.
    """
    seen: dict[int, tuple[int, int, int]] = {}

    def measure(value: Any, depth: int) -> tuple[int, int, int]:
        """The levels below a value, its containers and its parts."""
        if id(value) not in seen:
            parts = _parts(value, allowed)
            if parts and depth >= container.MAX_DEPTH:
                raise container.too_deep()
            levels, containers, count = int(bool(parts)), 1 + (type(value) is not list), len(parts)
            for part in parts:
                if type(part) not in SINGLE:
                    inner = measure(part, depth + 1)
                    levels = max(levels, inner[0] + 1)
                    containers, count = containers + inner[1], count + inner[2]
            if containers > container.MAX_BRACKETS:
                raise container.too_many()
            seen[id(value)] = levels, containers, count
        if depth + seen[id(value)][0] > container.MAX_DEPTH:
            raise container.too_deep()
        return seen[id(value)]

    return measure(value, 0)[2]


def _parts(value: Any, allowed: Any) -> Any:
    if isinstance(value, list | tuple | set | frozenset):
        return value
    if isinstance(value, dict):
        return [*value, *value.values(), *getattr(value, "__dict__", {}).values()]
    if isinstance(value, Namespace | Tensor):
        return vars(value).values()
    if type(value) in SINGLE or isinstance(value, _OTHER_LEAVES):
        return ()
    if any(kind is value or kind is type(value) for kind in allowed):
        return ()
    raise NeedsCode("a class, a function or a bare storage")
