"""Shifts, flips, crops and padding. They move whole pixels, so they are exact in any dtype."""

import functools
from typing import Any, ClassVar

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.op import op
from tinyreg.jit.compiler import Kernel
from tinyreg.kernels.images import crops as kernels
from tinyreg.kernels.images.crops import BORDERS, CONSTANT
from tinyreg.ops.random.streams import state_of
from tinyreg.transforms.base import Transform, pair, settings, shaped_like
from tinyreg.transforms.images import is_pillow, per_channel, size_of

__all__ = [
    "CenterCrop",
    "Pad",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomShift",
    "RandomVerticalFlip",
]

Size = tuple[int, ...]


def cut(images: Any, windows: np.ndarray, border: int, fill: Any, size: Size) -> np.ndarray:
    if images.dtype.char in "e?":  # the kernel reads neither float16 nor booleans
        wide = cut(tape.copy(images, np.float32), windows, border, fill, size)
        return tape.copy(wide, images.dtype)
    out = tape.empty((*images.shape[:2], *size), images.dtype)
    fill = per_channel("fill", fill, images.shape[1], images.dtype)
    tape.run(kernels.cut, images, windows, border, fill, out)
    return out


def paste(grad: Any, windows: np.ndarray, border: int, size: Size) -> np.ndarray:
    if border == CONSTANT:  # no pixel was read twice, so the gradient is just another cut
        inverse = tape.empty(windows.shape, np.int64)
        tape.run(kernels.invert, windows, inverse)
        return cut(grad, inverse, CONSTANT, 0, size)
    out = tape.full((*grad.shape[:2], *size), 0, grad.dtype)
    tape.run(kernels.paste, grad, windows, border, out)
    return out


_cut: Any = op(
    cut, lambda g, windows, border, shape: _paste(g, windows, border, shape[2:]), native=True
)
_paste: Any = op(
    paste, lambda g, windows, border, shape: _cut(g, windows, border, 0, shape[2:]), native=True
)


@functools.lru_cache(maxsize=256)
def _for_all(top: int, left: int) -> np.ndarray:
    return np.array([[top, left, 1, 1]], np.int64)


class _Window(Transform):
    fill: Any = 0
    padding_mode: Any = "constant"
    moves_pixels = True

    def _plan(self, count: int, old: Size, signals: bool) -> tuple[np.ndarray, Size]:
        """The windows, as `kernels.cut` takes them, and their size."""
        raise NotImplementedError

    def _draw(self, kernel: Kernel, count: int, *arguments: Any) -> np.ndarray:
        windows = tape.empty((count, 4), np.int64)
        tape.run(kernel, state_of(self._generator), *arguments, windows)
        return windows

    def _one(self, img: Any) -> Any:
        if self.fill != 0 or self.padding_mode != "constant" or not is_pillow(img):
            return super()._one(img)
        windows, (height, width) = self._plan(1, old := img.size[::-1], False)
        [[top, left, down, across]] = windows.tolist()
        if down < 0 or across < 0:
            return img.transpose(int(down < 0))  # Pillow's codes for the two flips
        if top == left == 0 and (height, width) == old:
            return img
        return img.crop((left, top, left + width, top + height))

    def batch(self, examples: Tensor) -> Tensor:
        planes = self._planes(examples)
        shape, border = planes._array.shape, BORDERS.index(self.padding_mode)
        windows, size = self._plan(shape[0], shape[2:], planes is not examples)
        return shaped_like(examples, _cut(planes, windows, border, self.fill, size))


@settings
class RandomShift(_Window):
    """Move by a uniform whole number from −k to k on each spatial axis.

    Zeros fill the gap, or with `wrap`, what left on the other side.
    """

    k: int
    wrap: bool = False
    padding_mode = property(lambda self: "wrap" if self.wrap else "constant")

    def __post_init__(self) -> None:
        self._numbers("k", 0, low=0, whole=True)

    def _plan(self, count: int, old: Size, signals: bool) -> tuple[np.ndarray, Size]:
        k, down = self.k, 0 if signals else self.k
        return self._draw(kernels.draw_corners, count, -down, 2 * down + 1, -k, 2 * k + 1), old


