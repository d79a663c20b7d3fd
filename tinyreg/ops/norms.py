"""Spreads and norms."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.op import op
from tinyreg.ops import dtypes
from tinyreg.ops.choices import _where
from tinyreg.ops.dtypes import as_dtype, require_floats
from tinyreg.ops.keywords import numpy_keywords
from tinyreg.ops.reductions import Dims, _aligned, _mean, _sum, count, kept, total
from tinyreg.ops.shapes import axes_of, axis

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = ["cdist", "dist", "norm", "renorm", "std", "std_mean", "var", "var_mean"]


def _length_slope(g: Any, x: Any, out: Any, axes: tuple[int, ...]) -> Any:
    return x * _aligned(g / (out + (out == 0)), x.shape, axes)  # and so 0 at the origin


def _variance(x: np.ndarray, axes: tuple[int, ...], keepdim: bool, freedom: float) -> np.ndarray:
    return total(tape.apply(np.subtract, x, _mean(x, axes, True)), axes, keepdim, freedom, True)


_norm = op(
    lambda x, axes, keepdim: tape.apply(np.sqrt, total(x, axes, keepdim, squares=True)),
    _length_slope,
    name="norm",
    native=True,
)
_var = op(
    _variance,
    lambda g, x, axes, freedom: (
        (x - _mean(x, axes, True)) * _aligned(2 * g / freedom, x.shape, axes)
    ),
    name="var",
    native=True,
)
_std = op(
    lambda x, axes, keepdim, freedom: tape.apply(np.sqrt, _variance(x, axes, keepdim, freedom)),
    lambda g, x, out, axes, freedom: _length_slope(
        g / freedom, x - _mean(x, axes, True), out, axes
    ),
    name="std",
    native=True,
)


def _settings(
    input: Tensor, dim: Any, unbiased: bool | None, keepdim: bool, correction: float | None
) -> tuple[tuple[int, ...], bool, float]:
    """The axes of a variance, `keepdim`, and the degrees of freedom."""
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    if correction is None:
        correction = unbiased is None or unbiased
    axes = axes_of(dim, require_floats(input, "a variance")._array.ndim)
    return axes, keepdim, float(max(count(input._array.shape, axes) - correction, 0))


@numpy_keywords
def var(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The variance, over n − 1 unless `unbiased` or `correction` says otherwise."""
    return _var(input, *_settings(input, dim, unbiased, keepdim, correction))


@numpy_keywords
def std(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The square root of `var`. Its gradient is 0 where all elements are equal."""
    return _std(input, *_settings(input, dim, unbiased, keepdim, correction))


def var_mean(input: Tensor, dim: Dims = None, *args: Any, **options: Any) -> tuple[Tensor, Tensor]:
    """`var` and the mean."""
    return _with_mean(var(input, dim, *args, **options), input, dim)


def std_mean(input: Tensor, dim: Dims = None, *args: Any, **options: Any) -> tuple[Tensor, Tensor]:
    """`std` and the mean."""
    return _with_mean(std(input, dim, *args, **options), input, dim)


def _with_mean(spread: Tensor, input: Tensor, dim: Dims) -> tuple[Tensor, Tensor]:
    return spread, input.mean(None if isinstance(dim, bool) else dim).reshape_as(spread)


@numpy_keywords
def norm(
    input: Tensor,
    p: float | str | None = "fro",
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """(Σ|input|ᵖ)^(1/p) over `dim`, or over everything. Its gradient at the origin is 0."""
    x = require_floats(as_dtype(input, dtype), "norm")
    axes = axes_of(dim, x._array.ndim)
    if p in (2, "fro", None):
        return _norm(x, axes, keepdim)
    if p == "nuc" and len(axes) == 2:
        nuclear = x.movedim(axes, (-2, -1)).svd().S.sum(-1)
        return nuclear.reshape(kept(x.shape, axes)) if keepdim else nuclear
    if isinstance(p, str) or p is None:
        raise RuntimeError(f"p must be a number, 'fro', or 'nuc' over two dimensions, not {p!r}")
    if p == 0:
        return _sum(x.sign().abs(), axes, keepdim)
    if p == 1:
        return _sum(x.abs(), axes, keepdim)
    if math.isinf(p):
        return (x.abs().amax if p > 0 else x.abs().amin)(axes, keepdim)
    return _power(_sum(_power(x.abs(), p), axes, keepdim), 1 / p)


def _power(x: Tensor, p: float) -> Tensor:
    """xᵖ, with no slope at 0."""
    zero = x == 0
    return _where(zero, 0 if p > 0 else math.inf, (x + zero) ** p)


def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """The p-norm of the difference."""
    return norm(input - other, p)


def cdist(x1: Tensor, x2: Tensor, p: float = 2.0) -> Tensor:
    """The p-norm distance from each row of `x1` to each row of `x2`."""
    if min(x1.ndim, x2.ndim) < 2 or x1.shape[-1] != x2.shape[-1]:
        raise RuntimeError(f"cdist needs rows of one length, not shapes {x1.shape} and {x2.shape}")
    if p != 2 or max(x1.shape[-2], x2.shape[-2]) <= 25:
        return norm(x1.unsqueeze(-2) - x2.unsqueeze(-3), p, -1)
    # Less exact near 0, but it needs no memory for the differences of all pairs.
    squares = x1.square().sum(-1, True) + x2.square().sum(-1).unsqueeze(-2) - (2 * x1) @ x2.mT
    return squares.clamp_min(1e-30).sqrt()


def renorm(input: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
    """Shrink each slice along `dim` whose p-norm exceeds `maxnorm`."""
    if input.ndim < 2 or p <= 0 or maxnorm < 0:
        raise RuntimeError(
            f"renorm needs ndim > 1, p > 0 and maxnorm >= 0, not {input.ndim}, {p} and {maxnorm}"
        )
    norms = norm(input, p, [i for i in range(input.ndim) if i != axis(dim, input.ndim)], True)
    return input * _where(norms > maxnorm, maxnorm / (norms + 1e-7), 1)
