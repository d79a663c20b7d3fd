"""Passes over data in evaluation mode."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tinyreg import _nested, tape
from tinyreg._arguments import checks_flags, optional_count
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.kernels.training.running_totals import append
from tinyreg.nn import Module
from tinyreg.nn.locking import ModelLock
from tinyreg.nn.modes import evaluation_mode
from tinyreg.training.arrays import Converter
from tinyreg.training.batches import (
    Rows,
    Stream,
    as_pair,
    batched,
    evaluation_batch_size,
    is_batch,
    is_whole_batch,
    source,
    uncollated,
)
from tinyreg.training.capture import StepRunner
from tinyreg.training.metrics import Metrics, by_name
from tinyreg.training.scoring import Scorer
from tinyreg.utils.data import DataLoader, Dataset

_BATCHED = (Dataset, DataLoader, Iterator)
_INPUTS_ALONE = "predict takes the inputs alone, not a pair (x, y)"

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
    with ModelLock(model), evaluation_mode(model) as layers:
        batches = source(data, Converter(model, loss, layers), "evaluation", size)
        evaluation = Evaluation(model, batches, loss, metrics, capture, WORTH_RECORDING)
        scores = evaluation()
    if evaluation.runner.replays or evaluation.runner.obstacle:
        evaluation.runner.report(model, "evaluate")
    return scores


@checks_flags
def predict(
    model: Module, x: Any, *, batch_size: int | None = None, capture: bool | None = None
) -> Any:
    """The model's outputs in evaluation mode, for rows `x` or for a loader's batches.

    `x` may be a tuple or a dict of inputs. A model with several outputs gives a tensor for each.
    """
    with ModelLock(model), evaluation_mode(model) as layers:
        batches = _input_batches(
            x, Converter(model, None, layers), optional_count(batch_size, "batch_size")
        )
        outputs = Collector(batches)
        runner = StepRunner(
            capture if outputs.replayable else False, {"model": model}, WORTH_RECORDING
        )
        try:
            batches.run(lambda input: outputs.add(_nested.call(model, input)), runner)
        except (TypeError, AttributeError) as error:
            if type(x) is tuple and is_batch(x) and not _takes_several(model, x):
                raise TypeError(_INPUTS_ALONE) from error
            raise
        if runner.replays or runner.obstacle:
            runner.report(model, "predict")
    return outputs.take()


def _takes_several(model: Module, pair: tuple[Any, Any]) -> bool:
    """Whether both items of a pair may be inputs, rather than x and y."""
    return _nested.arguments(model)[2] > 1 and not _nested.is_nest(pair[0])


def _input_batches(x: Any, converter: Converter, size: int | None) -> Rows | Stream:
    def convert(batch: Any) -> list[Any]:
        if is_whole_batch(batch, converter):
            batch = as_pair(batch, converter)
        if isinstance(batch, tuple | list):
            # A batch is (x,) or (x, y), or else just the model's arguments.
            bare = len(batch) == converter.arity[0] > 1 and not _nested.is_nest(batch[0])
            batch = tuple(batch) if bare else batch[0]
        return [converter.inputs(uncollated(batch))]

    if type(x) is not np.ndarray:
        first = x[0] if type(x) is list and x else None
        if isinstance(x, _BATCHED) or is_batch(first) or is_whole_batch(first, converter):
            return Stream(batched(x, "input", size), convert, None)
        if type(x) is tuple and is_batch(x) and converter.is_rows(x):
            raise TypeError(_INPUTS_ALONE)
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
        self.model, self.batches, self.metrics = (
            model,
            batches,
            by_name(metrics, loss) if metrics else {},
        )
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
                scores[name] = float(metric(*_nested.map_leaves(_copy, (output, target))))
        return scores

    def _step(self, input: Any, target: Any) -> None:
        output = _nested.call(self.model, input)
        target = self.scorer.line_up(output, target)
        if self.metrics:
            self.outputs.add(output)
            self.targets.add(target)
        self.scorer.add(target, self.scorer.loss(output, target), None)
        self.scorer.add_hits(output, target)


def _copy(part: Tensor | None) -> Tensor | None:
    return None if part is None else part.clone()


class Collector:
    """Concatenates the outputs or the targets of all batches in a pass.

    If the number of rows is known, a kernel appends each batch to one array, which a tape can
    replay. Otherwise the batches are kept in a Python list, and the step cannot be replayed.
    """

    def __init__(self, batches: Rows | Stream) -> None:
        self.batches, self.replayable = batches, isinstance(batches, Rows)
        self.columns: Any = None  # a `_Column` for each part of a batch, nested as they are

    def add(self, batch: Any) -> None:
        if self.columns is None:
            self.columns = _nested.map_named(lambda path, _: _Column(self.batches, path), batch)
        _nested.map_leaves(_Column.add, self.columns, batch)

    def take(self) -> Any:
        return _nested.map_leaves(_Column.take, self.columns)


class _Column:
    """One tensor of each batch. An output that is None, as unwanted attention weights, stays so."""

    def __init__(self, batches: Rows | Stream, path: _nested.Path) -> None:
        self.batches, self.path = batches, path
        self.pieces: list[np.ndarray] = []
        self.cursor = np.zeros(1, np.int64)

    def add(self, batch: Any) -> None:
        if batch is None and self.path and not self.pieces:
            return
        if not isinstance(batch, Tensor) or batch.ndim == 0:
            raise TypeError(
                f"predictions and metrics need {_nested.part_name('output', self.path)} as a "
                f"tensor with a row per example, not {batch!r:.60}"
            )
        array = batch._array
        if not isinstance(self.batches, Rows):
            return self.pieces.append(array.copy())
        if not self.pieces:
            if self.batches.runs == [(len(array), 1)] and not tape.recording():
                return self.pieces.append(array.copy())  # the only batch
            self.pieces.append(np.empty((len(self.batches.order), *array.shape[1:]), array.dtype))
        whole = self.pieces[0]
        if array.shape[1:] != whole.shape[1:] or len(array) not in dict(self.batches.runs):
            name = _nested.part_name("output", self.path) if self.path else "an output"
            raise ValueError(f"{name} of shape {array.shape} does not have one row per example")
        tape.run(append, tape.reshape(array, (-1,)), self.cursor, whole.reshape(-1))

    def take(self) -> Tensor | None:
        if not self.pieces:
            return None
        if isinstance(self.batches, Rows):
            return wrap(self.pieces[0])
        pieces, self.pieces = self.pieces, []
        return wrap(np.concatenate(pieces))
