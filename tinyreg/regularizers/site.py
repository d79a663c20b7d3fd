"""`Site`: everything that one regularizer has in one attachment."""

from __future__ import annotations

import copy
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.nn import Module, Parameter
from tinyreg.nn.members import model_dtype
from tinyreg.ops.random import streams
from tinyreg.optim import Optimizer
from tinyreg.regularizers import selectors, snapshots
from tinyreg.regularizers.protocol import InactiveError, Regularizer
from tinyreg.regularizers.selectors import Selector

if TYPE_CHECKING:
    from tinyreg.regularizers.runtime.attachment import Attachment
    from tinyreg.regularizers.runtime.symbols import Symbols

Watcher = Callable[..., Any] | None


class Level:
    """A strength's present value, in memory that a replayed step reads afresh."""

    def __init__(self, dtype: np.dtype) -> None:
        self.array = np.zeros(1)  # for kernels
        self.tensor: Tensor = wrap(np.zeros((), dtype))  # for ops

    def set(self, value: float) -> None:
        self.array[0] = self.tensor._array[...] = value


class Site:
    """A regularizer's selection, strengths, random stream and state.

    levels: each strength's present value by name, as `.tensor`. It follows schedules in replays.
    state: what a checkpoint must keep. Edit its arrays and tensors in place.
    notes: tensors for a later stage of the same pass. They are dropped after `penalty`.
    """

    def __init__(
        self, regularizer: Regularizer, attachment: Attachment, generator: streams.Generator
    ) -> None:
        self.regularizer, self.attachment, self.generator = regularizer, attachment, generator
        self.model, self.optimizer = attachment.model, attachment.optimizer
        self.weights: dict[str, Parameter] = {}
        self.layers: dict[str, Module] = {}
        self.state: dict[str, Any] = {}
        self.notes: list[Tensor] = []
        self.derived: Any = None  # what `start` works out from the model, and nothing saves
        self.watchers: list[tuple[Module, Watcher, Watcher]] = []
        self._on: Selector = None
        self.stepped = False
        self.levels = {name: Level(model_dtype(self.model)) for name in regularizer.strengths}
        self.set_epoch(0)

    @property
    def epoch(self) -> int:
        """The number of finished epochs."""
        return self.attachment.epoch

    @property
    def symbols(self) -> Symbols:
        """`site.symbols(input)` is true at a batch's codes and marks, or None if it has none."""
        return self.attachment.passes.symbols

    @property
    def ending(self) -> bool:
        """For `verify`: whether the block is ending, so that no more steps will come."""
        return self.attachment.ending

    def set_epoch(self, epoch: int) -> None:
        for name, level in self.levels.items():
            level.set(self.regularizer.strength_at(name, epoch))

    def run(self, stage: Callable[..., Any], *args: Any) -> Any:
        """Call one of the regularizer's stages, with its draws coming from this site's stream."""
        current = streams.current
        previous = current.generator
        try:
            current.generator = self.generator
            return stage(self, *args)
        finally:
            current.generator = previous

    def warn(self, problem: str) -> None:
        """Point out something surprising. If the result would be wrong, raise instead."""
        warnings.warn(f"{self.regularizer} {problem}", stacklevel=2)

    def select_weights(self, on: Selector, *, stepped: bool = False) -> None:
        """Fill `weights`, or raise if the optimizer trains none of those that `on` picks.

        `stepped` says that the regularizer acts on each weight in the step that updates it,
        whichever optimizer takes that.
        """
        picked = selectors.select_weights(self.model, on, self.regularizer)
        if held_by(self.optimizer).isdisjoint(picked.values()):
            raise InactiveError(
                f"{self.regularizer} selects {list(picked)}, but the optimizer holds none of them: "
                "make it from this model's parameters"
            )
        self.weights, self._on, self.stepped = picked, on, stepped

    def admit(self, thawed: set[Parameter]) -> None:
        """Add those that `on` would have picked if they had been trainable at the start."""
        if self.weights:
            picked = selectors.select_weights(self.model, self._on, None, required=False)
            self.weights |= {name: weight for name, weight in picked.items() if weight in thawed}

    def restart(self, added: set[Any]) -> None:
        """Select anew, as the model has lost layers and parameters, or gained those in `added`."""
        trial = copy.copy(self)  # the site must stay as it is if `start` fails
        trial.state, trial.watchers = {}, []
        try:
            trial.run(self.regularizer.start)
        except ValueError as error:
            present = {*self.model.modules(), *self.model.parameters()}
            if present.issuperset((self.weights | self.layers).values()):
                return self.warn(f"keeps its earlier selection, as in the changed model {error}")
            raise InactiveError(f"the model has changed, and now {error}") from error
        new = [name for name, member in (trial.weights | trial.layers).items() if member in added]
        if self.state and not new:
            return
        state = _renamed(self.state, self.weights, trial.weights)
        self.state, self.watchers = {}, []
        self.run(self.regularizer.start)
        if state:
            self.run(self.regularizer.carry_over, state, new)

    def select_parameters(self, on: Selector) -> None:
        """Like `select_weights`, but by default biases and normalization too."""
        self.select_weights((lambda name, parameter: True) if on is None else on)

    def select_layers(self, on: Selector, usual: type | tuple[type, ...]) -> None:
        """Fill `layers`, by default with those of the `usual` types."""
        self.layers = selectors.select_layers(self.model, on, usual, self.regularizer)

    def select_blocks(self, on: Selector) -> None:
        """Fill `layers` with the outermost modules that `on` picks."""
        self.layers = selectors.select_blocks(self.model, on, self.regularizer)

    def watch(self, module: Module, before: Watcher = None, after: Watcher = None) -> None:
        """While attached, call `before(module, args, kwargs)` and `after(..., output)` as hooks."""
        self.watchers.append((module, before, after))

    def stepped_weights(self) -> Iterator[tuple[Parameter, np.ndarray]]:
        """The selected weights that this step updates, each with its learning rate in an array."""
        selected = set(self.weights.values())
        for group, rate in zip(self.optimizer.param_groups, self.attachment.updates.rates):  # noqa: B905
            for weight in group["params"]:
                if weight._grad is not None and weight in selected:
                    yield weight, rate

    def state_dict(self) -> dict[str, Any]:
        kind, state = type(self.regularizer).__name__, copy.deepcopy(self.state)
        return {"kind": kind, "stream": self.generator.get_state(), "state": state}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.generator.set_state(state_dict["stream"])
        snapshots.refilled(self.state, state_dict["state"])

    def __repr__(self) -> str:
        names = [name or "the model" for name in (*self.weights, *self.layers)]
        return f"{self.regularizer} on {', '.join(names)}" if names else repr(self.regularizer)


def _renamed(
    state: dict[str, Any], old: dict[str, Parameter], new: dict[str, Parameter]
) -> dict[str, Any]:
    """`state`, with each entry for a weight under its new name, or left out if it is gone."""
    names = {weight: name for name, weight in new.items()}
    return {
        names[old[key]] if key in old else key: (
            _renamed(value, old, new) if type(value) is dict else value
        )
        for key, value in state.items()
        if key not in old or old[key] in names
    }


def make_sites(recipe: Iterable[Regularizer], attachment: Attachment, seed: int) -> list[Site]:
    """A stream follows from the seed, the class and its occurrence, not the place in the recipe."""
    sites, seen = [], Counter[str]()
    for regularizer in recipe:
        kind = type(regularizer).__qualname__
        sites.append(Site(regularizer, attachment, streams.stream(seed, kind, seen[kind])))
        seen[kind] += 1
    return sites


def held_by(optimizer: Optimizer) -> set[Tensor]:
    """The parameters of all its groups."""
    return {parameter for group in optimizer.param_groups for parameter in group["params"]}
