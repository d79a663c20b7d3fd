"""Pickles a value under PyTorch's names, without PyTorch."""

import functools
import io
import pickle
from argparse import Namespace
from collections import Counter, OrderedDict
from dataclasses import dataclass
from pathlib import Path
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import read, wrap
from tinyreg.ops.base import conversion, dtypes
from tinyreg.ops.shape.shapes import Size
from tinyreg.serialization.pytorch.tensors import STORAGE_NAMES, parameter_class
from tinyreg.serialization.pytorch.values import SINGLE
from tinyreg.serialization.tree import memory_of

_BASES = (OrderedDict, Counter, dict, list, tuple, set, frozenset, float, bytes)
_FUNCTIONS = FunctionType | BuiltinFunctionType


class NotPlain(Exception):
    """The value holds something that only `weights_only=False` can load."""


@dataclass(frozen=True)
class _Global:
    """Stands for a class or a function, which is written by name."""

    module: str
    name: str

    def __call__(self) -> None:
        raise TypeError("pickle requires a callable here, but never calls it")


_global = functools.cache(_Global)  # one object for each name, which pickle then writes once


@dataclass
class Stored:
    """The memory of a tensor, and of all that are tied to it."""

    key: str
    array: np.ndarray


def _is_state_dict(value: Any) -> bool:
    """Whether `Module.state_dict` made this. PyTorch uses a plain `OrderedDict` there."""
    return type(value).__name__ == "StateDict" and type(value).__module__.startswith("tinyreg")


class Writer(pickle._Pickler):
    """Built on the pure-Python pickler, since the C one would import `torch` to check each name.

    With `plain`, an instance of a subclass is written as its base, and `simplified` notes that.
    """

    def __init__(self, storages: dict[Any, Stored], plain: bool) -> None:
        self._stream = io.BytesIO()
        super().__init__(self._stream, protocol=2)  # the one that PyTorch's default reader takes
        self._storages, self._plain, self.simplified = storages, plain, False

    def dumps(self, value: Any) -> bytes:
        self.dump(value)
        return self._stream.getvalue()

    def _write_global(self, name: _Global) -> None:
        self._stream.write(pickle.GLOBAL + f"{name.module}\n{name.name}\n".encode())
        self.memoize(name)  # type: ignore[attr-defined]

    dispatch = pickle._Pickler.dispatch | {_Global: _write_global}  # type: ignore[assignment]

    def persistent_id(self, obj: Any) -> Any:
        if type(obj) is not Stored:
            return None
        kind = _global("torch", STORAGE_NAMES[dtypes.BY_NUMPY[obj.array.dtype]])
        return "storage", kind, obj.key, "cpu", obj.array.size

    def reducer_override(self, obj: Any) -> Any:
        kind = type(obj)
        if kind in SINGLE or kind in _BASES or kind in (_Global, Namespace):
            return NotImplemented
        if isinstance(obj, Tensor):
            return self._tensor(obj)
        if kind is Size:
            return _global("torch", "Size"), (tuple(obj),)
        if kind is dtypes.device:
            index = () if obj.index is None else (obj.index,)
            return _global("torch", "device"), (obj.type, *index)
        if _is_state_dict(obj):
            return OrderedDict, (), None, None, iter(obj.items())
        if kind is np.memmap:
            return np.asarray(obj).__reduce__()
        return self._simplify(obj) if self._plain else NotImplemented

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        if type(obj) is dtypes.dtype:
            obj = _global("torch", obj.numpy.name)
        elif self._plain and isinstance(obj, _BASES) and type(obj) not in (*_BASES, Size):
            obj = self._as_base(obj)
        super().save(obj, save_persistent_id)  # type: ignore[misc]

    def _as_base(self, obj: Any) -> Any:
        if isinstance(obj, np.generic) or _is_state_dict(obj):
            return obj
        self.simplified = True
        return next(base for base in _BASES if isinstance(obj, base))(obj)

    def _simplify(self, obj: Any) -> Any:
        if isinstance(obj, Path):
            self.simplified |= type(obj) is not type(Path())
            return _global("pathlib", type(Path()).__name__), (obj.as_posix(),)
        # Plain values pickle with classes and functions. The caller checks those with PlainReader.
        if type(obj) is np.ndarray or isinstance(obj, np.generic | np.dtype | type | _FUNCTIONS):
            return NotImplemented
        raise NotPlain

    def _tensor(self, tensor: Tensor) -> Any:
        array = read(tensor)
        stored = self._storages.setdefault(
            memory_of(array), Stored(str(len(self._storages)), array)
        )
        strides = tuple(int(np.prod(array.shape[axis + 1 :])) for axis in range(array.ndim))
        build = _global("torch._utils", "_rebuild_tensor_v2")
        arguments: Any = stored, 0, array.shape, strides, tensor.requires_grad, OrderedDict()
        kind, parameter = type(tensor), parameter_class()
        attributes = conversion.reduce(tensor, 2)[2]
        if attributes or kind not in (Tensor, parameter):
            if not self._plain:
                public = {
                    Tensor: _global("torch", "Tensor"),
                    parameter: _global("torch.nn.parameter", "Parameter"),
                }
                details = build, public.get(kind, kind), arguments, attributes or {}
                return _global("torch._tensor", "_rebuild_from_type_v2"), details
            self.simplified = True
        if isinstance(tensor, parameter):
            parts: Any = wrap(array), tensor.requires_grad, OrderedDict()
            return _global("torch._utils", "_rebuild_parameter"), parts
        return build, arguments
