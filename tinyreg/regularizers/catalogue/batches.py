"""What the regularizers that change a batch have in common."""

import math
from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.op import op
from tinyreg.kernels.training import noise
from tinyreg.regularizers.protocol import Regularizer

Shape = tuple[int, ...] | None


def _blend_forward(own: np.ndarray, other: np.ndarray, share: np.ndarray) -> np.ndarray:
    out = tape.empty(own.shape, own.dtype)
    flat = tape.reshape(own, (-1,)), tape.reshape(other, (-1,))
    tape.run(noise.blend, *flat, share.reshape(1), out.reshape(-1))
    return out


# share · own + (1 − share) · other, for two tensors of one shape and a scalar.
blend = op(
    _blend_forward,
    lambda g, share: g * share,
    lambda g, share: g * (1 - share),
    name="blend",
    native=True,
)


def require_floats(owner: Regularizer, input: Any, advice: str) -> None:
    """Raise unless a batch's input is a floating-point tensor."""
    if as_rows(owner, input)._array.dtype.kind != "f":
        raise TypeError(
            f"{owner} needs floating-point inputs, not {input.dtype}: for indices, {advice}"
        )


def as_rows(owner: Regularizer, value: Any) -> Tensor:
    if not isinstance(value, Tensor) or not value._array.ndim:
        raise TypeError(f"{owner} needs a tensor with a row per example, not {value!r:.60}")
    return value


def checked_shape(shape: Any) -> Shape:
    if shape is None:
        return None
    sizes = shape if isinstance(shape, tuple | list) else ()
    if not sizes or not all(isinstance(n, int | np.integer) and n > 0 for n in sizes):
        raise ValueError(f"shape must be that of one example, such as (1, 8, 8), not {shape!r}")
    return tuple(map(int, sizes))


def as_examples(owner: Regularizer, input: Any, shape: Shape, spatial: bool) -> Tensor:
    """The batch as (N, *shape)."""
    count, *given = as_rows(owner, input)._array.shape
    if shape is not None and math.prod(shape) != math.prod(given):
        raise ValueError(
            f"{owner}: shape holds {math.prod(shape)} values, but each example has "
            f"{math.prod(given)}, in shape {tuple(given)}"
        )
    if spatial and len(shape or given) < 2:
        raise ValueError(
            f"{owner} needs images or signals, and each example is a flat row of "
            f"{math.prod(given)}: pass shape=(channels, height, width) or (channels, length)"
        )
    return input if shape is None else input.reshape(count, *shape)
