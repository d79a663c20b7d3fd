"""Comparisons, tests of single elements, and logic."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from tinyreg._arguments import checks_flags
from tinyreg.ops.base.dtypes import Operand, promote, require_tensor
from tinyreg.ops.base.exact_reads import listeners, report
from tinyreg.ops.elementwise.arithmetic import binary
from tinyreg.ops.elementwise.pointwise import unary

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = [
    "allclose",
    "bitwise_and",
    "bitwise_left_shift",
    "bitwise_not",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "eq",
    "equal",
    "ge",
    "gt",
    "isclose",
    "isfinite",
    "isinf",
    "isnan",
    "isneginf",
    "isposinf",
    "le",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "lt",
    "ne",
]

_eq, _ne = binary(np.equal), binary(np.not_equal)
_lt, _le = binary(np.less), binary(np.less_equal)
_both, _either, _just_one = binary(np.logical_and), binary(np.logical_or), binary(np.logical_xor)
_and, _or, _xor = binary(np.bitwise_and), binary(np.bitwise_or), binary(np.bitwise_xor)
_left, _right = binary(np.left_shift), binary(np.right_shift)
_not, _invert = unary(np.logical_not), unary(np.invert)
_isnan, _isinf, _isfinite = unary(np.isnan), unary(np.isinf), unary(np.isfinite)


def _compared(test: np.ufunc, a: Operand, b: Operand) -> tuple[Operand, Operand]:
    if listeners:
        report(test, a, b)
    return promote(a, b)


def eq(input: Operand, other: Operand) -> Tensor:
    """Where input == other."""
    return _eq(*_compared(np.equal, input, other))


def ne(input: Operand, other: Operand) -> Tensor:
    """Where input != other."""
    return _ne(*_compared(np.equal, input, other))


def lt(input: Operand, other: Operand) -> Tensor:
    """Where input < other."""
    return _lt(*_compared(np.less, input, other))


def le(input: Operand, other: Operand) -> Tensor:
    """Where input <= other."""
    return _le(*_compared(np.less_equal, input, other))


def gt(input: Operand, other: Operand) -> Tensor:
    """Where input > other."""
    return _lt(*_compared(np.less, other, input))


def ge(input: Operand, other: Operand) -> Tensor:
    """Where input >= other."""
    return _le(*_compared(np.less_equal, other, input))


def logical_and(input: Operand, other: Operand) -> Tensor:
    """Where both are nonzero."""
    return _both(*promote(input, other))


def logical_or(input: Operand, other: Operand) -> Tensor:
    """Where at least one is nonzero."""
    return _either(*promote(input, other))


def logical_xor(input: Operand, other: Operand) -> Tensor:
    """Where exactly one is nonzero."""
    return _just_one(*promote(input, other))


def bitwise_and(input: Operand, other: Operand) -> Tensor:
    """input & other."""
    return _and(*promote(input, other))


def bitwise_or(input: Operand, other: Operand) -> Tensor:
    """input | other."""
    return _or(*promote(input, other))


def bitwise_xor(input: Operand, other: Operand) -> Tensor:
    """input ^ other."""
    return _xor(*promote(input, other))


def bitwise_left_shift(input: Operand, other: Operand) -> Tensor:
    """input << other."""
    return _left(*promote(input, other))


def bitwise_right_shift(input: Operand, other: Operand) -> Tensor:
    """input >> other."""
    return _right(*promote(input, other))


def logical_not(input: Tensor) -> Tensor:
    """Where input is zero."""
    if listeners:
        report(np.equal, input, 0)
    return _not(require_tensor(input))


def bitwise_not(input: Tensor) -> Tensor:
    """~input, for booleans and integers."""
    return _invert(require_tensor(input))


def isnan(input: Tensor) -> Tensor:
    """Where input is NaN."""
    if listeners:
        report(np.equal, input, math.nan)
    return _isnan(require_tensor(input))


def isinf(input: Tensor) -> Tensor:
    """Where input is infinite."""
    return _isinf(require_tensor(input))


def isfinite(input: Tensor) -> Tensor:
    """Where input is neither infinite nor NaN."""
    return _isfinite(require_tensor(input))


def isposinf(input: Tensor) -> Tensor:
    """Where input is +∞."""
    return eq(input, math.inf)


def isneginf(input: Tensor) -> Tensor:
    """Where input is −∞."""
    return eq(input, -math.inf)


@checks_flags
def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Where |input − other| <= atol + rtol · |other|."""
    if require_tensor(input).dtype is not require_tensor(other).dtype:
        raise RuntimeError(f"cannot compare {input.dtype} with {other.dtype}: convert one")
    if rtol < 0 or atol < 0:
        raise RuntimeError(f"rtol and atol must be zero or more, not {rtol} and {atol}")
    if listeners:
        report(np.equal, input, other)
    gap = (input.detach() * 1.0 - other.detach()).abs()
    close = eq(input, other) | (isfinite(gap) & (gap <= atol + (rtol * other.detach()).abs()))
    return close | (isnan(input) & isnan(other)) if equal_nan else close


def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


def equal(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors have the same shape and elements."""
    return require_tensor(input).shape == require_tensor(other).shape and bool(
        eq(input, other).all()
    )


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    eq = eq
    ne = not_equal = ne
    lt = less = __lt__ = lt
    le = less_equal = __le__ = le
    gt = greater = __gt__ = gt
    ge = greater_equal = __ge__ = ge
    bitwise_and = __and__ = __rand__ = bitwise_and
    bitwise_or = __or__ = __ror__ = bitwise_or
    bitwise_xor = __xor__ = __rxor__ = bitwise_xor
    bitwise_not = __invert__ = bitwise_not
    bitwise_left_shift = __lshift__ = bitwise_left_shift
    bitwise_right_shift = __rshift__ = bitwise_right_shift
    logical_and = logical_and
    logical_or = logical_or
    logical_not = logical_not
    logical_xor = logical_xor
    allclose = allclose
    equal = equal
    isclose = isclose
    isfinite = isfinite
    isinf = isinf
    isnan = isnan
    isneginf = isneginf
    isposinf = isposinf
