"""Sparse matrices, and their products with dense ones."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from tinyreg import tape
from tinyreg._arguments import checks_flags, flag
from tinyreg.autograd.graph import wrap
from tinyreg.kernels.tensor.lookups import check_range
from tinyreg.ops.base import dtypes
from tinyreg.ops.base.creation import as_tensor
from tinyreg.ops.base.dtypes import (
    Device,
    cast,
    check_device,
    layout,
    require_tensor,
    sparse_coo,
    sparse_csr,
    strided,
)
from tinyreg.ops.index.rows import _ALL, _move
from tinyreg.ops.shape.joining import cat
from tinyreg.ops.shape.shapes import Ints, Size, axes_of

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = ["sparse_coo_tensor", "sparse_csr_tensor"]


def _lacks(name: str) -> str:
    return f"sparse tensors have no {name} in tinyreg: use their values, or call to_dense() first"


def _refusing(name: str) -> Any:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(_lacks(name))

    return refuse


def _in_place(operation: Callable[[Any, Any], Any]) -> Any:
    """An operator such as `*=`, whose result shows under every name of the matrix."""

    def edit(self: SparseTensor, other: Any) -> SparseTensor:
        result = operation(self, other)
        if type(result) is not SparseTensor or result.dtype is not self.dtype:
            raise TypeError(_lacks("in-place op that makes them dense or changes their dtype"))
        tape.prevent_replay("edits a sparse tensor in place")
        vars(self).update(vars(result))
        return self

    return edit


class SparseTensor:
    """A matrix as a list of entries: `_entries[i]` lies in row and column `_places[:, i]`.

    Entries in one place add up. Gradients flow to the tensor that the values came from. This is no
    subclass of `Tensor`, so that an op without a sparse form raises.
    """

    device = dtypes.CPU
    is_cuda = False
    ndim = 2
    __array_ufunc__ = None  # so that `array * matrix` comes here

    def __init__(
        self, places: Tensor, entries: Tensor, shape: Size, form: layout, coalesced: bool
    ) -> None:
        self._places, self._entries, self._coalesced = places, entries, coalesced
        self.shape, self.layout = shape, form

    dtype = property(lambda self: self._entries.dtype)
    requires_grad = property(lambda self: self._entries.requires_grad)
    is_sparse = property(lambda self: self.layout is sparse_coo)
    is_sparse_csr = property(lambda self: self.layout is sparse_csr)
    _version = property(lambda self: self._entries._version)

    def size(self, dim: builtins.int | None = None) -> Any:
        """The shape, or the size of one dimension."""
        return self.shape if dim is None else self.shape[dim]

    def dim(self) -> builtins.int:
        """Always 2."""
        return 2

    def numel(self) -> builtins.int:
        """The number of elements, zeros included."""
        return self.shape[0] * self.shape[1]

    def __len__(self) -> builtins.int:
        return self.shape[0]

    def _nnz(self) -> builtins.int:
        return len(self._entries)

    def _indices(self) -> Tensor:
        return self._places

    def _values(self) -> Tensor:
        return self._entries.detach()

    def indices(self) -> Tensor:
        """The rows and the columns of a coalesced matrix's entries, of shape (2, entries)."""
        self._require(sparse_coo, "indices")
        self.values()
        return self._places

    def values(self) -> Tensor:
        """The entries of a coalesced matrix. Unlike `_values()`, they pass gradients on."""
        if self.is_sparse and not self._coalesced:
            raise RuntimeError("this sparse tensor is uncoalesced: call coalesce() first")
        return self._entries

    def crow_indices(self) -> Tensor:
        """Where each row starts among the entries, and where the last one ends."""
        self._require(sparse_csr, "crow_indices")
        rows = np.arange(self.shape[0] + 1)
        return wrap(tape.call_python(np.searchsorted, self._places._array[0], rows))

    def col_indices(self) -> Tensor:
        """The column of each entry."""
        self._require(sparse_csr, "col_indices")
        return self._places[1]

    def _require(self, form: layout, name: str) -> None:
        if self.layout is not form:
            raise RuntimeError(f"{name}() needs the layout {form}, not {self.layout}")

    def is_coalesced(self) -> bool:
        """Whether the entries are known to be sorted, with at most one in each place."""
        return self._coalesced

    def coalesce(self) -> SparseTensor:
        """The same matrix with its entries sorted, and those in one place added up."""
        if self._coalesced:
            return self
        tape.prevent_replay("coalesces a sparse tensor")
        distinct, groups = np.unique(self._flat_places()._array, return_inverse=True)
        sums = self._entries.new_zeros(len(distinct)).index_add(0, wrap(groups), self._entries)
        places = wrap(np.stack(np.divmod(distinct, max(self.shape[1], 1))))
        return SparseTensor(places, sums, self.shape, self.layout, True)

    def _flat_places(self) -> Tensor:
        return self._places[0] * self.shape[1] + self._places[1]

    def to_dense(self) -> Tensor:
        """The matrix with all of its zeros."""
        zeros = self._entries.new_zeros(self.numel())
        return zeros.index_add(0, self._flat_places(), self._entries).view(self.shape)

    def to_sparse(self) -> SparseTensor:
        """The matrix in coordinate (COO) layout."""
        return SparseTensor(self._places, self._entries, self.shape, sparse_coo, self._coalesced)

    to_sparse_coo = to_sparse

    def to_sparse_csr(self) -> SparseTensor:
        """The matrix in compressed sparse row (CSR) layout."""
        merged = self.coalesce()
        return SparseTensor(merged._places, merged._entries, self.shape, sparse_csr, True)

    def t(self) -> SparseTensor:
        """A transposed copy, in coordinate layout."""
        shape = Size(self.shape[::-1])
        return SparseTensor(self._places.flip(0), self._entries.clone(), shape, sparse_coo, False)

    T = property(t)

    def transpose(self, dim0: builtins.int, dim1: builtins.int) -> SparseTensor:
        """The matrix with two dimensions swapped."""
        return self if range(2)[dim0] == range(2)[dim1] else self.t()

    def _with(self, entries: Tensor) -> SparseTensor:
        if entries is self._entries:
            return self
        return SparseTensor(self._places, entries, self.shape, self.layout, self._coalesced)

    def _refilled(self, places: Tensor, entries: Tensor) -> SparseTensor:
        """A matrix of this shape, dtype and layout, on copies of other indices and values."""
        copies = (require_tensor(part).detach().clone() for part in (places, entries))
        made = sparse_coo_tensor(next(copies), next(copies), self.shape, dtype=self.dtype)
        if self.is_sparse_csr:
            return made.to_sparse_csr()
        return made.coalesce() if self._coalesced else made

    def to(self, *args: Any, **kwargs: Any) -> SparseTensor:
        """Convert the values. The arguments are `Tensor.to`'s."""
        return self._with(self._entries.to(*args, **kwargs))

    def type(self, dtype: Any) -> SparseTensor:
        """Convert the values. The argument is `Tensor.type`'s."""
        return self._with(self._entries.type(dtype))

    def type_as(self, other: Tensor) -> SparseTensor:
        """Convert to another tensor's dtype."""
        return self.to(other.dtype)

    def float(self) -> SparseTensor:
        """Convert to float32."""
        return self.to(dtypes.float32)

    def double(self) -> SparseTensor:
        """Convert to float64."""
        return self.to(dtypes.float64)

    def long(self) -> SparseTensor:
        """Convert to int64."""
        return self.to(dtypes.int64)

    def cpu(self) -> SparseTensor:
        """This matrix, which is on the CPU already."""
        return self

    def detach(self) -> SparseTensor:
        """The same matrix outside the graph."""
        return self._with(self._entries.detach())

    data = property(detach)

    def requires_grad_(self, requires_grad: bool = True) -> SparseTensor:
        """Leave the graph if False. Only the values can join it."""
        if flag(requires_grad, "requires_grad"):
            _require_graph(self._entries)
        else:
            self._entries = self._entries.detach()
        return self

    def clone(self) -> SparseTensor:
        """A copy."""
        parts = self._places.clone(), self._entries.clone()
        return SparseTensor(*parts, self.shape, self.layout, self._coalesced)

    def matmul(self, other: Tensor) -> Tensor:
        """The product with a dense matrix or vector."""
        return sparse_product(self, other)

    mm = __matmul__ = matmul

    def __mul__(self, factor: Any) -> SparseTensor:
        return self._with(self._entries * _scalar(factor))

    __rmul__ = __mul__

    def __truediv__(self, divisor: Any) -> SparseTensor:
        return self._with(self._entries / _scalar(divisor))

    def __add__(self, other: Any) -> Any:
        """The sum with a matrix of the same shape. It is dense if that matrix is."""
        if getattr(other, "shape", None) != self.shape:
            raise TypeError(_lacks("+ or - except with a matrix of the same shape"))
        if type(other) is not SparseTensor:
            return other + self.to_dense()
        places, entries = (
            cat([self._places, other._places], 1),
            cat([self._entries, other._entries]),
        )
        total = SparseTensor(places, entries, self.shape, sparse_coo, False).coalesce()
        return total.to_sparse_csr() if self.is_sparse_csr else total

    __radd__ = __add__

    def __neg__(self) -> SparseTensor:
        return self._with(-self._entries)

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    __iadd__, __isub__ = _in_place(__add__), _in_place(__sub__)
    __imul__, __itruediv__ = _in_place(__mul__), _in_place(__truediv__)

    def sum(self, dim: Ints | None = None) -> Tensor:
        """The sum of all entries, or a dense vector of the sums along one dimension."""
        if len(axes := axes_of(dim, 2)) == 2:
            return self._entries.sum()
        kept, entries = 1 - axes[0], self._entries
        zeros = entries.new_zeros(self.shape[kept], dtype=entries[:0].sum().dtype)
        return zeros.index_add(0, self._places[kept], entries.to(zeros.dtype))

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refusing("comparisons")
    __getitem__ = __setitem__ = _refusing("indexing")
    __array__ = _refusing("conversion to an array")
    __bool__ = _refusing("truth value")
    __hash__ = object.__hash__

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            # An op that has no sparse form fails when it asks for the array.
            raise AttributeError(_lacks("form of this op" if name == "_array" else name))

    def __repr__(self) -> str:
        return (
            f"tensor(indices={self._places},\n       values={self._entries},\n"
            f"       size={tuple(self.shape)}, nnz={self._nnz()}, layout={self.layout})"
        )


