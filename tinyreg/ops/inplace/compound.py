"""The edits that hand-written optimizers make. Outside a graph they need no temporary result."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import Variable, mark_edited
from tinyreg.kernels.tensor.inplace import GAP, PRODUCT, QUOTIENT, TERM, add_scaled
from tinyreg.kernels.tensor.pointwise import clamp_in_place
from tinyreg.ops.base.dtypes import Operand
from tinyreg.ops.elementwise.arithmetic import lerp
from tinyreg.ops.elementwise.choices import clamp, plain_bounds
from tinyreg.ops.elementwise.pointwise import relu
from tinyreg.ops.inplace.edits import in_place, is_tracked, named_after, overlap

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

_NUMBERS = (float, int)
_clamp_ = in_place(clamp)
_lerp_, _relu_ = in_place(lerp, reads_input=False), in_place(relu, reads_input=False)


def _is_safe_operand(other: Any, out: np.ndarray) -> bool:
    """Whether a kernel can read an operand while it writes `out`."""
    if not isinstance(other, Variable):
        return False
    array = other._array
    alike = array.dtype is out.dtype and array.shape == out.shape and array.flags.c_contiguous
    return alike and (array is out or not overlap(array, out))


def _fused(self: Tensor, form: int, scale: Any, a: Any, b: Any) -> bool:
    """Run `add_scaled` on a tensor, if that is possible and needs no gradient."""
    out = self._array
    fits = type(scale) in _NUMBERS and out.dtype.char in "fd" and out.flags.carray
    if not (fits and _is_safe_operand(a, out) and _is_safe_operand(b, out)) or is_tracked(
        self, a, b
    ):
        return False
    tape.run(add_scaled, form, float(scale), a._array.ravel(), b._array.ravel(), out.ravel())
    mark_edited(self)
    return True


def _by_ufunc(self: Tensor, ufunc: np.ufunc, other: Any) -> bool:
    """Let NumPy edit a tensor, if that gives PyTorch's result and no graph or tape needs it."""
    array = self._array
    if isinstance(other, Variable):
        values: Any = other._array
        fits = values.dtype is array.dtype or values.dtype.kind == "b"
    else:
        values, fits = other, type(other) in _NUMBERS
    if not fits or array.dtype.kind != "f" or tape.recorders or is_tracked(self, other):
        return False
    try:
        tape.quietly(ufunc, array, values, array)
    except ValueError:  # the shapes do not fit, or the memory is read-only
        return False
    mark_edited(self)
    return True


def updating(
    function: Callable[..., Tensor], ufunc: np.ufunc, sign: int = 0
) -> Callable[..., Tensor]:
    """`in_place` for arithmetic. `sign` is that of `alpha`, for a function that takes it."""
    general = in_place(function, reads_input=not sign)

    def edit(self: Tensor, other: Any, **options: Any) -> Tensor:
        if sign and options.keys() == {"alpha"}:
            done = _fused(self, TERM, sign * options["alpha"], other, other)
        else:
            done = not options and _by_ufunc(self, ufunc, other)
        return self if done else general(self, other, **options)

    return named_after(function, edit)


def addcmul_(self: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Operand = 1) -> Tensor:
    """`addcmul`, in place."""
    done = _fused(self, PRODUCT, value, tensor1, tensor2)
    return self if done else self.add_(tensor1 * tensor2, alpha=value)


def addcdiv_(self: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Operand = 1) -> Tensor:
    """`addcdiv`, in place."""
    done = _fused(self, QUOTIENT, value, tensor1, tensor2)
    return self if done else self.add_(tensor1 / tensor2, alpha=value)


def lerp_(self: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """`lerp`, in place."""
    return self if _fused(self, GAP, weight, end, end) else _lerp_(self, end, weight)


def _clamped(self: Tensor, bounds: tuple[float, float] | None) -> bool:
    """Run `clamp_in_place` on a tensor, if that is possible and needs no gradient."""
    out = self._array
    if not (bounds and out.dtype.char in "fd" and out.flags.carray) or is_tracked(self):
        return False
    tape.run(clamp_in_place, *bounds, out.ravel())
    mark_edited(self)
    return True


def clamp_(self: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """`clamp`, in place."""
    return self if _clamped(self, plain_bounds(min, max)) else _clamp_(self, min, max)


def relu_(self: Tensor) -> Tensor:
    """`relu`, in place."""
    return self if _clamped(self, (0.0, math.inf)) else _relu_(self)
