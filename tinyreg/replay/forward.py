"""Records a call of a function of tensors, and replays it on new tensors of the same layouts."""

import weakref
from collections.abc import Callable
from itertools import combinations
from operator import attrgetter
from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import Leaf, tick, wrap
from tinyreg.autograd.views import View, node_of
from tinyreg.replay import values
from tinyreg.replay.backward import Backward, Remains, ReplayedCall, ResultNode
from tinyreg.replay.graphs import Graph, NotReplayable
from tinyreg.replay.trial import Trial, edits_arguments
from tinyreg.tape.program import KEEPS_A_TENSOR, Memory, Tape, any_alive
from tinyreg.tape.recorder import Slot, address

FEWEST_CALLS = 3  # fewer run as fast eagerly
MOST_BYTES = 16 << 20  # of temporaries. Beyond this, Python takes little of the time.
# These use `.grad` from inside tinyreg, where no recorder hears of it.
_USE_GRADIENTS = {"zero_grad", "clip_grad_norm_", "clip_grad_value_"}

FAILED: Any = object()

_new, _ARRAY = object.__new__, attrgetter("_array")
_NODE, _VERSION = attrgetter("_node"), attrgetter("_version")


class Recording:
    """One call, with its own inputs, results and saved values in each replay."""

    graph: Graph
    objects: list[Any]  # the arguments that count by their `id`, which no other object may get

    def __init__(self, trial: Trial, output: Any) -> None:
        """Raise `NotReplayable` if a replay could be told from the call."""
        recorder, world, inputs = trial.recorder, trial.world, trial.inputs
        _check(trial)
        tensors = list(inputs)  # the call's results are added to these
        self._build_output = values.builder(output, tensors, world.ids)
        results = tensors[len(inputs) :]
        slots: list[Any] = [recorder.slot_of(result._array) for result in results]
        _check_results(results, slots, trial)

        buffers = list(dict.fromkeys(slot.buffer for slot in slots))
        nodes = list(dict.fromkeys(filter(None, map(node_of, results))))
        self._nodes: list[Any] = []
        if nodes:
            self._keep_graph(nodes, tensors, trial)
        saved = self.graph.buffers if nodes else set()
        # A view holds the tensors that it was taken from, so then this test would prove nothing.
        others = set(recorder.buffers).difference(buffers, saved)
        if all(x._view is None for x in results) and any_alive(others):
            raise NotReplayable(KEEPS_A_TENSOR)

        self._backups = _back_up_written_arrays(trial)
        kept = {*saved, *(slot.buffer for _, slot in self._backups)}
        self.memory = Memory(recorder.calls, [*recorder.arguments, *buffers], kept)
        if self.memory.size + sum(buffer.size for buffer in buffers) > MOST_BYTES:
            raise NotReplayable("it is so large that its Python costs little")
        self.remains = Remains(self) if nodes else None
        self._play = Tape(recorder.calls, self.memory).play_on

        whole = {s.buffer: s for s, x in zip(slots, results, strict=True) if _fills(x._array, s)}
        layouts = [whole[b][2::2] if b in whole else (b.size, np.uint8) for b in buffers]
        self._shapes, self._dtypes = zip(*layouts, (self.memory.size, np.uint8), strict=True)
        versions = [id(tensor._version) for tensor in tensors]
        # For each result: its array, its place in that, an earlier view of the same, and its node.
        self._results = [
            (
                len(inputs) + buffers.index(slot.buffer),
                None if whole.get(slot.buffer) is slot else slot,
                None if (first := versions.index(id(result._version))) == index else first,
                None if result._node is None else nodes.index(result._node),
            )
            for index, (result, slot) in enumerate(zip(results, slots, strict=True), len(inputs))
        ]
        self.backward: dict[Any, Backward] = {}
        self.expansions = 0  # how often a replay has had to build its graph
        self.replays = 0
        self.world_versions, self._edited = trial.world_versions, trial.edited_versions()
        self._edited_ids = set(map(id, self._edited))  # no input may be a view of these
        self.world_tensors = set(map(id, world.tensors))
        self.snapshot, self._owner = trial.compiled_snapshot(), weakref.ref(trial.owner)

    def count_expansion(self) -> None:
        self.expansions += 1

    def holds(self) -> bool:
        return self._owner() is not None and self.snapshot.holds()

    def replay(self, inputs: list[Any]) -> Any:
        """The call's output. `FAILED`: nothing has changed, and the call must run eagerly."""
        if self._edited and not self._edited_ids.isdisjoint(map(id, map(_VERSION, inputs))):
            return FAILED
        arrays = *map(_ARRAY, inputs), *map(np.empty, self._shapes, self._dtypes)
        try:
            self._play(1, arrays)
        except Exception:
            for array, slot in self._backups:
                array[...] = self.memory.find(slot, arrays)
            return FAILED
        now = tick()
        for version in self._edited:
            version[0] = now
        self.replays += 1
        # This runs for every call of a model, where each comprehension would take measurable time.
        tensors, nodes, call = inputs.copy(), [], None
        if self._nodes:
            call = _new(ReplayedCall)
            call.recording, call.arrays, call.time, call.freed = self, arrays, now, None
            call.edges, call.nodes = self._edges, []
            for shape, dtype, delay, name in self._nodes:
                node: Any = _new(ResultNode)
                node.shape, node.dtype, node.time = shape, dtype, now + delay
                node.call, node.name, node.hooks = call, name, None
                nodes.append(node)
                call.nodes.append(weakref.ref(node))
            for later, others in self._ancestors:
                nodes[later].ancestors = list(map(nodes.__getitem__, others))
        for index, slot, sibling, position in self._results:
            array = arrays[index] if slot is None else self.memory.find(slot, arrays)
            version = None if sibling is None else tensors[sibling]._version
            tensors.append(wrap(array, None if position is None else nodes[position], version))
        if call and self._input_edges:
            call.edges = [*map(_NODE, map(inputs.__getitem__, self._input_edges)), *self._edges]
        if call:
            call.versions = self._versions.copy()
            for position in self._own_versions:
                call.versions.append(tensors[position]._version)
        return self._build_output(tensors)

    def _keep_graph(self, nodes: list[Any], tensors: list[Any], trial: Trial) -> None:
        """Each replay has its own edges and versions for `tensors`, and shares the world's."""
        count, shared = len(trial.inputs), trial.world_versions
        edges = [tensor._node for tensor in (*trial.inputs, *trial.world.tensors)]
        versions = [*shared, *(tensor._version for tensor in tensors)]
        graph = self.graph = Graph(nodes, edges, versions, trial)
        self._input_edges = [i for i in graph.edges if i < count]
        self._edges = [edges[i] for i in graph.edges if i >= count]
        self._versions = [shared[i] for i in graph.versions if i < len(shared)]
        self._own_versions = [i - len(shared) for i in graph.versions if i >= len(shared)]
        self.only_leaves = all(type(edges[i]) is Leaf for i in graph.edges)
        self._ancestors = [
            (i, others)
            for i, reached in enumerate(graph.ancestors)
            if (others := [j for j, x in enumerate(graph.outputs) if x in reached and j != i])
        ]
        times = map(graph.time_of, graph.outputs)
        self._nodes = [
            (node.shape, node.dtype, time, repr(node))
            for node, time in zip(nodes, times, strict=True)
        ]


