"""The backward pass through a replayed call.

The call's results point to it, and to no graph. In an ordinary backward pass it plays a second
tape. For anything else, such as `create_graph=True` or a hook on a result, it first builds the
graph that an eager call would have made, so that the engine cannot tell the difference.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from itertools import compress, count
from operator import attrgetter
from sys import getrefcount
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd import engine
from tinyreg.autograd.graph import Leaf, Node, Version, wrap
from tinyreg.autograd.op import OpNode
from tinyreg.replay import graphs
from tinyreg.replay.trial import edits_arguments
from tinyreg.tape.program import Arrays, Memory, Tape
from tinyreg.tape.recorder import Buffer, Recorder

if TYPE_CHECKING:
    from tinyreg.replay.forward import Recording

MOST_PATTERNS = 8  # of which results have gradients, and of their strides
MOST_KEPT_BYTES = 1 << 20  # of gradients, whose arrays are then used again
_HOOKS = attrgetter("hooks")
_UNSHARED = sum(map(getrefcount, (np.empty(0),)))  # the count of an array that only a tuple holds


class ResultNode(OpNode):
    """The node of a replayed call's result. `expand` turns it into the node of an eager call."""

    # ancestors: the other results that this one was computed from, whose hooks must outlive them.
    # unspent: see `ReplayedCall._hand_over`.
    __slots__ = ("ancestors", "call", "name", "position", "unspent")

    def __getattr__(self, name: str) -> Any:
        """Whoever looks at the edges or the saved values gets the real graph."""
        if name not in ("edges", "layout", "saved", "versions") or self.call is None:
            raise AttributeError(name)
        self.call.expand()
        return getattr(self, name)

    def __repr__(self) -> str:
        return self.name


class _Arrays(list[np.ndarray]):
    """Unlike a plain list, it can be referred to weakly."""


class Remains:
    """Stands for a recording after a backward pass, so that a kept loss keeps no model alive."""

    def __init__(self, recording: Recording) -> None:
        self.graph, self.memory = recording.graph, recording.memory
        self._recording = weakref.ref(recording)

    def count_expansion(self) -> None:
        if (recording := self._recording()) is not None:
            recording.count_expansion()


class ReplayedCall:
    """What one replay has saved. `nodes` holds a weak reference to each of its `ResultNode`s."""

    __slots__ = ("arrays", "edges", "freed", "nodes", "recording", "time", "unspent", "versions")

    arrays: Arrays
    edges: list[Node]
    freed: set[int] | None  # the nodes of the graph that a backward pass has freed
    nodes: list[Any]
    recording: Any  # a `Recording`, or its `Remains` once `freed` is set
    time: int
    unspent: Callable[[], Any]
    versions: list[Version]

    def backward(self, node: Node, grads: dict[Any, Any], retain: bool, ordinary: bool) -> Any:
        """Take the gradients of all results out of `grads`, and return the edges and their own.

        None: the graph has been built, and the engine must go through it.
        """
        if node not in grads:  # another result has brought the engine here before
            return (), ()
        recording, edges, seeds, strides = self.recording, self.edges, [], []
        for reference in self.nodes:
            if (node := reference()) in grads:
                seeds.append(grad := grads[node])
                strides.append(ordinary and grad.strides)
            else:
                strides.append(None)
            if node is not None and node.hooks:
                ordinary = False
        if not ordinary or self.freed is not None:
            return self.expand()
        if self.versions and max(self.versions)[0] > self.time:
            return self.expand()
        if recording.graph.runs_users_code and not recording.holds():
            return self.expand()
        # Sums that other nodes have begun are continued, so that terms are added in the same order.
        begun: Sequence[int] = ()
        if len(grads) > len(seeds):
            begun = tuple(compress(count(), map(grads.__contains__, edges)))
            for i in begun:
                seeds.append(grad := grads[edges[i]])
                strides.append(grad.strides)
        key = *strides, begun
        if (known := recording.backward.get(key)) is not None and known.play:
            found: Sequence[Any] = known.fresh_results()
            known.play(1, (*self.arrays, *seeds, *found, np.empty(known.size, np.uint8)))
        elif known is None and len(recording.backward) < MOST_PATTERNS:
            known = recording.backward[key] = Backward()
            found = known.record(self, seeds, strides[: len(self.nodes)], begun)
        else:
            return self.expand()

        for reference in self.nodes:
            grads.pop(reference(), None)
        if not retain:
            if known.unspent:
                self._hand_over(known.unspent)
            self.freed, self.arrays, self.recording = known.freed, (), recording.remains
        if begun:
            for i, grad in zip(begun, found, strict=False):
                grads[edges[i]] = grad
            found = found[len(begun) :]
        edges = list(map(edges.__getitem__, known.reached))
        if recording.only_leaves and not any(map(_HOOKS, edges)):  # nothing is left to do for these
            grads.update(zip(edges, found))  # noqa: B905
            return (), ()
        return edges, found

    def _hand_over(self, positions: list[int]) -> None:
        """Leave the saved values to the results that still need them, so they die with those."""
        unspent = _Arrays(self.arrays)
        self.unspent = weakref.ref(unspent)
        for position in positions:
            if (node := self.nodes[position]()) is not None:
                node.unspent = unspent

    def expand(self) -> None:
        """Build the graph, with the results' own nodes in it."""
        recording, arrays = self.recording, self.arrays
        if hasattr(self, "unspent"):
            arrays = tuple(self.unspent() or ())
        recording.count_expansion()
        results = [reference() for reference in self.nodes]
        for result in filter(None, results):
            result.call = result.ancestors = result.unspent = None
        nodes = recording.graph.build(
            lambda slot: recording.memory.find(slot, arrays) if arrays else None,
            *(self.edges, self.versions, self.time, results),
        )
        for index in self.freed or ():
            graphs.free(nodes[index])


