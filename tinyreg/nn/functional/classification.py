"""Cross-entropy over classes."""

from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.op import op
from tinyreg.kernels import losses

__all__ = ["cross_entropy"]


def _indexed_forward(
    logits: np.ndarray,
    labels: np.ndarray,
    weight: Any,
    smoothing: float,
    ignored: int,
    reduction: str,
) -> tuple[np.ndarray, ...]:
    (count, classes), kind = logits.shape, logits.dtype
    out = tape.empty((count,) if reduction == "none" else (), kind)
    slope, mass = tape.empty(logits.shape, kind), tape.empty((count,), kind)
    settings = (weight, smoothing, ignored, reduction == "mean")
    try:
        tape.run(losses.cross_entropy, logits, labels, *settings, out.reshape(-1), slope, mass)
    except IndexError:
        wrong = labels[((labels < 0) | (labels >= classes)) & (labels != ignored)][0]
        raise IndexError(
            f"the label {wrong} is out of range for {classes} classes: "
            f"labels must run from 0 to {classes - 1}"
        ) from None
    return out, slope, mass


def _indexed_gradient(g: Any, logits: Any, slope: Any, mass: Any) -> Any:
    return _slope(logits, slope, mass) * (g[:, None] if g.ndim else g)


def _curvature(g: Any, logits: Any, mass: Any) -> Any:
    p = _softmax(logits, 1)
    return mass[:, None] * p * (g - _sum(g * p, (1,), True))


_indexed = op(
    _indexed_forward, _indexed_gradient, name="cross_entropy", native=True, extras=("slope", "mass")
)
# The kernel has computed the slope already. This op gives it a derivative.
_slope = op(lambda logits, slope, mass: slope, _curvature, native=True)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The cross-entropy of logits (N, C) and class indices (N,)."""
    logits, labels = input._array, target._array
    if logits.ndim != 2 or labels.shape != logits.shape[:1] or labels.dtype.kind != "i":
        raise ValueError(f"logits of shape {logits.shape} need integer labels of shape (N,)")
    return _indexed(input, target, weight, label_smoothing, ignore_index, reduction)
