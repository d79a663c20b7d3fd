"""Regularizers of a classifier's confidence."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import field
from typing import Any, ClassVar

import numpy as np

from tinyreg import _nested, tape
from tinyreg._tensor import Tensor
from tinyreg.kernels.training.label_checks import refuse_marks
from tinyreg.nn import CrossEntropyLoss, MultiMarginLoss, NLLLoss
from tinyreg.nn import functional as F
from tinyreg.nn.tasks import option_of, task_of
from tinyreg.ops.base import exact_reads
from tinyreg.ops.elementwise.choices import where
from tinyreg.regularizers.catalogue.batches import blend
from tinyreg.regularizers.catalogue.sums import total
from tinyreg.regularizers.protocol import Criterion, InactiveError, Pass, Regularizer, leading
from tinyreg.regularizers.settings import Strength, UpTo, require_count
from tinyreg.regularizers.site import Site

_CROSS_ENTROPY = (F.cross_entropy, CrossEntropyLoss.forward)
_LOG_LOSSES = (*_CROSS_ENTROPY, F.nll_loss, NLLLoss)
_OPTIONS = {"weight": None, "ignore_index": -100, "reduction": "mean"}


class _NeedsHardLabels(BaseException):
    """Breaks off a call of the loss. A user's `except Exception` lets it through."""


def _code_of(criterion: Any) -> Any:
    """What identifies a loss: its function or its `forward`. `NLLLoss` has none of its own."""
    if isinstance(criterion, functools.partial):
        return _code_of(criterion.func)
    return NLLLoss if type(criterion) is NLLLoss else getattr(type(criterion), "forward", criterion)


def class_axis(scores: Any, target: Any) -> int | None:
    """Where the classes run, if the targets are class indices: after the examples, or else last."""
    if isinstance(scores, Tensor) and isinstance(target, Tensor):
        shape, labels = scores._array.shape, target._array
        if labels.dtype.kind in "iu" and len(shape) == labels.ndim + 1:
            for axis in (min(1, labels.ndim), labels.ndim):
                if shape[axis] > 1 and shape[:axis] + shape[axis + 1 :] == labels.shape:
                    return axis
    return None


def _stop_misreading(smoothed: Tensor, were_indices: bool, test: np.ufunc, *operands: Any) -> None:
    """Break off a loss that tests its targets in a way that smoothing upsets, as `target == 1`."""
    reads = [getattr(operand, "_version", None) is smoothed._version for operand in operands]
    if not any(reads):
        return
    if test is np.trunc:
        raise _NeedsHardLabels
    if (other := exact_reads.constant_of(operands[reads[0]])) is not None:
        hard, soft = (
            test(labels, other) if reads[0] else test(other, labels)
            for labels in ([0, 1], [1e-6, 1 - 1e-6])
        )
        looks_for_marks = test is np.equal and not 0 <= other <= 1
        if looks_for_marks if were_indices else (hard != soft).any():
            raise _NeedsHardLabels


def _other_labels(target: Tensor, classes: int, indices: bool, criterion: Any) -> Iterator[Tensor]:
    """The targets with each label turned into each of the other classes. Marks stay."""
    marks = (target < 0) | (target > (classes - 1 if indices else 1))
    if indices:
        marks = marks | (target == option_of(criterion, "ignore_index", -100))
    else:
        marks = marks | target.isnan()
    for step in range(1, classes):
        if indices:
            others = (target + step) % classes
        else:
            axis = 1 if target.shape[1:2] == (classes,) else -1
            others = 1 - target if classes == 2 else target.roll(step, axis)
            others = where(others.isnan(), target, others)  # a missing value must not move
        yield where(marks, target, others)


