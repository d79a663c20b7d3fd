"""Losses for yes-or-no targets."""

from typing import Any

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.kernels import losses
from tinyreg.nn.functional.activations import logsigmoid
from tinyreg.nn.functional.reduction import Flag, chosen, fused, reduced
from tinyreg.ops.dtypes import promote, require_tensor

__all__ = [
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "multilabel_soft_margin_loss",
    "soft_margin_loss",
]  # fmt: skip

LOG_FLOOR = -100.0  # keeps the loss finite at probabilities of exactly 0 and 1

_probabilities = fused(
    losses.binary_cross_entropy,
    "binary_cross_entropy",
    lambda x, y, floor: (x - y) / (x * (1 - x)).clamp(min=1e-12),
    lambda x, y, floor: (-x).log1p().clamp(min=floor) - x.log().clamp(min=floor),
)


def _logit_slope(x: Tensor, y: Tensor, pos_weight: Any) -> Tensor:
    return (1 - y) * x.sigmoid() - (y if pos_weight is None else y * pos_weight) * (-x).sigmoid()


def _target_slope(x: Tensor, y: Tensor, pos_weight: Any) -> Tensor:
    return -x if pos_weight is None else logsigmoid(-x) - pos_weight * logsigmoid(x)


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


def _weighted(
    loss: Any, input: Tensor, target: Tensor, setting: Any, weight: Tensor | None, reduction: str
) -> Tensor:
    if weight is None:
        return loss(input, target, setting, 1.0, reduction)
    each = loss(input, target, setting, 1.0, "none")
    return reduced(each * weight.expand(each.shape)._cast(each._array.dtype), reduction)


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
        pos_weight = wrap(tape.copy(pos_weight.expand(input.shape)._array, input._array.dtype))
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
    return reduced(-logsigmoid(input * target.expand(input.shape)), reduction, size_average, reduce)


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
