"""A tensor's place in the graph, as users see and change it."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tinyreg import tape
from tinyreg._arguments import flag
from tinyreg.autograd import engine
from tinyreg.autograd.graph import RETAIN, Hook, Leaf, Node, wrap
from tinyreg.autograd.modes import mode
from tinyreg.autograd.views import is_leaf, node_of
from tinyreg.ops.base.dtypes import require_tensor

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor


def requires_grad(self: Tensor) -> bool:
    """Whether gradients are computed for this tensor."""
    return node_of(self) is not None


def requires_grad_(self: Tensor, requires_grad: bool = True) -> Tensor:
    """Start or stop collecting this leaf's gradient."""
    requires_grad = flag(requires_grad, "requires_grad")
    if requires_grad and node_of(self) is None:
        if self._array.dtype.kind != "f":
            raise RuntimeError(
                f"only floating-point tensors can require gradients, not {self.dtype}"
            )
        # A leaf that is frozen and then unfrozen keeps its hooks, and its node in earlier graphs.
        self._node, self._view = self.__dict__.pop("_frozen", None) or Leaf(self), None
        self._node.shape, self._node.dtype = self._array.shape, self._array.dtype
    elif not requires_grad and node_of(self) is not None:
        if not is_leaf(self):
            raise RuntimeError("only a leaf can stop requiring gradients: use detach()")
        self.__dict__["_frozen"], self._node = self._node, None
    return self


def grad_fn(self: Tensor) -> Node | None:
    """The node that computed this tensor, or None for a leaf."""
    return None if is_leaf(self) else self._node


def get_grad(self: Tensor) -> Any:
    """The gradient that `backward` has accumulated, or None."""
    if tape.recorders:
        tape.uses_gradients()
    return self._grad


def set_grad(self: Tensor, grad: Tensor | None) -> None:
    if grad is not None:
        given, own = require_tensor(grad)._array, self._array
        if given.shape != own.shape or given.dtype != own.dtype:
            raise RuntimeError(
                f"a gradient of {grad.shape} and {grad.dtype} "
                f"does not fit {self.shape} and {self.dtype}"
            )
    if tape.recorders:
        tape.uses_gradients()
    self._grad = grad


def get_data(self: Tensor) -> Tensor:
    """The same memory outside the graph. Unlike with `detach`, edits through it go unnoticed."""
    return wrap(self._array)


def set_data(self: Tensor, value: Tensor) -> None:
    array = require_tensor(value)._array
    if array is self._array:
        return
    if self._node is not None and array.dtype.kind != "f":
        raise RuntimeError(f"a tensor that requires gradients cannot hold {value.dtype}")
    if tape.recorders:
        tape.prevent_replay("replaces a tensor's .data")
    changed = (array.shape, array.dtype) != (self._array.shape, self._array.dtype)
    self._array, self._view = array, None
    if changed and type(self._node) is Leaf:  # graphs built before keep the old one
        hooks, self._node = self._node.hooks, Leaf(self)
        self._node.hooks = hooks


def detach(self: Tensor) -> Tensor:
    """The same memory, outside the graph."""
    return wrap(self._array, None, self._version)


def detach_(self: Tensor) -> Tensor:
    """Cut this tensor from the graph."""
    self._node = self._view = None
    return self


def backward(
    self: Tensor,
    gradient: Tensor | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Any = None,
) -> None:
    """Add this scalar's gradient to `.grad` of each leaf that it depends on."""
    engine.backward(self, gradient, retain_graph, create_graph, inputs)


def register_hook(self: Tensor, hook: Callable[[Tensor], Tensor | None]) -> Hook:
    """Call `hook(gradient)` in each backward pass. What it returns replaces the gradient."""
    return Hook(_hooks(self), hook)


def _hooks(tensor: Tensor) -> dict[int, Any]:
    node = node_of(tensor)
    if node is None:
        raise RuntimeError("cannot register a hook on a tensor that does not require gradients")
    if node.hooks is None:
        node.hooks = {}
    return node.hooks


def retain_grad(self: Tensor) -> None:
    """Fill `.grad` of this tensor although it is no leaf."""
    owner = weakref.ref(self)

    def keep(grad: Tensor) -> None:
        if (tensor := owner()) is not None:
            engine.accumulate(tensor, grad, mode.enabled)

    hooks = _hooks(self)
    if not is_leaf(self):
        hooks[RETAIN] = keep
        self.__dict__["_retains_grad"] = True


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    requires_grad = property(requires_grad, requires_grad_)  # type: ignore[arg-type]
    grad = property(get_grad, set_grad)
    data = property(get_data, set_data)
    grad_fn = property(grad_fn)
    backward = backward
    detach = detach
    detach_ = detach_
    register_hook = register_hook
    requires_grad_ = requires_grad_
    retain_grad = retain_grad
