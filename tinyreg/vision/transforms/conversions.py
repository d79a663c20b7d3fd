"""Changes of an image's type, dtype and channels."""

from typing import Any

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.ops.base import dtypes
from tinyreg.transforms.base import Transform, settings
from tinyreg.transforms.images import is_pillow, value_range
from tinyreg.transforms.values import PILToTensor

__all__ = ["RGB", "ConvertImageDtype", "Identity", "ToDtype", "ToImage", "ToPureTensor"]


@settings
class Identity(Transform):
    """Change nothing."""

    def __call__(self, img: Any, *labels: Any) -> Any:
        return (img, *labels) if labels else img

    def batch(self, examples: Tensor) -> Tensor:
        return examples


class ToPureTensor(Identity):
    """Change nothing, since images are always plain tensors here."""


class ToImage(PILToTensor):
    """Any image as a tensor of at least three dimensions, with the same values."""

    def _one(self, img: Any) -> Any:
        tensor = super()._one(img)
        return tensor[None] if tensor.ndim == 2 else tensor


@settings
class ToDtype(Transform):
    """Convert a tensor. With `scale`, white stays white: 1 in floats, the most in integers."""

    dtype: Any
    scale: bool = False

    def __post_init__(self) -> None:
        self._require(isinstance(self.dtype, dtypes.dtype), "dtype", "one dtype, such as float32")

    def _one(self, img: Any) -> Any:
        if not isinstance(img, Tensor):
            raise TypeError(f"{self!r} takes a tensor: put ToImage() before it")
        return self.batch(img)

    def batch(self, examples: Tensor) -> Tensor:
        old, new = examples._array.dtype, self.dtype.numpy
        white, new_white = value_range(old)[1], value_range(new)[1]
        if not self.scale or white == new_white:
            return examples.to(self.dtype)
        if new.kind == "f":
            wide = examples.to(self.dtype) if new.itemsize > 2 else examples.float()
            return (wide / white).to(self.dtype)
        if old.kind == "f":
            if new_white > 2.0 ** np.finfo(old).nmant:
                raise RuntimeError(f"{old} is too coarse to be scaled to the range of {new}")
            # Each integer gets an equal share of the range, and 1.0 stays within the last.
            return (examples * (new_white + 0.999)).to(self.dtype)
        ratio = (new_white + 1) / (white + 1)
        if ratio > 1:
            return examples.to(self.dtype) * int(ratio)
        return (examples // int(1 / ratio)).to(self.dtype)


@settings
class ConvertImageDtype(ToDtype):
    """`ToDtype` with `scale=True`."""

    dtype: Any = dtypes.float32
    scale: bool = True


@settings
class RGB(Transform):
    """Repeat a gray image in three channels. A Pillow image may have any mode."""

    def _one(self, img: Any) -> Any:
        return img.convert("RGB") if is_pillow(img) else super()._one(img)

    def batch(self, examples: Tensor) -> Tensor:
        gray = self._planes(examples).shape[1] == 1
        return examples.repeat(1, 3, *[1] * (examples.ndim - 2)) if gray else examples
