"""The stages around `optimizer.step()`, and the proof that a step includes the whole recipe."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tinyreg._tensor import Tensor
from tinyreg.autograd import no_grad
from tinyreg.autograd.graph import tick
from tinyreg.autograd.op import op
from tinyreg.optim import Optimizer
from tinyreg.regularizers.hooks import LayerStages
from tinyreg.regularizers.protocol import InactiveError
from tinyreg.regularizers.stages import Stages

if TYPE_CHECKING:
    from tinyreg.regularizers.attachment import Attachment

PASS_STAGES = ("targets", "batch", "weight", "objective")  # only `Attachment.loss` runs these
STEP_STAGES = ("before_step", "proximal_step", "after_step")


def _report(g: Any, missing: set[str], stages: tuple[str, ...]) -> Any:
    missing.difference_update(stages)
    return g


# The identity. Its backward pass proves that these stages reached the gradients.
_witness = op(lambda x, missing, stages: x, _report, name="witness", native=True)


class Updates:
    """An attachment's hooks on its optimizer."""

    def __init__(self, attachment: Attachment, stages: Stages) -> None:
        self.attachment, self.stages = attachment, stages
        in_layers = dict.fromkeys(stages.sites["layer_input"] + stages.sites["layer_output"])
        self.in_layers = [LayerStages(site) for site in in_layers]
        self.in_loss = [stage for stage in (*PASS_STAGES, "penalty") if stages[stage]]
        self.missing = set(self.in_loss)
        self.first_pass = 0  # when the first training pass since the last step began, if one has
        kind = type(attachment.optimizer)
        reports = getattr(kind, "step_size", Optimizer.step_size) is not Optimizer.step_size
        if stages["proximal_step"] and not reports:
            raise ValueError(
                f"{stages.regularizers('proximal_step')} needs the optimizer's step size, which "
                f"{kind.__name__} does not report: use SGD or Adam, or a penalty such as L1"
            )

    def register(self, handles: contextlib.ExitStack) -> None:
        if self.in_loss or self.in_layers or any(map(self.stages.get, STEP_STAGES)):
            optimizer = self.attachment.optimizer
            handles.enter_context(optimizer.register_step_pre_hook(self._on_step))
            handles.enter_context(optimizer.register_step_post_hook(self._after_update))

    def witnessed(self, loss: Tensor, passes: bool, penalties: bool) -> Tensor:
        """`loss`, whose backward pass will vouch for the stages of passes, or the penalties."""
        if passes and not self.first_pass and loss._node is not None:
            self.first_pass = tick()
        if not self.in_loss:
            return loss
        return _witness(loss, self.missing, PASS_STAGES * passes + ("penalty",) * penalties)

    def warn_of_other_updates(self) -> None:
        """Notice weights that have moved since a pass, without a step of the attached optimizer."""
        for site in dict.fromkeys(s for stage in STEP_STAGES for s in self.stages.sites[stage]):
            if any(0 < self.first_pass < w._version[0] for w in site.weights.values()):
                site.warn(
                    "acts in the attached optimizer's step(), but something else updates the "
                    "weights: attach the recipe anew for another optimizer"
                )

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
        for layers in self.in_layers:
            layers.check_step()
        if self.missing:
            fix = "call backward() on active.loss(criterion, x, y) in training mode"
            if self.missing == {"penalty"}:
                fix += ", or add active.penalty() to your own loss"
            left_out = self.stages.regularizers(*sorted(self.missing))
            raise InactiveError(f"this step leaves out {left_out}: {fix}")
        self.attachment.refresh()
        self.stages.run("before_step")

    def _after_update(self, optimizer: Optimizer, args: Any, kwargs: Any) -> None:
        self.missing.update(self.in_loss)
        self.attachment.judged, self.first_pass = False, 0
        if self.stages["proximal_step"]:
            self._proximal_steps(optimizer)
        self.stages.run("after_step")

    def _proximal_steps(self, optimizer: Optimizer) -> None:
        sites = [(site, set(site.weights.values())) for site in self.stages.sites["proximal_step"]]
        with no_grad():
            for index, group in enumerate(optimizer.param_groups):
                for weight in group["params"]:
                    takers = [site for site, selected in sites if weight in selected]
                    if takers and weight._grad is not None:
                        step = optimizer.step_size(weight, index)
                        for site in takers:
                            step = site.regularizer.proximal_step(site, weight, step)