class Backward:
    """The tape of one kind of backward pass. `play` is None if that could not be recorded."""

    play: Any = None
    _last: tuple[np.ndarray, ...] = ()

    def record(
        self, call: ReplayedCall, seeds: list[Any], strides: list[Any], begun: Sequence[int]
    ) -> list[np.ndarray]:
        """Run the pass on a private copy of the graph, and return the edges' gradients."""
        recording, graph = call.recording, call.recording.graph
        ends = [_end_like(edge) for edge in call.edges]
        edits = [version[0] for version in recording.world_versions]
        with Recorder(whole_step=False, knows_gradients=False) as recorder:
            last = len(call.arrays) - 1
            arrays = tuple(recorder.borrow(x, i == last) for i, x in enumerate(call.arrays))
            given = [wrap(recorder.borrow(seed)) for seed in seeds]
            nodes = graph.build(
                lambda slot: recording.memory.find(slot, arrays), ends, call.versions, call.time
            )
            used = zip(graph.outputs, strides, strict=True)
            starts = [nodes[i] for i, x in used if x is not None] + [ends[i] for i in begun]
            outputs = [wrap(seed._array, node) for seed, node in zip(given, starts, strict=True)]
            grads, _ = engine.backward_pass(outputs, given, None, False, False)
            # In the order of their first gradients, which is also that of their hooks.
            others = {end: i for i, end in enumerate(ends) if i not in begun}
            reached = self.reached = [others[end] for end in grads if end in others]
            buffers: list[Buffer] = []
            found = [_own(grads[ends[i]]._array, recorder, buffers) for i in (*begun, *reached)]
        self.freed = {index for index, node in enumerate(nodes) if graphs.is_freed(node)}
        holders = {index for index in graph.holders if graphs.holds_values(nodes[index])}
        self.unspent = [i for i, ancestors in enumerate(graph.ancestors) if ancestors & holders]
        if graph.runs_users_code:
            edited = edits != [version[0] for version in recording.world_versions]
            if edited or edits_arguments(recorder) or not recording.holds():
                return found
        if recorder.obstacle is None:
            memory = Memory(recorder.calls, [*recorder.arguments, *buffers])
            self._shapes, self._dtypes = [x.shape for x in found], [x.dtype for x in found]
            self._keeps_last = sum(grad.nbytes for grad in found) <= MOST_KEPT_BYTES
            self.size, self.play = memory.size, Tape(recorder.calls, memory).play_on
        return found

    def fresh_results(self) -> list[np.ndarray]:
        """Arrays for the gradients: those of the last pass, if nothing else holds any of them."""
        mine = list(self._last)  # a second thread that gets here now finds them held
        if not mine or sum(map(getrefcount, mine)) != (_UNSHARED + 1) * len(mine):
            mine = list(map(np.empty, self._shapes, self._dtypes))
            self._last = tuple(mine) if self._keeps_last else ()
        return mine


def _end_like(edge: Node) -> Leaf:
    end = object.__new__(Leaf)
    end.shape, end.dtype, end.edges, end.time, end.hooks = edge.shape, edge.dtype, (), 0, None
    return end


def _own(grad: np.ndarray, recorder: Recorder, taken: list[Buffer]) -> np.ndarray:
    """A gradient that fills a temporary of its own, which is added to `taken`."""
    buffer = recorder.buffer_of(grad)
    whole = buffer and buffer not in recorder.arguments and buffer.size == grad.nbytes
    if not (whole and grad.flags.c_contiguous) or buffer in taken:
        grad = tape.copy(grad)
    taken.append(recorder.buffer_of(grad))  # type: ignore[arg-type]
    return grad
