"""Transforms that choose among others, for each example."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import read, wrap
from tinyreg.ops import public as ops
from tinyreg.transforms.base import Transform, settings
from tinyreg.transforms.containers import Compose, in_turn

__all__ = ["RandomChoice", "RandomOrder"]


def draws(*shape: int) -> np.ndarray:
    """Uniform draws for Python to branch on."""
    return read(ops.rand(shape)).astype(np.float64)


def by_choice(
    apply: Callable[[Any, Tensor], Tensor], choices: Iterable[Hashable], examples: Tensor
) -> Tensor:
    """Call `apply(choice, group)` once for all the examples that made the same choice."""
    groups: dict[Hashable, list[int]] = {}
    for row, choice in enumerate(choices):
        groups.setdefault(choice, []).append(row)
    parts = [apply(choice, examples[wrap(np.array(rows))]) for choice, rows in groups.items()]
    if len({(part.shape[1:], part.dtype) for part in parts}) > 1:
        raise ValueError(
            "the transforms to choose from give different shapes or dtypes, which one batch "
            "cannot hold: call them on single images"
        )
    if not parts:
        return examples
    return ops.cat(parts)[wrap(np.concatenate([*groups.values()]).argsort())]


class _Choosing(Compose):
    def _choose(self, count: int) -> np.ndarray:
        """A row for each example, with the positions of the transforms to apply to it."""
        raise NotImplementedError

    def __call__(self, img: Any, *labels: Any) -> Any:
        # MixUp and CutMix change the labels too, so one choice serves the whole batch.
        whole = any(getattr(part, "mixes_examples", False) for part in self.transforms)
        if getattr(img, "ndim", 0) > 3 and not whole:
            return Transform.__call__(self, img, *labels)
        return in_turn([self.transforms[i] for i in self._choose(1)[0]], img, *labels)

    def batch(self, examples: Tensor) -> Tensor:
        def apply(chosen: tuple[int, ...], group: Tensor) -> Tensor:
            return Compose([self.transforms[i] for i in chosen]).batch(group)

        return by_choice(apply, map(tuple, self._choose(len(examples)).tolist()), examples)


@settings
class RandomChoice(_Choosing):
    """Apply one of `transforms`. `p` holds their weights, which are equal by default."""

    p: Any = None
    __hash__ = Compose.__hash__

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(self.transforms, "transforms", "one or more")
        if self.p is not None:
            self._require(any(self._numbers("p", len(self.transforms), low=0)), "p", "not all 0")

    def _choose(self, count: int) -> np.ndarray:
        ends = np.cumsum(self.p or [1] * len(self.transforms))
        return ends.searchsorted(draws(count, 1) * ends[-1], "right")


class RandomOrder(_Choosing):
    """Apply all of `transforms`, in a random order."""

    def _choose(self, count: int) -> np.ndarray:
        return draws(count, len(self.transforms)).argsort(1)