def _require_graph(entries: Tensor) -> None:
    if not entries.requires_grad:
        raise NotImplementedError("a sparse tensor has no grad: set requires_grad on its values")


def _scalar(value: Any) -> Any:
    if getattr(value, "ndim", 0):
        raise TypeError(_lacks("elementwise * or / except by one number"))
    return value


def has_sparse(left: Any, right: Any) -> bool:
    return type(left) is SparseTensor or type(right) is SparseTensor


def sparse_product(left: Any, right: Any) -> Tensor:
    """left @ right, where one is sparse and the other a dense matrix or vector."""
    if type(left) is type(right):
        raise TypeError(_lacks("product with another sparse tensor"))
    on_left = type(left) is SparseTensor
    matrix, dense = (left, require_tensor(right)) if on_left else (right, require_tensor(left))
    if dense.ndim not in (1, 2) or left.shape[-1] != right.shape[0]:
        raise RuntimeError(
            f"shapes {tuple(left.shape)} and {tuple(right.shape)} cannot be multiplied: "
            "a sparse matrix takes a dense matrix or vector of a matching size"
        )
    if matrix.dtype is not dense.dtype or dense.dtype in (dtypes.float16, dtypes.bool):
        raise RuntimeError(
            f"cannot multiply {left.dtype} by {right.dtype}: convert with .float() or .double()"
        )
    kept, summed = (0, 1) if on_left else (1, 0)
    table = dense.unsqueeze(1) if dense.ndim == 1 else dense if on_left else dense.t()
    places = matrix._places
    out = _move(table, matrix._entries, places[summed], places[kept], _ALL, matrix.shape[kept])
    return out.squeeze(1) if dense.ndim == 1 else out if on_left else out.t().contiguous()


