"""Transforms made of others. Each lists its parts in `transforms`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tinyreg._tensor import Tensor
from tinyreg.ops import public as ops
from tinyreg.transforms.base import Transform, settings

__all__ = ["Compose", "Lambda", "RandomApply"]


def on_batch(transform: Callable[[Any], Any], examples: Tensor) -> Tensor:
    """Apply a transform to a batch, or a plain callable to a copy of each example in turn."""
    if isinstance(transform, Transform):
        return transform.batch(examples)
    if len(examples) == 0:
        return examples
    return ops.stack([ops.as_tensor(transform(example.clone())) for example in examples])


def in_turn(transforms: Iterable[Callable[..., Any]], img: Any, *labels: Any) -> Any:
    """Give each transform the result of the one before. With labels, that is several arguments."""
    sample = (img, *labels) if labels else img
    for transform in transforms:
        sample = transform(*sample) if labels else transform(sample)
    return sample


def at_rate(p: float, changed: Tensor, examples: Tensor, generator: Any = None) -> Tensor:
    """Each example in its changed form with probability `p`, and otherwise as it was."""
    chosen = ops.rand(len(examples), *[1] * (examples.ndim - 1), generator=generator) < p
    return ops.where(chosen, changed, examples)


@settings
class Compose(Transform):
    """Apply transforms, or any callables, one after the other."""

    transforms: Sequence[Callable[[Any], Any]]

    def __post_init__(self) -> None:
        if not hasattr(self.transforms, "__iter__"):
            raise TypeError(f"pass a list: {type(self).__name__}([{self.transforms!r}])")
        self._set(transforms=list(self.transforms))  # scripts append to it
        for part in self.transforms:
            if isinstance(part, type) and issubclass(part, Transform):
                raise TypeError(f"{part.__name__} is a class: write {part.__name__}(...)")
            if not callable(part):
                raise TypeError(f"a transform must be callable, and {part!r} is not")

    def __hash__(self) -> int:
        return hash(tuple(self.transforms))

    def __call__(self, img: Any, *labels: Any) -> Any:
        return in_turn(self.transforms, img, *labels)

    def batch(self, examples: Tensor) -> Tensor:
        for transform in self.transforms:
            examples = on_batch(transform, examples)
        return examples


@settings
class RandomApply(Compose):
    """Apply all of `transforms` to an example with probability `p`, and otherwise none."""

    p: float = 0.5
    __hash__ = Compose.__hash__

    def __post_init__(self) -> None:
        super().__post_init__()
        self._probability()

    def __call__(self, img: Any, *labels: Any) -> Any:
        if isinstance(img, list | tuple) and all(isinstance(item, str) for item in img):
            return [self(text) for text in img]
        if getattr(img, "ndim", 0) > 3:
            return Transform.__call__(self, img, *labels)
        return in_turn(self.transforms if ops.rand(()).item() < self.p else (), img, *labels)

    def batch(self, examples: Tensor) -> Tensor:
        changed = super().batch(examples)
        if changed.shape != examples.shape:
            raise ValueError(
                f"{self!r} would give some examples of a batch the shape {tuple(changed.shape[1:])}"
                f" and leave others {tuple(examples.shape[1:])}: resize or crop them back inside it"
            )
        return at_rate(self.p, changed, examples)


@settings
class Lambda(Transform):
    """Apply a function to each example."""

    lambd: Callable[[Any], Any]

    def __post_init__(self) -> None:
        if not callable(self.lambd):
            raise TypeError(f"Lambda needs a function, not {self.lambd!r}")

    @property
    def transforms(self) -> tuple[Callable[[Any], Any]]:
        """The function, listed here so that step capture can tell whether it is the user's code."""
        return (self.lambd,)

    def __call__(self, img: Any) -> Any:
        return self.lambd(img)

    def batch(self, examples: Tensor) -> Tensor:
        return on_batch(self.lambd, examples)
