"""New tensors."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import Variable, read, wrap
from tinyreg.ops import dtypes
from tinyreg.ops.dtypes import Device, Operand, check_device, operand, require_tensor
from tinyreg.ops.shapes import Ints, shape_of

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = [
    "arange",
    "as_tensor",
    "empty",
    "empty_like",
    "eye",
    "from_numpy",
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
    fill: Callable[[np.dtype], np.ndarray],
    kind: np.dtype | None = None,
    /,
    dtype: dtypes.dtype | None = None,
    device: Device = None,
    requires_grad: bool = False,
    memory_format: dtypes.memory_format | None = None,
) -> Tensor:
    """Apply `Options`. `fill` gets the chosen dtype, or else `kind`, or else the default one."""
    if device is not None:
        check_device(device)
    result = wrap(fill(dtypes.to_numpy(dtype, kind)))
    return result.requires_grad_() if requires_grad else result


def like(input: Tensor, options: Options) -> Options:
    """Options whose dtype is a tensor's unless they name one."""
    return options | {"dtype": options.get("dtype") or require_tensor(input).dtype}


def from_numpy(ndarray: np.ndarray) -> Tensor:
    """A tensor that shares an array's memory."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"expected a NumPy array, not {type(ndarray).__name__}: use tensor()")
    dtypes.supported(ndarray.dtype)
    if not ndarray.flags.aligned:
        raise ValueError("the array's elements are not aligned in memory: pass array.copy()")
    tape.obstruct("makes a tensor from a NumPy array")
    return wrap(np.asarray(ndarray).view())


def _unwrapped(data: Any, kinds: set[np.dtype]) -> Any:
    """Nested data that NumPy can convert. The dtypes of its elements are added to `kinds`."""
    if type(data) in _NUMBERS:
        kinds.add(dtypes.number_dtype(type(data)))
        return data
    if hasattr(data, "__array__") or hasattr(data, "__array_interface__"):
        array = read(data) if isinstance(data, Variable) else np.asarray(data)
        if array.dtype.kind not in "biuf":
            dtypes.supported(array.dtype)
        kinds.add(array.dtype)
        return array
    if isinstance(data, int | float):
        return _unwrapped(data + 0, kinds)
    if isinstance(data, str) or not isinstance(data, Sequence):
        raise TypeError(f"cannot make a tensor from {type(data).__name__} values: pass numbers")
    if (types := set(map(type, data))) <= _NUMBERS:
        kinds.update(map(dtypes.number_dtype, types))
        return data
    items = [_unwrapped(item, kinds) for item in data]
    # A tensor of one element counts as a number.
    return [
        a.reshape(()) if isinstance(x, Variable) and a.size == 1 else a
        for a, x in zip(items, data, strict=True)
    ]


def tensor(data: Any, **options: Unpack[Options]) -> Tensor:
    """A tensor with a copy of `data`. Python floats get the default dtype; arrays keep theirs."""
    if isinstance(data, Variable):
        return make(lambda kind: tape.copy(data._array, kind), data._array.dtype, **options)
    kinds: set[np.dtype] = set()
    array = np.asarray(_unwrapped(data, kinds))
    found = functools.reduce(dtypes.wider, kinds) if kinds else None
    return make(lambda kind: tape.copy(array, dtypes.supported(kind)), found, **options)


def as_tensor(data: Any, dtype: dtypes.dtype | None = None, device: Device = None) -> Tensor:
    """A tensor of `data` that shares its memory and its graph where it can."""
    check_device(device)
    if isinstance(data, np.ndarray) and data.dtype in dtypes.BY_NUMPY:
        data = from_numpy(data)
    return dtypes.as_dtype(data, dtype) if isinstance(data, Variable) else tensor(data, dtype=dtype)  # type: ignore[arg-type]


def scalar_tensor(value: float, **options: Unpack[Options]) -> Tensor:
    """A 0-d tensor, of the default dtype."""
    return full((), float(value), **options)


def full(size: Sequence[int], fill_value: Operand, **options: Unpack[Options]) -> Tensor:
    """A tensor of one value."""
    shape, value = shape_of((size,)), operand(fill_value)
    if isinstance(value, Variable):
        value = read(value).item()
    return make(
        lambda kind: tape.full(shape, value, kind), dtypes.number_dtype(type(value)), **options
    )


def zeros(*shape: Ints, size: Sequence[int] | None = None, **options: Unpack[Options]) -> Tensor:
    """A tensor of zeros."""
    return make(lambda kind: tape.full(shape_of(shape, size), 0, kind), **options)


def ones(*shape: Ints, size: Sequence[int] | None = None, **options: Unpack[Options]) -> Tensor:
    """A tensor of ones."""
    return make(lambda kind: tape.full(shape_of(shape, size), 1, kind), **options)


def empty(*shape: Ints, size: Sequence[int] | None = None, **options: Unpack[Options]) -> Tensor:
    """A tensor whose values are yet to be written."""
    return make(lambda kind: tape.empty(shape_of(shape, size), kind), **options)


def full_like(input: Tensor, fill_value: Operand, **options: Unpack[Options]) -> Tensor:
    """One value, in a tensor's shape and dtype."""
    return new_full(input, require_tensor(input)._array.shape, fill_value, **options)


