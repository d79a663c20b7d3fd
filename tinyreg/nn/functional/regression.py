"""Losses for real-valued targets."""

import math
import warnings
from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._arguments import checks_flags
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import broadcasts_to
from tinyreg.kernels.training import losses
from tinyreg.nn.functional.reduction import Flag, chosen, fused, reduced
from tinyreg.nn.tasks import loss_for
from tinyreg.ops import public as ops
from tinyreg.ops.base.dtypes import promote, require_tensor
from tinyreg.ops.elementwise.choices import _between
from tinyreg.ops.elementwise.pointwise import _sign

__all__ = [
    "gaussian_nll_loss", "huber_loss", "kl_div", "l1_loss", "mse_loss", "poisson_nll_loss",
    "smooth_l1_loss",
]  # fmt: skip


def _paired(input: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Broadcast both to one shape and dtype, but never so that every row meets every other."""
    x, y = require_tensor(input)._array, require_tensor(target)._array
    if x.shape != y.shape:
        shapes = f"outputs of shape {x.shape} and targets of shape {y.shape}"
        try:
            shape = np.broadcast_shapes(x.shape, y.shape)
        except ValueError:
            raise RuntimeError(f"{shapes} do not match") from None
        if math.prod(shape) > max(x.size, y.size):
            raise RuntimeError(
                f"{shapes} would broadcast to {shape}, which scores each output against every "
                "target: give them one shape, as with target.view_as(output)"
            )
        if x.size != y.size:
            tape.prevent_replay("gives a warning", unless_promised=True)
            warnings.warn(f"{shapes} differ, and are broadcast to {shape}", stacklevel=3)
        input, target = input.expand(shape), target.expand(shape)
    if x.dtype is y.dtype and x.dtype.kind == "f":
        return input, target
    return promote(input, target, to_float=True)


def _huber_slope(x: Any, y: Any, delta: float) -> Any:
    return _between(x - y, -delta, delta) if delta else _sign(x - y)


# Squared and absolute errors are the two ends of this family: see the kernel.
_huber = fused(losses.huber, "huber_loss", _huber_slope, lambda x, y, d: _huber_slope(y, x, d))


def _weighted(each: Tensor, weight: Tensor, reduction: str) -> Tensor:
    if require_tensor(weight)._array.shape != each._array.shape:
        raise ValueError(f"weights of shape {weight.shape} do not fit losses of shape {each.shape}")
    if reduction == "mean":
        return (each * weight).sum() / weight.sum()
    return reduced(each * weight, reduction)


@loss_for("regression")
def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """(input − target)². Shapes such as (N, 1) and (N,) raise, here and in the losses below."""
    reduction = chosen(reduction, size_average, reduce)
    if weight is not None:
        return _weighted(mse_loss(input, target, reduction="none"), weight, reduction)
    return _huber(*_paired(input, target), math.inf, 2.0, reduction)


@loss_for("regression")
def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """|input − target|."""
    reduction = chosen(reduction, size_average, reduce)
    if weight is not None:
        return _weighted(l1_loss(input, target, reduction="none"), weight, reduction)
    return _huber(*_paired(input, target), 0.0, 1.0, reduction)


@loss_for("regression")
def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    """½(input − target)² for errors up to `delta`, and a straight line beyond."""
    if not delta > 0:
        raise RuntimeError(f"huber_loss needs delta > 0, not {delta}")
    if weight is not None:
        each = _weighted(huber_loss(input, target, "none", delta), weight, "none")
        return reduced(each, reduction)  # unlike the others, its mean ignores the total weight
    return _huber(*_paired(input, target), delta, 1.0, chosen(reduction))


@loss_for("regression")
def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """The Huber loss at delta = beta, divided by beta."""
    if not beta >= 0:
        raise RuntimeError(f"smooth_l1_loss needs beta >= 0, not {beta}")
    reduction = chosen(reduction, size_average, reduce)
    return _huber(*_paired(input, target), beta, 1 / beta if beta else 1.0, reduction)


@checks_flags
@loss_for("regression")
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: Flag = None,
    eps: float = 1e-8,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """rate − target · log(rate). `full` adds Stirling's approximation of log(target!)."""
    input, target = _paired(input, target)
    each = input.exp() - target * input if log_input else input - target * (input + eps).log()
    if full:
        n = target.clamp(min=1)
        each = each + ops.where(target > 1, n * n.log() - n + (2 * math.pi * n).log() / 2, 0.0)
    return reduced(each, reduction, size_average, reduce)


@checks_flags
def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """½(log var + (input − target)² / var), with var at least `eps`. `full` adds ½ log 2π."""
    input, target = _paired(input, target)
    given: Any = var if isinstance(var, Tensor) else ops.full_like(input, var)
    if given.shape == input.shape[:-1]:
        given = given.unsqueeze(-1)
    if given.ndim != input.ndim or not broadcasts_to(given._array.shape, input._array.shape):
        raise ValueError(f"variances of shape {given.shape} do not fit shape {input.shape}")
    tape.run(losses.refuse_negative, tape.reshape(given._array, (-1,)))
    # The variance is clamped at `eps`, but its gradient passes as if it were not.
    variance = given.detach().clamp(min=eps) + (given - given.detach())
    each = (variance.log() + (input - target) ** 2 / variance) / 2
    return reduced(each + math.log(2 * math.pi) / 2 if full else each, reduction)


@checks_flags
def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """target · (log(target) − input). The reduction "batchmean" gives the divergence itself."""
    if log_target:
        each = target.exp() * (target - input)
    else:
        each = target * ((target + (target == 0)).log() - input)  # 0 · log 0 counts as 0
    if reduction == "batchmean" and size_average is None and reduce is None:
        return each.sum() / (len(input) if input.ndim else 1)
    return reduced(each, reduction, size_average, reduce)
