"""Sums over each pair of a matrix's rows i < j, in the order of `pdist`."""

from tinyreg.jit.compiler import Array, Out, kernel
from tinyreg.jit.scalars import add_in_any_order, like


@kernel
def products(a: Array, b: Array, out: Out) -> None:
    """(a[i] − a[j]) · (b[i] − b[j]) for each pair."""
    pair = 0
    for i in range(len(a)):
        for j in range(i + 1, len(a)):
            total = like(out, 0)
            for k in range(a.shape[1]):
                total = add_in_any_order(total, (a[i, k] - a[j, k]) * (b[i, k] - b[j, k]))
            out[pair] = total
            pair += 1


@kernel
def pulls(weights: Array, x: Array, out: Out) -> None:
    """Add weight · (x[i] − x[j]) to out[i] for each pair, and take it from out[j]."""
    pair = 0
    for i in range(len(x)):
        for j in range(i + 1, len(x)):
            weight, own, other = weights[pair], out[i], out[j]
            for k in range(x.shape[1]):
                pull = weight * (x[i, k] - x[j, k])
                own[k] += pull
                other[k] -= pull
            pair += 1
