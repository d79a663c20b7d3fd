"""What a regularizer is: a few settings, and the stages of training at which it acts."""

from __future__ import annotations

import dataclasses
import math
import numbers
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, dataclass_transform

from tinyreg._tensor import Tensor
from tinyreg.nn import Module

if TYPE_CHECKING:
    from tinyreg.regularizers.site import Site

Strength = float | Callable[[int], float]  # a number, or a schedule over epochs counted from 0
Criterion = Callable[[Any, Any], Tensor]


class Batch(NamedTuple):
    """What a training pass is about to use."""

    input: Any
    target: Any
    criterion: Criterion


class Pass(NamedTuple):
    """What a training pass computed."""

    batch: Batch
    output: Any
    data_loss: Tensor


@dataclass_transform(eq_default=False, field_specifiers=(dataclasses.field,))
class Regularizer:
    """Declare settings as annotated fields, and override the stages that you need.

    Stages run in the order below, whatever the order of the recipe. A regularizer never changes:
    each stage gets a `Site`, which holds the state of one attachment.
    """

    # The fields that are strengths, each with the bound that it must stay under.
    strengths: ClassVar[dict[str, float]] = {}
    needs_validation: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, eq=False, repr=False, init="__init__" not in vars(cls))

    def __post_init__(self) -> None:
        for name in self.strengths:
            if not callable(getattr(self, name)):
                self.strength_at(name, 0)

    def start(self, site: Site) -> None:
        """Select weights or layers, and set up state."""

    def batch(self, site: Site, batch: Batch) -> Batch:
        """Change a training batch."""
        return batch

    def layer_input(self, site: Site, layer: Module, input: Tensor) -> Tensor:
        """Change what enters one of `site.layers`, in training mode."""
        return input

    def penalty(self, site: Site, forward: Pass | None) -> Tensor:
        """A term to add to the loss. `forward` is None if the user ran the model themselves."""
        raise NotImplementedError

    def before_step(self, site: Site) -> None:
        """Edit weights or gradients before the optimizer's update."""

    def after_step(self, site: Site) -> None:
        """Edit weights after the optimizer's update."""

    def end_epoch(self, site: Site, validation_loss: float | None) -> bool:
        """Look at a finished epoch. True stops training."""
        return False

    def finish(self, site: Site) -> None:
        """Leave the model as the user should get it, however training ended."""

    def strength_at(self, name: str, epoch: int) -> float:
        """The value of a strength in an epoch."""
        setting, bound = getattr(self, name), self.strengths[name]
        value = setting(epoch) if callable(setting) else setting
        if not isinstance(value, numbers.Real) or not 0 <= float(value) < bound:
            allowed = "of at least 0" if bound == math.inf else f"from 0 to below {bound}"
            when = f" in epoch {epoch}" if callable(setting) else ""
            raise ValueError(
                f"{type(self).__name__}: {name} must be a finite number {allowed}, not {value!r}{when}"
            )
        return float(value)

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        """Python that makes it again, without the settings that are at their defaults."""
        fields = {field.name: field for field in dataclasses.fields(self)}  # type: ignore[arg-type]
        first = next((name for name, field in fields.items() if not field.kw_only), None)
        shown = [
            _shown(value) if name == first else f"{name}={_shown(value)}"
            for name, value in sorted(vars(self).items(), key=lambda item: item[0] != first)
            if name not in fields or name == first or value != fields[name].default
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


class Compose(Regularizer):
    """Several regularizers as one. Each acts as it would in the recipe itself."""

    parts: tuple[Regularizer, ...]

    def __init__(self, *parts: Regularizer | Iterable[Regularizer]) -> None:
        self.parts = tuple(flatten(parts))

    def __iter__(self) -> Iterator[Regularizer]:
        return iter(self.parts)

    def __call__(self, model: Module) -> Tensor:
        """The sum of the parts, if each is a weight penalty."""
        if not self.parts or not all(map(callable, self.parts)):
            raise TypeError(f"only weight penalties have a value: give {self} to fit() or attach()")
        first, *others = (part(model) for part in self.parts)  # type: ignore[operator]
        return sum(others, first)

    def __repr__(self) -> str:
        return f"Compose({', '.join(map(repr, self.parts))})"


def flatten(recipe: Any) -> Iterator[Regularizer]:
    """The single regularizers of a recipe: one, several, or nested ones."""
    if isinstance(recipe, Module):
        raise TypeError(
            f"{type(recipe).__name__} is a layer, not a regularizer: put it in the model, "
            "or use its namesake from tinyreg.regularizers"
        )
    if isinstance(recipe, Iterable) and not isinstance(recipe, str):
        for part in recipe:
            yield from flatten(part)
    elif isinstance(recipe, Regularizer):
        yield recipe
    else:
        raise TypeError(
            f"{recipe!r} is not a regularizer: a recipe lists instances such as L2(1e-3), "
            "and a transform goes inside Augment(...)"
        )


def overrides(regularizer: Regularizer, stage: str) -> bool:
    return getattr(type(regularizer), stage) is not getattr(Regularizer, stage)


def _shown(value: Any) -> str:
    return value.__name__ if isinstance(value, type) else repr(value)
