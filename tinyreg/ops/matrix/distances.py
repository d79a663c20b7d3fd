"""Distances between all pairs of rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg._arguments import require_choice
from tinyreg.autograd.op import op
from tinyreg.kernels.tensor import manhattan
from tinyreg.ops.base.dtypes import require_tensor
from tinyreg.ops.base.operands import kernel_dtype
from tinyreg.ops.elementwise.pointwise import _sign
from tinyreg.ops.matrix.products import stacked
from tinyreg.ops.reduce.norms import norm
from tinyreg.ops.reduce.sums import _sum
from tinyreg.ops.shape.shapes import broadcast_shapes
from tinyreg.ops.shape.views import _reshape

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = ["cdist"]

_FEW_ROWS = 25  # up to this size, the differences of all pairs are computed directly
_DIRECT_ROWS = {
    "use_mm_for_euclid_dist_if_necessary": _FEW_ROWS,
    "use_mm_for_euclid_dist": 0,
    "donot_use_mm_for_euclid_dist": np.inf,
}


def _manhattan_forward(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    out = tape.empty((*a.shape[:2], b.shape[1]), a.dtype)
    tape.run(manhattan.distances, a, b, out)
    return out


def _slope_forward(seed: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    out = tape.full(a.shape, 0, a.dtype)
    tape.run(manhattan.add_slope, seed, a, b, out)
    return out


def _slope_in_seed(g: Any, a: Any, b: Any) -> Any:
    return _sum(g[:, :, None] * _sign(a[:, :, None] - b[:, None]), (3,), False)


_manhattan_slope = op(_slope_forward, _slope_in_seed, name="cdist_slope", native=True)
_manhattan = op(
    _manhattan_forward,
    lambda g, a, b: _manhattan_slope(g, a, b),
    lambda g, a, b: _manhattan_slope(g.mT, b, a),
    name="cdist",
    native=True,
)


def cdist(
    x1: Tensor,
    x2: Tensor,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
) -> Tensor:
    """The p-norm distance from each row of `x1` to each row of `x2`.

    `compute_mode` says when p = 2 goes through a matrix product, which is quick but inexact near 0.
    """
    require_choice(compute_mode, "compute_mode", _DIRECT_ROWS)
    left, right = require_tensor(x1)._array.shape, require_tensor(x2)._array.shape
    if min(len(left), len(right)) < 2 or left[-1] != right[-1]:
        raise RuntimeError(f"cdist needs rows of one length, not shapes {left} and {right}")
    if p < 0:
        raise RuntimeError(f"cdist needs p >= 0, not {p}")
    few = _DIRECT_ROWS[compute_mode] if p == 2 else _FEW_ROWS
    if p not in (1, 2) or max(left[-2], right[-2]) <= few:
        return norm(x1.unsqueeze(-2) - (x2 if len(right) == 2 else x2.unsqueeze(-3)), p, -1)
    if p == 2:
        squares = x1.square().sum(-1, True) + x2.square().sum(-1).unsqueeze(-2) - (2 * x1) @ x2.mT
        return squares.clamp_min(1e-30).sqrt()
    kernel_dtype("cdist", x1, x2)
    batch = broadcast_shapes(left[:-2], right[:-2])
    lengths = _manhattan(stacked(x1, batch), stacked(x2, batch))
    return _reshape(lengths, (*batch, left[-2], right[-2]))
