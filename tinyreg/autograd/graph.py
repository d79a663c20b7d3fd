"""What the engine knows of a tensor, and the nodes that tensors point to.

References run one way, from results to their inputs, so a graph has no reference cycles.
"""

from __future__ import annotations

import itertools
import sys
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

# One counter gives a time to every node and every in-place edit. A node is later than its inputs,
# so sorting by time sorts the graph. A value that a node saved is invalid exactly if its memory was
# edited later than the node's time.
tick = itertools.count(1).__next__

Version = list[int]  # when some memory was last edited; shared by all tensors on it


tensor_types: set[type] = set()  # testing for one of these is quicker than `isinstance`


class Variable:
    """The state of a tensor. `Tensor` adds the methods."""

    __slots__ = ("__dict__", "__weakref__", "_array", "_grad", "_node", "_version", "_view")

    _array: np.ndarray
    _grad: Tensor | None
    _node: Node | None  # present exactly if the tensor requires a gradient
    _version: Version
    _view: Any  # for a view, how to derive it from its parent again: see `views.View`

    def __init_subclass__(cls) -> None:
        tensor_types.add(cls)

    def _reached(self) -> dict[str, Any]:
        """What `reach` finds in a tensor: not its graph or its gradient."""
        node = self._node
        found = {"values": self._array, "requires_grad": node is not None}
        if node is not None and node.hooks:
            found |= {f"hooks.{i}": hook for i, hook in enumerate(node.hooks.values())}
        if self.__dict__:
            found |= {name: value for name, value in vars(self).items() if name[0] != "_"}
        return found


tensor_type: Any = Variable
_new = object.__new__


def set_tensor_type(kind: type[Tensor]) -> None:
    """Name the class that `wrap` makes. It is assembled from the ops, so they cannot import it."""
    global tensor_type
    tensor_type = kind


def wrap(array: np.ndarray, node: Node | None = None, version: Version | None = None) -> Tensor:
    """A tensor on an array's memory."""
    tensor: Tensor = _new(tensor_type)
    tensor._array = array
    tensor._node = node
    tensor._version = version or [0]
    tensor._grad = tensor._view = None
    return tensor


def is_sparse(value: Any) -> bool:
    """Whether this is a sparse matrix, whose class is defined among the ops."""
    return hasattr(type(value), "_nnz")


def mark_edited(tensor: Variable) -> None:
    tensor._version[0] = tick()


class Node:
    """A value's place in the graph."""

    __slots__ = ("__weakref__", "dtype", "edges", "hooks", "shape", "time")

    call: Any = None  # for a result of a replayed call, that call: see `replay.backward`

    def __init__(self, array: np.ndarray, edges: Sequence[Node | None] = ()) -> None:
        self.shape, self.dtype, self.edges = array.shape, array.dtype, edges
        self.time = tick()
        self.hooks: dict[int, Callable[[Tensor], Tensor | None]] | None = None

    @staticmethod
    def derive(node: Node, grad: Any, wanted: Any, as_tensors: bool, retain: bool) -> Iterable[Any]:
        """The gradient for each edge, of which only those in `wanted` matter.

        Gradients are bare arrays unless `as_tensors` is set. They may still have the broadcast
        shape and any dtype. Each is `grad` itself, a view of it, or fresh memory. Unless `retain`
        is set, the node then frees what it saved.

        This is static so that an `OpNode` can hold its op's generated function in its place.
        """
        raise NotImplementedError


class Leaf(Node):
    """The node of a tensor that the user made, such as a weight. Its gradient goes to `.grad`."""

    __slots__ = ("tensor",)

    def __init__(self, tensor: Tensor) -> None:
        super().__init__(tensor._array)
        self.tensor = weakref.ref(tensor)


NO_VALUE = np.empty(0)  # stands in for the value of a node that has several results


class ResultGrads(dict[int, Any]):
    """The gradients of a node that has several results, by their positions."""


class Port(Node):
    """One of the results of a node that has several. That node's `grad` is a `ResultGrads`."""

    __slots__ = ("position",)

    def __init__(self, array: np.ndarray, source: Node, position: int) -> None:
        self.shape, self.dtype, self.edges = array.shape, array.dtype, (source,)
        self.time, self.hooks, self.position = tick(), None, position

    @staticmethod
    def derive(node: Any, grad: Any, wanted: Any, as_tensors: bool, retain: bool) -> Iterable[Any]:
        return (ResultGrads({node.position: grad}),)

    def __repr__(self) -> str:
        return repr(self.edges[0])


RETAIN = sys.maxsize  # the key of the hook that fills a result's `.grad`, which runs last


def move(tensor: Variable, node: Node) -> None:
    """Give a tensor a new node after an in-place edit. Of its hooks, only `retain_grad` moves."""
    hooks = tensor._node and tensor._node.hooks
    if hooks and RETAIN in hooks:
        node.hooks = {RETAIN: hooks.pop(RETAIN)}
    tensor._node = node


class Hook:
    """The handle of a registered hook."""

    def __init__(self, hooks: dict[int, Any], hook: Callable[..., Any]) -> None:
        self._hooks, self._key = hooks, tick()
        hooks[self._key] = hook

    def _reached(self) -> dict[str, Any]:
        return {}  # its serial number differs from run to run

    def remove(self) -> None:
        """Stop calling the hook."""
        self._hooks.pop(self._key, None)

    def __enter__(self) -> Hook:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def read(tensor: Variable) -> np.ndarray:
    """A tensor's values. Python may branch on them, so a step that does this cannot be replayed."""
    if tape.recorders:
        tape.prevent_replay("reads a tensor's value")
    return tensor._array


def broadcasts_to(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    """Whether `shape` can be expanded to `target`."""
    if shape == target:
        return True
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size in (1, other) for size, other in pairs)


def freed_error(name: str) -> RuntimeError:
    return RuntimeError(
        f"backward passes through {name} a second time, but the first pass freed its saved values: "
        "compute it anew for each pass, or call backward(retain_graph=True)"
    )


def edited_error(name: str, shape: tuple[int, ...]) -> RuntimeError:
    return RuntimeError(
        f"a tensor of shape {shape} that the gradient of {name} needs was modified by an inplace "
        "operation: call backward() before the edit or optimizer step, or edit a clone()"
    )
