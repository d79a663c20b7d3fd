"""Warps, and the affine ones. What comes from outside the image is `fill`."""

import dataclasses
import functools
import math
import warnings
from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.op import op
from tinyreg.kernels.images import warps as kernels
from tinyreg.kernels.images.warps import MARGIN
from tinyreg.ops.random.streams import state_of
from tinyreg.transforms.base import settings, shaped_like, spread, uniform
from tinyreg.transforms.images import in_floats, is_pillow, per_channel
from tinyreg.transforms.interpolation import TAPS, Interpolating
from tinyreg.transforms.windows import Size

__all__ = ["RandomAffine", "RandomRotation"]

Plan = tuple[np.ndarray, np.ndarray, Size]  # maps, grids, and the size of the result
PILLOW_AFFINE = 0


def warp(images: Any, maps: Any, grids: Any, taps: int, fill: Any, size: Size) -> np.ndarray:
    (count, channels, height, width), kind = images.shape, images.dtype
    frame = tape.empty((channels, height + 2 * MARGIN, width + 2 * MARGIN), kind)
    out = tape.empty((count, channels, *size), kind)
    fill, flat = per_channel("fill", fill, channels, kind), (count, channels, grids.shape[2])
    tape.run(kernels.warp, images, maps, grids, taps, fill, frame, out.reshape(flat))
    return out


def unwarp(grad: Any, maps: Any, grids: Any, taps: int, size: Size) -> np.ndarray:
    (count, channels), framed = grad.shape[:2], (size[0] + 2 * MARGIN, size[1] + 2 * MARGIN)
    frames = tape.full((count * channels, *framed), 0, grad.dtype)
    flat = tape.reshape(grad, (count, channels, grids.shape[2]))
    tape.run(kernels.unwarp, flat, maps, grids, taps, frames)
    return tape.copy(frames.reshape(count, channels, *framed)[..., MARGIN:-MARGIN, MARGIN:-MARGIN])


_warp: Any = op(
    warp, lambda g, maps, grids, taps, shape: _unwarp(g, maps, grids, taps, shape[2:]), native=True
)
_unwarp: Any = op(
    unwarp,
    lambda g, maps, grids, taps, shape: _warp(g, maps, grids, taps, 0, shape[2:]),
    native=True,
)


@functools.lru_cache(maxsize=8)
def pixel_grid(size: Size, kind: np.dtype) -> np.ndarray:
    """The x and y of each pixel from the centre, with shape (1, 2, pixels)."""
    ys, xs = (np.arange(n, dtype=kind) - (n - 1) / 2 for n in size)
    return np.stack(np.meshgrid(xs, ys)).reshape(1, 2, len(xs) * len(ys))


class Warp(Interpolating):
    fill: Any
    moves_pixels = True

    def _check_sampling(self) -> None:
        self._check_interpolation(*TAPS)
        self._set(fill=0 if self.fill is None else self.fill)
        self._numbers("fill")

    def _plan(self, count: int, size: Size, kind: np.dtype, signals: bool) -> Plan:
        raise NotImplementedError

    def _one(self, img: Any) -> Any:
        if is_pillow(img) and img.mode == "P" and TAPS[self.interpolation] > 1:
            # Palette entries are labels, which must not be blended.
            return dataclasses.replace(self, interpolation="nearest")(img)  # type: ignore[type-var]
        return super()._one(img)

    def _suits_pillow(self, img: Any) -> bool:
        plain = self.fill == 0 and TAPS[self.interpolation] == 1
        return is_pillow(img) and (plain or img.mode in ("L", "LA", "RGB", "RGBA", "CMYK", "P"))

    def _by_pillow(self, img: Any, size: Size, method: int, coefficients: Any) -> Any:
        """Let Pillow warp, as torchvision does. Its edges and its cubic are not PyTorch's."""
        fill = per_channel("fill", self.fill, len(img.getbands()), np.dtype(np.uint8)).tolist()
        color = tuple(fill) if len(fill) > 1 else fill[0]
        return img.transform(size[::-1], method, coefficients, self._pillow_code(), fillcolor=color)

    def batch(self, examples: Tensor) -> Tensor:
        apply = functools.partial(self._apply, signals=examples.ndim == 3)
        return shaped_like(examples, in_floats(apply, self._planes(examples)))

    def _apply(self, planes: Tensor, signals: bool) -> Tensor:
        x = planes._array
        if x.itemsize == 4 and max(x.shape[2:]) > 2**22:  # float32 could not count the pixels
            return self._apply(planes.double(), signals).float()
        maps, grids, size = self._plan(len(x), x.shape[2:], x.dtype, signals)
        return _warp(planes, maps, grids, TAPS[self.interpolation], self.fill, size)


class _Affine(Warp):
    degrees: Any
    center: Any

    def _one(self, img: Any) -> Any:
        if not self._suits_pillow(img):
            return super()._one(img)
        # Pillow counts places from the corner.
        maps, (height, width) = self._maps(1, img.size[::-1], np.dtype(float), False)
        [[xx, xy, x, yx, yy, y]] = maps.round(15).tolist()  # so that right angles are exact
        x += (img.width - xx * width - xy * height) / 2
        y += (img.height - yx * width - yy * height) / 2
        return self._by_pillow(img, (height, width), PILLOW_AFFINE, (xx, xy, x, yx, yy, y))

    def _maps(self, count: int, size: Size, kind: np.dtype, signals: bool) -> tuple[Any, Size]:
        """A map for each example, and the size of the results."""
        raise NotImplementedError

    def _plan(self, count: int, size: Size, kind: np.dtype, signals: bool) -> Plan:
        maps, size = self._maps(count, size, kind, signals)
        return maps, pixel_grid(size, kind), size

    def _check_turning(self) -> None:
        self._check_sampling()
        self._interval("degrees", 0, 2)
        if self.center is not None:
            self._numbers("center", 2)

    def _draw(self, count: int, size: Size, kind: np.dtype, bounds: Any, whole: bool) -> np.ndarray:
        x, y = self.center or (size[1] / 2, size[0] / 2)
        maps, center = tape.empty((count, 6), kind), (x - size[1] / 2, y - size[0] / 2)
        tape.run(kernels.draw_affine, state_of(self._generator), bounds, whole, *center, maps)
        return maps


