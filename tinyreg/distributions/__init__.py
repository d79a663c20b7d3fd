"""Probability distributions, with differentiable densities and, where possible, draws."""

from tinyreg import _absent
from tinyreg.distributions.classes import Categorical, OneHotCategorical
from tinyreg.distributions.continuous import (
    Exponential,
    Gumbel,
    Laplace,
    LogNormal,
    Normal,
    Uniform,
)
from tinyreg.distributions.discrete import Bernoulli, Binomial, Poisson, RelaxedBernoulli
from tinyreg.distributions.distribution import Distribution, Independent
from tinyreg.distributions.gammas import Beta, Dirichlet, Gamma
from tinyreg.distributions.kl import kl_divergence, register_kl
from tinyreg.distributions.mixtures import MixtureSameFamily, StudentT
from tinyreg.distributions.multivariate import MultivariateNormal

_absent.explain(__name__, file_per_class=True)
