"""The fully connected layer. Small ones spend more time on calls than on arithmetic."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.op import op
from tinyreg.kernels.layers.linear import linear_gradients, rectify
from tinyreg.kernels.matmul import products
from tinyreg.kernels.tensor.pointwise import where_positive
from tinyreg.ops.base.dtypes import require_tensor
from tinyreg.ops.elementwise.pointwise import _relu, _where_positive
from tinyreg.ops.matrix.products import _mm, _product, _sum_rows, matmul
from tinyreg.ops.shape.views import _reshape

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor


@functools.cache
def _matmul_address(kind: np.dtype) -> int:
    matrix = np.empty((0, 0), kind)
    return products.matmul.address((0, 1, matrix, matrix, matrix.ravel(), matrix))


def _gradients(g: Any, x: Any, weight: Any, wanted: Any, out: Any = None) -> Any:
    """The gradients of the input, weight and bias from one kernel, or None if that would not pay.

    `out` is the result of a ReLU that is fused with the layer, if there is one.
    """
    if wanted[1] is None or g.itemsize < 4 or x.size * len(weight) >= tape.WORK_WORTH_SHARING:
        return None
    kind, shape = g.dtype, weight.shape
    of_x = np.empty(x.shape if wanted[0] else (0, 0), kind)
    of_weight, of_bias = np.empty(shape, kind), np.empty(shape[0], kind)
    if out is not None:
        ungated, g = g, np.empty(out.shape, kind)
        where_positive(0, 1, ungated, out, g)
    # No need for `tape.run`: a shortcut gets only bare arrays, so nothing is being recorded.
    linear_gradients(_matmul_address(kind), g, x, weight, of_x, of_weight, of_bias)
    return of_x, of_weight, of_bias


def _rectified(x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None) -> np.ndarray:
    out = _product(x, weight.T, bias)
    rectify(out)  # `linear_relu` keeps this op out of recordings
    return out


_linear = op(
    lambda x, weight, bias: _product(x, weight.T, bias),
    lambda g, weight: _mm(g, weight),
    lambda g, x: _mm(g.T, x),
    lambda g: _sum_rows(g),
    name="addmm",
    native=True,
    shortcut=lambda g, x, weight, wanted: _gradients(g, x, weight, wanted),
)
_linear_relu = op(
    _rectified,
    lambda g, out, weight: _mm(_where_positive(g, out), weight),
    lambda g, out, x: _mm(_where_positive(g, out).T, x),
    lambda g, out: _sum_rows(_where_positive(g, out)),
    name="relu",
    native=True,
    shortcut=_gradients,
)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input @ weight.T + bias, over the last dimension."""
    if require_tensor(input)._array.ndim == 2 == weight._array.ndim:
        return _linear(input, weight, bias)
    shape = input._array.shape
    if weight._array.ndim != 2 or not shape:
        return matmul(input, weight.t()) if bias is None else matmul(input, weight.t()) + bias
    rows = _reshape(input, (math.prod(shape[:-1]), shape[-1]))
    return _reshape(_linear(rows, weight, bias), (*shape[:-1], len(weight._array)))


def linear_relu(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """relu(linear(...)), as one node of the graph where that saves time."""
    x, w = require_tensor(input)._array, weight._array
    if x.ndim == 2 == w.ndim and x.size * len(w) < tape.WORK_WORTH_SHARING and not tape.recorders:
        return _linear_relu(input, weight, bias)
    return _relu(linear(input, weight, bias))
