"""Changes of tone, as in Pillow's `ImageOps`. Float images run from 0 to 1."""

from typing import Any

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import read, wrap
from tinyreg.autograd.modes import mode
from tinyreg.ops import public as ops
from tinyreg.transforms.base import Transform, settings
from tinyreg.transforms.containers import at_rate
from tinyreg.transforms.images import in_floats, value_range
from tinyreg.transforms.values import Coloring, Grayscale

__all__ = [
    "GaussianNoise",
    "RandomAdjustSharpness",
    "RandomAutocontrast",
    "RandomEqualize",
    "RandomGrayscale",
    "RandomInvert",
    "RandomPosterize",
    "RandomSolarize",
]


class _Sometimes(Coloring):
    p: float

    def __post_init__(self) -> None:
        self._probability()

    def batch(self, examples: Tensor) -> Tensor:
        if (channels := self._planes(examples).shape[1]) not in (1, 3):
            raise ValueError(f"{self!r} takes 1 or 3 channels, not {channels}")
        changed = super().batch(examples)
        return changed if self.p == 1 else at_rate(self.p, changed, examples)


@settings
class RandomGrayscale(_Sometimes):
    """With probability `p`, make all the channels gray."""

    p: float = 0.1

    def _recolor(self, planes: Tensor, white: float) -> Tensor:
        return Grayscale(planes.shape[1]).batch(planes)


@settings
class RandomInvert(_Sometimes):
    """With probability `p`, take the negative."""

    p: float = 0.5

    def _recolor(self, planes: Tensor, white: float) -> Tensor:
        return white - planes


@settings
class RandomSolarize(_Sometimes):
    """With probability `p`, invert the values that are at least `threshold`."""

    threshold: float
    p: float = 0.5

    def __post_init__(self) -> None:
        self._probability()
        self._numbers("threshold", 0)

    def _recolor(self, planes: Tensor, white: float) -> Tensor:
        self._require(white > 1 or self.threshold <= 1, "threshold", "at most 1 for floats")
        return ops.where(planes >= self.threshold, white - planes, planes)


@settings
class RandomPosterize(_Sometimes):
    """With probability `p`, keep only the highest `bits` of each value."""

    bits: int
    p: float = 0.5

    def __post_init__(self) -> None:
        self._probability()
        self._numbers("bits", 0, low=0, high=8, whole=True)

    def _recolor(self, planes: Tensor, white: float) -> Tensor:
        levels = 2**self.bits
        step = (white + 1 if white > 1 else 1) / levels
        return (planes / step).floor().clamp(0, levels - 1) * step


@settings
class RandomAutocontrast(_Sometimes):
    """With probability `p`, stretch each channel to run from black to white."""

    p: float = 0.5

    def _recolor(self, planes: Tensor, white: float) -> Tensor:
        low = planes.amin((2, 3), keepdim=True)
        span = planes.amax((2, 3), keepdim=True) - low
        stretched = (planes - low) * white / ops.where(span > 0, span, 1.0)
        return ops.where(span > 0, stretched.floor() if white > 1 else stretched, planes)


@settings
class RandomEqualize(_Sometimes):
    """With probability `p`, flatten each channel's histogram of 256 levels."""

    p: float = 0.5

    def _recolor(self, planes: Tensor, white: float) -> Tensor:
        if mode.enabled and planes.requires_grad:
            raise RuntimeError("equalizing has no gradient: apply it to image.detach()")
        count, channels, height, width = planes.shape
        values = read(planes).reshape(count * channels, height * width)
        levels = (values * (255.999 / white)).clip(0, 255).astype(np.int64)
        rows = np.arange(len(levels))[:, None]
        counts = np.bincount((levels + 256 * rows).ravel(), minlength=256 * len(rows))
        counts = counts.reshape(-1, 256)
        darker = counts.cumsum(1) - counts
        # The pixels below the brightest level are shared equally between 255 levels.
        share = darker[rows, levels.max(1, keepdims=True)] // 255
        tables = np.minimum((darker + share // 2) // np.maximum(share, 1), 255)
        out = np.where(share > 0, tables[rows, levels], levels) * (white / 255)
        return wrap(out.astype(values.dtype).reshape(planes.shape))


@settings
class RandomAdjustSharpness(_Sometimes):
    """With probability `p`, blur (a factor of 0), keep (1) or sharpen (2). The border stays."""

    sharpness_factor: float
    p: float = 0.5
    takes_signals = False

    def __post_init__(self) -> None:
        self._probability()
        self._numbers("sharpness_factor", 0, low=0)

    def _recolor(self, planes: Tensor, white: float) -> Tensor:
        rows = planes[..., :-2, :] + planes[..., 1:-1, :] + planes[..., 2:, :]
        inner, out = planes[..., 1:-1, 1:-1], planes.clone()
        smooth = (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:] + 4 * inner) / 13
        smooth = smooth.round() if white > 1 else smooth
        out[..., 1:-1, 1:-1] = smooth + self.sharpness_factor * (inner - smooth)
        return out.clamp(0, white)


@settings
class GaussianNoise(Transform):
    """Add normal noise, in units of white. `clip` keeps floats from 0 to 1."""

    mean: float = 0.0
    sigma: float = 0.1
    clip: bool = True

    def __post_init__(self) -> None:
        self._numbers("mean", 0)
        self._numbers("sigma", 0, low=0)

    def batch(self, examples: Tensor) -> Tensor:
        _, white = value_range(examples._array.dtype)

        def add_noise(x: Any) -> Tensor:
            noisy = x + (ops.randn(x.shape, dtype=x.dtype) * self.sigma + self.mean) * white
            return noisy.clamp(0, white) if self.clip else noisy

        return in_floats(add_noise, examples)
