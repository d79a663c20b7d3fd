"""Distributions over counts, and over classes that have probabilities or logits."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.autograd.modes import enable_grad
from tinyreg.autograd.op import op
from tinyreg.distributions.distribution import (
    NONNEGATIVE,
    REAL,
    SIMPLEX,
    UNIT,
    Distribution,
    Domain,
    Shape,
    broadcast_all,
    widened,
)
from tinyreg.kernels.pointwise import log_sum_excess
from tinyreg.ops.arithmetic import _mul, _sub
from tinyreg.ops.choices import _maximum, where
from tinyreg.ops.dtypes import cast, promote
from tinyreg.ops.pointwise import _sigmoid, by_kernel
from tinyreg.ops.queries import finfo
from tinyreg.ops.random import multinomial, poisson, rand
from tinyreg.ops.shapes import broadcast_shapes


def _given(probs: Any, logits: Any) -> Tensor:
    if (probs is None) == (logits is None):
        raise ValueError("give either probs or logits, and not both")
    return broadcast_all(logits if probs is None else probs)[0]


def _inside(probs: Tensor) -> Tensor:
    """Probabilities away from 0 and 1, so that their logarithms have gradients."""
    eps = finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def _tracked(convert: Callable[[Tensor], Tensor], given: Tensor) -> Tensor:
    """The other form of a parameter. It is kept, so it needs a graph even under `no_grad`."""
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
        vars(self)["logits" if probs is None else "probs"] = given = _given(probs, logits)
        super().__init__(given.shape, (), validate_args)

    @cached_property
    def probs(self) -> Tensor:
        """The probability of a 1."""
        return _tracked(Tensor.sigmoid, self.logits)

    @cached_property
    def logits(self) -> Tensor:
        """The logarithm of the odds of a 1."""
        return _tracked(lambda p: _inside(p).logit(), self.probs)

    def _expected_log_prob(self, share: Tensor) -> Tensor:
        """The mean log-probability of outcomes of which `share` are 1."""
        largest = finfo(self.logits.dtype).max
        logits = self.logits.clamp(-largest, largest)  # so that a share of 0 cancels its term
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
    """A differentiable `Bernoulli` between 0 and 1, the nearer to those the colder it is."""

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
        noise = _inside(rand(self._extended_shape(sample_shape), dtype=self.logits.dtype)).logit()
        return _inside(((self.logits + noise) / self.temperature).sigmoid())

    def log_prob(self, value: Tensor) -> Tensor:
        value = _inside(self._outcome(value))
        gap = self.logits - self.temperature * value.logit()
        logistic = gap - 2 * gap.logaddexp(gap.new_zeros(()))
        return logistic + self.temperature.log() - (value * (1 - value)).log()


class _Classes(Distribution):
    _domains = {"probs": SIMPLEX, "logits": REAL}
    _one_hot = False

    def __init__(
        self, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        given = _given(probs, logits)
        if given.ndim == 0:
            raise ValueError("probs or logits need a last dimension that runs over the classes")
        if probs is None:
            self.logits = given.log_softmax(-1)
        else:
            self.probs = given / given.sum(-1, keepdim=True)
        self._count = given.shape[-1]
        super().__init__(given.shape[:-1], (self._count,) if self._one_hot else (), validate_args)

    @cached_property
    def probs(self) -> Tensor:
        """The probability of each class."""
        return _tracked(Tensor.exp, self.logits)

    @cached_property
    def logits(self) -> Tensor:
        """The log-probability of each class."""
        return _tracked(lambda p: _inside(p).log(), self.probs)

    def _draw_classes(self, sample_shape: Shape) -> Tensor:
        rows = self.probs.detach().reshape(-1, self._count)
        drawn = multinomial(rows, math.prod(sample_shape), True)
        return drawn.T.reshape((*sample_shape, *self.batch_shape))

    def _log_prob_of(self, classes: Tensor) -> Tensor:
        if (shape := classes._array.shape) != self.batch_shape:
            shape = broadcast_shapes(shape, self.batch_shape)
        logits = widened(self.logits, (*shape, self._count))
        return logits.gather(-1, widened(classes, shape).unsqueeze(-1)).squeeze(-1)

    def entropy(self) -> Tensor:
        return -(self.probs * where(self.probs > 0, self.logits, 0.0)).sum(-1)


class Categorical(_Classes):
    """A class index. `probs` or `logits` run over the classes last, and need not be normalized."""

    _support = Domain(
        "the index of a class", lambda x, count: (x == np.trunc(x)) & (x >= 0) & (x < count)
    )

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self._draw_classes(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_prob_of(self._outcome(value, wrap(np.array(self._count))).long())

    @property
    def mode(self) -> Tensor:
        """The most likely class."""
        return self.probs.argmax(-1)


class OneHotCategorical(_Classes):
    """A `Categorical` whose draws are one-hot vectors."""

    _one_hot = True
    _support = Domain("one-hot", lambda x: ((x == 0) | (x == 1)).all(-1) & (x.sum(-1) == 1))

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        chosen = self._draw_classes(sample_shape).unsqueeze(-1) == wrap(np.arange(self._count))
        return chosen.to(self.probs.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_prob_of(self._outcome(value).argmax(-1))

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)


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
        if not isinstance(total_count, int) or total_count < 0:
            raise ValueError(f"total_count must be one integer, 0 or more, not {total_count!r}")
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
