"""Losses that ask for a margin between scores or distances."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._arguments import checks_flags, require_choice, require_range
from tinyreg._tensor import Tensor
from tinyreg.autograd.modes import mode
from tinyreg.autograd.op import op
from tinyreg.kernels.training import class_losses as kernels
from tinyreg.nn.functional.classification import class_dim, out_of_range, require_constant
from tinyreg.nn.functional.normalization import rms_norm
from tinyreg.nn.functional.reduction import Flag, chosen, reduced, share_of_each
from tinyreg.nn.functional.vectors import pairwise_distance
from tinyreg.nn.tasks import loss_for
from tinyreg.ops import public as ops
from tinyreg.ops.base.dtypes import promote, require_tensor
from tinyreg.ops.base.operands import flat

__all__ = [
    "cosine_embedding_loss", "hinge_embedding_loss", "margin_ranking_loss", "multi_margin_loss",
    "multilabel_margin_loss", "triplet_margin_loss", "triplet_margin_with_distance_loss",
]  # fmt: skip


def _require_equal_ranks(*tensors: Tensor) -> None:
    if len({tensor.ndim for tensor in tensors}) > 1:
        shapes = [tuple(tensor.shape) for tensor in tensors]
        raise RuntimeError(f"this loss needs equal numbers of dimensions, not the shapes {shapes}")


def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """max(0, margin − target · (input1 − input2)), for targets of ±1."""
    _require_equal_ranks(input1, input2, target)
    each = (margin - target * (input1 - input2)).clamp(min=0)
    return reduced(each, reduction, size_average, reduce)


def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """input where the target is 1, and max(0, margin − input) where it is −1."""
    apart = ops.where(target != 1, (margin - input).clamp(min=0), 0.0)
    return reduced(apart + ops.where(target != -1, input, 0.0), reduction, size_average, reduce)


def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """1 − cosine where the target is 1, and max(0, cosine − margin) where it is −1."""
    _require_equal_ranks(input1, input2, target.unsqueeze(-1))
    # Root-mean-square norm gives vectors the length √width, in one pass.
    a, b = (
        rms_norm(x, x.shape[-1:], eps=1e-12 / max(x.shape[-1], 1))
        for x in promote(input1, input2, to_float=True)
    )
    cosine = (a * b).sum(-1) / max(a.shape[-1] * b.shape[-1], 1) ** 0.5
    apart = ops.where(target == -1, (cosine - margin).clamp(min=0), 0.0)
    return reduced(ops.where(target == 1, 1 - cosine, apart), reduction, size_average, reduce)


@checks_flags
def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """max(0, margin + d(anchor, positive) − d(anchor, negative)).

    With `swap`, the positive stands in for the anchor if it is nearer to the negative.
    """
    require_range(margin, "margin", above=0)
    _require_equal_ranks(anchor, positive, negative)
    distance = distance_function or pairwise_distance
    near, far = distance(anchor, positive), distance(anchor, negative)
    if swap:
        far = ops.minimum(far, distance(positive, negative))
    return reduced((margin + near - far).clamp(min=0), reduction)


def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """`triplet_margin_with_distance_loss` in the p-norm."""
    return triplet_margin_with_distance_loss(
        anchor,
        positive,
        negative,
        distance_function=partial(pairwise_distance, p=p, eps=eps),
        margin=margin,
        swap=swap,
        reduction=chosen(reduction, size_average, reduce),
    )


def _hinges_forward(
    scores: Any, labels: Any, weight: Any, lowest: int, margin: float, p: int, reduction: str
) -> Any:
    """`lowest` is −1 for lists of labels, and 0 for one label to a row."""
    shape, kind = scores.shape, scores.dtype
    if kind.kind != "f" or labels.dtype != np.int64:
        raise RuntimeError(
            f"this loss needs float scores and int64 labels, not {kind} and {labels.dtype}"
        )
    rows, classes = math.prod(shape[:-1]), shape[-1]
    scale = share_of_each(reduction, rows) / max(classes, 1)
    each = shape[:-1] if lowest else labels.shape
    out, slope = tape.empty(each if reduction == "none" else (), kind), tape.empty(shape, kind)
    lists = tape.reshape(labels, (rows, classes if lowest else 1))
    given = tape.reshape(scores, (rows, classes)), lists, flat(weight, kind)
    results = out.ravel(), slope.reshape(rows, classes), tape.empty((classes,), kind)
    try:
        tape.run(kernels.hinges, *given, lowest, margin, p, scale, *results)
    except IndexError:
        raise RuntimeError(out_of_range(labels, classes, -1 if lowest else None)) from None
    return out, slope


def _hinges_gradient(g: Any, scores: Any, labels: Any, margin: float, p: int, slope: Any) -> Any:
    # Under `create_graph`, the saved `slope` would count as a constant, but it grows with each gap.
    if p == 2 and mode.enabled:
        own = labels.reshape(*scores.shape[:-1], 1)
        gaps = (margin - scores.gather(-1, own) + scores).scatter(-1, own, 0.0).relu()
        rise = gaps * ops.where(gaps > 0, slope / gaps.detach(), 0.0)
        slope = rise.scatter(-1, own, -rise.sum(-1, keepdim=True))
    return slope * (g[..., None] if 0 < g.ndim < slope.ndim else g)


_hinges = op(_hinges_forward, _hinges_gradient, name="margin_loss", native=True, extras=("slope",))


@loss_for("classes")
def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """Σ max(0, margin − the label's score + another score)^p, divided by the number of classes."""
    require_choice(p, "p", (1, 2))
    shape, labels = require_tensor(input)._array.shape, require_tensor(target)._array.shape
    if len(shape) not in (1, 2) or labels not in (shape[:-1], shape[:-1] or (1,)):
        raise RuntimeError(f"labels of shape {labels} do not fit scores of {shape}")
    class_dim(input, weight)
    require_constant(weight)
    reduction = chosen(reduction, size_average, reduce)
    return _hinges(input, target, weight, 0, float(margin), int(p), reduction)


def multilabel_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """`multi_margin_loss` for several labels to an example, listed up to the first −1."""
    if target.shape != input.shape or not input.ndim:
        raise RuntimeError(f"labels of shape {target.shape} do not fit scores of {input.shape}")
    return _hinges(input, target, None, -1, 1.0, 1, chosen(reduction, size_average, reduce))
