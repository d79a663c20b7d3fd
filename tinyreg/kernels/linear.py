"""Small linear layers in few calls."""

from tinyreg.kernels.compiler import Out, Strided, helper, kernel
from tinyreg.kernels.products import matmul, sum_rows
from tinyreg.kernels.scalar import like

_matmul, _sum_rows = helper(matmul.py_func), helper(sum_rows.py_func)


@kernel
def linear_gradients(
    g: Strided, x: Strided, weight: Strided, of_x: Out, of_weight: Out, of_bias: Out
) -> None:
    """An empty `of_x` is skipped."""
    for turn in range(2 if of_x.size else 1):  # as a loop, the product is compiled only once
        left, right, out = (g, weight, of_x) if turn else (g.T, x, of_weight)
        _matmul(0, 1, left, right, of_bias[:0], out)
    _sum_rows(g, of_bias)


@kernel
def rectify(x: Out) -> None:
    """ReLU in place. The usual kernel would not vectorize, as its result overlaps its input."""
    zero = like(x, 0)
    for i in range(x.size):
        x.flat[i] = zero if x.flat[i] <= zero else x.flat[i]
