"""`Function`: an operation with a backward pass of one's own, written on tensors."""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg._arguments import checks_flags
from tinyreg.autograd.graph import (
    NO_VALUE,
    Node,
    Port,
    Variable,
    Version,
    broadcasts_to,
    edited_error,
    freed_error,
    is_sparse,
    tick,
    wrap,
)
from tinyreg.autograd.modes import is_grad_enabled, mode, no_grad
from tinyreg.autograd.views import View, as_view, node_of

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor


class Context:
    """Carries tensors, and any attribute set on it, from `forward` to `backward`."""

    _time, _materialize = 0, True
    _constants: tuple[Tensor, ...] = ()
    _dirty: tuple[Tensor, ...] = ()
    # (tensor, array, node, version) for each saved tensor. The list becomes None when it is freed.
    _saved: Sequence[Any] | None = ()
    # During `backward`: for the id of each result that `forward` saved, that result with its node.
    _results: Mapping[int, Tensor] = {}

    def __init__(self, name: str, needs_input_grad: tuple[bool, ...]) -> None:
        self._name, self.needs_input_grad = name, needs_input_grad

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `backward`, which refuses them if they are edited meanwhile."""
        self._saved = list(map(_as_saved, tensors))

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Name inputs that `forward` edits in place. It must return them."""
        self._dirty = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Name results that have no gradient."""
        self._constants = tensors

    @checks_flags
    def set_materialize_grads(self, value: bool) -> None:
        """Whether an unused result's gradient arrives as zeros (the default) or as None."""
        self._materialize = value

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """What `save_for_backward` was given."""
        if self._saved is None:
            raise freed_error(self._name)
        return tuple([entry and self._unpack(*entry) for entry in self._saved])

    def _unpack(self, tensor: Tensor, array: np.ndarray, node: Node, version: Version) -> Tensor:
        if version[0] > self._time:
            raise edited_error(self._name, array.shape)
        # The tensor had other memory during `forward`, as a weight has under SAM.
        if tensor._version is not version:
            return wrap(array, node, version)
        return self._results.get(id(tensor), tensor)


def _as_saved(tensor: Any) -> Any:
    if isinstance(tensor, Variable):
        return tensor, tensor._array, tensor._node, tensor._version
    if is_sparse(tensor):
        return tensor, *_as_saved(tensor._entries)[1:]
    if tensor is not None:
        raise TypeError(f"only tensors can be saved, not {tensor!r}: set ctx.name = value")


class Function:
    """Subclass it with static `forward(ctx, *inputs)` and `backward(ctx, *grads)`; call `apply`."""

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """Compute the results. No graph is built in here."""
        raise NotImplementedError("a Function needs a static forward method")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        """Fill the context. A subclass that defines this leaves `ctx` out of `forward`."""

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        """Return a gradient, or None, for each input."""
        raise NotImplementedError("a Function needs a static backward method")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, and put `backward` into the graph."""
        takes_context = cls.setup_context is Function.setup_context
        if kwargs or not takes_context:
            args = _by_position(cls.forward, takes_context, args, kwargs)
        edges = [node_of(arg) if isinstance(arg, Variable) else None for arg in args]
        if mode.enabled and any(is_sparse(arg) and arg.requires_grad for arg in args):
            raise NotImplementedError(
                f"{cls.__name__} cannot differentiate a sparse tensor: pass its values instead"
            )
        context = Context(cls.__name__, tuple(map(bool, edges)))
        with no_grad():
            if takes_context:
                output = cls.forward(context, *args)
            else:
                output = cls.forward(*args)
                cls.setup_context(context, args, output)
        if not (mode.enabled and any(edges)):
            return output
        results = list(output) if isinstance(output, tuple) else [output]
        dirty, constants = set(map(id, context._dirty)), set(map(id, context._constants))
        if dirty and dirty.difference(map(id, results)):
            raise RuntimeError(f"{cls.__name__}.forward must return what it marks dirty")
        source = _FunctionNode(cls, context, edges, results, args)
        for position, result in enumerate(results):
            if id(result) in constants and result.requires_grad:  # an input, returned as it is
                results[position] = result.detach()
            if not _is_float(result) or id(result) in constants:
                continue
            joined = source.result(position, result)
            if id(result) in dirty:
                joined = result.copy_(joined)
            elif shared := [x for x in args if getattr(x, "_version", 0) is result._version]:
                joined._view = _Alias(cls.__name__, shared[0])
            results[position] = joined
        context._time, context._dirty = tick(), ()
        return tuple(results) if isinstance(output, tuple) else results[0]


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a `Function.backward` that has no derivative. It refuses `create_graph=True`."""

    @functools.wraps(backward)
    def guarded(*args: Any) -> Any:
        if is_grad_enabled():
            raise RuntimeError(f"{backward.__qualname__} is marked as once_differentiable")
        return backward(*args)

    return guarded


