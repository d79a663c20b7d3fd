"""Dropout and its variants."""

import functools
import sys
from typing import Any

import numpy as np

from tinyreg._arguments import flag, require_fraction
from tinyreg._tensor import Tensor
from tinyreg.nn.functional.activations import SELU_DEPTH
from tinyreg.nn.module import Module
from tinyreg.ops.base.dtypes import require_tensor
from tinyreg.ops.elementwise.arithmetic import _mul
from tinyreg.ops.layers.dropout import _dropout
from tinyreg.ops.random.drawing import dropout_mask
from tinyreg.ops.random.streams import current

__all__ = [
    "alpha_dropout", "dropout", "dropout1d", "dropout2d", "dropout3d", "feature_alpha_dropout",
]  # fmt: skip


class _UnlessInEval:
    """The default of `training`: true, but an error if the calling module is in eval mode."""

    def __bool__(self) -> bool:
        frame: Any = sys._getframe(1)
        while frame := frame.f_back:
            if frame.f_code.co_varnames[:1] == ("self",):
                caller = frame.f_locals.get("self")
                if isinstance(caller, Module):
                    if caller.training:
                        break
                    raise RuntimeError(
                        f"{type(caller).__name__} is in eval mode but would still drop units: "
                        "pass training=self.training to dropout, or training=True to mean it"
                    )
        return True

    def __repr__(self) -> str:
        return "True"


_TRAINING: Any = _UnlessInEval()


def _is_training(training: bool) -> bool:
    return bool(training) if training is _TRAINING else flag(training, "training")


@functools.lru_cache
def _as_rate(p: float) -> np.ndarray:
    require_fraction(p, "a dropout probability")
    return np.array([p])


def _mask(input: Tensor, p: float, training: bool, dims: int | None) -> Tensor | None:
    """Scaled draws for the first `dims` dimensions, or None if nothing is to be dropped."""
    require_fraction(p, "a dropout probability")
    if p == 0 or not _is_training(training):
        return None
    array = require_tensor(input)._array
    if array.dtype.kind != "f":
        raise RuntimeError(f"dropout needs floating-point values, not {input.dtype}: call .float()")
    shape = array.shape if dims is None else array.shape[:dims] + (1,) * (array.ndim - dims)
    return dropout_mask(shape, p, array.dtype)


def _drop(input: Tensor, p: float, training: bool, inplace: bool, dims: int | None) -> Tensor:
    if (mask := _mask(input, p, training, dims)) is None:
        return input
    out = _mul(input, mask)
    return input.copy_(out) if inplace and flag(inplace, "inplace") else out


def dropout(
    input: Tensor, p: float = 0.5, training: bool = _TRAINING, inplace: bool = False
) -> Tensor:
    """Zero each element with probability `p`, and scale the others by 1 / (1 − p).

    Leaving out `training` inside a module that is in eval mode raises.
    """
    rate = _as_rate(float(p))
    if p == 0 or not (training if type(training) is bool else _is_training(training)):
        return input
    out = _dropout(require_tensor(input), current.generator.state, rate)
    return input.copy_(out) if inplace and flag(inplace, "inplace") else out


def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = _TRAINING, inplace: bool = False
) -> Tensor:
    """Drop whole channels of (N, C, L) or (C, L)."""
    if input.ndim not in (2, 3):
        raise RuntimeError(f"dropout1d needs (N, C, L) or (C, L), not shape {tuple(input.shape)}")
    return _drop(input, p, training, inplace, input.ndim - 1)


def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = _TRAINING, inplace: bool = False
) -> Tensor:
    """Drop whole channels of (N, C, ...)."""
    if input.ndim < 2:
        raise RuntimeError(f"dropout2d needs (N, C, H, W), not shape {tuple(input.shape)}")
    return _drop(input, p, training, inplace, 2)


def dropout3d(
    input: Tensor, p: float = 0.5, training: bool = _TRAINING, inplace: bool = False
) -> Tensor:
    """Drop whole channels of (N, C, D, H, W) or (C, D, H, W)."""
    return _drop(input, p, training, inplace, 2 if input.ndim == 5 else 1)


def _saturate(input: Tensor, p: float, training: bool, inplace: bool, dims: int | None) -> Tensor:
    """Set dropped units to SELU's lower limit, then restore the mean and the variance."""
    if (mask := _mask(input, p, training, dims)) is None:
        return input
    gain = ((1 - p) / (1 + p * SELU_DEPTH**2)) ** 0.5
    out = ((input + SELU_DEPTH) * mask - SELU_DEPTH) * gain
    return input.copy_(out) if inplace and flag(inplace, "inplace") else out


def alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """Dropout that keeps mean 0 and variance 1, for SELU networks. It is off unless `training`."""
    return _saturate(input, p, training, inplace, None)


def feature_alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """`alpha_dropout` of whole channels."""
    return _saturate(input, p, training, inplace, 2)
