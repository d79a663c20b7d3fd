"""Applies a data set's transform to a whole batch, where that gives the same values.

The steps run in three phases. First, those whose values depend on Pillow, such as resizing, run on
single images. The built-in steps after them run on the stacked batch. From the next user-defined
step on, the rest run on single examples again.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tinyreg import transforms
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.reach import is_ours
from tinyreg.transforms.images import channels_first, is_pillow
from tinyreg.utils.data import default_collate

# On gray and RGB bytes, these give a batch exactly what they give a Pillow image.
_SAME_ON_PILLOW = (
    *(transforms.CenterCrop, transforms.Pad, transforms.RandomCrop, transforms.RandomShift),
    *(transforms.RandomHorizontalFlip, transforms.RandomVerticalFlip, transforms.ColorJitter),
)


def transform_and_collate(transform: Any, images: Iterable[Any], pixels: np.ndarray | None) -> Any:
    """`default_collate` of the transformed images. `pixels`, if given, are those images stacked."""
    steps = _steps(transform)
    to_tensor = next((i for i, step in enumerate(steps) if _makes_tensors(step)), None)
    if to_tensor is None:
        return default_collate(_one_by_one(steps, images))
    start = to_tensor
    # Images from files may be huge, so they are cropped before they are stacked.
    while pixels is not None and start and _is_same_on_pillow(steps[start - 1]):
        start -= 1
    if start or pixels is None:
        images = _one_by_one(steps[:start], images)
        if (pixels := _stacked(images)) is None:
            return default_collate(_one_by_one(steps[start:], images))
    planes = pixels[:, None] if pixels.ndim == 3 else channels_first(pixels)
    batch = wrap(np.ascontiguousarray(planes))
    for step in steps[start : to_tensor + 1]:
        batch = step.batch(batch)
    for index in range(to_tensor + 1, len(steps)):
        if (changed := _on_batch(steps[index], batch)) is None:
            return default_collate(_one_by_one(steps[index:], (image.clone() for image in batch)))
        batch = changed
    return batch.contiguous()


def _steps(transform: Any) -> list[Any]:
    if _is_our_transform(transform) and type(transform).__name__ == "Compose":
        return [step for part in transform.transforms for step in _steps(part)]
    return [] if transform is None else [transform]


def _is_our_transform(step: Any) -> bool:
    return isinstance(step, transforms.Transform) and is_ours(step)


def _is_built_in(step: Any) -> bool:
    return _is_our_transform(step) and all(map(_is_built_in, getattr(step, "transforms", ())))


def _is_same_on_pillow(step: Any) -> bool:
    return isinstance(step, _SAME_ON_PILLOW) and _is_our_transform(step)


def _makes_tensors(step: Any) -> bool:
    return isinstance(step, transforms.PILToTensor) and _is_our_transform(step)


def _on_batch(step: Any, batch: Tensor) -> Tensor | None:
    """None if the step must see each example, as when it gives them different shapes."""
    try:
        return step.batch(batch) if _is_built_in(step) else None
    except (NotImplementedError, TypeError, ValueError):
        return None  # a true mistake raises again, for the first example


def _one_by_one(steps: list[Any], examples: Iterable[Any]) -> list[Any]:
    results = []
    for example in examples:
        for step in steps:
            example = step(example)
        results.append(example)
    return results


def _stacked(images: list[Any]) -> np.ndarray | None:
    """The bytes of gray or RGB Pillow images of one size, or None for anything else."""
    if not all(is_pillow(image) and image.mode in ("L", "RGB") for image in images):
        return None
    if len({(image.mode, image.size) for image in images}) > 1:
        return None
    return np.stack([np.asarray(image) for image in images])
