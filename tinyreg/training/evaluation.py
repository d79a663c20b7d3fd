"""Passes over data in evaluation mode."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._arguments import checks_flags, optional_count
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.kernels.training.running_totals import append
from tinyreg.nn import Module
from tinyreg.nn.locking import ModelLock
from tinyreg.nn.modes import evaluation_mode
from tinyreg.training.arrays import Converter
from tinyreg.training.batches import Rows, Stream, batched, evaluation_batch_size, is_batch, source
from tinyreg.training.capture import StepRunner
from tinyreg.training.scoring import Scorer
from tinyreg.utils.data import DataLoader, Dataset

Metrics = Mapping[str, Callable[[Tensor, Tensor], Any]]
_BATCHED = (Dataset, DataLoader, Iterator)

WORTH_RECORDING = 16  # a recording costs about as much as it saves on this many batches


@checks_flags
def evaluate(
    model: Module,
    data: Any,
    *,
    loss: Callable[..., Tensor],
    metrics: Metrics | None = None,
    batch_size: int | None = None,
    capture: bool | None = None,
) -> dict[str, float]:
    """The loss on `data` in evaluation mode, the accuracy if the task has one, and each metric.

    `data` is as for `fit`. A metric is called once, as `f(output, target)` on the whole set.
    """
    size = optional_count(batch_size, "batch_size")
    with ModelLock(model), evaluation_mode(model):
        batches = source(data, Converter(model, loss), "evaluation", size)
        evaluation = Evaluation(model, batches, loss, metrics, capture, WORTH_RECORDING)
        scores = evaluation()
    if evaluation.runner.replays or evaluation.runner.obstacle:
        evaluation.runner.report(model, "evaluate")
    return scores


@checks_flags
def predict(
    model: Module, x: Any, *, batch_size: int | None = None, capture: bool | None = None
) -> Tensor:
    """The model's outputs in evaluation mode, for rows `x` or for a loader's batches."""
    with ModelLock(model), evaluation_mode(model):
        batches = _input_batches(x, Converter(model), optional_count(batch_size, "batch_size"))
        outputs = Collector(batches)
        runner = StepRunner(
            capture if outputs.replayable else False, {"model": model}, WORTH_RECORDING
        )
        batches.run(lambda input: outputs.add(model(input)), runner)
        if runner.replays or runner.obstacle:
            runner.report(model, "predict")
    return outputs.take()


def _input_batches(x: Any, converter: Converter, size: int | None) -> Rows | Stream:
    def convert(batch: Any) -> list[np.ndarray]:
        return [converter.inputs(batch[0] if isinstance(batch, tuple | list) else batch)]

    if isinstance(x, _BATCHED) or (type(x) is list and any(map(is_batch, x[:1]))):
        return Stream(batched(x, "input", size), convert, None)
    if type(x) is tuple and is_batch(x):
        raise TypeError("predict takes the inputs alone, not a pair (x, y)")
    inputs = converter.inputs(x, keep_sparse=True)
    return Rows([inputs], size or evaluation_batch_size(inputs), smallest=2)


class Evaluation:
    """Scores one set of data, as often as it is called. The caller sets the model's mode."""

    def __init__(
        self,
        model: Module,
        batches: Rows | Stream,
        loss: Any,
        metrics: Metrics | None,
        capture: bool | None,
        warm_up: int,
    ) -> None:
        if metrics and (not isinstance(metrics, Mapping) or "loss" in metrics):
            raise ValueError(
                f'metrics must map names other than "loss" to functions, not {metrics}'
            )
        self.model, self.batches, self.metrics = model, batches, metrics or {}
        self.scorer = Scorer(loss, {"evaluation": batches})
        if metrics:
            self.outputs, self.targets = Collector(batches), Collector(batches)
        replayable = not metrics or self.outputs.replayable
        self.runner = StepRunner(
            capture if replayable else False, {"model": model, "loss": loss}, warm_up
        )

    def __call__(self) -> dict[str, float]:
        self.batches.run(self._step, self.runner)
        loss, _, accuracy = self.scorer.collect()
        scores = {"loss": loss} if accuracy is None else {"loss": loss, "accuracy": accuracy}
        if self.metrics:
            output, target = self.outputs.take(), self.targets.take()
            for name, metric in self.metrics.items():
                scores[name] = float(metric(output.clone(), target.clone()))
        return scores

    def _step(self, input: Tensor, target: Tensor) -> None:
        output = self.model(input)
        target = self.scorer.line_up(output, target)
        if self.metrics:
            self.outputs.add(output)
            self.targets.add(target)
        self.scorer.add(target, self.scorer.loss(output, target), None)
        self.scorer.add_hits(output, target)


class Collector:
    """Concatenates the outputs or the targets of all batches in a pass.

    If the number of rows is known, a kernel appends each batch to one array, which a tape can
    replay. Otherwise the batches are kept in a Python list, and the step cannot be replayed.
    """

    def __init__(self, batches: Rows | Stream) -> None:
        self.batches, self.replayable = batches, isinstance(batches, Rows)
        self.pieces: list[np.ndarray] = []
        self.cursor = np.zeros(1, np.int64)

    def add(self, batch: Any) -> None:
        if not isinstance(batch, Tensor) or batch.ndim == 0:
            raise TypeError(
                "predictions and metrics need the output as one tensor with a row per example"
            )
        array = batch._array
        if not isinstance(self.batches, Rows):
            return self.pieces.append(array.copy())
        if not self.pieces:
            self.pieces.append(np.empty((len(self.batches.order), *array.shape[1:]), array.dtype))
        whole = self.pieces[0]
        if array.shape[1:] != whole.shape[1:] or len(array) not in dict(self.batches.runs):
            raise ValueError(f"an output of shape {array.shape} does not have one row per example")
        tape.run(append, tape.reshape(array, (-1,)), self.cursor, whole.reshape(-1))

    def take(self) -> Tensor:
        if self.replayable:
            return wrap(self.pieces[0])
        pieces, self.pieces = self.pieces, []
        return wrap(np.concatenate(pieces))
