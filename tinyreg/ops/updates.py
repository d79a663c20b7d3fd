"""The edits that hand-written optimizers make. Outside a graph they need no temporary result."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import Variable, mark_edited
from tinyreg.autograd.op import op
from tinyreg.kernels.edits import GAP, PRODUCT, QUOTIENT, TERM, add_scaled
from tinyreg.kernels.pointwise import clamp_in_place
from tinyreg.ops.choices import clamp, plain_bounds
from tinyreg.ops.dtypes import Operand
from tinyreg.ops.edits import edit_by, in_place, is_tracked, named_after, overlap
from tinyreg.ops.pointwise import relu

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

_NUMBERS = (float, int)
_clamp_, _relu_ = in_place(clamp), in_place(relu, reads_input=False)


def _are_alike(self: Tensor, *others: Any) -> bool:
    """Whether a kernel may edit a tensor with others: floats of one shape, dense and apart."""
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
    return True


def _add_into(x: np.ndarray, term: np.ndarray, scale: float) -> np.ndarray:
    vector = term.ravel()
    tape.run(add_scaled, TERM, scale, vector, vector, x.ravel())
    return x


_add_ = op(
    _add_into, lambda g: g, lambda g, scale: g if scale == 1 else g * scale, name="add", native=True
)


def _fused(self: Tensor, form: int, scale: Any, a: Any, b: Any) -> bool:
    """Run `add_scaled` on a tensor, if that is possible and needs no gradient."""
    if type(scale) not in _NUMBERS or is_tracked(self, a, b) or not _are_alike(self, a, b):
        return False
    out = self._array.ravel()
    tape.run(add_scaled, form, float(scale), a._array.ravel(), b._array.ravel(), out)
    mark_edited(self)
    return True


def _by_ufunc(self: Tensor, ufunc: np.ufunc, other: Any) -> bool:
    """Let NumPy edit a tensor, if that gives PyTorch's result and nothing has to follow it."""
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
    except ValueError:  # of the shapes, or of read-only memory
        return False
    mark_edited(self)
    return True


def updating(
    function: Callable[..., Tensor], ufunc: np.ufunc, sign: int = 0
) -> Callable[..., Tensor]:
    """`in_place` for arithmetic. `sign` is that of `alpha`, for a function that takes it."""
    general = in_place(function, reads_input=not sign)

    def edit(self: Tensor, other: Any, **options: Any) -> Tensor:
        if not options and _by_ufunc(self, ufunc, other):
            return self
        alpha = options.get("alpha", 1)
        only_scaled = sign and options.keys() <= {"alpha"} and type(alpha) in _NUMBERS
        if not (only_scaled and _are_alike(self, other)):
            return general(self, other, **options)
        if is_tracked(self, other):
            return edit_by(_add_, self, other, float(sign * alpha))
        _add_into(self._array, other._array, float(sign * alpha))
        mark_edited(self)
        return self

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
    return self if _fused(self, GAP, weight, end, end) else self.add_(end - self, alpha=weight)


def clamp_(self: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """`clamp`, in place."""
    bounds = _are_alike(self) and not is_tracked(self) and plain_bounds(min, max)
    return _clamped(self, *bounds) if bounds else _clamp_(self, min, max)


def relu_(self: Tensor) -> Tensor:
    """`relu`, in place."""
    plain = _are_alike(self) and not is_tracked(self)
    return _clamped(self, 0.0, math.inf) if plain else _relu_(self)


def _clamped(self: Tensor, low: float, high: float) -> Tensor:
    tape.run(clamp_in_place, low, high, self._array.ravel())
    mark_edited(self)
    return self
