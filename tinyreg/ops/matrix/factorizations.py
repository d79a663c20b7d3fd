"""LAPACK's routines as ops, for matrices and batches of them. `linalg` is their public face."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import ResultGrads, wrap
from tinyreg.autograd.modes import mode
from tinyreg.autograd.op import Rule, op
from tinyreg.autograd.views import node_of
from tinyreg.kernels.matmul.triangular import substitute
from tinyreg.ops import Op
from tinyreg.ops.base.dtypes import require_tensor
from tinyreg.ops.base.operands import flattened
from tinyreg.ops.shape.diagonals import _tril
from tinyreg.ops.shape.shapes import broadcast_shapes

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor


class LinAlgError(RuntimeError):
    """A matrix is singular, is not positive definite, or has a shape that does not fit."""


def lapack(routine: Callable[..., Any], a: np.ndarray, *more: Any) -> Any:
    """Call a function of `np.linalg`, with PyTorch's kinds of errors."""
    name = routine.__name__.strip("_")
    if a.dtype.char not in "fd":
        raise RuntimeError(f"{name} needs float32 or float64, not {a.dtype}: call .float()")
    try:
        return tape.call_python(routine, a, *more)
    except ValueError as error:
        shapes = " and ".join(str(x.shape) for x in (a, *more) if type(x) is np.ndarray)
        raise LinAlgError(f"{name} of {shapes}: {error}") from None


def _is_tracked(a: Tensor) -> bool:
    return node_of(require_tensor(a)) is not None and mode.enabled


def _factorize(factorization: Op, a: Tensor) -> list[Tensor]:
    """The factors. The gradient reads them, so the user gets copies, which may be edited."""
    factors = factorization(require_tensor(a))
    return [x.clone() for x in factors] if _is_tracked(a) else list(factors)


def _over_gaps(matrix: Any, values: Any) -> Any:
    """matrix[i, j] / (values[j] − values[i]). Equal values matter only if their vectors do."""
    gaps, skew = values[..., None, :] - values[..., None], matrix - matrix.mT
    return skew / (gaps + ((gaps == 0) & (skew == 0)))


def _mirrored(matrix: Any) -> Any:
    """The symmetric matrix with the same lower triangle."""
    return _tril(matrix, 0) + _tril(matrix, -1).mT


def _through_left_vectors(g: Any, u: Any, s: Any, vh: Any) -> Any:
    row, within = s[..., None, :], u.mT @ g
    slope = u @ (_over_gaps(within, s * s) * row)
    if u.shape[-2] > u.shape[-1]:  # the vectors can also turn out of their span
        slope = slope + (g - u @ within) / (row + (row == 0))
    return slope @ vh


def _svd_gradient(grads: ResultGrads, out: Any) -> Any:
    u, s, vh = out
    slope = (u * grads[1][..., None, :]) @ vh if 1 in grads else 0
    if 0 in grads:
        slope = slope + _through_left_vectors(grads[0], u, s, vh)
    if 2 in grads:
        slope = slope + _through_left_vectors(grads[2].mT, vh.mT, s, u.mT).mT
    return slope


def _eigh_gradient(grads: ResultGrads, out: Any) -> Any:
    values, vectors = out
    stretching = vectors * grads[0][..., None, :] if 0 in grads else 0
    turning = vectors @ _over_gaps(vectors.mT @ grads[1], values) / 2 if 1 in grads else 0
    return (stretching + turning) @ vectors.mT


def _qr_gradient(grads: ResultGrads, out: Any) -> Any:
    q, r = out
    if r.shape[-2] < r.shape[-1]:
        raise RuntimeError(f"qr has no gradient for a matrix that is wider than tall: {r.shape}")
    through_q = grads[0].mT @ q if 0 in grads else 0
    through_r = r @ grads[1].mT if 1 in grads else 0
    return _substitute(r, q @ _mirrored(through_r - through_q) + grads.get(0, 0), True)


def _substituted(a: np.ndarray, rows: np.ndarray, upper: bool) -> np.ndarray:
    batch = rows.shape[:-2] if a.ndim == 2 else broadcast_shapes(a.shape[:-2], rows.shape[:-2])
    count, (height, size), kind = math.prod(batch), rows.shape[-2:], a.dtype
    out = tape.empty((*batch, height, size), kind)
    matrices = flattened(a, (*batch, size, size), kind).reshape(count, size, size)
    targets = flattened(rows, out.shape, kind).reshape(count, height, size)
    tape.run(substitute, matrices, targets, upper, out.reshape(targets.shape))
    return out


