"""Filling a tensor with random draws, in place."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from tinyreg.kernels.tensor import random
from tinyreg.ops.base.dtypes import Operand, operand, require_floats
from tinyreg.ops.inplace.edits import discard_values
from tinyreg.ops.random.drawing import bounded, draw_into, integer_bounds
from tinyreg.ops.random.streams import Generator

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor


def uniform_(
    self: Tensor, a: float = 0, b: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Fill with draws from the uniform distribution on [a, b)."""
    if not a <= b:
        raise RuntimeError(f"uniform_ needs a <= b, not {a} and {b}")
    out = discard_values(require_floats(self, "uniform_"))
    draw_into(out, random.uniform, generator, float(b - a), float(a))
    return self


def normal_(
    self: Tensor, mean: float = 0, std: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Fill with draws from a normal distribution."""
    if not std >= 0:
        raise RuntimeError(f"std must not be negative: {std}")
    out = discard_values(require_floats(self, "normal_"))
    draw_into(out, random.normal, generator, float(std), float(mean))
    return self


def log_normal_(
    self: Tensor, mean: float = 1, std: float = 2, *, generator: Generator | None = None
) -> Tensor:
    """Fill with draws whose logarithm is normal."""
    return normal_(self, mean, std, generator=generator).exp_()


def bernoulli_(self: Tensor, p: Operand = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Fill with 1 at probability `p`, and otherwise with 0."""
    chances = bounded(operand(p), self._array.shape, 1.0, "a probability")
    draw_into(discard_values(self), random.bernoulli, generator, chances)
    return self


def exponential_(self: Tensor, lambd: float = 1, *, generator: Generator | None = None) -> Tensor:
    """Fill with draws from the exponential distribution of rate `lambd`."""
    if not lambd > 0:
        raise RuntimeError(f"the rate must be positive, not {lambd}")
    out = discard_values(require_floats(self, "exponential_"))
    draw_into(out, random.exponential, generator, float(lambd))
    return self


def random_(
    self: Tensor,
    low: int | None = None,
    to: int | None = None,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """Fill with integers from low to `to` − 1; from 0 with one argument; any with none."""
    kind = self._array.dtype
    if low is None and to is None:
        digits = np.finfo(kind).nmant if kind.kind == "f" else 0
        to = np.iinfo(kind).max if kind.kind in "iu" else 2 ** (digits + 1)
    bounds = integer_bounds(low, to, kind)
    draw_into(discard_values(self), random.integers, generator, *bounds)
    return self


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    bernoulli_ = bernoulli_
    exponential_ = exponential_
    log_normal_ = log_normal_
    normal_ = normal_
    random_ = random_
    uniform_ = uniform_
