"""`Site`: all that a regularizer sees of a run, and where it keeps its state."""

from __future__ import annotations

import contextlib
import dataclasses
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.nn import Module, Parameter
from tinyreg.nn.members import model_dtype
from tinyreg.ops.random.streams import Generator
from tinyreg.optim import Optimizer
from tinyreg.reach import is_ours
from tinyreg.regularizers import selectors
from tinyreg.regularizers.protocol import InactiveError, Regularizer
from tinyreg.regularizers.runtime.origins import Origins
from tinyreg.regularizers.selectors import Selector

if TYPE_CHECKING:
    from tinyreg.regularizers.runtime.runner import Runner
    from tinyreg.regularizers.runtime.symbols import Symbols

Watcher = Callable[..., Any] | None


class Level:
    """A strength's present value, in memory that a replayed step reads afresh."""

    def __init__(self, dtype: np.dtype) -> None:
        self.array = np.zeros(1)  # for kernels
        self.tensor: Tensor = wrap(np.zeros((), dtype))  # for ops

    def set(self, value: float) -> None:
        self.array[0] = self.tensor._array[...] = value


@dataclasses.dataclass
class Selection:
    """What a regularizer asked for in `start`. The runtime reads it."""

    weights: dict[str, Parameter] = dataclasses.field(default_factory=dict)
    layers: dict[str, Module] = dataclasses.field(default_factory=dict)
    watchers: list[tuple[Module, Watcher, Watcher]] = dataclasses.field(default_factory=list)
    on: Selector = None
    stepped: bool = False
    _unread_in_steps = ("on", "watchers")  # see `replay.world`

    @property
    def members(self) -> dict[str, Any]:
        return self.weights | self.layers


