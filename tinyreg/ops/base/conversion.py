"""Tensors to other dtypes, to NumPy and Python, and to copies of themselves."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg._arguments import flag
from tinyreg.autograd import graph
from tinyreg.autograd.graph import Variable, read
from tinyreg.autograd.modes import mode
from tinyreg.autograd.views import is_leaf, node_of
from tinyreg.ops.base import dtypes
from tinyreg.ops.base.creation import from_numpy, tensor, zeros
from tinyreg.ops.base.dtypes import cast, check_device
from tinyreg.ops.shape.shapes import Size

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = [
    "BoolTensor",
    "ByteTensor",
    "CharTensor",
    "DoubleTensor",
    "FloatTensor",
    "HalfTensor",
    "IntTensor",
    "LongTensor",
    "ShortTensor",
    "set_default_tensor_type",
]

_LEGACY: dict[Any, LegacyType] = {}


class LegacyType(type):
    """A class such as `FloatTensor`: it makes tensors of one dtype, and they count as instances."""

    dtype: dtypes.dtype

    def __call__(cls, *args: Any, device: dtypes.Device = None) -> Tensor:
        return construct(cls.dtype, args, device)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, Variable) and instance._array.dtype == cls.dtype.numpy


def _legacy(name: str, dtype: dtypes.dtype) -> LegacyType:
    kind = LegacyType(name, (), {"dtype": dtype, "__doc__": f"Makes tensors of {dtype}."})
    _LEGACY[dtype] = _LEGACY[f"torch.{name}"] = _LEGACY[kind] = kind
    return kind


HalfTensor = _legacy("HalfTensor", dtypes.float16)
FloatTensor = _legacy("FloatTensor", dtypes.float32)
DoubleTensor = _legacy("DoubleTensor", dtypes.float64)
CharTensor = _legacy("CharTensor", dtypes.int8)
ShortTensor = _legacy("ShortTensor", dtypes.int16)
IntTensor = _legacy("IntTensor", dtypes.int32)
LongTensor = _legacy("LongTensor", dtypes.int64)
ByteTensor = _legacy("ByteTensor", dtypes.uint8)
BoolTensor = _legacy("BoolTensor", dtypes.bool)


def set_default_tensor_type(t: LegacyType | str) -> None:
    """`set_default_dtype`, for a type such as `DoubleTensor` or its name."""
    if t not in _LEGACY:
        raise TypeError(f"expected a type of tensor on the CPU, such as FloatTensor, not {t!r}")
    dtypes.set_default_dtype(_LEGACY[t].dtype)


def construct(dtype: dtypes.dtype, args: tuple[Any, ...], device: dtypes.Device) -> Tensor:
    """What `Tensor(...)` makes: integers are sizes, and a sequence is data."""
    check_device(device)
    if len(args) != 1 or isinstance(args[0], int | np.integer | Size):
        return zeros(*args or (0,), dtype=dtype)
    if isinstance(args[0], float):
        raise TypeError(f"the data must be a sequence, not {args[0]}: use tensor() for a number")
    return args[0].to(dtype) if isinstance(args[0], Variable) else tensor(args[0], dtype=dtype)  # type: ignore[attr-defined]


def new(self: Tensor, *args: Any, device: dtypes.Device = None) -> Tensor:
    """A tensor of the same dtype, from sizes or from data."""
    return construct(self.dtype, args, device)


def to(
    self: Tensor,
    *targets: Any,
    device: dtypes.Device = None,
    dtype: dtypes.dtype | None = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: dtypes.memory_format | None = None,
) -> Tensor:
    """This tensor in a dtype, on a device, or like another. It is itself if nothing changes."""
    for target in targets:
        if isinstance(target, (dtypes.dtype, type)):
            dtype = target  # type: ignore[assignment]
        elif isinstance(target, Variable):
            dtype = dtypes.BY_NUMPY[target._array.dtype]
        elif type(target) is not bool:  # that would be `non_blocking`
            check_device(target)
    if device is not None:
        check_device(device)
    result = self if dtype is None else cast(self, dtypes.to_numpy(dtype))
    if memory_format and memory_format is dtypes.memory_format.contiguous_format:
        result = result.contiguous()
    return self.clone() if copy and flag(copy, "copy") and result is self else result


def converter(dtype: dtypes.dtype) -> Callable[[Tensor], Tensor]:
    """A method such as `float`."""

    def method(self: Tensor) -> Tensor:
        return cast(self, dtype.numpy)

    method.__doc__ = f"This tensor as {dtype}."
    return method


def type_(self: Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    """The name of this tensor's type; or this tensor in a dtype or a type such as `FloatTensor`."""
    if dtype is None:
        return f"torch.{_LEGACY[self.dtype].__name__}"
    if isinstance(dtype, type) and issubclass(dtype, Variable):
        dtype = dtypes.get_default_dtype()
    return cast(self, dtypes.to_numpy(_LEGACY[dtype].dtype if dtype in _LEGACY else dtype))


