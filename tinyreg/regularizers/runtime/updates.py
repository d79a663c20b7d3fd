"""The stages around `optimizer.step()`, and the proof that a step includes the whole recipe."""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import tick
from tinyreg.autograd.modes import no_grad
from tinyreg.autograd.op import op
from tinyreg.optim.optimizer import Optimizer, StepSize, register_optimizer_step_pre_hook
from tinyreg.regularizers.protocol import InactiveError, Regularizer
from tinyreg.regularizers.site import Site, held_by

if TYPE_CHECKING:
    from tinyreg.regularizers.runtime.attachment import Attachment

PASS_STAGES = ("targets", "batch", "weight", "objective")  # only `Attachment.loss` runs these
STEP_STAGES = ("before_step", "proximal_step", "after_step")
NO_EPOCHS = "never saw an epoch end: call active.end_epoch() after each epoch, even the only one"


def _report(g: Any, updates: Updates, stages: tuple[str, ...]) -> Any:
    updates.missing.difference_update(stages)
    for missing in updates.missing_for.values():
        missing.difference_update(stages)
    return g


# The identity. Its backward pass proves that these stages reached the gradients.
_witness = op(lambda x, updates, stages: x, _report, name="witness", native=True)


class Updates:
    """An attachment's hooks on its optimizer."""

    def __init__(self, attachment: Attachment) -> None:
        self.attachment, self.optimizer = attachment, attachment.optimizer
        self.stages = stages = attachment.stages
        self.in_loss = [stage for stage in (*PASS_STAGES, "penalty") if stages[stage]]
        self.missing = set(self.in_loss)
        self.missing_for: dict[Optimizer, set[str]] = {}  # since each other optimizer's last step
        self.rates: list[np.ndarray] = []  # each group's learning rate, in memory that tapes read
        self.judged = False  # whether `evaluating` has shown the latest weights
        self._made = tick()
        self._first_pass = 0  # when the first training pass since the last step began, if one has
        # The weights that were edited between two passes with no step since: when, and to what.
        self._edited_between_passes: dict[Tensor, tuple[int, np.ndarray]] = {}
        gradients = (p._grad for p in attachment.model.parameters() if p._grad is not None)
        self._old_gradients = weakref.WeakValueDictionary({id(g): g for g in gradients})
        self._steps = 0  # of any optimizer that holds selected weights
        self._first_step = 0  # when the first of those in this epoch ended, if one has
        self._stepped = False  # whether the attached optimizer has, in this epoch
        self._left_out: list[Regularizer] = []  # by other optimizers, since this one's last step
        self._others: dict[Optimizer, int] = {}  # the steps of each since then
        self._joining: list[Site] = []  # those that act in another optimizer's present step
        self._other_rates: list[np.ndarray] = []
        self._require_step_size(self.optimizer, stages.sites["proximal_step"])

    def register(self, handles: contextlib.ExitStack) -> None:
        self._handles, self._others = handles, {}
        in_steps = any(map(self.stages.get, STEP_STAGES))
        if self.in_loss or in_steps or self.attachment.hooks.in_layers:
            handles.enter_context(self.optimizer.register_step_pre_hook(self._on_step))
            handles.enter_context(self.optimizer.register_step_post_hook(self._after_update))
            handles.enter_context(register_optimizer_step_pre_hook(self._on_any_step))

    def read_rates(self) -> None:
        if self.stages["before_step"] or self.stages["after_step"]:
            groups = self.optimizer.param_groups
            while len(self.rates) < len(groups):
                self.rates.append(np.zeros(1))
            for rate, group in zip(self.rates, groups):  # noqa: B905
                rate[0] = group.get("lr", np.nan)

    def witnessed(self, loss: Tensor, passes: bool, penalties: bool) -> Tensor:
        """`loss`, whose backward pass will vouch for the stages of passes, or the penalties."""
        if passes and loss._node is not None:
            if not self._first_pass:
                self._first_pass = tick()
            elif not self._first_step:
                for _, _, weight in self._edited_since(self._first_pass):
                    if weight not in self._edited_between_passes:
                        self._edited_between_passes[weight] = tick(), weight._array.copy()
        if not self.in_loss:
            return loss
        return _witness(loss, self, PASS_STAGES * passes + ("penalty",) * penalties)

    def verify(self) -> None:
        """Look for what was off in the epoch that ends, or in the last stretch of the block."""
        self.stages.run("verify")
        for layers in self.attachment.hooks.in_layers:
            layers.check_epoch()
        self._refuse_updates_by_hand()
        if self._left_out and not self._stepped:
            raise _other_optimizer_error(self._left_out)
        self._stepped, self._first_step, self._left_out = False, 0, []
        if self.attachment.ending and self.attachment.epoch == 0:
            self._refuse_missing_epochs()

    def has_new_gradient(self, weight: Tensor) -> bool:
        """Whether it has a gradient that is not just left from before the recipe was attached."""
        if (gradient := weight._grad) is None:
            return False
        return id(gradient) not in self._old_gradients or gradient._version[0] > self._made

    def _edited_since(self, time: int) -> list[tuple[Site, str, Tensor]]:
        return [
            (site, name, weight)
            for site in self.stages.sites_at(*STEP_STAGES)
            for name, weight in site.weights.items()
            if weight._version[0] > time
        ]

    def _refuse_updates_by_hand(self) -> None:
        """An edit alone proves nothing, as the user may have loaded or clipped the weights."""
        if self._first_step:
            held = set().union(*map(held_by, (self.optimizer, *self._others)))
            edits = self._edited_since(self._first_step)
            edits = [edit for edit in edits if edit[0].stepped and edit[2] not in held]
        else:
            edits = self._edited_since(self._first_pass or (tick() if self._steps else self._made))
        for site, name, weight in edits:
            if self._is_trained_by_hand(weight):
                raise InactiveError(
                    f"{site.regularizer} acts in an optimizer's step, but something else updates "
                    f"{name}: let optimizer.step() update it, or leave it out with on="
                )

    def _is_trained_by_hand(self, edited: Tensor) -> bool:
        if self._first_step:  # no optimizer holds it
            return self.has_new_gradient(edited)
        time, values = self._edited_between_passes.get(edited, (0, None))
        if values is not None and edited._version[0] > time:  # a second clamp changes nothing
            return not np.array_equal(values, edited._array)
        # Once steps are taken, a single edit is a load or a clamp.
        return not self._steps and (values is not None or self.has_new_gradient(edited))

    def _refuse_missing_epochs(self) -> None:
        if any(p._version[0] > self._made for p in self.attachment.model.parameters()):
            for site in self.attachment.sites:
                stuck = site in self.stages.scheduled and self._steps != 1  # one step, one epoch
                if stuck or site.regularizer.needs_validation:
                    raise InactiveError(f"{site.regularizer} {NO_EPOCHS}")

    def _on_any_step(self, other: Optimizer, args: Any, kwargs: Any) -> Any:
        """Act in another optimizer's step too, if it updates selected weights."""
        if other is self.optimizer or getattr(self.optimizer, "_stepping", False) or _wraps(other):
            return None
        held = held_by(other)
        shared = held & held_by(self.optimizer)
        sites = self.stages.sites_at(*STEP_STAGES)
        sites = [s for s in sites if (held & set(s.weights.values()) if s.weights else shared)]
        note = functools.partial(self._note_left_out, other, shared)
        if not sites:
            return _ahead_of_update(note, args, kwargs) if shared else None
        tape.prevent_replay("takes a step of a second optimizer")
        if not shared and not self._others.get(other):
            # The two steps update one part each, and an average must count them as one.
            sites = [site for site in sites if site.stepped]
        self._require_step_size(
            other, [s for s in sites if s in self.stages.sites["proximal_step"]]
        )
        if other not in self._others:
            self._handles.enter_context(other.register_step_post_hook(self._after_other))
        self._others[other], self._joining = self._others.get(other, 0) + 1, sites
        return _ahead_of_update(functools.partial(self._before_other, other, note), args, kwargs)

    def _note_left_out(self, other: Optimizer, shared: set[Tensor]) -> None:
        if not shared:
            return
        missing = self.missing.union(self.missing_for.get(other, ()))
        self.missing_for[other] = set(self.in_loss)
        for site in self.stages.sites_at(*sorted(missing)):
            if site.regularizer in self._left_out:  # once is fine, as the two may take turns
                raise _other_optimizer_error([site.regularizer])
            if not site.weights or not shared.isdisjoint(site.weights.values()):
                self._left_out.append(site.regularizer)

    def _before_other(self, other: Optimizer, note_left_out: Callable[[], None]) -> None:
        note_left_out()
        self.attachment.start_epoch(follow=False)
        with self._in_step_of(other) as sites:
            self.read_rates()
            self.stages.run("before_step", only=sites)

    def _after_other(self, other: Optimizer, args: Any, kwargs: Any) -> None:
        with self._in_step_of(other) as sites:
            self._finish_step(sites)
        self._joining = []

    @contextlib.contextmanager
    def _in_step_of(self, other: Optimizer) -> Iterator[list[Site]]:
        own, rates = self.optimizer, self.rates
        try:
            self.optimizer, self.rates = other, self._other_rates
            for site in self._joining:
                site.optimizer = other
            yield self._joining
        finally:
            self.optimizer, self.rates = own, rates
            for site in self._joining:
                site.optimizer = own

    def _require_step_size(self, optimizer: Optimizer, sites: list[Site]) -> None:
        kind = type(optimizer)
        if sites and getattr(kind, "step_size", Optimizer.step_size) is Optimizer.step_size:
            raise ValueError(
                f"{[site.regularizer for site in sites]} needs the optimizer's step size, which "
                f"{kind.__name__} does not report: use SGD or Adam, or a penalty such as L1. "
                "An optimizer of your own may define step_size()"
            )

    def _on_step(self, optimizer: Optimizer, args: Any, kwargs: Any) -> Any:
        return _ahead_of_update(self._before_update, args, kwargs)

    def _before_update(self) -> None:
        for layers in self.attachment.hooks.in_layers:
            layers.check_step()
        if self.missing:
            fix = "call backward() on active.loss(criterion, x, y) in training mode"
            if self.missing == {"penalty"}:
                fix += ", or add active.penalty() to your own loss"
            left_out = self.stages.regularizers(*sorted(self.missing))
            raise InactiveError(f"this step leaves out {left_out}: {fix}")
        self.attachment.start_epoch(follow=not self._first_pass)  # a pass has just looked
        self.read_rates()
        self.stages.run("before_step")

    def _after_update(self, optimizer: Optimizer, args: Any, kwargs: Any) -> None:
        self.missing.update(self.in_loss)
        self._stepped = True
        if self._left_out or self._others:
            self._left_out, self._others = [], dict.fromkeys(self._others, 0)
        self._finish_step(None)

    def _finish_step(self, only: list[Site] | None) -> None:
        self.judged, self._first_pass, self._edited_between_passes = False, 0, {}
        self._steps, self._first_step = self._steps + 1, self._first_step or tick()
        if proximal := self.stages.sites["proximal_step"]:
            with no_grad():
                self._proximal_steps([site for site in proximal if only is None or site in only])
        self.stages.run("after_step", only=only)

    def _proximal_steps(self, acting: list[Site]) -> None:
        sites = [(site, set(site.weights.values())) for site in acting]
        for index, group in enumerate(self.optimizer.param_groups):
            for weight in group["params"]:
                step = None
                for site, selected in sites:
                    if weight in selected and weight._grad is not None:
                        step = step or _in_arrays(self.optimizer.step_size(weight, index), weight)
                        step = site.regularizer.proximal_step(site, weight, step)


