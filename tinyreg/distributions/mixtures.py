"""Distributions that mix others."""

import math
from typing import Any, Self

from tinyreg._tensor import Tensor
from tinyreg.distributions.classes import Categorical
from tinyreg.distributions.continuous import Normal
from tinyreg.distributions.distribution import POSITIVE, REAL, Distribution, Shape, broadcast_all
from tinyreg.distributions.gammas import Gamma


class MixtureSameFamily(Distribution):
    """Draws from one of the components, which lie along their last batch dimension."""

    def __init__(
        self,
        mixture_distribution: Categorical,
        component_distribution: Distribution,
        validate_args: bool | None = None,
    ) -> None:
        self.mixture_distribution = mixture_distribution
        self.component_distribution = parts = component_distribution
        if parts.batch_shape[-1:] != (shares := mixture_distribution.probs.shape[-1:]):
            raise ValueError(f"the batch shape {parts.batch_shape} must end in {shares[0]} parts")
        super().__init__(parts.batch_shape[:-1], parts.event_shape, validate_args)
        self._dim = -1 - len(self.event_shape)

    def _per_part(self, values: Tensor) -> Tensor:
        return values.reshape(*values.shape, *[1] * len(self.event_shape))

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        chosen = self.mixture_distribution.expand(self.batch_shape).sample(sample_shape)
        draws = self.component_distribution.sample(sample_shape)
        return draws.take_along_dim(self._per_part(chosen[..., None]), self._dim).squeeze(self._dim)

    def log_prob(self, value: Tensor) -> Tensor:
        parts = self.component_distribution.log_prob(value.unsqueeze(self._dim))
        return (parts + self.mixture_distribution.logits).logsumexp(-1)

    def expand(self, batch_shape: Shape) -> Self:
        parts = self.component_distribution
        wide = parts.expand((*batch_shape, parts.batch_shape[-1]))
        return type(self)(self.mixture_distribution.expand(batch_shape), wide, self._validate_args)

    def _average(self, values: Tensor) -> Tensor:
        return (self._per_part(self.mixture_distribution.probs) * values).sum(self._dim)

    @property
    def mean(self) -> Tensor:
        return self._average(self.component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        parts = self.component_distribution
        return self._average(parts.variance + (parts.mean - self.mean.unsqueeze(self._dim)) ** 2)


class StudentT(Distribution):
    """A normal whose precision is a gamma draw. Fewer degrees of freedom give heavier tails."""

    has_rsample = True
    _domains = {"df": POSITIVE, "loc": REAL, "scale": POSITIVE}

    def __init__(
        self, df: Any, loc: Any = 0.0, scale: Any = 1.0, validate_args: bool | None = None
    ) -> None:
        self.df, self.loc, self.scale = broadcast_all(df, loc, scale)
        super().__init__(self.df.shape, (), validate_args)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        precision = Gamma(self.df / 2, self.df / 2, False).rsample(sample_shape)
        return Normal(self.loc, self.scale * precision.rsqrt(), False).rsample()

    def log_prob(self, value: Tensor) -> Tensor:
        half, distance = (self.df + 1) / 2, (self._outcome(value) - self.loc) / self.scale
        peak = half.lgamma() - (self.df / 2).lgamma() - (self.df * math.pi).log() / 2
        return peak - self.scale.log() - half * (distance**2 / self.df).log1p()

    @property
    def mean(self) -> Tensor:
        return self.loc.where(self.df > 1, math.nan)

    @property
    def variance(self) -> Tensor:
        finite = self.scale**2 * self.df / (self.df - 2).where(self.df > 2, 1)
        return finite.where(self.df > 2, math.inf).where(self.df > 1, math.nan)
