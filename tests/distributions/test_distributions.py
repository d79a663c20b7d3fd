import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import special, stats

import tinyreg
from tests.table.distributions import FAMILIES
from tinyreg import distributions as D
from tinyreg import tape
from tinyreg.kernels.tensor import gamma_draws
from tinyreg.ops.random.drawing import draw


def build(name, T):
    a, b = T.tensor([[0.5, 2.0], [1.5, 0.7]]).double(), T.tensor([0.25, 0.75]).double()
    return FAMILIES[name][0](T.distributions, a, b)


def both(compute):
    assert_allclose(compute(tinyreg).detach().numpy(), compute(torch).detach().numpy(), 1e-6, 1e-7)


@pytest.mark.parametrize("name", FAMILIES)
def test_shapes_and_moments(name):
    ours, theirs = (build(name, T) for T in (tinyreg, torch))
    assert (ours.event_shape, ours.has_rsample) == (theirs.event_shape, theirs.has_rsample)
    wide = ours.expand((3, *theirs.batch_shape))
    assert wide.log_prob(wide.sample((4,))).shape == (4, 3, *theirs.batch_shape)
    draws = ours.sample((20_000,)).numpy()
    if name.startswith("Categorical"):
        assert_allclose(draws.mean(0), theirs.probs[..., 1], atol=0.015)
        return
    assert np.all(abs(draws.mean(0) - theirs.mean.numpy()) < 0.03 * theirs.stddev.numpy())
    for moment in ("mean", "variance", "stddev"):
        assert_allclose(getattr(ours, moment).numpy(), getattr(theirs, moment).numpy())


@pytest.mark.parametrize(
    ("ours", "law"),
    [
        (D.Normal(1, 2), stats.norm(1, 2)),
        (D.LogNormal(0, 0.5), stats.lognorm(0.5)),
        (D.Laplace(1, 2), stats.laplace(1, 2)),
        (D.Uniform(1, 4), stats.uniform(1, 3)),
        (D.Exponential(2), stats.expon(0, 0.5)),
        *[(D.Gamma(a, 2), stats.gamma(a, 0, 0.5)) for a in (0.1, 0.99, 1, 7, 1e4)],
        *[(D.Beta(a, b), stats.beta(a, b)) for a, b in ((0.4, 0.4), (2, 5))],
    ],
    ids=lambda value: type(value).__name__,
)
def test_draws_follow_their_law(ours, law):
    draws = ours.sample((20_000,))
    assert stats.kstest(draws.numpy(), law.cdf).pvalue > 1e-3
    if hasattr(ours, "cdf"):
        assert_allclose(ours.cdf(draws).numpy(), law.cdf(draws.numpy()), atol=1e-6)
        assert_allclose(ours.icdf(tinyreg.tensor([0.1, 0.7])).numpy(), law.ppf([0.1, 0.7]), 1e-5)


def test_the_beta_kernel():
    draws = draw(gamma_draws.beta, (20_000,), np.float64, None, 0.4, 2.0)
    assert stats.kstest(draws.numpy(), stats.beta(0.4, 2).cdf).pvalue > 1e-3


def test_a_tiny_concentration_gives_either_end_and_a_finite_density():
    beta = D.Beta(1e-4, 3e-4)
    draws = beta.sample((20_000,))
    assert (draws > 0.999).float().mean().item() == pytest.approx(0.25, abs=0.01)
    assert (draws < 0.001).float().mean().item() == pytest.approx(0.75, abs=0.01)
    assert np.isfinite(beta.log_prob(draws).numpy()).all()


@pytest.mark.parametrize("a", [0.05, 0.7, 3.0, 500.0])
def test_a_gamma_draws_gradient_keeps_its_quantile(a):
    concentration = tinyreg.full((200,), a, dtype=tinyreg.float64, requires_grad=True)
    draws = D.Gamma(concentration, 1).rsample()
    draws.sum().backward()
    quantiles, h = special.gammainc(a, draws.detach().numpy()), 1e-6 * a
    slope = (special.gammaincinv(a + h, quantiles) - special.gammaincinv(a - h, quantiles)) / (
        2 * h
    )
    assert_allclose(concentration.grad.numpy(), slope, rtol=1e-5)


def test_a_beta_draws_gradient_is_unbiased():
    a = tinyreg.tensor(2.0, requires_grad=True)
    D.Beta(a, 3).rsample((20_000,)).mean().backward()
    assert a.grad.item() == pytest.approx(3 / 25, rel=0.02)


@pytest.mark.parametrize("name", ["Uniform", "Laplace", "Exponential", "Gamma", "Beta"])
def test_divergences_from_a_normal(name):
    p, q = build(name, tinyreg), D.Normal(1, 5)
    draws = p.sample((50_000,))
    estimate = (p.log_prob(draws) - q.log_prob(draws)).mean(0)
    assert_allclose(D.kl_divergence(p, q).numpy(), estimate.numpy(), rtol=0.05)


