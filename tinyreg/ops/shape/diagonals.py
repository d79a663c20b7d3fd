"""Diagonals and triangles of matrices."""

from __future__ import annotations

import functools
import operator
from typing import TYPE_CHECKING, Unpack

import numpy as np

from tinyreg import tape
from tinyreg.autograd.op import op
from tinyreg.ops import Op
from tinyreg.ops.base.creation import Options, tensor
from tinyreg.ops.base.dtypes import require_tensor
from tinyreg.ops.elementwise.choices import _where
from tinyreg.ops.index.slicing import _place
from tinyreg.ops.shape.joining import cat
from tinyreg.ops.shape.shapes import axes_of
from tinyreg.ops.shape.stacking import atleast_2d

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = [
    "block_diag",
    "diag",
    "diag_embed",
    "diagonal",
    "trace",
    "tril",
    "tril_indices",
    "triu",
    "triu_indices",
]


def _diagonal_view(x: np.ndarray, where: tuple[int, int, int]) -> np.ndarray:
    view = x.diagonal(*where)
    view.setflags(write=x.flags.writeable)
    return view


def _on_diagonal(
    values: np.ndarray, size: tuple[int, ...], where: tuple[int, int, int]
) -> np.ndarray:
    out = tape.full(size, 0, values.dtype)
    tape.assign(_diagonal_view(out, where), values)
    return out


_diagonal = op(
    _diagonal_view, lambda g, shape, where: _embed(g, shape, where), name="diagonal", view=True
)
_embed: Op = op(_on_diagonal, lambda g, where: _diagonal(g, where), name="diag_embed", native=True)


def _matrices(input: Tensor, name: str) -> Tensor:
    if require_tensor(input)._array.ndim < 2:
        raise RuntimeError(f"{name} needs at least 2 dimensions, not shape {input._array.shape}")
    return input


def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A view of the diagonal of two dimensions, as the last one. An offset above 0 moves it up."""
    return _diagonal(input, (offset, *axes_of((dim1, dim2), require_tensor(input)._array.ndim)))


def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Matrices with the last dimension on their diagonals."""
    *shape, length = require_tensor(input)._array.shape
    axes = axes_of((dim1, dim2), input.ndim + 1)
    for place in sorted(axes):
        shape.insert(place, length + abs(offset))
    return _embed(input, tuple(shape), (offset, *axes))


def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """The matrix with a vector on its diagonal, or a copy of a matrix's diagonal."""
    if require_tensor(input)._array.ndim not in (1, 2):
        raise RuntimeError(f"diag takes a vector or a matrix, not shape {input._array.shape}")
    return diag_embed(input, diagonal) if input.ndim == 1 else input.diagonal(diagonal).clone()


def fill_diagonal_(self: Tensor, fill_value: float) -> Tensor:
    """Set the elements whose indices are all equal."""
    line = _matrices(self, "fill_diagonal_")
    while line.ndim > 1:
        line = diagonal(line)
    line.fill_(fill_value)
    return self


def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    if require_tensor(input)._array.ndim != 2:
        raise RuntimeError(f"trace takes a matrix, not shape {input._array.shape}")
    return diagonal(input).sum()


_lower = functools.lru_cache(16)(functools.partial(np.tri, dtype=bool))
_tril: Op = op(
    lambda x, offset: _where(_lower(*x.shape[-2:], offset), x, 0),
    lambda g, offset: _tril(g, offset),
    name="tril",
    native=True,
)
_triu: Op = op(
    lambda x, offset: _where(_lower(*x.shape[-2:], offset - 1), 0, x),
    lambda g, offset: _triu(g, offset),
    name="triu",
    native=True,
)


def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """A copy with zeros above a diagonal of the last two dimensions."""
    return _tril(_matrices(input, "tril"), operator.index(diagonal))


def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """A copy with zeros below a diagonal of the last two dimensions."""
    return _triu(_matrices(input, "triu"), operator.index(diagonal))


def tril_indices(row: int, col: int, offset: int = 0, **options: Unpack[Options]) -> Tensor:
    """The rows and the columns of the elements that `tril` keeps."""
    return tensor(np.tril_indices(row, offset, col), **options)


def triu_indices(row: int, col: int, offset: int = 0, **options: Unpack[Options]) -> Tensor:
    """The rows and the columns of the elements that `triu` keeps."""
    return tensor(np.triu_indices(row, offset, col), **options)


def block_diag(*tensors: Tensor) -> Tensor:
    """A matrix with these matrices (or rows) along its diagonal."""
    blocks = atleast_2d(tensors)
    if any(block._array.ndim > 2 for block in blocks):
        raise RuntimeError(f"block_diag takes matrices, not {[x._array.shape for x in blocks]}")
    width, rows, left = sum(block._array.shape[1] for block in blocks), [], 0
    for block in blocks:
        columns = slice(left, left := left + block._array.shape[1])
        rows.append(_place(block, (len(block), width), (..., columns)))
    return cat(rows)


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    diag = diag
    diag_embed = diag_embed
    diagonal = diagonal
    fill_diagonal_ = fill_diagonal_
    trace = trace
    tril = tril
    triu = triu