def record(trial: Trial, function: Callable[[], Any]) -> tuple[Any, Recording | str]:
    """Make the call. Return its output, and its recording or the reason why there is none."""
    if used := sorted(trial.world.words & _USE_GRADIENTS):
        return function(), f"it calls {used[0]}"
    output = trial.run(function, knows_gradients=False)
    try:
        return output, trial.obstacle or Recording(trial, output)
    except NotReplayable as reason:
        return output, str(reason)
    except RecursionError:
        return output, "it returns an object that contains itself"


def _check(trial: Trial) -> None:
    recorder = trial.recorder
    if trial.edited_inputs() or edits_arguments(recorder):
        raise NotReplayable("it edits its input in place")
    nodes = (tensor._node for tensor in (*trial.inputs, *trial.world.tensors))
    if recorder.differentiates and any(node and type(node) is not Leaf for node in nodes):
        raise NotReplayable("it takes a gradient, which may pass through its input's graph")
    if len(recorder.calls) < FEWEST_CALLS:
        raise NotReplayable("it is so small that it runs as fast eagerly")


def _check_results(results: list[Any], slots: list[Any], trial: Trial) -> None:
    for result, slot in zip(results, slots, strict=True):
        if type(slot) is not Slot or slot.buffer in trial.recorder.arguments:
            raise NotReplayable("it returns a view of its input or of a tensor that outlives it")
        if vars(result) or not result._array.flags.writeable or result._grad is not None:
            raise NotReplayable("it returns a tensor that is expanded, or has attributes")
        view = result._view
        while type(view) is View:
            view = view.parent._view
        if view is not None:  # it refuses in-place edits, which a replay's result would allow
            raise NotReplayable("it returns the result of a Function that returns its input")
    for a, b in combinations(results, 2):
        if a._version is b._version and np.shares_memory(a._array, b._array):
            raise NotReplayable("two of its results are views of the same values")


def _fills(array: np.ndarray, slot: Slot) -> bool:
    """Whether a new array of this shape would be laid out alike, and hold the whole buffer."""
    fresh = np.empty(array.shape, array.dtype) if array.nbytes == slot.buffer.size else None
    return fresh is not None and fresh.strides == array.strides and slot.offset == 0


def _back_up_written_arrays(trial: Trial) -> list[tuple[np.ndarray, Any]]:
    """Let the tape begin by copying the random states and statistics that it goes on to change."""
    recorder = trial.recorder
    written = (x for call in recorder.calls for x in call.written() if isinstance(x, np.ndarray))
    arrays = {(address(x), x.shape, x.strides): x for x in written if x.flags.writeable}
    count = len(recorder.calls)
    with recorder:
        backups = [(array, recorder.slot_of(tape.copy(array))) for array in arrays.values()]
    recorder.calls[:] = recorder.calls[count:] + recorder.calls[:count]
    return backups