def zeros_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """Zeros in a tensor's shape and dtype."""
    x = require_tensor(input)._array
    return make(lambda kind: tape.full(x.shape, 0, kind), x.dtype, **options)


def ones_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """Ones in a tensor's shape and dtype."""
    x = require_tensor(input)._array
    return make(lambda kind: tape.full(x.shape, 1, kind), x.dtype, **options)


def empty_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """Unwritten values in a tensor's shape and dtype."""
    x = require_tensor(input)._array
    return make(lambda kind: tape.empty(x.shape, kind), x.dtype, **options)


def _in_own_dtype(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def method(self: Tensor, *args: Any, **options: Any) -> Tensor:
        return function(*args, **like(self, options))  # type: ignore[arg-type]

    method.__doc__ = f"`{function.__name__}`, in this tensor's dtype."
    return method


new_empty, new_zeros, new_ones = _in_own_dtype(empty), _in_own_dtype(zeros), _in_own_dtype(ones)
new_full, new_tensor = _in_own_dtype(full), _in_own_dtype(tensor)


def _constant(array: np.ndarray, kind: np.dtype | None, options: Options) -> Tensor:
    """A copy, so that each replay starts from the same values."""
    return make(lambda chosen: tape.copy(array, chosen), kind, **options)


def _number(value: Operand) -> Any:
    return value.item() if isinstance(value, Variable | np.generic) else value


def arange(
    start: Operand = 0, end: Operand | None = None, step: Operand = 1, **options: Unpack[Options]
) -> Tensor:
    """start, start + step, ... up to but without `end`. One argument alone is `end`."""
    first, last, by = map(_number, (0, start, step) if end is None else (start, end, step))
    if not by or not 0 <= (count := (last - first) / by) < math.inf:
        raise RuntimeError(f"steps of {by} do not lead from {first} to {last}")
    if float in (type(first), type(last), type(by)):
        return _constant(first + by * np.arange(math.ceil(count)), None, options)
    return _constant(np.arange(first, last, by), dtypes.int64.numpy, options)


def linspace(start: Operand, end: Operand, steps: int, **options: Unpack[Options]) -> Tensor:
    """`steps` evenly spaced values from `start` to `end`."""
    return _constant(
        np.linspace(_number(start), _number(end), shape_of((steps,))[0]), None, options
    )


def logspace(
    start: Operand, end: Operand, steps: int, base: float = 10.0, **options: Unpack[Options]
) -> Tensor:
    """`base` to the powers of `linspace`."""
    return _constant(
        base ** linspace(start, end, steps, dtype=dtypes.float64)._array, None, options
    )


def eye(n: int, m: int | None = None, **options: Unpack[Options]) -> Tensor:
    """A matrix with ones on the diagonal."""
    rows, columns = shape_of((n, n if m is None else m))
    return _constant(np.eye(rows, columns, dtype=bool), None, options)