@pytest.mark.parametrize("name", ["Gamma", "Beta", "Dirichlet"])
def test_small_concentrations(name):
    def divergence(T):
        other = FAMILIES[name][0](T.distributions, *T.full((2, 2), 0.3).double())
        return T.distributions.kl_divergence(build(name, T), other)

    both(divergence)
    both(lambda T: build(name, T).log_prob(T.tensor([0.125, 0.875]).double()))


def test_correlated_draws():
    covariance = tinyreg.tensor([[2.0, -0.9], [-0.9, 1.0]])
    draws = D.MultivariateNormal(tinyreg.zeros(2), covariance).sample((20_000,))
    assert_allclose(np.cov(draws.numpy().T), covariance.numpy(), rtol=0.05)


def test_a_mixture_expands_and_a_class_that_cannot_says_so():
    parts = D.Normal(tinyreg.tensor([-9.0, 9]), 1)
    wide = D.MixtureSameFamily(D.Categorical(tinyreg.ones(2)), parts).expand((3,))
    assert (wide.sample((4,)).shape, wide.mean.shape) == ((4, 3), (3,))
    with pytest.raises(NotImplementedError, match="expand"):
        D.Distribution().expand((3,))


def test_the_variance_of_heavy_tails():
    both(lambda T: T.distributions.StudentT(T.tensor([0.5, 1, 1.5, 2, 5]), 0, 3).variance)


def test_a_normal_against_a_laplace():
    both(lambda T: T.distributions.kl_divergence(build("Normal", T), T.distributions.Laplace(0, 2)))


@pytest.mark.parametrize("form", ["probs", "logits"])
def test_impossible_classes(form):
    def make(T, *probs):
        probs = T.tensor(probs)
        return T.distributions.Categorical(**{form: probs if form == "probs" else probs.log()})

    both(lambda T: make(T, 0.5, 0.0, 0.5).entropy())
    both(lambda T: make(T, 0.5, 0.0, 0.5).log_prob(T.arange(3)))
    both(lambda T: T.distributions.kl_divergence(make(T, 1.0, 0.0), make(T, 0.5, 0.5)))
    both(lambda T: T.distributions.kl_divergence(make(T, 0.5, 0.5), make(T, 1.0, 0.0)))
    assert 1 not in make(tinyreg, 0.5, 0.0, 0.5).sample((500,)).tolist()


def test_extreme_bernoullis():
    both(lambda T: T.distributions.Bernoulli(logits=T.tensor([-200.0, 200.0])).log_prob(T.ones(2)))
    both(lambda T: T.distributions.Bernoulli(T.tensor([0.0, 1.0])).log_prob(T.ones(2)))
    logits = tinyreg.zeros(1, requires_grad=True)
    D.Bernoulli(logits=logits).log_prob(tinyreg.ones(1)).backward()
    assert logits.grad.item() == 0.5


def test_a_parameter_first_read_under_no_grad_keeps_its_gradient():
    p = D.Categorical(logits=tinyreg.zeros(2, requires_grad=True))
    with tinyreg.no_grad():
        p.sample()
    assert p.probs.requires_grad


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: D.Normal(0, 0),
        lambda: D.Normal(np.nan, 1),
        lambda: D.Normal([0], [1]),
        lambda: D.Normal(0, 1).log_prob(0.5),
        lambda: D.Normal(tinyreg.zeros(2), 1).log_prob(tinyreg.zeros(3)),
        lambda: D.Uniform(1, 1),
        lambda: D.Uniform(0, tinyreg.ones(2)).log_prob(tinyreg.tensor(2.0)),
        lambda: D.Beta(0, 1),
        lambda: D.Bernoulli(1.5),
        lambda: D.Bernoulli(0.5, 0.5),
        lambda: D.Bernoulli(0.5).log_prob(tinyreg.tensor(0.3)),
        lambda: D.Categorical(tinyreg.tensor([2.0, -1.0])),
        lambda: D.Categorical(tinyreg.ones(2)).log_prob(tinyreg.tensor(2)),
        lambda: D.MultivariateNormal(tinyreg.zeros(2), tinyreg.ones(2, 2) - 2),
        lambda: D.MultivariateNormal(tinyreg.zeros(2), tinyreg.ones(2, 2).tril()),
        lambda: D.MultivariateNormal(tinyreg.zeros(2), tinyreg.eye(3)),
        lambda: D.Independent(D.Normal(0, 1), 1),
    ],
)
def test_misuse_is_refused(misuse):
    with pytest.raises(ValueError):
        misuse()


def test_validation_survives_a_replay_and_can_be_switched_off():
    scale = tinyreg.ones(2)
    recorded = tape.record(lambda: D.Normal(scale, scale), strict=True)
    scale[1] = -1
    with pytest.raises(ValueError, match=r"scale of Normal must be above 0.*-1"):
        recorded.play()
    assert np.isnan(D.Gamma(scale, 1, validate_args=False).sample().numpy()[1])
