"""`attach`: runs a recipe's stages around a model and its optimizer."""

import contextlib
import copy
import functools
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import mark_edited, tick, wrap
from tinyreg.autograd.modes import mode
from tinyreg.nn import Module
from tinyreg.nn.modes import evaluation_mode
from tinyreg.nn.parameter import is_lazy
from tinyreg.ops import streams
from tinyreg.optim import Optimizer
from tinyreg.regularizers import hooks, snapshots, sums
from tinyreg.regularizers.passes import Passes
from tinyreg.regularizers.protocol import Batch, Criterion, InactiveError, Pass, flatten
from tinyreg.regularizers.site import Site, model_dtype
from tinyreg.regularizers.stages import Stages
from tinyreg.regularizers.updates import PASS_STAGES, Updates

_attached: weakref.WeakValueDictionary[int, Module] = weakref.WeakValueDictionary()


def attach(
    model: Module, optimizer: Optimizer, recipe: Any, *, seed: int | None = None
) -> "Attachment":
    """Apply a recipe for the length of a `with` block.

    Each regularizer draws from its own stream of `seed`; without one, `manual_seed` decides.
    """
    return Attachment(model, optimizer, recipe, seed)


class Attachment:
    """A recipe at work. `output`, `data_loss` and `last_penalty` are those of the last `loss`.

    The data loss is that of the batch as it was trained on (augmented, mixed, smoothed), without
    penalties or extra passes.
    """

    output: Any
    data_loss: Any
    last_penalty: Any

    def __init__(self, model: Module, optimizer: Optimizer, recipe: Any, seed: int | None) -> None:
        if not isinstance(model, Module) or not hasattr(optimizer, "param_groups"):
            raise TypeError(
                "attach takes a model, its optimizer and a recipe, "
                f"not a {type(model).__name__} and a {type(optimizer).__name__}"
            )
        self.model, self.optimizer, self.epoch = model, optimizer, 0
        self.line_up: Callable[[Any, Any], Any] | None = None  # fits targets to an output
        self.passes = Passes(model)
        self.rates: list[np.ndarray] = []  # each group's learning rate, in memory that tapes read
        self.sites: list[Site] = []
        self.judged = False  # whether `evaluating` has shown the latest weights
        self._epoch_started = self._presenting = False
        self._frozen = [p for p in model.parameters() if not p.requires_grad]
        self._made = tick()
        self._handles: contextlib.ExitStack | None = None
        seed = streams.current.generator.draw_seed() if seed is None else seed
        occurrences: Counter[str] = Counter()
        for regularizer in flatten(recipe):
            kind = type(regularizer).__qualname__
            self.sites.append(
                Site(regularizer, self, streams.stream(seed, kind, occurrences[kind]))
            )
            occurrences[kind] += 1
        self._stages = Stages(self.sites)
        self._updates = Updates(self, self._stages)
        self._changes_passes = any(map(self._stages.get, PASS_STAGES))
        self.forget()

    def __enter__(self) -> Self:
        if id(self.model) in _attached:
            raise RuntimeError(
                "a recipe is attached to this model already: put all the regularizers in one list"
            )
        with contextlib.ExitStack() as handles:
            _attached[id(self.model)] = self.model
            handles.callback(_attached.pop, id(self.model))
            self._updates.register(handles)
            for site in self.sites:
                hooks.register_watchers(site, handles)
            self._handles = handles.pop_all()
        return self

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        handles, self._handles = self._require_attached(), None
        handles.close()
        self.passes.unwind()
        try:
            self._stages.run("present")
            if error is None:
                self._updates.warn_of_other_updates()
                self._warn_of_missing_epochs()
        finally:
            self._stages.run("finish")
            for site in self._stages.sites["present"]:
                for weight in site.weights.values():
                    mark_edited(weight)

    def loss(self, criterion: Criterion, input: Any, target: Any) -> Tensor:
        """Augment a batch, run the model on it, and return the data loss plus the penalties."""
        self._require_attached()
        if mode.enabled:
            self.start_epoch()
        stages, training = self._stages, self.model.training
        if stages["penalty"]:
            self.forget()
        if self._changes_passes and training:
            input, target, total = self._training_loss(criterion, input, target)
        else:
            self.output = self.model(input)
            target = self.line_up(self.output, target) if self.line_up else target
            self.data_loss = total = criterion(self.output, target)
        complete = True
        if stages["penalty"]:
            forward = Pass(Batch(input, target, criterion), self.output, self.data_loss)
            self.last_penalty, complete = self._penalty(forward)
            total = total + self.last_penalty
        return self._updates.witnessed(total, passes=training, penalties=complete)

    def penalty(self) -> Tensor:
        """The sum of the penalties, for a loop that runs its own forward pass."""
        self._require_attached()
        self.start_epoch()
        total, complete = self._penalty(None)
        return self._updates.witnessed(total, passes=False, penalties=complete)

    def forward(self, input: Any) -> Any:
        """`model(input)`, with whatever stands in for its weights in training."""
        if not (self._stages["weight"] and self.model.training):
            return self.model(input)
        with self.passes.substituting(
            (weight, site.run(site.regularizer.weight, weight))
            for site in self._stages.sites["weight"]
            for weight in site.weights.values()
            if not is_lazy(weight)  # it has no values until this pass
        ):
            return self.model(input)

    def evaluating(self) -> contextlib.AbstractContextManager[None]:
        """Evaluation mode, without a graph, and with the averaged weights if there are any."""
        self._require_attached()
        if self._stages["present"] and not self._presenting:
            return self._presented()
        return evaluation_mode(self.model)

    def end_epoch(self, validation_loss: Any = None) -> bool:
        """Report a finished epoch, which advances schedules. True: stop training."""
        self._require_attached()
        if isinstance(validation_loss, Tensor):
            validation_loss = validation_loss.item()
        loss = None if validation_loss is None else float(validation_loss)
        if loss is not None and self._stages["present"] and not self.judged:
            raise InactiveError(
                f"this validation loss is not that of {self._stages.regularizers('present')}: "
                "compute it inside `with active.evaluating():`"
            )
        self._updates.warn_of_other_updates()
        stop = any(self._stages.run("end_epoch", loss))
        self.epoch += 1
        self._epoch_started = False
        return stop

    def start_epoch(self) -> None:
        """Runs by itself when an epoch's work begins, so no schedule is asked about one more."""
        if self._frozen and any(p._node for p in self._frozen):
            self._frozen = [p for p in self._frozen if not p.requires_grad]
            for site in self.sites:
                site.admit_unfrozen()
        if not self._epoch_started:
            for site in self._stages.scheduled:
                site.set_epoch(self.epoch)
            self._epoch_started = True
            self._stages.run("start_epoch")

    def refresh(self) -> None:
        """Bring strengths and learning rates up to date, in the memory that tapes read."""
        self.start_epoch()
        if self._stages["before_step"] or self._stages["after_step"]:
            groups = self.optimizer.param_groups
            self.rates += [np.zeros(1) for _ in groups[len(self.rates) :]]
            for rate, group in zip(self.rates, groups, strict=False):
                rate[0] = group.get("lr", np.nan)

    def forget(self) -> None:
        """Let go of the last pass's tensors."""
        self.output = self.data_loss = self.last_penalty = None
        for site in self.sites:
            site.notes.clear()

    def disregard_past(self) -> None:
        """Declare that the weights of earlier epochs will no longer do as the result."""
        self._stages.run("disregard_past")

    def state_dict(self) -> dict[str, Any]:
        """A copy of the epoch, and of each regularizer's state and random stream."""
        sites = [
            {"kind": _kind(site), "stream": site.generator.get_state(), "state": site.state}
            for site in self.sites
        ]
        return {"epoch": self.epoch, "sites": copy.deepcopy(sites)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Continue from a `state_dict()` of the same recipe."""
        saved, own = [entry["kind"] for entry in state_dict["sites"]], list(map(_kind, self.sites))
        if saved != own:
            raise ValueError(f"this state is that of the recipe {saved}, and not of {own}")
        for site, entry in zip(self.sites, state_dict["sites"], strict=True):
            site.generator.set_state(entry["stream"])
            snapshots.refilled(site.state, entry["state"])
        self.epoch, self._epoch_started = state_dict["epoch"], False

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.sites)) or "no regularizers"

    def _training_loss(self, criterion: Criterion, input: Any, target: Any) -> tuple[Any, ...]:
        """The changed input, the targets as lined up, and what to descend."""
        for change in self._stages["targets"]:
            criterion = change(criterion)
        batch = Batch(input, target, criterion)
        for change in self._stages["batch"]:
            batch = change(batch)
        input, target, criterion = batch
        objectives = self._stages.sites["objective"] if mode.enabled else ()
        mark = self.passes.mark(site.generator for site in self.sites) if objectives else []
        self.output = self.data_loss = None

        def loss_at(input: Any) -> Tensor:
            nonlocal target
            if self.data_loss is not None:
                with self.passes.again(mark):
                    return criterion(self.forward(input), target)
            self.output = self.forward(input)
            target = self.line_up(self.output, target) if self.line_up else target
            self.data_loss = criterion(self.output, target)
            return self.data_loss

        objective: Callable[[Any], Tensor] = loss_at
        for site in objectives:
            objective = functools.partial(site.regularizer.objective, site, objective)
        total = objective(input)
        return input, target, total

    def _penalty(self, forward: Pass | None) -> tuple[Tensor, bool]:
        """The sum of the penalties, and whether each had a term."""
        terms = [term for stage in self._stages["penalty"] if (term := stage(forward)) is not None]
        for site in self.sites:
            site.notes.clear()
        penalty = sums.total(terms or [wrap(np.zeros((), model_dtype(self.model)))])
        return penalty, len(terms) == len(self._stages["penalty"])

    @contextlib.contextmanager
    def _presented(self) -> Iterator[None]:
        arrays = [tensor._array for tensor in snapshots.tensors_of(self.model).values()]
        trained = [array.copy() for array in arrays]
        try:
            self._presenting = self.judged = True
            self._stages.run("present")
            with evaluation_mode(self.model):
                yield
        finally:
            self._presenting = False
            for array, values in zip(arrays, trained, strict=True):
                array[...] = values

    def _warn_of_missing_epochs(self) -> None:
        if self.epoch == 0 and any(p._version[0] > self._made for p in self.model.parameters()):
            for site in self.sites:
                if site in self._stages.scheduled or site.regularizer.needs_validation:
                    site.warn("never saw an epoch end: call active.end_epoch() after each epoch")

    def _require_attached(self) -> contextlib.ExitStack:
        if self._handles is None:
            raise RuntimeError(
                "the recipe is off outside its block: use `with attach(...) as active:`"
            )
        return self._handles


def _kind(site: Site) -> str:
    return type(site.regularizer).__name__
