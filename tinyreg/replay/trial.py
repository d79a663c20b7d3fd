"""Runs a call once under a recorder, and finds out whether it changed its world."""

from collections.abc import Callable
from typing import Any

from tinyreg.autograd.graph import Variable, tick
from tinyreg.autograd.modes import mode
from tinyreg.reach.snapshot import Snapshot
from tinyreg.replay.world import World
from tinyreg.tape.recorder import Recorder, Slot


class Trial:
    """`inputs` are the tensors that each replay will get anew. `owner` has the recording."""

    recorder: Recorder
    lent: dict[int, Any]  # by each input's `id`, the array that it had during the call

    def __init__(self, owner: object, world: World, inputs: list[Any]) -> None:
        self.owner, self.world, self.inputs = owner, world, inputs
        self.world_versions = list({id(x._version): x._version for x in world.tensors}.values())
        self.obstacle: str | None = None

    def run(self, function: Callable[[], Any], knows_gradients: bool) -> Any:
        if not {id(x._version) for x in self.inputs}.isdisjoint(map(id, self.world_versions)):
            self.obstacle = "its input is one of its own tensors"
            return function()
        self._snapshot, self.began = Snapshot(self.world.places), tick()
        before = self._state()
        self.recorder = Recorder(whole_step=False, knows_gradients=knows_gradients)
        loans = [(x, x._array, self.recorder.borrow(x._array)) for x in self.inputs]
        self.lent = {id(tensor): lent for tensor, _, lent in loans}
        try:
            for tensor, _, lent in loans:
                tensor._array = lent
            with self.recorder:
                output = function()
        finally:
            for tensor, own, lent in loans:
                if tensor._array is lent:
                    tensor._array = own
        self.obstacle = self.recorder.obstacle or first_change(self._snapshot)
        if self._state() != before:
            self.obstacle = self.obstacle or "it changes its input, or the gradient mode"
        return output

    def edited_inputs(self) -> list[Any]:
        return [tensor for tensor in self.inputs if tensor._version[0] > self.began]

    def edited_versions(self) -> list[Any]:
        return [version for version in self.world_versions if version[0] > self.began]

    def compiled_snapshot(self) -> Snapshot:
        """It must not keep the owner alive, or a model would outlive its last use."""
        self._snapshot.compile(unowned=self.owner)
        return self._snapshot

    def _state(self) -> list[Any]:
        return [mode.enabled] + [
            (id(x._array), x._node, len(vars(x)), x._node and len(x._node.hooks or ()))
            for x in self.inputs
        ]


def edits_arguments(recorder: Recorder) -> bool:
    """Whether a recorded call writes into memory that the recorder has borrowed."""
    written = {x.buffer for call in recorder.calls for x in call.written() if type(x) is Slot}
    return not written.isdisjoint(recorder.arguments)


def first_change(snapshot: Snapshot, only_tensors: bool = False) -> str | None:
    """Say what a step has changed since the snapshot, if anything."""
    changes = list(snapshot.changes())
    for name, _, new in changes:
        if isinstance(new, Variable):
            return f"the step keeps a tensor in {name}: copy_() into a buffer instead"
    return f"the step changes {changes[0].name}" if changes and not only_tensors else None
