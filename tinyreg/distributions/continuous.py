"""Distributions whose draws are simple functions of a normal or a uniform one."""

import math
from typing import Any

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.distributions.distribution import (
    NONNEGATIVE,
    POSITIVE,
    REAL,
    Distribution,
    Domain,
    Shape,
    broadcast_all,
)
from tinyreg.ops.base.queries import finfo
from tinyreg.ops.random.tensors import rand, randn

_LOG_ROOT_TAU = math.log(math.tau) / 2


class _LocationScale(Distribution):
    has_rsample = True
    _domains = {"loc": REAL, "scale": POSITIVE}

    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, (), validate_args)

    def _standardized(self, value: Tensor) -> Tensor:
        return (self._outcome(value) - self.loc) / self.scale

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        """The most likely value."""
        return self.loc


class Normal(_LocationScale):
    """The Gaussian with mean `loc` and standard deviation `scale`."""

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        noise = randn(self._extended_shape(sample_shape), dtype=self.loc.dtype)
        return self.loc + noise * self.scale

    def log_prob(self, value: Tensor) -> Tensor:
        return -0.5 * self._standardized(value) ** 2 - self.scale.log() - _LOG_ROOT_TAU

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a draw below `value`."""
        return (1 + (self._standardized(value) / math.sqrt(2)).erf()) / 2

    def icdf(self, value: Tensor) -> Tensor:
        """The quantile: the inverse of `cdf`."""
        return self.loc + self.scale * math.sqrt(2) * (2 * value - 1).erfinv()

    def entropy(self) -> Tensor:
        return self.scale.log() + (0.5 + _LOG_ROOT_TAU)

    @property
    def variance(self) -> Tensor:
        return self.scale**2

    @property
    def stddev(self) -> Tensor:
        return self.scale


class LogNormal(_LocationScale):
    """e to the power of a draw from Normal(loc, scale)."""

    _support = POSITIVE

    @property
    def base_dist(self) -> Normal:
        """The distribution of the logarithm."""
        return Normal(self.loc, self.scale, validate_args=False)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape).exp()

    def log_prob(self, value: Tensor) -> Tensor:
        logarithm = self._outcome(value).log()
        return self.base_dist.log_prob(logarithm) - logarithm

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + self.loc

    @property
    def mean(self) -> Tensor:
        return (self.loc + self.scale**2 / 2).exp()

    @property
    def mode(self) -> Tensor:
        return (self.loc - self.scale**2).exp()

    @property
    def variance(self) -> Tensor:
        return (self.scale**2).expm1() * self.mean**2


class Laplace(_LocationScale):
    """The density e^(−|x − loc| / scale) / (2·scale)."""

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        uniform = rand(self._extended_shape(sample_shape), dtype=self.loc.dtype)
        return self.icdf(uniform.clamp(min=finfo(uniform.dtype).eps / 2))

    def log_prob(self, value: Tensor) -> Tensor:
        return -self._standardized(value).abs() - (2 * self.scale).log()

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a draw below `value`."""
        distance = self._standardized(value)
        return 0.5 - 0.5 * distance.sign() * (-distance.abs()).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        """The quantile: the inverse of `cdf`."""
        side = 2 * value - 1
        return self.loc - self.scale * side.sign() * (-side.abs()).log1p()

    def entropy(self) -> Tensor:
        return 1 + (2 * self.scale).log()

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale**2


class Gumbel(_LocationScale):
    """The distribution of maxima: loc − scale·log(−log u) for a uniform u."""

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        uniform = rand(self._extended_shape(sample_shape), dtype=self.loc.dtype)
        return self.loc - self.scale * (-uniform.clamp(min=finfo(uniform.dtype).tiny).log()).log()

    def log_prob(self, value: Tensor) -> Tensor:
        distance = self._standardized(value)
        return -distance - (-distance).exp() - self.scale.log()

    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + np.euler_gamma)

    @property
    def mean(self) -> Tensor:
        return self.loc + self.scale * np.euler_gamma

    @property
    def variance(self) -> Tensor:
        return (math.pi * self.scale) ** 2 / 6


class Uniform(Distribution):
    """An even density on [low, high)."""

    has_rsample = True
    _domains = {"low": REAL, "high": REAL}
    _support = Domain("from low to high", lambda x, low, high: (low <= x) & (x <= high))

    def __init__(self, low: Any, high: Any, validate_args: bool | None = None) -> None:
        self.low, self.high = broadcast_all(low, high)
        super().__init__(self.low.shape, (), validate_args)
        self._require(Domain("below high", lambda a, b: a < b), "low", self.low, self.high)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.icdf(rand(self._extended_shape(sample_shape), dtype=self.low.dtype))

    def log_prob(self, value: Tensor) -> Tensor:
        inside = (self.low <= self._outcome(value, self.low, self.high)) & (self.high > value)
        return inside.to(self.low.dtype).log() - self.entropy()

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a draw below `value`."""
        above = self._outcome(value, self.low, self.high) - self.low
        return (above / (self.high - self.low)).clamp(0, 1)

    def icdf(self, value: Tensor) -> Tensor:
        """The quantile: the inverse of `cdf`."""
        return self.low + value * (self.high - self.low)

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low) ** 2 / 12


class Exponential(Distribution):
    """The density rate·e^(−rate·x)."""

    has_rsample = True
    _domains, _support = {"rate": POSITIVE}, NONNEGATIVE

    def __init__(self, rate: Any, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast_all(rate)
        super().__init__(self.rate.shape, (), validate_args)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.icdf(rand(self._extended_shape(sample_shape), dtype=self.rate.dtype))

    def log_prob(self, value: Tensor) -> Tensor:
        return self.rate.log() - self.rate * self._outcome(value)

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a draw below `value`."""
        return -(-self.rate * self._outcome(value)).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        """The quantile: the inverse of `cdf`."""
        return -(-value).log1p() / self.rate

    def entropy(self) -> Tensor:
        return 1 - self.rate.log()

    @property
    def mean(self) -> Tensor:
        return 1 / self.rate

    @property
    def variance(self) -> Tensor:
        return 1 / self.rate**2
