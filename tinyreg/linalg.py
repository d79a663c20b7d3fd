"""Norms, factorizations and solvers for matrices and batches of them, computed by LAPACK."""

from __future__ import annotations

import math
from collections import namedtuple
from typing import TYPE_CHECKING

import numpy as np

from tinyreg import _absent
from tinyreg._arguments import checks_flags
from tinyreg.autograd.graph import wrap
from tinyreg.ops.base import dtypes
from tinyreg.ops.base.creation import eye
from tinyreg.ops.base.dtypes import as_dtype, require_floats, require_tensor
from tinyreg.ops.base.keywords import numpy_keywords
from tinyreg.ops.base.operands import kernel_dtype
from tinyreg.ops.matrix import contractions
from tinyreg.ops.matrix.factorizations import LinAlgError as LinAlgError
from tinyreg.ops.matrix.factorizations import (
    _cholesky,
    _det,
    _inv,
    _solve,
    _substitute,
    lapack,
    log_determinant,
    pseudoinverse,
    symmetric_eigen,
    thin_qr,
    thin_svd,
)
from tinyreg.ops.matrix.factorizations import svdvals as svdvals
from tinyreg.ops.reduce import norms
from tinyreg.ops.reduce.sums import kept
from tinyreg.ops.shape.joining import cat
from tinyreg.ops.shape.shapes import Ints, axes_of
from tinyreg.ops.shape.views import _reshape

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

SVD = namedtuple("SVD", "U S Vh")
TransposedSVD = namedtuple("TransposedSVD", "U S V")
QR = namedtuple("QR", "Q R")
Eigen = namedtuple("Eigen", "eigenvalues eigenvectors")
LogDeterminant = namedtuple("LogDeterminant", "sign logabsdet")
TriangularSolution = namedtuple("TriangularSolution", "solution cloned_coefficient")
LeastSquares = namedtuple("LeastSquares", "solution residuals rank singular_values")


@numpy_keywords
def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: Ints | None = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """(Σ|x|^ord)^(1/ord) over `dim`, or over everything."""
    return norms.norm(x, ord, dim, keepdim, dtype=dtype)


