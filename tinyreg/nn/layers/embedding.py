"""Tables of learned vectors."""

from typing import Any, Self

from tinyreg._arguments import checks_flags
from tinyreg._tensor import Tensor
from tinyreg.nn import functional as F
from tinyreg.nn import init
from tinyreg.nn.functional.embeddings import padding_row
from tinyreg.nn.module import Module
from tinyreg.nn.parameter import Parameter, blank_parameter

__all__ = ["Embedding", "EmbeddingBag"]


class Table(Module):
    """A layer whose input is indices into the rows of its weight."""

    _shown = "num_embeddings embedding_dim"

    def __init__(
        self, shape: tuple[int, int], padding_idx: int | None, given: Tensor | None, **factory: Any
    ) -> None:
        super().__init__()
        self.num_embeddings, self.embedding_dim = shape
        self.padding_idx = padding_row(padding_idx, shape[0])
        if given is None:
            self.weight = blank_parameter(*shape, **factory)
            self.reset_parameters()
        elif given.shape == shape:
            self.weight = Parameter(given, requires_grad=given.dtype.is_floating_point)
        else:
            raise AssertionError(f"the weight has shape {tuple(given.shape)}, not {shape}")

    def reset_parameters(self) -> None:
        """Draw the rows from a standard normal, and zero the padding row."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            init.zeros_(self.weight[self.padding_idx])

    @classmethod
    @checks_flags
    def from_pretrained(
        cls, embeddings: Tensor, freeze: bool = True, *args: Any, **kwargs: Any
    ) -> Self:
        """A layer on the memory of a matrix. The constructor's options may follow."""
        if embeddings.ndim != 2:
            raise AssertionError(f"embeddings must be a matrix, not {tuple(embeddings.shape)}")
        layer = cls(*embeddings.shape, *args, _weight=embeddings, **kwargs)
        layer.weight.requires_grad_(not freeze)
        return layer


class Embedding(Table):
    """A vector for each index: see `functional.embedding`."""

    @checks_flags
    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        shape = (num_embeddings, embedding_dim)
        super().__init__(shape, padding_idx, _weight, device=device, dtype=dtype)
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        if _freeze:
            self.weight.requires_grad_(False)

    def forward(self, input: Tensor) -> Tensor:
        options = (self.max_norm, self.norm_type, self.scale_grad_by_freq, self.sparse)
        return F.embedding(input, self.weight, self.padding_idx, *options)


class EmbeddingBag(Table):
    """A pooled vector for each bag of indices: see `functional.embedding_bag`."""

    _shown = "num_embeddings embedding_dim mode="

    @checks_flags
    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        shape = (num_embeddings, embedding_dim)
        super().__init__(shape, padding_idx, _weight, device=device, dtype=dtype)
        self.max_norm, self.norm_type, self.mode = max_norm, norm_type, mode
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        self.include_last_offset = include_last_offset

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        options = (self.max_norm, self.norm_type, self.scale_grad_by_freq, self.mode, self.sparse)
        bags = (per_sample_weights, self.include_last_offset, self.padding_idx)
        return F.embedding_bag(input, self.weight, offsets, *options, *bags)
