"""`attach`: runs a recipe's stages around a model and its optimizer."""

import contextlib
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Self

from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import Hook, mark_edited
from tinyreg.autograd.modes import mode
from tinyreg.nn import Module
from tinyreg.nn.modes import evaluation_mode
from tinyreg.ops.random import streams
from tinyreg.optim import Optimizer
from tinyreg.regularizers import snapshots
from tinyreg.regularizers.protocol import Batch, Criterion, InactiveError, Pass, flatten
from tinyreg.regularizers.runtime.hooks import ModelHooks
from tinyreg.regularizers.runtime.passes import Passes
from tinyreg.regularizers.runtime.stages import Stages
from tinyreg.regularizers.runtime.updates import Updates
from tinyreg.regularizers.site import make_sites

_attached: weakref.WeakValueDictionary[int, Module] = weakref.WeakValueDictionary()
_reminders: weakref.WeakKeyDictionary[Optimizer, Hook] = weakref.WeakKeyDictionary()


def attach(
    model: Module, optimizer: Optimizer, recipe: Any, *, seed: int | None = None
) -> "Attachment":
    """Apply a recipe for the length of a `with` block.

    Each regularizer draws from its own stream of `seed`; without one, `manual_seed` decides.
    """
    attachment = Attachment(model, optimizer, recipe, seed)
    if attachment.sites and isinstance(optimizer, Optimizer) and optimizer not in _reminders:
        _reminders[optimizer] = optimizer.register_step_pre_hook(_remind_of_block)
    return attachment


def _remind_of_block(optimizer: Optimizer, *call: Any) -> None:
    _drop_reminder(optimizer)
    raise InactiveError(
        "this step is without the recipe that was attached for its optimizer, which acts only in "
        "its block: train inside `with attach(...) as active:`"
    )


