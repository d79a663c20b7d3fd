"""Raises `InactiveError` when a loop trains without a part of its recipe.

The observer is told what has happened, and has no effect on any result.
"""

import weakref
from typing import Any

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import tick
from tinyreg.autograd.op import op
from tinyreg.optim import Optimizer
from tinyreg.regularizers.protocol import (
    LAYER_STAGES,
    LOSS_STAGES,
    NO_EPOCHS,
    PASS_STAGES,
    UPDATE_STAGES,
    InactiveError,
    Regularizer,
)
from tinyreg.regularizers.runtime.runner import Result, Runner
from tinyreg.regularizers.runtime.uncalled import UncalledLayers
from tinyreg.regularizers.site import Site, held_by


def _report(g: Any, observer: "Observer", stages: tuple[str, ...]) -> Any:
    observer.missing.difference_update(stages)
    for missing in observer.missing_for.values():
        missing.difference_update(stages)
    return g


# The identity. Its backward pass proves that these stages reached the gradients.
_witness = op(lambda x, observer, stages: x, _report, name="witness", native=True)


class Observer:
    """Times are those of autograd's clock, which also stamps each edit of a tensor. 0 is never."""

    def __init__(self, runner: Runner) -> None:
        self.runner, self.model, self.began = runner, runner.model, tick()
        # The stages that must reach the gradients before each step, and those that have yet to.
        self.required = [stage for stage in LOSS_STAGES if runner.at[stage]]
        self.missing = set(self.required)
        self.missing_for: dict[Optimizer, set[str]] = {}  # the same, for each other optimizer
        self.left_out: list[Regularizer] = []  # by other optimizers, since the attached one's step

        self.calls = runner.calls  # what the hooks on layers have reported since the last step
        self.uncalled = {site: UncalledLayers(site) for site in runner.sites_at(*LAYER_STAGES)}
        self.ever_acted: set[Site] = set()

        self.steps = self.own_steps = 0  # of all optimizers that hold selected weights, and its own
        self.others: set[Optimizer] = set()
        self.own_step_in_epoch = False
        self.first_pass = 0  # the time of the first training pass since the last step
        self.first_step = 0  # the time of this epoch's first step
        self.average_was_shown = False  # by `evaluating`, since the last step
        # The weights that were edited between two passes with no step since: when, and to what.
        self.edited_between_passes: dict[Tensor, tuple[int, np.ndarray]] = {}
        gradients = (p._grad for p in self.model.parameters() if p._grad is not None)
        self.old_gradients = weakref.WeakValueDictionary({id(g): g for g in gradients})

    # The events of a step

    def after_pass(self, result: Result) -> Tensor:
        """The total loss, whose backward pass will vouch for the stages that made it."""
        if self.uncalled:
            self.calls |= result.calls
            self.after_forward(result.output, result.data_loss)
        training = self.model.training
        if training and result.total._node is not None:
            if not self.first_pass:
                self.first_pass = tick()
            elif not self.first_step:
                self._note_edits_between_passes()
        if not self.required:
            return result.total
        stages = PASS_STAGES * training + ("penalty",) * result.every_penalty
        return _witness(result.total, self, stages)

    def after_penalty(self, total: Tensor, every_penalty: bool) -> Tensor:
        return _witness(total, self, ("penalty",) * every_penalty) if self.required else total

    def after_forward(self, output: Any, loss: Any = None) -> None:
        for layers in self.uncalled.values():
            if layers.weights:
                layers.strike_off(self.calls)
                if layers.weights and self.model.training:
                    layers.check_graph(output, loss)

    def before_update(self) -> None:
        if self.uncalled:
            self._check_layers()
        if self.missing:
            fix = "call backward() on active.loss(criterion, x, y) in training mode"
            if self.missing == {"penalty"}:
                fix += ", or add active.penalty() to your own loss"
            left_out = self.runner.regularizers_at(*sorted(self.missing))
            raise InactiveError(f"this step leaves out {left_out}: {fix}")

    def before_other_update(self, other: Optimizer, shared: set[Tensor]) -> None:
        """`shared` holds the parameters that the attached optimizer trains too."""
        if not shared:
            return
        missing = self.missing.union(self.missing_for.get(other, ()))
        self.missing_for[other] = set(self.required)
        for site in self.runner.sites_at(*sorted(missing)):
            if site.regularizer in self.left_out:  # once is fine, as the two may take turns
                raise _other_optimizer_error([site.regularizer])
            weights = site.selection.weights
            if not weights or not shared.isdisjoint(weights.values()):
                self.left_out.append(site.regularizer)

    def after_update(self, other: Optimizer | None = None) -> None:
        if other is None:
            self.missing.update(self.required)
            self.own_steps, self.own_step_in_epoch, self.left_out = self.own_steps + 1, True, []
        else:
            self.others.add(other)
        self.average_was_shown, self.first_pass, self.edited_between_passes = False, 0, {}
        self.steps, self.first_step = self.steps + 1, self.first_step or tick()

    # The other events

    def watch_layers(self) -> None:
        """The hooks on the selected layers are about to be registered, or registered anew."""
        for layers in self.uncalled.values():
            layers.strike_off(self.calls)
            layers.list_anew()

    def end_epoch(self, validated: bool) -> None:
        if validated and self.runner.at["present"] and not self.average_was_shown:
            raise InactiveError(
                f"this validation loss is not that of {self.runner.regularizers_at('present')}: "
                "compute it inside `with active.evaluating():`"
            )
        self.runner.run("verify")
        for layers in self.uncalled.values():
            layers.strike_off(self.calls)
            layers.check_epoch()
        self._refuse_updates_by_hand()
        if self.left_out and not self.own_step_in_epoch:
            raise _other_optimizer_error(self.left_out)
        self.own_step_in_epoch, self.first_step, self.left_out = False, 0, []

    def end_block(self) -> None:
        self.end_epoch(validated=False)
        if self.runner.epoch or all(p._version[0] <= self.began for p in self.model.parameters()):
            return
        for site in self.runner.sites:
            stuck = site in self.runner.scheduled and self.steps != 1  # one step is one epoch
            if stuck or site.regularizer.needs_validation:
                raise InactiveError(f"{site.regularizer} {NO_EPOCHS}")

    # Stages in layers that did not act

    def _check_layers(self) -> None:
        acted = {site for site, _, has_acted in self.calls if has_acted}
        for site, layers in self.uncalled.items():
            if layers.weights:
                layers.strike_off(self.calls)
                if site in acted:
                    layers.check_gradients(self._has_new_gradient, bool(self.runner.at["penalty"]))
        self.calls.clear()
        self.ever_acted |= acted
        for site, layers in self.uncalled.items():
            sat_out = site in self.ever_acted and self.model.training  # as a branch may
            if not (site in acted or sat_out or layers.switched_off):
                raise self._no_effect_error(site, bool(layers.called))

    def _no_effect_error(self, site: Site, was_called: bool) -> InactiveError:
        if site in self.ever_acted or not any(layer.training for layer in site.layers.values()):
            advice = "they are in evaluation mode, so call model.train()"
        elif was_called:
            advice = (
                "none of their calls was one for it. The model's own input is not a hidden "
                "activation, so set its rate (such as Dropout's inputs=), or change on="
            )
        else:
            advice = "none was called as a module, so set on= to layers that forward() calls"
        return InactiveError(
            f"{site.regularizer} had no effect on the layers {list(site.layers)}: {advice}"
        )

    # Weights that are updated without an optimizer

    def _refuse_updates_by_hand(self) -> None:
        """An edit alone proves nothing, as the user may have loaded or clipped the weights."""
        if self.first_step:
            held = set().union(*map(held_by, (self.runner.optimizer, *self.others)))
            edits = self._edited_since(self.first_step)
            edits = [edit for edit in edits if edit[0].selection.stepped and edit[2] not in held]
        else:
            edits = self._edited_since(self.first_pass or (tick() if self.steps else self.began))
        for site, name, weight in edits:
            if self._is_trained_by_hand(weight):
                raise InactiveError(
                    f"{site.regularizer} acts in an optimizer's step, but something else updates "
                    f"{name}: let optimizer.step() update it, or leave it out with on="
                )

    def _is_trained_by_hand(self, edited: Tensor) -> bool:
        if self.first_step:  # no optimizer holds it
            return self._has_new_gradient(edited)
        time, values = self.edited_between_passes.get(edited, (0, None))
        if values is not None and edited._version[0] > time:  # a second clamp changes nothing
            return not np.array_equal(values, edited._array)
        # Once steps are taken, a single edit is a load or a clamp.
        return not self.steps and (values is not None or self._has_new_gradient(edited))

    def _note_edits_between_passes(self) -> None:
        for _, _, weight in self._edited_since(self.first_pass):
            if weight not in self.edited_between_passes:
                self.edited_between_passes[weight] = tick(), weight._array.copy()

    def _edited_since(self, time: int) -> list[tuple[Site, str, Tensor]]:
        return [
            (site, name, weight)
            for site in self.runner.sites_at(*UPDATE_STAGES)
            for name, weight in site.selection.weights.items()
            if weight._version[0] > time
        ]

    def _has_new_gradient(self, weight: Tensor) -> bool:
        """Whether it has a gradient that is not just left from before the recipe was attached."""
        if (gradient := weight._grad) is None:
            return False
        return id(gradient) not in self.old_gradients or gradient._version[0] > self.began


def _other_optimizer_error(left_out: list[Regularizer]) -> InactiveError:
    return InactiveError(
        f"the steps of another optimizer leave out {left_out}: call backward() on "
        "active.loss(criterion, x, y) for them too, or end the `with` block first"
    )
