"""The largest and smallest elements over dimensions, and where they are."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import Variable, wrap
from tinyreg.autograd.op import op
from tinyreg.kernels.tensor import ordering
from tinyreg.ops.base.dtypes import require_tensor
from tinyreg.ops.base.exact_reads import listeners, report
from tinyreg.ops.base.keywords import numpy_keywords
from tinyreg.ops.elementwise.choices import _where, maximum, minimum
from tinyreg.ops.elementwise.pointwise import zero_slope
from tinyreg.ops.index.lookups import elements
from tinyreg.ops.reduce.sums import Dims, _aligned, _sum, fold, layout
from tinyreg.ops.shape.shapes import axes_of, axis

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


def comparable(x: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A dense array of this shape, for a kernel that compares. Kernels know no float16."""
    half = x.dtype.char == "e"
    dense = x if x.flags.c_contiguous and not half else tape.copy(x, np.float32 if half else None)
    return dense.reshape(shape)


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
    if listeners:
        report(np.equal, input, 0)
    # Here an empty `dim` reduces nothing, whereas in other reductions it means every dimension.
    axes = () if dim in ((), []) else axes_of(dim, x.ndim)
    result = wrap(fold(ufunc, x if x.dtype.kind == "b" else tape.copy(x, bool), axes, keepdim))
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
    return _place_of_extreme(input, dim, keepdim, True)


@numpy_keywords
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The index of the first smallest element along `dim`, or in the flattened tensor."""
    return _place_of_extreme(input, dim, keepdim, False)


def _place_of_extreme(input: Tensor, dim: int | None, keepdim: bool, largest: bool) -> Tensor:
    x = require_tensor(input)._array
    place = None if dim is None else axis(dim, x.ndim)
    axes = axes_of(place, x.ndim)
    shape, lines = layout(x.shape, axes, keepdim)
    if not lines[1]:
        raise IndexError(f"a tensor of shape {x.shape} has no extreme along dimensions {axes}")
    places = tape.empty(shape, np.int64)
    tape.run(ordering.find_extreme, comparable(x, lines), largest, places.ravel())
    return wrap(places)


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
    return select_at(input, dim, _place_of_extreme(input, dim, keepdim, largest))


def select_at(input: Tensor, dim: int, indices: Tensor) -> Selection:
    """The elements at these indices along `dim`. With one for each line, they may lack it."""
    return Selection(elements.take(input, dim % (input._array.ndim or 1), indices), indices)


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    all = all
    amax = amax
    amin = amin
    aminmax = aminmax
    any = any
    argmax = argmax
    argmin = argmin
    max = max
    min = min
