"""The stages of a training step, in order.

    training_pass     targets, batch, objective(weight, layer_input, layer_output), penalty
      backward()
    before_update     before_step
      the optimizer's update
    after_update      proximal_step, after_step

These three only compute on tensors, and leave the runner as they found it. They count nothing
and keep nothing, so a recording of their tensor operations can take their place.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from tinyreg import _nested, tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.autograd.modes import mode
from tinyreg.nn import Module
from tinyreg.nn.members import model_dtype
from tinyreg.nn.modes import evaluation_mode
from tinyreg.nn.parameter import is_lazy
from tinyreg.ops.random import streams
from tinyreg.optim.optimizer import Optimizer, StepSize
from tinyreg.reach import is_ours
from tinyreg.regularizers import snapshots
from tinyreg.regularizers.protocol import STAGES, Batch, Criterion, InactiveError, Pass, Regularizer
from tinyreg.regularizers.runtime.stand_ins import StandIns
from tinyreg.regularizers.runtime.symbols import Symbols, guarding_marks
from tinyreg.regularizers.settings import follows_schedule
from tinyreg.regularizers.site import Selection, Site
from tinyreg.tape.program import recorded_if_used

Calls = set[tuple[Site, Module, bool]]  # each layer that ran, and whether the site acted on it


class Result(NamedTuple):
    """What a training pass computed, and what the observer must be told about it."""

    total: Tensor
    output: Any
    data_loss: Tensor
    penalty: Tensor | None
    calls: Calls
    every_penalty: bool  # whether each `penalty` stage gave a term


def dispatch(site: Site, stage: str, *args: Any) -> Any:
    """Run one stage of one regularizer, whose random draws come from its own stream."""
    current = streams.current
    previous = current.generator
    try:
        current.generator = site.generator
        return getattr(site.regularizer, stage)(site, *args)
    finally:
        current.generator = previous


def start(site: Site) -> None:
    """Run a regularizer's `start` on a site that has nothing selected and no state."""
    site.state, site.selection = {}, Selection()
    dispatch(site, "start")


