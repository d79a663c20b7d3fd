"""Triangular systems of equations."""

from tinyreg.jit.compiler import Array, Out, kernel
from tinyreg.jit.scalars import add_in_any_order, like


@kernel
def substitute(a: Array, b: Array, upper: int, out: Out) -> None:
    """For each matrix of a batch and each of its rows of `b`, the x with a · x = b."""
    size = out.shape[2]
    for n in range(len(out)):
        for step in range(size):
            i = size - 1 - step if upper else step
            start, end = (i + 1, size) if upper else (0, i)
            weights = a[n, i, start:end]
            for row in range(out.shape[1]):
                known, total = out[n, row, start:end], like(out, 0)
                for j in range(step):
                    total = add_in_any_order(total, weights[j] * known[j])
                out[n, row, i] = (b[n, row, i] - total) / a[n, i, i]
