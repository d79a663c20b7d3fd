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
from tinyreg.ops import streams
from tinyreg.regularizers import selectors, snapshots
from tinyreg.regularizers.protocol import InactiveError, Regularizer
from tinyreg.regularizers.selectors import Selector

if TYPE_CHECKING:
    from tinyreg.regularizers.attachment import Attachment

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
        self.stepped = False  # whether it reaches only weights that the optimizer updates
        self._on: Selector = None
        self.levels = {name: Level(model_dtype(self.model)) for name in regularizer.strengths}
        self.set_epoch(0)

    @property
    def epoch(self) -> int:
        """The number of finished epochs."""
        return self.attachment.epoch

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
        """Say that the regularizer falls short of what was asked, in a run that can go on."""
        warnings.warn(f"{self.regularizer} {problem}", stacklevel=2)

    def select_weights(self, on: Selector, *, stepped: bool = False) -> None:
        """Fill `weights`, or raise if the optimizer trains none of those that `on` picks.

        `stepped` says that the regularizer reaches only those that the optimizer updates.
        """
        picked = selectors.select_weights(self.model, on, self.regularizer)
        held = {p for group in self.optimizer.param_groups for p in group["params"]}
        others = [name for name, weight in picked.items() if weight not in held]
        if len(others) == len(picked):
            raise InactiveError(
                f"{self.regularizer} selects {others}, but the optimizer holds none of them: "
                "make it from this model's parameters"
            )
        if stepped and others:
            self.warn(
                f"does not reach {others}, which the optimizer does not hold: "
                "add them to it, freeze them, or leave them out with on="
            )
        self.weights, self._on, self.stepped = picked, on, stepped

    def admit_unfrozen(self) -> None:
        """Add the weights that `on` would have picked if they had been trainable at the start."""
        if self.weights:
            self.weights |= selectors.select_weights(self.model, self._on, None, required=False)

    def restart(self, changed: set[Any]) -> None:
        """Select anew, as the model has gained or lost the layers and parameters in `changed`."""
        site = copy.copy(self) if self.state else self  # state must last, so a copy tries it out
        site.state, site.watchers = {}, []
        site.run(self.regularizer.start)
        if site is not self:
            selections = self.weights, self.layers, site.weights, site.layers
            if names := {name for s in selections for name in s if s[name] in changed}:
                raise InactiveError(
                    f"{self.regularizer} keeps state about the model, and {sorted(names)} have "
                    "changed: end the `with` block before that, and attach the recipe anew"
                )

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


def make_sites(recipe: Iterable[Regularizer], attachment: Attachment, seed: int) -> list[Site]:
    """A stream follows from the seed, the class and its occurrence, not the place in the recipe."""
    sites, seen = [], Counter[str]()
    for regularizer in recipe:
        kind = type(regularizer).__qualname__
        sites.append(Site(regularizer, attachment, streams.stream(seed, kind, seen[kind])))
        seen[kind] += 1
    return sites
