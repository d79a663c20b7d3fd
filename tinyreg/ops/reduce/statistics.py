"""Counts and quantiles of values, and how they vary together."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg._arguments import checks_flags
from tinyreg.autograd.graph import read, wrap
from tinyreg.autograd.op import op
from tinyreg.ops.base.creation import as_tensor
from tinyreg.ops.base.dtypes import Operand, cast, floating, require_floats, require_tensor
from tinyreg.ops.base.keywords import numpy_keywords
from tinyreg.ops.index.lookups import slices
from tinyreg.ops.reduce.ordering import array_beside
from tinyreg.ops.reduce.sums import layout
from tinyreg.ops.shape.shapes import axes_of, axis
from tinyreg.ops.shape.stacking import atleast_2d
from tinyreg.ops.shape.views import _reshape

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = [
    "bincount",
    "corrcoef",
    "cov",
    "histc",
    "isin",
    "quantile",
    "unique",
    "unique_consecutive",
]


def _runs(input: Tensor, dim: int | None, inverse: bool, counts: bool, sort: bool) -> Any:
    """One of each run of equal elements or slices, after sorting them or as they come."""
    x = read(require_tensor(input))
    items = x.ravel() if dim is None else np.moveaxis(x, axis(dim, x.ndim), 0)
    order: Any = slice(None)
    if sort and dim is not None:
        order = np.lexsort(items.reshape(len(items), -1).T[::-1]) if x.size else order
    elif sort and inverse:
        order = items.argsort()
    elif sort:
        items = np.sort(items)  # much quicker than finding the order
    items = items[order]
    differs, starts = items[1:] != items[:-1], np.ones(len(items), bool)
    starts[1:] = differs if dim is None else differs.any(tuple(range(1, x.ndim)))
    results = [items[starts] if dim is None else np.moveaxis(items[starts], 0, dim).copy()]
    if inverse:
        results.append(np.empty(x.shape if dim is None else len(items), np.int64))
        results[-1].ravel()[order] = starts.cumsum() - 1
    if counts:
        results.append(np.bincount(starts.cumsum())[1:])
    return tuple(map(wrap, results)) if inverse or counts else wrap(results[0])


@checks_flags
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or slices along `dim`, always in order.

    It can add which of them each of the input's is, and how often each occurs.
    """
    return _runs(input, dim, return_inverse, return_counts, sort=True)


@checks_flags
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """`unique` for runs of equal neighbours."""
    return _runs(input, dim, return_inverse, return_counts, sort=False)


def _counted(labels: np.ndarray, weights: np.ndarray | None, minlength: int) -> np.ndarray:
    try:
        counts = np.bincount(labels, weights, minlength)
    except ValueError as error:
        raise RuntimeError(f"bincount of shape {labels.shape}: {error}") from None
    if weights is None:
        return counts
    return counts.astype(np.float32 if weights.dtype == np.float32 else np.float64, copy=False)


# `native` is safe here although NumPy computes it: a step that calls `bincount` reads the values of
# its labels, and so is never replayed.
_bincount = op(_counted, None, lambda g, labels: g[labels], name="bincount", native=True)


def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2 and so on occurs, or the total of its weights."""
    labels = read(require_tensor(input))
    if labels.dtype.kind not in "iu" or labels.ndim != 1:
        raise RuntimeError(f"bincount takes a vector of integers, not {input}")
    amounts = None if weights is None else require_tensor(weights)
    return _bincount(cast(input, np.dtype(np.int64)), amounts, minlength)


def _histogram(x: np.ndarray, bins: int, low: float, high: float) -> np.ndarray:
    if low == high and x.size:
        low, high = x.min(), x.max()
    if low == high:
        low, high = low - 1, high + 1
    if bins < 1 or not -math.inf < low < high < math.inf:
        raise RuntimeError(f"histc cannot divide the range from {low} to {high} into {bins} bins")
    inside = x[(x >= low) & (x <= high)]
    places = np.minimum(((inside - low) * bins / (high - low)).astype(int), bins - 1)
    return np.bincount(places, None, bins).astype(x.dtype)


def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """The counts in equally wide bins from `min` to `max`, or over the data's own range."""
    return wrap(tape.call_python(_histogram, require_floats(input, "histc")._array, bins, min, max))


