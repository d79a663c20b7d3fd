"""Tensors, arrays and Pillow images, to and from a batch of shape (N, C, H, W)."""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import read, wrap
from tinyreg.kernels.images.colors import round_within
from tinyreg.ops.base import dtypes
from tinyreg.utils._optional import optional


def is_pillow(image: Any) -> bool:
    module = sys.modules.get("PIL.Image")  # a Pillow image can exist only if Pillow is imported
    return module is not None and isinstance(image, module.Image)


def is_image(value: Any) -> bool:
    return is_pillow(value) or getattr(value, "ndim", 0) > 1


def size_of(image: Any) -> tuple[int, int]:
    """The height and width of any kind of image."""
    if is_pillow(image):
        return image.height, image.width
    last = isinstance(image, np.ndarray) and has_channels_last(image)
    return tuple(image.shape[-3:-1] if last else image.shape[-2:])


def from_array(array: np.ndarray) -> Tensor:
    """A tensor with a copy of an array, which may be read-only or in another byte order."""
    tape.prevent_replay("transforms a NumPy array or a Pillow image")
    if array.dtype == np.bool_:  # Pillow's true is the byte 255
        array = array.view(np.uint8) != 0
    return wrap(np.array(array, array.dtype.newbyteorder("="), order="C"))


def through_batch(batch: Callable[[Tensor], Tensor], image: Any) -> Any:
    """Apply a function of (N, C, H, W) tensors to any kind of image."""
    if is_pillow(image):
        return _pillow_like(image, _on_array(batch, np.asarray(image), channels_last=True))
    if not isinstance(image, Tensor | np.ndarray):
        raise TypeError(
            f"expected a tensor, a NumPy array or a Pillow image, not a {type(image).__name__}"
        )
    if image.ndim < 2:
        raise ValueError(
            f"an image has shape (..., H, W), not {tuple(image.shape)}: "
            "for signals, call transform.batch() on a tensor of shape (N, C, L)"
        )
    if isinstance(image, np.ndarray):
        return _on_array(batch, image, has_channels_last(image))
    return _as_batch(batch, image)


def _as_batch(batch: Callable[[Any], Any], image: Any) -> Any:
    """Reshape a tensor or array to four dimensions, call `batch`, and undo the reshaping."""
    if image.ndim == 4:
        return batch(image)
    if image.ndim == 3:
        return batch(image[None])[0]
    leading, single = image.shape[:-3], (1, *image.shape)[-3:]
    out = batch(image.reshape(math.prod(leading), *single))
    bare = image.ndim == 2 and out.shape[1] == 1
    return out.reshape(*leading, *out.shape[2 if bare else 1 :])


def has_channels_last(array: np.ndarray) -> bool:
    """Guess whether an array is (H, W, C), as from image libraries, rather than (C, H, W)."""
    return array.ndim > 2 and array.shape[-1] <= 4 and array.shape[-1] < array.shape[-3]


def _on_array(batch: Callable[[Tensor], Tensor], array: np.ndarray, channels_last: bool) -> Any:
    planar = channels_first(array) if channels_last and array.ndim > 2 else array
    out = _as_batch(lambda planes: read(batch(from_array(planes))), planar)
    return out.swapaxes(-3, -2).swapaxes(-2, -1) if channels_last and out.ndim > 2 else out


def channels_first(array: np.ndarray) -> np.ndarray:
    return array.swapaxes(-1, -2).swapaxes(-2, -3)


def to_pillow(array: np.ndarray, mode: str | None = None) -> Any:
    """A Pillow image of an (H, W) or (H, W, C) array."""
    Image = optional("PIL.Image")
    if array.ndim == 3 and not array.flags.c_contiguous:
        planes, array = channels_first(array), np.empty(array.shape, array.dtype)
        # Copy a plane at a time. One copy of the whole would have a slow inner loop over the
        # channels.
        for channel, plane in enumerate(planes):
            array[..., channel] = plane
    image = Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)
    if mode is None or mode == image.mode:
        return image
    if array.dtype != np.uint8 or Image.getmodebands(mode) != len(image.getbands()):
        raise ValueError(f"mode {mode!r} does not fit {array.dtype} values of shape {array.shape}")
    return Image.frombytes(mode, image.size, image.tobytes())


def _pillow_like(original: Any, array: np.ndarray) -> Any:
    same_bands = math.prod(array.shape[2:]) == len(original.getbands())
    image = to_pillow(array, original.mode if same_bands and array.dtype == np.uint8 else None)
    if image.mode in ("P", "PA"):
        image.putpalette(original.palette)
    return image


def in_floats(function: Callable[[Tensor], Tensor], examples: Tensor) -> Tensor:
    """Apply a function of floats to any dtype. Integers are rounded and kept in their range."""
    kind = examples._array.dtype
    if kind.kind == "f":
        return function(examples) if kind.itemsize > 2 else function(examples.float()).half()
    floats = function(wrap(tape.copy(examples._array, np.promote_types(kind, np.float32))))._array
    out = tape.empty(floats.shape, kind)
    tape.run(round_within, tape.reshape(floats, (-1,)), *value_range(kind), out.reshape(-1))
    return wrap(out)


@functools.cache
def value_range(kind: np.dtype) -> tuple[float, float]:
    """The least and the most that a pixel can be. For floats, that is black and white."""
    limits = np.iinfo(kind) if kind.kind in "iu" else None
    return (float(limits.min), float(limits.max)) if limits else (0.0, 1.0)


def to_unit_range(examples: Tensor) -> Tensor:
    """Bytes as floats from 0 to 1. Other dtypes stay."""
    if examples._array.dtype != np.uint8:
        return examples
    return wrap(tape.apply(np.divide, tape.copy(examples._array, dtypes.to_numpy(None)), 255.0))


@functools.lru_cache(maxsize=256)
def per_channel(name: str, value: Any, channels: int, kind: np.dtype) -> np.ndarray:
    """A setting that is one number, or one for each channel, as a constant array."""
    values = np.array(value, np.float64).reshape(-1)
    if len(values) not in (1, channels):
        raise ValueError(
            f"{name}={value} has {len(values)} values, but the image has {channels} channel(s): "
            "give one value, or one for each channel"
        )
    low, high = value_range(kind)
    if kind.kind in "iu" and not low <= min(values) <= max(values) <= high:
        raise ValueError(f"{name}={value} does not fit {kind} pixels: apply ToTensor() first")
    return np.resize(values, channels).astype(kind)
