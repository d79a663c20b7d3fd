"""Running averages of weights, and a random sample of the inputs."""

from tinyreg.jit.compiler import Array, Out, kernel
from tinyreg.jit.scalars import like
from tinyreg.jit.vectors import advance, pointer
from tinyreg.kernels.tensor.random import below, reserve
from tinyreg.kernels.training.optimizers import blend


@kernel
def count_step(decay: Array, mass: Out) -> None:
    """`mass` is the total weight of the steps so far, of which the newest weighs 1."""
    mass[0] = decay[0] * mass[0] + 1


@kernel
def follow(mass: Array, values: Array, average: Out) -> None:
    share, alone = like(average, 1 / mass[0]), mass[0] == 1
    x, mean = pointer(values), pointer(average)
    for i in range(min(values.size, average.size)):
        mean[i] = x[i] if alone else blend(mean[i], x[i], share)


@kernel
def sample_rows(state: Out, rows: Array, counts: Out, store: Out) -> None:
    """Keep each row offered so far with the same chance: reservoir sampling (Vitter, 1985).

    `counts` holds how many were offered, and how many places are filled.
    """
    key, width = reserve(state, len(rows)), min(rows.shape[1], store.shape[1])
    for i in range(len(rows)):
        place = counts[0] if counts[0] < len(store) else below(key, i, counts[0] + 1)
        counts[0] += 1
        if place < len(store):
            source = advance(pointer(rows), i * rows.shape[1])
            target = advance(pointer(store), place * store.shape[1])
            for j in range(width):
                target[j] = source[j]
            counts[1] = max(counts[1], place + 1)
