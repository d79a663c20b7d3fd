"""The stages of a training pass, passes with stand-ins for the weights, and repeated passes."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.autograd.modes import mode
from tinyreg.nn.members import model_dtype
from tinyreg.nn.parameter import is_lazy
from tinyreg.ops.random import streams
from tinyreg.reach import is_ours
from tinyreg.regularizers.catalogue import sums
from tinyreg.regularizers.protocol import Batch, Criterion, Pass
from tinyreg.regularizers.runtime.symbols import Symbols, guarding_marks

if TYPE_CHECKING:
    from tinyreg.regularizers.runtime.attachment import Attachment


class Passes:
    """Nothing here edits a weight's memory, so no interruption can leave noise in it."""

    def __init__(self, attachment: Attachment) -> None:
        self.attachment, self.model, self.stages = attachment, attachment.model, attachment.stages
        self.running = False  # whether a call of the model comes from `run`
        self.repeating = False  # whether it is an extra pass
        self.clean: Any = None  # during `run`, the input before any regularizer changed it
        self.symbols = Symbols(self.model)
        self._changes_input = bool(self.stages.sites_at("batch", "objective", "layer_input"))
        relabelling = self.stages.regularizers("targets", "batch")
        self._may_erase_marks = [each for each in relabelling if not is_ours(type(each))]
        self._clean_target: Any = None
        self._originals: list[tuple[Tensor, Any, Any, Any]] = []

    def run(self, criterion: Criterion, input: Any, target: Any) -> tuple[Any, Any, Tensor]:
        """The changed input, the targets as lined up, and what to descend."""
        if self._changes_input and self.model.training:
            if not self.symbols.listened:
                run = functools.partial(self._afresh, criterion, target)
                return self.symbols.first_pass(run, input, self._generators())
            if self.symbols.layouts:
                self.symbols.look_at(input)
        return self._run(criterion, input, target)

    def _afresh(self, criterion: Criterion, target: Any, input: Any) -> tuple[Any, Any, Tensor]:
        self.attachment.forget()
        return self._run(criterion, input, target)

    def _run(self, criterion: Criterion, input: Any, target: Any) -> tuple[Any, Any, Tensor]:
        stages, training, clean = self.stages, self.model.training, (input, target)
        if training:
            for change in stages["targets"]:
                criterion = change(criterion)
            for site, change in zip(stages.sites["batch"], stages["batch"], strict=True):
                batch = Batch(input, target, criterion)
                input, target, criterion = self.symbols.after(site.regularizer, change, batch)
        try:
            self.running, (self.clean, self._clean_target) = True, clean
            if training and stages["objective"] and mode.enabled:
                return self._with_objectives(criterion, input, target)
            return input, self._first(criterion, input, target), self.attachment.data_loss
        finally:
            self.running, self.clean, self._clean_target = False, None, None

    def forward(self, input: Any) -> Any:
        if not (self.stages["weight"] and self.model.training):
            return self.model(input)
        with self.substituting(
            (weight, site.run(site.regularizer.weight, weight))
            for site in self.stages.sites["weight"]
            for weight in site.weights.values()
            if not is_lazy(weight)  # it has no values until this pass
        ):
            return self.model(input)

    def penalty(self, forward: Pass | None) -> tuple[Tensor, bool]:
        """The sum of the penalties, and whether each had a term."""
        stages = self.stages["penalty"]
        terms = [term for stage in stages if (term := stage(forward)) is not None]
        for site in self.attachment.sites:
            site.notes.clear()
        penalty = sums.total(terms or [wrap(np.zeros((), model_dtype(self.model)))])
        return penalty, len(terms) == len(stages)

    @contextlib.contextmanager
    def substituting(self, pairs: Iterable[tuple[Tensor, Tensor]]) -> Iterator[None]:
        """Let the first tensor of each pair be the second. A graph made meanwhile stays valid."""
        depth = len(self._originals)
        try:
            for old, new in pairs:
                self._originals.append((old, old._array, old._node, old._version))
                old._array, old._node, old._version = new._array, new._node, new._version
            yield
        finally:
            self.unwind(depth)

    def unwind(self, depth: int = 0) -> None:
        """Undo the substitutions beyond the first `depth`."""
        while len(self._originals) > depth:
            tensor, *fields = self._originals[-1]
            tensor._array, tensor._node, tensor._version = fields
            self._originals.pop()  # last, so that an interrupted undo can be done again

    def _first(self, criterion: Criterion, input: Any, target: Any) -> Any:
        """Make the pass that the attachment reports, and return the targets as lined up."""
        attachment = self.attachment
        attachment.output = output = self.symbols.forward(self.forward, input)
        target = attachment.line_up(output, target) if attachment.line_up else target
        if self._may_erase_marks:
            criterion = guarding_marks(self._may_erase_marks, criterion, self._clean_target)
        attachment.data_loss = criterion(output, target)
        return target

    def _with_objectives(self, criterion: Criterion, input: Any, target: Any) -> tuple[Any, ...]:
        mark = [(generator.state, tape.copy(generator.state)) for generator in self._generators()]
        owners = self.stages.regularizers("objective")

        def loss_at(changed: Any) -> Any:
            nonlocal target
            if self.symbols.layouts and changed is not input:
                changed = self.symbols.kept(owners[0], input, changed)
            if self.attachment.data_loss is None:
                target = self._first(criterion, changed, target)
                return self.attachment.data_loss
            with self._again(mark):
                return criterion(self.forward(changed), target)

        objective: Callable[[Any], Tensor] = loss_at
        for site in self.stages.sites["objective"]:
            objective = functools.partial(site.regularizer.objective, site, objective)
        total = objective(input)
        return input, target, total

    def _generators(self) -> list[streams.Generator]:
        return [streams.current.generator, *(site.generator for site in self.attachment.sites)]

    @contextlib.contextmanager
    def _again(self, mark: list[tuple[Any, Any]]) -> Iterator[None]:
        """For a pass that draws what was drawn after `mark`, and updates copies of the buffers."""
        for state, position in mark:
            tape.assign(state, position)
        copies = [(b, wrap(tape.copy(b._array), b._node)) for b in self.model.buffers()]
        try:
            self.repeating = True
            with self.substituting(copies):
                yield
        finally:
            self.repeating = False
