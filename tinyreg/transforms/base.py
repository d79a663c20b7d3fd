"""The base class of transforms, and the checks of their settings."""

import dataclasses
import math
from numbers import Integral, Real
from typing import Any, ClassVar, TypeVar, dataclass_transform

from tinyreg import _nested
from tinyreg._arguments import checks_flags
from tinyreg._ranges import TakesRanges
from tinyreg._tensor import Tensor
from tinyreg.ops.random.streams import Generator
from tinyreg.ops.random.tensors import rand
from tinyreg.transforms import images

__all__ = ["Transform"]

Kind = TypeVar("Kind", bound=type)


@dataclass_transform(frozen_default=True)
def settings(kind: Kind) -> Kind:
    """Make a transform a frozen dataclass, whose annotated fields are its arguments."""
    made: Any = dataclasses.dataclass(frozen=True, repr=False)(kind)
    made.__init__ = checks_flags(made.__init__)
    return made


class Transform(TakesRanges):
    """A change of examples. A subclass defines `batch`, and can then be called on any image."""

    moves_pixels: ClassVar[bool] = False  # if so, per-pixel targets such as masks no longer match
    takes_signals: ClassVar[bool] = True
    _generator: Generator | None = None  # by default, the one that `manual_seed` sets

    def batch(self, examples: Tensor) -> Tensor:
        """Transform (N, C, H, W) images or (N, C, L) signals, with a fresh draw for each."""
        raise NotImplementedError(f"{type(self).__name__} must define batch(self, examples)")

    def __call__(self, img: Any, *labels: Any) -> Any:
        """Transform a tensor, array or Pillow image, and return the same kind.

        Two or three dimensions are one image. More are a batch, with a fresh draw for each image.
        Labels may come beside the image, or with it in a tuple, list or dict, and do not change.
        """
        if hasattr(self, "forward") and type(self).batch.__module__.startswith("tinyreg"):
            raise TypeError(
                f"{type(self).__name__}.forward would never run, as a transform is not a module: "
                "define batch(self, examples), or subclass nn.Module"
            )
        sample = (img, *labels) if labels else img
        if not _nested.is_nest(sample):
            return self._one(sample)
        if (count := sum(map(images.is_image, _nested.leaves(sample)))) != 1:
            raise TypeError(
                f"{self!r} takes one image and its labels, but {count} of these could be images. "
                "To change an image and its mask alike, stack them as channels, or give the same "
                "get_params() to the functions of torchvision.transforms.functional"
            )
        return _nested.map_leaves(lambda x: self._one(x) if images.is_image(x) else x, sample)

    def _one(self, img: Any) -> Any:
        return images.through_batch(self.batch, img)

    def __repr__(self) -> str:
        if not dataclasses.is_dataclass(self):
            return super().__repr__()
        shown = [
            repr(value) if field.default is dataclasses.MISSING else f"{field.name}={value!r}"
            for field in dataclasses.fields(self)
            if field.repr and (value := getattr(self, field.name)) != field.default
        ]
        return f"{type(self).__name__}({', '.join(shown)})"

    def _set(self, **values: Any) -> None:
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def _require(self, holds: Any, name: str, wanted: str) -> None:
        if not holds:
            value = getattr(self, name)
            raise ValueError(f"{type(self).__name__}'s {name} must be {wanted}, not {value!r}")

    def _numbers(
        self,
        name: str,
        *lengths: int,
        low: float = -math.inf,
        high: float = math.inf,
        whole: bool = False,
    ) -> tuple[Any, ...]:
        """Check a numeric setting, store it as plain Python, and return it as a tuple.

        `lengths` are those allowed, where 0 is a bare number. With none given, any is allowed.
        """
        value = getattr(self, name)
        value = value.tolist() if hasattr(value, "tolist") else value
        several = isinstance(value, list | tuple)
        items = tuple(value) if several else (value,)
        noun = "whole number" if whole else "number"
        forms = [f"{n} {noun}s" if n else f"a {noun}" for n in lengths if n != 1]
        limits = f" from {low} to {high}" if high < math.inf else f" of at least {low}"
        self._require(
            items
            and (not lengths or len(items) * several in lengths)
            and all(isinstance(item, Integral if whole else Real) for item in items)
            and all(math.isfinite(item) and low <= item <= high for item in items),
            name,
            " or ".join(forms or [f"one or more {noun}s"]) + limits * (low > -math.inf),
        )
        items = tuple(int(item) if isinstance(item, Integral) else float(item) for item in items)
        self._set(**{name: items if several else items[0]})
        return items

    def _interval(self, name: str, *lengths: int, **limits: Any) -> None:
        """Check a setting whose pairs are each (least, most)."""
        items = self._numbers(name, *lengths, **limits)
        self._require(len(items) > 1 or items[0] >= 0, name, "at least 0, or a pair")
        ordered = all(a <= b for a, b in zip(items[::2], items[1::2], strict=False))
        self._require(ordered, name, "in the order (least, most)")

    def _probability(self, name: str = "p") -> None:
        self._numbers(name, 0, low=0, high=1)

    def _planes(self, examples: Tensor) -> Tensor:
        """A batch as (N, C, H, W), where a signal is an image of one row."""
        if examples._array.ndim == 4:
            return examples
        if examples._array.ndim == 3 and self.takes_signals:
            return examples.unsqueeze(2)
        signals = " or (N, C, L) signals" * self.takes_signals
        raise ValueError(
            f"{self!r} takes (N, C, H, W) images{signals}, not a batch of shape "
            f"{tuple(examples.shape)}: tell Augment what one example is with shape="
        )


class MayEdit(Transform):
    """A transform with an `inplace` option, which only a direct call on a tensor obeys."""

    inplace: bool

    def _one(self, img: Any) -> Any:
        out = super()._one(img)
        return img.copy_(out) if self.inplace and isinstance(img, Tensor) else out


def shaped_like(examples: Tensor, planes: Tensor) -> Tensor:
    """Undo `Transform._planes`."""
    return planes if examples._array.ndim == 4 else planes.squeeze(2)


def pair(value: Any) -> tuple[Any, Any]:
    """A setting that is one number for both axes, or one for each."""
    return (value[0], value[-1]) if isinstance(value, tuple) else (value, value)


def uniform(low: float, high: float) -> float:
    """One draw, as a Python number."""
    return low + (high - low) * rand(()).item()


def spread(value: Any) -> tuple[Any, ...]:
    """A setting that is a range, or its half-width around zero."""
    return tuple(value) if isinstance(value, tuple | list) else (-value, value)
