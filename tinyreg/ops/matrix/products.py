"""Matrix products."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.op import op
from tinyreg.kernels.matmul import products
from tinyreg.kernels.tensor import sums
from tinyreg.kernels.tensor.narrow_products import WIDEST_BYTES, narrow_products
from tinyreg.ops import Op
from tinyreg.ops.base.dtypes import operand, require_tensor
from tinyreg.ops.elementwise.arithmetic import scale_first
from tinyreg.ops.elementwise.pointwise import _clone
from tinyreg.ops.matrix.sparse import has_sparse, sparse_product
from tinyreg.ops.shape.shapes import broadcast_shapes
from tinyreg.ops.shape.views import _expand, _reshape, widened

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = ["addmm", "addmv", "baddbmm", "bmm", "dot", "inner", "matmul", "mm", "mv", "outer"]

CONTIGUOUS = False, False  # an `arrangement`
_NO_BIAS = {np.dtype(kind): np.empty(0, kind) for kind in (np.float32, np.float64)}


def _product(a: np.ndarray, b: np.ndarray, bias: np.ndarray | None) -> np.ndarray:
    """a @ b + bias for two matrices. Every operand is checked, as the kernel trusts them."""
    (height, depth), (inner, width), kind = a.shape, b.shape, a.dtype
    if depth != inner:
        raise RuntimeError(
            f"shapes {a.shape} and {b.shape} cannot be multiplied: "
            f"the input has {depth} features where {inner} are expected"
        )
    if b.dtype is not kind and b.dtype != kind:
        raise _dtype_error(kind, b.dtype)
    if bias is None:
        bias = _NO_BIAS.get(kind)
        if bias is None:
            return tape.call_python(np.matmul, a, b)
    elif bias.dtype is not kind and bias.dtype != kind:
        raise _dtype_error(kind, bias.dtype)
    elif bias.ndim != 1 or bias.size != width:
        raise RuntimeError(f"a bias of shape {bias.shape} does not fit {width} output features")
    elif kind.kind != "f":  # the kernel multiplies only floats
        return tape.apply(np.add, _product(a, b, None), bias)
    out = tape.empty((height, width), kind)
    tape.in_parts(products.matmul, height * depth * width)(a, b, bias, out)
    return out


def _rows(x: Any) -> Any:
    """The vectors along the last axis, as the rows of a matrix."""
    return x if x.ndim == 2 else _reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))


def _times_matrix(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _product(_rows(a), b, None).reshape(*a.shape[:-1], b.shape[1])


def _times_vector(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _product(b[None], _rows(a).T, None).reshape(a.shape[:-1])


def arrangement(x: np.ndarray) -> tuple[bool, bool]:
    """Whether a batch's matrices are transposed in memory, and whether its heads lie side by side.

    Heads do when they were cut from the features of one array, as in attention.
    """
    *batch, rows, columns = x.strides
    return 0 < rows < columns, len(batch) == 2 and 0 < batch[1] < max(rows, columns)


def _batched_product(a: np.ndarray, b: np.ndarray, arranged: tuple[bool, bool]) -> Any:
    """a @ b over at most two batch dimensions, which broadcast, in the given `arrangement`.

    Each factor's gradient is arranged like that factor, so undoing its views copies nothing.
    """
    extras, (transposed, side_by_side) = (arrangement(a), arrangement(b)), arranged
    if a.dtype not in _NO_BIAS:
        return tape.call_python(np.matmul, a, b), *extras
    if transposed:
        a, b = b.mT, a.mT
    batch = (
        a.shape[:-2]
        if a.shape[:-2] == b.shape[:-2]
        else broadcast_shapes(a.shape[:-2], b.shape[:-2])
    )
    (height, depth), width = a.shape[-2:], b.shape[-1]
    if side_by_side:
        out = tape.empty((batch[0], height, batch[1], width), a.dtype).swapaxes(1, 2)
    else:
        out = tape.empty((*batch, height, width), a.dtype)
    narrow = width * a.itemsize <= WIDEST_BYTES and depth <= products.DEPTH
    kernel = narrow_products if narrow else products.batched_matmul
    work = 2 * out.size * depth  # such thin products run at half the speed of square ones
    tape.in_parts(kernel, work)(in_four(a), in_four(b), in_four(out))
    return out.mT if transposed else out, *extras


def in_four(x: np.ndarray) -> np.ndarray:
    return x if x.ndim == 4 else x[(None,) * (4 - x.ndim)]


def _sum_rows_forward(matrix: np.ndarray) -> np.ndarray:
    out = tape.empty(matrix.shape[1:], matrix.dtype)
    tape.run(sums.sum_short_columns, matrix[None], 1.0, out)
    return out


def _dense(g: Any) -> Any:
    """A gradient in C order, since the order in which a thin product sums depends on strides.

    Eager mode and a replay may lay a gradient out differently, as NumPy reuses large temporaries.
    """
    return g if getattr(g, "_array", g).flags.c_contiguous else _clone(g)


_mm: Op = op(
    lambda a, b: _product(a, b, None),
    lambda g, b: _mm(_dense(g), b.T),
    lambda g, a: _mm(a.T, _dense(g)),
    name="mm",
    native=True,
)
# In these two, `a` may have any number of dimensions.
_by_matrix: Op = op(
    _times_matrix,
    lambda g, b: _by_matrix(_dense(g), b.T),
    lambda g, a: _mm(_rows(a).T, _rows(_dense(g))),
    name="mm",
    native=True,
)
_by_vector = op(
    _times_vector,
    lambda g, b: g[..., None] * b,
    lambda g, a: g * a if a.ndim == 1 else _by_matrix(_reshape(_dense(g), (-1,)), _rows(a)),
    name="mv",
    native=True,
)
_sum_rows = op(_sum_rows_forward, lambda g, shape: _expand(g, shape), native=True)
_bmm: Op = op(
    _batched_product,
    lambda g, b, like_a: _bmm(g, b.mT, like_a),
    lambda g, a, like_b: _bmm(a.mT, g, like_b),
    name="bmm",
    native=True,
    extras=("like_a", "like_b"),
)


def matmul(input: Tensor, other: Tensor) -> Tensor:
    """The matrix product. Vectors count as a row and a column; leading dimensions broadcast."""
    try:
        left, right = input._array.shape, other._array.shape
    except AttributeError:
        if has_sparse(input, other):
            return sparse_product(input, other)
        return matmul(require_tensor(operand(input)), require_tensor(operand(other)))
    if len(left) == 2 == len(right):
        return _mm(input, other)
    if not left or not right or left[-1] != right[-2 if len(right) > 1 else 0]:
        raise RuntimeError(f"shapes {left} and {right} cannot be multiplied")
    if input._array.dtype != other._array.dtype:
        raise _dtype_error(input._array.dtype, other._array.dtype)
    if len(right) <= 2:
        return (_by_matrix if len(right) == 2 else _by_vector)(input, other)
    if len(left) == 1:
        return _by_vector(other.mT, input)
    batch = left[:-2] if left[:-2] == right[:-2] else broadcast_shapes(left[:-2], right[:-2])
    if len(batch) <= 2:
        return _bmm(input, other, CONTIGUOUS)
    product = _bmm(stacked(input, batch), stacked(other, batch), CONTIGUOUS)
    return _reshape(product, (*batch, left[-2], right[-1]))


def stacked(x: Tensor, batch: tuple[int, ...]) -> Tensor:
    """Matrices broadcast to a batch shape, which is then flattened."""
    shape = x._array.shape
    x = widened(x, (*batch, *shape[-2:]))
    return x if len(batch) == 1 else _reshape(x, (math.prod(batch), *shape[-2:]))


def _dtype_error(a: np.dtype, b: np.dtype) -> RuntimeError:
    return RuntimeError(f"cannot multiply {a} by {b}: convert one with .float() or .double()")


def _of_ranks(name: str, a: Tensor, b: Tensor, *ranks: int) -> tuple[Tensor, Tensor]:
    if (require_tensor(a)._array.ndim, require_tensor(b)._array.ndim) != ranks:
        raise RuntimeError(
            f"{name} needs tensors of {ranks[0]} and {ranks[1]} dimensions, "
            f"not of shapes {a._array.shape} and {b._array.shape}"
        )
    return a, b


def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product of two matrices."""
    if has_sparse(input, mat2) and input.ndim == 2 == mat2.ndim:
        return sparse_product(input, mat2)
    return _mm(*_of_ranks("mm", input, mat2, 2, 2))


