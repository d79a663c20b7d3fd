"""Random tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Unpack

import numpy as np

from tinyreg import tape
from tinyreg._arguments import checks_flags
from tinyreg.autograd.graph import Variable, wrap
from tinyreg.jit.compiler import Kernel
from tinyreg.kernels.tensor import random
from tinyreg.ops.base import dtypes
from tinyreg.ops.base.creation import Options, like, make
from tinyreg.ops.base.dtypes import Operand, operand, require_floats
from tinyreg.ops.random.drawing import bounded, draw, draw_into, integer_bounds
from tinyreg.ops.random.streams import Generator
from tinyreg.ops.shape.shapes import Ints, broadcast_shapes, shape_of

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = [
    "bernoulli",
    "multinomial",
    "normal",
    "poisson",
    "rand",
    "rand_like",
    "randint",
    "randint_like",
    "randn",
    "randn_like",
    "randperm",
]


def _floats(
    out: Tensor, kernel: Kernel, generator: Generator | None, scale: float = 1.0, shift: float = 0.0
) -> Tensor:
    if out._array.dtype.kind != "f":
        raise RuntimeError(f"{kernel.__name__} draws cannot be of {out.dtype}: see randint")
    draw_into(out._array, kernel, generator, scale, shift)
    return out


def rand(
    *shape: Ints,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Draws from the uniform distribution on [0, 1)."""
    return _floats(make(shape_of(shape, size), None, **options), random.uniform, generator)


def randn(
    *shape: Ints,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Draws from the standard normal distribution."""
    return _floats(make(shape_of(shape, size), None, **options), random.normal, generator)


def rand_like(
    input: Tensor, *, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    """`rand` in a tensor's shape and dtype."""
    return _floats(like(input, None, options), random.uniform, generator)


def randn_like(
    input: Tensor, *, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    """`randn` in a tensor's shape and dtype."""
    return _floats(like(input, None, options), random.normal, generator)


def randint(
    low: int | None = None,
    high: Ints | None = None,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Integers drawn evenly from low to high − 1. `randint(high, size)` starts at 0."""
    bound, shape = (None, high) if size is None else (high, size)
    if not isinstance(shape, (tuple, list)):
        raise TypeError("randint takes (low, high, size) or (high, size), with size as a tuple")
    out = make(shape_of((shape,)), None, dtypes.int64.numpy, **options)
    draw_into(out._array, random.integers, generator, *integer_bounds(low, bound, out._array.dtype))
    return out


def randint_like(
    input: Tensor,
    low: int | None = None,
    high: int | None = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """`randint` in a tensor's shape and dtype."""
    out = like(input, None, options)
    draw_into(out._array, random.integers, generator, *integer_bounds(low, high, out._array.dtype))
    return out


def randperm(n: int, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """The integers from 0 to n − 1 in a random order."""
    out = make(shape_of((n,)), None, dtypes.int64.numpy, **options)
    if options and n:
        integer_bounds(0, n, out._array.dtype)
    draw_into(out._array, random.permutation, generator)
    return out


def normal(
    mean: Operand = 0.0,
    std: Operand = 1.0,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Draws from normal distributions, of `size` or in the shape of the tensors given."""
    centre, spread = operand(mean), operand(std)
    arrays = [x._array for x in (centre, spread) if isinstance(x, Variable)]
    if isinstance(spread, Variable):
        bounded(spread, spread._array.shape, math.inf, "std")
    elif not spread >= 0:
        raise RuntimeError(f"std must not be negative: {spread}")
    if size is None and not arrays:
        raise TypeError("normal needs a size, or a tensor as its mean or std")
    if not arrays:
        out = make(shape_of((size,)), None, **options)
        return _floats(out, random.normal, generator, float(spread), float(centre))
    shape = broadcast_shapes(arrays[0].shape, arrays[-1].shape) if size is None else size
    kind, tracked = arrays[0].dtype if size is None else None, options.pop("requires_grad", False)
    noise = _floats(make(shape_of((shape,)), None, kind, **options), random.normal, generator)
    return (noise * spread + centre).detach().requires_grad_(tracked)


def bernoulli(
    input: Tensor, p: Operand | None = None, *, generator: Generator | None = None
) -> Tensor:
    """1 with the probabilities in `input` (or with `p`, in its shape), and otherwise 0."""
    chance, array = require_floats(input, "bernoulli") if p is None else operand(p), input._array
    chances = bounded(chance, array.shape, 1.0, "a probability")
    return draw(random.bernoulli, array.shape, array.dtype, generator, chances)


@checks_flags
def multinomial(
    input: Tensor,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """Indices drawn in proportion to the weights in a vector, or in each row of a matrix."""
    weights = require_floats(input, "multinomial")._array
    if weights.ndim not in (1, 2) or num_samples < 1 or not weights.shape[-1]:
        raise RuntimeError(f"cannot draw {num_samples} indices from shape {weights.shape}")
    if not replacement and num_samples > weights.shape[-1]:
        raise RuntimeError(
            f"cannot draw {num_samples} of {weights.shape[-1]} indices: pass replacement=True"
        )
    table = weights if weights.ndim == 2 else weights[None]
    totals = tape.empty(table.shape, np.float64)
    try:
        tape.run(random.running_totals, table, totals)
    except ValueError:
        wrong = next(
            row for row in table if not (row.min() >= 0 and 0 < sum(row.tolist()) < math.inf)
        )
        raise RuntimeError(f"weights must be finite, not below 0 and not all 0: {wrong}") from None
    # The k largest of weight / E, for exponential draws E, are a sample without replacement.
    if not replacement and num_samples > 1:
        times = draw(random.exponential, weights.shape, weights.dtype, generator, 1.0)
        return wrap(tape.apply(np.divide, weights, times._array)).topk(num_samples).indices
    return draw(random.categorical, (*weights.shape[:-1], num_samples), np.int64, generator, totals)


def _counts(rates: np.ndarray, seed: np.ndarray) -> np.ndarray:
    return np.asarray(np.random.default_rng(int(seed)).poisson(rates), rates.dtype)


def poisson(input: Tensor, generator: Generator | None = None) -> Tensor:
    """Counts of events that have these rates."""
    seed = randint(2**62, (), generator=generator)
    return wrap(tape.call_python(_counts, input._array, seed._array))


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    bernoulli = bernoulli
    multinomial = multinomial
