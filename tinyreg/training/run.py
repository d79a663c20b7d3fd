"""`fit`: the training loop."""

import math
from collections.abc import Callable, Iterator
from typing import Any, Literal

from tinyreg._tensor import Tensor
from tinyreg.autograd import enable_grad
from tinyreg.nn import Module
from tinyreg.nn.layers.normalization import BatchNorm
from tinyreg.ops import streams
from tinyreg.optim import Optimizer, lr_scheduler
from tinyreg.optim.fused import FusedOptimizer
from tinyreg.regularizers import Attachment, attach
from tinyreg.training.arrays import Converter
from tinyreg.training.batches import Rows, Stream, is_pair, roomy_batch, source
from tinyreg.training.capture import Repeater, foreign_code
from tinyreg.training.evaluation import Evaluation, Metrics, positive
from tinyreg.training.history import History
from tinyreg.training.progress import Progress
from tinyreg.training.scoring import Scorer
from tinyreg.utils.data import Dataset


class DivergenceError(FloatingPointError, RuntimeError):
    """The training loss stopped being finite."""


def fit(
    model: Module,
    data: Any,
    *,
    loss: Callable[..., Tensor],
    optimizer: Optimizer,
    epochs: int,
    regularizers: Any = (),
    validation: Any = None,
    batch_size: int | None = None,
    shuffle: bool = True,
    scheduler: Any = None,
    scheduler_step: Literal["epoch", "batch"] | None = None,
    metrics: Metrics | None = None,
    seed: int | None = None,
    capture: bool | None = None,
    progress: bool | None = None,
) -> History:
    """Train `model`, and leave it in evaluation mode.

    data, validation: a pair (x, y) of arrays, tensors, lists or data frames; a `Dataset`; or an
        iterable of batches, such as a `DataLoader`.
    batch_size, shuffle: how a pair or a data set is cut into batches, of 32 by default.
    scheduler: steps after each epoch, or each batch if it is cyclic; `scheduler_step` overrides.
    metrics: functions of (output, target), called on each whole set after each epoch.
    seed: decides batch order, regularizers and random layers. Without it, `manual_seed` does.
    capture: True promises that your own code does the same on every step, so that it may be
        recorded once and replayed. False never records. By default only built-in code is.
    progress: whether to show a bar. By default one appears on long runs.

    If training ends with an exception, its attribute `history` holds the finished epochs.
    """
    positive("epochs", epochs or 0)
    _check_optimizer(model, optimizer, scheduler)
    if batch_size is not None and not (is_pair(data) or isinstance(data, Dataset)):
        raise ValueError("the data comes in batches already: leave batch_size out")
    if epochs > 1 and (isinstance(data, Iterator) or isinstance(validation, Iterator)):
        raise ValueError("an iterator is spent after one epoch: pass a list or a DataLoader")
    seed = streams.current.generator.draw_seed() if seed is None else seed
    order, layers = streams.stream(seed, "order"), streams.stream(seed, "layers")
    converter = Converter(model, loss)
    smallest = 2 if any(isinstance(module, BatchNorm) for module in model.modules()) else 1
    size = positive("batch_size", batch_size) or 32
    batches = source(data, converter, "training", size, order, shuffle, smallest)
    held_out = None if validation is None else source(validation, converter, "validation", None)
    shapes = [s.arrays[0].shape[1:] for s in (batches, held_out) if s and s.arrays]
    if len(set(shapes)) > 1 and len(shapes[0]) == 1 and not converter.takes_indices:
        raise ValueError(f"validation rows have shape {shapes[1]}, but training rows {shapes[0]}")
    active = attach(model, optimizer, regularizers, seed=seed)
    run = Run(active, loss, batches, held_out, metrics, capture)
    run.schedule(scheduler, scheduler_step)
    try:
        with (
            streams.drawing_from(layers),
            enable_grad(),
            active,
            Progress(epochs, "epoch", progress) as bar,
        ):
            run.train(epochs, bar)
    except BaseException as error:
        error.history = run.history  # type: ignore[attr-defined]
        raise
    finally:
        optimizer.zero_grad()
        model.eval()
    return run.history