def type_as(self: Tensor, other: Tensor) -> Tensor:
    """This tensor in another's dtype."""
    return cast(self, other._array.dtype)


def cpu(self: Tensor) -> Tensor:
    """This tensor, which is always in ordinary memory on the CPU."""
    return self


def cuda(self: Tensor, device: dtypes.Device = None, non_blocking: bool = False) -> Tensor:
    """Raises, as on any machine without a GPU."""
    return to(self, "cuda")


def item(self: Tensor) -> Any:
    """The only element, as a Python number."""
    try:
        return read(self).item()
    except ValueError:
        raise RuntimeError(
            f"a tensor of shape {self._array.shape} is not a single value: "
            "reduce it with mean(), any() or all(), or call tolist()"
        ) from None


def tolist(self: Tensor) -> Any:
    """The elements as nested lists of Python numbers."""
    return read(self).tolist()


def numpy(self: Tensor, *, force: bool = False) -> np.ndarray:
    """The same memory as a NumPy array."""
    if mode.enabled and not (force and flag(force, "force")) and node_of(self) is not None:
        raise RuntimeError("this tensor requires grad: use tensor.detach().numpy()")
    return read(self).view()


def as_array(self: Tensor, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
    return np.array(numpy(self), dtype, copy=copy)


def from_array(
    self: Tensor, array: Any, context: Any = None, return_scalar: bool = False
) -> Tensor:
    return from_numpy(np.asarray(array))


def as_index(self: Tensor) -> int:
    if self._array.dtype.kind == "f" or self._array.size != 1:
        raise TypeError(f"only one integer can be an index, not {self.dtype} of {self.shape}")
    return int(item(self))


def rebuild(kind: type[Tensor], array: np.ndarray, requires_grad: bool = False) -> Tensor:
    """A leaf of some subclass on an array's memory, without calling its constructor."""
    self = object.__new__(kind)
    self._array, self._version = array.view(array.dtype.name), [0]
    self._node = self._grad = self._view = None
    return self.requires_grad_(requires_grad)


def _attributes(self: Tensor) -> dict[str, Any]:
    return {
        name: value
        for name, value in vars(self).items()
        if name not in ("_frozen", "_retains_grad")
    }


def reduce(self: Tensor, protocol: Any) -> tuple[Any, ...]:
    return rebuild, (type(self), read(self), self.requires_grad), _attributes(self) or None


def deepcopy(self: Tensor, memo: dict[int, Any]) -> Tensor:
    if not is_leaf(self):
        raise RuntimeError("only leaf tensors can be deep-copied: use detach().clone()")
    array = tape.aligned_empty(self._array.shape, self._array.dtype)
    array[...] = read(self)
    memo[id(self)] = twin = rebuild(type(self), array, self.requires_grad)
    if type(self) is graph.tensor_type:  # a parameter's copy starts without a gradient
        twin._grad = copy.deepcopy(self._grad, memo)
    vars(twin).update(copy.deepcopy(_attributes(self), memo))
    return twin


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    __array__ = as_array
    __array_wrap__ = from_array
    __deepcopy__ = deepcopy
    __index__ = as_index
    __reduce_ex__ = reduce
    bool = converter(dtypes.bool)
    byte = converter(dtypes.uint8)
    char = converter(dtypes.int8)
    short = converter(dtypes.int16)
    int = converter(dtypes.int32)
    long = converter(dtypes.int64)
    half = converter(dtypes.float16)
    float = converter(dtypes.float32)
    double = converter(dtypes.float64)
    cpu = pin_memory = cpu
    cuda = cuda
    item = item
    new = new
    numpy = numpy
    to = to
    tolist = tolist
    type = type_
    type_as = type_as
