"""Shifts, flips, crops and padding. They move whole pixels, so they are exact in any dtype."""

from typing import Any, ClassVar

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.op import op
from tinyreg.kernels import windows as kernels
from tinyreg.kernels.compiler import Kernel
from tinyreg.kernels.windows import BORDERS, CONSTANT, WRAP
from tinyreg.ops.streams import state_of
from tinyreg.transforms.base import Transform, pair, settings, shaped_like
from tinyreg.transforms.images import per_channel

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
    out = tape.full((*grad.shape[:2], *size), 0, grad.dtype)
    tape.run(kernels.paste, grad, windows, border, out)
    return out


_cut: Any = op(
    cut, lambda g, windows, border, shape: _paste(g, windows, border, shape[2:]), native=True
)
_paste: Any = op(
    paste, lambda g, windows, border, shape: _cut(g, windows, border, 0, shape[2:]), native=True
)


def _draw(kernel: Kernel, planes: Tensor, *arguments: Any) -> np.ndarray:
    windows = tape.empty((len(planes), 4), np.int64)
    tape.run(kernel, state_of(None), *arguments, windows)
    return windows


def _fixed(planes: Tensor, top: int, left: int) -> np.ndarray:
    return np.tile(np.array([top, left, 1, 1], np.int64), (len(planes), 1))


@settings
class RandomShift(Transform):
    """Move by a uniform whole number from −k to k on each spatial axis.

    Zeros fill the gap, or with `wrap`, what left on the other side.
    """

    k: int
    wrap: bool = False
    moves_pixels = True

    def __post_init__(self) -> None:
        self._numbers("k", 0, low=0, whole=True)

    def batch(self, examples: Tensor) -> Tensor:
        planes, k = self._planes(examples), self.k
        down = k if examples.ndim == 4 else 0
        windows = _draw(kernels.draw_corners, planes, -down, 2 * down + 1, -k, 2 * k + 1)
        border = WRAP if self.wrap else CONSTANT
        return shaped_like(examples, _cut(planes, windows, border, 0, planes.shape[2:]))


@settings
class _Flip(Transform):
    p: float = 0.5
    axis: ClassVar[int]
    moves_pixels = True

    def __post_init__(self) -> None:
        self._probability()

    def batch(self, examples: Tensor) -> Tensor:
        planes = self._planes(examples, signals=self.axis == 1)
        size = planes.shape[2:]
        windows = _draw(kernels.draw_flips, planes, self.p, self.axis, size[self.axis])
        return shaped_like(examples, _cut(planes, windows, CONSTANT, 0, size))


class RandomHorizontalFlip(_Flip):
    """Swap left and right with probability `p`. A signal is reversed."""

    axis = 1


class RandomVerticalFlip(_Flip):
    """Swap top and bottom with probability `p`."""

    axis = 0


class Framed(Transform):
    """The settings that crops and padding share. For a signal, one number means its only axis."""

    size: Any
    padding: Any
    padding_mode: str
    moves_pixels = True

    def _check_size(self) -> None:
        self._numbers("size", 0, 1, 2, low=1, whole=True)

    def _check_padding(self) -> None:
        if self.padding is not None:
            self._numbers("padding", 0, 1, 2, 4, whole=True)
        self._numbers("fill")
        self._require(self.padding_mode in BORDERS, "padding_mode", f"one of {BORDERS}")

    def _size(self, signals: bool) -> Size:
        if not signals:
            return pair(self.size)
        self._require(np.size(self.size) == 1, "size", "one number for signals")
        return 1, pair(self.size)[1]

    def _margins(self, examples: Tensor) -> Size:
        """Left, top, right and bottom."""
        given = self.padding if isinstance(self.padding, tuple) else (self.padding or 0,)
        if examples.ndim == 4:
            return (given * 4)[:4]
        self._require(not any(given[1::2]), "padding", "0 above and below a signal")
        return ((given[0], 0) * 2) if len(given) < 4 else given


@settings
class Pad(Framed):
    """Add a margin: one width, (sides, top and bottom), or (left, top, right, bottom)."""

    padding: Any
    fill: Any = 0
    padding_mode: str = "constant"

    def __post_init__(self) -> None:
        self._require(self.padding is not None, "padding", "a width")
        self._check_padding()

    def batch(self, examples: Tensor) -> Tensor:
        planes, (left, top, right, bottom) = self._planes(examples), self._margins(examples)
        size = planes.shape[2] + top + bottom, planes.shape[3] + left + right
        self._require(min(size) >= 0, "padding", f"within an image of {tuple(planes.shape[2:])}")
        windows, border = _fixed(planes, -top, -left), BORDERS.index(self.padding_mode)
        return shaped_like(examples, _cut(planes, windows, border, self.fill, size))


@settings
class CenterCrop(Framed):
    """Keep the middle `size` = (height, width). A smaller image is padded with zeros."""

    size: Any

    def __post_init__(self) -> None:
        self._check_size()

    def batch(self, examples: Tensor) -> Tensor:
        planes, size = self._planes(examples), self._size(examples.ndim == 3)
        spare = (have - want for have, want in zip(planes.shape[2:], size, strict=True))
        corner = (round(n / 2) if n >= 0 else -(-n // 2) for n in spare)
        return shaped_like(examples, _cut(planes, _fixed(planes, *corner), CONSTANT, 0, size))


@settings
class RandomCrop(Framed):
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

    def batch(self, examples: Tensor) -> Tensor:
        planes, size = self._planes(examples), self._size(examples.ndim == 3)
        left, top, right, bottom = self._margins(examples)
        padded = planes.shape[2] + top + bottom, planes.shape[3] + left + right
        down, across = padded[0] - size[0], padded[1] - size[1]
        if min(down, across) < 0 and not self.pad_if_needed:
            raise ValueError(
                f"cannot crop {size} from an image of {padded}, padding included: "
                "crop less, or pass pad_if_needed=True"
            )
        block = min(down, 0) - top, abs(down) + 1, min(across, 0) - left, abs(across) + 1
        windows = _draw(kernels.draw_corners, planes, *block)
        border = BORDERS.index(self.padding_mode)
        return shaped_like(examples, _cut(planes, windows, border, self.fill, size))
