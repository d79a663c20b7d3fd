"""A batch of images as one picture."""

import math
from typing import Any

import numpy as np

from tinyreg._arguments import checks_flags, require_count, require_range
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import read, wrap
from tinyreg.ops import public as ops
from tinyreg.transforms.images import to_pillow
from tinyreg.vision._missing import submodule_or_missing

__all__ = ["make_grid", "save_image"]
__getattr__ = submodule_or_missing(__name__)


@checks_flags
def make_grid(
    tensor: Tensor | list[Tensor],
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> Tensor:
    """Lay (N, C, H, W) images out in rows of `nrow`, as one image. Gray images become RGB.

    `normalize` maps `value_range` to 0 and 1. By default that is the range of the whole batch, or
    with `scale_each` that of each image.
    """
    batch = ops.stack(tensor) if isinstance(tensor, list) else tensor
    if not isinstance(batch, Tensor):
        raise TypeError(f"expected a tensor or a list of tensors, not a {type(tensor).__name__}")
    if not 2 <= batch.ndim <= 4 or not batch.numel():
        raise ValueError(f"expected one image or (N, C, H, W) images, not {tuple(batch.shape)}")
    require_count(nrow, "nrow")
    require_range(padding, "padding", at_least=0)
    images = read(batch).reshape((1, 1, *batch.shape)[-4:])
    images = images.repeat(3 if images.shape[1] == 1 else 1, axis=1)
    if normalize:
        for part in images if scale_each else [images]:
            _stretch(part, *value_range or (part.min(), part.max()))
    count, channels, height, width = images.shape
    if count == 1:
        return wrap(images[0])
    columns, down, across = min(nrow, count), height + padding, width + padding
    shape = channels, math.ceil(count / columns) * down + padding, columns * across + padding
    grid = np.full(shape, pad_value, images.dtype)
    for index, image in enumerate(images):
        top, left = index // columns * down + padding, index % columns * across + padding
        grid[:, top : top + height, left : left + width] = image
    return wrap(grid)


def _stretch(pixels: np.ndarray, low: float, high: float) -> None:
    if pixels.dtype.kind != "f":
        raise TypeError(f"normalize needs floats, not {pixels.dtype} pixels: call float() first")
    low, high = float(low), float(high)
    pixels[...] = (pixels.clip(low, high) - low) / max(high - low, 1e-5)


def save_image(
    tensor: Tensor | list[Tensor], fp: Any, format: str | None = None, **kwargs: Any
) -> None:
    """Save `make_grid(tensor, **kwargs)` to a path or a file object. Values run from 0 to 1."""
    grid = read(make_grid(tensor, **kwargs))
    if grid.dtype.kind != "f":
        raise TypeError(f"save_image takes floats from 0 to 1, not {grid.dtype}: divide by 255")
    pixels = np.nan_to_num(grid * 255 + 0.5).clip(0, 255).astype(np.uint8)
    to_pillow(pixels.transpose(1, 2, 0)).save(fp, format=format)
