"""The models of own_models.py in JAX. Run this file to check that they compute the same.

A twin takes the parameters by name, a batch, and a random key, which is None in evaluation.
"""

import jax
import jax.numpy as jnp
import numpy as np
import own_models
from jax_scan import dropout


def weights_of(model):
    """Matrices are transposed, into the layout that is usual in JAX."""
    arrays = {name: p.detach().numpy() for name, p in model.named_parameters()}
    return {name: array.T.copy() if array.ndim == 2 else array for name, array in arrays.items()}


def linear(p, name, x):
    return x @ p[f"{name}.weight"] + p[f"{name}.bias"]


def layer_norm(p, name, x):
    return jax.nn.standardize(x, epsilon=1e-5) * p[f"{name}.weight"] + p[f"{name}.bias"]


def tiny(p, x, key):
    return linear(p, "out", jnp.tanh(linear(p, "fc2", jnp.tanh(linear(p, "fc1", x)))))


def perceptron(p, x, key):
    x = x.reshape(len(x), -1)
    for i in range(2):
        x = dropout(jax.nn.relu(linear(p, f"layers.{i}", x)), 0.25, key, i)
    return linear(p, "layers.2", x)


def gated(p, x, key):
    x = linear(p, "stem", x)
    for block in ("blocks.0", "blocks.1"):
        h = p[f"{block}.gain"] * x * jax.lax.rsqrt((x**2).mean(-1, keepdims=True) + 1e-6)
        h = jax.nn.silu(linear(p, f"{block}.gate", h)) * linear(p, f"{block}.value", h)
        x = x + linear(p, f"{block}.back", h)
    return linear(p, "head", x)


def bayesian(p, x, key):
    def sample(name, site):
        mu, rho = p[f"{name}_mu"], p[f"{name}_rho"]
        if key is None:
            return mu
        noise = jax.random.normal(jax.random.fold_in(key, site), mu.shape)
        return mu + (own_models.FLOOR + jnp.log1p(jnp.exp(rho))) * noise

    x = jax.nn.relu(x @ sample("hidden.w", 0) + sample("hidden.b", 1))
    return x @ sample("out.w", 2) + sample("out.b", 3)


def experts(p, x, key):
    hidden = [jax.nn.relu(linear(p, f"experts.{i}.0", x)) for i in range(4)]
    answers = jnp.stack([linear(p, f"experts.{i}.2", h) for i, h in enumerate(hidden)], 1)
    return (jax.nn.softmax(linear(p, "router", x))[..., None] * answers).sum(1)


def transformer(p, x, key):
    config = own_models.Config()
    x = linear(p, "embed", x) + p["position"]
    q, k, v = (
        linear(p, f"attention.{name}", x).reshape(*x.shape[:2], config.heads, -1).swapaxes(1, 2)
        for name in ("query", "key", "value")
    )
    scores = q @ k.swapaxes(-1, -2) * k.shape[-1] ** -0.5
    scores = jnp.where(np.tri(config.length, dtype=bool), scores, -jnp.inf)
    mixed = (jax.nn.softmax(scores) @ v).swapaxes(1, 2).reshape(x.shape)
    x = x + dropout(linear(p, "attention.project", mixed), config.dropout, key, 0)
    return linear(p, "head", layer_norm(p, "norm", x).mean(1))


def recurrent(p, sequence, key):
    def cell(h, x):
        both = jnp.concatenate([x, h], 1)
        z = jax.nn.sigmoid(linear(p, "update", both))
        return (1 - z) * h + z * jnp.tanh(linear(p, "candidate", both)), None

    first = jnp.zeros((len(sequence), len(p["update.bias"])))
    return linear(p, "head", jax.lax.scan(cell, first, sequence.swapaxes(0, 1), unroll=True)[0])


TWINS = {
    "tiny perceptron": tiny,
    "perceptron with dropout": perceptron,
    "gated blocks": gated,
    "Bayesian layers": bayesian,
    "mixture of experts": experts,
    "causal attention": transformer,
    "gated recurrence": recurrent,
}

if __name__ == "__main__":
    import tinyreg

    for name, (kind, shape) in own_models.build(tinyreg).items():
        model, x = kind().eval(), tinyreg.randn(shape)
        theirs = jax.jit(TWINS[name])(weights_of(model), x.numpy(), None)
        np.testing.assert_allclose(model(x).detach().numpy(), theirs, atol=1e-5, err_msg=name)
    print("Every twin agrees.")
