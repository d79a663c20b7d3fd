"""Linear maps and window maxima over the last dimensions: all pooling, resampling and padding.

Each is described axis by axis. An axis has a table with a row per output position, which lists the
input positions that it reads. A position outside the input is padding.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tinyreg import tape
from tinyreg._arguments import flag
from tinyreg.autograd.graph import wrap
from tinyreg.autograd.op import op
from tinyreg.jit.vector_loops import SLACK
from tinyreg.jit.vectors import VECTOR_BYTES
from tinyreg.kernels.layers import pooling as kernels
from tinyreg.ops.base.dtypes import cast
from tinyreg.ops.base.operands import WORK_PER_ELEMENT

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

Sizes = tuple[int, ...]


def outer(ufunc: np.ufunc, tables: Sequence[np.ndarray]) -> np.ndarray:
    """Combine the tables of the axes into one (positions, taps), both in row-major order."""
    whole = tables[0]
    for table in tables[1:]:
        whole = ufunc(whole[:, None, :, None], table[:, None])
        whole = whole.reshape(whole.shape[0] * whole.shape[1], whole.shape[2] * whole.shape[3])
    return whole


def flat_positions(size: Sizes, tables: Sequence[np.ndarray]) -> np.ndarray:
    """The combined table, as positions in a flattened plane. Padding is negative."""
    steps = [math.prod(size[axis + 1 :]) for axis in range(len(size))]
    scaled = [
        np.where((table >= 0) & (table < n), table * step, -math.prod(size) - 1)
        for table, n, step in zip(tables, size, steps, strict=True)
    ]
    return np.ascontiguousarray(outer(np.add, scaled), np.int64)


class Mixing(NamedTuple):
    """A sparse matrix that maps planes of shape `size` to planes of shape `out`.

    It is stored in runs, along which source and target both step by one under the same weight.
    """

    size: Sizes
    out: Sizes
    sources: np.ndarray
    targets: np.ndarray
    lengths: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, size: Sizes, out: Sizes, positions: np.ndarray, weights: Any = 1.0) -> Mixing:
        # Tap by tap, so that no sum has to wait for the one before.
        taps, targets = np.nonzero(positions.T >= 0)
        weights = np.broadcast_to(weights, positions.shape)[targets, taps].astype(np.float64)
        sources, begins = positions[targets, taps], np.ones(len(taps), bool)
        begins[1:] = (np.diff(sources) != 1) | (np.diff(targets) != 1) | (np.diff(weights) != 0)
        lengths = np.diff(np.flatnonzero(begins), append=len(taps))
        return cls(size, out, sources[begins], targets[begins], lengths, weights[begins])

    @classmethod
    def separable(cls, size: Sizes, axes: Sequence[tuple[np.ndarray, Any]]) -> Mixing:
        """From each axis's table and the weights of its entries."""
        tables = [table for table, _ in axes]
        weights = outer(np.multiply, [np.broadcast_to(w, table.shape) for table, w in axes])
        return cls.of(size, tuple(map(len, tables)), flat_positions(size, tables), weights)

    def transposed(self) -> Mixing:
        return Mixing(self.out, self.size, self.targets, self.sources, self.lengths, self.weights)


class Windows(NamedTuple):
    """Where each maximum is sought, in planes of shape `size` that give planes of shape `out`."""

    size: Sizes
    out: Sizes
    positions: np.ndarray

    @classmethod
    def of(cls, size: Sizes, tables: Sequence[np.ndarray]) -> Windows:
        clipped = []
        for table, n in zip(tables, size, strict=True):
            inside = (table >= 0) & (table < n)
            if not inside.any(1).all():
                raise RuntimeError(
                    f"a window holds nothing but padding for an input of size {size}"
                )
            # Padding repeats the nearest real entry, which changes neither maxima nor ties.
            low = np.where(inside, table, n).min(1, keepdims=True)
            clipped.append(table.clip(low, np.where(inside, table, 0).max(1, keepdims=True)))
        return cls(size, tuple(map(len, tables)), flat_positions(size, clipped))


