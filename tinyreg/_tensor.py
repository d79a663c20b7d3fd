"""`Tensor`, assembled from the op families."""

from __future__ import annotations

import builtins
from typing import Any

import numpy as np

from tinyreg.autograd import graph
from tinyreg.autograd.op import is_leaf
from tinyreg.ops import (
    access,
    arithmetic,
    dtypes,
    edits,
    indexing,
    pointwise,
    products,
    random,
    reductions,
    shapes,
)
from tinyreg.ops.edits import in_place


class Tensor(graph.Variable):
    """An array that can remember how it was computed."""

    __slots__ = ()
    __hash__ = object.__hash__
    __array_priority__ = 1000  # so that `array * tensor` comes here

    @property
    def shape(self) -> tuple[builtins.int, ...]:
        """The size of each dimension."""
        return self._array.shape

    @property
    def ndim(self) -> builtins.int:
        """The number of dimensions."""
        return self._array.ndim

    @property
    def dtype(self) -> dtypes.dtype:
        """The type of the elements."""
        return dtypes.BY_NUMPY[self._array.dtype]

    def __len__(self) -> builtins.int:
        return len(self._array)

    def __bool__(self) -> builtins.bool:
        return bool(self.item())

    def __repr__(self) -> str:
        return f"tensor({self._array})"

    def item(self) -> Any:
        """The only element, as a Python number."""
        return graph.read(self).item()

    def numpy(self) -> np.ndarray:
        """The same memory as a NumPy array."""
        if self.requires_grad:
            raise RuntimeError("this tensor requires grad: use tensor.detach().numpy()")
        return graph.read(self).view()

    _cast = dtypes.cast

    # The graph
    requires_grad = property(access.requires_grad, access.requires_grad_)  # type: ignore[arg-type]
    grad = property(access.get_grad, access.set_grad)
    data = property(access.get_data, access.set_data)
    grad_fn = property(access.grad_fn)
    is_leaf = property(is_leaf)
    backward = access.backward
    detach = access.detach
    detach_ = access.detach_
    register_hook = access.register_hook
    requires_grad_ = access.requires_grad_
    retain_grad = access.retain_grad

    # Arithmetic
    add = __add__ = __radd__ = arithmetic.add
    sub = __sub__ = arithmetic.sub
    mul = __mul__ = __rmul__ = arithmetic.mul
    div = __truediv__ = arithmetic.div
    add_ = __iadd__ = in_place(arithmetic.add, reads_input=False)
    sub_ = __isub__ = in_place(arithmetic.sub, reads_input=False)
    mul_ = __imul__ = in_place(arithmetic.mul)
    div_ = __itruediv__ = in_place(arithmetic.div)
    eq = __eq__ = arithmetic.eq  # type: ignore[assignment]
    ne = __ne__ = arithmetic.ne  # type: ignore[assignment]
    lt = __lt__ = arithmetic.lt
    le = __le__ = arithmetic.le
    gt = __gt__ = arithmetic.gt
    ge = __ge__ = arithmetic.ge

    def __rsub__(self, other: Any) -> Tensor:
        return arithmetic.sub(other, self)

    def __rtruediv__(self, other: Any) -> Tensor:
        return arithmetic.div(other, self)

    # Functions of each element
    abs = __abs__ = pointwise.abs
    clone = pointwise.clone
    exp = pointwise.exp
    log = pointwise.log
    neg = __neg__ = pointwise.neg
    pow = __pow__ = pointwise.pow
    relu = pointwise.relu
    relu_ = in_place(pointwise.relu, reads_input=False)
    sigmoid = pointwise.sigmoid
    sign = pointwise.sign
    sqrt = pointwise.sqrt
    tanh = pointwise.tanh

    # Shapes
    T = property(shapes.t)
    expand = shapes.expand
    flatten = shapes.flatten
    permute = shapes.permute
    reshape = shapes.reshape
    t = shapes.t
    transpose = shapes.transpose
    unsqueeze = shapes.unsqueeze

    # Indexing and edits
    __getitem__ = indexing.getitem
    __setitem__ = indexing.setitem
    copy_ = edits.copy_
    fill_ = edits.fill_
    zero_ = edits.zero_
    normal_ = random.normal_
    uniform_ = random.uniform_

    # Reductions and products
    mean = reductions.mean
    sum = reductions.sum
    matmul = __matmul__ = products.matmul


graph.set_tensor_type(Tensor)
