"""Records a function that updates weights from their gradients, and replays it on new gradients."""

from collections.abc import Callable
from operator import attrgetter, is_
from typing import Any

import numpy as np

from tinyreg.autograd.graph import tick
from tinyreg.reach.snapshot import Place
from tinyreg.replay.trial import Trial
from tinyreg.replay.world import World
from tinyreg.tape import player
from tinyreg.tape.program import KEEPS_A_TENSOR, Memory, Tape, any_alive
from tinyreg.tape.recorder import address

_GRADIENT, _GRADIENTS_NODE = attrgetter("_grad._array"), attrgetter("_grad._node")


class Update:
    def __init__(self, trial: Trial, weights: list[Any]) -> None:
        recorder, edited = trial.recorder, set(map(id, trial.edited_inputs()))
        memory = Memory(recorder.calls, recorder.arguments)
        self._play, self._size = Tape(recorder.calls, memory).play_on, memory.size
        self._weights, self._edited = weights, trial.edited_versions()
        self._with_edited_gradient = [weight for weight in weights if id(weight._grad) in edited]
        self._layouts = player.layouts_of(tuple(map(_GRADIENT, weights)))
        self._address = address(self._layouts)
        self._dtypes = [weight._grad._array.dtype for weight in weights]  # those hold their ids
        # Only users' code can compute with a gradient's graph, which `create_graph=True` leaves.
        self._without_graph = weights if trial.world.has_users_code else ()
        self.snapshot = trial.compiled_snapshot()

    def replay(self) -> bool:
        """Make the update, or return False if the gradients are laid out otherwise or missing."""
        try:
            arrays = *map(_GRADIENT, self._weights), np.empty(self._size, np.uint8)
        except AttributeError:
            return False
        if not (player.have_layouts(id(arrays), self._address) and self.snapshot.holds()):
            return False
        if self._without_graph and any(map(_GRADIENTS_NODE, self._without_graph)):
            return False
        self._play(1, arrays)
        now = tick()
        for version in self._edited:
            version[0] = now
        for weight in self._with_edited_gradient:
            weight._grad._version[0] = now
        return True


def record(owner: object, world: World, function: Callable[[], Any]) -> tuple[Any, Update | str]:
    """Make the call. Return its output, and its recording or the reason why there is none."""
    weights = [tensor for tensor in world.tensors if tensor._grad is not None]
    gradients = [weight._grad for weight in weights]
    world.places += (Place("attribute", x, "_grad", None) for x in world.tensors if x._grad is None)
    if len({id(gradient._version) for gradient in gradients}) < len(gradients):
        return function(), "two gradients share their memory"
    if world.has_users_code and any(map(_GRADIENTS_NODE, weights)):
        return function(), "its gradients have graphs"
    trial = Trial(owner, world, gradients)
    output = trial.run(function, knows_gradients=True)
    if trial.obstacle:
        return output, trial.obstacle
    if output is not None or trial.recorder.differentiates:
        return output, "it returns a value, or takes a gradient"
    if not all(map(is_, gradients, (weight._grad for weight in weights))):
        return output, "it replaces a gradient"
    if any_alive(trial.recorder.buffers):
        return output, KEEPS_A_TENSOR
    return output, Update(trial, weights)
