"""Kullback-Leibler divergences in closed form."""

import itertools
import math
from collections.abc import Callable
from typing import Any

from tinyreg._tensor import Tensor
from tinyreg.distributions.classes import Categorical, OneHotCategorical
from tinyreg.distributions.continuous import Exponential, Laplace, LogNormal, Normal, Uniform
from tinyreg.distributions.discrete import Bernoulli
from tinyreg.distributions.distribution import Distribution, Independent
from tinyreg.distributions.gammas import Beta, Dirichlet, Gamma, expected_logs, log_beta
from tinyreg.distributions.multivariate import MultivariateNormal
from tinyreg.ops.elementwise.choices import where

Formula = Callable[[Any, Any], Tensor]
_FORMULAS: dict[tuple[type, type], Formula] = {}


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """KL(p ‖ q), the mean of log p − log q under p, for each member of the batch."""
    for kinds in itertools.product(type(p).__mro__, type(q).__mro__):
        if kinds in _FORMULAS:
            return _FORMULAS[kinds](p, q)
    raise NotImplementedError(
        f"there is no formula for KL({type(p).__name__} ‖ {type(q).__name__}): estimate it as "
        "p.log_prob(x) - q.log_prob(x) on draws from p, or add one with register_kl"
    )


vars(kl_divergence)["_read_in_steps"] = {"formulas": _FORMULAS}  # see `replay.world`


def register_kl(type_p: type, type_q: type) -> Callable[[Formula], Formula]:
    """Decorate a function of p and q to make it the formula for these two classes."""

    def register(formula: Formula) -> Formula:
        _FORMULAS[type_p, type_q] = formula
        return formula

    return register


@register_kl(Normal, Normal)
@register_kl(LogNormal, LogNormal)
def _normals(p: Normal, q: Normal) -> Tensor:
    ratio, distance = p.scale / q.scale, (p.loc - q.loc) / q.scale
    return 0.5 * (ratio**2 + distance**2 - 1) - ratio.log()


@register_kl(MultivariateNormal, MultivariateNormal)
def _multivariate_normals(p: MultivariateNormal, q: MultivariateNormal) -> Tensor:
    return q._squared_lengths(p._root.mT) / 2 - q.log_prob(p.loc) - p.entropy()


@register_kl(Uniform, Normal)
@register_kl(Laplace, Normal)
@register_kl(Exponential, Normal)
@register_kl(Gamma, Normal)
@register_kl(Beta, Normal)
def _to_normal(p: Distribution, q: Normal) -> Tensor:
    return p.variance / (2 * q.variance) - q.log_prob(p.mean) - p.entropy()


@register_kl(Normal, Laplace)
def _normal_to_laplace(p: Normal, q: Laplace) -> Tensor:
    z = (p.loc - q.loc) / (p.scale * math.sqrt(2))
    mean_distance = p.scale * math.sqrt(2) * ((-(z**2)).exp() / math.sqrt(math.pi) + z * z.erf())
    return mean_distance / q.scale + (2 * q.scale).log() - p.entropy()


@register_kl(Laplace, Laplace)
def _laplaces(p: Laplace, q: Laplace) -> Tensor:
    ratio, distance = p.scale / q.scale, (p.loc - q.loc).abs()
    return distance / q.scale + ratio * (-distance / p.scale).exp() - ratio.log() - 1


@register_kl(Uniform, Uniform)
def _uniforms(p: Uniform, q: Uniform) -> Tensor:
    return where((q.low <= p.low) & (p.high <= q.high), q.entropy() - p.entropy(), math.inf)


@register_kl(Exponential, Exponential)
def _exponentials(p: Exponential, q: Exponential) -> Tensor:
    ratio = q.rate / p.rate
    return ratio - ratio.log() - 1


@register_kl(Gamma, Gamma)
def _gammas(p: Gamma, q: Gamma) -> Tensor:
    a, b, ratio = p.concentration, q.concentration, q.rate / p.rate
    return (a - b) * a.digamma() + b.lgamma() - a.lgamma() - b * ratio.log() + a * (ratio - 1)


@register_kl(Dirichlet, Dirichlet)
def _dirichlets(p: Dirichlet, q: Dirichlet) -> Tensor:
    a, b = p.concentration, q.concentration
    return log_beta(b) - log_beta(a) + ((a - b) * expected_logs(a)).sum(-1)


@register_kl(Beta, Beta)
def _betas(p: Beta, q: Beta) -> Tensor:
    return _dirichlets(p._dirichlet, q._dirichlet)


@register_kl(Bernoulli, Bernoulli)
def _bernoullis(p: Bernoulli, q: Bernoulli) -> Tensor:
    missed = ((q.probs == 0) & (p.probs > 0)) | ((q.probs == 1) & (p.probs < 1))
    return where(missed, math.inf, -q._expected_log_prob(p.probs) - p.entropy())


@register_kl(Categorical, Categorical)
@register_kl(OneHotCategorical, OneHotCategorical)
def _categoricals(p: Categorical, q: Categorical) -> Tensor:
    possible = p.probs > 0
    terms = p.probs * where(possible, p.logits - q.logits, 0.0)
    return where(possible & (q.probs == 0), math.inf, terms).sum(-1)


@register_kl(Independent, Independent)
def _independents(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError(f"{p} and {q} have events of different dimensions")
    return p._summed(kl_divergence(p.base_dist, q.base_dist))
