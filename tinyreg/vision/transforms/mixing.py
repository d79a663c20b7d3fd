"""Mixing the images of a batch, and their labels."""

import math
from typing import Any

from tinyreg import _nested
from tinyreg._tensor import Tensor
from tinyreg.distributions import Beta
from tinyreg.nn.functional import one_hot
from tinyreg.transforms.base import Transform, settings, uniform

__all__ = ["CutMix", "MixUp"]


@settings
class _Mixing(Transform):
    alpha: float = 1.0
    num_classes: int | None = None
    mixes_examples = True

    def __post_init__(self) -> None:
        self._require(self._numbers("alpha", 0)[0] > 0, "alpha", "above 0")

    def _mix(self, images: Tensor, share: float) -> tuple[Tensor, float]:
        """The mixed images, and the share of each that really is its own."""
        raise NotImplementedError

    def __call__(self, img: Any, *labels: Any) -> Any:
        sample = (img, *labels) if labels else img
        parts = _nested.leaves(sample)
        ranks = [part.ndim if isinstance(part, Tensor) else None for part in parts]
        if ranks not in ([4, 1], [4, 2]) or len(parts[0]) != len(parts[1]):
            raise ValueError(f"{self!r} takes a batch of (N, C, H, W) images, then its N labels")
        images, targets = parts
        if targets.ndim == 1:
            self._require(self.num_classes, "num_classes", "given for labels that are indices")
            targets = one_hot(targets, self.num_classes or 0)
        self._require(self.num_classes in (None, targets.shape[1]), "num_classes", "the labels'")
        targets = targets if targets.is_floating_point() else targets.float()
        images, share = self._mix(
            images, Beta(float(self.alpha), float(self.alpha)).sample().item()
        )
        return _nested.rebuild(sample, [images, _blend(targets, share)])

    def batch(self, examples: Tensor) -> Tensor:
        name = type(self).__name__
        raise TypeError(f"{name} needs the labels too: call it as {name}(...)(images, labels)")


def _blend(rows: Tensor, share: float) -> Tensor:
    return rows * share + rows.roll(1, 0) * (1 - share)


class MixUp(_Mixing):
    """Blend each image and label with the one before, by one Beta(alpha, alpha) draw per batch."""

    def _mix(self, images: Tensor, share: float) -> tuple[Tensor, float]:
        if not images.is_floating_point():
            raise TypeError("MixUp needs floats: put ToDtype(float32, scale=True) before it")
        return _blend(images, share), share


class CutMix(_Mixing):
    """Paste one box from each image into the next, and blend the labels by its area."""

    def _mix(self, images: Tensor, share: float) -> tuple[Tensor, float]:
        box = []
        for side in images.shape[2:]:
            middle, half = int(uniform(0, side)), int(side * math.sqrt(1 - share) / 2)
            box.append(slice(max(middle - half, 0), middle + half))
        mixed, patch = images.clone(), images[..., box[0], box[1]]
        mixed[..., box[0], box[1]] = patch.roll(1, 0)
        return mixed, 1 - math.prod(patch.shape[2:]) / math.prod(images.shape[2:])
