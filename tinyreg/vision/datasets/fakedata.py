"""Random images, for trying a script without data."""

import operator
from typing import Any

import numpy as np

from tinyreg.transforms.images import to_pillow
from tinyreg.vision.datasets.vision import Change, LabelledImages


class FakeData(LabelledImages):
    """Images of uniform noise with random labels. Each depends on `index + random_offset` alone."""

    def __init__(
        self,
        size: int = 1000,
        image_size: tuple[int, ...] = (3, 224, 224),
        num_classes: int = 10,
        transform: Change = None,
        target_transform: Change = None,
        random_offset: int = 0,
    ) -> None:
        super().__init__(transform=transform, target_transform=target_transform)
        self.size, self.image_size = size, image_size
        self.num_classes, self.random_offset = num_classes, random_offset

    def __len__(self) -> int:
        return self.size

    def _draws(self, index: Any, stream: int) -> np.random.Generator:
        if not -self.size <= (index := operator.index(index)) < self.size:
            raise IndexError(f"index {index} is out of range for {self.size} images")
        return np.random.default_rng([stream, (index % self.size + self.random_offset) % 2**64])

    def _image_at(self, index: Any) -> Any:
        shape = (*self.image_size[-2:], *self.image_size[:-2])
        return to_pillow(self._draws(index, 0).integers(256, size=shape, dtype=np.uint8))

    def _target_at(self, index: Any) -> int:
        return int(self._draws(index, 1).integers(self.num_classes))
