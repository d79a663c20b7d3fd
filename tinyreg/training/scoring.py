"""Gives targets the shape that the loss needs, and sums the loss and accuracy over a pass."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tinyreg import _nested, tape
from tinyreg._tensor import Tensor
from tinyreg.kernels.training import running_totals
from tinyreg.nn.tasks import is_built_in, option_of, task_of
from tinyreg.ops.base.dtypes import cast
from tinyreg.training.arrays import refuse


class Scorer:
    """Prepares targets for a loss, and keeps the running totals of a pass.

    The first output shows how many classes there are. At that point the labels of all `sets` are
    checked against that number.
    """

    def __init__(self, loss: Any, sets: Mapping[str, Any]) -> None:
        if isinstance(loss, type) or not callable(loss):
            raise TypeError(
                f"loss must be a function or an instance, such as nn.MSELoss(), not {loss!r}"
            )
        if option_of(loss, "reduction") == "none":
            raise ValueError('the loss must return one number: use reduction="mean"')
        self.loss, self.task, self._unchecked = loss, task_of(loss), sets
        self.ignored = option_of(loss, "ignore_index", -100)
        self.summed = option_of(loss, "reduction") == "sum"
        # Whether `line_up` turned 1-d targets into a column for a user's loss. If so, `add` checks
        # once that the loss did not broadcast them by mistake, and resets this to False.
        self._made_column: bool | None = None
        self.totals = np.zeros(running_totals.TOTALS)

    def line_up(self, output: Any, target: Any) -> Any:
        """Give a batch's targets the shape and dtype that the loss needs for this output."""
        if not (isinstance(output, Tensor) and isinstance(target, Tensor)):
            if self.task and _nested.is_nest(output) and is_built_in(self.loss):
                raise TypeError(
                    "the model has several outputs, and a built-in loss takes one tensor: "
                    "write a loss(outputs, target) that picks or combines them"
                )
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
            if self._made_column is None:
                self._made_column = self.task is None and len(given) == 1
        return cast(target, output._array.dtype) if self.task else target

    def add(self, target: Any, loss: Tensor, penalty: Tensor | None) -> None:
        labels = weight = None
        if not isinstance(target, Tensor):
            target = _nested.leaves(target)[0]
        if not isinstance(loss, Tensor) or loss._array.size != 1:
            raise ValueError("the loss must return a tensor of one element: take its mean")
        if self._made_column and loss.requires_grad:
            self._made_column = False
            _refuse_outer_broadcast(loss, len(target))
        if self.task == "classes" and target._array.dtype.kind == "i":
            labels, weight = target._array, option_of(self.loss, "weight")
        tape.run(
            running_totals.add_batch,
            self.totals,
            len(target._array),
            loss._array,
            self.summed,
            None if penalty is None else penalty._array,
            labels,
            None if weight is None else weight._array,
            self.ignored,
        )

    def add_hits(self, output: Any, target: Any) -> None:
        """Count right answers, if the task has them. The loss has checked the shapes."""
        if not (isinstance(output, Tensor) and isinstance(target, Tensor)):
            return
        shape = output._array.shape
        if self.task in ("logits", "probabilities") and shape == target._array.shape:
            threshold = 0.0 if self.task == "logits" else 0.5
            tape.run(
                running_totals.add_binary_hits, self.totals, output._array, target._array, threshold
            )
        elif self.task == "classes" or self._looks_like_classes(shape, target):
            labels = (target.argmax(1) if target._array.shape == shape else target)._array
            if labels.shape == (shape[0], *shape[2:]):
                scores, labels = (
                    tape.reshape(output._array, (*shape[:2], -1)),
                    tape.reshape(labels, (shape[0], -1)),
                )
                tape.run(running_totals.add_class_hits, self.totals, scores, labels, self.ignored)

    def collect(self) -> tuple[float, float, float | None]:
        """Return the pass's mean loss, mean penalty and accuracy, and reset the totals."""
        rows, mass, loss, penalty, hits, tries = self.totals.tolist()
        self.totals.fill(0)
        return loss / mass if mass else math.nan, penalty / rows, hits / tries if tries else None

    def _looks_like_classes(self, shape: tuple[int, ...], target: Tensor) -> bool:
        """For a user's loss, whether the targets look like class labels: one integer per row."""
        if self.task or len(shape) != 2:
            return False
        return shape[1] > 1 and target._array.dtype.kind == "i" and target._array.size == shape[0]

    def _check_labels(self, classes: int) -> None:
        for name, rows in self._unchecked.items():
            if not rows.arrays or _are_classes(labels := np.asarray(rows.arrays[1]), classes):
                continue
            wrong = ((labels < 0) | (labels >= classes) | (labels % 1 != 0)) & (
                labels != self.ignored
            )
            wrong[~np.isin(np.arange(len(labels)), rows.order, kind="table")] = False
            reason = f"the model has {classes} outputs, so labels must run from 0 to {classes - 1}"
            refuse(labels, wrong, f"the {name} targets", reason)
        self._unchecked = {}


def _are_classes(labels: np.ndarray, classes: int) -> bool:
    """Whether all labels are valid int64 class numbers.

    Viewed as unsigned, negative labels are huge, so one comparison tests both bounds.
    """
    return labels.dtype == np.int64 and not np.count_nonzero(labels.view(np.uint64) >= classes)


def _refuse_outer_broadcast(loss: Tensor, rows: int) -> None:
    """Raise if a user's loss broadcast outputs of shape (n,) and targets (n, 1) to (n, n)."""
    nodes, seen = [loss._node], set()
    while nodes and rows > 1:
        node = nodes.pop()
        edges = [edge for edge in node.edges if edge] if node and node not in seen else []
        if node and node.shape == (rows, rows) and [edge.shape for edge in edges] == [(rows,)]:
            raise ValueError(
                f"your loss broadcasts {rows} outputs to shape {node.shape}: its targets arrive as "
                "a column, like the output, so squeeze both or neither (or write [None] to mean it)"
            )
        seen.add(node)
        nodes += edges
