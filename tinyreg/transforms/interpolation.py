"""The ways to read an image between its pixels."""

import enum
from typing import Any

from tinyreg.transforms.base import Transform

__all__ = ["InterpolationMode"]


class InterpolationMode(enum.StrEnum):
    """Each equals its name in lower case, which transforms take too."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


# Pixels read on each axis. The modes that are missing here only resize Pillow images.
TAPS = {"nearest": 1, "nearest-exact": 1, "bilinear": 2, "bicubic": 4}
PILLOW_MODES = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")  # by their codes


class Interpolating(Transform):
    interpolation: Any

    def _check_interpolation(self, *allowed: str) -> None:
        mode = self.interpolation
        if isinstance(mode, int) and 0 <= mode < len(PILLOW_MODES):
            mode = PILLOW_MODES[mode]
        mode = getattr(mode, "value", mode)
        self._require(mode in allowed, "interpolation", f"one of {', '.join(allowed)}")
        self._set(interpolation=mode)

    def _pillow_code(self) -> int:
        return PILLOW_MODES.index(self.interpolation.removesuffix("-exact"))
