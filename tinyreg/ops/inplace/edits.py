"""In-place edits. Each writes into a tensor's memory, then gives it a new place in the graph."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, cast

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import Leaf, Variable, mark_edited, move, wrap
from tinyreg.autograd.modes import enable_grad, mode
from tinyreg.autograd.op import op
from tinyreg.autograd.views import node_of
from tinyreg.ops import Op
from tinyreg.ops.base.dtypes import Operand, can_hold, operand, storable
from tinyreg.ops.base.gradients import set_data
from tinyreg.ops.elementwise.pointwise import clone, zero_slope
from tinyreg.ops.shape.shapes import Ints, shape_of

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

P = ParamSpec("P")
Edit = TypeVar("Edit", bound=Callable[..., "Tensor"])  # keeps the docstring for editors


def _without_view(x: np.ndarray, take: Op, args: tuple[Any, ...]) -> np.ndarray:
    """A copy with zeros where a view lies."""
    out = tape.copy(x)
    tape.assign(take(out, *args), 0)
    return out


_outside: Op = op(_without_view, lambda g, take, args: _outside(g, take, args), native=True)

# These two ops compute nothing, as the edit has already written the values. They only make the node
# that sends the gradient to the old and the new values.
_overwritten = op(lambda old, new: old, zero_slope, lambda g: g, name="copy", native=True)
_patched = op(
    lambda parent, part, take, args: parent,
    lambda g, take, args: _outside(g, take, args),
    lambda g, take, args: take(g, *args),
    name="copy_slices",
    native=True,
)


def is_tracked(*values: Any) -> bool:
    """Whether an operation on these would join the graph."""
    if mode.enabled:
        for value in values:
            if isinstance(value, Variable) and node_of(value) is not None:
                return True
    return False


def overlap(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two arrays may share memory."""
    return a is b if a.base is None and b.base is None else np.may_share_memory(a, b)


def _begin(self: Tensor, source: Any) -> list[Tensor] | None:
    """Raise if the edit is forbidden. If it needs a node, return the tensor and those it views."""
    if not self._array.flags.writeable:
        raise RuntimeError("cannot write to read-only or expanded memory: clone() it first")
    if not is_tracked(self, source) or self._array.dtype.kind != "f":
        return None
    view_chain = [self]
    while view_chain[-1]._view is not None:
        view_chain.append(view_chain[-1]._view.parent)
    if type(view_chain[-1]._node) is Leaf:
        raise _leaf_error()
    return view_chain


def _relink(view_chain: list[Tensor], part: Any) -> None:
    """Give the owner of the edited memory a new node. Its views get theirs when next used."""
    for tensor in view_chain[:-1]:
        view = tensor._view  # the parent's node must not hold it, or they would form a cycle
        part = _patched(view.parent, part, view.take, view.args)
    move(view_chain[-1], part._node)


def edit_by(write: Op, self: Tensor, source: Any, *settings: Any) -> Tensor:
    """Edit a tensor by an op that writes into its first argument and returns it."""
    view_chain = _begin(self, source)
    result = write(self, storable(source, self._array.dtype), *settings)
    if view_chain:
        _relink(view_chain, result)
    mark_edited(self)
    return self


def overwrite(self: Tensor, source: Any, derived: bool = False) -> Tensor:
    """Write a tensor or a number over all elements.

    `derived`: the source is a temporary of the same shape, computed from the old values. Its
    gradient then reaches those anyway, so it can hand over its own place in the graph.
    """
    view_chain = _begin(self, source)
    values = source._array if isinstance(source, Variable) else storable(source, self._array.dtype)
    try:
        tape.assign(self._array, values)
    except ValueError:
        raise _shape_error(values.shape, self) from None
    if view_chain:
        is_view = len(view_chain) > 1
        direct = is_view or (derived and node_of(source) and values.dtype is self._array.dtype)
        _relink(view_chain, source if direct else _overwritten(self, source))
    mark_edited(self)
    return self


def discard_values(self: Tensor) -> np.ndarray:
    """A tensor's memory, for the caller to fill with values that have no gradient."""
    if view_chain := _begin(self, None):
        _relink(view_chain, _overwritten(self, 0))
    mark_edited(self)
    return self._array


