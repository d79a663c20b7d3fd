"""Scaled dot-product attention."""

import math
from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.autograd.op import Rule, op
from tinyreg.kernels import attention
from tinyreg.nn.functional.dropouts import dropout
from tinyreg.ops import public as ops
from tinyreg.ops.softmax import _softmax, _softmax_slope
from tinyreg.ops.views import _permute

__all__ = ["scaled_dot_product_attention"]

_FLIP = (0, 1, 3, 2)


def _scores_forward(query: np.ndarray, key: np.ndarray) -> np.ndarray:
    out = tape.empty((*query.shape[:3], key.shape[2]), query.dtype)
    tape.in_parts(attention.products, out.size * key.shape[3])(query, key.swapaxes(2, 3), out)
    return out


def _mix_forward(weights: np.ndarray, value: np.ndarray) -> np.ndarray:
    # In memory the heads lie side by side, so merging them afterwards copies nothing.
    (batch, heads, length, _), width = weights.shape, value.shape[3]
    out = tape.empty((batch, length, heads, width), value.dtype).swapaxes(1, 2)
    tape.in_parts(attention.products, weights.size * width)(weights, value, out)
    return out


def _masked_softmax_forward(scores: np.ndarray, mask: np.ndarray) -> np.ndarray:
    out = tape.empty(scores.shape, scores.dtype)
    if out.size:
        tape.in_parts(attention.masked_softmax, 40 * out.size)(scores, mask, out)
    return out


def _logit_gradient(g: Any, out: Any) -> Any:
    return _softmax_slope(g, out, 3)


_scores = op(
    _scores_forward,
    lambda g, key: _mix(g, key),
    lambda g, query: _mix(_permute(g, _FLIP), query),
    native=True,
)
_mix: Rule = op(
    _mix_forward,
    lambda g, value: _scores(g, value),
    lambda g, weights: _mix(_permute(weights, _FLIP), g),
    name="attention",
    native=True,
)
_masked_softmax = op(_masked_softmax_forward, _logit_gradient, _logit_gradient, native=True)


def additive(mask: Tensor, like: Tensor, hides: bool) -> Tensor:
    """A mask as numbers to add to the scores. Of booleans, the value `hides` becomes −∞."""
    if mask.dtype is ops.bool:
        return like.new_zeros(()).masked_fill(mask if hides else ~mask, -math.inf)
    if not mask.dtype.is_floating_point:
        raise RuntimeError(f"a mask must be boolean or floating, not {mask.dtype}: use .bool()")
    return mask.to(like.dtype)


def causal_mask(queries: int, keys: int, dtype: Any) -> Tensor:
    """−∞ wherever a key comes after the query, and 0 elsewhere."""
    later = np.arange(keys) > np.arange(queries)[:, None]
    return wrap(np.where(later, -np.inf, 0)).to(dtype)


def attend(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, p: float, scale: float
) -> tuple[Tensor, Tensor]:
    """The output and the weights, for tensors of (batch, heads, positions, features)."""
    q, k, v = query._array, key._array, value._array
    if k.shape[:3] != v.shape[:3] or (*q.shape[:2], q.shape[3]) != (*k.shape[:2], k.shape[3]):
        raise RuntimeError(
            f"queries {q.shape}, keys {k.shape} and values {v.shape} "
            "do not fit together as (batch, heads, positions, features)"
        )
    if not q.dtype == k.dtype == v.dtype or q.dtype.kind != "f":
        raise RuntimeError(f"attention needs one float dtype, not {q.dtype}, {k.dtype}, {v.dtype}")
    scores = _scores(query * scale, key)
    if mask is None:
        weights = _softmax(scores, 3)
    else:
        shape = (1,) * (4 - mask.ndim) + mask._array.shape
        if any(size not in (1, full) for size, full in zip(shape, scores.shape, strict=True)):
            raise RuntimeError(f"a mask of shape {shape} does not fit scores {tuple(scores.shape)}")
        weights = _masked_softmax(scores, mask.expand(*shape[:3], k.shape[2]))
    weights = dropout(weights, p, True)
    return _mix(weights, value), weights


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """softmax(scale · query @ keyᵀ + mask) @ value. A boolean mask says which keys take part.

    Dropout applies whenever `dropout_p` is above 0. A query with no key to attend to gives zeros.
    """
    if min(query.ndim, key.ndim, value.ndim) < 2 + enable_gqa:
        raise RuntimeError(f"query, key and value need at least {2 + enable_gqa} dimensions")
    mask = None if attn_mask is None else additive(attn_mask, query, hides=False)
    if is_causal:
        causal = causal_mask(query.shape[-2], key.shape[-2], query.dtype)
        mask = causal if mask is None else mask + causal
    if enable_gqa:
        key, value = (x.repeat_interleave(query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    scale = max(query.shape[-1], 1) ** -0.5 if scale is None else scale
    tensors, batch = [query, key, value], query.shape[:-2]
    if len(batch) == 2 and batch == key.shape[:-2] == value.shape[:-2] and _fits(mask, 4):
        out = attend(query, key, value, mask, dropout_p, scale)[0]
        return out.contiguous() if query.is_contiguous() else out
    batch = ops.broadcast_shapes(*(x.shape[:-2] for x in tensors))
    query, key, value = (_one_head(x, batch) for x in tensors)
    if mask is not None and not _fits(mask, 2):
        mask = _one_head(mask, batch)
    out = attend(query, key, value, mask, dropout_p, scale)[0]
    return out.reshape(*batch, *out.shape[2:])


def _fits(mask: Tensor | None, ndim: int) -> bool:
    return mask is None or mask.ndim <= ndim


def _one_head(x: Tensor, batch: tuple[int, ...]) -> Tensor:
    return x.expand(*batch, *x.shape[-2:]).reshape(math.prod(batch), 1, *x.shape[-2:])
