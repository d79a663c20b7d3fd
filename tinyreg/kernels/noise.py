"""Random edits whose strengths may change between replays."""

from tinyreg.kernels.compiler import Array, Out, kernel
from tinyreg.kernels.random import reserve, unit


@kernel
def choose_rows(state: Out, chance: Array, chosen: Array, others: Array, out: Out) -> None:
    """Each row from `chosen` with the given chance, and otherwise from `others`."""
    key = reserve(state, len(out))
    for i in range(len(out)):
        source = chosen if unit(key, i) < chance[0] else others
        for j in range(out.shape[1]):
            out[i, j] = source[i, j]