class LabelSmoothing(Regularizer):
    """Trains towards (1 − epsilon)·target + epsilon / classes (Szegedy et al., 2016).

    With cross-entropy it equals PyTorch's `label_smoothing`, class weights and ignored labels
    included. A binary loss has two classes. A loss of your own gets probabilities in place of class
    indices; if its targets are floating-point already, say how many `classes` there are.
    Cross-entropy of probabilities divides by the batch size and not by the class weights' sum, so
    pass a weighted one as it is, and not inside a function.

    A target that is NaN or outside 0 to 1 marks a missing label, and stays as it is. A loss that
    needs hard labels is called once for each class, and the results are averaged with the smoothed
    probabilities.
    """

    epsilon: Strength
    classes: int | None = field(default=None, kw_only=True)
    strengths: ClassVar = {"epsilon": UpTo(1)}
    sole_role: ClassVar = "smooth the targets"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.classes is not None:
            require_count(self, "classes", 2)

    def targets(self, site: Site, criterion: Criterion) -> Criterion:
        if self.epsilon == 0:
            return criterion
        if option_of(criterion, "label_smoothing"):
            raise ValueError(f"the loss smooths its labels already: take that or {self} out")
        epsilon, code = site.levels["epsilon"].tensor, _code_of(criterion)
        if code not in _LOG_LOSSES:
            return functools.partial(self._on_smoothed, site, criterion)
        options = {name: option_of(criterion, name, usual) for name, usual in _OPTIONS.items()}
        smoothed: Callable[..., Tensor] = functools.partial(F.cross_entropy, **options)
        if code in _CROSS_ENTROPY and not callable(self.epsilon):
            return functools.partial(smoothed, label_smoothing=float(self.epsilon))
        # The loss is linear in epsilon, and in this form a replay follows its schedule.
        return lambda output, target: blend(
            smoothed(output, target, label_smoothing=1.0), criterion(output, target), epsilon
        )

    def _on_smoothed(self, site: Site, criterion: Criterion, output: Any, target: Any) -> Tensor:
        """`site.derived` says whether the loss needs hard labels, once its first call has shown."""
        if _nested.is_nest(target):
            raise ValueError(
                f"{self} cannot tell which of several targets are labels: smooth them in your "
                "loss, as in F.cross_entropy(..., label_smoothing=0.1)"
            )
        epsilon, scores = site.levels["epsilon"].tensor, leading(output)
        classes, axis = self._classes(criterion, scores, target)
        if axis is not None and ((target._array < 0) | (target._array >= classes)).any():
            site.derived = True  # no row of probabilities can stand for a mark
        if not site.derived:
            soft = target
            if axis is not None:
                if tape.recording():
                    tape.run(refuse_marks, tape.reshape(target._array, (-1,)), classes)
                soft = F.one_hot(target.long(), classes).movedim(-1, axis).to(scores.dtype)
            smoothed = soft * (1 - epsilon) + epsilon / classes
            if axis is None:
                smoothed = where((soft < 0) | (soft > 1), soft, smoothed)
            if site.derived is False:
                return criterion(output, smoothed)
            try:
                listener = functools.partial(_stop_misreading, smoothed, axis is not None)
                with exact_reads.listening(listener):
                    site.derived = False
                    return criterion(output, smoothed)
            except _NeedsHardLabels:
                site.derived = True
        own = criterion(output, target)
        others = _other_labels(target, classes, axis is not None, criterion)
        mean = total([own, *(criterion(output, labels) for labels in others)]) / classes
        return blend(mean, own, epsilon)

    def _classes(self, criterion: Criterion, output: Any, target: Any) -> tuple[int, int | None]:
        """How many there are, and their axis in the output if the targets are class indices."""
        axis = None
        task, classes = task_of(criterion), self.classes
        if task in ("logits", "probabilities"):
            classes = 2
        elif isinstance(criterion, MultiMarginLoss) or _code_of(criterion) is F.multi_margin_loss:
            classes = None  # it takes no probabilities
        elif task != "regression" and (axis := class_axis(output, target)) is not None:
            classes = output.shape[axis]
        elif task == "classes":
            classes = output.shape[1]
        if classes is None:
            raise ValueError(
                f"{self} cannot tell the classes of {criterion!r}: use a cross-entropy, or pass "
                "classes= if the targets are probabilities (2 if binary). Regression has no labels"
            )
        return classes, axis


class ConfidencePenalty(Regularizer):
    """Subtracts strength · the mean entropy of the predictions (Pereyra et al., 2017).

    The loss tells whether outputs are class scores, binary logits or probabilities. Predictions
    whose label is ignored do not count. The penalty is negative, and zero in evaluation mode.
    """

    strength: Strength
    strengths: ClassVar = {"strength": math.inf}

    def penalty(self, site: Site, forward: Pass | None) -> Tensor | None:
        if forward is None:
            raise InactiveError(f"{self} needs the output: use active.loss(criterion, x, y)")
        if not site.model.training:
            return None
        output, (_, target, criterion) = leading(forward.output), forward.batch
        if _nested.is_nest(target):
            raise ValueError(
                f"{self} cannot tell which of several targets are labels: add the entropy of the "
                "class scores to your loss"
            )
        task, axis = task_of(criterion), class_axis(output, target)
        if task == "classes" or (task is None and axis is not None):
            along = min(1, output.ndim - 1) if axis is None else axis
            logs = output.log_softmax(along).clamp(min=-1e4)  # a masked class has 0·log 0, or 0
            each = (logs.exp() * logs).sum(along)
            if axis is None:
                negative_entropy = each.mean()
            else:
                counted = (target != option_of(criterion, "ignore_index", -100)).to(each.dtype)
                negative_entropy = (each * counted).sum() / counted.sum().clamp(min=1)
        elif task == "logits":
            negative_entropy = -F.binary_cross_entropy_with_logits(output, output.sigmoid())
        elif task == "probabilities":
            inside = output.clamp(1e-7, 1 - 1e-7)
            negative_entropy = -F.binary_cross_entropy(inside, inside)
        else:
            raise ValueError(
                f"{self} needs predicted probabilities, and {criterion!r} implies none: "
                "use a cross-entropy, binary or over classes"
            )
        return negative_entropy * site.levels["strength"].tensor
