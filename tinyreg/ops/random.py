"""Random tensors."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import Variable, wrap
from tinyreg.kernels import random
from tinyreg.kernels.compiler import Kernel
from tinyreg.ops import dtypes
from tinyreg.ops.creation import Options, like, make
from tinyreg.ops.dtypes import Operand, operand, require_floats
from tinyreg.ops.edits import copy_
from tinyreg.ops.shapes import Ints, broadcast_shapes, shape_of
from tinyreg.ops.streams import Generator, state_of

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


def draw(
    kernel: Kernel, shape: tuple[int, ...], kind: Any, generator: Generator | None, *settings: Any
) -> Tensor:
    """A tensor filled by one of the random kernels."""
    out = tape.empty(shape, kind)
    tape.run(kernel, state_of(generator), *settings, out.reshape(-1))
    return wrap(out)


def dropout_mask(
    shape: tuple[int, ...], rate: float, kind: np.dtype, generator: Generator | None = None
) -> Tensor:
    """0 with probability `rate`, and otherwise 1 / (1 − rate)."""
    return draw(random.dropout_mask, shape, kind, generator, rate)


def _floats(
    kernel: Kernel, shape: tuple[int, ...], generator: Generator | None, options: Options
) -> Tensor:
    def fill(kind: np.dtype) -> np.ndarray:
        if kind.kind != "f":
            raise RuntimeError(f"{kernel.__name__} draws are not {kind} values: see randint")
        if kind.itemsize > 2:
            return draw(kernel, shape, kind, generator)._array
        wide = draw(kernel, shape, np.float32, generator)
        return (wide.clamp_max(1 - 2**-11) if kernel is random.uniform else wide).half()._array

    return make(fill, **options)


def rand(
    *shape: Ints,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Draws from the uniform distribution on [0, 1)."""
    return _floats(random.uniform, shape_of(shape, size), generator, options)


