"""Norms, factorizations and solvers for matrices and batches of them, computed by LAPACK."""

from __future__ import annotations

import math
from collections import namedtuple
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.function import Function
from tinyreg.autograd.graph import wrap
from tinyreg.ops import contractions, dtypes, norms
from tinyreg.ops.creation import eye
from tinyreg.ops.dtypes import as_dtype, require_floats
from tinyreg.ops.joining import cat
from tinyreg.ops.keywords import numpy_keywords
from tinyreg.ops.reductions import kept
from tinyreg.ops.shapes import Ints, axes_of

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

SVD = namedtuple("SVD", "U S Vh")
TransposedSVD = namedtuple("TransposedSVD", "U S V")
QR = namedtuple("QR", "Q R")
Eigen = namedtuple("Eigen", "eigenvalues eigenvectors")
LogDeterminant = namedtuple("LogDeterminant", "sign logabsdet")
LeastSquares = namedtuple("LeastSquares", "solution residuals rank singular_values")


class LinAlgError(RuntimeError):
    """A matrix is singular, is not positive definite, or has a shape that does not fit."""


def _routine(
    name: str, compute: Callable[..., Any], slope: Callable[..., Any]
) -> Callable[..., Any]:
    """`slope` takes the results' gradients, then the inputs, then the results."""

    def forward(ctx: Any, *inputs: Tensor) -> Any:
        arrays = [require_floats(x, name)._array for x in inputs]
        if len({array.dtype for array in arrays}) > 1:
            raise RuntimeError(f"{name} needs one dtype, not {[x.dtype for x in inputs]}")
        try:
            found = tape.call_python(compute, *arrays)
        except ValueError as error:
            raise LinAlgError(f"{name} of shapes {[a.shape for a in arrays]}: {error}") from None
        results = tuple(map(wrap, found if isinstance(found, tuple) else [found]))
        ctx.save_for_backward(*inputs, *results)
        return results if len(results) > 1 else results[0]

    def backward(ctx: Any, *grads: Tensor) -> Any:
        return slope(*grads, *ctx.saved_tensors)

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type(f"Linalg{name.title()}", (Function,), methods).apply  # type: ignore[attr-defined]


def _identity(a: Tensor) -> Tensor:
    return eye(a.shape[-1], dtype=a.dtype)


def _over_gaps(matrix: Tensor, values: Tensor) -> Tensor:
    """matrix[i, j] / (values[j] − values[i]). Equal values matter only if their vectors do."""
    gaps = values.unsqueeze(-2) - values.unsqueeze(-1)
    return (matrix - matrix.mT) / (gaps + ((gaps == 0) & (matrix == matrix.mT)))


def _svd_slope(
    gu: Tensor, gs: Tensor, gvh: Tensor, a: Tensor, u: Tensor, s: Tensor, vh: Tensor
) -> Tensor:
    row, column = s.unsqueeze(-2), s.unsqueeze(-1)
    left, right = u.mT @ gu, vh @ gvh.mT
    core = _over_gaps(left, s * s) * row + column * _over_gaps(right, s * s) + gs.diag_embed()
    outside_u, outside_v = (
        (gu - u @ left) / (row + (row == 0)),
        (gvh - right.mT @ vh) / (column + (column == 0)),
    )
    return (u @ core + outside_u) @ vh + u @ outside_v


def _eigh_slope(gw: Tensor, gv: Tensor, a: Tensor, w: Tensor, v: Tensor) -> Tensor:
    return v @ (_over_gaps(v.mT @ gv, w) / 2 + gw.diag_embed()) @ v.mT


def _qr_slope(gq: Tensor, gr: Tensor, a: Tensor, q: Tensor, r: Tensor) -> Tensor:
    if a.shape[-2] < a.shape[-1]:
        raise RuntimeError(f"qr has no gradient for a matrix that is wider than tall: {a.shape}")
    lower = (r @ gr.mT - gq.mT @ q).tril()
    return _solve(r, (gq + q @ (lower + lower.tril(-1).mT)).mT).mT


