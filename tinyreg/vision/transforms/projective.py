"""Warps that move the four corners of an image freely."""

from typing import Any

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import read
from tinyreg.ops import public as ops
from tinyreg.transforms.base import settings, uniform
from tinyreg.transforms.containers import at_rate
from tinyreg.transforms.images import size_of
from tinyreg.transforms.warps import Plan, Warp, pixel_grid
from tinyreg.transforms.windows import Size

__all__ = ["RandomPerspective"]

PILLOW_PERSPECTIVE = 2


def _homographies(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The (N, 3, 3) matrices that take each set of four `ends` back to `starts`."""
    places = np.concatenate([ends, np.ones((len(ends), 4, 1))], axis=2)
    system = np.zeros((len(ends), 4, 2, 8))
    system[:, :, 0, :3] = system[:, :, 1, 3:6] = places
    system[..., 6:] = -starts[:, :, None] * ends[:, :, None, :]
    entries = np.linalg.pinv(system.reshape(-1, 8, 8), 1e-15) @ starts.reshape(8)
    return np.c_[entries, np.ones(len(ends))].reshape(-1, 3, 3)


class Perspective(Warp):
    takes_signals = False

    def _corners(self, count: int, size: Size) -> tuple[np.ndarray, np.ndarray]:
        """Four points (x, y), and where they go in each image."""
        raise NotImplementedError

    def _one(self, img: Any) -> Any:
        if not self._suits_pillow(img):
            return super()._one(img)
        matrix = _homographies(*self._corners(1, size := size_of(img)))
        return self._by_pillow(img, size, PILLOW_PERSPECTIVE, matrix.ravel()[:8].tolist())

    def _plan(self, count: int, size: Size, kind: np.dtype, signals: bool) -> Plan:
        matrices, center = _homographies(*self._corners(count, size)), np.array(size[::-1]) / 2
        pixels = pixel_grid(size, np.dtype(float))[0] + center[:, None]
        places = matrices[..., :2] @ pixels + matrices[..., 2:]
        with np.errstate(all="ignore"):  # a place on the horizon reads the fill
            grids = (places[:, :2] / places[:, 2:] - center[:, None]).astype(kind)
        return np.array([[1, 0, 0, 0, 1, 0]], kind), grids, size


@settings
class RandomPerspective(Perspective):
    """With probability `p`, move each corner inwards by up to `distortion_scale` × half a side."""

    distortion_scale: float = 0.5
    p: float = 0.5
    interpolation: Any = "bilinear"
    fill: Any = 0

    def __post_init__(self) -> None:
        self._check_sampling()
        self._probability()
        self._probability("distortion_scale")

    @staticmethod
    def get_params(width: int, height: int, distortion_scale: float) -> tuple[Any, Any]:
        """Draw (startpoints, endpoints) for `functional.perspective`."""
        starts, ends = RandomPerspective(distortion_scale)._corners(1, (height, width))
        return starts.tolist(), ends[0].tolist()

    def _corners(self, count: int, size: Size) -> tuple[np.ndarray, np.ndarray]:
        sides, far = np.array(size[::-1]), np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
        choices = (self.distortion_scale * (sides // 2)).astype(int) + 1
        moves = (read(ops.rand(count, 4, 2)) * choices).astype(int)
        starts = far * (sides - 1)
        return starts, starts + moves * (1 - 2 * far)

    def _one(self, img: Any) -> Any:
        skipped = self._suits_pillow(img) and uniform(0, 1) >= self.p
        return img if skipped else super()._one(img)

    def batch(self, examples: Tensor) -> Tensor:
        return at_rate(self.p, super().batch(examples), examples)
