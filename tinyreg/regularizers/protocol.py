"""What a regularizer is: a few settings, and the stages of training at which it acts."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, dataclass_transform

from tinyreg import _nested
from tinyreg._ranges import TakesRanges, Template
from tinyreg._tensor import Tensor
from tinyreg.nn import Module
from tinyreg.regularizers.settings import Settings

if TYPE_CHECKING:
    from tinyreg.optim.optimizer import StepSize
    from tinyreg.regularizers.site import Site

Criterion = Callable[[Any, Any], Tensor]

PASS_STAGES = ("targets", "batch", "weight", "objective")  # only `active.loss` runs these
LOSS_STAGES = (*PASS_STAGES, "penalty")
LAYER_STAGES = ("layer_input", "layer_output")  # any call of the layers runs these
UPDATE_STAGES = ("before_step", "proximal_step", "after_step")
STAGES = (
    "start_epoch", "targets", "batch", "weight", *LAYER_STAGES, "objective", "penalty",
    *UPDATE_STAGES, "present", "verify", "end_epoch", "finish",
)  # fmt: skip
NO_EPOCHS = "never saw an epoch end: call active.end_epoch() after each epoch, even the only one"


class InactiveError(ValueError, RuntimeError):
    """A regularizer would have had no effect."""


class Batch(NamedTuple):
    """What a training pass is about to use."""

    input: Any
    target: Any
    criterion: Criterion


class Pass(NamedTuple):
    """What a pass computed. `batch.criterion` is the user's own, before smoothing or mixing."""

    batch: Batch
    output: Any
    data_loss: Tensor


@dataclass_transform(eq_default=False, field_specifiers=(dataclasses.field,))
class Regularizer(Settings, TakesRanges):
    """Declare settings as annotated fields, and override the stages that you need.

    Stages run in the order below, whatever the order of the recipe. Those from `targets` to
    `objective` run in training mode only. A regularizer never changes: each stage gets a `Site`,
    which holds the state of one attachment. Random draws come from the site's own stream.
    """

    order: ClassVar[int] = 0  # within a stage, lower goes first, and then the recipe decides
    sole_role: ClassVar[str] = ""  # what only one regularizer of a recipe can do
    needs_validation: ClassVar[bool] = False  # it compares the validation losses of epochs
    uses_unlabeled: ClassVar[bool] = False  # it reads `site.unlabeled`
    makes_zeros: ClassVar[bool] = False  # averages keep the exact zeros of its weights
    exact_gradient: ClassVar[bool] = True  # False declares a deliberate stop-gradient to `check`
    _own_init: ClassVar[bool] = False
    _unread_in_steps: ClassVar[tuple[str, ...]] = (  # see `replay.world`
        *("on", "start", "carry_over", "start_epoch", "present", "verify", "end_epoch", "finish"),
    )

    def __init_subclass__(cls) -> None:
        cls._own_init |= "__init__" in vars(cls)
        dataclasses.dataclass(cls, eq=False, repr=False, init=not cls._own_init)

    def start(self, site: Site) -> None:
        """Select weights or layers, and set up state. It runs again if the layers change."""

    def carry_over(self, site: Site, state: dict[str, Any], new: list[str]) -> None:
        """Fill `site.state` from the earlier `state`, after `start` selected `new` members.

        Entries of `state` under the name of a weight have followed it to its present name.
        """
        raise InactiveError(
            f"{self} keeps state about the model, so it cannot take in the new {new}: define "
            "carry_over(), or end the `with` block before the change and attach the recipe anew"
        )

    def start_epoch(self, site: Site) -> None:
        """Prepare for `site.epoch`. Edit arrays in place, as a replayed step reads them."""

    def targets(self, site: Site, criterion: Criterion) -> Criterion:
        """Return a criterion that treats the targets differently."""
        return criterion

    def batch(self, site: Site, batch: Batch) -> Batch:
        """Change a training batch."""
        return batch

    def weight(self, site: Site, weight: Tensor) -> Tensor:
        """What stands in for one of `site.weights` during a forward pass."""
        return weight

    def layer_input(self, site: Site, layer: Module, input: Tensor) -> Tensor | None:
        """Change what enters one of `site.layers`. None: this call is not one to act on."""
        return input

    def layer_output(self, site: Site, layer: Module, input: Any, output: Any) -> Tensor | None:
        """Change what leaves one of `site.layers`. None: this call is not one to act on."""
        return output

    def objective(self, site: Site, loss_at: Callable[[Any], Tensor], input: Any) -> Tensor:
        """What to descend in place of `loss_at(input)`, which must be the first call.

        Further calls are extra passes: they draw the same masks and leave buffers alone.
        """
        return loss_at(input)

    def penalty(self, site: Site, forward: Pass | None) -> Tensor | None:
        """A term to add to the loss, or None if it needs a training pass and has had none.

        `forward` is None if the user ran the model themselves. A call of the model from here draws
        new masks, and leaves buffers alone.
        """
        return None

    def before_step(self, site: Site) -> None:
        """Edit weights or gradients before the optimizer's update."""

    def proximal_step(self, site: Site, weight: Tensor, step: StepSize) -> StepSize | None:
        """Shrink one of `site.weights` in place, after an update whose size is `step.size`.

        It may return another step size for the proximal steps that follow it.
        """
        return None

    def after_step(self, site: Site) -> None:
        """Edit or observe the weights after the update and the proximal steps."""

    def present(self, site: Site) -> None:
        """Write into the model what validation should score and the user should get."""

    def verify(self, site: Site) -> None:
        """After each epoch and the last step: raise `InactiveError` if it could not act."""

    def end_epoch(self, site: Site, validation_loss: float | None) -> bool:
        """Look at a finished epoch. True stops training."""
        return False

    def finish(self, site: Site) -> None:
        """Have the last word on the model, however training ended."""

    def acts_at(self, stage: str) -> bool:
        """Whether to run a stage: by default, if it is overridden."""
        return getattr(type(self), stage) is not getattr(Regularizer, stage)

    def __call__(self, model: Module) -> Tensor:
        raise TypeError(
            f"{self} is neither a layer nor a penalty on weights alone: "
            "give it to fit(..., regularizers=[...]) or attach()"
        )


