"""Spreads and norms."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg._arguments import flag
from tinyreg.autograd.op import op
from tinyreg.ops.base import dtypes
from tinyreg.ops.base.dtypes import as_dtype, require_floats, require_tensor
from tinyreg.ops.base.keywords import numpy_keywords
from tinyreg.ops.elementwise.arithmetic import _add, _div, _pow
from tinyreg.ops.elementwise.choices import _where
from tinyreg.ops.elementwise.comparisons import _lt
from tinyreg.ops.elementwise.pointwise import _abs, _sign
from tinyreg.ops.matrix.factorizations import svdvals
from tinyreg.ops.reduce.extremes import _fold
from tinyreg.ops.reduce.sums import Dims, _aligned, _mean, _sum, count, kept, total
from tinyreg.ops.shape.shapes import axes_of, axis
from tinyreg.ops.shape.views import _reshape

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = ["dist", "norm", "renorm", "std", "std_mean", "var", "var_mean"]


def _length_gradient(g: Any, x: Any, out: Any, axes: tuple[int, ...]) -> Any:
    return x * _aligned(g / (out + (out == 0)), x.shape, axes)  # 0 where the norm is 0


def _p_norm_forward(x: np.ndarray, axes: tuple[int, ...], keepdim: bool, p: float) -> np.ndarray:
    if x.dtype.char == "e":  # powers soon overflow in float16
        return tape.copy(_p_norm_forward(tape.copy(x, np.float32), axes, keepdim, p), x.dtype)
    return _pow(total(_pow(_abs(x), p), axes, keepdim), 1 / p)


def _p_norm_gradient(g: Any, x: Any, out: Any, axes: tuple[int, ...], p: float) -> Any:
    """sign(x) · (|x| / out)ᵖ⁻¹, and 0 where an element or the norm is 0."""
    vanished = out == 0
    shares = _abs(x) / _aligned(out + vanished, x.shape, axes) + (x == 0)
    return _sign(x) * _pow(shares, p - 1) * _aligned(g * ~vanished, x.shape, axes)


def _deviations(x: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    x = x if x.flags.c_contiguous else tape.copy(x)  # so that a constant column's mean is exact
    return tape.apply(np.subtract, x, _mean(x, axes, True))


def _length(x: np.ndarray, axes: tuple[int, ...], keepdim: bool, divisor: float) -> np.ndarray:
    if x.dtype.char == "e":  # in float16, squares overflow from 256 on
        return tape.copy(_length(tape.copy(x, np.float32), axes, keepdim, divisor), x.dtype)
    return tape.apply(np.sqrt, total(x, axes, keepdim, divisor, True))


_norm = op(_length, _length_gradient, name="norm", native=True)
_sum_of_magnitudes = op(
    lambda x, axes, keepdim: total(_abs(x), axes, keepdim),
    lambda g, x, axes: _sign(x) * _aligned(g, x.shape, axes),
    name="norm",
    native=True,
)
_p_norm = op(_p_norm_forward, _p_norm_gradient, name="norm", native=True)
_shrinkage = op(
    lambda norms, limit: _where(_lt(limit, norms), _div(limit, _add(norms, 1e-7)), 1),
    lambda g, norms, limit, out: _where(norms > limit, -g * out / (norms + 1e-7), 0),
    name="renorm",
    native=True,
)
_var = op(
    lambda x, axes, keepdim, freedom: total(_deviations(x, axes), axes, keepdim, freedom, True),
    lambda g, x, axes, freedom: (
        (x - _mean(x, axes, True)) * _aligned(2 * g / freedom, x.shape, axes)
    ),
    name="var",
    native=True,
)
_std = op(
    lambda x, axes, keepdim, freedom: _length(_deviations(x, axes), axes, keepdim, freedom),
    lambda g, x, out, axes, freedom: _length_gradient(
        g / freedom, x - _mean(x, axes, True), out, axes
    ),
    name="std",
    native=True,
)


def _settings(
    input: Tensor,
    dim: Any,
    unbiased: bool | None = None,
    keepdim: bool = False,
    correction: float | None = None,
) -> tuple[tuple[int, ...], bool, float]:
    """The axes of a variance, `keepdim`, and the degrees of freedom."""
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    if correction is None:
        correction = unbiased is None or flag(unbiased, "unbiased")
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


@numpy_keywords
def var_mean(input: Tensor, dim: Dims = None, *args: Any, **options: Any) -> tuple[Tensor, Tensor]:
    """`var` and the mean."""
    axes, keepdim, freedom = _settings(input, dim, *args, **options)
    return _var(input, axes, keepdim, freedom), _mean(input, axes, keepdim)


@numpy_keywords
def std_mean(input: Tensor, dim: Dims = None, *args: Any, **options: Any) -> tuple[Tensor, Tensor]:
    """`std` and the mean."""
    axes, keepdim, freedom = _settings(input, dim, *args, **options)
    return _std(input, axes, keepdim, freedom), _mean(input, axes, keepdim)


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
        return _norm(x, axes, keepdim, 1.0)
    if p == "nuc" and len(axes) == 2:
        nuclear = svdvals(moved_last(x, axes)).sum(-1)
        return (
            _reshape(nuclear, kept(x._array.shape, axes)) if flag(keepdim, "keepdim") else nuclear
        )
    if isinstance(p, str) or p is None:
        raise RuntimeError(f"p must be a number, 'fro', or 'nuc' over two dimensions, not {p!r}")
    if p == 0:
        return _sum(_where(x != x, 1, x.sign().abs()), axes, keepdim)
    if p == 1:
        return _sum_of_magnitudes(x, axes, keepdim)
    if math.isinf(p):
        return _fold(_abs(x), axes, keepdim, np.maximum if p > 0 else np.minimum)
    return _p_norm(x, axes, keepdim, float(p))


def moved_last(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """The matrices that two axes span, as the last two dimensions."""
    ndim = x._array.ndim
    return x if axes == (ndim - 2, ndim - 1) else x.movedim(axes, (-2, -1))


def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """The p-norm of the difference."""
    return norm(input - other, p)


def renorm(input: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
    """Shrink each slice along `dim` whose p-norm exceeds `maxnorm`."""
    ndim = require_tensor(input)._array.ndim
    if ndim < 2 or p <= 0 or maxnorm < 0:
        raise RuntimeError(
            f"renorm needs ndim > 1, p > 0 and maxnorm >= 0, not {ndim}, {p} and {maxnorm}"
        )
    place = axis(dim, ndim)
    norms = norm(input, p, (*range(place), *range(place + 1, ndim)), True)
    return input * _shrinkage(norms, maxnorm)


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    dist = dist
    norm = norm
    renorm = renorm
    std = std
    var = var