@functools.lru_cache(maxsize=256)
def affine_bounds(degrees: Any, moves: Any, scale: Any, shear: Any) -> np.ndarray:
    """The ranges that `kernels.draw_affine` takes. `moves` are those of x and y, in pixels."""
    turn, lean = spread(degrees), spread(shear or 0)
    return np.r_[np.radians(turn), moves, scale or (1, 1), np.radians((*lean, 0, 0)[:4])]


def _moves(translate: Any, size: Size) -> tuple[float, ...]:
    x, y = (translate[0] * size[1], translate[1] * size[0]) if translate else (0, 0)
    return -x, x, -y, y


@settings
class RandomAffine(_Affine):
    """Shear, turn clockwise, scale and move, each by a uniform draw.

    `degrees` and `shear` are a range or its half-width, and four shears are ranges for x and y.
    `translate` is the largest move as shares of (width, height). Moves are rounded to whole pixels
    unless `subpixel` is set. A signal is scaled, and moved by `translate[0]`.
    """

    degrees: Any
    translate: Any = None
    scale: Any = None
    shear: Any = None
    interpolation: Any = "nearest"
    fill: Any = 0
    center: Any = None
    subpixel: bool = dataclasses.field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        self._check_turning()
        if self.translate is not None:
            self._numbers("translate", 2, low=0, high=1)
        if self.scale is not None:
            self._interval("scale", 2)
            self._require(self.scale[0] > 0, "scale", "above 0")
        if self.shear is not None:
            self._interval("shear", 0, 2, 4)

    @staticmethod
    def get_params(
        degrees: Any, translate: Any, scale_ranges: Any, shears: Any, img_size: Any
    ) -> tuple[Any, ...]:
        """Draw (angle, translate, scale, shear) for `functional.affine`, given (width, height)."""
        it = RandomAffine(degrees, translate, scale_ranges, shears)
        bounds = affine_bounds(it.degrees, _moves(it.translate, img_size[::-1]), it.scale, it.shear)
        angle, x, y, scale, *shear = (uniform(*ends) for ends in bounds.reshape(6, 2).tolist())
        return math.degrees(angle), (round(x), round(y)), scale, tuple(map(math.degrees, shear))

    def _maps(self, count: int, size: Size, kind: np.dtype, signals: bool) -> tuple[Any, Size]:
        translate = self.translate
        if signals:
            self._require(self.degrees in (0, (0, 0)), "degrees", "0 for signals")
            self._require(not self.shear, "shear", "None for signals")
            self._require(
                not self.center or self.center[1] == 0.5, "center", "(x, 0.5) for signals"
            )
            translate = translate and (translate[0], 0)
        largest = max(moves := _moves(translate, size))
        if 0 < largest <= 0.5 and (not self.subpixel or TAPS[self.interpolation] == 1):
            warnings.warn(
                f"{self!r} moves by at most {largest:.2g} pixels, which always rounds to none: "
                "pass subpixel=True with bilinear or bicubic interpolation",
                stacklevel=1,
            )
        bounds = affine_bounds(self.degrees, moves, self.scale, self.shear)
        return self._draw(count, size, kind, bounds, not self.subpixel), size


@settings
class RandomRotation(_Affine):
    """Turn anticlockwise by a uniform draw. `degrees` is a range or its half-width.

    `expand` enlarges the result to hold the whole image, so a batch must then share one angle.
    """

    degrees: Any
    interpolation: Any = "nearest"
    expand: bool = False
    center: Any = None
    fill: Any = 0
    takes_signals = False

    def __post_init__(self) -> None:
        self._check_turning()
        self._require(not (self.expand and self.center), "center", "None with expand=True")

    @staticmethod
    def get_params(degrees: Any) -> float:
        """Draw an angle for `functional.rotate`."""
        return uniform(*spread(degrees))

    def _maps(self, count: int, size: Size, kind: np.dtype, signals: bool) -> tuple[Any, Size]:
        least, most = spread(self.degrees)
        if self.expand and least != most:
            self._require(count == 1, "expand", "False for a batch, whose sizes would differ")
            least = most = uniform(least, most)
        bounds = affine_bounds((-most, -least), (0, 0, 0, 0), None, None)
        maps = self._draw(count, size, kind, bounds, False)
        return maps, _turned_size(size, math.radians(least)) if self.expand else size


def _turned_size(size: Size, angle: float) -> Size:
    """As in Pillow, each side grows by whole pixels at both ends, except at right angles."""
    cos, sin = round(abs(math.cos(angle)), 12), round(abs(math.sin(angle)), 12)
    if cos == 0:
        return size[::-1]
    return tuple(a + 2 * math.ceil((cos * a + sin * b - a) / 2) for a, b in (size, size[::-1]))
