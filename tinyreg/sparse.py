"""Sparse matrices and their products, under PyTorch's path."""

from collections.abc import Sequence

from tinyreg import _absent
from tinyreg._tensor import Tensor
from tinyreg.ops.base import dtypes
from tinyreg.ops.matrix.products import addmm, mm
from tinyreg.ops.matrix.sparse import SparseTensor, sparse_coo_tensor

__all__ = ["DoubleTensor", "FloatTensor", "SparseTensor", "addmm", "mm", "sum"]


def FloatTensor(indices: Tensor, values: Tensor, size: Sequence[int] | None = None) -> SparseTensor:
    """The older spelling of `sparse_coo_tensor`, in float32."""
    return sparse_coo_tensor(indices, values, size, dtype=dtypes.float32)


def DoubleTensor(
    indices: Tensor, values: Tensor, size: Sequence[int] | None = None
) -> SparseTensor:
    """The older spelling of `sparse_coo_tensor`, in float64."""
    return sparse_coo_tensor(indices, values, size, dtype=dtypes.float64)


def sum(input: SparseTensor, dim: int | Sequence[int] | None = None) -> Tensor:
    """The sum of all entries, or a dense vector of the sums along one dimension."""
    return input.sum(dim)


_absent.explain(__name__)
