"""Matrix products."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from tinyreg import tape
from tinyreg.autograd.op import op
from tinyreg.kernels import products
from tinyreg.ops.dtypes import require_tensor
from tinyreg.ops.shapes import _expand

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = ["matmul"]

_NO_BIAS = {np.dtype(kind): np.empty(0, kind) for kind in (np.float32, np.float64)}


def _product(a: np.ndarray, b: np.ndarray, bias: np.ndarray | None) -> np.ndarray:
    """a @ b + bias for two matrices. Every operand is checked, as the kernel trusts them."""
    (height, depth), (inner, width), kind = a.shape, b.shape, a.dtype
    if depth != inner:
        raise RuntimeError(
            f"shapes {a.shape} and {b.shape} cannot be multiplied: "
            f"the input has {depth} features where {inner} are expected"
        )
    if b.dtype != kind or (bias is not None and bias.dtype != kind):
        other = b.dtype if b.dtype != kind or bias is None else bias.dtype
        raise RuntimeError(
            f"cannot multiply {kind} by {other}: convert one with .float() or .double()"
        )
    if bias is None:
        bias = _NO_BIAS.get(kind)
        if bias is None:
            return tape.call_python(np.matmul, a, b)
    elif bias.shape != (width,):
        raise RuntimeError(f"a bias of shape {bias.shape} does not fit {width} output features")
    out = tape.empty((height, width), kind)
    tape.run_in_parts(products.matmul, height * depth * width, a, b, bias, out)
    return out


def _sum_rows_forward(matrix: np.ndarray) -> np.ndarray:
    out = tape.empty(matrix.shape[1:], matrix.dtype)
    tape.run(products.sum_rows, matrix, out)
    return out


_mm = op(
    lambda a, b: _product(a, b, None),
    lambda g, b: _mm(g, b.T),
    lambda g, a: _mm(a.T, g),
    name="mm",
    native=True,
)
_sum_rows = op(_sum_rows_forward, lambda g, shape: _expand(g, shape), native=True)
_linear = op(
    lambda x, weight, bias: _product(x, weight.T, bias),
    lambda g, weight: _mm(g, weight),
    lambda g, x: _mm(g.T, x),
    lambda g: _sum_rows(g),
    name="addmm",
    native=True,
)


def matmul(input: Tensor, other: Tensor) -> Tensor:
    """The matrix product."""
    return _mm(require_tensor(input), require_tensor(other))


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input @ weight.T + bias, over the last dimension."""
    shape = require_tensor(input)._array.shape
    if weight._array.ndim != 2 or not shape:
        return matmul(input, weight.t()) if bias is None else matmul(input, weight.t()) + bias
    if len(shape) == 2:
        return _linear(input, weight, bias)
    rows = input.reshape(int(np.prod(shape[:-1])), shape[-1])
    return _linear(rows, weight, bias).reshape(*shape[:-1], len(weight))