@checks_flags
def matrix_norm(
    input: Tensor,
    ord: float | str = "fro",
    dim: Ints = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """By `ord`: "fro", "nuc", an extreme singular value (±2), column sum (±1) or row sum (±inf)."""
    axes = axes_of(dim, require_tensor(input)._array.ndim)
    if len(axes) != 2 or ord not in ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise RuntimeError(f"there is no matrix norm of order {ord!r} over dimensions {dim}")
    a = as_dtype(input, dtype)
    if isinstance(ord, str):
        return norms.norm(a, ord, axes, keepdim)
    matrices = norms.moved_last(a, axes)
    sizes = svdvals(matrices) if abs(ord) == 2 else matrices.norm(1, -2 if abs(ord) == 1 else -1)
    result = sizes.amax(-1) if ord > 0 else sizes.amin(-1)
    return _reshape(result, kept(a._array.shape, axes)) if keepdim else result


@numpy_keywords
def norm(
    input: Tensor,
    ord: float | str | None = None,
    dim: Ints | None = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """A vector norm over one dimension, or a matrix norm over two. By default √Σ input²."""
    axes = axes_of(dim, input.ndim)
    if ord is None or (len(axes) == 1 and not isinstance(ord, str)):
        return norms.norm(input, ord, dim, keepdim, dtype=dtype)
    return matrix_norm(input, ord, axes, keepdim, dtype=dtype)


@checks_flags
def svd(A: Tensor, full_matrices: bool = True) -> SVD:
    """U, S and Vh with A = U · diag(S) · Vh. What `full_matrices` adds has no gradient."""
    u, s, vh = thin_svd(A)
    if full_matrices and A.shape[-2] != A.shape[-1]:
        u, vh = _completed(u), _completed(vh.mT).mT
    return SVD(u, s, vh)


@checks_flags
def svd_with_v(input: Tensor, some: bool = True) -> TransposedSVD:
    """`tinyreg.svd`, which gives V rather than its transpose."""
    u, s, vh = svd(input, full_matrices=not some)
    return TransposedSVD(u, s, vh.mT)


def _completed(columns: Tensor) -> Tensor:
    """Orthonormal columns, and more of them to make a square."""
    basis = wrap(lapack(np.linalg.qr, columns._array, "complete")[0])
    return cat([columns, basis[..., columns.shape[-1] :]], -1)


def qr(A: Tensor, mode: str = "reduced") -> QR:
    """Q with orthonormal columns and upper triangular R, with A = Q · R."""
    if mode not in ("reduced", "complete", "r"):
        raise RuntimeError(f"mode must be 'reduced', 'complete' or 'r', not {mode!r}")
    q, r = thin_qr(A)
    if mode == "complete":
        q, r = _completed(q), cat([r, A.new_zeros(A[..., r.shape[-2] :, :].shape)], -2)
    return QR(A.new_empty(0) if mode == "r" else q, r)


def eigh(A: Tensor, UPLO: str = "L") -> Eigen:
    """The rising eigenvalues and the eigenvectors of a symmetric matrix, from one triangle."""
    if UPLO not in ("L", "U"):
        raise RuntimeError(f"UPLO must be 'L' or 'U', not {UPLO!r}")
    return Eigen(*symmetric_eigen(A if UPLO == "L" else A.mT))


def eigvalsh(A: Tensor, UPLO: str = "L") -> Tensor:
    """The rising eigenvalues of a symmetric matrix."""
    return eigh(A, UPLO).eigenvalues


@checks_flags
def cholesky(A: Tensor, *, upper: bool = False) -> Tensor:
    """The lower triangular L with A = L · Lᵀ, or its transpose."""
    return _cholesky(A.mT).mT if upper else _cholesky(require_tensor(A))


@checks_flags
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """X with A · X = B, or with X · A = B."""
    a, b = require_tensor(A)._array, require_tensor(B)._array
    if a.dtype != b.dtype:
        raise RuntimeError(f"solve needs one dtype, not {A.dtype} and {B.dtype}: convert one")
    if not left:
        return _solve(A.mT, B.mT).mT
    vectors = b.ndim == 1 or b.shape == a.shape[:-1]
    return _solve(A, B.unsqueeze(-1)).squeeze(-1) if vectors else _solve(A, B)


def _identity(a: Tensor) -> Tensor:
    return eye(a.shape[-1], dtype=a.dtype)


@checks_flags
def solve_triangular(
    A: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """`solve`, reading one triangle of A."""
    kernel_dtype("solve_triangular", A, B)
    a, b = A._array.shape, B._array.shape
    if len(a) < 2 or len(b) < 2 or not a[-1] == a[-2] == b[-2 if left else -1]:
        raise RuntimeError(f"there is no triangular system of shapes {a} and {b}")
    if unitriangular:
        A = (A.triu(1) if upper else A.tril(-1)) + _identity(A)
    return _substitute(A, B.mT, upper).mT if left else _substitute(A.mT, B, not upper)


def inv(A: Tensor) -> Tensor:
    """The inverse."""
    return _inv(require_tensor(A))


def _cutoff(A: Tensor, rtol: float | None) -> float:
    a = require_floats(A, "a matrix's rank")._array
    return float(np.finfo(a.dtype).eps * max(a.shape[-2:]) if rtol is None else rtol)


def pinv(A: Tensor, rcond: float | None = None, *, rtol: float | None = None) -> Tensor:
    """The pseudoinverse, for which singular values below `rtol` times the largest count as 0."""
    return pseudoinverse(A, _cutoff(A, rcond if rtol is None else rtol))[0]


def matrix_rank(A: Tensor, *, atol: float | None = None, rtol: float | None = None) -> Tensor:
    """The number of singular values above `atol`, and above `rtol` times the largest."""
    values = svdvals(A.detach())
    relative = 0 if atol and rtol is None else _cutoff(A, rtol)
    return (values > (values[..., :1] * relative).clamp_min(atol or 0.0)).sum(-1)


def lstsq(A: Tensor, B: Tensor, rcond: float | None = None) -> LeastSquares:
    """The smallest X that minimizes ‖A · X − B‖, and A's rank. The other two fields are empty."""
    inverse, rank = pseudoinverse(A, _cutoff(A, rcond))
    vectors = B.shape == A.shape[:-1]
    solution = (inverse @ B.unsqueeze(-1)).squeeze(-1) if vectors else inverse @ B
    return LeastSquares(solution, A.new_empty(0), rank, A.new_empty(0))


def det(A: Tensor) -> Tensor:
    """The determinant. Its gradient needs an invertible matrix."""
    return _det(require_tensor(A))


def slogdet(A: Tensor) -> LogDeterminant:
    """The determinant's sign, and the logarithm of its magnitude."""
    return LogDeterminant(*log_determinant(A))


def logdet(input: Tensor) -> Tensor:
    """The logarithm of the determinant, and NaN if that is negative."""
    sign, magnitude = log_determinant(input)
    return magnitude.masked_fill(sign < 0, math.nan)


def matrix_power(A: Tensor, n: int) -> Tensor:
    """A multiplied by itself `n` times, or its inverse −n times."""
    if require_tensor(A).ndim < 2 or A.shape[-1] != A.shape[-2]:
        raise RuntimeError(f"matrix_power needs square matrices, not shape {A._array.shape}")
    if n <= 0:
        return matrix_power(inv(A), -n) if n else _identity(A).expand_as(A).clone()
    if n == 1:
        return A.clone()
    even = A @ A if n < 4 else matrix_power(A @ A, n // 2)
    return even @ A if n % 2 else even


def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """The cross product along `dim`."""
    return contractions.cross(input, other, dim)


_absent.explain(__name__)


def older_cholesky(input: Tensor, upper: bool = False) -> Tensor:
    """The older spelling of `linalg.cholesky`."""
    return cholesky(input, upper=upper)


@checks_flags
def older_qr(input: Tensor, some: bool = True) -> QR:
    """The older spelling of `linalg.qr`, whose mode is "reduced" if `some`, or else "complete"."""
    return qr(input, "reduced" if some else "complete")


@checks_flags
def older_solve_triangular(
    input: Tensor,
    A: Tensor,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
) -> TriangularSolution:
    """The older form of `linalg.solve_triangular`, which takes the right-hand side first."""
    matrix, upper = (A.mT, not upper) if transpose else (A, upper)
    solution = solve_triangular(matrix, input, upper=upper, unitriangular=unitriangular)
    return TriangularSolution(solution, A.expand(*solution.shape[:-2], -1, -1).clone())


class _TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    cholesky = older_cholesky
    qr = older_qr
    triangular_solve = older_solve_triangular
    inverse = inv
    svd = svd_with_v
    pinverse = pinv
    det = det
    logdet = logdet
    matrix_power = matrix_power
    slogdet = slogdet
