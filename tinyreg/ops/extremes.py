"""The largest and smallest elements over dimensions, and where they are."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import Variable, wrap
from tinyreg.autograd.op import op
from tinyreg.kernels import axes as along
from tinyreg.ops.choices import _where, maximum, minimum
from tinyreg.ops.dtypes import require_tensor
from tinyreg.ops.gathering import _gather
from tinyreg.ops.keywords import numpy_keywords
from tinyreg.ops.pointwise import zero_slope
from tinyreg.ops.reductions import Dims, _aligned, _sum, fold, kept
from tinyreg.ops.shapes import around, axes_of, axis
from tinyreg.ops.views import _reshape

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = ["all", "amax", "amin", "aminmax", "any", "argmax", "argmin", "max", "min"]


class Selection(NamedTuple):
    """Elements picked along a dimension, and where they were."""

    values: Tensor
    indices: Tensor


class Range(NamedTuple):
    """The smallest and the largest elements."""

    min: Tensor
    max: Tensor


def among_ties(g: Any, x: Any, out: Any, axes: tuple[int, ...]) -> Any:
    """The rule of a reduction that picks an element. Equal ones share the gradient."""
    hits = _where((x == _aligned(out, x.shape, axes)) | (x != x), 1, zero_slope(x))
    return _aligned(g, x.shape, axes) / _sum(hits, axes, True) * hits


def _place_of_extreme(x: np.ndarray, axis: int, largest: bool) -> np.ndarray:
    if x.ndim and not x.shape[axis]:
        raise IndexError(f"a tensor of shape {x.shape} has no extreme along dimension {axis}")
    out = tape.empty(kept(x.shape, (axis,)), np.int64)
    tape.run(along.find_extreme, around(x, axis), largest, out.ravel())
    return out


_fold = op(
    lambda x, axes, keepdim, ufunc: fold(ufunc, x, axes, keepdim),
    among_ties,
    name="extreme",
    native=True,
)


@numpy_keywords
def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether some element is nonzero."""
    return _truth(np.logical_or, input, dim, keepdim)


@numpy_keywords
def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether every element is nonzero."""
    return _truth(np.logical_and, input, dim, keepdim)


def _truth(ufunc: np.ufunc, input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    x = require_tensor(input)._array
    flags = x if x.dtype.kind == "b" else tape.copy(x, bool)
    result = wrap(fold(ufunc, flags, axes_of(dim, x.ndim), keepdim))
    return result.byte() if x.dtype.kind == "u" else result


@numpy_keywords
def amax(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The largest elements over `dim`. Ties share the gradient."""
    return _fold(require_tensor(input), axes_of(dim, input._array.ndim), keepdim, np.maximum)


@numpy_keywords
def amin(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The smallest elements over `dim`. Ties share the gradient."""
    return _fold(require_tensor(input), axes_of(dim, input._array.ndim), keepdim, np.minimum)


def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> Range:
    """The smallest and the largest elements."""
    return Range(amin(input, dim, keepdim), amax(input, dim, keepdim))


@numpy_keywords
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The index of the first largest element along `dim`, or in the flattened tensor."""
    return _arg(require_tensor(input)._array, dim, keepdim, True)


@numpy_keywords
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The index of the first smallest element along `dim`, or in the flattened tensor."""
    return _arg(require_tensor(input)._array, dim, keepdim, False)


def _arg(x: np.ndarray, dim: int | None, keepdim: bool, largest: bool) -> Tensor:
    if dim is None:
        found = _place_of_extreme(tape.reshape(x, (-1,)), 0, largest)
        return wrap(found.reshape((1,) * x.ndim if keepdim else ()))
    found = _place_of_extreme(x, place := axis(dim, x.ndim), largest)
    return wrap(found if keepdim else found.squeeze(place))


@numpy_keywords
def max(
    input: Tensor,
    dim: int | Tensor | None = None,
    keepdim: bool = False,
    *,
    other: Tensor | None = None,
) -> Any:
    """The largest element; with `dim`, (values, indices) along it; with a tensor, `maximum`."""
    return _extreme(input, dim if other is None else other, keepdim, True)


@numpy_keywords
def min(
    input: Tensor,
    dim: int | Tensor | None = None,
    keepdim: bool = False,
    *,
    other: Tensor | None = None,
) -> Any:
    """The smallest element; with `dim`, (values, indices) along it; with a tensor, `minimum`."""
    return _extreme(input, dim if other is None else other, keepdim, False)


def _extreme(input: Tensor, dim: Any, keepdim: bool, largest: bool) -> Tensor | Selection:
    if dim is None:
        return (amax if largest else amin)(input, None, keepdim)
    if isinstance(dim, Variable):
        return (maximum if largest else minimum)(input, dim)  # type: ignore[arg-type]
    place = axis(dim, require_tensor(input)._array.ndim)
    return select_at(input, place, _place_of_extreme(input._array, place, largest), keepdim)


def select_at(input: Tensor, axis: int, indices: np.ndarray, keepdim: bool = True) -> Selection:
    """The elements at these indices along an axis, which goes unless it is kept."""
    values = _gather(input, axis, wrap(indices))
    if not keepdim:
        indices = indices.squeeze(axis)
        values = _reshape(values, indices.shape)
    return Selection(values, wrap(indices))
