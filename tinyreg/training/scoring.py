"""Lines targets up with outputs, and keeps the totals of a pass."""

import math
from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.kernels import tallies
from tinyreg.nn.tasks import option_of, task_of
from tinyreg.ops.dtypes import cast
from tinyreg.training.arrays import refuse


class Scorer:
    """Knows what a loss expects. `labels` are whole sets of targets, to check at the first output."""

    def __init__(self, loss: Any, labels: dict[str, np.ndarray]) -> None:
        if isinstance(loss, type) or not callable(loss):
            raise TypeError(
                f"loss must be a function or an instance, such as nn.MSELoss(), not {loss!r}"
            )
        if option_of(loss, "reduction") == "none":
            raise ValueError('the loss must return one number: use reduction="mean"')
        self.loss, self.task, self._unchecked = loss, task_of(loss), labels
        self.ignored = option_of(loss, "ignore_index", -100)
        self.summed = option_of(loss, "reduction") == "sum"
        self.totals = np.zeros(tallies.TOTALS)

    def line_up(self, output: Any, target: Tensor) -> Tensor:
        """Give a batch's targets the shape and dtype that the loss needs for this output."""
        if not isinstance(output, Tensor):
            return target
        shape, given = output._array.shape, target._array.shape
        if self.task == "classes" and shape != given or self._looks_like_classes(shape, target):
            if self._unchecked and self.task:
                self._check_labels(shape[1])
            if len(given) == len(shape) and given[1:2] == (1,):
                target = target.reshape(given[0], *given[2:])
            return cast(target, np.dtype(np.int64))
        if shape != given and [n for n in shape if n != 1] == [n for n in given if n != 1]:
            target = target.reshape(shape)
        return cast(target, output._array.dtype) if self.task else target

    def add(self, target: Tensor, loss: Tensor, penalty: Tensor | None) -> None:
        labels = weight = None
        if not isinstance(loss, Tensor) or loss._array.size != 1:
            raise ValueError("the loss must return a tensor of one element: take its mean")
        if self.task == "classes" and target._array.dtype.kind == "i":
            labels, weight = target._array, option_of(self.loss, "weight")
        tape.run(
            tallies.add_batch,
            self.totals,
            len(target._array),
            loss._array,
            self.summed,
            None if penalty is None else penalty._array,
            labels,
            None if weight is None else weight._array,
            self.ignored,
        )

    def add_hits(self, output: Any, target: Tensor) -> None:
        """Count right answers, if the task has them. The loss has checked the shapes."""
        if not isinstance(output, Tensor):
            return
        shape = output._array.shape
        if self.task in ("logits", "probabilities") and shape == target._array.shape:
            threshold = 0.0 if self.task == "logits" else 0.5
            tape.run(tallies.add_binary_hits, self.totals, output._array, target._array, threshold)
        elif self.task == "classes" or self._looks_like_classes(shape, target):
            labels = (target.argmax(1) if target._array.shape == shape else target)._array
            if labels.shape == (shape[0], *shape[2:]):
                scores, labels = (
                    tape.reshape(output._array, (*shape[:2], -1)),
                    tape.reshape(labels, (shape[0], -1)),
                )
                tape.run(tallies.add_class_hits, self.totals, scores, labels, self.ignored)

    def collect(self) -> tuple[float, float, float | None]:
        """The pass's mean loss, mean penalty and accuracy. The totals start again."""
        rows, mass, loss, penalty, hits, tries = self.totals.tolist()
        self.totals.fill(0)
        return loss / mass if mass else math.nan, penalty / rows, hits / tries if tries else None

    def _looks_like_classes(self, shape: tuple[int, ...], target: Tensor) -> bool:
        """Under a loss that we do not know: one integer for each row of several outputs."""
        if self.task or len(shape) != 2:
            return False
        return shape[1] > 1 and target._array.dtype.kind == "i" and target._array.size == shape[0]

    def _check_labels(self, classes: int) -> None:
        for name, labels in self._unchecked.items():
            wrong = ((labels < 0) | (labels >= classes) | (labels % 1 != 0)) & (
                labels != self.ignored
            )
            reason = f"the model has {classes} outputs, so labels must run from 0 to {classes - 1}"
            refuse(labels, wrong, f"the {name} targets", reason)
        self._unchecked = {}
