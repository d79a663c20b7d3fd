"""Activations that work along a dimension."""

from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._arguments import checks_flags
from tinyreg._tensor import Tensor
from tinyreg.autograd.modes import mode
from tinyreg.autograd.op import op
from tinyreg.ops import public as ops
from tinyreg.ops.base.operands import kernel_dtype
from tinyreg.ops.elementwise.choices import _where
from tinyreg.ops.shape.views import _reshape

__all__ = ["glu", "gumbel_softmax", "log_softmax", "prelu", "softmax", "softmin"]


def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half along `dim`, times the sigmoid of the second."""
    if input.size(dim) % 2:
        raise RuntimeError(f"glu halves dimension {dim}, which is odd in {tuple(input.shape)}")
    values, gates = input.chunk(2, dim)
    return values * gates.sigmoid()


def _prelu_forward(x: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    factor = _where(tape.apply(np.greater, x, 0), 1.0, slopes)
    return tape.apply(np.multiply, x, factor), factor


_prelu = op(
    _prelu_forward,
    lambda g, x, slopes, factor: g * (_where(x > 0, 1.0, slopes) if mode.enabled else factor),
    lambda g, x: _where(x > 0, 0.0, g * x),
    name="prelu",
    native=True,
    extras=("factor",),
)


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """A leaky ReLU whose slope is learned: one for all, or one for each channel."""
    kernel_dtype("prelu", input, weight)
    shape, slopes = input._array.shape, weight._array.shape
    channels = shape[1] if len(shape) > 1 else 1
    if slopes not in ((), (1,), (channels,)):
        raise RuntimeError(f"prelu needs 1 or {channels} slopes, not shape {slopes}")
    if len(shape) not in (1, 2):
        weight = _reshape(weight, (-1, *[1] * (len(shape) - 2)) if shape else ())
    return _prelu(input, weight)


def _class_dim(input: Tensor, dim: int | None) -> int:
    return dim if dim is not None else 0 if input.ndim in (0, 1, 3) else 1  # PyTorch's guess


def softmax(input: Tensor, dim: int | None = None, *, dtype: Any = None) -> Tensor:
    """e^input, scaled to sum to 1 along `dim`."""
    return ops.softmax(input, _class_dim(input, dim), dtype=dtype)


def log_softmax(input: Tensor, dim: int | None = None, *, dtype: Any = None) -> Tensor:
    """log(softmax(input)), without overflow."""
    return ops.log_softmax(input, _class_dim(input, dim), dtype=dtype)


def softmin(input: Tensor, dim: int | None = None, *, dtype: Any = None) -> Tensor:
    """softmax(−input)."""
    return softmax(-input, dim, dtype=dtype)


@checks_flags
def gumbel_softmax(
    logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    """A differentiable draw of a class. With `hard` it is one-hot, with the soft one's gradient."""
    waits = -(ops.rand_like(logits) + eps).log()  # exponential draws
    soft = ops.softmax((logits - waits.log()) / tau, dim)
    if not hard:
        return soft
    chosen = ops.zeros_like(soft).scatter(dim, soft.argmax(dim, keepdim=True), 1.0)
    return chosen + (soft - soft.detach())