class Run:
    """The state of one call of `fit`."""

    def __init__(
        self,
        active: Attachment,
        loss: Callable[..., Tensor],
        batches: Rows | Stream,
        held_out: Rows | Stream | None,
        metrics: Metrics | None,
        capture: bool | None,
    ) -> None:
        self.active, self.batches, self.history = active, batches, History()
        model, recipe = active.model, [site.regularizer for site in active.sites]
        for regularizer in recipe:
            if regularizer.needs_validation and held_out is None:
                raise ValueError(f"{regularizer} needs validation data: pass validation=(x, y)")
        sets = {"training": batches} | ({} if held_out is None else {"validation": held_out})
        self.scorer = Scorer(loss, {name: y for name, s in sets.items() for y in s.arrays[1:]})
        active.line_up = self.scorer.line_up
        self.repeater = Repeater(capture, [model, loss, active.optimizer, *recipe])
        self.evaluations: dict[str, Evaluation] = {}
        if metrics:
            again = (
                Rows(batches.arrays, roomy_batch(batches.arrays[0])) if batches.arrays else batches
            )
            self.evaluations["train"] = Evaluation(model, again, loss, metrics, capture, 1)
        if held_out is not None:
            self.evaluations["validation"] = Evaluation(model, held_out, loss, metrics, capture, 1)
        # Code of the user's that runs between epochs may change anything.
        self.watchful = bool(metrics) or any(isinstance(s, Stream) for s in sets.values())
        self.watchful |= any(foreign_code(recipe))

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
        self.watchful |= foreign
        if step == "batch" or (cyclic and step is None):
            self.scheduler = None

            def after_batch() -> None:
                scheduler.step()
                self._refresh(foreign)

            self.repeater.after_each = after_batch

    def train(self, epochs: int, bar: Progress) -> None:
        history, active = self.history, self.active
        active.model.train()
        active.optimizer.zero_grad()
        try:
            while history.epochs < epochs:
                row = self._epoch()
                history.add(row)
                stop = active.end_epoch(row.get("validation_loss"))
                if self.scheduler is not None:
                    self.scheduler.step(*[row["validation_loss"]] if self.on_plateau else ())
                bar.update(active.epoch, row)
                if stop:
                    break
        finally:
            history.captured = bool(self.repeater.tapes)
            if not history.captured:
                history.capture_obstacle = self.repeater.obstacle or "the run was too short"

    def _epoch(self) -> dict[str, float]:
        if self.watchful:
            self.active.model.train()
        if self.watchful or self.scheduler is not None:
            self._refresh(self.watchful)
        rate = float(self.active.optimizer.param_groups[0].get("lr", math.nan))
        self.batches.run(self._step, self.repeater)
        loss, penalty, _ = self.scorer.collect()
        if not math.isfinite(loss + penalty):
            raise DivergenceError(
                f"the loss became {loss + penalty} in epoch {self.history.epochs}: the learning "
                f"rate ({rate:g}) or a strength is probably too high, or the data needs scaling"
            )
        row = {"train_loss": loss, "penalty": penalty}
        if self.evaluations:
            with self.active.evaluating():
                for prefix, evaluation in self.evaluations.items():
                    if self.watchful:
                        evaluation.repeater.check()
                    for name, value in evaluation().items():
                        row.setdefault(f"{prefix}_{name}", value)
        row["learning_rate"] = rate
        return row

    def _refresh(self, check: bool) -> None:
        """Tell the tapes of everything that Python may have changed since the last step."""
        optimizer = self.active.optimizer
        if isinstance(optimizer, FusedOptimizer):
            optimizer.refresh()
        elif self.repeater.tapes:
            check = True  # its learning rate is part of the recording
        self.active.refresh()
        if check:
            self.repeater.check()

    def _step(self, input: Tensor, target: Tensor) -> None:
        active, optimizer = self.active, self.active.optimizer
        total = active.loss(self.scorer.loss, input, target)
        self.scorer.add(target, active.data_loss, active.last_penalty)
        total.backward()
        optimizer.step()
        optimizer.zero_grad()
        active.forget()


def _check_optimizer(model: Module, optimizer: Optimizer, scheduler: Any) -> None:
    if not isinstance(model, Module):
        raise TypeError(f"the model must be a tinyreg.nn.Module, not {model!r}")
    if not hasattr(optimizer, "param_groups"):
        raise TypeError(
            f"pass an optimizer such as optim.Adam(model.parameters()), not {optimizer!r}"
        )
    trained = {p for group in optimizer.param_groups for p in group["params"] if p.requires_grad}
    if trained.isdisjoint(model.parameters()):
        raise ValueError(
            "the optimizer holds no trainable parameter of this model: make it from model.parameters()"
        )
    if getattr(scheduler, "optimizer", optimizer) is not optimizer:
        raise ValueError("the scheduler belongs to another optimizer")
