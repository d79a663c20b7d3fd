"""Attention with several heads."""

from collections.abc import Iterable
from typing import Any

from tinyreg._arguments import checks_flags, require_range
from tinyreg._tensor import Tensor
from tinyreg.nn import functional as F
from tinyreg.nn import init
from tinyreg.nn.functional.attention import additive, attend
from tinyreg.nn.layers.linear import Linear
from tinyreg.nn.module import Module
from tinyreg.nn.parameter import blank_parameter
from tinyreg.ops import public as ops
from tinyreg.ops.shape.views import _permute, _reshape

__all__ = ["MultiheadAttention"]


class MultiheadAttention(Module):
    """Projects queries, keys and values, attends in each head, and projects the result.

    It returns the output and the attention weights. True in a mask hides a key.
    """

    _worth_replaying = True

    _shown = None

    @checks_flags
    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        require_range(embed_dim, "embed_dim", above=0)
        require_range(num_heads, "num_heads", above=0)
        if embed_dim % num_heads:
            raise AssertionError(
                f"embed_dim={embed_dim} must be divisible by num_heads={num_heads}"
            )
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first

        def blank(wanted: bool, *shape: int) -> Any:
            return blank_parameter(*shape, device=device, dtype=dtype) if wanted else None

        joined = self.kdim == self.vdim == embed_dim
        self.in_proj_weight = blank(joined, 3 * embed_dim, embed_dim)
        self.q_proj_weight = blank(not joined, embed_dim, embed_dim)
        self.k_proj_weight = blank(not joined, embed_dim, self.kdim)
        self.v_proj_weight = blank(not joined, embed_dim, self.vdim)
        self.in_proj_bias = blank(bias, 3 * embed_dim)
        self.bias_k, self.bias_v = (blank(add_bias_kv, 1, 1, embed_dim) for _ in "kv")
        self.out_proj = Linear(embed_dim, embed_dim, bias, device=device, dtype=dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for name, parameter in self.named_parameters():
            if name.endswith("proj_weight"):
                init.xavier_uniform_(parameter)
            elif name.startswith("bias"):
                init.xavier_normal_(parameter)
            elif name.endswith("bias"):
                init.zeros_(parameter)

    @checks_flags
    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Any]:
        if not query.ndim == key.ndim == value.ndim or query.ndim not in (2, 3):
            shapes = [tuple(x.shape) for x in (query, key, value)]
            raise AssertionError(f"query, key and value must all be 2-d or all 3-d, not {shapes}")
        if is_causal and attn_mask is None:
            raise RuntimeError(
                "is_causal only describes attn_mask: "
                "pass nn.Transformer.generate_square_subsequent_mask(length) as well"
            )
        q, k, v = map(self._split, self._projected(query, key, value))
        if not len(q) == len(k) == len(v):
            raise RuntimeError(
                f"query, key and value have batches of {len(q)}, {len(k)} and {len(v)}, "
                f"with batch_first={self.batch_first}"
            )
        mask = self._mask(attn_mask, key_padding_mask, q, k.shape[2], query.ndim == 3)
        if self.bias_k is not None:
            k, v, mask = _with_key(k, v, mask, self._split(self.bias_k), self._split(self.bias_v))
        if self.add_zero_attn:
            k, v, mask = _with_key(k, v, mask, k.new_zeros(()), v.new_zeros(()))
        out, weights = attend(q, k, v, mask, self.dropout * self.training, self.head_dim**-0.5)
        out = _permute(out, (0, 2, 1, 3) if self.batch_first else (2, 0, 1, 3))
        out = _reshape(out, (*query._array.shape[:-1], self.embed_dim))
        # Called as a function, like the other projections, so that it triggers no layer's hooks.
        out = F.linear(out, self.out_proj.weight, self.out_proj.bias)
        if not need_weights:
            return out, None
        weights = weights.mean(1) if average_attn_weights else weights
        return out, weights if query.ndim == 3 else weights[0]

    def _projected(self, query: Tensor, key: Tensor, value: Tensor) -> Iterable[Tensor]:
        if query is key is value and self.in_proj_weight is not None:
            return F.linear(query, self.in_proj_weight, self.in_proj_bias).chunk(3, -1)
        separate = (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)
        weights = separate if self.in_proj_weight is None else self.in_proj_weight.chunk(3)
        biases = [None] * 3 if self.in_proj_bias is None else self.in_proj_bias.chunk(3)
        return map(F.linear, (query, key, value), weights, biases)

    def _split(self, x: Tensor) -> Tensor:
        """A view of (batch, heads, positions, features)."""
        *leading, _ = x._array.shape
        batch_first = self.batch_first or len(leading) == 1
        heads = _reshape(x, (1, *leading, self.num_heads, self.head_dim)[-4:])
        return _permute(heads, (0, 2, 1, 3) if batch_first else (1, 2, 0, 3))

    def _mask(self, pairs: Any, padding: Any, q: Tensor, keys: int, batched: bool) -> Any:
        batch, heads, length, _ = q._array.shape
        if pairs is not None:
            allowed = (length, keys), (batch * heads, length, keys)
            if pairs.shape not in allowed:
                raise RuntimeError(f"attn_mask has shape {tuple(pairs.shape)}, none of {allowed}")
            pairs = additive(pairs, q, hides=True)
            pairs = pairs.reshape(batch, heads, length, keys) if pairs.ndim == 3 else pairs
        if padding is None:
            return pairs
        if padding.shape != (shape := (batch, keys) if batched else (keys,)):
            raise AssertionError(f"key_padding_mask has shape {tuple(padding.shape)}, not {shape}")
        padding = additive(padding, q, hides=True).reshape(batch, 1, 1, keys)
        return padding if pairs is None else pairs + padding


def _with_key(k: Tensor, v: Tensor, mask: Any, key: Tensor, value: Tensor) -> tuple[Any, ...]:
    """Append a key and a value that every query may attend to."""
    shape = (*k.shape[:2], 1, k.shape[3])
    if mask is not None:
        mask = ops.cat([mask, mask.new_zeros(*mask.shape[:-1], 1)], -1)
    return ops.cat([k, key.expand(shape)], 2), ops.cat([v, value.expand(shape)], 2), mask
