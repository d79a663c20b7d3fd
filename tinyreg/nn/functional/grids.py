"""Warping images by a grid of positions, on which −1 and 1 are the edges."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tinyreg import tape
from tinyreg._arguments import checks_flags, require_choice
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.autograd.op import op
from tinyreg.kernels.layers import grids
from tinyreg.kernels.layers.grids import CHUNK, GRID, IMAGES, PADDINGS, VALUES
from tinyreg.ops import Op
from tinyreg.ops.base.dtypes import require_tensor
from tinyreg.ops.base.operands import flat, kernel_dtype
from tinyreg.ops.layers.pooling import Sizes
from tinyreg.ops.matrix.products import _mm
from tinyreg.ops.shape.views import _reshape

__all__ = ["affine_grid", "grid_sample"]


@functools.lru_cache(4)
def _affine_basis(height: int, width: int, corners: bool, kind: np.dtype) -> np.ndarray:
    """The flattened grid that each of a matrix's six entries makes alone."""
    y, x = ((2 * np.arange(n) + 1 - n) / (max(n - 1, 1) if corners else n) for n in (height, width))
    basis = np.zeros((2, 3, height, width, 2), kind)
    for row in range(2):
        basis[row, ..., row] = np.broadcast_arrays(x, y[:, None], 1)
    return basis.reshape(6, -1)


@checks_flags
def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The positions (N, H, W, 2) to which matrices (N, 2, 3) send the pixels of (N, C, H, W)."""
    shape, kind = require_tensor(theta)._array.shape, theta._array.dtype
    if len(size) != 4 or shape != (size[0], 2, 3) or min(size[2:]) < 1:
        raise ValueError(f"theta must be (N, 2, 3) for (N, C, H, W), not {shape} for {size}")
    if kind.kind != "f":
        raise ValueError(f"theta must be floating-point, not {theta.dtype}: call .float()")
    count, _, height, width = map(int, size)
    basis = wrap(_affine_basis(height, width, bool(align_corners), kind))
    return _reshape(_mm(_reshape(theta, (count, 6)), basis), (count, height, width, 2))


class _Reading(NamedTuple):
    """How images are read, and how often that is differentiated in x and in y."""

    shapes: tuple[Sizes, Sizes, Sizes]  # of the values, the images and the grid
    style: tuple[int, int, int]
    x: int = 0
    y: int = 0

    def run(self, task: int, images: Any, grid: np.ndarray, values: Any) -> np.ndarray:
        kind = grid.dtype
        out = tape.full(self.shapes[task], 0, kind)
        given = flat(images, kind), flat(grid, kind), flat(values, kind)
        written = out.ravel(), tape.empty((CHUNK, 4), np.int64), tape.empty((CHUNK, 12), kind)
        settings = *self.style, self.x, self.y
        tape.run(grids.sample, task, *given, *settings, *written, *self.shapes[IMAGES])
        return out

    def along(self, steps: Any) -> list[tuple[Any, "_Reading"]]:
        """For x and for y, the grid's steps as (N, 1, H', W'), and the derivative they multiply."""
        further = self._replace(x=self.x + 1), self._replace(y=self.y + 1)
        return [(steps[:, None, :, :, axis], reading) for axis, reading in enumerate(further)]


# The three gradients of Σ values · (images read at the grid) are each other's derivatives.
_read: Op = op(
    lambda images, grid, how: how.run(VALUES, images, grid, None),
    lambda g, grid, how: _spread(g, grid, how),
    lambda g, images, grid, how: _slopes(images, grid, g, how),
    name="grid_sample",
    native=True,
)
_spread: Op = op(
    lambda values, grid, how: how.run(IMAGES, None, grid, values),
    lambda g, grid, how: _read(g, grid, how),
    lambda g, values, grid, how: _slopes(g, grid, values, how),
    name="grid_sample_images",
    native=True,
)
_slopes: Op = op(
    lambda images, grid, values, how: how.run(GRID, images, grid, values),
    lambda g, grid, values, how: sum(_spread(values * s, grid, d) for s, d in how.along(g)),
    lambda g, images, grid, values, how: sum(
        _slopes(images, grid, values * s, d) for s, d in how.along(g)
    ),
    lambda g, images, grid, how: sum(_read(images, grid, d) * s for s, d in how.along(g)),
    name="grid_sample_grid",
    native=True,
)


@checks_flags
def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Images (N, C, H, W) read at the (x, y) positions in `grid`, of shape (N, H', W', 2)."""
    require_choice(mode, "mode", ("bilinear", "nearest"))
    require_choice(padding_mode, "padding_mode", PADDINGS)
    kernel_dtype("grid_sample", input, grid)
    images, points = input._array.shape, grid._array.shape
    if len(images) != 4 or 0 in images[2:] or len(points) != 4 or points[::3] != (images[0], 2):
        raise RuntimeError(f"expected (N, C, H, W) and (N, H', W', 2), not {images} and {points}")
    style = mode == "nearest", PADDINGS.index(padding_mode), bool(align_corners)
    return _read(input, grid, _Reading((images[:2] + points[1:3], images, points), style))
