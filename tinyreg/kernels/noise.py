"""Random edits whose strengths may change between replays."""

from tinyreg.kernels.compiler import Array, Out, helper, kernel
from tinyreg.kernels.random import dropout_mask, reserve, unit

_dropout_mask = helper(dropout_mask.py_func)


@kernel
def scheduled_mask(state: Out, rate: Array, out: Out) -> None:
    _dropout_mask(state, rate[0], out)


@kernel
def choose_rows(state: Out, chance: Array, chosen: Array, others: Array, out: Out) -> None:
    """Each row from `chosen` with the given chance, and otherwise from `others`."""
    key = reserve(state, len(out))
    for i in range(len(out)):
        source = chosen if unit(key, i) < chance[0] else others
        for j in range(out.shape[1]):
            out[i, j] = source[i, j]
