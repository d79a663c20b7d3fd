"""Copies with the elements reversed, rolled, repeated or in windows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import read
from tinyreg.autograd.op import op
from tinyreg.kernels.tensor.copying import reverse_rows
from tinyreg.ops import Op
from tinyreg.ops.base.creation import from_numpy
from tinyreg.ops.base.dtypes import require_tensor
from tinyreg.ops.base.keywords import numpy_keywords
from tinyreg.ops.index.gathering import index_select, require_indices
from tinyreg.ops.index.lookups import slices
from tinyreg.ops.shape.shapes import Ints, axes_of, axis, remembered, shape_of, sizes
from tinyreg.ops.shape.views import _reshape

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = ["flip", "fliplr", "flipud", "repeat_interleave", "roll", "rot90", "tile"]


@remembered
def _reversing(ndim: int, axes: tuple[int, ...]) -> Any:
    return (*[slice(None, None, -1 if i in axes else 1) for i in range(ndim)], ...)


def _flipped(x: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    view = x[_reversing(x.ndim, axes)]
    if x.size < 2**12 or x.ndim - 1 not in axes or x.strides[-1] != x.itemsize or x.itemsize == 2:
        return tape.copy(view)
    out, rows = tape.empty(x.shape, x.dtype), (-1, x.shape[-1])
    tape.run(reverse_rows, tape.reshape(view[..., ::-1], rows), out.reshape(rows))
    return out


def _rolled(x: np.ndarray, shift: int, axis: int) -> np.ndarray:
    out = tape.empty(x.shape, x.dtype)
    if x.size:
        source, target = x.swapaxes(0, axis), out.swapaxes(0, axis)
        cut = shift % len(source)
        tape.assign(target[cut:], source[: len(source) - cut])
        tape.assign(target[:cut], source[len(source) - cut :])
    return out


_flip: Op = op(_flipped, lambda g, axes: _flip(g, axes), name="flip", native=True)
_roll: Op = op(_rolled, lambda g, shift, axis: _roll(g, -shift, axis), name="roll", native=True)


def flip(input: Tensor, *which: Ints, dims: Ints | None = None) -> Tensor:
    """A copy with these dimensions reversed."""
    given = sizes(which if dims is None else (dims,))
    return _flip(input, axes_of(given, require_tensor(input)._array.ndim) if given else ())


def flipud(input: Tensor) -> Tensor:
    """A copy with the rows reversed."""
    return flip(input, 0)


def fliplr(input: Tensor) -> Tensor:
    """A copy with the columns reversed."""
    return flip(input, 1)


def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """A copy turned by `k` right angles from the first of `dims` towards the second."""
    first, second = axes_of(dims, input.ndim)
    flipped = flip(input, [(), (second,), (first, second), (first,)][k % 4])
    return flipped.transpose(first, second) if k % 2 else flipped


def roll(input: Tensor, shifts: Ints, dims: Ints | None = None) -> Tensor:
    """Shift along `dims`, or in the flattened tensor. What leaves one end enters the other."""
    if dims is None:
        return roll(input.flatten(), shifts, 0).reshape_as(input)
    steps, places = sizes((shifts,)), sizes((dims,))
    if len(steps) != len(places) or not steps:
        raise RuntimeError(f"each of the dimensions {dims} needs one shift, not {shifts}")
    for step, place in zip(steps, places, strict=True):
        input = _roll(input, step, axis(place, input._array.ndim))
    return input


# Broadcasts to `wide`, whose pairs of axes then merge into those of `new`.
_repeat = op(
    lambda x, wide, new: tape.full(wide, x, x.dtype).reshape(new),
    lambda g, wide: _reshape(g, wide),
    name="repeat",
    native=True,
)


@remembered
def _tiling(shape: tuple[int, ...], times: tuple[int, ...]) -> tuple[tuple[int, ...], ...]:
    """The shape with a 1 before each size, then with a count there, and the result's."""
    if len(times) < len(shape):
        raise RuntimeError(f"shape {shape} needs at least {len(shape)} repeats, not {times}")
    pairs = list(zip(times, (1,) * (len(times) - len(shape)) + shape, strict=True))
    narrow = tuple(n for _, size in pairs for n in (1, size))
    return narrow, sum(pairs, ()), tuple(count * size for count, size in pairs)


def repeat(input: Tensor, *counts: Ints, repeats: Sequence[int] | None = None) -> Tensor:
    """Copies of the whole tensor, this many along each dimension."""
    narrow, wide, new = _tiling(input._array.shape, shape_of(counts, repeats))
    return _repeat(_reshape(input, narrow), wide, new)


def tile(input: Tensor, *counts: Ints, dims: Sequence[int] | None = None) -> Tensor:
    """`repeat`, where counts left out at the front are 1."""
    times = shape_of(counts, dims)
    return repeat(input, (1,) * (input.ndim - len(times)) + times)


@numpy_keywords
def repeat_interleave(
    input: Tensor, repeats: int | Tensor | None = None, dim: int | None = None
) -> Tensor:
    """Each slice along `dim` (or each element) several times in a row.

    Alone, `input` says how often to repeat each of 0, 1, 2 and so on.
    """
    if repeats is None:
        counts = read(require_indices(input))
        if counts.ndim != 1 or (counts < 0).any():
            raise RuntimeError(f"repeats must be a vector without negative counts, not {counts}")
        return from_numpy(np.repeat(np.arange(len(counts)), counts))
    if dim is None:
        input, dim = input.flatten(), 0
    shape, place = input._array.shape, axis(dim, input._array.ndim)
    before, size, after = shape[:place], shape[place], shape[place + 1 :]
    if not isinstance(repeats, int | np.integer):
        return index_select(input, dim, repeat_interleave(require_tensor(repeats).expand(size)))
    (count,), narrow = shape_of((repeats,)), _reshape(input, (*before, size, 1, *after))
    return _repeat(narrow, (*before, size, count, *after), (*before, size * count, *after))


def unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """A copy of the windows of `size` along a dimension. Each lies along a new last one."""
    length = input.size(dimension)
    if not 0 <= size <= length or step < 1:
        raise RuntimeError(
            f"windows of {size} every {step} do not fit a dimension of size {length}"
        )
    place, starts = dimension % input._array.ndim, np.arange(0, length - size + 1, step)
    windows = slices.take(input, (place, place + 1), np.add.outer(starts, np.arange(size)))
    return windows.movedim(place + 1, -1).contiguous()


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    flip = flip
    fliplr = fliplr
    flipud = flipud
    repeat = repeat
    repeat_interleave = repeat_interleave
    roll = roll
    rot90 = rot90
    tile = tile
    unfold = unfold