def randn(
    *shape: Ints,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Draws from the standard normal distribution."""
    return _floats(random.normal, shape_of(shape, size), generator, options)


def rand_like(
    input: Tensor, *, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    """`rand` in a tensor's shape and dtype."""
    options = like(input, options)
    return _floats(random.uniform, input._array.shape, generator, options)


def randn_like(
    input: Tensor, *, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    """`randn` in a tensor's shape and dtype."""
    options = like(input, options)
    return _floats(random.normal, input._array.shape, generator, options)


def randint(
    low: int | None = None,
    high: Ints | None = None,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Integers drawn evenly from low to high − 1. `randint(high, size)` starts at 0."""
    given: list[Any] = [x for x in (low, high, size) if x is not None]
    if len(given) < 2 or not isinstance(given[-1], (tuple, list)):
        raise TypeError("randint takes (low, high, size) or (high, size), with size as a tuple")
    first, end = map(operator.index, [0, *given][-3:-1])
    if first >= end:
        raise RuntimeError(f"randint needs low < high, not {first} and {end}")
    drawn = draw(random.integers, shape_of((given[-1],)), np.int64, generator, first, end)
    return _converted(drawn, first, end - 1, options)


def _converted(drawn: Tensor, least: int, most: int, options: Options) -> Tensor:
    def fill(kind: np.dtype) -> np.ndarray:
        if kind.kind in "iu" and not np.iinfo(kind).min <= least <= most <= np.iinfo(kind).max:
            raise RuntimeError(f"{kind} cannot hold the integers from {least} to {most}")
        return drawn._cast(kind)._array

    return make(fill, dtypes.int64.numpy, **options) if options else drawn


def randint_like(
    input: Tensor,
    low: int | None = None,
    high: int | None = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """`randint` in a tensor's shape and dtype."""
    return randint(low, high, input.shape, generator=generator, **like(input, options))


def randperm(n: int, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """The integers from 0 to n − 1 in a random order."""
    drawn = draw(random.permutation, shape_of((n,)), np.int64, generator)
    return _converted(drawn, 0, max(n - 1, 0), options)


def _require_between(values: Operand, low: float, high: float, name: str) -> None:
    """Check a distribution's parameter in a way that a replay repeats."""
    array = values._array if isinstance(values, Variable) else np.array(float(values))
    try:
        tape.run(random.require_between, tape.reshape(array, (-1,)), low, high)
    except ValueError:
        wrong = next(x for x in array.ravel().tolist() if not low <= x <= high)
        raise RuntimeError(f"{name} must lie between {low:g} and {high:g}, not {wrong}") from None


def normal(
    mean: Operand = 0.0,
    std: Operand = 1.0,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Draws from normal distributions, of `size` or in the shape of the tensors given."""
    mean, std = (x.detach() if isinstance(x, Variable) else x for x in map(operand, (mean, std)))  # type: ignore[attr-defined]
    _require_between(std, 0, math.inf, "std")
    tensors: list[Any] = [x for x in (mean, std) if isinstance(x, Variable)]
    if size is None and not tensors:
        raise TypeError("normal needs a size, or a tensor as its mean or std")
    if size is None:
        size, options = broadcast_shapes(*(x.shape for x in tensors)), like(tensors[0], options)
    tracked = options.pop("requires_grad", False)
    return (randn(size, generator=generator, **options) * std + mean).requires_grad_(tracked)


def bernoulli(
    input: Tensor, p: Operand | None = None, *, generator: Generator | None = None
) -> Tensor:
    """1 with the probabilities in `input` (or with `p`, in its shape), and otherwise 0."""
    chance = require_floats(input, "bernoulli") if p is None else operand(p)
    _require_between(chance, 0, 1, "a probability")
    return (rand(input._array.shape, generator=generator) < chance).type_as(input)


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
    _require_between(input, 0, sys.float_info.max, "a weight")
    _require_between(input.detach().amax(-1), math.ulp(0), math.inf, "the largest weight of a row")
    if not replacement and num_samples > 1:  # a race of exponential clocks
        times = exponential_(input.new_empty(weights.shape), generator=generator)
        return (input.detach() / times).topk(num_samples).indices
    totals = input.detach().double().cumsum(-1)._array.reshape(-1, weights.shape[-1])
    return draw(random.categorical, (*weights.shape[:-1], num_samples), np.int64, generator, totals)


def uniform_(
    self: Tensor, a: float = 0, b: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Fill with draws from the uniform distribution on [a, b)."""
    if not a <= b:
        raise RuntimeError(f"uniform_ needs a <= b, not {a} and {b}")
    return copy_(self, rand_like(self, generator=generator) * (b - a) + a)


def normal_(
    self: Tensor, mean: float = 0, std: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Fill with draws from a normal distribution."""
    if not std >= 0:
        raise RuntimeError(f"std must not be negative: {std}")
    return copy_(self, randn_like(self, generator=generator) * std + mean)


def log_normal_(
    self: Tensor, mean: float = 1, std: float = 2, *, generator: Generator | None = None
) -> Tensor:
    """Fill with draws whose logarithm is normal."""
    return normal_(self, mean, std, generator=generator).exp_()


def bernoulli_(self: Tensor, p: Operand = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Fill with 1 at probability `p`, and otherwise with 0."""
    return copy_(self, bernoulli(self, p, generator=generator))


def exponential_(self: Tensor, lambd: float = 1, *, generator: Generator | None = None) -> Tensor:
    """Fill with draws from the exponential distribution of rate `lambd`."""
    if not lambd > 0:
        raise RuntimeError(f"the rate must be positive, not {lambd}")
    fine = rand_like(
        require_floats(self, "exponential_"), dtype=dtypes.float64, generator=generator
    )
    return copy_(self, (-fine).log1p() / -lambd)  # in float32, some draws would be exactly 0


def random_(
    self: Tensor, low: int = 0, to: int | None = None, *, generator: Generator | None = None
) -> Tensor:
    """Fill with integers from low to `to` − 1; from 0 with one argument; any with none."""
    kind = self._array.dtype
    if to is None:
        digits = np.finfo(kind).nmant if kind.kind == "f" else 0
        exact = np.iinfo(kind).max if kind.kind in "iu" else 2 ** (digits + 1)
        low, to = 0, low or exact
    return copy_(self, randint_like(self, low, to, generator=generator))


def _counts(rates: np.ndarray, seed: np.ndarray) -> np.ndarray:
    return np.asarray(np.random.default_rng(int(seed)).poisson(rates), rates.dtype)


def poisson(input: Tensor, generator: Generator | None = None) -> Tensor:
    """Counts of events that have these rates."""
    seed = randint(2**62, (), generator=generator)
    return wrap(tape.call_python(_counts, input._array, seed._array))
