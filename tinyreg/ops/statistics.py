"""Counting values, and how they vary together."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import read, wrap
from tinyreg.ops.arranging import atleast_2d
from tinyreg.ops.creation import as_tensor
from tinyreg.ops.dtypes import Operand, floating, require_floats, require_tensor
from tinyreg.ops.shapes import axis

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = ["bincount", "corrcoef", "cov", "histc", "isin", "unique", "unique_consecutive"]


def _chosen(values: np.ndarray, *extras: tuple[bool, np.ndarray]) -> Any:
    results = [wrap(np.array(a, order="C")) for wanted, a in ((True, values), *extras) if wanted]
    return tuple(results) if len(results) > 1 else results[0]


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
    array = read(require_tensor(input))
    place = None if dim is None else axis(dim, array.ndim)
    values, inverse, counts = np.unique(array, False, True, True, place, equal_nan=False)
    inverse = inverse.reshape(array.shape if dim is None else -1)
    return _chosen(values, (return_inverse, inverse), (return_counts, counts))


def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False
) -> Any:
    """`unique` for runs of equal neighbours in the flattened tensor."""
    flat = read(require_tensor(input)).ravel()
    starts = np.append(True, flat[1:] != flat[:-1])[: flat.size]
    run = starts.cumsum() - 1
    return _chosen(
        flat[starts], (return_inverse, run.reshape(input.shape)), (return_counts, np.bincount(run))
    )


def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2 and so on occurs, or the total of its weights."""
    labels = read(require_tensor(input))
    if labels.dtype.kind not in "iu" or labels.ndim != 1 or labels.min(initial=0) < 0:
        raise RuntimeError(f"bincount takes a vector of non-negative integers, not {input}")
    if weights is None:
        return wrap(np.bincount(labels, minlength=minlength))
    if weights.shape != input.shape:
        raise RuntimeError(f"{len(input)} labels need as many weights, not shape {weights.shape}")
    amounts = (
        weights if weights.element_size() == 4 and weights.is_floating_point() else weights.double()
    )
    size = max(int(labels.max()) + 1 if labels.size else 0, minlength)
    return amounts.new_zeros(size).scatter_add(0, input.long(), amounts)


def _histogram(x: np.ndarray, bins: int, low: float, high: float) -> np.ndarray:
    if low == high and x.size:
        low, high = x.min(), x.max()
    return np.histogram(x, bins, (low, high) if low != high else (low - 1, high + 1))[0].astype(
        x.dtype
    )


def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """The counts in equally wide bins from `min` to `max`, or over the data's own range."""
    return wrap(tape.call_python(_histogram, require_floats(input, "histc")._array, bins, min, max))


def isin(elements: Operand, test_elements: Operand, *, invert: bool = False) -> Tensor:
    """Where an element is among `test_elements`."""
    found = wrap(
        tape.call_python(np.isin, as_tensor(elements)._array, as_tensor(test_elements)._array)
    )
    return ~found if invert else found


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
