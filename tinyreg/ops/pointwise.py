"""Elementwise functions of one tensor."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.op import Rule, op
from tinyreg.kernels import activations
from tinyreg.ops.arithmetic import binary
from tinyreg.ops.dtypes import floating, promote, require_tensor

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = ["abs", "clone", "exp", "log", "neg", "pow", "relu", "sigmoid", "sign", "sqrt", "tanh"]


def unary(ufunc: np.ufunc, rule: Rule | None = None, name: str = "") -> Callable[..., Any]:
    """An op from a ufunc. Its rule calls the operand `x`."""
    return op(lambda x: tape.apply(ufunc, x), rule, name=name or ufunc.__name__, native=True)


def _relu_forward(x: np.ndarray) -> np.ndarray:
    out = tape.empty(x.shape, x.dtype)
    tape.run(activations.relu, x, out)
    return out


def _where_positive_forward(values: np.ndarray, gate: np.ndarray) -> np.ndarray:
    out = tape.empty(gate.shape, values.dtype)
    tape.run(activations.where_positive, values, gate, out)
    return out


def _sigmoid_forward(x: np.ndarray) -> np.ndarray:
    decay = tape.apply(np.exp, tape.apply(np.negative, x))
    return tape.apply(np.reciprocal, tape.apply(np.add, decay, 1))


_clone = op(lambda x: tape.copy(x), lambda g: g, name="clone", native=True)
_neg = unary(np.negative, lambda g: -g, "neg")
_sign = unary(np.sign, lambda g: g * 0)
_abs = unary(np.abs, lambda g, x: g * _sign(x), "abs")
_exp = unary(np.exp, lambda g, out: g * out)
_log = unary(np.log, lambda g, x: g / x)
_sqrt = unary(np.sqrt, lambda g, out: g / (2 * out))
_tanh = unary(np.tanh, lambda g, out: g * (1 - out * out))
_sigmoid = op(_sigmoid_forward, lambda g, out: g * (1 - out) * out, name="sigmoid", native=True)
_relu = op(_relu_forward, lambda g, out: _where_positive(g, out), name="relu", native=True)
_where_positive = op(_where_positive_forward, lambda g, gate: _where_positive(g, gate), native=True)
_pow = binary(
    np.power, lambda g, a, b: g * b * a ** (b - 1), lambda g, a, out: g * out * _log(a), name="pow"
)


def clone(input: Tensor) -> Tensor:
    """A contiguous copy, through which gradients flow."""
    return _clone(require_tensor(input))


def neg(input: Tensor) -> Tensor:
    """−input."""
    return _neg(require_tensor(input))


def sign(input: Tensor) -> Tensor:
    """−1, 0 or 1."""
    return _sign(require_tensor(input))


def abs(input: Tensor) -> Tensor:
    """|input|, whose gradient at 0 is 0."""
    return _abs(require_tensor(input))


def exp(input: Tensor) -> Tensor:
    """e to the power of each element."""
    return _exp(floating(input))


def log(input: Tensor) -> Tensor:
    """The natural logarithm."""
    return _log(floating(input))


def sqrt(input: Tensor) -> Tensor:
    """The square root."""
    return _sqrt(floating(input))


def tanh(input: Tensor) -> Tensor:
    """The hyperbolic tangent."""
    return _tanh(floating(input))


def sigmoid(input: Tensor) -> Tensor:
    """1 / (1 + e^−input)."""
    return _sigmoid(floating(input))


def relu(input: Tensor) -> Tensor:
    """max(input, 0), whose gradient at 0 is 0."""
    return _relu(require_tensor(input))


def pow(input: Any, exponent: Any) -> Tensor:
    """input ** exponent."""
    if type(exponent) is int and exponent == 2:
        return input * input
    return _pow(*promote(input, exponent))
