"""Transforms of pixel values and of the kind of image."""

from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import read, wrap
from tinyreg.autograd.modes import mode
from tinyreg.autograd.op import op
from tinyreg.kernels.images import colors
from tinyreg.ops.random.streams import state_of
from tinyreg.ops.random.tensors import randperm
from tinyreg.transforms import images
from tinyreg.transforms.base import MayEdit, Transform, settings, shaped_like, spread, uniform
from tinyreg.transforms.images import in_floats, is_pillow, per_channel

__all__ = ["ColorJitter", "Grayscale", "Normalize", "PILToTensor", "ToPILImage", "ToTensor"]


@settings
class PILToTensor(Transform):
    """A Pillow image or an (H, W, C) array as a (C, H, W) tensor of the same values."""

    def _one(self, img: Any) -> Any:
        if not isinstance(img, Tensor):
            array = np.asarray(img) if is_pillow(img) else img
            if not isinstance(array, np.ndarray):
                raise TypeError(f"{self!r} takes an image, not a {type(img).__name__}")
            if array.ndim < 2:
                raise ValueError(f"{self!r} takes (H, W) or (H, W, C) arrays, not {array.shape}")
            img = images.from_array(images.channels_first(np.atleast_3d(array)))
        return self.batch(img)

    def batch(self, examples: Tensor) -> Tensor:
        return examples


class ToTensor(PILToTensor):
    """A Pillow image or an (H, W, C) array as a (C, H, W) tensor. Bytes are divided by 255."""

    def _one(self, img: Any) -> Any:
        return super()._one(img.convert("L") if is_pillow(img) and img.mode == "1" else img)

    def batch(self, examples: Tensor) -> Tensor:
        return images.to_unit_range(examples)


@settings
class ToPILImage(Transform):
    """A (C, H, W) tensor or an (H, W, C) array as a Pillow image. Floats run from 0 to 1."""

    mode: str | None = None

    def _one(self, img: Any) -> Any:
        if is_pillow(img):
            return img.convert(self.mode or img.mode)
        if not isinstance(img, Tensor | np.ndarray):
            raise TypeError(f"{self!r} takes a tensor or an array, not a {type(img).__name__}")
        array = read(img) if isinstance(img, Tensor) else img
        if isinstance(img, Tensor) and array.ndim == 3:
            array = array.transpose(1, 2, 0)
        if array.ndim not in (2, 3) or array.shape[2:] > (4,):
            raise ValueError(f"{self!r} takes one image of 1 to 4 channels, not {tuple(img.shape)}")
        if array.dtype.kind == "f" and self.mode != "F":
            array = (array.clip(0, 1) * 255).astype(np.uint8)
        return images.to_pillow(array, self.mode)

    def batch(self, examples: Tensor) -> Tensor:
        raise TypeError("a batch stays a tensor: drop ToPILImage, as every transform takes tensors")


def standardized(planes: np.ndarray, mean: Any, std: Any) -> np.ndarray:
    out, layout = tape.empty(planes.shape, planes.dtype), (planes.shape[1], planes.dtype)
    means, stds = per_channel("mean", mean, *layout), per_channel("std", std, *layout)
    tape.run(colors.standardize, planes, means, stds, out)
    return out


_standard: Any = op(standardized, lambda g, std: _standard(g, 0, std), native=True)


@settings
class Normalize(MayEdit):
    """(image − mean) / std, with one value of each, or one for each channel."""

    mean: Any
    std: Any
    inplace: bool = False

    def __post_init__(self) -> None:
        self._numbers("mean")
        self._require(all(self._numbers("std")), "std", "other than 0")

    def batch(self, examples: Tensor) -> Tensor:
        planes, kind = self._planes(examples), examples._array.dtype
        if kind.kind != "f":
            raise TypeError(f"Normalize needs floats, not {kind} pixels: put ToTensor() before it")
        return shaped_like(examples, in_floats(lambda x: _standard(x, self.mean, self.std), planes))


class Coloring(Transform):
    """One channel is gray and three are RGB. A second or a fourth is alpha."""

    def _one(self, img: Any) -> Any:
        if is_pillow(img) and img.mode in ("P", "CMYK", "YCbCr", "HSV"):
            img = img.convert("RGB")
        return super()._one(img)

    def batch(self, examples: Tensor) -> Tensor:
        planes = self._planes(examples)
        if not 1 <= planes._array.shape[1] <= 4:
            raise ValueError(f"{self!r} takes 1 to 4 channels, not {planes.shape[1]}")
        _, white = images.value_range(planes._array.dtype)
        return shaped_like(examples, in_floats(lambda x: self._recolor(x, white), planes))

    def _recolor(self, planes: Tensor, white: float) -> Tensor:
        raise NotImplementedError


@settings
class Grayscale(Coloring):
    """0.299 R + 0.587 G + 0.114 B, in one channel or three."""

    num_output_channels: int = 1

    def __post_init__(self) -> None:
        self._require(self.num_output_channels in (1, 3), "num_output_channels", "1 or 3")

    def _one(self, img: Any) -> Any:
        if is_pillow(img) and img.mode == "RGB":
            gray = img.convert("L")
            return gray if self.num_output_channels == 1 else gray.convert("RGB")
        return super()._one(img)

    def _recolor(self, planes: Tensor, white: float) -> Tensor:
        channels = planes._array.shape[1]
        shares = np.array(colors.LUMA if channels > 2 else [1], planes._array.dtype)
        without_alpha = planes if channels == len(shares) else planes[:, :-1]
        gray = (without_alpha * wrap(shares[:, None, None])).sum(1, keepdim=True)
        return gray if self.num_output_channels == 1 else gray.repeat(1, 3, 1, 1)


@settings
class ColorJitter(Coloring):
    """Change brightness, contrast, saturation and hue by uniform draws, in a random order.

    Each is a range, or its half-width: around a factor of 1, or for hue around no turn of the
    colour wheel. Float images must run from 0 to 1, and the result is clamped to that.
    """

    brightness: Any = 0
    contrast: Any = 0
    saturation: Any = 0
    hue: Any = 0

    def __post_init__(self) -> None:
        for name in ("brightness", "contrast", "saturation"):
            self._interval(name, 0, 2, low=0)
        self._interval("hue", 0, 2, low=-0.5, high=0.5)

    @staticmethod
    def get_params(brightness: Any, contrast: Any, saturation: Any, hue: Any) -> tuple[Any, ...]:
        """Draw the order of the four changes, then a factor for each, or None if it is off."""
        given = brightness or 0, contrast or 0, saturation or 0, hue or 0
        pairs = zip(given, ColorJitter(*given)._ranges(), strict=True)
        return randperm(4), *(uniform(*ends) if setting else None for setting, ends in pairs)

    def _ranges(self) -> list[tuple[float, ...]]:
        factors = self.brightness, self.contrast, self.saturation
        bounds = [v if isinstance(v, tuple) else (max(1 - v, 0), 1 + v) for v in factors]
        return [*bounds, spread(self.hue)]

    def _recolor(self, planes: Tensor, white: float) -> Tensor:
        if mode.enabled and planes.requires_grad:
            raise RuntimeError("ColorJitter has no gradient: apply it to image.detach()")
        table, out = np.array(self._ranges(), np.float64), tape.copy(planes._array)
        flat = out.reshape(*out.shape[:2], out.shape[2] * out.shape[3])
        tape.run(colors.jitter, state_of(self._generator), table, white, flat)
        return wrap(out)