class Compose(Regularizer):
    """Several regularizers as one. Each acts as it would in the recipe itself."""

    parts: tuple[Regularizer, ...]

    def __init__(self, *parts: Regularizer | Iterable[Regularizer]) -> None:
        self.parts = tuple(flatten(parts))

    def __iter__(self) -> Iterator[Regularizer]:
        return iter(self.parts)

    def __call__(self, model: Module) -> Tensor:
        """The sum of the parts, if each is a weight penalty."""
        first, *others = [part(model) for part in self.parts] or [super().__call__(model)]
        return sum(others, first)

    def __repr__(self) -> str:
        return f"Compose({', '.join(map(repr, self.parts))})"


def scheduled(value: Any) -> Iterable[str]:
    """A regularizer's settings that may be schedules. A step reads their levels instead."""
    return value.strengths if isinstance(value, Regularizer) else ()


def flatten(recipe: Any) -> Iterator[Regularizer]:
    """The single regularizers of a recipe: none, one, several, or nested ones."""
    if isinstance(recipe, Template):
        raise recipe.outside_search()
    if isinstance(recipe, Module):
        raise TypeError(
            f"{type(recipe).__name__} is a layer, not a regularizer: put it in the model, "
            "or use its namesake from tinyreg.regularizers"
        )
    if isinstance(recipe, Iterable) and not isinstance(recipe, str | Tensor):
        for part in recipe:
            yield from flatten(part)
    elif isinstance(recipe, Regularizer):
        yield recipe
    elif recipe is not None:
        raise TypeError(
            f"{recipe!r} is not a regularizer: a recipe lists instances such as L2(1e-3), "
            "and a transform goes inside Augment(...)"
        )


def leading(output: Any) -> Any:
    """The first item of a tuple or dict, such as an LSTM's outputs or a packed sequence's data."""
    first = _nested.leaves(output)[0]
    return first[0] if isinstance(first, tuple) else first