def _planes(x: np.ndarray, rank: int) -> np.ndarray:
    return tape.reshape(x, (math.prod(x.shape[:-rank]), math.prod(x.shape[-rank:])))


def _across_planes(kernel: Any, x: np.ndarray, room: int, *arguments: Any) -> None:
    """Call a kernel whose results take `room` positions per plane."""
    size = (x.shape[1] + room) * (VECTOR_BYTES // x.itemsize) + SLACK
    spare = tape.empty((tape.get_num_threads(), size), x.dtype)
    work = WORK_PER_ELEMENT * len(x) * max(x.shape[1], room)
    tape.in_parts(kernel, work)(x, spare, *arguments)


def _mixed(x: np.ndarray, mixing: Mixing) -> np.ndarray:
    planes, room = _planes(x, len(mixing.size)), math.prod(mixing.out)
    out = tape.empty(x.shape[: -len(mixing.size)] + mixing.out, x.dtype)
    _across_planes(kernels.mix, planes, room, *mixing[2:], out.reshape(len(planes), room))
    return out


def _maxima(x: np.ndarray, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
    planes, room = _planes(x, len(windows.size)), len(windows.positions)
    out = tape.empty(x.shape[: -len(windows.size)] + windows.out, x.dtype)
    winners = tape.empty((len(planes), room), np.int32 if x.itemsize == 4 else np.int64)
    results = (out.reshape(winners.shape), winners.view(x.dtype))
    _across_planes(kernels.maxima, planes, 2 * room, windows.positions, *results)
    return out, winners


def _spread_out(g: np.ndarray, winners: np.ndarray, size: Sizes, rank: int) -> np.ndarray:
    out = tape.empty(size, g.dtype)
    values, work = tape.reshape(g, winners.shape), WORK_PER_ELEMENT * out.size
    tape.in_parts(kernels.spread, work)(values, winners, _planes(out, rank))
    return out


def _picked(x: np.ndarray, winners: np.ndarray, size: Sizes, rank: int) -> np.ndarray:
    out = tape.empty(size, x.dtype)
    tape.run(kernels.pick, _planes(x, rank), winners, out.reshape(winners.shape))
    return out


_mix: Callable[..., Any] = op(
    _mixed, lambda g, mixing: _mix(g, mixing.transposed()), name="resample", native=True
)
_max = op(
    _maxima,
    lambda g, winners, shape, windows: _spread(g, winners, shape, len(windows.size)),
    name="max_pool",
    native=True,
    extras=("winners",),
)
_spread: Callable[..., Any] = op(
    _spread_out, lambda g, winners, shape, rank: _pick(g, winners, shape, rank), native=True
)
_pick: Callable[..., Any] = op(
    _picked, lambda g, winners, shape, rank: _spread(g, winners, shape, rank), native=True
)


def _in_floats(function: Any, input: Tensor, *tables: Any) -> Tensor:
    kind = input._array.dtype
    if kind.char in "fd":
        return function(input, *tables)
    return cast(function(cast(input, np.dtype(np.float64)), *tables), kind)


def mix(input: Tensor, mixing: Mixing) -> Tensor:
    """Apply a linear map to the last dimensions, which must be `mixing.size`."""
    return _in_floats(_mix, input, mixing)


def window_maxima(input: Tensor, windows: Windows, return_indices: bool) -> Any:
    """The maximum of each window and, if asked, where it lies in its flattened plane."""
    if not (return_indices and flag(return_indices, "return_indices")):
        return _in_floats(_max, input, windows)
    x = input._array
    maxima, winners = _maxima(x if x.dtype.char in "fd" else tape.copy(x, np.float64), windows)
    output = _in_floats(_pick, input, winners, maxima.shape, len(windows.size))
    return output, wrap(tape.copy(winners.reshape(maxima.shape), np.int64))
