"""Activations and their gradients."""

from tinyreg.kernels.compiler import Array, Out, kernel
from tinyreg.kernels.scalar import like


@kernel
def relu(x: Array, out: Out) -> None:
    zero = like(out, 0)
    for i in range(out.size):
        out.flat[i] = zero if x.flat[i] <= zero else x.flat[i]  # in this order NaN survives


@kernel
def where_positive(values: Array, gate: Array, out: Out) -> None:
    zero = like(out, 0)
    for i in range(out.size):
        value = values.flat[i]
        out.flat[i] = zero if gate.flat[i] <= zero else value
