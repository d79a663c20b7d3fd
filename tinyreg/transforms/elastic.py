"""Warps by smooth noise."""

import functools
from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg.kernels.images.filters import gaussian_taps
from tinyreg.ops.base import dtypes
from tinyreg.ops.random.tensors import rand
from tinyreg.transforms.base import pair, settings
from tinyreg.transforms.filters import Tables, filter_axis
from tinyreg.transforms.warps import Plan, Warp, pixel_grid
from tinyreg.transforms.windows import Size

__all__ = ["ElasticTransform"]


@settings
class ElasticTransform(Warp):
    """Move each pixel by smooth noise (Simard, Steinkraus and Platt, 2003).

    The move is `alpha` / 2 pixels times noise from −1 to 1, blurred by a Gaussian of `sigma`
    pixels. Each is one number or (x, y). A signal's time axis is warped.
    """

    alpha: Any = 50.0
    sigma: Any = 5.0
    interpolation: Any = "bilinear"
    fill: Any = 0

    def __post_init__(self) -> None:
        self._check_sampling()
        self._numbers("alpha", 0, 1, 2)
        self._numbers("sigma", 0, 1, 2, low=0)

    def _plan(self, count: int, size: Size, kind: np.dtype, signals: bool) -> Plan:
        grid = pixel_grid(size, kind)
        grids = tape.empty((count, *grid.shape[1:]), kind)
        if signals:
            tape.assign(grids[:, 1], 0)
        for axis in range(1 if signals else 2):
            # As in torchvision, both sigmas blur each axis's noise, and its own sizes the kernel.
            alpha, reach = pair(self.alpha)[axis], pair(self.sigma)[axis]
            # With the examples last, the blur is a vector loop over them.
            noise = rand(1, *size, count, dtype=dtypes.BY_NUMPY[kind])._array
            for along in (2,) if signals else (1, 2):
                tables = _smoothing(pair(self.sigma)[2 - along], reach, noise.shape[along], kind)
                noise = filter_axis(noise, along, tables)
            moves = tape.apply(np.multiply, noise.reshape(grid.shape[2], count), alpha)
            rest = (grid[0, axis] - alpha / 2)[:, None]
            tape.assign(grids[:, axis], tape.apply(np.add, moves, rest).T)
        return np.array([[1, 0, 0, 0, 1, 0]], kind), grids, size


@functools.lru_cache(maxsize=8)
def _smoothing(sigma: float, reach: float, size: int, kind: np.dtype) -> Tables:
    """The tables of a blur that ends 4 × `reach` pixels away. A tape treats them as constants."""
    shape = 1, size, int(8 * reach + 1) | 1 if sigma else 1
    tables = np.empty(shape, np.int64), np.empty(shape, kind)
    gaussian_taps(np.array([sigma or 1], np.float64), *tables)
    return tables
