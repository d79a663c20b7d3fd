"""New tensors."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import Variable, read, tensor_types, wrap
from tinyreg.ops.base import dtypes
from tinyreg.ops.base.dtypes import Device, Operand, check_device, operand, require_tensor, storable
from tinyreg.ops.shape.shapes import Ints, shape_of

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = [
    "arange",
    "as_tensor",
    "empty",
    "empty_like",
    "eye",
    "from_numpy",
    "frombuffer",
    "full",
    "full_like",
    "linspace",
    "logspace",
    "ones",
    "ones_like",
    "scalar_tensor",
    "tensor",
    "zeros",
    "zeros_like",
]

_NUMBERS = {bool, int, float}


class Options(TypedDict, total=False):
    """The keywords of every function that makes a tensor."""

    dtype: dtypes.dtype | None
    device: Device
    requires_grad: bool


def make(
    shape: tuple[int, ...],
    values: Any,
    kind: np.dtype | None = None,
    /,
    dtype: dtypes.dtype | None = None,
    device: Device = None,
    requires_grad: bool = False,
    memory_format: dtypes.memory_format | None = None,
    layout: dtypes.layout | None = None,
) -> Tensor:
    """A tensor with `Options`, which holds a number, a copy of an array, or with None nothing yet.

    Without a `dtype` it has `kind`, and without that the default one.
    """
    if device is not None:
        check_device(device)
    if layout is not None and layout is not dtypes.strided:
        raise TypeError(f"the layout must be strided, not {layout}: call to_sparse() afterwards")
    if dtype is not None or kind is None:
        kind = dtypes.to_numpy(dtype)
    if values is None:
        result = wrap(tape.empty(shape, kind))
    else:
        result = wrap(tape.full(shape, storable(values, kind), kind))
    return result.requires_grad_(requires_grad) if requires_grad else result


def from_numpy(ndarray: np.ndarray) -> Tensor:
    """A tensor that shares an array's memory."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"expected a NumPy array, not {type(ndarray).__name__}: use tensor()")
    dtypes.supported(ndarray.dtype)
    if not ndarray.flags.aligned:
        raise ValueError("the array's elements are not aligned in memory: pass array.copy()")
    tape.prevent_replay("makes a tensor from a NumPy array")
    return wrap(np.asarray(ndarray).view())


def frombuffer(buffer: Any, *, dtype: dtypes.dtype, count: int = -1, offset: int = 0) -> Tensor:
    """A vector that shares a buffer's memory: `count` elements, from `offset` bytes on."""
    return from_numpy(np.frombuffer(buffer, dtypes.to_numpy(dtype), count, offset))


def _unwrapped(data: Any, kinds: set[np.dtype]) -> Any:
    """Nested data that NumPy can convert. The dtypes of its elements are added to `kinds`."""
    if type(data) not in (list, tuple):
        if hasattr(data, "__array__") or hasattr(data, "__array_interface__"):
            array = read(data) if isinstance(data, Variable) else np.asarray(data)
            kinds.add(array.dtype if array.dtype.kind in "biuf" else dtypes.supported(array.dtype))
            return array
        if isinstance(data, int | float):
            kinds.add(dtypes.number_dtype(float if isinstance(data, float) else type(data)))
            return data
        if isinstance(data, str) or not isinstance(data, Sequence):
            raise TypeError(f"cannot make a tensor from {type(data).__name__} values: pass numbers")
    if (types := set(map(type, data))) <= _NUMBERS:
        kinds.update(map(dtypes.number_dtype, types))
        return data
    items = [_unwrapped(item, kinds) for item in data]
    if tensor_types.isdisjoint(types):
        return items
    # A tensor of one element counts as a number.
    return [
        a.reshape(()) if isinstance(x, Variable) and a.size == 1 else a
        for a, x in zip(items, data, strict=True)
    ]


def tensor(data: Any, **options: Unpack[Options]) -> Tensor:
    """A tensor with a copy of `data`. Python floats get the default dtype; arrays keep theirs."""
    if type(data) in _NUMBERS:
        return make((), data, dtypes.number_dtype(type(data)), **options)
    if isinstance(data, Variable):
        return make(data._array.shape, data._array, data._array.dtype, **options)
    # A dataset may convert a list of tokens for every example.
    if type(data) is list and options.keys() <= {"dtype"} and not tape.recorders:
        integers = set(map(type, data)) == {int} and options.get("dtype") in (None, dtypes.int64)
        if integers and (array := np.array(data)).dtype == np.int64:
            return wrap(array)
    kinds: set[np.dtype] = set()
    array = np.asarray(_unwrapped(data, kinds))
    named = options.get("dtype") or not kinds
    kind = None if named else dtypes.supported(functools.reduce(dtypes.wider, kinds))
    return make(array.shape, array, kind, **options)


def as_tensor(data: Any, dtype: dtypes.dtype | None = None, device: Device = None) -> Tensor:
    """A tensor of `data` that shares its memory and its graph where it can."""
    check_device(device)
    if isinstance(data, np.ndarray) and data.dtype in dtypes.BY_NUMPY:
        data = from_numpy(data)
    return dtypes.as_dtype(data, dtype) if isinstance(data, Variable) else tensor(data, dtype=dtype)  # type: ignore[arg-type]


