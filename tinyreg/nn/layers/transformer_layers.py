"""The layers that a Transformer stacks."""

from collections.abc import Callable
from typing import Any

from tinyreg._arguments import checks_flags
from tinyreg._tensor import Tensor
from tinyreg.nn import functional as F
from tinyreg.nn.layers.attention import MultiheadAttention
from tinyreg.nn.layers.dropout import Dropout
from tinyreg.nn.layers.linear import Linear
from tinyreg.nn.layers.normalization import LayerNorm
from tinyreg.nn.module import Module

__all__ = ["TransformerDecoderLayer", "TransformerEncoderLayer"]

Mask = Tensor | None
Activation = str | Callable[[Tensor], Tensor]


class _Layer(Module):
    """Residual branches: one for each attention, and then a feed-forward network."""

    _worth_replaying = True

    _shown = None
    _attentions: tuple[str, ...]

    @checks_flags
    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if isinstance(activation, str) and activation not in ("relu", "gelu"):
            raise RuntimeError(
                f"activation must be 'relu', 'gelu' or a function, not {activation!r}"
            )
        shared: dict[str, Any] = {"bias": bias, "device": device, "dtype": dtype}
        for name in self._attentions:
            heads = MultiheadAttention(d_model, nhead, dropout, batch_first=batch_first, **shared)
            self.add_module(name, heads)
        self.linear1 = Linear(d_model, dim_feedforward, **shared)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, **shared)
        branches = range(1, len(self._attentions) + 2)
        for number in branches:
            self.add_module(f"norm{number}", LayerNorm(d_model, layer_norm_eps, **shared))
        for number in branches:
            self.add_module(f"dropout{number}", Dropout(dropout))
        self.activation = getattr(F, activation) if isinstance(activation, str) else activation
        self.norm_first = norm_first

    def _residual(self, x: Tensor, norm: Module, branch: Any, *args: Any) -> Tensor:
        return x + branch(norm(x), *args) if self.norm_first else norm(x + branch(x, *args))

    # Users' subclasses call and override the branches by PyTorch's names for them.
    def _sa_block(
        self, x: Tensor, attn_mask: Mask, key_padding_mask: Mask, is_causal: bool = False
    ) -> Tensor:
        masks = (attn_mask, key_padding_mask, is_causal)
        return self.dropout1(_attended(self.self_attn, x, x, *masks))

    def _ff_block(self, x: Tensor) -> Tensor:
        last = getattr(self, f"dropout{len(self._attentions) + 1}")
        return last(self.linear2(self.dropout(self.activation(self.linear1(x)))))


def _attended(
    heads: Module, x: Tensor, seen: Tensor, mask: Mask, pad: Mask, causal: bool
) -> Tensor:
    masks = {"attn_mask": mask, "key_padding_mask": pad, "is_causal": causal}
    return heads(x, seen, seen, need_weights=False, **masks)[0]


class TransformerEncoderLayer(_Layer):
    """Self-attention and a feed-forward network, each with a residual connection and a norm."""

    _attentions = ("self_attn",)

    def forward(
        self,
        src: Tensor,
        src_mask: Mask = None,
        src_key_padding_mask: Mask = None,
        is_causal: bool = False,
    ) -> Tensor:
        masks = (src_mask, src_key_padding_mask, is_causal)
        x = self._residual(src, self.norm1, self._sa_block, *masks)
        return self._residual(x, self.norm2, self._ff_block)


class TransformerDecoderLayer(_Layer):
    """An encoder layer that also attends to an encoder's output, its `memory`."""

    _attentions = ("self_attn", "multihead_attn")

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        own = (tgt_mask, tgt_key_padding_mask, tgt_is_causal)
        other = (memory_mask, memory_key_padding_mask, memory_is_causal)
        x = self._residual(tgt, self.norm1, self._sa_block, *own)
        x = self._residual(x, self.norm2, self._mha_block, memory, *other)
        return self._residual(x, self.norm3, self._ff_block)

    def _mha_block(
        self,
        x: Tensor,
        mem: Tensor,
        attn_mask: Mask,
        key_padding_mask: Mask,
        is_causal: bool = False,
    ) -> Tensor:
        masks = (attn_mask, key_padding_mask, is_causal)
        return self.dropout2(_attended(self.multihead_attn, x, mem, *masks))