def _drop_reminder(optimizer: Optimizer) -> None:
    if isinstance(optimizer, Optimizer) and (reminder := _reminders.pop(optimizer, None)):
        reminder.remove()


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
        self.epoch_started = self.ending = self._presenting = False
        self._handles: contextlib.ExitStack | None = None
        seed = streams.current.generator.draw_seed() if seed is None else seed
        self.sites = make_sites(flatten(recipe), self, seed)
        self.stages = Stages(self.sites)
        self.passes, self.hooks = Passes(self), ModelHooks(self)
        self.updates = Updates(self)
        self.forget()

    def __enter__(self) -> Self:
        if id(self.model) in _attached:
            raise RuntimeError(
                "a recipe is attached to this model already: put all the regularizers in one "
                "list, and call fit or monte_carlo with a recipe only after the `with` block"
            )
        _drop_reminder(self.optimizer)
        self._grad_enabled, self.ending = mode.enabled, False
        with contextlib.ExitStack() as handles:
            _attached[id(self.model)] = self.model
            handles.callback(_attached.pop, id(self.model))
            self.updates.register(handles)
            handles.callback(self.hooks.remove)
            self.hooks.register()
            self._handles = handles.pop_all()
        return self

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        handles, self._handles = self._require_attached(), None
        handles.close()
        if error:  # Ctrl-C may have cut short the exit of a `no_grad` block
            mode.enabled = self._grad_enabled
        self.passes.unwind()
        try:
            self.stages.run("present")
            if error is None:
                self.ending = True
                self.updates.verify()
        finally:
            self.stages.run("finish")
            for site in self.stages.sites["present"]:
                for weight in site.weights.values():
                    mark_edited(weight)

    def loss(self, criterion: Criterion, input: Any, target: Any) -> Tensor:
        """Augment a batch, run the model on it, and return the data loss plus the penalties."""
        self._require_attached()
        if mode.enabled:
            self.start_epoch()
        self.forget()
        input, target, total = self.passes.run(criterion, input, target)
        if self.hooks.in_layers:
            self.hooks.check_reach(self.output, self.data_loss)
        complete = True
        if self.stages["penalty"]:
            forward = Pass(Batch(input, target, criterion), self.output, self.data_loss)
            self.last_penalty, complete = self.passes.penalty(forward)
            total = total + self.last_penalty
        return self.updates.witnessed(total, passes=self.model.training, penalties=complete)

    def penalty(self) -> Tensor:
        """The sum of the penalties, for a loop that runs its own forward pass."""
        self._require_attached()
        self.start_epoch()
        total, complete = self.passes.penalty(None)
        return self.updates.witnessed(total, passes=False, penalties=complete)

    def forward(self, input: Any) -> Any:
        """`model(input)`, with whatever stands in for its weights in training."""
        return self.passes.forward(input)

    def evaluating(self) -> contextlib.AbstractContextManager[None]:
        """Evaluation mode, without a graph, and with the averaged weights if there are any."""
        self._require_attached()
        if self.stages["present"] and not self._presenting:
            return self._presented()
        return evaluation_mode(self.model)

    def end_epoch(self, validation_loss: Any = None) -> bool:
        """Report a finished epoch, which advances schedules. True: stop training."""
        self._require_attached()
        if isinstance(validation_loss, Tensor):
            validation_loss = validation_loss.item()
        loss = None if validation_loss is None else float(validation_loss)
        if loss is not None and self.stages["present"] and not self.updates.judged:
            raise InactiveError(
                f"this validation loss is not that of {self.stages.regularizers('present')}: "
                "compute it inside `with active.evaluating():`"
            )
        self.updates.verify()
        stop = any(self.stages.run("end_epoch", loss))
        self.epoch += 1
        self.epoch_started = False
        return stop

    def start_epoch(self, follow: bool = True) -> None:
        """Runs by itself when an epoch's work begins, so no schedule is asked about one more.

        With `follow`, it first catches up with any change of the model's layers.
        """
        if follow and self.sites:
            self.hooks.follow_model()
        if not self.epoch_started:
            for site in self.stages.scheduled:
                site.set_epoch(self.epoch)
            self.epoch_started = True
            self.stages.run("start_epoch")

    def refresh(self) -> None:
        """Bring strengths and learning rates up to date, in the memory that tapes read."""
        self.start_epoch()
        self.updates.read_rates()

    def forget(self) -> None:
        """Let go of the last pass's tensors."""
        self.output = self.data_loss = self.last_penalty = None
        for site in self.sites:
            site.notes.clear()

    def disregard_past(self) -> None:
        """Declare that the weights of earlier epochs will no longer do as the result."""
        self.stages.run("disregard_past")

    def state_dict(self) -> dict[str, Any]:
        """A copy of the epoch, and of each regularizer's state and random stream."""
        return {"epoch": self.epoch, "sites": [site.state_dict() for site in self.sites]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Continue from a `state_dict()` of the same recipe."""
        saved = [entry["kind"] for entry in state_dict["sites"]]
        if saved != (own := [type(site.regularizer).__name__ for site in self.sites]):
            raise ValueError(f"this state is that of the recipe {saved}, and not of {own}")
        for site, entry in zip(self.sites, state_dict["sites"], strict=True):
            site.load_state_dict(entry)
        self.epoch, self.epoch_started = state_dict["epoch"], False

    def __repr__(self) -> str:
        _drop_reminder(self.optimizer)  # it was made to be looked at
        return "\n".join(map(repr, self.sites)) or "no regularizers"

    @contextlib.contextmanager
    def _presented(self) -> Iterator[None]:
        with snapshots.preserved(self.model):
            try:
                self._presenting = self.updates.judged = True
                self.stages.run("present")
                with evaluation_mode(self.model):
                    yield
            finally:
                self._presenting = False

    def _require_attached(self) -> contextlib.ExitStack:
        if self._handles is None:
            raise RuntimeError(
                "the recipe is off outside its block: use `with attach(...) as active:`"
            )
        return self._handles