class Runner:
    """Runs the stages of a recipe. `at[stage]` lists the sites that act at a stage, in order."""

    _unread_in_steps = (  # see `replay.world`
        *("epoch", "optimizer", "at", "sites", "scheduled", "line_up", "after_restart", "scores"),
    )

    def __init__(
        self, model: Module, optimizer: Optimizer, recipe: list[Regularizer], seed: int
    ) -> None:
        self.model, self.optimizer = model, optimizer
        self.symbols, self.stand_ins = Symbols(model), StandIns()
        self.has_buffers = True  # False spares extra passes the search for them
        self.line_up: Callable[[Any, Any], Any] | None = None  # fits the targets to an output
        self.after_restart: Callable[[], None] = lambda: None  # registers the hooks anew
        self.rates: list[Tensor] = []  # each group's learning rate, in memory that replays read
        self.calls: Calls = set()  # where the hooks on layers report
        self.clean_input: Any = None
        self.scores: dict[str, float] = {}  # of the last finished epoch
        self.unlabeled: Any = None
        self.in_pass = self.repeating = self.presenting = False
        self.epoch, self.epoch_started, self.ending = 0, False, False

        # A stream depends on the class and its occurrence, so adding a regularizer moves no other.
        kinds = [type(regularizer).__qualname__ for regularizer in recipe]
        self.sites = [
            Site(regularizer, self, streams.stream(seed, kinds[i], kinds[:i].count(kinds[i])))
            for i, regularizer in enumerate(recipe)
        ]
        ordered = sorted(self.sites, key=lambda site: site.regularizer.order)
        self.at = {stage: [s for s in ordered if s.regularizer.acts_at(stage)] for stage in STAGES}
        self.scheduled = [site for site in self.sites if follows_schedule(site.regularizer)]
        # This precaution is too slow to take for built-in stages, which do not need it.
        relabelling = self.regularizers_at("targets", "batch")
        self._may_erase_marks = [each for each in relabelling if not is_ours(type(each))]
        self._set_levels(self.sites)
        for site in ordered:
            start(site)

    # One step

    def training_pass(
        self, criterion: Criterion, input: Any, target: Any, unlabeled: Any = None
    ) -> Result:
        """Compute the loss to descend on one batch."""
        outer_calls, training = self.calls, self.model.training
        try:
            self.calls, self.in_pass, self.clean_input = set(), True, input
            self.unlabeled = unlabeled
            batch = Batch(input, target, criterion)
            for site in self.at["targets"] if training else ():
                batch = batch._replace(criterion=dispatch(site, "targets", batch.criterion))
            for site in self.at["batch"] if training else ():
                change = functools.partial(dispatch, site, "batch")
                batch = self.symbols.after(site.regularizer, change, batch)
            if self.at["objective"] and training and mode.enabled:
                total, (output, target, data_loss) = self._objective(batch, target)
            else:
                output, target, data_loss = self._data_loss(batch, target)
                total = data_loss
            penalty, every_penalty = None, True
            if self.at["penalty"]:
                forward = Pass(Batch(batch.input, target, criterion), output, data_loss)
                penalty, every_penalty = self.penalty(forward)
                total = total + penalty
            return Result(total, output, data_loss, penalty, self.calls, every_penalty)
        finally:
            self.calls, self.in_pass, self.clean_input = outer_calls, False, None
            self.unlabeled = None
            self.drop_notes()

    def before_update(self, only: list[Site] | None = None) -> None:
        """Edit the weights or gradients that the optimizer is about to use."""
        self.run("before_step", only=only)

    def after_update(self, only: list[Site] | None = None) -> None:
        """Shrink, bound and average the weights that the optimizer has just updated."""
        if self.at["proximal_step"]:
            self._proximal_steps(self._sites("proximal_step", only))
        self.run("after_step", only=only)

    # The parts of a step

    def forward(self, input: Any) -> Any:
        """`model(input)`, with what the `weight` stages put in place of its weights."""
        if not (self.at["weight"] and self.model.training):
            return _nested.call(self.model, input)
        with self.stand_ins.using(
            (weight, dispatch(site, "weight", weight))
            for site in self.at["weight"]
            for weight in site.weights.values()
            if not is_lazy(weight)  # it has no values until this pass
        ):
            return _nested.call(self.model, input)

    def own_call(self, *args: Any, **kwargs: Any) -> tuple[Any, Calls]:
        """A call of the model that the user's loop makes, and what the hooks on layers report."""
        outer_calls = self.calls
        try:
            self.calls, self.in_pass = set(), True
            return self.model._call_with_hooks(args, kwargs), self.calls
        finally:
            self.calls, self.in_pass = outer_calls, False

    def before_layer(self, site: Site, layer: Module, args: Any, kwargs: Any) -> Any:
        """The hook that runs `layer_input`."""
        if not layer.training:
            return None
        input = args[0] if args else next(iter(kwargs.values()), None)
        if not isinstance(input, Tensor):
            raise TypeError(
                f"{site.regularizer} needs a tensor as the first argument of "
                f"{type(layer).__name__}, not a {type(input).__name__}: leave it out with on="
            )
        changed = self._in_layer(site, "layer_input", layer, input)
        if changed is None or changed is input:
            return None
        if len(args) == 1 and not kwargs:
            return (changed,), kwargs
        # Self-attention takes the same tensor three times.
        kwargs = {name: changed if value is input else value for name, value in kwargs.items()}
        return tuple(changed if value is input else value for value in args), kwargs

    def after_layer(self, site: Site, layer: Module, args: Any, kwargs: Any, output: Any) -> Any:
        """The hook that runs `layer_output`."""
        if not layer.training:
            return None
        input = args[0] if args else next(iter(kwargs.values()), None)
        return self._in_layer(site, "layer_output", layer, input, output)

    def penalty(self, forward: Pass | None) -> tuple[Tensor, bool]:
        """The sum of the penalties, and whether each gave a term."""
        with self._extra_passes():
            given = [self._penalty_of(site, forward) for site in self.at["penalty"]]
        terms = [term for term in given if term is not None]
        first, *others = terms or [wrap(np.zeros((), model_dtype(self.model)))]
        return sum(others, first), len(terms) == len(given)

    def drop_notes(self) -> None:
        for site in self.sites:
            site.notes.clear()

    def _penalty_of(self, site: Site, forward: Pass | None) -> Tensor | None:
        """Run one `penalty`. If it calls the model, all masks come from this site's stream."""
        generators = [other.generator for other in self.sites]
        try:
            for other in self.sites:
                other.generator = site.generator
            return dispatch(site, "penalty", forward)
        except AttributeError as error:
            if forward is None and error.obj is None and error.name in Pass._fields:
                raise InactiveError(
                    f"{site.regularizer} reads forward.{error.name}, which active.penalty() does "
                    "not have: call backward() on active.loss(criterion, x, y) instead"
                ) from error
            raise
        finally:
            for other, generator in zip(self.sites, generators, strict=True):
                other.generator = generator

    def _in_layer(self, site: Site, stage: str, layer: Module, *args: Any) -> Any:
        if not self.epoch_started:  # the user has called a part of the model themselves
            self.start_epoch()
        changed = dispatch(site, stage, layer, *args)
        self.calls.add((site, layer, changed is not None))
        return changed

    def _data_loss(self, batch: Batch, clean_target: Any) -> tuple[Any, Any, Tensor]:
        """The output, the targets as lined up with it, and their loss."""
        input, target, criterion = batch
        if self.symbols.listening:
            output = self.symbols.listen_to(self.forward, input)
        else:
            output = self.forward(input)
        target = self.line_up(output, target) if self.line_up else target
        if self._may_erase_marks:
            criterion = guarding_marks(self._may_erase_marks, criterion, clean_target)
        return output, target, criterion(output, target)

    def _objective(self, batch: Batch, clean_target: Any) -> tuple[Tensor, Any]:
        """What the nested `objective` stages make of the loss, and the first `_data_loss`."""
        sites, generators = self.at["objective"], self.generators()
        first: Any = None
        at_first: list[tuple[np.ndarray, np.ndarray]] = []

        def loss_at(input: Any) -> Tensor:
            nonlocal first, at_first
            if self.symbols.possible and input is not batch.input:
                input = self.symbols.kept(sites[0].regularizer, batch.input, input)
            with streams.drawing_from(generators[0]):  # the model's own layers keep their stream
                if first is None:
                    at_first = _positions(generators)
                    first = self._data_loss(Batch(input, *batch[1:]), clean_target)
                    return first[2]
                reached = _positions(generators)
                _rewind(at_first)  # so that this pass draws the same masks
                with self._extra_passes():
                    loss = batch.criterion(self.forward(input), first[1])
                _rewind(reached)  # so that draws which this pass skipped never come again
                return loss

        objective: Callable[[Any], Tensor] = loss_at
        for site in sites:
            objective = functools.partial(dispatch, site, "objective", objective)
        return objective(batch.input), first or (None, batch.target, None)

    @contextlib.contextmanager
    def _extra_passes(self) -> Iterator[None]:
        """Calls of the model in this block update copies of its buffers."""
        buffers = self.model.buffers() if self.has_buffers else ()
        with recorded_if_used(
            (buffer, wrap(tape.copy(buffer._array), buffer._node))
            for buffer in buffers
            if not is_lazy(buffer)
        ) as copies:
            try:
                self.repeating = True
                with self.stand_ins.using(copies):
                    yield
            finally:
                self.repeating = False

    def _proximal_steps(self, sites: list[Site]) -> None:
        selections = [(site, set(site.selection.weights.values())) for site in sites]
        enabled, mode.enabled = mode.enabled, False
        try:
            for index, group in enumerate(self.optimizer.param_groups):
                for weight in group["params"]:
                    step = None
                    for site, selected in selections:
                        if weight in selected and weight._grad is not None:
                            step = step or _step_size(self.optimizer, weight, index)
                            left = dispatch(site, "proximal_step", weight, step)
                            step = left if type(left) is StepSize else step
        finally:
            mode.enabled = enabled

    # Between steps

    def read_rates(self) -> None:
        """Copy the optimizer's learning rates into `rates`."""
        if self.at["before_step"] or self.at["after_step"]:
            groups = self.optimizer.param_groups
            while len(self.rates) < len(groups):
                self.rates.append(wrap(np.zeros(1)))
            for rate, group in zip(self.rates, groups):  # noqa: B905
                rate._array[0] = group.get("lr", np.nan)

    def start_epoch(self) -> None:
        """Called when an epoch's work begins, so that no schedule is asked about one too many."""
        if not self.epoch_started:
            self._set_levels(self.scheduled)
            self.epoch_started = True
            self.run("start_epoch")

    def end_epoch(self, scores: dict[str, float]) -> bool:
        self.scores = scores
        stop = any(self.run("end_epoch", scores.get("loss")))
        self.epoch, self.epoch_started = self.epoch + 1, False
        return stop

    def evaluating(self) -> contextlib.AbstractContextManager[Any]:
        if self.at["present"] and not self.presenting:
            return self._presented()
        return evaluation_mode(self.model)

    def rule_out_past(self) -> None:
        """Restart the regularizers that compare validation losses across epochs."""
        for site in self.sites:
            if site.regularizer.needs_validation:
                start(site)
                if site.selection.watchers:
                    self.after_restart()

    @contextlib.contextmanager
    def _presented(self) -> Iterator[None]:
        with snapshots.preserved(self.model):
            try:
                self.presenting = True
                self.run("present")
                with evaluation_mode(self.model):
                    yield
            finally:
                self.presenting = False

    def _set_levels(self, sites: list[Site]) -> None:
        for site in sites:
            for name, level in site.levels.items():
                level.set(site.regularizer.strength_at(name, self.epoch))

    # Finding and calling the sites

    def run(self, stage: str, *args: Any, only: list[Site] | None = None) -> list[Any]:
        """Run a stage without a graph: for all of its sites, or `only` for some."""
        if not self.at[stage]:
            return []
        enabled, mode.enabled = mode.enabled, False  # `no_grad` costs as much as a small stage
        try:
            return [dispatch(site, stage, *args) for site in self._sites(stage, only)]
        finally:
            mode.enabled = enabled

    def sites_at(self, *stages: str) -> list[Site]:
        """Those that act at any of these stages."""
        return list(dict.fromkeys(chain.from_iterable(map(self.at.__getitem__, stages))))

    def regularizers_at(self, *stages: str) -> list[Regularizer]:
        return [site.regularizer for site in self.sites_at(*stages)]

    def generators(self) -> list[streams.Generator]:
        """Every stream that a pass draws from, the model's own first."""
        return [streams.current.generator, *(site.generator for site in self.sites)]

    def _sites(self, stage: str, only: list[Site] | None) -> list[Site]:
        return self.at[stage] if only is None else [s for s in self.at[stage] if s in only]