def _substitution_gradients(g: Any, a: Any, out: Any, upper: bool, wanted: Any) -> tuple[Any, Any]:
    of_rows = _substitute(a.mT, g, not upper)
    if not wanted[0]:
        return None, of_rows
    return (_tril(-out.mT @ of_rows, 0).mT if upper else _tril(-of_rows.mT @ out, 0)), of_rows


def _cholesky_gradient(g: Any, out: Any) -> Any:
    halfway = _substitute(out.mT, _mirrored(out.mT @ g), True)
    return _substitute(out.mT, halfway.mT, True) / 2


def _solve_gradients(g: Any, a: Any, out: Any, wanted: Any) -> tuple[Any, Any]:
    of_b = _solve(a.mT, g)
    return wanted[0] and -of_b @ out.mT, of_b


def _pseudoinverse(a: np.ndarray, cutoff: float) -> tuple[np.ndarray, np.ndarray]:
    u, s, vh = np.linalg.svd(a, False)
    counted = s > cutoff * s[..., :1]
    return (vh.mT * np.where(counted, 1 / s, 0)[..., None, :]) @ u.mT, counted.sum(-1)


def _pinv_gradient(g: Any, a: Any, out: Any) -> Any:
    left, right = g.mT @ out @ out.mT, out.mT @ out @ g.mT
    return left - a @ (out @ left) + right - right @ out @ a - out.mT @ g @ out.mT


def _log_magnitude_gradient(g: Any, a: Any) -> Any:
    return g[..., None, None] * _inv(a).mT


def _of_one_matrix(
    routine: Callable[..., Any], rule: Rule, *settings: Any, returns_list: bool = False
) -> Op:
    return op(
        lambda a: lapack(routine, a, *settings),
        rule,
        name=f"linalg_{routine.__name__}",
        native=True,
        returns_list=returns_list,
        on_tensors=True,
    )


_svd = _of_one_matrix(np.linalg.svd, _svd_gradient, False, returns_list=True)
_qr = _of_one_matrix(np.linalg.qr, _qr_gradient, returns_list=True)
_eigh = _of_one_matrix(np.linalg.eigh, _eigh_gradient, returns_list=True)
_inv: Op = _of_one_matrix(np.linalg.inv, lambda g, out: -out.mT @ g @ out.mT)
_cholesky = _of_one_matrix(np.linalg.cholesky, _cholesky_gradient)
_det = _of_one_matrix(np.linalg.det, lambda g, a, out: _log_magnitude_gradient(g * out, a))
_log_magnitude = op(lambda a, known: known, _log_magnitude_gradient, name="slogdet", native=True)
_solve: Op = op(
    lambda a, b: lapack(np.linalg.solve, a, b),
    _solve_gradients,
    name="linalg_solve",
    native=True,
    joint=2,
    on_tensors=True,
)
# For each of the rows b, the x with a · x = b, where only one triangle of `a` is read.
_substitute: Op = op(
    _substituted,
    _substitution_gradients,
    name="linalg_solve_triangular",
    native=True,
    joint=2,
    on_tensors=True,
)
_pinv = op(lambda a, known: known, _pinv_gradient, name="linalg_pinv", native=True, on_tensors=True)


def thin_svd(a: Tensor) -> list[Tensor]:
    """U, S and Vh, with as many vectors as there are values."""
    return _factorize(_svd, a)


def svdvals(A: Tensor) -> Tensor:
    """The singular values, largest first."""
    if _is_tracked(A):  # a gradient needs the vectors, which cost much more
        return thin_svd(A)[1]
    return wrap(lapack(np.linalg.svdvals, require_tensor(A)._array))


def thin_qr(a: Tensor) -> list[Tensor]:
    """Q and R, where Q has no more columns than `a`."""
    return _factorize(_qr, a)


def symmetric_eigen(a: Tensor) -> list[Tensor]:
    """The eigenvalues and eigenvectors, from the lower triangle."""
    return _factorize(_eigh, a)


def pseudoinverse(a: Tensor, cutoff: float) -> tuple[Tensor, Tensor]:
    """The pseudoinverse, and the number of singular values above `cutoff` times the largest."""
    inverse, rank = lapack(_pseudoinverse, a._array, cutoff)
    return _pinv(a, inverse), wrap(rank)


def log_determinant(a: Tensor) -> tuple[Tensor, Tensor]:
    """The determinant's sign, and the logarithm of its magnitude."""
    sign, magnitude = lapack(np.linalg.slogdet, require_tensor(a)._array)
    return wrap(sign), _log_magnitude(a, magnitude)
