"""Losses for yes-or-no targets."""

import math
from typing import Any

from tinyreg._tensor import Tensor
from tinyreg.kernels.training import losses
from tinyreg.nn.functional.activations import _softplus
from tinyreg.nn.functional.reduction import Flag, chosen, fused, reduced
from tinyreg.nn.tasks import loss_for
from tinyreg.ops.base.dtypes import cast, promote, require_floats, require_tensor
from tinyreg.ops.elementwise.choices import _between
from tinyreg.ops.elementwise.pointwise import _log, _log1p
from tinyreg.ops.shape.views import _expand

__all__ = [
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "multilabel_soft_margin_loss",
    "soft_margin_loss",
]  # fmt: skip

LOG_FLOOR = -100.0  # keeps the loss finite at probabilities of exactly 0 and 1
_EXACT = (1.0, math.inf)  # the settings of a softplus that is never cut off

_probabilities = fused(
    losses.binary_cross_entropy,
    "binary_cross_entropy",
    lambda x, y, floor: (x - y) / (x * (1 - x)).clamp(min=1e-12),
    lambda x, y, floor: _between(_log1p(-x), floor, math.inf) - _between(_log(x), floor, math.inf),
)


def _logit_slope(x: Tensor, y: Tensor, pos_weight: Any) -> Tensor:
    return (1 - y) * x.sigmoid() - (y if pos_weight is None else y * pos_weight) * (-x).sigmoid()


def _target_slope(x: Any, y: Any, pos_weight: Any) -> Any:
    return -x if pos_weight is None else (pos_weight - 1) * _softplus(-x, _EXACT) - x


_logits = fused(losses.logistic, "binary_cross_entropy_with_logits", _logit_slope, _target_slope)


def _check(input: Tensor, target: Tensor) -> None:
    x, y = require_tensor(input)._array, require_tensor(target)._array
    if x.shape != y.shape:
        raise ValueError(
            f"targets of shape {y.shape} do not match outputs of shape {x.shape}: "
            "give them one shape, as with target.view_as(output)"
        )
    if x.dtype.kind != "f" or y.dtype.kind != "f":
        raise RuntimeError(
            f"outputs of {input.dtype} and targets of {target.dtype} must both be floating-point: "
            "call .float()"
        )


def _like(input: Tensor, other: Tensor) -> Tensor:
    """`other` in the shape and dtype of `input`."""
    shape, other = input._array.shape, cast(require_tensor(other), input._array.dtype)
    return other if other._array.shape == shape else _expand(other, shape)


def _weighted(
    loss: Any, input: Tensor, target: Tensor, setting: Any, weight: Tensor | None, reduction: str
) -> Tensor:
    if weight is None:
        return loss(input, target, setting, 1.0, reduction)
    each = loss(input, target, setting, 1.0, "none")
    return reduced(each * _like(each, weight), reduction)


@loss_for("probabilities")
def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """−target · log(input) − (1 − target) · log(1 − input), for probabilities."""
    _check(input, target)
    if input._array.dtype != target._array.dtype:
        raise RuntimeError(f"targets of {target.dtype} need .to({input.dtype}), like the outputs")
    reduction = chosen(reduction, size_average, reduce)
    try:
        return _weighted(_probabilities, input, target, LOG_FLOOR, weight, reduction)
    except RuntimeError:
        advice = "apply a sigmoid, or use BCEWithLogitsLoss", "label the classes 0 and 1"
        for kind, tensor, fix in zip(("input", "target"), (input, target), advice, strict=True):
            wrong = tensor._array[~((tensor._array >= 0) & (tensor._array <= 1))]
            if wrong.size:
                raise RuntimeError(
                    f"all elements of {kind} should be between 0 and 1, not {wrong[0]}: {fix}"
                ) from None
        raise


@loss_for("logits")
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`binary_cross_entropy` of sigmoid(input). `pos_weight` scales the term of the positives."""
    _check(input, target)
    input, target = promote(input, target)
    if pos_weight is not None:
        if require_tensor(pos_weight).requires_grad:
            raise RuntimeError("pos_weight gets no gradient: pass pos_weight.detach()")
        pos_weight = _like(input, pos_weight).contiguous()
    reduction = chosen(reduction, size_average, reduce)
    return _weighted(_logits, input, target, pos_weight, weight, reduction)


def soft_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """log(1 + e^(−target · input)), for targets of ±1."""
    each = _softplus(input * -_like(require_floats(input, "soft_margin_loss"), target), _EXACT)
    return reduced(each, reduction, size_average, reduce)


def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """Each example's mean `binary_cross_entropy_with_logits` over its labels."""
    target = target._cast(input._array.dtype)
    each = binary_cross_entropy_with_logits(input, target, weight, reduction="none")
    return reduced(each.mean(-1), reduction, size_average, reduce)
