"""Augmentation that draws each image's operations from one standard set."""

import enum
import math
from typing import Any, ClassVar

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.transforms.base import settings
from tinyreg.transforms.images import is_pillow, size_of, value_range
from tinyreg.transforms.interpolation import TAPS, Interpolating
from tinyreg.vision.transforms import functional as F
from tinyreg.vision.transforms.choices import by_choice, draws
from tinyreg.vision.transforms.policies import POLICIES

__all__ = ["AutoAugment", "AutoAugmentPolicy", "RandAugment", "TrivialAugmentWide"]

Step = tuple[str, float]  # an operation, and its strength from −1 to 1

_ENHANCERS = {
    "brightness": F.adjust_brightness,
    "color": F.adjust_saturation,
    "contrast": F.adjust_contrast,
    "sharpness": F.adjust_sharpness,
}
_PLAIN = {"autocontrast": F.autocontrast, "equalize": F.equalize, "invert": F.invert}
_SIGNED = ("shear_x", "shear_y", "move_x", "move_y", "rotate", *_ENHANCERS)
_DRAWN = (*_SIGNED, "posterize", "solarize", "autocontrast", "equalize", "identity")


def _step(name: str, strength: float, coin: float) -> Step:
    if name in _SIGNED:
        return name, strength if coin < 0.5 else -strength
    return name, strength if name in ("posterize", "solarize") else 0


class _Automatic(Interpolating):
    fill: Any
    moves_pixels = True
    takes_signals = False
    # What each operation does at full strength.
    _shear: ClassVar = 0.3
    _degrees: ClassVar = 30
    _enhancement: ClassVar = 0.9
    _lost_bits: ClassVar = 4

    def __post_init__(self) -> None:
        self._check_interpolation(*TAPS)
        if self.fill is not None:
            self._numbers("fill")

    def _largest_move(self, side: int) -> float:
        return side * 150 / 331

    def _draw(self, count: int) -> list[list[Step]]:
        """For each round of operations, a step for each image."""
        raise NotImplementedError

    def _one(self, img: Any) -> Any:
        if not is_pillow(img):
            return super()._one(img)
        for [step] in self._draw(1):
            img = self._apply(step, img)
        return img

    def batch(self, examples: Tensor) -> Tensor:
        for steps in self._draw(len(self._planes(examples))):
            examples = by_choice(self._apply, steps, examples)
        return examples

    def _apply(self, step: Step, img: Any) -> Any:
        name, strength = step
        if name == "identity":
            return img
        if name in _PLAIN:
            return _PLAIN[name](img)
        if name in _ENHANCERS:
            return _ENHANCERS[name](img, 1 + strength * self._enhancement)
        if name == "posterize":
            return F.posterize(img, 8 - round(strength * self._lost_bits))
        if name == "solarize":
            white = 255 if is_pillow(img) else value_range(img._array.dtype)[1]
            return F.solarize(img, round(white * (1 - strength), 9))
        if name == "rotate":
            return F.rotate(img, strength * self._degrees, self.interpolation, fill=self.fill)
        axis, move, shear = "xy".index(name[-1]), [0, 0], [0.0, 0.0]
        if name.startswith("move"):
            move[axis] = int(strength * self._largest_move(size_of(img)[1 - axis]))
        else:
            shear[axis] = math.degrees(math.atan(strength * self._shear))
        return F.affine(img, 0, move, 1, shear, self.interpolation, self.fill, center=(0, 0))


@settings
class RandAugment(_Automatic):
    """Apply `num_ops` random operations, all at one `magnitude` (Cubuk et al., 2020)."""

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._numbers("num_ops", 0, low=0, whole=True)
        self._numbers("num_magnitude_bins", 0, low=2, whole=True)
        self._numbers("magnitude", 0, low=0, high=self.num_magnitude_bins - 1, whole=True)

    def _draw(self, count: int) -> list[list[Step]]:
        strength = self.magnitude / (self.num_magnitude_bins - 1)
        return [
            [_step(_DRAWN[int(which * len(_DRAWN))], strength, coin) for which, coin in turn]
            for turn in draws(self.num_ops, count, 2).tolist()
        ]


@settings
class TrivialAugmentWide(_Automatic):
    """Apply one random operation at a random strength (Müller and Hutter, 2021)."""

    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: Any = None
    _shear: ClassVar = 0.99
    _degrees: ClassVar = 135
    _enhancement: ClassVar = 0.99
    _lost_bits: ClassVar = 6

    def __post_init__(self) -> None:
        super().__post_init__()
        self._numbers("num_magnitude_bins", 0, low=2, whole=True)

    def _largest_move(self, side: int) -> float:
        return 32

    def _draw(self, count: int) -> list[list[Step]]:
        bins = self.num_magnitude_bins
        drawn = (draws(count, 3) * (len(_DRAWN), bins, 2)).astype(int).tolist()
        return [[_step(_DRAWN[which], level / (bins - 1), coin) for which, level, coin in drawn]]


class AutoAugmentPolicy(enum.StrEnum):
    """The data set that a policy of `AutoAugment` was found on."""

    IMAGENET = "imagenet"
    CIFAR10 = "cifar10"
    SVHN = "svhn"


@settings
class AutoAugment(_Automatic):
    """Apply one of a policy's 25 pairs of operations (Cubuk et al., 2019)."""

    policy: Any = "imagenet"
    interpolation: Any = "nearest"
    fill: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(self.policy in POLICIES, "policy", f"one of {', '.join(POLICIES)}")
        self._set(policy=str(self.policy))

    def _draw(self, count: int) -> list[list[Step]]:
        policy = POLICIES[self.policy]
        pairs = [policy[i] for i in (draws(count) * len(policy)).astype(np.int64)]
        rounds: list[list[Step]] = [[], []]
        for pair, chances in zip(pairs, draws(count, 2, 2).tolist(), strict=True):
            for steps, (name, p, level), (chance, coin) in zip(rounds, pair, chances, strict=True):
                steps.append(_step(name if chance < p else "identity", level / 9, coin))
        return rounds
