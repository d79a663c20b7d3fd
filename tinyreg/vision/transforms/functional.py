"""`torchvision.transforms.functional`: each transform at fixed settings.

The functions take what the classes take, and treat all the images of a batch alike.
"""

from typing import Any

import numpy as np

from tinyreg import transforms
from tinyreg._tensor import Tensor
from tinyreg.ops.base import dtypes
from tinyreg.ops.random.streams import Generator
from tinyreg.transforms import images
from tinyreg.transforms.base import pair, settings
from tinyreg.transforms.filters import blurred
from tinyreg.transforms.interpolation import InterpolationMode as InterpolationMode
from tinyreg.transforms.values import Coloring
from tinyreg.transforms.warps import affine_bounds
from tinyreg.transforms.windows import Size
from tinyreg.vision._missing import submodule_or_missing
from tinyreg.vision.transforms import conversions, tones
from tinyreg.vision.transforms.projective import Perspective

__getattr__ = submodule_or_missing(__name__)
_SPARE = Generator()


def _fixed(transform: transforms.Transform, img: Any) -> Any:
    """Apply a random transform whose settings leave it no choice, without using up any draws.

    Scripts reuse a seed for an image and its mask. A draw used by a step that only the image
    takes would put the two out of line.
    """
    transform._set(_generator=_SPARE)
    return transform(img)


def _only(value: Any) -> tuple[float, float]:
    """The range that holds one value."""
    return float(value), float(value)


def get_image_size(img: Any) -> list[int]:
    """[width, height]."""
    return get_size(img)[::-1]


def get_size(inpt: Any) -> list[int]:
    """[height, width]."""
    return list(images.size_of(inpt))


def get_dimensions(img: Any) -> list[int]:
    """[channels, height, width]."""
    if images.is_pillow(img):
        return [len(img.getbands()), *get_size(img)]
    last = isinstance(img, np.ndarray) and images.has_channels_last(img)
    return [(1, *img.shape)[-1 if last else -3], *get_size(img)]


def get_image_num_channels(img: Any) -> int:
    """The number of channels."""
    return get_dimensions(img)[0]


def to_tensor(pic: Any) -> Tensor:
    """See `ToTensor`."""
    return transforms.ToTensor()(pic)


def pil_to_tensor(pic: Any) -> Tensor:
    """See `PILToTensor`."""
    return transforms.PILToTensor()(pic)


def to_image(inpt: Any) -> Tensor:
    """See `ToImage`."""
    return conversions.ToImage()(inpt)


def to_pil_image(pic: Any, mode: str | None = None) -> Any:
    """See `ToPILImage`."""
    return transforms.ToPILImage(mode)(pic)


def to_dtype(inpt: Tensor, dtype: Any = dtypes.float32, scale: bool = False) -> Tensor:
    """See `ToDtype`."""
    return conversions.ToDtype(dtype, scale)(inpt)


def convert_image_dtype(image: Tensor, dtype: Any = dtypes.float32) -> Tensor:
    """See `ConvertImageDtype`."""
    return to_dtype(image, dtype, scale=True)


def normalize(tensor: Any, mean: Any, std: Any, inplace: bool = False) -> Any:
    """See `Normalize`."""
    return transforms.Normalize(mean, std, inplace)(tensor)