def _as_indices(given: Any) -> Tensor:
    return cast(as_tensor(given), dtypes.int64.numpy).contiguous()


@checks_flags
def sparse_coo_tensor(
    indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    *,
    dtype: dtypes.dtype | None = None,
    device: Device = None,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
    is_coalesced: bool | None = None,
) -> SparseTensor:
    """A matrix with `values[i]` in row `indices[0][i]` and column `indices[1][i]`.

    The indices are checked, whatever `check_invariants` says.
    """
    check_device(device)
    places, entries = _as_indices(indices), as_tensor(values, dtype=dtype)
    if requires_grad:
        _require_graph(entries)
    size = None if size is None else tuple(size)
    if entries.ndim != 1 or places.shape != (2, len(entries)) or (size and len(size) != 2):
        raise RuntimeError(
            "tinyreg's sparse tensors are matrices, with indices of shape (2, n) and n values, "
            f"not {tuple(places.shape)} and {tuple(entries.shape)} for the size {size}"
        )
    if size is None:
        size = (places.amax(1) + 1).tolist() if len(entries) else (0, 0)
    shape = Size(map(operator.index, size))
    try:
        for line, end in zip(places._array, shape, strict=True):
            tape.run(check_range, line, end)
    except IndexError:
        raise RuntimeError(f"an index lies outside the size {tuple(shape)}") from None
    return SparseTensor(places, entries, shape, sparse_coo, bool(is_coalesced) or len(entries) < 2)


