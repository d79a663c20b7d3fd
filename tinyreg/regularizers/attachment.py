"""`attach`: runs a recipe's stages around a model and its optimizer."""

import contextlib
import functools
from collections import Counter
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.autograd import no_grad
from tinyreg.autograd.graph import wrap
from tinyreg.autograd.op import op
from tinyreg.nn import Module
from tinyreg.nn.modes import evaluation_mode
from tinyreg.ops import streams
from tinyreg.optim import Optimizer
from tinyreg.regularizers.protocol import Batch, Criterion, Pass, flatten, overrides
from tinyreg.regularizers.site import Site, model_dtype

STAGES = ("batch", "penalty", "before_step", "after_step", "end_epoch", "finish")


def _report(g: Any, missing: set[str], stages: tuple[str, ...]) -> Any:
    missing.difference_update(stages)
    return g


# The identity. Its backward pass proves that these stages reached the gradients.
_witnessed = op(lambda x, missing, stages: x, _report, name="witness", native=True)


def attach(
    model: Module, optimizer: Optimizer, recipe: Any, *, seed: int | None = None
) -> "Attachment":
    """Apply a recipe for the length of a `with` block.

    Each regularizer draws from its own stream of `seed`; without one, `manual_seed` decides.
    """
    return Attachment(model, optimizer, recipe, seed)


class Attachment:
    """A recipe at work. `output`, `data_loss` and `last_penalty` are those of the last `loss`."""

    def __init__(self, model: Module, optimizer: Optimizer, recipe: Any, seed: int | None) -> None:
        self.model, self.optimizer, self.epoch = model, optimizer, 0
        self.line_up: Callable[[Any, Any], Any] | None = None  # fits targets to an output
        self.sites: list[Site] = []
        self.forget()
        seed = streams.current.generator.draw_seed() if seed is None else seed
        occurrences: Counter[str] = Counter()
        self._rates: list[np.ndarray] = []
        for regularizer in flatten(recipe):
            kind = type(regularizer).__qualname__
            site = Site(
                regularizer, model, optimizer, streams.stream(seed, kind, occurrences[kind])
            )
            site.rates = self._rates
            occurrences[kind] += 1
            regularizer.start(site)
            self.sites.append(site)
        self._stages = {
            stage: [
                functools.partial(getattr(site.regularizer, stage), site)
                for site in self.sites
                if overrides(site.regularizer, stage)
            ]
            for stage in STAGES
        }
        self._in_loss = tuple(stage for stage in ("batch", "penalty") if self._stages[stage])
        self._missing = set(self._in_loss)
        self._acts_on_steps = bool(self._stages["before_step"] or self._stages["after_step"])
        self._scheduled = [
            site
            for site in self.sites
            if any(callable(getattr(site.regularizer, name)) for name in site.levels)
        ]
        self._hooks: contextlib.ExitStack | None = None

    def __enter__(self) -> Self:
        if self._hooks is not None:
            raise RuntimeError("this recipe is attached already")
        hooks = []
        if self._in_loss or self._acts_on_steps:
            hooks.append(self.optimizer.register_step_pre_hook(self._before_step))
            hooks.append(self.optimizer.register_step_post_hook(self._after_step))
        for site in self.sites:
            if overrides(site.regularizer, "layer_input"):
                hook = functools.partial(_change_input, site)
                hooks += [layer.register_forward_pre_hook(hook) for layer in site.layers.values()]
        self._hooks = contextlib.ExitStack()
        for handle in hooks:
            self._hooks.enter_context(handle)
        return self

    def __exit__(self, *exception: object) -> None:
        self._require_attached().close()
        self._hooks = None
        with no_grad():
            for finish in self._stages["finish"]:
                finish()

    def loss(self, criterion: Criterion, input: Any, target: Any) -> Tensor:
        """Augment a batch, run the model on it, and return the data loss plus the penalties."""
        self._require_attached()
        if self._stages["batch"] and self.model.training:
            batch = Batch(input, target, criterion)
            for change in self._stages["batch"]:
                batch = change(batch)
            input, target, criterion = batch
        self.output = output = self.model(input)
        if self.line_up:
            target = self.line_up(output, target)
        self.data_loss = total = criterion(output, target)
        if self._stages["penalty"]:
            self.last_penalty = self._penalty(Pass(Batch(input, target, criterion), output, total))
            total = total + self.last_penalty
        if not self._in_loss:
            return total
        return _witnessed(
            total, self._missing, self._in_loss if self.model.training else ("penalty",)
        )

    def penalty(self) -> Tensor:
        """The sum of the penalties, for a loop that runs its own forward pass."""
        self._require_attached()
        if not self._stages["penalty"]:
            return wrap(np.zeros((), model_dtype(self.model)))
        return _witnessed(self._penalty(None), self._missing, ("penalty",))

    def evaluating(self) -> contextlib.AbstractContextManager[None]:
        """Evaluation mode, without a graph."""
        return evaluation_mode(self.model)

    def end_epoch(self, validation_loss: Any = None) -> bool:
        """Report a finished epoch, which advances schedules. True: stop training."""
        loss = None if validation_loss is None else float(validation_loss)
        stop = False
        for judge in self._stages["end_epoch"]:
            stop |= judge(loss)
        self.epoch += 1
        for site in self._scheduled:
            site.set_epoch(self.epoch)
        return stop

    def refresh(self) -> None:
        """Bring the learning rates up to date, in the memory that tapes read."""
        if self._acts_on_steps:
            groups = self.optimizer.param_groups
            self._rates += [np.zeros(1) for _ in groups[len(self._rates) :]]
            for rate, group in zip(self._rates, groups, strict=False):
                rate[0] = group["lr"]

    def forget(self) -> None:
        """Let go of the last pass's tensors."""
        self.output: Any = None
        self.data_loss: Any = None
        self.last_penalty: Any = None

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.sites)) or "no regularizers"

    def _penalty(self, forward: Pass | None) -> Tensor:
        first, *others = (penalty(forward) for penalty in self._stages["penalty"])
        return sum(others, first)

    def _before_step(self, optimizer: Optimizer, args: Any, kwargs: Any) -> None:
        if not any(map(callable, (*args, *kwargs.values()))):  # a closure computes the loss later
            self._check_gradients()
        self.refresh()
        self._edit_weights("before_step")

    def _after_step(self, optimizer: Optimizer, args: Any, kwargs: Any) -> None:
        self._check_gradients()
        self._missing.update(self._in_loss)
        self._edit_weights("after_step")

    def _edit_weights(self, stage: str) -> None:
        if self._stages[stage]:
            with no_grad():
                for edit in self._stages[stage]:
                    edit()

    def _check_gradients(self) -> None:
        if self._missing:
            left_out = [
                site.regularizer
                for site in self.sites
                if any(overrides(site.regularizer, stage) for stage in self._missing)
            ]
            raise RuntimeError(
                f"this step leaves out {left_out}: call backward() on active.loss(criterion, x, y) "
                "in training mode, or add active.penalty() to your own loss"
            )

    def _require_attached(self) -> contextlib.ExitStack:
        if self._hooks is None:
            raise RuntimeError(
                "the recipe is off outside its block: use `with attach(...) as active:`"
            )
        return self._hooks


def _change_input(site: Site, layer: Module, args: tuple[Any, ...]) -> tuple[Any, ...] | None:
    if not layer.training:
        return None
    if not args:
        raise RuntimeError(f"{site.regularizer} needs the input of {layer} passed by position")
    return site.regularizer.layer_input(site, layer, args[0]), *args[1:]