def copy_(self: Tensor, src: Any, non_blocking: bool = False) -> Tensor:
    """Overwrite the elements with those of `src`, broadcast and converted."""
    source = operand(src)
    if isinstance(source, Variable) and source._array.ndim > self._array.ndim:
        raise _shape_error(source._array.shape, self)
    return overwrite(self, source)


def fill_(self: Tensor, value: Operand) -> Tensor:
    """Set every element to `value`."""
    if isinstance(value, Variable) and value._array.ndim:
        raise RuntimeError(f"fill_ takes a single value, not shape {value.shape}: use copy_")
    return overwrite(self, operand(value))


def zero_(self: Tensor) -> Tensor:
    """Set every element to 0."""
    return overwrite(self, 0)


def apply_(self: Tensor, callable: Callable[[Any], Any]) -> Tensor:
    """Replace each element by what a Python function returns for it."""
    if self.requires_grad:
        raise RuntimeError("apply_ has no gradient: use tensor.detach().apply_()")
    values = [callable(value) for value in self.flatten().tolist()]
    return copy_(self, self.new_tensor(values).view(self.shape))


def in_place(
    function: Callable[Concatenate[Tensor, P], Tensor], reads_input: bool = True
) -> Callable[Concatenate[Tensor, P], Tensor]:
    """The in-place form of a function. `reads_input`: its gradient needs the overwritten values."""

    def edit(self: Tensor, /, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        old, array = self, self._array
        if reads_input and is_tracked(self, *args, *kwargs.values()):
            old = self.clone()
            args = tuple([old if x is self else x for x in args])  # type: ignore[assignment]
        result = function(old, *args, **kwargs)
        values = result._array
        if values.dtype is not array.dtype and not can_hold(array.dtype, values.dtype):
            raise RuntimeError(
                f"a result of {result.dtype} cannot be stored in a tensor of {self.dtype}"
            )
        if values.shape != array.shape:
            raise _shape_error(values.shape, self)
        return overwrite(self, result, True)

    return named_after(function, edit)


def on_a_copy(edit: Edit) -> Edit:
    """The reverse of `in_place`, for an edit that writes to only some of the elements."""

    def function(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return edit(clone(input), *args, **kwargs)

    functools.update_wrapper(function, edit)
    function.__name__ = function.__qualname__ = edit.__name__.removesuffix("_")
    function.__doc__ = f"{edit.__doc__} This edits a copy, and returns it."
    return cast(Edit, function)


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

    return named_after(function, edit)


def named_after(function: Callable[..., Any], edit: Any) -> Any:
    """Give an in-place form the name, the signature and a docstring from its function."""
    edit.__name__, edit.__wrapped__ = f"{function.__name__}_", function
    edit.__doc__ = f"`{function.__name__}`, in place."
    return edit


def _leaf_error() -> RuntimeError:
    return RuntimeError(
        "a leaf tensor that requires grad, or a view of one, is being edited in place: "
        "do that inside `with no_grad():`"
    )


def _shape_error(shape: tuple[int, ...], tensor: Tensor) -> RuntimeError:
    return RuntimeError(f"cannot write shape {shape} into shape {tensor._array.shape}")


def resize_(self: Tensor, *size: Ints) -> Tensor:
    """Change the shape, and keep as many of the elements as fit, in order. New ones are 0."""
    if node_of(self) is not None:
        raise RuntimeError("cannot resize a tensor that requires grad: use reshape()")
    shape, flat = shape_of(size), self.flatten()
    if (missing := math.prod(shape) - len(flat)) > 0:
        flat = self.new_zeros(len(flat) + missing)
        flat[:-missing] = self.flatten()
    set_data(self, flat[: math.prod(shape)].reshape(shape))
    return self


def resize_as_(self: Tensor, other: Tensor) -> Tensor:
    """`resize_` to another tensor's shape."""
    return resize_(self, other.shape)


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    apply_ = apply_
    copy_ = copy_
    fill_ = fill_
    resize_ = resize_
    resize_as_ = resize_as_
    zero_ = zero_