def scalar_tensor(value: float, **options: Unpack[Options]) -> Tensor:
    """A 0-d tensor, of the default dtype."""
    return full((), float(value), **options)


def _number(value: Operand) -> Any:
    if type(value) in _NUMBERS:
        return value
    return read(found).item() if isinstance(found := operand(value), Variable) else found


def full(size: Sequence[int], fill_value: Operand, **options: Unpack[Options]) -> Tensor:
    """A tensor of one value."""
    value = _number(fill_value)
    return make(shape_of((size,)), value, dtypes.number_dtype(type(value)), **options)


def zeros(*shape: Ints, size: Sequence[int] | None = None, **options: Unpack[Options]) -> Tensor:
    """A tensor of zeros."""
    return make(shape_of(shape, size), 0, **options)


def ones(*shape: Ints, size: Sequence[int] | None = None, **options: Unpack[Options]) -> Tensor:
    """A tensor of ones."""
    return make(shape_of(shape, size), 1, **options)


def empty(*shape: Ints, size: Sequence[int] | None = None, **options: Unpack[Options]) -> Tensor:
    """A tensor whose values are yet to be written."""
    return make(shape_of(shape, size), None, **options)


def like(input: Tensor, values: Any, options: Options) -> Tensor:
    """`make`, in a tensor's shape and dtype."""
    array = require_tensor(input)._array
    return make(array.shape, values, array.dtype, **options)


def full_like(input: Tensor, fill_value: Operand, **options: Unpack[Options]) -> Tensor:
    """One value, in a tensor's shape and dtype."""
    return like(input, _number(fill_value), options)


def zeros_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """Zeros in a tensor's shape and dtype."""
    return like(input, 0, options)


def ones_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """Ones in a tensor's shape and dtype."""
    return like(input, 1, options)


def empty_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """Unwritten values in a tensor's shape and dtype."""
    return like(input, None, options)


def _in_own_dtype(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def method(self: Tensor, *args: Any, dtype: Any = None, **options: Any) -> Tensor:
        return function(*args, dtype=dtype or dtypes.BY_NUMPY[self._array.dtype], **options)

    method.__doc__ = f"`{function.__name__}`, in this tensor's dtype."
    return method


new_empty, new_zeros, new_ones = _in_own_dtype(empty), _in_own_dtype(zeros), _in_own_dtype(ones)
new_full, new_tensor = _in_own_dtype(full), _in_own_dtype(tensor)


def arange(
    start: Operand = 0, end: Operand | None = None, step: Operand = 1, **options: Unpack[Options]
) -> Tensor:
    """start, start + step, ... up to but without `end`. One argument alone is `end`."""
    first, last = (0, _number(start)) if end is None else (_number(start), _number(end))
    by = _number(step)
    if not by or not 0 <= (count := (last - first) / by) < math.inf:
        raise RuntimeError(f"steps of {by} do not lead from {first} to {last}")
    kind = dtypes.to_numpy(options.get("dtype"), dtypes.number_dtype(type(first + last + by)))
    if kind.kind != "f":  # as in PyTorch, the start and the step are truncated first
        if not int(by):
            raise ValueError(f"integers cannot step by {by}: leave out dtype, and convert after")
        first, by = int(first), int(by)
    if kind == np.int64:  # for int64 alone, PyTorch also truncates the end
        values = np.arange(first, int(last), by)
    else:  # NumPy would add up the rounding errors of the step
        values = first + by * np.arange(math.ceil(count))
    return make(values.shape, values, kind, **options)


def _evenly(start: Operand, end: Operand, steps: int, options: Options) -> np.ndarray:
    """Each value is counted from the nearer end. For an integer dtype, the ends are cut first."""
    first, last, (count,) = _number(start), _number(end), shape_of((steps,))
    if count < 2:
        return np.full(count, float(first))
    if dtypes.to_numpy(options.get("dtype")).kind != "f":
        first, last = int(first), int(last)
    offsets = np.arange(count) * ((last - first) / (count - 1))
    return np.where(np.arange(count) < count // 2, first + offsets, last - offsets[::-1])


def linspace(start: Operand, end: Operand, steps: int, **options: Unpack[Options]) -> Tensor:
    """`steps` evenly spaced values from `start` to `end`."""
    values = _evenly(start, end, steps, options)
    return make(values.shape, values, **options)


def logspace(
    start: Operand, end: Operand, steps: int, base: float = 10.0, **options: Unpack[Options]
) -> Tensor:
    """`base` to the powers of `linspace`."""
    values = tape.quietly(np.power, base, _evenly(start, end, steps, options))
    return make(values.shape, values, **options)


def eye(n: int, m: int | None = None, **options: Unpack[Options]) -> Tensor:
    """A matrix with ones on the diagonal."""
    rows, columns = shape = shape_of((n, n if m is None else m))
    result = make(shape, 0, **options)
    tape.assign(result._array.ravel()[:: columns + 1][: min(rows, columns)], 1)
    return result


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    new_empty = new_empty
    new_full = new_full
    new_ones = new_ones
    new_tensor = new_tensor
    new_zeros = new_zeros
