"""The base classes of the data sets."""

import operator
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import read
from tinyreg.transforms.images import to_pillow
from tinyreg.utils.data import Dataset, default_collate
from tinyreg.vision.datasets.batching import transform_and_collate

Change = Callable[..., Any] | None


@dataclass
class StandardTransform:
    """A transform of the image and one of the target, as one function of both."""

    transform: Change = None
    target_transform: Change = None

    def __call__(self, image: Any, target: Any) -> tuple[Any, Any]:
        return _changed(self.transform, image), _changed(self.target_transform, target)


def _changed(change: Change, value: Any) -> Any:
    return value if change is None else change(value)


class VisionDataset(Dataset[Any]):
    """Keeps a folder and the transforms. A subclass defines `__getitem__` and `__len__`."""

    def __init__(
        self,
        root: Any = None,
        transforms: Change = None,
        transform: Change = None,
        target_transform: Change = None,
    ) -> None:
        if transform is not None or target_transform is not None:
            if transforms is not None:
                raise ValueError("give either transforms, or transform and target_transform")
            transforms = StandardTransform(transform, target_transform)
        if isinstance(root, Path):
            root = root.expanduser()
        self.root = os.path.expanduser(root) if isinstance(root, str) else root
        self.transforms = transforms
        self.transform, self.target_transform = transform, target_transform

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} has no __len__ method")

    def extra_repr(self) -> str:
        """More lines for the printed form."""
        return ""

    def __repr__(self) -> str:
        lines = [f"Dataset {type(self).__name__}", f"Number of datapoints: {len(self)}"]
        lines += [f"Root location: {self.root}"] * (self.root is not None)
        lines += self.extra_repr().splitlines()
        lines += [f"Transform: {self.transform}"] * (self.transform is not None)
        return "\n    ".join(lines)


class LabelledImages(VisionDataset):
    """Pairs of an image and a target, which a loader can transform a batch at a time."""

    def _image_at(self, index: Any) -> Any:
        raise NotImplementedError

    def _target_at(self, index: Any) -> Any:
        raise NotImplementedError

    def _pixels_at(self, rows: np.ndarray) -> np.ndarray | None:
        """The bytes of these images, if they can be had without making Pillow images."""
        return None

    def _targets_at(self, rows: np.ndarray) -> Any:
        targets = [self._target_at(row) for row in rows.tolist()]
        return default_collate([_changed(self.target_transform, target) for target in targets])

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        image = _changed(self.transform, self._image_at(index))
        return image, _changed(self.target_transform, self._target_at(index))

    def _batch_at(self, rows: np.ndarray) -> list[Any] | None:
        if type(self).__getitem__ is not LabelledImages.__getitem__:
            return None
        images = map(self._image_at, rows.tolist())
        batch = transform_and_collate(self.transform, images, self._pixels_at(rows))
        return [batch, self._targets_at(rows)]


class ImagesInMemory(LabelledImages):
    """A published data set. `data` has its (H, W) or (H, W, C) images, and `targets` its labels."""

    data: Any
    targets: Any
    classes: list[str]
    train: bool

    def __len__(self) -> int:
        return len(self.data)

    def extra_repr(self) -> str:
        return f"Split: {'Train' if self.train else 'Test'}"

    def _image_at(self, index: Any) -> Any:
        return to_pillow(np.array(self.data[operator.index(index)]))

    def _target_at(self, index: Any) -> Any:
        return self.targets[index]

    def _pixels_at(self, rows: np.ndarray) -> np.ndarray | None:
        data = read(self.data) if type(self.data) is Tensor else self.data
        if type(data) is not np.ndarray or data.dtype != np.uint8:
            return None
        return data[rows] if data.ndim == 3 or data.shape[3:] == (3,) else None


def require_files(folder: str, names: list[str]) -> None:
    """Raise unless the folder has all these files."""
    if absent := [name for name in names if not os.path.isfile(os.path.join(folder, name))]:
        raise RuntimeError(
            f"Dataset not found: {folder} lacks {', '.join(absent)}. Pass download=True to fetch it"
        )
