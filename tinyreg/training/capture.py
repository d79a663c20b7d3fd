"""Decides when a step may be recorded, and when a recording is out of date."""

import functools
import time
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.nn import Module
from tinyreg.optim import Optimizer
from tinyreg.optim.fused import FusedOptimizer
from tinyreg.regularizers import Regularizer
from tinyreg.utils._ownership import is_ours

SLICE_SECONDS = 0.05  # native code cannot see Ctrl-C, so it returns to Python about this often


class Repeater:
    """Runs a step eagerly at first, then records it, then replays it.

    `participants` are the model, loss, optimizer and regularizers whose code the step runs.
    """

    MAX_TAPES = 8

    def __init__(self, capture: bool | None, participants: list[Any], warm_up: int = 1) -> None:
        if not isinstance(capture, bool | None):
            raise ValueError(f"capture must be True, False or None, not {capture!r}")
        self.capture, self.participants, self.warm_up = capture, participants, warm_up
        self.after_each: Callable[[], None] | None = None  # Python to run between two steps
        self._start_over()

    def _start_over(self) -> None:
        self.tapes: dict[Hashable, tape.Tape] = {}
        self.obstacle = "capture=False" if self.capture is False else None
        self._eager_runs = self.warm_up  # these let lazy layers and optimizer state take shape
        self._fingerprint: list[Any] = []
        self._slice = 16

    def run(self, key: Hashable, times: int, step: Callable[..., None], *args: Any) -> None:
        """Call `step(*args)`, `times` over. Calls with the same key, unless None, do the same."""
        if self.after_each is None:
            return self._run(key, times, step, args)
        for _ in range(times):
            self._run(key, 1, step, args)
            self.after_each()

    def _run(self, key: Hashable, times: int, step: Callable[..., None], args: Any) -> None:
        while times and key not in self.tapes:
            if self.obstacle or self._eager_runs > 0 or key is None:
                step(*args)
                self._eager_runs -= 1
            else:
                self._record(key, functools.partial(step, *args))
            times -= 1
        while times:
            count, start = min(times, self._slice), time.perf_counter()
            self.tapes[key].play(count)
            times -= count
            if count == self._slice:
                seconds = time.perf_counter() - start
                self._slice = max(1, min(4 * count, int(count * SLICE_SECONDS / (seconds + 1e-9))))

    def check(self) -> None:
        """Call this after any code of the user's. If that changed the step, it is recorded anew."""
        if self.tapes and self._fingerprint != fingerprint(self.participants):
            self._start_over()

    def _record(self, key: Hashable, step: Callable[[], None]) -> None:
        if not self.capture and (
            found := next(foreign_code(self.participants, per_step=True), None)
        ):
            self.obstacle = (
                f"{found} is your own code: if it does the same on every step, pass capture=True"
            )
            return step()
        start, before = time.perf_counter(), self.capture and _held_arrays(self.participants)
        result = tape.record(step, strict=bool(self.capture))
        if before and before != _held_arrays(self.participants):
            result = "the step keeps or swaps tensors: copy_() into a buffer instead"
        if isinstance(result, str):
            self.obstacle, self.tapes = result, {}
        else:
            self.tapes[key], self._fingerprint = result, fingerprint(self.participants)
            self._slice = max(
                1, min(self._slice, int(SLICE_SECONDS / (time.perf_counter() - start)))
            )


def foreign_code(roots: list[Any], per_step: bool = False) -> Iterator[str]:
    """The names of classes and functions, reachable from `roots`, that tinyreg did not write.

    `per_step` leaves out what runs only between epochs or at the start: schedules and selectors.
    """
    stack, seen = list(roots), set()
    while stack:
        value = stack.pop()
        if type(value) in (int, float, bool, str, type(None)) or id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, Tensor):
            stack += (value._node and value._node.hooks or {}).values()
        elif isinstance(value, dict):
            stack += value.values()
        elif isinstance(value, list | tuple):
            stack += value
        elif isinstance(value, functools.partial):
            stack += (value.func, value.keywords)
        elif is_ours(type(value)):
            skipped = (
                ("on", *value.strengths) if per_step and isinstance(value, Regularizer) else ()
            )
            stack += (
                item for name, item in getattr(value, "__dict__", {}).items() if name not in skipped
            )
            stack += (getattr(type(value), name, None) for name in ("forward", "step"))
        elif hasattr(value, "__qualname__"):
            if not is_ours(value):
                yield value.__qualname__
        elif callable(value) or hasattr(value, "step") or isinstance(value, Regularizer):
            yield type(value).__qualname__


def fingerprint(participants: list[Any]) -> list[Any]:
    """Everything that a recording takes for granted, in a form that is quick to compare."""
    facts: list[Any] = []
    for participant in participants:
        if isinstance(participant, Module):
            for module in participant.modules():
                facts += map(_fact, vars(module).values())
        elif isinstance(participant, Optimizer):
            facts += map(_fact, vars(participant).values())
            for group in participant.param_groups:
                if not isinstance(participant, FusedOptimizer):  # that one reads them afresh
                    facts += (value for name, value in group.items() if name != "params")
                for parameter in group["params"]:
                    facts += map(_fact, (parameter, *participant.state.get(parameter, {}).values()))
    return facts


def _held_arrays(participants: list[Any]) -> list[int]:
    modules = (m for root in participants if isinstance(root, Module) for m in root.modules())
    return [id(t._array) for m in modules for t in vars(m).values() if isinstance(t, Tensor)]


def _fact(value: Any) -> Any:
    if isinstance(value, Tensor):
        return id(value._array), value._node and len(value._node.hooks or ())
    if type(value) is dict:  # hooks, mostly
        return tuple(map(id, value.values()))
    return (
        value if isinstance(value, int | float | str | None) else type(value) is list or id(value)
    )
