"""Gamma, and the distributions of normalized gamma draws."""

from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.op import op
from tinyreg.distributions.distribution import (
    NONNEGATIVE,
    POSITIVE,
    SIMPLEX,
    UNIT,
    Distribution,
    Shape,
    broadcast_all,
)
from tinyreg.kernels.tensor import gamma_draws
from tinyreg.ops.base.queries import finfo
from tinyreg.ops.random.streams import state_of
from tinyreg.ops.shape.joining import stack
from tinyreg.ops.shape.views import widened


def _draw_logs(concentration: np.ndarray) -> np.ndarray:
    out = tape.empty(concentration.shape, concentration.dtype)
    tape.run(
        gamma_draws.log_gamma, state_of(None), tape.reshape(concentration, (-1,)), out.reshape(-1)
    )
    return out


def _slope_of_logs(concentration: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """d log x / d concentration at a fixed quantile (Figurnov, Mohamed and Mnih, 2018)."""
    from scipy.special import digamma, gammainc, gammaincc, gammaln

    a, logs = concentration.astype(np.float64), logs.astype(np.float64)
    x, h = np.exp(logs), 1e-5 * np.minimum(a, np.sqrt(a))
    # Differentiate the CDF in the lower tail and its complement in the upper one, because a finite
    # difference of values near 1 would lose its precision.
    lower, upper = (
        gammainc(a - h, x) - gammainc(a + h, x),
        gammaincc(a + h, x) - gammaincc(a - h, x),
    )
    slope = np.where(x < a, lower, upper) / (2 * h * np.exp(a * logs - x - gammaln(a)))
    near_zero = (digamma(a + 1) - logs) / a  # near 0 the CDF is x^a / Γ(a + 1)
    return np.where(logs < -30, near_zero, slope).astype(concentration.dtype)


def _no_second_derivative(g: Any) -> Any:
    raise RuntimeError("a gamma, beta or Dirichlet draw can be differentiated only once")


_slope = op(_slope_of_logs, _no_second_derivative, _no_second_derivative)
_log_draws = op(
    _draw_logs, lambda g, concentration, out: g * _slope(concentration, out), native=True
)


def _clamp_shares(shares: Tensor) -> Tensor:
    """Clamp draws away from 0 and 1, where the density may be infinite."""
    limits = np.finfo(shares._array.dtype)
    return shares.clamp(float(limits.tiny), 1 - float(limits.epsneg))


def log_beta(concentration: Tensor) -> Tensor:
    """The logarithm of a Dirichlet's normalizer."""
    return concentration.lgamma().sum(-1) - concentration.sum(-1).lgamma()


def expected_logs(concentration: Tensor) -> Tensor:
    """The mean logarithm of each share under a Dirichlet."""
    return concentration.digamma() - concentration.sum(-1, keepdim=True).digamma()


class Gamma(Distribution):
    """A density in proportion to x^(concentration − 1)·e^(−rate·x)."""

    has_rsample = True
    _domains, _support = {"concentration": POSITIVE, "rate": POSITIVE}, NONNEGATIVE

    def __init__(self, concentration: Any, rate: Any, validate_args: bool | None = None) -> None:
        self.concentration, self.rate = broadcast_all(concentration, rate)
        super().__init__(self.rate.shape, (), validate_args)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        logs = _log_draws(widened(self.concentration, self._extended_shape(sample_shape)))
        return (logs.exp() / self.rate).clamp(min=finfo(logs.dtype).tiny)

    def log_prob(self, value: Tensor) -> Tensor:
        a, (value, _) = self.concentration, broadcast_all(value, self.rate)
        return (
            a * self.rate.log()
            + (a - 1).xlogy(self._outcome(value))
            - self.rate * value
            - a.lgamma()
        )

    def entropy(self) -> Tensor:
        a = self.concentration
        return a - self.rate.log() + a.lgamma() + (1 - a) * a.digamma()

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def variance(self) -> Tensor:
        return self.concentration / self.rate**2


class Dirichlet(Distribution):
    """Shares that add up to 1 along the last dimension."""

    has_rsample = True
    _domains, _support = {"concentration": POSITIVE}, SIMPLEX

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        (self.concentration,) = broadcast_all(concentration)
        if not (shape := self.concentration.shape):
            raise ValueError("the concentration needs a last dimension that runs over the shares")
        super().__init__(shape[:-1], shape[-1:], validate_args)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        logs = _log_draws(widened(self.concentration, self._extended_shape(sample_shape)))
        return _clamp_shares(logs.softmax(-1))

    def log_prob(self, value: Tensor) -> Tensor:
        a = self.concentration
        return (a - 1).xlogy(self._outcome(value)).sum(-1) - log_beta(a)

    def entropy(self) -> Tensor:
        a = self.concentration
        return log_beta(a) - ((a - 1) * expected_logs(a)).sum(-1)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.concentration.sum(-1, keepdim=True)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.mean) / (self.concentration.sum(-1, keepdim=True) + 1)


class Beta(Distribution):
    """A density in proportion to x^(concentration1 − 1)·(1 − x)^(concentration0 − 1)."""

    has_rsample = True
    _domains, _support = {"concentration1": POSITIVE, "concentration0": POSITIVE}, UNIT

    def __init__(
        self, concentration1: Any, concentration0: Any, validate_args: bool | None = None
    ) -> None:
        self.concentration1, self.concentration0 = broadcast_all(concentration1, concentration0)
        super().__init__(self.concentration1.shape, (), validate_args)

    @property
    def _dirichlet(self) -> Dirichlet:
        return Dirichlet(stack([self.concentration1, self.concentration0], -1), validate_args=False)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        ones, zeros = widened(self.concentration1, shape), widened(self.concentration0, shape)
        return _clamp_shares((_log_draws(ones) - _log_draws(zeros)).sigmoid())

    def log_prob(self, value: Tensor) -> Tensor:
        return self._dirichlet.log_prob(stack([self._outcome(value), 1 - value], -1))

    def entropy(self) -> Tensor:
        return self._dirichlet.entropy()

    @property
    def mean(self) -> Tensor:
        return self._dirichlet.mean[..., 0]

    @property
    def variance(self) -> Tensor:
        return self._dirichlet.variance[..., 0]
