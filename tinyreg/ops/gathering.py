"""Reading and writing at indices along one dimension."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import Variable, wrap
from tinyreg.autograd.op import op
from tinyreg.kernels import axes
from tinyreg.kernels.compiler import Kernel
from tinyreg.ops import Op
from tinyreg.ops.dtypes import Operand, operand, require_tensor
from tinyreg.ops.keywords import numpy_keywords
from tinyreg.ops.pointwise import zero_slope
from tinyreg.ops.shapes import around, axis, broadcast_shapes
from tinyreg.ops.views import _expand

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = [
    "gather",
    "index_add",
    "index_copy",
    "scatter",
    "scatter_add",
    "scatter_reduce",
    "take",
    "take_along_dim",
]


def _run(kernel: Kernel, size: int, source: np.ndarray, index: np.ndarray, *rest: Any) -> None:
    try:
        tape.run(kernel, source, index, *rest)
    except IndexError:
        wrong = index[(index < 0) | (index >= size)][0]
        raise RuntimeError(
            f"index {wrong} is out of bounds for a dimension of size {size}"
        ) from None


def _gathered(x: np.ndarray, axis: int, index: np.ndarray) -> np.ndarray:
    if x.dtype.char == "e":  # kernels know no float16, but can move its bits
        return _gathered(x.view(np.int16), axis, index).view(x.dtype)
    out, source = tape.empty(index.shape, x.dtype), around(x, axis)
    places = around(index, axis)
    _run(axes.gather, source.shape[1], source, places, out.reshape(places.shape))
    return out


def _scatter_into(
    out: np.ndarray, source: np.ndarray, axis: int, index: np.ndarray, add: bool
) -> np.ndarray:
    target = around(out, axis)
    _run(axes.scatter, target.shape[1], around(source, axis), around(index, axis), add, target)
    return out


# The index has the shape of the other tensors, except along the axis.
_gather = op(
    _gathered,
    lambda g, shape, axis, index: _add_to_zeros(g, shape, axis, index),
    name="gather",
    native=True,
)
_add_to_zeros: Op = op(
    lambda x, size, axis, index: _scatter_into(tape.full(size, 0, x.dtype), x, axis, index, True),
    lambda g, axis, index: _gather(g, axis, index),
    name="scatter",
    native=True,
)
_scatter: Op = op(
    lambda x, source, axis, index, add: _scatter_into(tape.copy(x), source, axis, index, add),
    lambda g, axis, index, add: (
        g if add else _scatter(g, zero_slope(_gather(g, axis, index)), axis, index, False)
    ),
    lambda g, axis, index: _gather(g, axis, index),
    name="scatter",
    native=True,
)


def require_indices(index: Tensor) -> Tensor:
    if require_tensor(index)._array.dtype.kind != "i":
        raise RuntimeError(f"indices must be integers, not {index.dtype}: call .long()")
    return index


def _corner(x: Tensor, index: Tensor, whole: int | None) -> Tensor:
    """The part of `x` that an index covers, with all of one axis."""
    have, need = x._array.shape, list(index._array.shape)
    if whole is not None and len(have) == len(need) > 0:
        need[whole] = have[whole]
    if have == tuple(need):
        return x
    if len(have) != len(need) or any(map(operator.lt, have, need)):
        raise RuntimeError(f"an index of shape {index._array.shape} does not fit shape {have}")
    return x[tuple(map(slice, need))]


@numpy_keywords
def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """The elements that `index` names along `dim`: out[i][j] = input[i][index[i][j]] for dim 1."""
    place = axis(dim, require_tensor(input)._array.ndim)
    return _gather(_corner(input, require_indices(index), place), place, index)


def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Operand | None = None,
    *,
    value: float | None = None,
    reduce: str | None = None,
) -> Tensor:
    """A copy with `src` written where `gather` would read."""
    if reduce not in (None, "add"):
        raise RuntimeError(f"reduce must be None or 'add', not {reduce!r}")
    source, place = operand(value if src is None else src), axis(dim, input._array.ndim)
    if not isinstance(source, Variable):
        source = wrap(tape.full(require_tensor(index)._array.shape, source, input._array.dtype))
    if source._array.dtype != input._array.dtype:
        raise RuntimeError(f"cannot scatter {source.dtype} into {input.dtype}: convert one")
    corner = _corner(input, require_indices(index), place)
    result = _scatter(corner, _corner(source, index, None), place, index, reduce == "add")
    if corner is input:
        return result
    whole = input.clone()
    _corner(whole, index, place).copy_(result)
    return whole


def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """A copy with `src` added where `gather` would read."""
    return scatter(input, dim, index, src, reduce="add")


def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """A copy with the "sum", "mean", "amax" or "amin" of what `scatter` sends to each place."""
    if reduce in ("amax", "amin"):
        return _scatter_extreme(input, dim, index, src, reduce == "amax", include_self)
    if reduce not in ("sum", "mean"):
        raise RuntimeError(f"reduce must be 'sum', 'mean', 'amax' or 'amin', not {reduce!r}")
    totals = scatter_add(input if include_self else scatter(input, dim, index, 0), dim, index, src)
    if reduce == "sum":
        return totals
    counts = scatter(input.new_full(input.shape, include_self), dim, index, 1, reduce="add")
    return totals.div(
        counts.clamp_min(1), rounding_mode=None if input.is_floating_point() else "floor"
    )


def _extremes(start: Any, dim: int, index: Any, src: Any, largest: bool) -> np.ndarray:
    out, places = start.copy(), list(np.indices(index.shape, sparse=True))
    places[dim] = index
    with np.errstate(invalid="ignore"):
        (np.maximum if largest else np.minimum).at(out, tuple(places), src)
    return out


# The values of the first argument, with the gradient of the second.
_valued_as = op(lambda values, path: tape.copy(values), None, lambda g: g, native=True)


def _scatter_extreme(
    input: Tensor, dim: int, index: Tensor, src: Tensor, largest: bool, include_self: bool
) -> Tensor:
    src = _corner(src, index, None)
    any_sent = scatter(input.detach(), dim, index, src.detach())  # which also checks the arguments
    start = input if include_self else any_sent
    best = wrap(tape.call_python(_extremes, start._array, dim, index._array, src._array, largest))
    kept, won = input == best, src == gather(best, dim, index)
    ties = scatter_add(kept.to(src.dtype), dim, index, won.to(src.dtype))
    winners = scatter_reduce(input * kept, dim, index, src * won, "sum", include_self=include_self)
    return _valued_as(best, winners / ties)


def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """`gather`, with the other dimensions broadcast."""
    if dim is None:
        return take(input, indices.flatten())
    x, index = input.movedim(dim, -1), indices.movedim(dim, -1)
    batch = broadcast_shapes(x.shape[:-1], index.shape[:-1])
    return gather(x.expand(*batch, -1), -1, index.expand(*batch, -1)).movedim(-1, dim).contiguous()


def take(input: Tensor, index: Tensor) -> Tensor:
    """The elements at these places of the flattened tensor."""
    flat = input.flatten()
    return flat[index] if require_indices(index).ndim else flat[index.flatten()].reshape(())


def as_vector(index: Tensor) -> Tensor:
    if require_indices(index)._array.ndim > 1:
        raise IndexError(f"the index must be a vector, not of shape {index._array.shape}")
    return index if index._array.ndim else index.reshape(1)


def _slices(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """An index of whole slices along `dim`, as one of the single elements of `source`."""
    vector, shape = as_vector(index)._array, list(input._array.shape)
    place = axis(dim, len(shape))
    shape[place] = len(vector)
    if require_tensor(source)._array.shape != tuple(shape):
        raise RuntimeError(f"the source has shape {source.shape} where {shape} is needed")
    column = vector[(..., *[None] * (len(shape) - place - 1))]
    return wrap(_expand(column, tuple(shape)), None, index._version)


def index_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1
) -> Tensor:
    """A copy with alpha · source added to the slices that `index` names."""
    places = _slices(input, dim, index, source)
    return scatter_add(input, dim, places, source if alpha == 1 else source * alpha)


def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """A copy with `source` in the slices that `index` names."""
    return scatter(input, dim, _slices(input, dim, index, source), source)
