"""`Fusion`: a pair of kernels for speed, and the same function in plain ops for the rest."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd import engine
from tinyreg.autograd.graph import NO_VALUE, Node, Port, edited_error, freed_error, wrap
from tinyreg.autograd.modes import mode
from tinyreg.autograd.views import node_of


class Fusion(Node):
    """One call of a function with several results, whose gradients all come from one kernel.

    A subclass takes its settings in `__init__` and is then called on tensors, or None, once.
    """

    inputs: list[tuple[np.ndarray, list[int]] | None] | None
    saved: tuple[np.ndarray, ...] = ()  # `forward` sets it; none may be a result

    def forward(self, *arrays: Any) -> Sequence[np.ndarray]:
        """The results, from tape primitives."""
        raise NotImplementedError

    def gradients(self, grads: list[np.ndarray], *arrays: Any) -> Sequence[np.ndarray | None]:
        """A fresh gradient for each input, from tape primitives."""
        raise NotImplementedError

    def composed(self, *tensors: Any) -> Sequence[Tensor]:
        """The results of `forward` from other ops. It runs only for `create_graph=True`."""
        raise NotImplementedError

    def __call__(self, *tensors: Tensor | None) -> list[Tensor]:
        edges = [None if x is None else node_of(x) for x in tensors]
        results = self.forward(*[None if x is None else x._array for x in tensors])
        if not (mode.enabled and any(edges)):
            return [wrap(result) for result in results]
        Node.__init__(self, NO_VALUE, edges)
        self.inputs = [None if x is None else (x._array, x._version) for x in tensors]
        self.layouts = [(result.shape, result.dtype) for result in results]
        return [wrap(result, Port(result, self, i)) for i, result in enumerate(results)]

    def backward(self, grad: Any, wanted: Sequence[Node | None], lift: bool) -> Iterable[Any]:
        if self.inputs is None:
            raise freed_error(repr(self))
        for array, version in filter(None, self.inputs):
            if version[0] > self.time:
                raise edited_error(repr(self), array.shape)
        if mode.enabled:
            return self._differentiable_gradients(grad, wanted, self.inputs)
        grads = [
            (grad[i]._array if lift else grad[i]) if i in grad else tape.full(shape, 0, kind)
            for i, (shape, kind) in enumerate(self.layouts)
        ]
        found = self.gradients(grads, *[x and x[0] for x in self.inputs])
        return [wrap(g) if lift and g is not None else g for g in found]

    def _differentiable_gradients(self, grad: Any, wanted: Any, inputs: Any) -> Iterable[Any]:
        # Each input gets a node of its own, as one may have been computed from another.
        tensors = [
            x and wrap(x[0], edge, x[1])[...] for x, edge in zip(inputs, self.edges, strict=True)
        ]
        results = self.composed(*tensors)
        used = [i for i in grad if results[i].requires_grad]
        varied = [x for x, edge in zip(tensors, wanted, strict=True) if edge]
        outputs, seeds = [results[i] for i in used], [grad[i] for i in used]
        found = iter(engine.grad(outputs, varied, seeds, create_graph=True, allow_unused=True))
        return [edge and next(found) for edge in wanted]

    def release(self) -> None:
        self.inputs, self.saved = None, ()

    def __repr__(self) -> str:
        return f"<{type(self).__name__.strip('_')}Backward0>"
