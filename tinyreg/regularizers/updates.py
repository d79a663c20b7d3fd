"""The stages around `optimizer.step()`, and the proof that a step includes the whole recipe."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import tick
from tinyreg.autograd.modes import no_grad
from tinyreg.autograd.op import op
from tinyreg.optim.optimizer import Optimizer, StepSize, register_optimizer_step_pre_hook
from tinyreg.regularizers.protocol import InactiveError
from tinyreg.regularizers.site import Site, held_by

if TYPE_CHECKING:
    from tinyreg.regularizers.attachment import Attachment

PASS_STAGES = ("targets", "batch", "weight", "objective")  # only `Attachment.loss` runs these
STEP_STAGES = ("before_step", "proximal_step", "after_step")
_PASSED_OVER = (
    "is left out when something else than the attached optimizer updates the weights: "
    "attach the recipe anew for another optimizer"
)


def _report(g: Any, missing: set[str], stages: tuple[str, ...]) -> Any:
    missing.difference_update(stages)
    return g


# The identity. Its backward pass proves that these stages reached the gradients.
_witness = op(lambda x, missing, stages: x, _report, name="witness", native=True)


class Updates:
    """An attachment's hooks on its optimizer."""

    def __init__(self, attachment: Attachment) -> None:
        self.attachment, self.optimizer = attachment, attachment.optimizer
        self.stages = stages = attachment.stages
        self.in_loss = [stage for stage in (*PASS_STAGES, "penalty") if stages[stage]]
        self.missing = set(self.in_loss)
        self.rates: list[np.ndarray] = []  # each group's learning rate, in memory that tapes read
        self.judged = False  # whether `evaluating` has shown the latest weights
        self._made = tick()
        self._first_pass = 0  # when the first training pass since the last step began, if one has
        self._stepped = False  # in this epoch
        self._passed_over: list[Site] = []  # by other optimizers, since this one's last step
        kind = type(self.optimizer)
        reports = getattr(kind, "step_size", Optimizer.step_size) is not Optimizer.step_size
        if stages["proximal_step"] and not reports:
            raise ValueError(
                f"{stages.regularizers('proximal_step')} needs the optimizer's step size, which "
                f"{kind.__name__} does not report: use SGD or Adam, or a penalty such as L1. "
                "An optimizer of your own may define step_size()"
            )

    def register(self, handles: contextlib.ExitStack) -> None:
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
        if passes and not self._first_pass and loss._node is not None:
            self._first_pass = tick()
        if not self.in_loss:
            return loss
        return _witness(loss, self.missing, PASS_STAGES * passes + ("penalty",) * penalties)

    def verify(self, last: bool) -> None:
        """Look for what was off in the epoch that ends, or in the `last` stretch of the block."""
        self.stages.run("verify")
        for site in self.stages.sites_at(*STEP_STAGES):
            if any(0 < self._first_pass < w._version[0] for w in site.weights.values()):
                site.warn(_PASSED_OVER)
        for site in () if self._stepped else self._passed_over:
            site.warn(_PASSED_OVER)
        self._stepped, self._passed_over = False, []
        if last and self.attachment.epoch == 0:
            self._warn_of_missing_epochs()

    def _warn_of_missing_epochs(self) -> None:
        """This is no error, as a loop may break off in its first epoch."""
        if any(p._version[0] > self._made for p in self.attachment.model.parameters()):
            for site in self.attachment.sites:
                if site in self.stages.scheduled or site.regularizer.needs_validation:
                    site.warn("never saw an epoch end: call active.end_epoch() after each epoch")

    def _on_any_step(self, other: Optimizer, args: Any, kwargs: Any) -> None:
        """Notice another optimizer in this one's place. The two may well take turns."""
        if other is self.optimizer or getattr(self.optimizer, "_stepping", False):
            return
        if shared := held_by(other) & held_by(self.optimizer):
            for site in self.stages.sites_at(*STEP_STAGES, *sorted(self.missing)):
                if site in self._passed_over:
                    site.warn(_PASSED_OVER)
                elif not site.weights or not shared.isdisjoint(site.weights.values()):
                    self._passed_over.append(site)

    def _on_step(self, optimizer: Optimizer, args: Any, kwargs: Any) -> Any:
        if args and callable(args[0]):
            return (self._after_first_call(args[0]), *args[1:]), kwargs
        if kwargs.get("closure"):
            return args, kwargs | {"closure": self._after_first_call(kwargs["closure"])}
        return self._before_update()

    def _after_first_call(self, closure: Callable[[], Any]) -> Callable[[], Any]:
        """With a closure, the gradients come only once the optimizer has called it."""
        pending = [self._before_update]

        def wrapped() -> Any:
            loss = closure()
            if pending:
                pending.pop()()
            return loss

        return wrapped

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
        self.judged, self._first_pass, self._stepped = False, 0, True
        self._passed_over.clear()
        if self.stages["proximal_step"]:
            with no_grad():
                self._proximal_steps()
        self.stages.run("after_step")

    def _proximal_steps(self) -> None:
        sites = [(site, set(site.weights.values())) for site in self.stages.sites["proximal_step"]]
        for index, group in enumerate(self.optimizer.param_groups):
            for weight in group["params"]:
                step = None
                for site, selected in sites:
                    if weight in selected and weight._grad is not None:
                        step = step or _in_arrays(self.optimizer.step_size(weight, index), weight)
                        step = site.regularizer.proximal_step(site, weight, step)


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
