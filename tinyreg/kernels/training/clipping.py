"""Clipping gradients by their joint norm."""

from tinyreg.jit.compiler import Array, Out, kernel
from tinyreg.jit.scalars import add_in_any_order, like


@kernel
def add_squares(values: Array, total: Out) -> None:
    running = 0.0
    for i in range(values.size):
        value = like(running, values[i])
        running = add_in_any_order(running, value * value)
    total[0] += running


@kernel
def shrink(values: Out, norm: Array, limit: float) -> None:
    factor = like(values, limit / (norm[0] + 1e-6))
    if not factor >= 1:  # so that a NaN spreads
        for i in range(values.size):
            values.flat[i] *= factor
