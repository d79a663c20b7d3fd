"""The fully connected layer."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from tinyreg.autograd.op import op
from tinyreg.ops.base.dtypes import require_tensor
from tinyreg.ops.matrix.products import _dense, _mm, _product, _sum_rows, matmul
from tinyreg.ops.matrix.sparse import SparseTensor
from tinyreg.ops.shape.views import _reshape

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor


_linear = op(
    lambda x, weight, bias: _product(x, weight.T, bias),
    lambda g, weight: _mm(_dense(g), weight),
    lambda g, x: _mm(_dense(g).T, x),
    lambda g: _sum_rows(g),
    name="addmm",
    native=True,
)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input @ weight.T + bias, over the last dimension."""
    is_dense = type(input) is not SparseTensor
    if is_dense and require_tensor(input)._array.ndim == 2 == weight._array.ndim:
        return _linear(input, weight, bias)
    shape = input._array.shape if is_dense else ()
    if weight._array.ndim != 2 or not shape:
        return matmul(input, weight.t()) if bias is None else matmul(input, weight.t()) + bias
    rows = _reshape(input, (math.prod(shape[:-1]), shape[-1]))
    return _reshape(_linear(rows, weight, bias), (*shape[:-1], len(weight._array)))