def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """The products of two equally long batches of matrices."""
    _of_ranks("bmm", input, mat2, 3, 3)
    if len(input) != len(mat2):
        raise RuntimeError(f"bmm needs equal batches, not of {len(input)} and {len(mat2)} matrices")
    return matmul(input, mat2)


def mv(input: Tensor, vec: Tensor) -> Tensor:
    """The product of a matrix and a vector."""
    return matmul(*_of_ranks("mv", input, vec, 2, 1))


def dot(input: Tensor, tensor: Tensor) -> Tensor:
    """The dot product of two vectors."""
    return matmul(*_of_ranks("dot", input, tensor, 1, 1))


def inner(input: Tensor, other: Tensor) -> Tensor:
    """The dot products of all pairs of vectors along the last dimensions."""
    left, right = require_tensor(input)._array.shape, require_tensor(other)._array.shape
    if not left or not right:
        return input * other
    pairs = matmul(input, _rows(other).T)
    return pairs if len(right) == 2 else _reshape(pairs, left[:-1] + right[:-1])


def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """The matrix of all products of two vectors' elements."""
    return _of_ranks("outer", input, vec2, 1, 1)[0].unsqueeze(1) * vec2


def addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    """beta · input + alpha · mat1 @ mat2."""
    return _blend(input, mm(mat1, mat2), beta, alpha)


def addmv(input: Tensor, mat: Tensor, vec: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """beta · input + alpha · mat @ vec."""
    return _blend(input, mv(mat, vec), beta, alpha)


def baddbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    """beta · input + alpha · batch1 @ batch2."""
    return _blend(input, bmm(batch1, batch2), beta, alpha)


def _blend(input: Tensor, product: Tensor, beta: float, alpha: float) -> Tensor:
    shape, own = product._array.shape, require_tensor(input)._array.shape
    if broadcast_shapes(own, shape) != shape:
        raise RuntimeError(f"shape {own} cannot be added to a product of shape {shape}")
    if product._array.dtype.kind != "f":  # as in PyTorch, the scales take the dtype of the product
        beta, alpha = int(beta), int(alpha)
    scaled = product if alpha == 1 else product * alpha
    return scaled + (input if beta == 1 else input * beta) if beta else scaled


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    addmm = scale_first(addmm, 2, "beta", "alpha")
    addmv = addmv
    baddbmm = baddbmm
    bmm = bmm
    dot = dot
    inner = inner
    matmul = __matmul__ = matmul
    mm = mm
    mv = mv
    outer = ger = outer
