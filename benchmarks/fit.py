"""`fit`, beside the same run inside one jitted JAX scan.

tinyreg's time is that of a whole call, with its checks and its recording. JAX's leaves its
compilation out, and counts the better of two random generators. "Pinned" confines its process
to one core, which spares small networks the hand-over between its threads.
"""

import os
from itertools import pairwise

import harness
import numpy as np
from networks import DECAY, RATE, SMALL, WIDE

GROUPS = {
    "small": SMALL,
    "wide": WIDE,
    "eager": [w._replace(own_class=True) for w in SMALL[1:3]],
    "promised": [w._replace(own_class=True, capture=True) for w in SMALL[1:3]],
}


def epochs_of(workload):
    return 10 if workload in WIDE else 200


def tinyreg_run(workload):
    import tinyreg

    model, optimizer = workload.build(tinyreg)
    options = {"loss": tinyreg.nn.CrossEntropyLoss(), "optimizer": optimizer, "progress": False}
    options |= {"epochs": epochs_of(workload), "batch_size": workload.batch}
    data = workload.data()
    return lambda: tinyreg.fit(model, data, capture=workload.capture, **options)


def jax_run(workload, generator):
    import jax
    import jax.numpy as jnp
    import optax

    optimizer = optax.adamw(RATE, weight_decay=DECAY)
    if workload.optimizer == "SGD":
        optimizer = optax.chain(optax.add_decayed_weights(DECAY), optax.sgd(RATE))
    x, y = map(jnp.asarray, workload.data())
    random, keep = np.random.default_rng(0), 1 - workload.dropout
    weights = [
        (jnp.float32(random.uniform(-1, 1, (m, n)) / m**0.5), jnp.zeros(n))
        for m, n in pairwise(workload.widths)
    ]

    def loss(weights, h, labels, key):
        for layer, (w, b) in enumerate(weights[:-1]):
            h = jax.nn.relu(h @ w + b)
            if workload.dropout:
                kept = jax.random.bernoulli(jax.random.fold_in(key, layer), keep, h.shape)
                h = jnp.where(kept, h / keep, 0)
        logits = h @ weights[-1][0] + weights[-1][1]
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    def step(carry, batch):
        (weights, state), (rows, key) = carry, batch
        value, grads = jax.value_and_grad(loss)(weights, x[rows], y[rows], key)
        updates, state = optimizer.update(grads, state, weights)
        return (optax.apply_updates(weights, updates), state), value

    @jax.jit
    def train(weights, rows, key):
        batches = (rows, jax.random.split(key, len(rows)))
        return jax.lax.scan(step, (weights, optimizer.init(weights)), batches)

    # Shuffling is done beforehand, in JAX's favour.
    orders = [random.permutation(len(x)) for _ in range(epochs_of(workload))]
    rows, key = (
        jnp.asarray(np.reshape(orders, (-1, workload.batch))),
        jax.random.key(0, impl=generator),
    )
    return lambda: jax.block_until_ready(train(weights, rows, key))


def measure(contestant, workload):
    name, *settings = contestant.split(":")
    if settings[1:] == ["1"] and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    run = tinyreg_run(workload) if name == "tinyreg" else jax_run(workload, settings[0])
    return harness.best_time(run, seconds=0.05, rounds=3) / (epochs_of(workload) * workload.batches)


if __name__ == "__main__":
    workloads = {f"{group}: {w}": w for group, members in GROUPS.items() for w in members}
    peers = {
        label: [f"jax:{generator}:{cores}" for generator in ("threefry2x32", "unsafe_rbg")]
        for label, cores in (("JAX", "all"), ("JAX pinned", "1"))
    }
    harness.main(measure, workloads, peers)