def _ahead_of_update(action: Callable[[], None], args: Any, kwargs: Any) -> Any:
    """For a hook before a step: act now, or once the step's closure has made the gradients."""
    positional = bool(args) and callable(args[0])
    if not (closure := args[0] if positional else kwargs.get("closure")):
        return action()
    pending = [action]

    def wrapped() -> Any:
        loss = closure()
        if pending:
            pending.pop()()
        return loss

    return ((wrapped, *args[1:]), kwargs) if positional else (args, kwargs | {"closure": wrapped})


def _wraps(optimizer: Optimizer) -> bool:
    """Whether it holds other optimizers, whose own steps will follow."""
    return any(
        isinstance(item, Optimizer)
        for value in vars(optimizer).values()
        for item in (value if isinstance(value, list | tuple) else [value])
    )


def _other_optimizer_error(left_out: list[Regularizer]) -> InactiveError:
    return InactiveError(
        f"the steps of another optimizer leave out {left_out}: call backward() on "
        "active.loss(criterion, x, y) for them too, or end the `with` block first"
    )


def _in_arrays(step: StepSize, weight: Tensor) -> StepSize:
    """A step size as the kernels take it: flat arrays of one length."""
    if not isinstance(step, StepSize):
        raise TypeError(f"step_size() must return an optim.StepSize, not {step!r:.60}")
    size, reach = step
    if type(size) is np.ndarray and size.ndim == 1 and (reach is None or type(reach) is np.ndarray):
        return step
    parts = [np.asarray(getattr(part, "_array", part)) for part in step if part is not None]
    shape = weight._array.shape if any(part.ndim for part in parts) else ()
    spread = (tape.copy(np.broadcast_to(part, shape), weight._array.dtype) for part in parts)
    return StepSize(*(part.reshape(-1) for part in spread))
