from tests.table.rows import Row, below, positive, probability, sized

# How to build each from a number that is positive and one that is below 1, and how to make an
# outcome from another of those.
FAMILIES = {
    "Normal": (lambda D, a, b: D.Normal(b, a), lambda x: x),
    "LogNormal": (lambda D, a, b: D.LogNormal(b, a), lambda x: x),
    "Laplace": (lambda D, a, b: D.Laplace(b, a), lambda x: x),
    "Uniform": (lambda D, a, b: D.Uniform(-b, 1 + a), lambda x: x),
    "Exponential": (lambda D, a, b: D.Exponential(a * b), lambda x: x),
    "Gamma": (lambda D, a, b: D.Gamma(a, b), lambda x: x),
    "Beta": (lambda D, a, b: D.Beta(a, b), lambda x: x),
    "Dirichlet": (lambda D, a, b: D.Dirichlet(a + b), lambda x: x.softmax(-1)),
    "Bernoulli": (lambda D, a, b: D.Bernoulli(b * a / (1 + a)), lambda x: (x > 0.5).to(x.dtype)),
    "Bernoulli logits": (
        lambda D, a, b: D.Bernoulli(logits=a - b),
        lambda x: (x > 0.5).to(x.dtype),
    ),
    "Categorical": (lambda D, a, b: D.Categorical(a * b), lambda x: x.argmax(-1)),
    "Categorical logits": (lambda D, a, b: D.Categorical(logits=a - b), lambda x: x.argmax(-1)),
    "OneHotCategorical": (
        lambda D, a, b: D.OneHotCategorical(a * b),
        lambda x: (x.argsort(-1) == 0).to(x.dtype),
    ),
    "MultivariateNormal": (
        lambda D, a, b: D.MultivariateNormal(b, a.diag_embed() + 0.2),
        lambda x: x,
    ),
    "MultivariateNormal precision": (
        lambda D, a, b: D.MultivariateNormal(a, precision_matrix=b.diag_embed() + 0.2),
        lambda x: x,
    ),
    "Independent": (lambda D, a, b: D.Independent(D.Normal(b, a), 1), lambda x: x),
}


def rows_of(name, make, to_outcome):
    def build(D, a, b):
        # PyTorch's trigamma is good to only about 1e-9 for small arguments.
        return make(D, a + 10, b + 10) if name in ("Gamma", "Beta", "Dirichlet") else make(D, a, b)

    def density(T, a, b, x):
        p = build(T.distributions, a, b)
        return p.log_prob(to_outcome(x)), p.entropy()

    def divergence(T, a, b):
        D = T.distributions
        return D.kl_divergence(build(D, a, b), build(D, 2 * a + 0.5, (1 + b) / 2))

    values = (positive, probability)
    return [
        Row(f"{name} density", density, sized("n2", "2", "n2", high=2), values),
        Row(f"{name} divergence", divergence, sized("n2", "2", high=2), values),
    ]


def reparameterized(T, a, b):
    names = ("Normal", "LogNormal", "Laplace", "Uniform", "Exponential")
    return [FAMILIES[name][0](T.distributions, a, b).rsample((2,)) for name in names]


def drawn(T, a, b):
    return [
        build(T.distributions, a + 1.0, (b + 1) / 4).sample((2,)) for build, _ in FAMILIES.values()
    ]


def others(T, a, b):
    D = T.distributions
    gumbel, counts = D.Gumbel(b, a), D.Poisson(a)
    densities = gumbel.log_prob(a), counts.log_prob(T.full_like(a, 2)), D.StudentT(a, b).log_prob(a)
    return *densities, gumbel.entropy(), gumbel.mean, gumbel.variance, counts.variance


def coins(T, a, b):
    counts = T.distributions.Binomial(3, b)
    relaxed = T.distributions.RelaxedBernoulli(a, b)
    return counts.log_prob(T.full_like(a, 2)), counts.mean, counts.variance, relaxed.log_prob(b * b)


def mixture(T, a, b):
    D = T.distributions
    mixed = D.MixtureSameFamily(D.Categorical(a[:, 0]), D.Independent(D.Normal(b, a), 1))
    return mixed.log_prob(b), mixed.mean, mixed.variance


ROWS = [
    Row("Gumbel, Poisson and StudentT", others, sized("N", "N"), (positive, probability)),
    Row("Binomial and RelaxedBernoulli", coins, sized("n", "n"), (positive, probability)),
    Row("MixtureSameFamily", mixture, sized("2n", "2n", high=2), (positive, probability)),
    *(row for name, family in FAMILIES.items() for row in rows_of(name, *family)),
    Row("rsample", reparameterized, sized("N", "N"), (positive, probability), random=True),
    Row("sample", drawn, sized("n2", "2"), (below(3),), random=True),
]
