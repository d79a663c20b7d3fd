"""Dropout in one pass."""

from tinyreg.jit.compiler import Array, Out, helper, kernel
from tinyreg.kernels.tensor.random import dropout_mask

_dropout_mask = helper(dropout_mask.py_func)


@kernel
def dropout(state: Out, rate: Array, x: Array, out: Out, mask: Out) -> None:
    _dropout_mask(state, rate[0], mask)
    for i in range(out.size):
        out.flat[i] = x.flat[i] * mask.flat[i]
