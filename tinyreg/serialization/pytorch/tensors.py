"""Stands in for the `torch._utils._rebuild_*` functions that PyTorch's pickles call."""

import math
import pkgutil
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.ops.base import dtypes
from tinyreg.ops.base.conversion import rebuild
from tinyreg.ops.shape.shapes import Size
from tinyreg.serialization.container import Unreadable, widen_bfloat16

MAX_REPEATS = 100_000_000  # elements that expanded views may show beyond those that are stored

STORAGE_NAMES = {
    dtypes.float16: "HalfStorage",
    dtypes.float32: "FloatStorage",
    dtypes.float64: "DoubleStorage",
    dtypes.int8: "CharStorage",
    dtypes.int16: "ShortStorage",
    dtypes.int32: "IntStorage",
    dtypes.int64: "LongStorage",
    dtypes.uint8: "ByteStorage",
    dtypes.bool: "BoolStorage",
}


class Element(NamedTuple):
    """The type of a storage's elements, in the file and in memory."""

    stored: np.dtype
    loaded: np.dtype


class Storage:
    """Memory that several tensors may view. The older format fills it after they are built."""

    def __init__(self, element: Element, count: int) -> None:
        self.element, self.nbytes = element, count * element.stored.itemsize
        self.array, self.version = tape.aligned_empty((count,), element.loaded), [0]

    def fill(self, data: bytes, byte_order: Any = "<") -> None:
        if len(data) != self.nbytes:
            raise Unreadable("it is cut short or damaged (a storage has the wrong size)")
        values = np.frombuffer(data, self.element.stored.newbyteorder(byte_order))
        self.array[:] = widen_bfloat16(values) if values.dtype.name == "uint16" else values


class Tensors:
    """The storages of one file, which together cannot be larger than it, and the views of them."""

    def __init__(
        self, file_size: int, on_new: Callable[[str, Storage], None] | None = None
    ) -> None:
        self.storages: dict[str, Storage] = {}
        self._bytes_left, self._repeats_left, self._on_new = file_size, MAX_REPEATS, on_new
        self.names: dict[str, Any] = _CONSTANTS | {
            "torch.nn.parameter.Parameter": parameter_class(),
            "torch._utils._rebuild_tensor": self._view,
            "torch._utils._rebuild_tensor_v2": self._view,
            "torch._utils._rebuild_parameter": _parameter,
            "torch._utils._rebuild_parameter_with_state": _parameter,
            "torch._tensor._rebuild_from_type": _of_class,
            "torch._tensor._rebuild_from_type_v2": _of_class,
        }

    def storage(self, reference: Any) -> Storage:
        """The storage that a pickle refers to. The device that it was saved from is ignored."""
        tag, element, key, _device, count, *part = reference
        if (tag, type(element), type(key)) != ("storage", Element, str) or any(part):
            raise Unreadable("it is damaged, or refers to a storage of an unknown kind")
        if key not in self.storages:
            self._bytes_left -= _counts([count])[0] * element.stored.itemsize
            if self._bytes_left < 0:
                raise Unreadable("it is cut short or damaged (its tensors are larger than it)")
            self.storages[key] = Storage(element, count)
            if self._on_new:
                self._on_new(key, self.storages[key])
        storage = self.storages[key]
        if count and (storage.element, storage.array.size) != (element, count):
            raise Unreadable("it is damaged (a storage has two types or sizes)")
        return storage if storage.element == element else Storage(element, 0)

    def _view(
        self,
        storage: Storage,
        offset: int,
        shape: Any,
        strides: Any,
        requires_grad: bool = False,
        hooks: Any = None,
        flags: Any = None,
    ) -> Tensor:
        if flags:
            raise Unreadable("it holds a lazily negated tensor: clone() that before saving")
        if type(storage) is not Storage:
            raise Unreadable("it is damaged (a tensor has no storage)")
        memory, axes = storage.array, [*zip(_counts(shape), _counts(strides), strict=True)]
        last = _counts([offset])[0] + sum((size - 1) * step for size, step in axes)
        count = math.prod(shape)
        if count and last >= memory.size:
            raise Unreadable("it is damaged (a tensor reaches outside its storage)")
        self._repeats_left -= max(0, count - memory.size)
        if self._repeats_left < 0:
            raise Unreadable(f"its expanded tensors are over the limit of {MAX_REPEATS:,} elements")
        if count:
            steps = [step * memory.itemsize for step in strides]
            array = np.ndarray(shape, memory.dtype, memory, offset * memory.itemsize, steps)
            array.flags.writeable = not any(size > 1 and step == 0 for size, step in axes)
        else:
            array = np.empty(shape, memory.dtype)
        return wrap(array, None, storage.version).requires_grad_(bool(requires_grad))


