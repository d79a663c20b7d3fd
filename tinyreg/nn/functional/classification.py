"""Losses over classes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import read, wrap
from tinyreg.autograd.modes import mode
from tinyreg.autograd.op import op
from tinyreg.kernels.training import class_losses as kernels
from tinyreg.nn.functional.reduction import Flag, chosen, reduced
from tinyreg.nn.functional.shuffles import channel_rows
from tinyreg.nn.tasks import loss_for
from tinyreg.ops.base.dtypes import cast, promote, require_tensor
from tinyreg.ops.layers.softmax import _log_softmax, _softmax
from tinyreg.ops.shape.views import _reshape

__all__ = ["cross_entropy", "nll_loss", "one_hot"]

_INT64 = np.dtype(np.int64)


def out_of_range(labels: np.ndarray, classes: int, ignored: int | None = None) -> str:
    wrong = labels[((labels < 0) | (labels >= classes)) & (labels != ignored)][0]
    return (
        f"the label {wrong} is out of bounds for {classes} classes: "
        f"labels must run from 0 to {classes - 1}"
    )


def _indexed_forward(
    logits: np.ndarray,
    labels: np.ndarray,
    weight: Any,
    ignored: int,
    reduction: str,
    smoothing: float,
) -> tuple[np.ndarray, ...]:
    (count, classes), kind = logits.shape, logits.dtype
    out = tape.empty((count,) if reduction == "none" else (), kind)
    slope, mass = tape.empty(logits.shape, kind), tape.empty((count,), kind)
    settings = (weight, smoothing, ignored, reduction == "mean")
    try:
        tape.run(kernels.cross_entropy, logits, labels, *settings, out.ravel(), slope, mass)
    except IndexError:
        raise IndexError(out_of_range(labels, classes, ignored)) from None
    return out, slope, mass


def _picked_forward(
    scores: np.ndarray, labels: np.ndarray, weight: Any, ignored: int, reduction: str
) -> tuple[np.ndarray, ...]:
    out = tape.empty(labels.shape if reduction == "none" else (), scores.dtype)
    layout = (*scores.shape[:2], math.prod(scores.shape[2:]))
    # The derivative is as large as the scores, so it is stored only if a gradient may be needed.
    slope = tape.empty(scores.shape if mode.enabled else (0,), scores.dtype)
    given = tape.reshape(scores, layout), tape.reshape(labels, (-1,)), weight, ignored
    results = out.ravel(), slope.ravel()
    try:
        tape.run(kernels.negative_log_likelihood, *given, reduction == "mean", *results)
    except IndexError:
        raise IndexError(out_of_range(labels, scores.shape[1], ignored)) from None
    return out, slope


def _soft_forward(logits: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, ...]:
    out, slope = tape.empty(logits.shape[:1], logits.dtype), tape.empty(logits.shape, logits.dtype)
    tape.run(kernels.soft_cross_entropy, logits, targets, out, slope)
    return out, slope


def _soft_gradient(g: Any, logits: Any, targets: Any, slope: Any) -> Any:
    if mode.enabled:  # under `create_graph`, the saved `slope` would count as a constant
        slope = _softmax(logits, 1) * targets.sum(1, keepdim=True) - targets
    return _by_rows(g, slope)


def _by_rows(g: Any, slope: Any) -> Any:
    return slope * (g[:, None] if g.ndim else g)


def _indexed_gradient(g: Any, logits: Any, slope: Any, mass: Any) -> Any:
    # Under `create_graph`, add a term whose value is 0 and whose derivative is that of `slope`.
    if mode.enabled:
        shares = _softmax(logits, 1)
        slope = slope + mass[:, None] * (shares - shares.detach())
    return _by_rows(g, slope)


_indexed = op(
    _indexed_forward, _indexed_gradient, name="cross_entropy", native=True, extras=("slope", "mass")
)
_soft = op(
    _soft_forward,
    _soft_gradient,
    lambda g, logits: _by_rows(-g, _log_softmax(logits, 1)),
    name="cross_entropy",
    native=True,
    extras=("slope",),
)
_picked = op(_picked_forward, _by_rows, name="nll_loss", native=True, extras=("slope",))


def class_dim(input: Tensor, weight: Tensor | None) -> int:
    """Where the classes lie, after checking the scores and the class weights."""
    scores = input._array
    if scores.dtype.kind != "f" or not scores.ndim:
        raise RuntimeError(
            f"expected floating-point scores of shape (N, C, ...) or (C,), not {input.dtype} of "
            f"shape {scores.shape}: the model's output comes first, and the labels second"
        )
    dim = min(1, scores.ndim - 1)
    wanted = (scores.shape[dim],), scores.dtype
    if weight is not None and (require_tensor(weight)._array.shape, weight._array.dtype) != wanted:
        raise RuntimeError(
            f"the class weights need shape {wanted[0]} and {input.dtype}, like the scores, "
            f"not {tuple(weight.shape)} and {weight.dtype}"
        )
    return dim


def require_constant(weight: Tensor | None) -> None:
    if weight is not None and weight.requires_grad:
        raise RuntimeError("class weights get no gradient: pass weight.detach()")


def _in_planes(scores: Tensor) -> bool:
    """Whether each class has a plane of its own in memory, so that rows would take a transpose."""
    return scores._array.ndim > 2 and scores._array.flags.c_contiguous


def _rows(scores: Tensor) -> Tensor:
    """Scores of any rank as (examples, classes)."""
    if scores._array.ndim > 2:
        return channel_rows(scores)
    return scores if scores._array.ndim == 2 else _reshape(scores, (1, -1))


def _on_rows(
    loss: Callable[..., Tensor], input: Tensor, target: Tensor, weight: Any, *settings: Any
) -> Tensor:
    """Check class indices, and call a loss of (N, C) scores on any other shape."""
    shape, labels = input._array.shape, target._array
    dim = min(1, len(shape) - 1)
    wanted = shape[:dim] + shape[dim + 1 :]
    if labels.shape != wanted and (dim or labels.shape != (1,)):
        error = ValueError if dim and labels.shape[:1] != shape[:1] else RuntimeError
        raise error(
            f"scores of shape {shape} need labels of shape {wanted}, not {labels.shape}: "
            "the classes lie along dimension 1, and a column of labels needs .squeeze(1)"
        )
    if labels.dtype not in (_INT64, np.uint8):
        raise RuntimeError(f"class labels must be int64 (Long), not {target.dtype}: call .long()")
    require_constant(weight)
    if len(shape) == 2 or (loss is _picked and _in_planes(input)):
        return loss(input, cast(target, _INT64), weight, *settings)
    out = loss(_rows(input), tape.reshape(cast(target, _INT64)._array, (-1,)), weight, *settings)
    return _reshape(out, wanted) if out._array.ndim else out


@loss_for("classes")
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Flag = None,
    ignore_index: int = -100,
    reduce: Flag = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The cross-entropy of logits (N, C, ...) and class indices (N, ...) or probabilities.

    With indices, the mean divides by the total weight of the labels that are not ignored.
    """
    logits, labels = require_tensor(input)._array, require_tensor(target)._array
    reduction, shape = chosen(reduction, size_average, reduce), logits.shape
    if not 0 <= label_smoothing <= 1:
        raise RuntimeError(f"label_smoothing must lie between 0 and 1, not {label_smoothing}")
    plain = len(shape) == 2 and shape[1] > 1 and weight is None and logits.dtype.kind == "f"
    if plain and labels.dtype is _INT64 and labels.shape == shape[:1]:
        return _indexed(input, target, None, ignore_index, reduction, label_smoothing)
    dim = class_dim(input, weight)
    if shape[dim] < 2:
        raise RuntimeError(
            f"logits of shape {shape} have {shape[dim]} class, so their cross-entropy is always 0: "
            "use BCEWithLogitsLoss, or give the model one output for each class"
        )
    if labels.shape != shape:
        if _in_planes(input) and math.prod(shape[2:]) >= shape[1] and not label_smoothing:
            # This is vectorized over each class's positions, so it pays only if those are many.
            logs = _log_softmax(input, 1)
            return _on_rows(_picked, logs, target, weight, ignore_index, reduction)
        return _on_rows(_indexed, input, target, weight, ignore_index, reduction, label_smoothing)
    if labels.dtype.kind != "f" or ignore_index >= 0:
        raise RuntimeError(
            f"targets of the logits' shape {shape} are probabilities, so they must be "
            f"floating-point and ignore_index unset, not {target.dtype} and {ignore_index}"
        )
    if label_smoothing:
        target = target * (1 - label_smoothing) + label_smoothing / shape[dim]
    if weight is not None:
        target = target * _reshape(weight, (-1, *[1] * (len(shape) - 2)))
    each = _soft(*map(_rows, promote(input, target)))
    if reduction == "none" and len(shape) != 2:
        return _reshape(each, shape[:dim] + shape[dim + 1 :])
    return reduced(each, reduction)


@loss_for("classes")
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Flag = None,
    ignore_index: int = -100,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """`cross_entropy` with class indices, for inputs that are log-probabilities already."""
    settings = ignore_index, chosen(reduction, size_average, reduce)
    class_dim(require_tensor(input), weight)
    return _on_rows(_picked, input, require_tensor(target), weight, *settings)


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """Labels as rows of zeros with a single 1. By default the largest label sets the width."""
    labels = require_tensor(tensor)._array
    if labels.dtype != _INT64:
        raise RuntimeError(f"one_hot needs int64 labels, not {tensor.dtype}: call .long()")
    if num_classes == -1 and labels.size:
        num_classes = max(int(read(tensor).max()), 0) + 1
    if num_classes < 1:
        raise RuntimeError(f"one_hot needs num_classes of at least 1, not {num_classes}")
    out = tape.empty((labels.size, int(num_classes)), _INT64)
    try:
        tape.run(kernels.one_hot, tape.reshape(labels, (-1,)), out)
    except IndexError:
        raise RuntimeError(out_of_range(labels, num_classes)) from None
    return wrap(out.reshape(*labels.shape, out.shape[1]))
