"""Elementwise dropout, which layers and regularizers share."""

import numpy as np

from tinyreg import tape
from tinyreg.autograd.op import op
from tinyreg.kernels.layers.dropout import dropout


def _dropped(x: np.ndarray, state: np.ndarray, rate: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rate is in an array, so that a replayed step sees it when a schedule changes it."""
    shape, kind = x.shape, x.dtype
    if kind.kind != "f":
        raise RuntimeError(f"dropout needs floating-point values, not {kind}: call .float()")
    out, mask = tape.empty(shape, kind), tape.empty(shape, kind)
    tape.run(dropout, state, rate, x, out, mask)
    return out, mask


_dropout = op(_dropped, lambda g, mask: g * mask, name="dropout", native=True, extras=("mask",))