@checks_flags
def isin(elements: Operand, test_elements: Operand, *, invert: bool = False) -> Tensor:
    """Where an element is among `test_elements`."""
    x, candidates = array_beside(test_elements, elements), array_beside(elements, test_elements)
    found = wrap(tape.call_python(np.isin, x, candidates))
    return ~found if invert else found


_RANKS: dict[str, Callable[[Any], Tensor]] = {
    "linear": lambda ranks: ranks,
    "lower": lambda ranks: ranks.floor(),
    "higher": lambda ranks: ranks.ceil(),
    "nearest": lambda ranks: ranks.round(),
    "midpoint": lambda ranks: (ranks.floor() + ranks.ceil()) / 2,
}


def _places_around(lines: np.ndarray, shares: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """The flat places of the elements below and above each rank, or of a line's NaN."""
    if not all(0 <= share <= 1 for share in shares.flat):
        raise RuntimeError(f"quantiles must be from 0 to 1, not {shares}")
    outer, size, inner = lines.shape
    starts = np.arange(outer)[:, None] * (size * inner) + np.arange(inner)
    places = lines.argsort(1, "stable").swapaxes(0, 1) * inner + starts
    chosen = places.take(np.array([np.floor(ranks), np.ceil(ranks)], int), 0, mode="clip")
    return np.where(np.isnan(lines.take(places[-1])), places[-1], chosen)


@numpy_keywords
def quantile(
    input: Tensor,
    q: Operand,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    """The value below which a share `q` of the elements lie. A vector of shares comes first."""
    x, shares = require_floats(input, "quantile")._array, as_tensor(q, input.dtype)
    if shares._array.ndim > 1 or not x.size:
        raise RuntimeError(f"cannot take the quantiles {q} of shape {x.shape}")
    if interpolation not in _RANKS:
        raise RuntimeError(f"interpolation must be one of {list(_RANKS)}, not {interpolation!r}")
    axes = axes_of(None, x.ndim) if dim is None else (axis(dim, x.ndim),)
    shape, lines = layout(x.shape, axes, keepdim)
    ranks = _RANKS[interpolation](shares * (lines[1] - 1))
    places = tape.call_python(_places_around, tape.reshape(x, lines), shares._array, ranks._array)
    places = tape.reshape(places, (2, *shares._array.shape, *shape))
    below, above = (slices.take(input, (0, x.ndim), wrap(places[i, ...])) for i in (0, 1))
    if interpolation not in ("linear", "midpoint"):
        return below
    return below.lerp(above, _reshape(ranks.frac(), shares._array.shape + (1,) * len(shape)))


def cov(input: Tensor, *, correction: int = 1) -> Tensor:
    """The covariance matrix of variables in rows."""
    if require_tensor(input).ndim > 2:
        raise RuntimeError(f"cov takes variables in rows, not shape {input._array.shape}")
    rows = atleast_2d(floating(input))
    centered = rows - rows.mean(1, keepdim=True)
    return (centered @ centered.T / max(rows.shape[1] - correction, 0)).squeeze()


def corrcoef(input: Tensor) -> Tensor:
    """The matrix of Pearson's correlations between variables in rows."""
    matrix = atleast_2d(cov(input))
    spread = matrix.diagonal().sqrt()
    return (matrix / spread / spread[:, None]).clamp(-1, 1).squeeze()


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    quantile = quantile
    bincount = bincount
    corrcoef = corrcoef
    cov = cov
    histc = histc
    unique = unique
    unique_consecutive = unique_consecutive
