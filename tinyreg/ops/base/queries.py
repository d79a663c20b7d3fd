"""Questions about tensors and dtypes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from tinyreg.autograd.graph import Variable, is_sparse
from tinyreg.ops.base import dtypes
from tinyreg.ops.base.dtypes import BY_NUMPY, Operand, operand, require_tensor, to_numpy

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = [
    "can_cast",
    "finfo",
    "iinfo",
    "is_complex",
    "is_floating_point",
    "is_tensor",
    "numel",
    "promote_types",
    "result_type",
]


class finfo:
    """The limits of a floating-point dtype, by default of the default one."""

    def __init__(self, type: dtypes.dtype | None = None) -> None:
        if to_numpy(type).kind != "f":
            raise TypeError(f"finfo takes a floating-point dtype, not {type}: use iinfo")
        known = np.finfo(to_numpy(type))
        self.bits, self.dtype = known.bits, known.dtype.name
        self.eps, self.resolution = float(known.eps), 10.0**-known.precision
        self.min, self.max = float(known.min), float(known.max)
        self.tiny = self.smallest_normal = float(known.tiny)


class iinfo:
    """The limits of an integer dtype."""

    def __init__(self, type: dtypes.dtype) -> None:
        if to_numpy(type).kind not in "iu":
            raise TypeError(f"iinfo takes an integer dtype, not {type}: use finfo")
        known = np.iinfo(to_numpy(type))
        self.bits, self.dtype = known.bits, known.dtype.name
        self.min, self.max = known.min, known.max


def is_tensor(obj: object) -> bool:
    """Whether this is a tensor."""
    return isinstance(obj, Variable) or is_sparse(obj)


def is_floating_point(input: Tensor) -> bool:
    """Whether the dtype is one of the floating-point ones."""
    return require_tensor(input)._array.dtype.kind == "f"


def is_complex(input: Tensor) -> bool:
    """Whether the dtype is complex, which none of tinyreg's is."""
    return require_tensor(input).dtype.is_complex


def numel(input: Tensor) -> int:
    """The number of elements."""
    return input._array.size


def result_type(tensor: Operand, other: Operand) -> dtypes.dtype:
    """The dtype of the sum of two operands."""
    return BY_NUMPY[dtypes.common_dtype(operand(tensor), operand(other))]


def promote_types(type1: dtypes.dtype, type2: dtypes.dtype) -> dtypes.dtype:
    """The dtype in which two others meet."""
    return BY_NUMPY[dtypes.wider(to_numpy(type1), to_numpy(type2))]


def can_cast(from_: dtypes.dtype, to: dtypes.dtype) -> bool:
    """Whether an in-place result of one dtype may be stored as another."""
    return dtypes.can_hold(to_numpy(to), to_numpy(from_))


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    numel = nelement = numel
    is_floating_point = is_floating_point
    is_complex = is_complex
