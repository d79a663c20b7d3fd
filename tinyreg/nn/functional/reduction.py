"""What the losses share: their `reduction`, and a way to fuse them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._arguments import flag, require_choice
from tinyreg._tensor import Tensor
from tinyreg.autograd.modes import mode
from tinyreg.autograd.op import op
from tinyreg.jit.compiler import Kernel

Flag = bool | None  # `size_average` and `reduce`, the older way to name a reduction


def chosen(reduction: str, size_average: Flag = None, reduce: Flag = None) -> str:
    """The reduction that the arguments name."""
    if size_average is not None or reduce is not None:
        averages = size_average is None or flag(size_average, "size_average")
        reduces = reduce is None or flag(reduce, "reduce")
        return "none" if not reduces else "mean" if averages else "sum"
    return require_choice(reduction, "reduction", ("mean", "sum", "none"))


def reduced(
    losses: Tensor, reduction: str, size_average: Flag = None, reduce: Flag = None
) -> Tensor:
    """The mean or the sum of `losses`, or all of them."""
    reduction = chosen(reduction, size_average, reduce)
    return losses.mean() if reduction == "mean" else losses.sum() if reduction == "sum" else losses


def share_of_each(reduction: str, count: int) -> float:
    """What a reduction multiplies each of `count` losses by."""
    return 1.0 if reduction != "mean" else 1 / count if count else math.nan


def fused(
    kernel: Kernel, name: str, in_x: Callable[..., Any], in_y: Callable[..., Any]
) -> Callable[..., Tensor]:
    """An elementwise loss of (x, y, setting, factor, reduction) for x and y of one shape and dtype.

    `in_x` and `in_y` give one element's derivatives from (x, y, setting). The kernel writes the
    first too, and its version serves unless the gradient is to be differentiated. So `in_x` gets
    tensors only, while `in_y` must work on bare arrays as well.
    """

    def forward(x: Any, y: Any, setting: Any, factor: float, reduction: str) -> tuple[Any, ...]:
        scale = factor * share_of_each(reduction, x.size)
        total, slope = tape.empty((), x.dtype), tape.empty(x.shape, x.dtype)
        each = tape.empty(x.shape, x.dtype)
        if type(setting) is np.ndarray:
            setting = setting.ravel()
        inputs = tape.reshape(x, (-1,)), tape.reshape(y, (-1,)), setting, scale
        results = each.ravel(), total.ravel(), slope.ravel()
        tape.run(kernel, *inputs, *results)
        return each if reduction == "none" else total, slope, scale

    def x_rule(g: Any, x: Any, y: Any, setting: Any, slope: Any, scale: float) -> Any:
        return g * scale * in_x(x, y, setting) if mode.enabled else g * slope

    def y_rule(g: Any, x: Any, y: Any, setting: Any, scale: float) -> Any:
        return g * scale * in_y(x, y, setting)

    return op(forward, x_rule, y_rule, name=name, native=True, extras=("slope", "scale"))