def parameter_class() -> Any:
    """Found by name, like any class in a pickle, since `nn` lies above this package."""
    return pkgutil.resolve_name("tinyreg.nn:Parameter")


def set_attributes(target: Any, attributes: Any) -> Any:
    """Restore an object's own attributes. None may hide a method."""
    for name, value in (attributes or {}).items():
        if type(name) is not str or callable(getattr(type(target), name, None)):
            raise Unreadable(f"it is damaged (a {type(target).__name__} has a bad attribute)")
        vars(target)[name] = value
    return target


def _counts(values: Any) -> Any:
    if len(values) > 64 or not all(type(n) is int and 0 <= n < 2**63 for n in values):
        raise Unreadable("it is damaged (a size, stride or offset is out of range)")
    return values


def _parameter(data: Tensor, requires_grad: bool, hooks: Any, attributes: Any = None) -> Tensor:
    return set_attributes(parameter_class()(data, bool(requires_grad)), attributes)


def _of_class(build: Any, kind: type[Tensor], arguments: Any, attributes: Any) -> Tensor:
    if getattr(build, "__func__", None) is not Tensors._view or not issubclass(kind, Tensor):
        raise Unreadable("it is damaged, or holds a tensor of an unknown kind")
    plain = build(*arguments)
    tensor = rebuild(kind, plain._array, plain.requires_grad)
    tensor._version = plain._version
    return set_attributes(tensor, attributes)


def _size(sizes: Any) -> Size:
    if len(sizes) > 64 or not all(type(size) is int for size in sizes):
        raise Unreadable("it is damaged (a size is not a few integers)")
    return Size(sizes)


def _device(name: str, index: int | None = None) -> dtypes.device:
    if type(name) is not str or not isinstance(index, int | None):
        raise Unreadable("it is damaged (a device has no name)")
    return dtypes.device(name, index)


_ELEMENTS = {
    name: Element(dtypes.uint8.numpy if kind is dtypes.bool else kind.numpy, kind.numpy)
    for kind, name in STORAGE_NAMES.items()
} | {"BFloat16Storage": Element(np.dtype("uint16"), dtypes.float32.numpy)}

_CONSTANTS: dict[str, Any] = {
    **{f"{home}.{name}": e for name, e in _ELEMENTS.items() for home in ("torch", "torch.cuda")},
    **{repr(kind): kind for kind in STORAGE_NAMES},
    "torch.bfloat16": dtypes.float32,
    "torch.Tensor": Tensor,
    "torch.Size": _size,
    "torch.device": _device,
}

# Prefixes of the names in pickles of sparse, complex, quantized and other unsupported tensors.
_LACKING = (
    *("torch._utils._rebuild", "torch.storage.", "torch.serialization._get_layout"),
    *("torch.Complex", "torch.QInt", "torch.QUInt"),
)


def refuse_lacking(name: str) -> None:
    if name.startswith(_LACKING):
        raise Unreadable(
            f"it holds a kind of tensor that tinyreg cannot read ({name:.80}): under PyTorch, "
            "convert it to a dense tensor of floats or integers"
        )
