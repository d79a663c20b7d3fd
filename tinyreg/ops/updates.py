"""The edits that hand-written optimizers make. Outside a graph they need no temporary result."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import Variable, mark_edited
from tinyreg.kernels.edits import GAP, PRODUCT, QUOTIENT, TERM, add_scaled
from tinyreg.kernels.pointwise import clamp_in_place
from tinyreg.ops.choices import clamp, plain_bounds
from tinyreg.ops.dtypes import Operand
from tinyreg.ops.edits import in_place, is_tracked, named_after, overlap
from tinyreg.ops.pointwise import relu

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

_NUMBERS = (float, int)
_clamp_, _relu_ = in_place(clamp), in_place(relu, reads_input=False)


def _suits_kernel(self: Tensor, *others: Any) -> bool:
    """Whether a kernel may edit a tensor with others: all alike, dense, apart and untracked."""
    out = self._array
    if out.dtype.char not in "fd" or not out.flags.carray:
        return False
    for other in others:
        if not isinstance(other, Variable):
            return False
        array = other._array
        if array.dtype is not out.dtype or array.shape != out.shape or not array.flags.c_contiguous:
            return False
        if array is not out and overlap(array, out):
            return False
    return not is_tracked(self, *others)


def _added(self: Tensor, form: int, scale: Any, *operands: Any) -> bool:
    """Try to run `add_scaled` on a tensor."""
    if type(scale) not in _NUMBERS or not _suits_kernel(self, *operands):
        return False
    first, last = operands[0]._array.ravel(), operands[-1]._array.ravel()
    tape.run(add_scaled, form, float(scale), first, last, self._array.ravel())
    mark_edited(self)
    return True


def updating(
    function: Callable[..., Tensor], ufunc: np.ufunc, sign: int = 0
) -> Callable[..., Tensor]:
    """`in_place` for arithmetic. `sign` is that of `alpha`, for a function that takes it."""
    general = in_place(function, reads_input=not sign)

    def edit(self: Tensor, other: Operand, **options: Any) -> Tensor:
        if options:
            alpha: Any = options.get("alpha") if sign and len(options) == 1 else None
            if type(alpha) in _NUMBERS and _added(self, TERM, sign * alpha, other):
                return self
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
        tape.quietly(ufunc, array, values, array)
        mark_edited(self)
        return self

    return named_after(function, edit)


def addcmul_(self: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Operand = 1) -> Tensor:
    """`addcmul`, in place."""
    done = _added(self, PRODUCT, value, tensor1, tensor2)
    return self if done else self.add_(tensor1 * tensor2, alpha=value)


def addcdiv_(self: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Operand = 1) -> Tensor:
    """`addcdiv`, in place."""
    done = _added(self, QUOTIENT, value, tensor1, tensor2)
    return self if done else self.add_(tensor1 / tensor2, alpha=value)


def lerp_(self: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """`lerp`, in place."""
    return self if _added(self, GAP, weight, end) else self.add_(end - self, alpha=weight)


def clamp_(self: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """`clamp`, in place."""
    bounds = _suits_kernel(self) and plain_bounds(min, max)
    return _clamped(self, *bounds) if bounds else _clamp_(self, min, max)


def relu_(self: Tensor) -> Tensor:
    """`relu`, in place."""
    return _clamped(self, 0.0, math.inf) if _suits_kernel(self) else _relu_(self)


def _clamped(self: Tensor, low: float, high: float) -> Tensor:
    tape.run(clamp_in_place, low, high, self._array.ravel())
    mark_edited(self)
    return self
