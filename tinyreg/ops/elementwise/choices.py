"""Elementwise choices between values."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import Variable
from tinyreg.autograd.op import op
from tinyreg.kernels.tensor import copying, pointwise
from tinyreg.ops import Op
from tinyreg.ops.base.dtypes import Operand, cast, operand, promote, require_tensor, storable
from tinyreg.ops.base.operands import flattened
from tinyreg.ops.elementwise.arithmetic import binary
from tinyreg.ops.elementwise.comparisons import _eq, _isfinite, _isnan
from tinyreg.ops.elementwise.pointwise import by_kernel
from tinyreg.ops.shape.shapes import broadcast_shapes

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = [
    "clamp",
    "clamp_max",
    "clamp_min",
    "fmax",
    "fmin",
    "heaviside",
    "masked_fill",
    "maximum",
    "minimum",
    "nan_to_num",
    "where",
]


def _chosen(condition: np.ndarray, a: Any, b: Any) -> np.ndarray:
    shape, kind = condition.shape, (a if type(a) is np.ndarray else b).dtype
    for x in (a, b):
        if type(x) is np.ndarray and x.shape != shape and x.ndim:
            shape = broadcast_shapes(shape, x.shape)
    if kind == np.float16:
        return tape.call_python(np.where, condition, a, b)
    out = tape.empty(shape, kind)
    flat = _flat(condition, shape, condition.dtype), _flat(a, shape, kind), _flat(b, shape, kind)
    tape.run(copying.choose, *flat, out.ravel())
    return out


def _flat(x: Any, shape: tuple[int, ...], kind: np.dtype) -> np.ndarray:
    """An operand of the kernel: one element for each of the result's, or one for all."""
    if type(x) is not np.ndarray:
        return np.array([x], kind)
    return x.ravel() if x.size == 1 else flattened(x, shape, kind)


def _replaced(x: np.ndarray, nan: float, high: float, low: float) -> np.ndarray:
    signed = _chosen(_eq(x, math.inf), high, _chosen(_eq(x, -math.inf), low, x))
    return _chosen(_isnan(x), nan, signed)


def _share(g: Any, a: Any, b: Any, loses: Any) -> Any:
    """The gradient of one operand of a maximum or minimum. Equal operands get half each."""
    return _where(loses, 0, _where(a == b, g / 2, g))


_where: Op = op(
    _chosen,
    None,
    lambda g, condition: _where(condition, g, 0),
    lambda g, condition: _where(condition, 0, g),
    name="where",
    native=True,
)
_maximum = binary(
    np.maximum, lambda g, a, b: _share(g, a, b, a < b), lambda g, a, b: _share(g, a, b, a > b)
)
_minimum = binary(
    np.minimum, lambda g, a, b: _share(g, a, b, a > b), lambda g, a, b: _share(g, a, b, a < b)
)
_made_finite = op(
    _replaced, lambda g, x: _where(_isfinite(x), g, 0), name="nan_to_num", native=True
)
_between = op(
    lambda x, low, high: by_kernel(pointwise.clamp, x, low, high),
    lambda g, x, low, high: _where((x >= low) & (x <= high), g, 0),
    name="clamp",
    native=True,
)
_at_least = binary(
    np.maximum,
    lambda g, a, b: _where(a >= b, g, 0),
    lambda g, a, b: _where(a < b, g, 0),
    name="clamp",
)
_at_most = binary(
    np.minimum,
    lambda g, a, b: _where(a <= b, g, 0),
    lambda g, a, b: _where(a > b, g, 0),
    name="clamp",
)


def require_mask(mask: Tensor) -> Tensor:
    if require_tensor(mask)._array.dtype.kind != "b":
        raise RuntimeError(f"a mask must hold booleans, not {mask.dtype}: call .bool()")
    return mask


def where(condition: Tensor, input: Operand | None = None, other: Operand | None = None) -> Any:
    """`input` where the condition holds and `other` elsewhere. Alone, its indices."""
    if input is None and other is None:
        return require_tensor(condition).nonzero(as_tuple=True)
    if require_tensor(condition)._array.dtype == np.uint8:  # the masks of older PyTorch code
        condition = condition.bool()
    return _where(require_mask(condition), *promote(input, other))


def masked_fill(input: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """A copy with `value` where the mask holds."""
    fill, kind = operand(value), require_tensor(input)._array.dtype
    if isinstance(fill, Variable):
        return _where(require_mask(mask), cast(fill.reshape(()), kind), input)  # type: ignore[attr-defined]
    return _where(require_mask(mask), storable(fill, kind), input)


def maximum(input: Operand, other: Operand) -> Tensor:
    """The larger of each pair."""
    return _maximum(*promote(input, other))


def minimum(input: Operand, other: Operand) -> Tensor:
    """The smaller of each pair."""
    return _minimum(*promote(input, other))


def plain_bounds(min: Operand | None, max: Operand | None) -> tuple[float, float] | None:
    """The bounds of `clamp` for its kernel, if they are numbers and in order."""
    if min is None and max is None:
        raise RuntimeError("clamp needs min, max or both")
    low, high = -math.inf if min is None else min, math.inf if max is None else max
    plain = isinstance(low, (int, float)) and isinstance(high, (int, float)) and low <= high
    return (float(low), float(high)) if plain else None


def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """Each element, moved into [min, max]. The gradient passes at the bounds themselves."""
    if (bounds := plain_bounds(min, max)) and require_tensor(input)._array.dtype.kind == "f":
        return _between(input, *bounds)
    raised = require_tensor(input) if min is None else _at_least(*promote(input, min))
    return raised if max is None else _at_most(*promote(raised, max))


def clamp_min(input: Tensor, min: Operand) -> Tensor:
    """Each element, raised to at least `min`."""
    return clamp(input, min)


def clamp_max(input: Tensor, max: Operand) -> Tensor:
    """Each element, lowered to at most `max`."""
    return clamp(input, None, max)


def nan_to_num(
    input: Tensor, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replace NaN and the infinities, these by the largest finite values unless told otherwise."""
    if not require_tensor(input).is_floating_point():
        return input.clone()
    largest = float(np.finfo(input._array.dtype).max)
    high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
    return _made_finite(input, nan or 0.0, high, low)


def fmax(input: Tensor, other: Tensor) -> Tensor:
    """`maximum`, in which a number beats NaN."""
    return where((input >= other) | other.isnan(), input, other)


def fmin(input: Tensor, other: Tensor) -> Tensor:
    """`minimum`, in which a number beats NaN."""
    return where((input <= other) | other.isnan(), input, other)


def heaviside(input: Tensor, values: Tensor) -> Tensor:
    """0 below zero, 1 above it, and `values` at it."""
    return where(input == 0, values, (input > 0).type_as(input))


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    clamp = clip = clamp
    clamp_max = clamp_max
    clamp_min = clamp_min
    masked_fill = masked_fill
    fmax = fmax
    fmin = fmin
    heaviside = heaviside
    maximum = maximum
    minimum = minimum
    nan_to_num = nan_to_num
