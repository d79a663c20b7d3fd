"""`Tensor`. Most of its methods come from the `TensorMethods` class at the end of each op file."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tinyreg import linalg
from tinyreg.autograd import graph
from tinyreg.autograd.views import is_leaf
from tinyreg.ops.base import conversion, creation, dtypes, gradients, printing, queries, storage
from tinyreg.ops.elementwise import (
    arithmetic,
    choices,
    comparisons,
    pointwise,
    special,
    trigonometry,
)
from tinyreg.ops.index import gathering, indexing, slicing
from tinyreg.ops.inplace import edits, fills, methods
from tinyreg.ops.layers import softmax
from tinyreg.ops.matrix import contractions, products, sparse
from tinyreg.ops.random import tensors
from tinyreg.ops.reduce import extremes, norms, ordering, scans, statistics, sums
from tinyreg.ops.shape import arranging, diagonals, joining, shapes, views


def _reflected(function: Callable[[Any, Any], Tensor]) -> Callable[[Tensor, Any], Tensor]:
    return lambda self, other: function(other, self)


_OPERANDS: Any = (graph.Variable, int, float, np.ndarray, np.generic)


class Tensor(
    graph.Variable,
    arithmetic.TensorMethods,
    arranging.TensorMethods,
    choices.TensorMethods,
    comparisons.TensorMethods,
    contractions.TensorMethods,
    conversion.TensorMethods,
    creation.TensorMethods,
    diagonals.TensorMethods,
    edits.TensorMethods,
    extremes.TensorMethods,
    fills.TensorMethods,
    gathering.TensorMethods,
    gradients.TensorMethods,
    indexing.TensorMethods,
    joining.TensorMethods,
    linalg._TensorMethods,
    methods.TensorMethods,
    norms.TensorMethods,
    ordering.TensorMethods,
    pointwise.TensorMethods,
    printing.TensorMethods,
    products.TensorMethods,
    queries.TensorMethods,
    scans.TensorMethods,
    slicing.TensorMethods,
    softmax.TensorMethods,
    sparse.TensorMethods,
    special.TensorMethods,
    statistics.TensorMethods,
    storage.TensorMethods,
    sums.TensorMethods,
    tensors.TensorMethods,
    trigonometry.TensorMethods,
    views.TensorMethods,
):
    """An array that can remember how it was computed.

    `Tensor(2, 3)` and `Tensor([1, 2])` have the default dtype. `tensor` keeps that of its data.
    """

    __slots__ = ()
    __hash__ = object.__hash__
    __array_priority__ = 1000  # so that `array * tensor` comes here

    device = dtypes.CPU
    is_cpu = True
    is_cuda = is_mps = is_xpu = False

    def __new__(cls, *args: Any, device: dtypes.Device = None) -> Tensor:
        if len(args) == 1 and isinstance(args[0], Tensor):
            made = args[0].view_as(args[0])
        else:
            made = conversion.construct(dtypes.get_default_dtype(), args, device)
        made.__class__ = cls
        return made

    @property
    def shape(self) -> shapes.Size:
        """The size of each dimension."""
        return shapes.Size(self._array.shape)

    @property
    def dtype(self) -> dtypes.dtype:
        """The type of the elements."""
        return dtypes.BY_NUMPY[self._array.dtype]

    def size(self, dim: builtins.int | None = None) -> Any:
        """The shape, or the size of one dimension."""
        try:
            return shapes.Size(self._array.shape) if dim is None else self._array.shape[dim]
        except IndexError:
            raise IndexError(f"shape {self._array.shape} has no dimension {dim}") from None

    def stride(self, dim: builtins.int | None = None) -> Any:
        """How many elements apart neighbours lie in memory, in each dimension or in one."""
        strides = tuple(step // self._array.itemsize for step in self._array.strides)
        return strides if dim is None else strides[dim]

    def dim(self) -> builtins.int:
        """The number of dimensions."""
        return self._array.ndim

    def element_size(self) -> builtins.int:
        """The number of bytes in each element."""
        return self._array.itemsize

    def data_ptr(self) -> builtins.int:
        """The address of the first element."""
        return self._array.ctypes.data

    def get_device(self) -> builtins.int:
        """−1, which stands for the CPU."""
        return -1

    def is_contiguous(self) -> builtins.bool:
        """Whether the elements lie in memory in order and without gaps."""
        return self._array.flags.c_contiguous

    def where(self, condition: Tensor, other: dtypes.Operand) -> Tensor:
        """This tensor where the condition holds, and `other` elsewhere."""
        return choices.where(condition, self, other)

    def __len__(self) -> builtins.int:
        return len(self._array)

    def __iter__(self) -> Iterator[Tensor]:
        if not self._array.ndim:
            raise TypeError("cannot iterate over a 0-d tensor: use item()")
        return iter(self.unbind())

    def __reversed__(self) -> Iterator[Tensor]:
        return reversed(self.unbind())

    def __contains__(self, value: dtypes.Operand) -> builtins.bool:
        return bool(self.eq(value).any())

    def __bool__(self) -> builtins.bool:
        return bool(self.item())

    def __int__(self) -> builtins.int:
        return int(self.item())

    def __float__(self) -> builtins.float:
        return float(self.item())

    def __format__(self, spec: str) -> str:
        return object.__format__(self, spec) if self._array.ndim else format(self.item(), spec)

    def __eq__(self, other: Any) -> Tensor:  # type: ignore[override]
        return comparisons.eq(self, other) if isinstance(other, _OPERANDS) else NotImplemented

    def __ne__(self, other: Any) -> Tensor:  # type: ignore[override]
        return comparisons.ne(self, other) if isinstance(other, _OPERANDS) else NotImplemented

    def __pos__(self) -> Tensor:
        return self

    ndim = property(dim)
    itemsize = property(element_size)
    nbytes = property(lambda self: self._array.nbytes, doc="The number of bytes in all elements.")
    ndimension = dim
    mT = property(
        lambda self: self.transpose(-2, -1), doc="A view with the last two dimensions swapped."
    )
    __rsub__ = _reflected(arithmetic.sub)
    __rtruediv__ = _reflected(arithmetic.div)
    __rfloordiv__ = _reflected(arithmetic.floor_divide)
    __rmod__ = _reflected(arithmetic.remainder)
    __rpow__ = _reflected(arithmetic.pow)
    __rmatmul__ = _reflected(products.matmul)

    is_leaf = property(is_leaf)

    _cast = dtypes.cast


graph.set_tensor_type(Tensor)