@settings
class _Flip(_Window):
    p: float = 0.5
    axis: ClassVar[int]

    def __post_init__(self) -> None:
        self._probability()

    def _plan(self, count: int, old: Size, signals: bool) -> tuple[np.ndarray, Size]:
        return self._draw(kernels.draw_flips, count, self.p, self.axis, old[self.axis]), old


class RandomHorizontalFlip(_Flip):
    """Swap left and right with probability `p`. A signal is reversed."""

    axis = 1


class RandomVerticalFlip(_Flip):
    """Swap top and bottom with probability `p`."""

    axis = 0
    takes_signals = False


class Sized(Transform):
    """A transform with a `size`. For a signal, one number means its only axis."""

    size: Any
    moves_pixels = True

    def _check_size(self) -> None:
        self._numbers("size", 0, 1, 2, low=1, whole=True)

    def _has_one_size(self) -> bool:
        return type(self.size) is int or len(self.size) == 1

    def _size(self, signals: bool) -> Size:
        if not signals:
            return pair(self.size)
        self._require(self._has_one_size(), "size", "one number for signals")
        return 1, pair(self.size)[1]


class _Padding(_Window):
    padding: Any

    def _check_padding(self) -> None:
        if self.padding is not None:
            self._numbers("padding", 0, 1, 2, 4, whole=True)
        self._numbers("fill")
        self._require(self.padding_mode in BORDERS, "padding_mode", f"one of {BORDERS}")

    def _padded(self, old: Size, signals: bool) -> tuple[int, int, Size]:
        """The margins above and on the left, and the size with all four."""
        given = self.padding if isinstance(self.padding, tuple) else (self.padding or 0,)
        if signals:
            self._require(not any(given[1::2]), "padding", "0 above and below a signal")
            given = given if len(given) == 4 else (given[0], 0)
        left, top, right, bottom = (given * 4)[:4]
        return top, left, (old[0] + top + bottom, old[1] + left + right)


@settings
class Pad(_Padding):
    """Add a margin: one width, (sides, top and bottom), or (left, top, right, bottom)."""

    padding: Any
    fill: Any = 0
    padding_mode: str = "constant"

    def __post_init__(self) -> None:
        self._require(self.padding is not None, "padding", "a width")
        self._check_padding()

    def _plan(self, count: int, old: Size, signals: bool) -> tuple[np.ndarray, Size]:
        top, left, size = self._padded(old, signals)
        if min(size) < 0:
            self._require(False, "padding", f"within an image of {old}")
        return _for_all(-top, -left), size


@settings
class CenterCrop(_Window, Sized):
    """Keep the middle `size` = (height, width). A smaller image is padded with zeros."""

    size: Any

    def __post_init__(self) -> None:
        self._check_size()

    def _plan(self, count: int, old: Size, signals: bool) -> tuple[np.ndarray, Size]:
        size = self._size(signals)
        return _for_all(_half(old[0] - size[0]), _half(old[1] - size[1])), size


def _half(spare: int) -> int:
    """Half of `spare`, rounded as torchvision rounds it."""
    return round(spare / 2) if spare >= 0 else -(-spare // 2)


@settings
class RandomCrop(_Padding, Sized):
    """Pad as `Pad` does, then keep `size` = (height, width) pixels from a uniform place."""

    size: Any
    padding: Any = None
    pad_if_needed: bool = False
    fill: Any = 0
    padding_mode: str = "constant"

    def __post_init__(self) -> None:
        self._check_size()
        self._check_padding()
        self._require(np.min(self.padding or 0) >= 0, "padding", "at least 0")

    @staticmethod
    def get_params(img: Any, output_size: Any) -> tuple[int, ...]:
        """Draw (top, left, height, width) for `functional.crop`."""
        windows, size = RandomCrop(output_size)._plan(1, size_of(img), signals=False)
        return *windows[0, :2].tolist(), *size

    def _plan(self, count: int, old: Size, signals: bool) -> tuple[np.ndarray, Size]:
        size, (top, left, padded) = self._size(signals), self._padded(old, signals)
        down, across = padded[0] - size[0], padded[1] - size[1]
        if min(down, across) < 0 and not self.pad_if_needed:
            raise ValueError(
                f"cannot crop {size} from an image of {padded}, padding included: "
                "crop less, or pass pad_if_needed=True"
            )
        block = min(down, 0) - top, abs(down) + 1, min(across, 0) - left, abs(across) + 1
        return self._draw(kernels.draw_corners, count, *block), size
