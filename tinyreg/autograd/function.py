"""`Function`: an operation with a backward pass of one's own, written on tensors."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import Node, Port, Variable, edited_error, freed_error, tick, wrap
from tinyreg.autograd.modes import mode, no_grad
from tinyreg.autograd.op import as_view, node_of

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor


class Context:
    """Carries tensors, and any attribute set on it, from `forward` to `backward`."""

    def __init__(self, name: str, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self._name, self._time, self._materialize = name, 0, True
        self._saved: list[Any] | None = []
        self._constants: tuple[Tensor, ...] = ()
        self._results: dict[int, Any] = {}

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `backward`, which refuses them if they are edited meanwhile."""
        self._saved = list(tensors)

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Name results that have no gradient."""
        self._constants = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """Whether an unused result's gradient arrives as zeros (the default) or as None."""
        self._materialize = value

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """What `save_for_backward` was given."""
        if self._saved is None:
            raise freed_error(self._name)
        for tensor in self._saved:
            if tensor is not None and tensor._version[0] > self._time:
                raise edited_error(self._name, tensor._array.shape)
        return tuple(self._results.get(id(tensor), tensor) for tensor in self._saved)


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
    def apply(cls, *args: Any) -> Any:
        """Run `forward`, and put `backward` into the graph."""
        edges = [
            node_of(arg) if mode.enabled and isinstance(arg, Variable) else None for arg in args
        ]
        context = Context(cls.__name__, tuple(edge is not None for edge in edges))
        with no_grad():
            if cls.setup_context is Function.setup_context:
                output = cls.forward(context, *args)
            else:
                output = cls.forward(*args)
                cls.setup_context(context, args, output)
        if not any(edges):
            return output
        context._time = tick()
        results = list(output) if isinstance(output, tuple) else [output]
        hub = _FunctionNode(cls, context, edges, results, args)
        for position, result in enumerate(results):
            constant = any(result is tensor for tensor in context._constants)
            if isinstance(result, Variable) and result._array.dtype.kind == "f" and not constant:
                results[position] = wrap(
                    result._array, Port(result._array, hub, position), result._version
                )
        return tuple(results) if isinstance(output, tuple) else results[0]


class _FunctionNode(Node):
    __slots__ = ("context", "function", "layouts", "saved_results")

    def __init__(
        self,
        function: type[Function],
        context: Context,
        edges: list[Any],
        results: list[Any],
        args: Any,
    ) -> None:
        super().__init__(np.empty(0), edges)
        self.function, self.context = function, context
        self.layouts = [
            (r._array.shape, r._array.dtype) if isinstance(r, Variable) else None for r in results
        ]
        saved = {id(tensor) for tensor in context._saved or ()} - set(map(id, args))
        self.saved_results = [
            (i, r) for i, r in enumerate(results) if id(r) in saved and r is not None
        ]

    def backward(self, grad: Any, wanted: Sequence[Node | None], lift: bool) -> Iterable[Any]:
        context, grads = self.context, []
        for position, layout in enumerate(self.layouts):
            if position in grad:  # a copy, since `backward` may edit it
                grads.append((grad[position] if lift else wrap(grad[position])).clone())
            else:
                zeros = layout is not None and context._materialize
                grads.append(wrap(tape.full(layout[0], 0, layout[1])) if layout and zeros else None)
        # Saved results join the graph only for this call: keeping them so would make a cycle.
        context._results = {
            id(r): wrap(r._array, Port(r._array, self, i), r._version)
            for i, r in self.saved_results
            if mode.enabled and r._array.dtype.kind == "f"
        }
        try:
            returned = self.function.backward(context, *grads)
        finally:
            context._results = {}
        returned = list(returned) if isinstance(returned, tuple | list) else [returned]
        if len(returned) < len(wanted) or any(g is not None for g in returned[len(wanted) :]):
            raise RuntimeError(
                f"{context._name}.backward returned {len(returned)} gradients for {len(wanted)} inputs"
            )
        for edge, g in zip(wanted, returned, strict=False):
            if edge and g is not None and not _broadcasts_to(edge.shape, g.shape):
                raise RuntimeError(
                    f"{context._name}.backward returned shape {tuple(g.shape)} for shape {edge.shape}"
                )
        return [None if g is None else as_view(g, lift) for g in returned[: len(wanted)]]

    def release(self) -> None:
        if self.context._saved:
            self.context._saved, self.saved_results = None, []

    def __repr__(self) -> str:
        return f"<{self.context._name}Backward>"


def _broadcasts_to(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size in (1, other) for size, other in pairs)
