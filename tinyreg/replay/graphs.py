"""Keeps the graph of a recorded call without its values, and builds it again around new ones."""

import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tinyreg.autograd.function import Context
from tinyreg.autograd.graph import Leaf, Node, Variable, Version
from tinyreg.autograd.op import OpNode
from tinyreg.reach.kinds import LEAVES
from tinyreg.replay.trial import Trial
from tinyreg.tape.recorder import Buffer, Slot

_CONTEXT_FIELDS = {*vars(Context), *vars(Context("", ()))}


class NotReplayable(Exception):
    """Its text says why."""


class _Outside:
    """Stands for a node or a version that each replay supplies."""


class Graph:
    """The nodes from `outputs` back to the first of `outside` on each path.

    edges, versions: the positions of those of `outside` and `versions` that the graph refers to.
    buffers: the memory of the values that the nodes have saved.
    ancestors: for each of `outputs`, itself and the nodes behind it, as far as other outputs.
    """

    def __init__(
        self,
        outputs: Sequence[Node],
        outside: Sequence[Node | None],
        versions: Sequence[Version],
        trial: Trial,
    ) -> None:
        recorder, nodes = trial.recorder, _nodes_between(outputs, set(outside), trial.began)
        self.buffers: set[Buffer] = set()
        self.holders: set[int] = set()  # the nodes that have saved something of the call
        self.runs_users_code = any(hasattr(node, "context") for node in nodes)
        marks = {id(value): _Outside() for value in (*outside, *versions) if value is not None}

        def to_slot(array: np.ndarray) -> Any:
            if type(slot := recorder.slot_of(array)) is Slot:
                self.buffers.add(slot.buffer)
                self.holders.add(len(self._nodes))
            return slot

        # A `Function` that saves a weight gets that very tensor back, so those are not copied.
        weights = {id(tensor): tensor for tensor in trial.world.tensors}
        copier = _Copier(marks | weights, np.ndarray, to_slot)
        copier.arrays = trial.lent
        self._nodes: list[Any] = []
        for node in nodes:
            self._nodes.append(copier.copy(node))
        self._weights = {key: weights[key] for key in copier.reused & weights.keys()}
        self.edges, self._edge_marks = _used(outside, marks, copier.reused)
        self.versions, self._version_marks = _used(versions, marks, copier.reused)
        positions, stops = {node: index for index, node in enumerate(nodes)}, set(outputs)
        self.outputs = [positions[node] for node in outputs]
        self.ancestors = [_ancestors(node, positions, stops) for node in outputs]

    def time_of(self, index: int) -> float:
        """How long after its call a node counts as made. All lie before the clock's next tick."""
        return (index + 1) / (len(self._nodes) + 1)

    def build(
        self,
        find: Callable[[Slot], Any],
        edges: Sequence[Node],
        versions: Sequence[Version],
        time: int,
        outputs: Iterable[Node | None] = (),
    ) -> list[Any]:
        """The nodes as an eager call would have left them. `outputs` are filled in, not made."""
        marks = (*self._edge_marks, *self._version_marks)
        supplied = dict(zip(map(id, marks), (*edges, *versions), strict=True))
        copier = _Copier(supplied | self._weights, Slot, find)
        given = dict(zip(self.outputs, outputs, strict=False))
        nodes = []
        for index, template in enumerate(self._nodes):
            if (node := given.get(index)) is not None:
                copier.known[id(template)] = node
        for index, template in enumerate(self._nodes):
            if (node := given.get(index)) is not None:
                hooks = node.hooks
                copier.fill(node, template).hooks = hooks
                node.derive = template.derive  # type: ignore[method-assign]
            nodes.append(node := copier.copy(template))
            node.time = time + self.time_of(index)
            if hasattr(template, "context"):
                node.context._time = time
        return nodes


def is_freed(node: Any) -> bool:
    """Whether a backward pass has dropped the values that a node saved."""
    if hasattr(node, "context"):
        return node.context._saved is None
    return isinstance(node, OpNode) and node.saved is None


def holds_values(node: Any) -> bool:
    """Whether a node that has saved something may still need it."""
    kept = _attributes(node.context) if hasattr(node, "context") else ()
    return not (is_freed(node) and all(isinstance(item, LEAVES) for item in kept))