def _cholesky_slope(g: Tensor, a: Tensor, factor: Tensor) -> Tensor:
    lower, inverse = (factor.mT @ g).tril(), _inv(factor)
    return inverse.mT @ (lower + lower.tril(-1).mT) @ inverse / 2


def _solve_slope(g: Tensor, a: Tensor, b: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    for_b = _solve(a.mT, g)
    return -for_b @ x.mT, for_b


def _pinv_slope(g: Tensor, a: Tensor, cutoff: Tensor, p: Tensor) -> tuple[Tensor, None]:
    left, right = g.mT @ p @ p.mT, p.mT @ p @ g.mT
    return left - a @ (p @ left) + right - right @ p @ a - p.mT @ g @ p.mT, None


_svd = _routine("svd", lambda a: np.linalg.svd(a, full_matrices=False), _svd_slope)
_eigh = _routine("eigh", np.linalg.eigh, _eigh_slope)
_qr = _routine("qr", np.linalg.qr, _qr_slope)
_cholesky = _routine("cholesky", np.linalg.cholesky, _cholesky_slope)
_solve = _routine("solve", np.linalg.solve, _solve_slope)
_inv = _routine("inv", np.linalg.inv, lambda g, a, out: -out.mT @ g @ out.mT)
_pinv = _routine("pinv", np.linalg.pinv, _pinv_slope)
_det = _routine("det", np.linalg.det, lambda g, a, out: (g * out)[..., None, None] * _inv(a).mT)
_slogdet = _routine(
    "slogdet", np.linalg.slogdet, lambda _, g, a, *out: g[..., None, None] * _inv(a).mT
)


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


def matrix_norm(
    input: Tensor,
    ord: float | str = "fro",
    dim: Ints = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """ "fro", "nuc", or an extreme singular value (±2), column sum (±1) or row sum (±inf)."""
    axes = axes_of(dim, input.ndim)
    if len(axes) != 2 or ord not in ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise RuntimeError(f"there is no matrix norm of order {ord!r} over dimensions {dim}")
    a = as_dtype(input, dtype).movedim(axes, (-2, -1))
    if isinstance(ord, str):
        result = norms.norm(a, 2, (-2, -1)) if ord == "fro" else svdvals(a).sum(-1)
    else:
        sizes = svdvals(a) if abs(ord) == 2 else norms.norm(a, 1, -2 if abs(ord) == 1 else -1)
        result = sizes.amax(-1) if ord > 0 else sizes.amin(-1)
    return result.reshape(kept(input.shape, axes)) if keepdim else result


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


def svd(A: Tensor, full_matrices: bool = True) -> SVD:
    """U, S and Vh with A = U · diag(S) · Vh. What `full_matrices` adds has no gradient."""
    u, s, vh = _svd(A)
    if full_matrices and A.shape[-2] != A.shape[-1]:
        u, vh = _completed(u), _completed(vh.mT).mT
    return SVD(u, s, vh)


def svd_with_v(input: Tensor, some: bool = True) -> TransposedSVD:
    """`tinyreg.svd`, which gives V rather than its transpose."""
    u, s, vh = svd(input, full_matrices=not some)
    return TransposedSVD(u, s, vh.mT)


def _completed(columns: Tensor) -> Tensor:
    """Orthonormal columns, and more of them to make a square."""
    basis = wrap(tape.call_python(lambda a: np.linalg.qr(a, "complete").Q, columns._array))
    return cat([columns, basis[..., columns.shape[-1] :]], -1)


def svdvals(A: Tensor) -> Tensor:
    """The singular values, largest first."""
    return _svd(A)[1]


def qr(A: Tensor, mode: str = "reduced") -> QR:
    """Q with orthonormal columns and upper triangular R, with A = Q · R."""
    if mode not in ("reduced", "complete", "r"):
        raise RuntimeError(f"mode must be 'reduced', 'complete' or 'r', not {mode!r}")
    q, r = _qr(A)
    if mode == "complete":
        q, r = _completed(q), cat([r, A.new_zeros(A[..., r.shape[-2] :, :].shape)], -2)
    return QR(A.new_empty(0) if mode == "r" else q, r)


def eigh(A: Tensor, UPLO: str = "L") -> Eigen:
    """The rising eigenvalues and the eigenvectors of a symmetric matrix, from one triangle."""
    if UPLO not in ("L", "U"):
        raise RuntimeError(f"UPLO must be 'L' or 'U', not {UPLO!r}")
    return Eigen(*_eigh(A if UPLO == "L" else A.mT))


def eigvalsh(A: Tensor, UPLO: str = "L") -> Tensor:
    """The rising eigenvalues of a symmetric matrix."""
    return eigh(A, UPLO).eigenvalues


def cholesky(A: Tensor, *, upper: bool = False) -> Tensor:
    """The lower triangular L with A = L · Lᵀ, or its transpose."""
    return _cholesky(A.mT).mT if upper else _cholesky(A)


def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """X with A · X = B, or with X · A = B."""
    if not left:
        return _solve(A.mT, B.mT).mT
    vectors = B.ndim == 1 or B.shape == A.shape[:-1]
    return _solve(A, B.unsqueeze(-1)).squeeze(-1) if vectors else _solve(A, B)


def solve_triangular(
    A: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """`solve`, reading one triangle of A."""
    triangle = A.triu(int(unitriangular)) if upper else A.tril(-int(unitriangular))
    return solve(triangle + _identity(A) if unitriangular else triangle, B, left=left)


def inv(A: Tensor) -> Tensor:
    """The inverse."""
    return _inv(A)


def _cutoff(A: Tensor, rtol: float | None) -> float:
    return float(np.finfo(A._array.dtype).eps) * max(A.shape[-2:]) if rtol is None else rtol


def pinv(A: Tensor, rcond: float | None = None, *, rtol: float | None = None) -> Tensor:
    """The pseudoinverse, for which singular values below `rtol` times the largest count as 0."""
    return _pinv(A, A.new_tensor(_cutoff(A, rcond if rtol is None else rtol)))


def matrix_rank(A: Tensor, *, atol: float = 0.0, rtol: float | None = None) -> Tensor:
    """The number of singular values above `atol`, and above `rtol` times the largest."""
    values = svdvals(A.detach())
    relative = 0 if atol and rtol is None else _cutoff(A, rtol)
    return (values > (values[..., :1] * relative).clamp_min(atol)).sum(-1)


def lstsq(A: Tensor, B: Tensor, rcond: float | None = None) -> LeastSquares:
    """The smallest X that minimizes ‖A · X − B‖, and A's rank. The other two fields are empty."""
    vectors, inverse = B.shape == A.shape[:-1], pinv(A, rcond)
    solution = (inverse @ B.unsqueeze(-1)).squeeze(-1) if vectors else inverse @ B
    return LeastSquares(solution, A.new_empty(0), matrix_rank(A, rtol=rcond), A.new_empty(0))


def det(A: Tensor) -> Tensor:
    """The determinant. Its gradient needs an invertible matrix."""
    return _det(A)


def slogdet(A: Tensor) -> LogDeterminant:
    """The determinant's sign, and the logarithm of its magnitude."""
    return LogDeterminant(*_slogdet(A))


def logdet(input: Tensor) -> Tensor:
    """The logarithm of the determinant, and NaN if that is negative."""
    sign, magnitude = _slogdet(input)
    return magnitude.masked_fill(sign < 0, math.nan)


def matrix_power(A: Tensor, n: int) -> Tensor:
    """A multiplied by itself `n` times, or its inverse −n times."""
    if n <= 0:
        return matrix_power(inv(A), -n) if n else _identity(A).expand_as(A).clone()
    if n == 1:
        return A.clone()
    even = matrix_power(A @ A, n // 2)
    return even @ A if n % 2 else even


def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """The cross product along `dim`."""
    return contractions.cross(input, other, dim)