class Site:
    """One regularizer's selection, strengths, random stream and state in one run.

    levels: each strength's present value by name, as `.tensor`. It follows schedules in replays.
    state: what a checkpoint must keep. Edit its arrays and tensors in place.
    derived: whatever `start` works out from the model. It is not saved.
    notes: values for a later stage of the same pass. They are dropped after `penalty`.
    generator: the regularizer's own random stream, which is the default one within its stages.
    """

    origins: Origins  # once `watch_input` has been called

    def __init__(self, regularizer: Regularizer, runner: Runner, generator: Generator) -> None:
        self.regularizer, self._runner, self.selection = regularizer, runner, Selection()
        self.model, self.generator = runner.model, generator
        self.levels = {name: Level(model_dtype(self.model)) for name in regularizer.strengths}
        self.state: dict[str, Any] = {}
        self.derived: Any = None
        self.notes: list[Any] = []

    @property
    def _read_in_steps(self) -> tuple[str, ...] | None:
        """See `replay.world`. Built-in regularizers keep all that changes in arrays."""
        built_in = is_ours(type(self.regularizer))
        return ("regularizer", "notes", "selection") if built_in else None

    # Choosing what to act on, in `start`

    def select_weights(self, on: Selector, *, stepped: bool = False) -> None:
        """Fill `weights`, or raise if the optimizer trains none of those that `on` picks.

        `stepped` says that the regularizer acts on `stepped_weights()` alone. It then joins the
        steps of every optimizer that holds some of them, as a proximal step always does.
        """
        picked = selectors.select_weights(self.model, on, self.regularizer)
        if held_by(self.optimizer).isdisjoint(picked.values()):
            raise InactiveError(
                f"{self.regularizer} selects {list(picked)}, but the optimizer holds none of them: "
                "make it from this model's parameters"
            )
        self.selection.weights, self.selection.on = picked, on
        self.selection.stepped = stepped or self.regularizer.acts_at("proximal_step")

    def select_layers(self, on: Selector, usual: type | tuple[type, ...] | None = None) -> None:
        """Fill `layers` with those of the `usual` types in `on`, or else its outermost modules."""
        if usual is None:
            self.selection.layers = selectors.select_blocks(self.model, on, self.regularizer)
        else:
            self.selection.layers = selectors.select_layers(self.model, on, usual, self.regularizer)

    def watch(self, module: Module, before: Watcher = None, after: Watcher = None) -> None:
        """While attached, call `before(module, args, kwargs)` and `after(..., output)` as hooks."""
        self.selection.watchers.append((module, before, after))

    def watch_input(self) -> None:
        """Set up `origins`, which tells the model's own input from hidden activations."""
        self.origins = Origins(self.model, self.watch)

    @property
    def weights(self) -> dict[str, Parameter]:
        """The selected parameters by name."""
        if not (weights := self.selection.weights):
            raise nothing_selected(self.regularizer, "weights")
        return weights

    @property
    def layers(self) -> dict[str, Module]:
        """The selected modules by name."""
        if not (layers := self.selection.layers):
            raise nothing_selected(self.regularizer, "layers")
        return layers

    # During a pass

    @property
    def symbols(self) -> Symbols:
        """`site.symbols(input)` is true at a batch's codes and marks, or None if it has none."""
        return self._runner.symbols

    @property
    def clean_input(self) -> Any:
        """The input before any regularizer changed it. None if the user calls the model."""
        return self._runner.clean_input

    @property
    def unlabeled(self) -> Any:
        """This pass's rows without labels, in the form of the input. None if there are none."""
        if not self.regularizer.uses_unlabeled:
            raise InactiveError(
                f"{self.regularizer} reads site.unlabeled: set uses_unlabeled = True in its class"
            )
        return self._runner.unlabeled

    @property
    def repeating(self) -> bool:
        """Whether a call of the model is an extra one, made by `objective` or `penalty`."""
        return self._runner.repeating

    def substituting(
        self, pairs: Iterable[tuple[Tensor, Tensor]]
    ) -> contextlib.AbstractContextManager[None]:
        """For a `with` block, let the second tensor of each pair stand in for the first."""
        return self._runner.stand_ins.using(pairs)

    # Around an update

    @property
    def optimizer(self) -> Optimizer:
        """The one that is taking a step, and otherwise the one that was attached."""
        return self._runner.optimizer

    def stepped_weights(self) -> Iterator[tuple[Parameter, Tensor]]:
        """The selected weights that this step updates, each with its learning rate."""
        selected = set(self.weights.values())
        for group, rate in zip(self.optimizer.param_groups, self._runner.rates):  # noqa: B905
            for weight in group["params"]:
                if weight._grad is not None and weight in selected:
                    yield weight, rate

    def sparse_weights(self) -> set[Parameter]:
        """The weights whose zeros are deliberate: those of regularizers with `makes_zeros`."""
        sparse = (site for site in self._runner.sites if site.regularizer.makes_zeros)
        return {weight for site in sparse for weight in site.selection.weights.values()}

    # Between epochs

    @property
    def epoch(self) -> int:
        """The number of finished epochs."""
        return self._runner.epoch

    @property
    def scores(self) -> dict[str, float]:
        """The last finished epoch's validation scores by name, such as "loss" and "accuracy"."""
        return self._runner.scores

    @property
    def ending(self) -> bool:
        """Whether the block is ending without an error, so that no more steps will come."""
        return self._runner.ending

    def evaluating(self) -> contextlib.AbstractContextManager[None]:
        """For a `with` block, the model as validation sees it: with averaged weights, if any."""
        return self._runner.evaluating()

    def rule_out_past(self) -> None:
        """Declare that earlier weights will no longer do, so that early stopping starts afresh."""
        self._runner.rule_out_past()

    def warn(self, problem: str) -> None:
        """Point out something surprising. If the result would be wrong, raise instead."""
        tape.prevent_replay("gives a warning", unless_promised=True)
        warnings.warn(f"{self.regularizer} {problem}", stacklevel=2)

    def __repr__(self) -> str:
        names = [name or "the model" for name in self.selection.members]
        return f"{self.regularizer} on {', '.join(names)}" if names else repr(self.regularizer)


def nothing_selected(regularizer: Regularizer, kind: str) -> InactiveError:
    return InactiveError(
        f"{regularizer} has no {kind} to act on: call site.select_{kind}() in start()"
    )


def held_by(optimizer: Optimizer) -> set[Tensor]:
    """The parameters of all its groups."""
    return {parameter for group in optimizer.param_groups for parameter in group["params"]}
