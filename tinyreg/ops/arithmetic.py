"""Elementwise operations on two tensors, which broadcast."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.op import Rule, op
from tinyreg.ops.dtypes import promote

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = ["add", "div", "eq", "ge", "gt", "le", "lt", "mul", "ne", "sub"]


def binary(ufunc: np.ufunc, *rules: Rule | None, name: str = "") -> Callable[..., Any]:
    """An op from a ufunc. Its rules call the operands `a` and `b`."""

    def forward(a: Any, b: Any) -> np.ndarray:
        try:
            return tape.apply(ufunc, a, b)
        except ValueError as error:
            raise RuntimeError(f"{name or ufunc.__name__}: {error}") from None

    return op(forward, *rules, name=name or ufunc.__name__, native=True)


_add = binary(np.add, lambda g: g, lambda g: g)
_sub = binary(np.subtract, lambda g: g, lambda g: -g, name="sub")
_mul = binary(np.multiply, lambda g, b: g * b, lambda g, a: g * a, name="mul")
_div = binary(np.divide, lambda g, b: g / b, lambda g, a, b: -g * (a / b) / b, name="div")
_eq, _ne = binary(np.equal), binary(np.not_equal)
_lt, _le = binary(np.less), binary(np.less_equal)


def add(input: Any, other: Any, *, alpha: float = 1) -> Tensor:
    """input + alpha · other."""
    return _add(*promote(input, other if alpha == 1 else other * alpha))


def sub(input: Any, other: Any, *, alpha: float = 1) -> Tensor:
    """input − alpha · other."""
    return _sub(*promote(input, other if alpha == 1 else other * alpha))


def mul(input: Any, other: Any) -> Tensor:
    """input · other."""
    return _mul(*promote(input, other))


def div(input: Any, other: Any) -> Tensor:
    """input / other, in floating point."""
    return _div(*promote(input, other, to_float=True))


def eq(input: Any, other: Any) -> Tensor:
    """Where input == other."""
    return _eq(*promote(input, other))


def ne(input: Any, other: Any) -> Tensor:
    """Where input != other."""
    return _ne(*promote(input, other))


def lt(input: Any, other: Any) -> Tensor:
    """Where input < other."""
    return _lt(*promote(input, other))


def le(input: Any, other: Any) -> Tensor:
    """Where input <= other."""
    return _le(*promote(input, other))


def gt(input: Any, other: Any) -> Tensor:
    """Where input > other."""
    return lt(other, input)


def ge(input: Any, other: Any) -> Tensor:
    """Where input >= other."""
    return le(other, input)
