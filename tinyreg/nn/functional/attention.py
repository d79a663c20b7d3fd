"""Scaled dot-product attention."""

import math
from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._arguments import checks_flags
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import broadcasts_to, wrap
from tinyreg.autograd.op import op
from tinyreg.kernels.layers import attention
from tinyreg.nn.functional.dropouts import dropout
from tinyreg.ops.base.dtypes import cast, require_tensor
from tinyreg.ops.elementwise.choices import _where
from tinyreg.ops.layers.softmax import _softmax_slope
from tinyreg.ops.matrix.products import CONTIGUOUS, _bmm, arrangement, in_four
from tinyreg.ops.shape.shapes import broadcast_shapes, remembered
from tinyreg.ops.shape.views import _expand, _reshape

__all__ = ["scaled_dot_product_attention"]


def _masked_softmax_forward(
    scores: np.ndarray, mask: np.ndarray | None, causal: bool
) -> np.ndarray:
    out, keys = tape.empty(scores.shape, scores.dtype), scores.shape[-1]
    if out.size:
        mask = np.zeros((1, 1, 1, keys), scores.dtype) if mask is None else in_four(mask)
        mask = mask if mask.shape[3] == keys else _expand(mask, (*mask.shape[:3], keys))
        run = tape.in_parts(attention.masked_softmax, 40 * out.size)
        run(in_four(scores), mask, causal, in_four(out))
    return out


def _logit_gradient(g: Any, out: Any) -> Any:
    return _softmax_slope(g, out, out.ndim - 1)


_masked_softmax = op(_masked_softmax_forward, _logit_gradient, _logit_gradient, native=True)


def additive(mask: Tensor, like: Tensor, hides: bool) -> Tensor:
    """A mask as numbers to add to the scores. Of booleans, the value `hides` becomes −∞."""
    given, kind = require_tensor(mask)._array, like._array.dtype
    if given.dtype.kind == "b":
        shown, hidden = np.zeros((), kind), -math.inf
        return wrap(_where(given, hidden, shown) if hides else _where(given, shown, hidden))
    if given.dtype.kind != "f":
        raise RuntimeError(f"a mask must be boolean or floating, not {mask.dtype}: use .bool()")
    return cast(mask, kind)


@remembered
def _check_shapes(query: Any, key: Any, value: Any, mask: Any) -> None:
    batches_fit = broadcasts_to(key[:-2], query[:-2]) and broadcasts_to(value[:-2], query[:-2])
    if not batches_fit or key[-2] != value[-2] or query[-1] != key[-1]:
        raise RuntimeError(
            f"queries {query}, keys {key} and values {value} "
            "do not fit together as (batch, heads, positions, features)"
        )
    if not broadcasts_to(mask, scores := (*query[:-1], key[-2])):
        raise RuntimeError(f"a mask of shape {mask} does not fit scores {scores}")


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    p: float,
    scale: float,
    causal: bool = False,
) -> tuple[Tensor, Tensor]:
    """The output and the weights, for tensors of (batch, heads, positions, features).

    The first two dimensions may be absent, and the other tensors broadcast to the query's.
    """
    q, k, v = query._array, key._array, value._array
    _check_shapes(q.shape, k.shape, v.shape, () if mask is None else mask._array.shape)
    if not q.dtype == k.dtype == v.dtype or q.dtype.kind != "f":
        raise RuntimeError(f"attention needs one float dtype, not {q.dtype}, {k.dtype}, {v.dtype}")
    scores = _bmm(query * scale, key.mT, CONTIGUOUS)
    weights = dropout(_masked_softmax(scores, mask, causal), p, True)
    # Heads that were cut from one array lie side by side again, so merging them copies nothing.
    return _bmm(weights, value, (False, arrangement(v)[1])), weights


@checks_flags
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
    q, k, v = (require_tensor(x)._array.shape for x in (query, key, value))
    if min(len(q), len(k), len(v)) < 2 + enable_gqa:
        raise RuntimeError(f"query, key and value need at least {2 + enable_gqa} dimensions")
    mask = None if attn_mask is None else additive(attn_mask, query, hides=False)
    if enable_gqa:
        key, value = (x.repeat_interleave(q[-3] // x.size(-3), -3) for x in (key, value))
    settings = dropout_p, max(q[-1], 1) ** -0.5 if scale is None else scale, bool(is_causal)
    batch = tuple(broadcast_shapes(q[:-2], key._array.shape[:-2], value._array.shape[:-2]))
    if len(batch) > 2:
        mask = mask if mask is None or mask.ndim <= 2 else _flat_batch(mask, batch)
        query, key, value = (_flat_batch(x, batch) for x in (query, key, value))
        return _reshape(attend(query, key, value, mask, *settings)[0], (*batch, q[-2], v[-1]))
    full = query if q[:-2] == batch else _expand(query, batch + q[-2:])
    out = attend(full, key, value, mask, *settings)[0]
    return out.contiguous() if query._array.flags.c_contiguous else out


def _flat_batch(x: Tensor, batch: tuple[int, ...]) -> Tensor:
    matrix = x._array.shape[-2:]
    return _reshape(_expand(x, batch + matrix), (math.prod(batch), *matrix))
