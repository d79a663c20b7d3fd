"""In-place edits. Each computes its result apart, then takes the old value's place in the graph."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import Leaf, Variable, mark_edited, move, wrap
from tinyreg.autograd.modes import enable_grad, mode
from tinyreg.autograd.op import node_of, op
from tinyreg.kernels.compiler import Kernel
from tinyreg.kernels.pointwise import add_scaled, clamp_in_place
from tinyreg.ops.access import set_data
from tinyreg.ops.choices import clamp, plain_bounds
from tinyreg.ops.dtypes import Operand, can_hold, operand
from tinyreg.ops.pointwise import _where_positive, relu, zero_slope
from tinyreg.ops.shapes import Ints, sizes

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

P = ParamSpec("P")


def _outside(g: Any, take: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    """A gradient with zeros where a view lies."""
    gate = np.ones(g.shape, np.int8)
    take(gate, *args)[...] = 0
    return _where_positive(g, wrap(gate) if isinstance(g, Variable) else gate)


# Both return memory that is already written: they only tell the graph where its values came from.
_overwritten = op(lambda old, new: old, zero_slope, lambda g: g, name="copy", native=True)
_patched = op(
    lambda parent, part, take, args: parent,
    _outside,
    lambda g, take, args: take(g, *args),
    name="copy_slices",
    native=True,
)


def copy_(self: Tensor, src: Any, non_blocking: bool = False) -> Tensor:
    """Overwrite the elements with those of `src`, broadcast and converted."""
    return overwrite(self, operand(src), False)


def overwrite(self: Tensor, source: Any, derived: bool = True) -> Tensor:
    """`derived`: the source is a temporary of the same shape, computed from the old values.

    Its gradient then reaches those anyway, so it can hand over its own place in the graph.
    """
    values = source._array if isinstance(source, Variable) else source
    tracked = self._array.dtype.kind == "f" and _tracked(self, source)
    chain = [self]
    while tracked and chain[-1]._view is not None:
        chain.append(chain[-1]._view.parent)
    if tracked and type(chain[-1]._node) is Leaf:
        raise _leaf_error()
    if not self._array.flags.writeable:
        raise RuntimeError("cannot write to read-only or expanded memory: clone() it first")
    try:
        tape.assign(self._array, values)
    except ValueError:
        raise RuntimeError(
            f"cannot write shape {np.shape(values)} into shape {self._array.shape}"
        ) from None
    if tracked:
        direct = derived and node_of(source) and values.dtype is self._array.dtype
        part = source if direct else _overwritten(self, source)
        for tensor in chain[:-1]:
            view = tensor._view  # the parent's node must not hold it, or they would form a cycle
            part = _patched(view.parent, part, view.take, view.args)
        move(chain[-1], part._node)  # the views follow when they are next used
    mark_edited(self)
    return self


def fill_(self: Tensor, value: Operand) -> Tensor:
    """Set every element to `value`."""
    if isinstance(value, Variable) and value._array.ndim:
        raise RuntimeError(f"fill_ takes a single value, not shape {value.shape}: use copy_")
    return copy_(self, value)


def zero_(self: Tensor) -> Tensor:
    """Set every element to 0."""
    return overwrite(self, 0, False)


def in_place(
    function: Callable[Concatenate[Tensor, P], Tensor], reads_input: bool = True
) -> Callable[Concatenate[Tensor, P], Tensor]:
    """The in-place form of a function. `reads_input`: its gradient needs the overwritten values."""

    def edit(self: Tensor, /, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        old = self
        if reads_input and _tracked(self, *args, *kwargs.values()):
            old = self.clone()
            args = tuple(old if x is self else x for x in args)  # type: ignore[assignment]
        result = function(old, *args, **kwargs)
        if not can_hold(self._array.dtype, result._array.dtype):
            raise RuntimeError(
                f"a result of {result.dtype} cannot be stored in a tensor of {self.dtype}"
            )
        if result._array.shape != self._array.shape:
            raise RuntimeError(
                f"a result of {result.shape} cannot be stored in a tensor of {self.shape}"
            )
        return overwrite(self, result)

    return _named_after(function, edit)


def updating(
    function: Callable[..., Tensor], ufunc: np.ufunc, sign: int = 0
) -> Callable[..., Tensor]:
    """`in_place` for arithmetic. Outside a graph, as in optimizers, it needs no copy.

    `sign` is that of `alpha`, for a function that takes it.
    """
    general = in_place(function, reads_input=not sign)

    def edit(self: Tensor, other: Operand, **options: Any) -> Tensor:
        array = self._array
        values: Any = other._array if isinstance(other, Variable) else other
        alike = values is not other and values.dtype is array.dtype and values.shape == array.shape
        if options:
            alpha: Any = options.get("alpha") if sign and len(options) == 1 else None
            apart = alike and not np.may_share_memory(array, values)
            if apart and type(alpha) in (float, int) and _suits_kernel(self, other):
                return _edited(self, add_scaled, tape.reshape(values, (-1,)), float(sign * alpha))
            return general(self, other, **options)
        fits = (alike or type(other) in (float, int)) and array.dtype.kind == "f"
        if not (fits and array.flags.writeable) or tape.recorders or _tracked(self, other):
            return general(self, other)
        tape.apply(ufunc, array, values, array)
        mark_edited(self)
        return self

    return _named_after(function, edit)


def _suits_kernel(self: Tensor, other: Any = None) -> bool:
    return self._array.dtype.char in "fd" and self._array.flags.carray and not _tracked(self, other)


def _edited(self: Tensor, kernel: Kernel, *args: Any) -> Tensor:
    tape.run(kernel, *args, self._array.ravel())
    mark_edited(self)
    return self


def _tracked(*values: Any) -> bool:
    """Whether an operation on these would join the graph."""
    if mode.enabled:
        for value in values:
            if isinstance(value, Variable) and node_of(value) is not None:
                return True
    return False


def reshaping(
    function: Callable[Concatenate[Tensor, P], Tensor],
) -> Callable[Concatenate[Tensor, P], Tensor]:
    """The in-place form of a view: the tensor becomes that view of its former self."""

    def edit(self: Tensor, /, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        former = wrap(self._array, node_of(self), self._version)
        former._view = self._view
        if type(self._node) is Leaf:
            if mode.enabled:
                raise _leaf_error()
            set_data(self, function(former, *args, **kwargs))
        else:
            with enable_grad():
                view = function(former, *args, **kwargs)
            self._array, self._view = view._array, view._view
            if view._node is not None:
                move(self, view._node)
        return self

    return _named_after(function, edit)


def _named_after(function: Callable[..., Any], edit: Any) -> Any:
    edit.__name__ = f"{function.__name__}_"
    edit.__doc__ = f"`{function.__name__}`, in place."
    return edit


def _leaf_error() -> RuntimeError:
    return RuntimeError(
        "a leaf tensor that requires grad, or a view of one, is being edited in place: "
        "do that inside `with no_grad():`"
    )


_clamp_, _relu_ = in_place(clamp), in_place(relu, reads_input=False)


def clamp_(self: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """`clamp`, in place."""
    bounds = _suits_kernel(self) and plain_bounds(min, max)
    return _edited(self, clamp_in_place, *bounds) if bounds else _clamp_(self, min, max)


def relu_(self: Tensor) -> Tensor:
    """`relu`, in place."""
    return _edited(self, clamp_in_place, 0.0, math.inf) if _suits_kernel(self) else _relu_(self)


def addcmul_(self: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Operand = 1) -> Tensor:
    """`addcmul`, in place."""
    return self.add_(tensor1 * tensor2, alpha=value)


def addcdiv_(self: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Operand = 1) -> Tensor:
    """`addcdiv`, in place."""
    return self.add_(tensor1 / tensor2, alpha=value)


def lerp_(self: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """`lerp`, in place."""
    return self.add_(end - self, alpha=weight)


def resize_(self: Tensor, *size: Ints) -> Tensor:
    """Change the shape, and keep as many of the elements as fit, in order. New ones are 0."""
    if node_of(self) is not None:
        raise RuntimeError("cannot resize a tensor that requires grad: use reshape()")
    shape, flat = sizes(size), self.flatten()
    if (missing := math.prod(shape) - len(flat)) > 0:
        flat = self.new_zeros(len(flat) + missing)
        flat[:-missing] = self.flatten()
    set_data(self, flat[: math.prod(shape)].reshape(shape))
    return self


def resize_as_(self: Tensor, other: Tensor) -> Tensor:
    """`resize_` to another tensor's shape."""
    return resize_(self, other.shape)
