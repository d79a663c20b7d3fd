"""Distributions over 0 and 1, and over counts."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from tinyreg._arguments import require_count
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.autograd.modes import enable_grad
from tinyreg.autograd.op import op
from tinyreg.distributions.distribution import (
    NONNEGATIVE,
    REAL,
    UNIT,
    Distribution,
    Domain,
    Shape,
    broadcast_all,
)
from tinyreg.kernels.tensor.pointwise import log_sum_excess
from tinyreg.ops.base.dtypes import cast, promote
from tinyreg.ops.base.queries import finfo
from tinyreg.ops.elementwise.arithmetic import _mul, _sub
from tinyreg.ops.elementwise.choices import _maximum
from tinyreg.ops.elementwise.pointwise import _sigmoid, by_kernel
from tinyreg.ops.random.tensors import poisson, rand
from tinyreg.ops.shape.views import widened


def given_form(probs: Any, logits: Any) -> Tensor:
    if (probs is None) == (logits is None):
        raise ValueError("give either probs or logits, and not both")
    return broadcast_all(logits if probs is None else probs)[0]


def inside(probs: Tensor) -> Tensor:
    """Clamp probabilities away from 0 and 1, so that their logarithms have finite gradients."""
    eps = finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def other_form(convert: Callable[[Tensor], Tensor], given: Tensor) -> Tensor:
    """Convert probabilities to logits, or the reverse.

    The result is cached and may be differentiated later, so it gets a graph even under `no_grad`.
    """
    with enable_grad():
        return convert(given)


def _log_prob_of_share(share: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """share · logits − log(1 + e^logits), in an order that keeps a small result exact."""
    return _sub(_sub(_mul(share, logits), _maximum(logits, 0)), by_kernel(log_sum_excess, logits))


_coin_log_prob = op(
    _log_prob_of_share,
    lambda g, logits: g * logits,
    lambda g, share, logits: g * (share - _sigmoid(logits)),
    native=True,
)


class _Coin(Distribution):
    _domains = {"probs": UNIT, "logits": REAL}

    def __init__(
        self, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        vars(self)["logits" if probs is None else "probs"] = given = given_form(probs, logits)
        super().__init__(given.shape, (), validate_args)

    @cached_property
    def probs(self) -> Tensor:
        """The probability of a 1."""
        return other_form(Tensor.sigmoid, self.logits)

    @cached_property
    def logits(self) -> Tensor:
        """The logarithm of the odds of a 1."""
        return other_form(lambda p: inside(p).logit(), self.probs)

    def _expected_log_prob(self, share: Tensor) -> Tensor:
        """The mean log-probability of outcomes of which `share` are 1."""
        largest = finfo(self.logits.dtype).max
        # Infinite logits are clamped, since 0 · ∞ would give NaN where the term should vanish.
        logits = self.logits.clamp(-largest, largest)
        return _coin_log_prob(*promote(share, logits))


class Bernoulli(_Coin):
    """1 with probability `probs`, and otherwise 0."""

    _support = Domain("0 or 1", lambda x: (x == 0) | (x == 1))

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        kind = self.probs.dtype
        return (rand(self._extended_shape(sample_shape), dtype=kind) < self.probs).to(kind)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._expected_log_prob(cast(self._outcome(value), self.logits._array.dtype))

    def entropy(self) -> Tensor:
        return -self._expected_log_prob(self.probs)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)


class RelaxedBernoulli(_Coin):
    """A differentiable `Bernoulli`. The lower the temperature, the nearer its draws to 0 and 1."""

    has_rsample = True
    _support = UNIT

    def __init__(
        self,
        temperature: Any,
        probs: Any = None,
        logits: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(probs, logits, validate_args)
        (self.temperature,) = broadcast_all(temperature)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        noise = inside(rand(self._extended_shape(sample_shape), dtype=self.logits.dtype)).logit()
        return inside(((self.logits + noise) / self.temperature).sigmoid())

    def log_prob(self, value: Tensor) -> Tensor:
        value = inside(self._outcome(value))
        gap = self.logits - self.temperature * value.logit()
        logistic = gap - 2 * gap.logaddexp(gap.new_zeros(()))
        return logistic + self.temperature.log() - (value * (1 - value)).log()


class Binomial(_Coin):
    """The number of ones in `total_count` draws of a `Bernoulli`."""

    _support = Domain(
        "a count up to total_count", lambda x, most: (x == np.trunc(x)) & (x >= 0) & (x <= most)
    )

    def __init__(
        self,
        total_count: int = 1,
        probs: Any = None,
        logits: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        total_count = require_count(total_count, "total_count", least=0)
        super().__init__(probs, logits, validate_args)
        self.total_count = total_count

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return Bernoulli(self.probs).sample((self.total_count, *sample_shape)).sum(0)

    def log_prob(self, value: Tensor) -> Tensor:
        total = self.total_count
        ones = self._outcome(value, wrap(np.array(total))).to(self.logits.dtype)
        orders = math.lgamma(total + 1) - (ones + 1).lgamma() - (total - ones + 1).lgamma()
        return orders + total * self._expected_log_prob(ones / max(total, 1))

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)


class Poisson(Distribution):
    """A count of independent events, of which `rate` are expected."""

    _domains = {"rate": NONNEGATIVE}
    _support = Domain("a count", lambda x: (x == np.trunc(x)) & (x >= 0))

    def __init__(self, rate: Any, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast_all(rate)
        super().__init__(self.rate.shape, (), validate_args)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return poisson(widened(self.rate, self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        return self._outcome(value).xlogy(self.rate) - self.rate - (value + 1).lgamma()

    @property
    def mean(self) -> Tensor:
        return self.rate

    variance = mean