def _positions(generators: list[streams.Generator]) -> list[tuple[np.ndarray, np.ndarray]]:
    return [(generator.state, tape.copy(generator.state)) for generator in generators]


def _rewind(positions: list[tuple[np.ndarray, np.ndarray]]) -> None:
    for state, position in positions:
        tape.assign(state, position)


def _step_size(optimizer: Optimizer, weight: Tensor, group: int) -> StepSize:
    """An optimizer's step size as tensors, each with one value or with the weight's shape."""
    if not isinstance(step := optimizer.step_size(weight, group), StepSize):
        raise TypeError(f"step_size() must return an optim.StepSize, not {step!r:.60}")
    (size, reach), like = step, weight._array
    if type(size) is np.ndarray and size.ndim == 1 and (reach is None or type(reach) is np.ndarray):
        shape = like.shape if size.size == like.size else ()  # flat, as built-in optimizers give it
        return StepSize(
            wrap(size.reshape(shape)), None if reach is None else wrap(reach.reshape(shape))
        )
    parts = [np.asarray(getattr(part, "_array", part)) for part in step if part is not None]
    shape = like.shape if any(part.ndim for part in parts) else ()
    return StepSize(*(wrap(tape.copy(np.broadcast_to(part, shape), like.dtype)) for part in parts))