def _rows_of_entries(starts: np.ndarray, count: int) -> np.ndarray:
    lengths = np.diff(starts)
    if starts[0] != 0 or starts[-1] != count or (lengths < 0).any():
        raise RuntimeError(f"crow_indices must rise from 0 to the number of values, {count}")
    return np.repeat(np.arange(len(lengths)), lengths)


def sparse_csr_tensor(
    crow_indices: Any,
    col_indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    **options: Any,
) -> SparseTensor:
    """A matrix whose row i has the entries from `crow_indices[i]` up to `crow_indices[i + 1]`.

    The options are those of `sparse_coo_tensor`.
    """
    starts, columns = _as_indices(crow_indices), _as_indices(col_indices)
    size = None if size is None else tuple(size)
    if starts.ndim != 1 or columns.ndim != 1 or (size and size[0] != len(starts) - 1):
        raise RuntimeError("a CSR matrix needs flat indices, and one more crow index than rows")
    places = columns.repeat(2, 1)
    places[0] = wrap(tape.call_python(_rows_of_entries, starts._array, len(columns)))
    size = size or (len(starts) - 1, int(columns.max()) + 1 if len(columns) else 0)
    made = sparse_coo_tensor(places, values, size, **options)
    made.layout = sparse_csr
    return made


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    layout = strided
    is_sparse = is_sparse_csr = False

    def to_sparse(self: Any) -> SparseTensor:
        """The elements of a matrix that are not 0, in coordinate (COO) layout."""
        if self.ndim != 2:
            raise RuntimeError(f"tinyreg's sparse tensors are matrices, not {self.ndim}-d")
        places = self.nonzero().t().contiguous()
        return SparseTensor(places, self[places[0], places[1]], self.shape, sparse_coo, True)

    to_sparse_coo = to_sparse

    def to_sparse_csr(self) -> SparseTensor:
        """The same in compressed sparse row (CSR) layout."""
        return self.to_sparse().to_sparse_csr()

    def to_dense(self: Any) -> Tensor:
        """This tensor, which is dense already."""
        return self