def free(node: Any) -> None:
    if isinstance(node, OpNode):
        node.saved = None
    else:
        node.context._saved, node.saved_results = None, []


def _nodes_between(outputs: Sequence[Node], outside: set[Any], began: int) -> list[Node]:
    """The nodes that the call made, the earliest first."""
    seen, stack = set(outputs), list(outputs)
    while stack:
        node = stack.pop()
        if node.time < began or (type(node) is Leaf and node.tensor() is not None):
            raise NotReplayable("it returns or uses a tensor with a graph or a .grad of its own")
        if node.hooks:
            raise NotReplayable("it puts a hook on one of its tensors")
        try:
            if isinstance(node, OpNode):
                node.check(node.edges)
            elif hasattr(node, "context"):
                node.context.saved_tensors  # noqa: B018
        except RuntimeError as error:
            raise NotReplayable("its backward pass would fail") from error
        edges = {edge for edge in node.edges if edge is not None and edge not in outside}
        stack += edges - seen
        seen |= edges
    return sorted(seen, key=lambda node: node.time)


def _ancestors(output: Node, positions: dict[Any, int], stops: set[Node]) -> set[int]:
    seen, stack = {output}, [output]
    while stack:
        edges = positions.keys() & stack.pop().edges
        stack += edges - seen - stops
        seen |= edges
    return {positions[node] for node in seen}


def _used(values: Sequence[Any], marks: dict[int, Any], used: set[int]) -> tuple[list[int], Any]:
    """The first position of each value that was used, and its mark."""
    first = {id(value): position for position, value in reversed(list(enumerate(values)))}
    positions = sorted(position for key, position in first.items() if key in used)
    return positions, [marks[id(values[position])] for position in positions]


class _Copier:
    """Copies nodes and all that they hold, and passes each value of one type through `convert`."""

    def __init__(self, known: dict[int, Any], kind: type, convert: Callable[[Any], Any]) -> None:
        self.known, self.kind, self.convert = known, kind, convert
        self.reused: set[int] = set()
        self.arrays: dict[int, Any] = {}  # by a tensor's `id`, what to take in place of its array

    def copy(self, value: Any) -> Any:
        kind = type(value)
        if kind is self.kind:
            return self.convert(value)
        if id(value) in self.known:
            self.reused.add(id(value))
            return self.known[id(value)]
        if kind is tuple:
            return tuple(map(self.copy, value))
        if kind is list:  # a version is one, and counts by its identity
            self.known[id(value)] = items = list[Any]()
            items += map(self.copy, value)
            return items
        if isinstance(value, (Node, Variable, Context)):
            self.known[id(value)] = twin = object.__new__(kind)
            return self.fill(twin, value)
        if kind is dict:
            return {key: self.copy(item) for key, item in value.items()}
        if kind is weakref.ref and value() is not None:
            return weakref.ref(self.copy(value()))
        return value  # an op keeps no array of a call in any other kind of object

    def fill(self, twin: Any, value: Any) -> Any:
        if isinstance(value, Variable):
            array = self.arrays.get(id(value), value._array)
            twin._array, twin._node = self.copy(array), self.copy(value._node)
            twin._version, twin._grad, twin._view = self.copy(value._version), None, None
        elif isinstance(value, Context):
            if not _is_plain(_attributes(value)):
                raise NotReplayable(f"{value._name} keeps an object in its context")
            vars(twin).update(self.copy(vars(value)))
        else:
            for kind in type(value).__mro__[:-1]:
                for name in kind.__slots__:  # type: ignore[attr-defined]
                    if name != "__weakref__":
                        setattr(twin, name, self.copy(getattr(value, name)))
        return twin


def _attributes(context: Context) -> list[Any]:
    """What the user's code has set on a context."""
    return [item for name, item in vars(context).items() if name not in _CONTEXT_FIELDS]


def _is_plain(value: Any) -> bool:
    if type(value) in (tuple, list):
        return all(map(_is_plain, value))
    if isinstance(value, tuple):  # a shape, say, which is not copied
        return all(isinstance(item, LEAVES) for item in value)
    return isinstance(value, (Variable, *LEAVES)) or type(value).__name__ in ("dtype", "device")