def _by_position(forward: Any, takes_context: bool, args: Any, kwargs: Any) -> tuple[Any, ...]:
    """The inputs in the order of their gradients. `setup_context` also gets the defaults."""
    bound = inspect.signature(forward).bind(*[None] * takes_context, *args, **kwargs)
    if not takes_context:
        bound.apply_defaults()
    if unplaced := [name for name in kwargs if name in bound.kwargs]:
        raise TypeError(f"pass {unplaced} and every input before by position")
    return bound.args[takes_context:]


class _Alias(View):
    """Marks a result that shares an input's memory, and refuses in-place edits of either.

    Only the user's `forward` knows how the two relate, so the graph could not follow an edit.
    """

    __slots__ = ("name", "node")

    def __init__(self, name: str, input: Tensor) -> None:
        super().__init__(wrap, (input,))
        self.name, self.node = name, node_of(input)

    @property
    def parent(self) -> Any:
        raise self._error()

    def follow(self, tensor: Variable) -> None:
        if self._source()._node is not self.node and mode.enabled:
            raise self._error()

    def _error(self) -> RuntimeError:
        return RuntimeError(
            f"{self.name} returns its input or a view of it, so neither may be modified by an "
            "inplace operation: return a clone(), or edit one"
        )


class _FunctionNode(Node):
    __slots__ = ("context", "function", "layouts", "ports", "saved_results")

    def __init__(
        self,
        function: type[Function],
        context: Context,
        edges: list[Any],
        results: list[Any],
        args: Any,
    ) -> None:
        super().__init__(NO_VALUE, edges)
        self.function, self.context = function, context
        self.ports: dict[int, weakref.ref[Port]] = {}
        self.layouts = [
            (r._array.shape, r._array.dtype) if isinstance(r, Variable) else None for r in results
        ]
        saved = context._saved or ()
        # Edited inputs are about to point to this node. Saving them detached avoids a cycle.
        if context._dirty:
            bare = {id(tensor): tensor.detach() for tensor in context._dirty}
            context._saved = saved = [x and _as_saved(bare.get(id(x[0]), x[0])) for x in saved]
            results = [bare.get(id(result), result) for result in results]
        made = {id(entry[0]) for entry in saved if entry}.difference(map(id, args))
        self.saved_results = [
            (i, r) for i, r in enumerate(results) if id(r) in made and _is_float(r)
        ]

    def result(self, position: int, value: Tensor) -> Tensor:
        """One of `forward`'s results. It gets the same `Port` each time, so that its hooks run."""
        port = self.ports[position]() if position in self.ports else None
        port = port or Port(value._array, self, position)
        self.ports[position] = weakref.ref(port)
        return wrap(value._array, port, value._version)

    @staticmethod
    def derive(node: Any, grad: Any, wanted: Any, as_tensors: bool, retain: bool) -> Iterable[Any]:
        grads = node.backward(grad, wanted, as_tensors)
        if not retain and node.context._saved:
            node.context._saved, node.saved_results = None, []
        return grads

    def backward(self, grad: Any, wanted: Sequence[Node | None], as_tensors: bool) -> Iterable[Any]:
        context, grads = self.context, []
        for position, layout in enumerate(self.layouts):
            if position in grad:  # a copy, since `backward` may edit it
                grads.append(grad[position].clone() if as_tensors else wrap(grad[position].copy()))
            else:
                zeros = layout is not None and context._materialize
                grads.append(wrap(tape.full(layout[0], 0, layout[1])) if layout and zeros else None)
        # Saved results join the graph only for this call: keeping them so would make a cycle.
        if mode.enabled:
            context._results = {id(r): self.result(i, r) for i, r in self.saved_results}
        try:
            returned = self.function.backward(context, *grads)
        finally:
            context._results = {}
        returned = list(returned) if isinstance(returned, (tuple, list)) else [returned]
        _check_gradients(f"{context._name}.backward", returned, wanted)
        return [None if g is None else as_view(g, as_tensors) for g in returned[: len(wanted)]]

    def __repr__(self) -> str:
        return f"<{self.context._name}Backward>"


def _check_gradients(name: str, grads: list[Any], wanted: Sequence[Node | None]) -> None:
    surplus = grads[len(wanted) :]
    if len(grads) < len(wanted) or (surplus and any(grad is not None for grad in surplus)):
        raise RuntimeError(f"{name} returned {len(grads)} gradients for {len(wanted)} inputs")
    for edge, grad in zip(wanted, grads, strict=False):
        if grad is None:
            continue
        if not isinstance(grad, Variable):
            raise TypeError(f"{name} must return tensors or None, not {type(grad).__name__}")
        if edge and not broadcasts_to(edge.shape, grad._array.shape):
            raise RuntimeError(f"{name} returned shape {grad._array.shape} for shape {edge.shape}")


def _is_float(value: Any) -> bool:
    return isinstance(value, Variable) and value._array.dtype.kind == "f"