def resize(
    img: Any,
    size: Any,
    interpolation: Any = "bilinear",
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Any:
    """See `Resize`."""
    return transforms.Resize(size, interpolation, max_size, antialias)(img)


def pad(img: Any, padding: Any, fill: Any = 0, padding_mode: str = "constant") -> Any:
    """See `Pad`."""
    return transforms.Pad(padding, 0 if fill is None else fill, padding_mode)(img)


def crop(img: Any, top: int, left: int, height: int, width: int) -> Any:
    """Keep a box. What lies outside the image is zero."""
    rows, columns = images.size_of(img)
    return pad(img, [int(n) for n in (-left, -top, left + width - columns, top + height - rows)])


def center_crop(img: Any, output_size: Any) -> Any:
    """See `CenterCrop`."""
    return transforms.CenterCrop(output_size)(img)


def resized_crop(
    img: Any,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Any,
    interpolation: Any = "bilinear",
    antialias: bool | None = True,
) -> Any:
    """`crop`, then `resize`."""
    return resize(crop(img, top, left, height, width), size, interpolation, antialias=antialias)


def hflip(img: Any) -> Any:
    """Swap left and right."""
    return _fixed(transforms.RandomHorizontalFlip(1), img)


def vflip(img: Any) -> Any:
    """Swap top and bottom."""
    return _fixed(transforms.RandomVerticalFlip(1), img)


def rotate(
    img: Any,
    angle: float,
    interpolation: Any = "nearest",
    expand: bool = False,
    center: Any = None,
    fill: Any = None,
) -> Any:
    """Turn anticlockwise by `angle` degrees."""
    return _fixed(transforms.RandomRotation(_only(angle), interpolation, expand, center, fill), img)


@settings
class _Affine(transforms.RandomAffine):
    move: tuple[float, ...] = ()  # the ranges of x and y, in pixels

    def _maps(self, count: int, size: Size, kind: np.dtype, signals: bool) -> tuple[Any, Size]:
        bounds = affine_bounds(self.degrees, self.move, self.scale, self.shear)
        return self._draw(1, size, kind, bounds, whole=False), size


def affine(
    img: Any,
    angle: float,
    translate: Any,
    scale: float,
    shear: Any,
    interpolation: Any = "nearest",
    fill: Any = None,
    center: Any = None,
) -> Any:
    """Shear by degrees in x or (x, y), turn clockwise, scale, and move by (x, y) pixels."""
    x, y = translate
    lean_x, lean_y = pair(tuple(shear)) if np.ndim(shear) else (shear, 0)
    ranges = _only(angle), None, _only(scale), _only(lean_x) + _only(lean_y)
    return _fixed(_Affine(*ranges, interpolation, fill, center, move=_only(x) + _only(y)), img)


@settings
class _Perspective(Perspective):
    starts: np.ndarray
    ends: np.ndarray
    interpolation: Any
    fill: Any

    def __post_init__(self) -> None:
        self._check_sampling()

    def _corners(self, count: int, size: Size) -> tuple[np.ndarray, np.ndarray]:
        return self.starts, self.ends[None]


def perspective(
    img: Any, startpoints: Any, endpoints: Any, interpolation: Any = "bilinear", fill: Any = None
) -> Any:
    """Warp so that four `startpoints` (x, y) land on four `endpoints`."""
    starts, ends = np.array(startpoints, float), np.array(endpoints, float)
    if not starts.shape == ends.shape == (4, 2):
        raise ValueError("perspective takes four startpoints and four endpoints, each (x, y)")
    return _Perspective(starts, ends, interpolation, fill)(img)


def gaussian_blur(img: Any, kernel_size: Any, sigma: Any = None) -> Any:
    """Blur. Both settings are one number or (x, y), and `sigma` follows the size by default."""
    sizes = pair(transforms.GaussianBlur(kernel_size).kernel_size)
    given = [0.15 * size + 0.35 for size in sizes] if sigma is None else sigma
    sigmas = np.broadcast_to(np.array(given, np.float64), 2).reshape(2, 1).copy()
    if not sigmas.min() > 0:
        raise ValueError(f"gaussian_blur's sigma must be above 0, not {sigma!r}")
    return images.through_batch(
        lambda batch: images.in_floats(lambda x: blurred(x, sizes, sigmas), batch), img
    )


def erase(img: Tensor, i: int, j: int, h: int, w: int, v: Any, inplace: bool = False) -> Tensor:
    """Set the `h` × `w` box at row `i` and column `j` of a tensor to `v`."""
    if not isinstance(img, Tensor):
        raise TypeError(f"erase takes a tensor, not a {type(img).__name__}")
    out = img if inplace else img.clone()
    out[..., i : i + h, j : j + w] = v
    return out


def adjust_brightness(img: Any, brightness_factor: float) -> Any:
    """Blend with black. A factor of 1 changes nothing."""
    return _fixed(transforms.ColorJitter(brightness=_only(brightness_factor)), img)


def adjust_contrast(img: Any, contrast_factor: float) -> Any:
    """Blend with the mean gray. A factor of 1 changes nothing."""
    return _fixed(transforms.ColorJitter(contrast=_only(contrast_factor)), img)


def adjust_saturation(img: Any, saturation_factor: float) -> Any:
    """Blend with the image in gray. A factor of 1 changes nothing."""
    return _fixed(transforms.ColorJitter(saturation=_only(saturation_factor)), img)


def adjust_hue(img: Any, hue_factor: float) -> Any:
    """Turn the colour wheel by −0.5 to 0.5 of a turn."""
    return _fixed(transforms.ColorJitter(hue=_only(hue_factor)), img)


@settings
class _Gamma(Coloring):
    gamma: float
    gain: float

    def __post_init__(self) -> None:
        self._numbers("gamma", 0, low=0)

    def _recolor(self, planes: Tensor, white: float) -> Tensor:
        return (self.gain * (planes / white) ** self.gamma).clamp(0, 1) * white


def adjust_gamma(img: Any, gamma: float, gain: float = 1) -> Any:
    """gain × image ** gamma, where white is 1."""
    return _Gamma(gamma, gain)(img)


def adjust_sharpness(img: Any, sharpness_factor: float) -> Any:
    """See `RandomAdjustSharpness`."""
    return tones.RandomAdjustSharpness(sharpness_factor, 1)(img)


def rgb_to_grayscale(img: Any, num_output_channels: int = 1) -> Any:
    """See `Grayscale`."""
    return transforms.Grayscale(num_output_channels)(img)


def invert(img: Any) -> Any:
    """See `RandomInvert`."""
    return tones.RandomInvert(1)(img)


def solarize(img: Any, threshold: float) -> Any:
    """See `RandomSolarize`."""
    return tones.RandomSolarize(threshold, 1)(img)


def posterize(img: Any, bits: int) -> Any:
    """See `RandomPosterize`."""
    return tones.RandomPosterize(bits, 1)(img)


def autocontrast(img: Any) -> Any:
    """See `RandomAutocontrast`."""
    return tones.RandomAutocontrast(1)(img)


def equalize(img: Any) -> Any:
    """See `RandomEqualize`."""
    return tones.RandomEqualize(1)(img)


horizontal_flip, vertical_flip, to_grayscale = hflip, vflip, rgb_to_grayscale
