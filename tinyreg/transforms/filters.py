"""Resizing and blurring, which filter one axis after the other."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.op import op
from tinyreg.kernels.images import filters as kernels
from tinyreg.ops.random.tensors import rand
from tinyreg.transforms.base import Transform, pair, settings, shaped_like, uniform
from tinyreg.transforms.boxes import Boxed
from tinyreg.transforms.images import in_floats, is_pillow, size_of
from tinyreg.transforms.interpolation import TAPS, Interpolating, InterpolationMode
from tinyreg.transforms.windows import Size, Sized

__all__ = ["GaussianBlur", "RandomResizedCrop", "Resize"]

Tables = tuple[np.ndarray, np.ndarray]


def filtered(x: Any, sources: Any, weights: Any, transposed: bool, axis: int, size: int) -> Any:
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    count, lines, inner = len(x), math.prod(before[1:]), math.prod(after)
    x = tape.reshape(x, (count, lines, x.shape[axis], inner))
    swap = inner == 1 and lines >= 16  # with the lines last, the kernel's loop vectorizes
    out = tape.full((count, 1, size, lines) if swap else (count, lines, size, inner), 0, x.dtype)
    x = tape.copy(x.swapaxes(1, 3)) if swap else x
    tape.run(kernels.add_filtered, x, sources, weights, transposed, out)
    return (tape.copy(out.swapaxes(1, 3)) if swap else out).reshape(*before, size, *after)


def _filtered_rule(
    g: Any, sources: Any, weights: Any, transposed: bool, axis: int, shape: Size
) -> Any:
    return _filtered(g, sources, weights, not transposed, axis, shape[axis])


_filtered: Any = op(filtered, _filtered_rule, native=True)


def filter_axis(x: Any, axis: int, tables: Tables) -> Any:
    """Filter any axis but the first."""
    return _filtered(x, *tables, False, axis, tables[0].shape[1])


def _empty_tables(planes: Tensor, *shape: int) -> Tables:
    return tape.empty(shape, np.int64), tape.empty(shape, planes._array.dtype)


def blurred(planes: Tensor, reaches: Size, sigmas: Iterable[np.ndarray]) -> Tensor:
    """Blur along x, then y. Each axis has one sigma for all the images, or one for each."""
    for axis, reach, of_axis in zip((3, 2), reaches, sigmas, strict=True):
        tables = _empty_tables(planes, len(of_axis), planes.shape[axis], reach)
        tape.run(kernels.gaussian_taps, of_axis, *tables)
        planes = filter_axis(planes, axis, tables)
    return planes


@settings
class GaussianBlur(Transform):
    """Blur over `kernel_size` = (width, height) pixels, with a `sigma` drawn from a range."""

    kernel_size: Any
    sigma: Any = (0.1, 2.0)

    def __post_init__(self) -> None:
        sizes = self._numbers("kernel_size", 0, 1, 2, low=1, whole=True)
        self._require(all(size % 2 for size in sizes), "kernel_size", "odd")
        self._interval("sigma", 0, 1, 2)
        self._require(pair(self.sigma)[0] > 0, "sigma", "above 0")

    def batch(self, examples: Tensor) -> Tensor:
        return shaped_like(examples, in_floats(self._blur, self._planes(examples)))

    def _blur(self, planes: Tensor) -> Tensor:
        low, high = pair(self.sigma)
        draws = rand(len(planes), dtype=planes.dtype)._array
        sigmas = tape.apply(np.add, tape.apply(np.multiply, draws, high - low), low)
        return blurred(planes, pair(self.kernel_size), (sigmas, sigmas))

    @staticmethod
    def get_params(sigma_min: float, sigma_max: float) -> float:
        """Draw a sigma for `functional.gaussian_blur`."""
        return uniform(sigma_min, sigma_max)


class _Resizing(Sized, Interpolating):
    antialias: bool | None

    def _check_resizing(self) -> None:
        self._check_size()
        self._check_interpolation(*InterpolationMode)

    def _plan(self, count: int, old: Size, signals: bool) -> tuple[np.ndarray, Size]:
        """The boxes (top, left, height, width) to read, and the size to give them."""
        raise NotImplementedError

    def _one(self, img: Any) -> Any:
        if not is_pillow(img):
            return super()._one(img)
        # Pillow does this itself, without turning a whole photograph into floats.
        boxes, size = self._plan(1, img.size[::-1], signals=False)
        top, left, height, width = boxes[0].tolist()
        if (width, height) != img.size:
            img = img.crop((left, top, left + width, top + height))
        return img.resize(size[::-1], self._pillow_code())

    def batch(self, examples: Tensor) -> Tensor:
        if self.interpolation not in TAPS:
            wanted = f"one of {', '.join(TAPS)} for tensors and arrays"
            self._require(False, "interpolation", wanted)
        planes = self._planes(examples)
        if 0 in (old := planes._array.shape[2:]):
            raise ValueError(f"cannot resize examples of shape {tuple(examples.shape[1:])}")
        boxes, size = self._plan(len(planes), old, planes is not examples)
        return shaped_like(examples, in_floats(lambda x: self._resize(x, boxes, size), planes))

    def _resize(self, planes: Tensor, boxes: np.ndarray, size: Size) -> Tensor:
        taps, antialias = TAPS[self.interpolation], bool(self.antialias)
        centered = self.interpolation != "nearest"
        for axis, (old, new) in enumerate(zip(planes._array.shape[2:], size, strict=True)):
            spread = max(old / new, 1) if antialias and taps > 1 else 1
            tables = _empty_tables(planes, len(boxes), new, math.ceil(taps * spread))
            tape.run(kernels.resize_taps, boxes, axis, taps, centered, antialias, *tables)
            planes = filter_axis(planes, 2 + axis, tables)
        return planes


@settings
class Resize(_Resizing):
    """Resize to (height, width). One number is the shorter side, and `max_size` caps the longer."""

    size: Any
    interpolation: Any = "bilinear"
    max_size: int | None = None
    antialias: bool | None = True

    def __post_init__(self) -> None:
        self._check_resizing()
        if self.max_size is not None:
            self._require(self._has_one_size(), "size", "one number beside max_size")
            self._numbers("max_size", 0, low=pair(self.size)[0] + 1, whole=True)

    def _plan(self, count: int, old: Size, signals: bool) -> tuple[np.ndarray, Size]:
        size = self._size(signals)
        if self._has_one_size() and not signals:
            short, long = size[0], size[0] * max(old) // min(old)
            if self.max_size is not None and long > self.max_size:
                short, long = max(self.max_size * short // long, 1), self.max_size
            size = (long, short) if old[1] <= old[0] else (short, long)
        return np.array([[0, 0, *old]], np.int64), size


@settings
class RandomResizedCrop(_Resizing, Boxed):
    """Resize a random box to `size`. `scale` is its share of the area, `ratio` its width/height."""

    size: Any
    scale: Any = (0.08, 1.0)
    ratio: Any = (3 / 4, 4 / 3)
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    def __post_init__(self) -> None:
        self._check_resizing()
        self._check_boxes()

    @staticmethod
    def get_params(img: Any, scale: Any, ratio: Any) -> tuple[int, ...]:
        """Draw (top, left, height, width) for `functional.resized_crop`."""
        boxes, _ = RandomResizedCrop(1, scale, ratio)._plan(1, size_of(img), signals=False)
        return tuple(boxes[0].tolist())

    def _plan(self, count: int, old: Size, signals: bool) -> tuple[np.ndarray, Size]:
        height, width = old
        if not signals:  # if no draw fits, the largest central box of an allowed ratio
            height = min(old[0], max(round(old[1] / self.ratio[0]), 1))
            width = min(old[1], max(round(old[0] * self.ratio[1]), 1))
        central = (old[0] - height) // 2, (old[1] - width) // 2, height, width
        return self._draw_boxes(count, old, self.ratio, 0, central), self._size(signals)
