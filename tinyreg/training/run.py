"""The training loop."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

from tinyreg._tensor import Tensor
from tinyreg.nn.modes import start_training
from tinyreg.optim import LBFGS, Optimizer, lr_scheduler
from tinyreg.optim.fused import FusedOptimizer
from tinyreg.regularizers import Attachment, Regularizer
from tinyreg.regularizers.catalogue.stopping import NEVER_FINITE
from tinyreg.regularizers.protocol import LAYER_STAGES, LOSS_STAGES, UPDATE_STAGES
from tinyreg.replay import Computed
from tinyreg.training.batches import Rows, Stream
from tinyreg.training.capture import StepRunner, foreign_code
from tinyreg.training.checkpoints import Checkpoint
from tinyreg.training.evaluation import Evaluation
from tinyreg.training.history import History
from tinyreg.training.metrics import Metrics
from tinyreg.training.progress import Progress
from tinyreg.training.scoring import Scorer
from tinyreg.training.unlabeled import Unlabeled

Callback = Callable[[History], Any]


class DivergenceError(FloatingPointError, RuntimeError):
    """The training loss stopped being finite, or the validation loss never was."""


class Run:
    """The state of one call of `fit`."""

    def __init__(
        self,
        active: Attachment,
        loss: Callable[..., Tensor],
        batches: Rows | Stream,
        scored: dict[str, Rows | Stream],
        metrics: Metrics | None,
        capture: bool | None,
    ) -> None:
        """`scored` holds the sets to evaluate after each epoch, by their prefix in the history."""
        self.active, self.batches, self.history = active, batches, History()
        self.checkpoint: Checkpoint | None = None
        self.callbacks: list[Callback] = []
        self.unlabeled: Unlabeled | None = None
        self.stopped = False
        model, recipe = active.model, active.recipe
        for regularizer in recipe:
            if regularizer.needs_validation and "validation" not in scored:
                raise ValueError(f"{regularizer} needs validation data: pass validation=(x, y)")
        sets = {"training": batches} | scored
        self.scorer = Scorer(loss, sets)
        active.line_up_targets(self.scorer.line_up)
        if batches.arrays:
            active.runner.symbols.find_masks(batches.arrays[0])
        roots = active.roots(*LOSS_STAGES, *LAYER_STAGES, *UPDATE_STAGES)
        roots |= {"loss": loss, "optimizer": (optimizer := active.optimizer)}
        if isinstance(optimizer, Optimizer):
            roots["optimizer's hooks"] = Computed(lambda: optimizer._users_hooks().values())
        self.runner = StepRunner(capture, roots, skip=self._read_afresh)
        self.runner.before_recording = functools.partial(self._refresh, False)
        self.runner.refresh = functools.partial(self._refresh, True)
        self.evaluations = {
            prefix: Evaluation(model, data, loss, metrics, capture, warm_up=1)
            for prefix, data in scored.items()
        }
        # The user's metrics, loaders, callbacks and regularizers may change the model between
        # steps. If there are any, each epoch sets the modes again and checks the tapes.
        self.runs_user_code = bool(metrics) or any(isinstance(s, Stream) for s in sets.values())
        self.runs_user_code |= any(foreign_code(recipe))

    def schedule(self, scheduler: Any, step: str | None) -> None:
        if step not in (None, "epoch", "batch") or (step and scheduler is None):
            raise ValueError(
                f'scheduler_step must be "epoch" or "batch", with a scheduler, not {step!r}'
            )
        cyclic = isinstance(scheduler, lr_scheduler.OneCycleLR | lr_scheduler.CyclicLR)
        self.on_plateau = isinstance(scheduler, lr_scheduler.ReduceLROnPlateau)
        if self.on_plateau and ("validation" not in self.evaluations or step == "batch"):
            raise ValueError(
                "ReduceLROnPlateau steps once per epoch, on validation data: pass validation="
            )
        self.scheduler = scheduler
        foreign = any(foreign_code([scheduler]))
        self.runs_user_code |= foreign
        if step == "batch" or (cyclic and step is None):
            self.scheduler = None

            def after_batch() -> None:
                scheduler.step()
                self._refresh(foreign)

            self.runner.after_each = after_batch

    def call_back(self, callbacks: Callback | Iterable[Callback] | None) -> None:
        if callbacks is not None:
            self.callbacks = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
        for callback in self.callbacks:
            if isinstance(callback, Regularizer):
                raise TypeError(f"{callback} is a regularizer: pass it in regularizers=")
            if not callable(callback):
                raise TypeError(f"callbacks must be functions of the History, not {callback!r}")
        self.runs_user_code |= bool(self.callbacks)

    def train(self, epochs: int, progress: bool | None) -> None:
        history, active = self.history, self.active
        if self.checkpoint:
            self.checkpoint.resume()
        self.set_modes()
        active.optimizer.zero_grad()
        if isinstance(active.optimizer, FusedOptimizer):
            self.runner.switch_to(active.optimizer._refresh_settings())
        try:
            with Progress(epochs, "epoch", progress) as bar:
                while active.epoch < epochs and not self.stopped:
                    row = self._epoch()
                    history.add(row)
                    self.stopped = active.end_epoch(_scores(row))
                    if self.scheduler is not None:
                        self.scheduler.step(*[row["validation_loss"]] if self.on_plateau else ())
                    if self.callbacks:
                        self._run_callbacks()
                    if self.checkpoint:
                        self.checkpoint.save(last=self.stopped or active.epoch == epochs)
                    bar.update(active.epoch, row)
            losses = history.get("validation_loss", ())
            if losses and not any(map(math.isfinite, losses)):
                raise DivergenceError(NEVER_FINITE)
        finally:
            self._update_history()
            self.runner.report(active.model, "fit")

    def _update_history(self) -> None:
        history = self.history
        history.kept_epoch, history.captured = self.active.best_epoch, bool(self.runner.tapes)
        vars(history).pop("capture_obstacle", None)
        if not history.captured:
            history.capture_obstacle = self.runner.obstacle or "the run was too short"

    def _run_callbacks(self) -> None:
        self._update_history()
        for callback in self.callbacks:
            self.stopped |= bool(callback(self.history))
        self.active.optimizer.zero_grad()  # a callback may have run a backward pass

    def state_dict(self) -> dict[str, Any]:
        return {"history": dict(self.history), "stopped": self.stopped}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.history.update(state["history"])
        self.stopped = state["stopped"]

    def set_modes(self) -> None:
        groups = self.active.optimizer.param_groups
        start_training(self.active.model, {p for group in groups for p in group["params"]})

    def _epoch(self) -> dict[str, float]:
        self.active.start_epoch()
        if self.runs_user_code:
            self.set_modes()
        if self.runs_user_code or self.scheduler is not None:
            self._refresh(self.runs_user_code)
        rate = float(self.active.optimizer.param_groups[0].get("lr", math.nan))
        self.batches.run(self._step, self.runner)
        loss, penalty, _ = self.scorer.collect()
        if not math.isfinite(loss + penalty):
            if self.batches.has_nan_targets():
                raise DivergenceError(
                    f"the loss became {loss + penalty} in epoch {self.history.epochs}, and some "
                    "targets are NaN: your loss must replace them before it computes with them, as "
                    "in (output - target.nan_to_num()) * ~target.isnan(), and allow for a batch "
                    f"with none known. If it does, lower the learning rate ({rate:g})"
                )
            raise DivergenceError(
                f"the loss became {loss + penalty} in epoch {self.history.epochs}: the learning "
                f"rate ({rate:g}) or a strength is probably too high, or the data needs scaling"
            )
        row = {"train_loss": loss, "penalty": penalty}
        if self.evaluations:
            with self.active.evaluating():
                for prefix, evaluation in self.evaluations.items():
                    # An eager pass of the user's code may change what the other pass reads.
                    if self.runs_user_code or self.runner.has_users_code or self.runner.obstacle:
                        evaluation.runner.check()
                        self.runner.check()
                    for name, value in evaluation().items():
                        row.setdefault(f"{prefix}_{name}", value)
            self.active.optimizer.zero_grad()  # a model or metric may have run a backward pass
        row["learning_rate"] = rate
        return row

    def _refresh(self, check: bool) -> None:
        """Copy the current learning rates and strengths into the arrays that the tapes read.

        With `check`, also drop the tapes if anything else that they depend on has changed.
        """
        optimizer = self.active.optimizer
        if isinstance(optimizer, FusedOptimizer):
            self.runner.switch_to(optimizer._refresh_settings())
        else:
            check = True  # its learning rate is part of the recording
        self.active.refresh()
        if check:
            self.runner.check()

    def _read_afresh(self, value: Any) -> Iterable[str]:
        names = self.active.read_afresh(value)
        # The state would be most of a snapshot, and only the user's code could replace it.
        unseen = isinstance(value, FusedOptimizer) and not self.runs_user_code
        return (*names, "state") if unseen else names

    def _step(self, input: Any, target: Any) -> None:
        active, optimizer = self.active, self.active.optimizer
        unlabeled = self.unlabeled.draw(input) if self.unlabeled else None
        total = active.loss(self.scorer.loss, input, target, unlabeled=unlabeled)
        self.scorer.add(target, active.data_loss, active.last_penalty)
        total.backward()
        if isinstance(optimizer, LBFGS):
            optimizer.step(functools.partial(self._gradients_again, input, target, unlabeled))
        else:
            optimizer.step()
        optimizer.zero_grad()
        active.forget()

    def _gradients_again(self, input: Any, target: Any, unlabeled: Any) -> Tensor:
        self.active.optimizer.zero_grad()
        total = self.active.loss(self.scorer.loss, input, target, unlabeled=unlabeled)
        total.backward()
        return total


def _scores(row: dict[str, float]) -> dict[str, float]:
    """An epoch's figures for `end_epoch`, where a name without a prefix means validation."""
    return {name.removeprefix("validation_"): value for name, value in row.items()}
