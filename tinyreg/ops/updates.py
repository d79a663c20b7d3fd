"""The edits that hand-written optimizers make. Outside a graph they need no temporary result."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import Variable, mark_edited, tensor_types
from tinyreg.kernels.compiler import Kernel
from tinyreg.kernels.pointwise import GAP, PRODUCT, QUOTIENT, TERM, add_scaled, clamp_in_place
from tinyreg.ops import arithmetic, choices, pointwise
from tinyreg.ops.dtypes import Operand
from tinyreg.ops.edits import in_place, is_tracked, named_after

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

_NUMBERS = (float, int)
_addcmul_, _addcdiv_ = in_place(arithmetic.addcmul), in_place(arithmetic.addcdiv)
_lerp_, _clamp_ = in_place(arithmetic.lerp), in_place(choices.clamp)
_relu_ = in_place(pointwise.relu, reads_input=False)


def _is_plain(self: Tensor, *others: Any) -> bool:
    """Whether a kernel may edit a tensor with others: all alike, dense and outside the graph."""
    out = self._array
    if out.dtype.char not in "fd" or not out.flags.carray:
        return False
    for x in others:
        if type(x) not in tensor_types or (array := x._array).dtype is not out.dtype:
            return False
        if array.shape != out.shape or not array.flags.c_contiguous:
            return False
        if array is not out and np.may_share_memory(array, out):
            return False
    return not is_tracked(self, *others)


def _edited(self: Tensor, kernel: Kernel, *args: Any) -> Tensor:
    tape.run(kernel, *args, self._array.ravel())
    mark_edited(self)
    return self


def _added(self: Tensor, form: int, scale: Any, a: Any, b: Any) -> Tensor:
    return _edited(self, add_scaled, form, float(scale), a._array.ravel(), b._array.ravel())


def updating(
    function: Callable[..., Tensor], ufunc: np.ufunc, sign: int = 0
) -> Callable[..., Tensor]:
    """`in_place` for arithmetic. `sign` is that of `alpha`, for a function that takes it."""
    general = in_place(function, reads_input=not sign)

    def edit(self: Tensor, other: Operand, **options: Any) -> Tensor:
        if options:
            alpha: Any = options.get("alpha") if sign and len(options) == 1 else None
            if type(alpha) in _NUMBERS and _is_plain(self, other):
                return _added(self, TERM, sign * alpha, other, other)
            return general(self, other, **options)
        array = self._array
        if isinstance(other, Variable):
            values: Any = other._array
            fits = values.dtype is array.dtype and values.shape == array.shape
        else:
            values, fits = other, type(other) in _NUMBERS
        fits = fits and array.dtype.kind == "f" and array.flags.writeable
        if not fits or tape.recorders or is_tracked(self, other):
            return general(self, other)
        tape.apply(ufunc, array, values, array)
        mark_edited(self)
        return self

    return named_after(function, edit)


def addcmul_(self: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Operand = 1) -> Tensor:
    """`addcmul`, in place."""
    if type(value) in _NUMBERS and _is_plain(self, tensor1, tensor2):
        return _added(self, PRODUCT, value, tensor1, tensor2)
    return _addcmul_(self, tensor1, tensor2, value=value)


def addcdiv_(self: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Operand = 1) -> Tensor:
    """`addcdiv`, in place."""
    if type(value) in _NUMBERS and _is_plain(self, tensor1, tensor2):
        return _added(self, QUOTIENT, value, tensor1, tensor2)
    return _addcdiv_(self, tensor1, tensor2, value=value)


def lerp_(self: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """`lerp`, in place."""
    if type(weight) in _NUMBERS and _is_plain(self, end):
        return _added(self, GAP, weight, end, end)
    return _lerp_(self, end, weight)


def clamp_(self: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """`clamp`, in place."""
    if (bounds := choices.plain_bounds(min, max)) and _is_plain(self):
        return _edited(self, clamp_in_place, *bounds)
    return _clamp_(self, min, max)


def relu_(self: Tensor) -> Tensor:
    """`relu`, in place."""
    return _edited(self, clamp_in_place, 0.0, np.inf) if _is_plain(self) else _relu_(self)
