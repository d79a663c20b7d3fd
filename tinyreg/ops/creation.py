"""New tensors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import Variable, wrap
from tinyreg.ops import dtypes
from tinyreg.ops.shapes import sizes

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = ["from_numpy", "full", "ones", "tensor", "zeros"]


def from_numpy(ndarray: np.ndarray) -> Tensor:
    """A tensor that shares an array's memory."""
    if ndarray.dtype not in dtypes.BY_NUMPY:
        raise TypeError(
            f"cannot make a tensor of {ndarray.dtype} values: convert them with astype()"
        )
    if not ndarray.flags.aligned:
        raise ValueError("the array's elements are not aligned in memory: pass array.copy()")
    tape.obstruct("makes a tensor from a NumPy array")
    return wrap(np.asarray(ndarray).view())


def tensor(data: Any, *, dtype: Any = None, requires_grad: bool = False) -> Tensor:
    """A tensor with a copy of `data`. Python floats get the default dtype; arrays keep theirs."""
    array = data._array if isinstance(data, Variable) else np.array(data)
    plain = array.dtype.kind == "f" and not hasattr(data, "dtype")
    kind = dtypes.to_numpy(dtype, None if plain else array.dtype)
    return wrap(tape.copy(array, kind)).requires_grad_(requires_grad)


def full(size: Any, fill_value: Any, *, dtype: Any = None, requires_grad: bool = False) -> Tensor:
    """A tensor of one value."""
    kind = dtypes.to_numpy(dtype, dtypes.common_dtype(fill_value))
    return wrap(tape.full(sizes((size,)), fill_value, kind)).requires_grad_(requires_grad)


def zeros(*size: Any, **options: Any) -> Tensor:
    """A tensor of zeros."""
    return full(sizes(size), 0.0, **options)


def ones(*size: Any, **options: Any) -> Tensor:
    """A tensor of ones."""
    return full(sizes(size), 1.0, **options)
