"""Small linear layers in few calls."""

from tinyreg.jit.calling import call_kernel
from tinyreg.jit.compiler import Out, Strided, helper, kernel
from tinyreg.jit.scalars import like
from tinyreg.kernels.matmul.products import sum_rows

_sum_rows = helper(sum_rows.py_func)


@kernel
def linear_gradients(
    matmul: int, g: Strided, x: Strided, weight: Strided, of_x: Out, of_weight: Out, of_bias: Out
) -> None:
    """The gradients of a linear layer's input, weight and bias, in one call.

    `matmul` is the address of the `matmul` kernel for this dtype. An empty `of_x` is skipped.
    """
    call_kernel(matmul, (0, 1, g.T, x, of_bias[:0], of_weight))
    if of_x.size:
        call_kernel(matmul, (0, 1, g, weight, of_bias[:0], of_x))
    _sum_rows(g, of_bias)


@kernel
def rectify(x: Out) -> None:
    """ReLU in place. The usual kernel would not vectorize, as its result overlaps its input."""
    zero = like(x, 0)
    for i in range(x.size):
        x.flat[i] = zero if x.flat[i] <= zero else x.flat[i]
