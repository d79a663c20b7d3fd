"""Manhattan distances between the rows of two batches of matrices."""

from tinyreg.jit.compiler import Array, Out, kernel
from tinyreg.jit.scalars import add_in_any_order, like


@kernel
def distances(a: Array, b: Array, out: Out) -> None:
    for n in range(len(out)):
        for i in range(a.shape[1]):
            for j in range(b.shape[1]):
                total = like(out, 0)
                for k in range(a.shape[2]):
                    total = add_in_any_order(total, abs(a[n, i, k] - b[n, j, k]))
                out[n, i, j] = total


@kernel
def add_slope(g: Array, a: Array, b: Array, out: Out) -> None:
    """Add the gradient of `a` to `out`."""
    zero = like(out, 0)
    for n in range(len(out)):
        for i in range(a.shape[1]):
            for j in range(b.shape[1]):
                pull = g[n, i, j]
                for k in range(a.shape[2]):
                    gap = a[n, i, k] - b[n, j, k]
                    out[n, i, k] += pull if gap > zero else -pull if gap < zero else zero
