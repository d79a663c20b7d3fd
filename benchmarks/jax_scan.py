"""The peer of `fit`: a whole run of training inside one jitted JAX scan.

Its compilation and shuffling are not counted. It gets the faster of two random generators, and
runs both on all cores and pinned to one, which spares small networks a hand-over between threads.
"""

import os

import numpy as np
from networks import DECAY, RATE

CONTESTANTS = [
    f"jax:{generator}:{cores}"
    for generator in ("threefry2x32", "unsafe_rbg")
    for cores in ("all", "pinned")
]


def start(contestant):
    """Import JAX, on the contestant's cores, and return a key of its generator."""
    _, generator, cores = contestant.split(":")
    if cores == "pinned" and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    import jax

    return jax.random.key(0, impl=generator)


def dropout(x, rate, key, site):
    """`site` numbers the draws of a step. Without a key, as in evaluation, nothing is dropped."""
    import jax

    if key is None or not rate:
        return x
    kept = jax.random.bernoulli(jax.random.fold_in(key, site), 1 - rate, x.shape)
    return jax.numpy.where(kept, x / (1 - rate), 0)


def training(contestant, forward, weights, data, batch, epochs, optimizer="AdamW"):
    """A function that trains `forward(weights, x, key)` on cross-entropy."""
    key = start(contestant)
    import jax
    import optax

    rule = optax.adamw(RATE, weight_decay=DECAY)
    if optimizer == "SGD":
        rule = optax.chain(optax.add_decayed_weights(DECAY), optax.sgd(RATE))
    weights, (x, y) = jax.tree.map(jax.numpy.asarray, (weights, data))

    def loss(weights, rows, key):
        logits = forward(weights, x[rows], key)
        return optax.softmax_cross_entropy_with_integer_labels(logits, y[rows]).mean()

    def step(carry, batch):
        weights, state = carry
        value, grads = jax.value_and_grad(loss)(weights, *batch)
        updates, state = rule.update(grads, state, weights)
        return (optax.apply_updates(weights, updates), state), value

    @jax.jit
    def train(weights, rows, key):
        batches = (rows, jax.random.split(key, len(rows)))
        return jax.lax.scan(step, (weights, rule.init(weights)), batches)

    random = np.random.default_rng(0)
    orders = [random.permutation(len(x)) for _ in range(epochs)]
    rows = jax.numpy.asarray(np.reshape(orders, (-1, batch)))
    return lambda: jax.block_until_ready(train(weights, rows, key))
