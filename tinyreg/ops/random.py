"""Random tensors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import wrap
from tinyreg.kernels import random
from tinyreg.kernels.compiler import Kernel
from tinyreg.ops import dtypes
from tinyreg.ops.edits import copy_
from tinyreg.ops.shapes import sizes
from tinyreg.ops.streams import Generator, state_of

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = ["rand", "randint", "randn", "randperm"]


def draw(
    kernel: Kernel, shape: tuple[int, ...], kind: Any, generator: Generator | None, *settings: Any
) -> Tensor:
    """A tensor filled by one of the random kernels."""
    out = tape.empty(shape, kind)
    tape.run(kernel, state_of(generator), *settings, out.reshape(-1))
    return wrap(out)


def rand(*size: Any, generator: Generator | None = None, dtype: Any = None) -> Tensor:
    """Draws from the uniform distribution on [0, 1)."""
    return draw(random.uniform, sizes(size), dtypes.to_numpy(dtype), generator)


def randn(*size: Any, generator: Generator | None = None, dtype: Any = None) -> Tensor:
    """Draws from the standard normal distribution."""
    return draw(random.normal, sizes(size), dtypes.to_numpy(dtype), generator)


def randint(low: int, high: int, size: Any, *, generator: Generator | None = None) -> Tensor:
    """Integers drawn evenly from low to high − 1."""
    if low >= high:
        raise RuntimeError(f"randint needs low < high, not {low} and {high}")
    return draw(random.integers, sizes((size,)), np.int64, generator, low, high)


def randperm(n: int, *, generator: Generator | None = None) -> Tensor:
    """The integers from 0 to n − 1 in a random order."""
    return draw(random.permutation, (n,), np.int64, generator)


def uniform_(
    self: Tensor, a: float = 0, b: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Fill with draws from the uniform distribution on [a, b)."""
    return copy_(self, rand(self.shape, generator=generator, dtype=self.dtype) * (b - a) + a)


def normal_(
    self: Tensor, mean: float = 0, std: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Fill with draws from a normal distribution."""
    return copy_(self, randn(self.shape, generator=generator, dtype=self.dtype) * std + mean)


def dropout_mask(
    shape: tuple[int, ...], rate: float, kind: np.dtype, generator: Generator | None = None
) -> Tensor:
    """0 with probability `rate`, and otherwise 1 / (1 − rate)."""
    return draw(random.dropout_mask, shape, kind, generator, rate)
