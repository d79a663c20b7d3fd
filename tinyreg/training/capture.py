"""Decides when a step may be recorded, and when a recording is out of date."""

import functools
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from types import MethodType
from typing import Any

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.nn import Module
from tinyreg.optim.fused import FusedOptimizer
from tinyreg.reach import Snapshot, Walk, is_ours, is_users
from tinyreg.reach.walk import Step
from tinyreg.regularizers import Regularizer

SLICE_SECONDS = 0.05  # native code cannot see Ctrl-C, so it returns to Python about this often

_PLAIN = {dict, list, tuple}
_WRAPPERS = (functools.partial, MethodType, staticmethod)  # judged by the function that they wrap


class StepRunner:
    """Runs a step eagerly at first, then records it, then replays it.

    `participants` are the model, loss, optimizer and regularizers whose code the step runs.
    """

    MAX_TAPES = 8

    def __init__(self, capture: bool | None, participants: list[Any], warm_up: int = 1) -> None:
        if not isinstance(capture, bool | None):
            raise ValueError(f"capture must be True, False or None, not {capture!r}")
        self.capture, self.participants, self.warm_up = capture, participants, warm_up
        self.watched = False  # whether `check` has been called, so that it needs a snapshot
        self.after_each: Callable[[], None] | None = None  # Python to run between two steps
        self.refresh: Callable[[], None] = self.check  # to call after the user's loader has run
        self.start_over()

    def start_over(self) -> None:
        """Forget the recordings."""
        self.tapes: dict[Hashable, tape.Tape] = {}
        self.obstacle = "capture=False" if self.capture is False else None
        # The first steps run eagerly, so that lazy layers and the optimizer can allocate their
        # tensors before anything is recorded.
        self._eager_runs = self.warm_up
        self._snapshot: Snapshot | None = None
        self._slice = 16

    def run(self, key: Hashable, times: int, step: Callable[..., None], *args: Any) -> None:
        """Call `step(*args)` `times` times.

        Calls with the same key must do the same work, because they share a tape. A call whose key
        is None is never recorded.
        """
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
        """Drop the tapes if a participant has changed. Call this after running the user's code."""
        self.watched = True
        if self.tapes and not (self._snapshot and self._snapshot.holds()):
            self.start_over()

    def _record(self, key: Hashable, step: Callable[[], None]) -> None:
        walk = _walk(self.participants, per_step=True)
        if not (self.capture or self.tapes) and (found := next(_foreign(walk), None)):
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
            self.tapes[key] = result
            if self.watched:
                self._snapshot = Snapshot(walk)
            self._slice = max(
                1, min(self._slice, int(SLICE_SECONDS / (time.perf_counter() - start)))
            )


def foreign_code(roots: list[Any], per_step: bool = False) -> Iterator[str]:
    """The names of classes and functions, reachable from `roots`, that tinyreg did not write.

    `per_step` leaves out the regularizers' schedules and `on=` selectors, which run only between
    epochs or at the start.
    """
    return _foreign(_walk(roots, per_step))


def _walk(roots: list[Any], per_step: bool) -> Walk:
    fused = {id(g) for root in roots if isinstance(root, FusedOptimizer) for g in root.param_groups}

    def read_afresh(value: Any) -> Iterable[str]:
        """The names of settings that may change without making a tape out of date."""
        if id(value) in fused:
            return value.keys() - {"params"}
        return ("on", *value.strengths) if per_step and isinstance(value, Regularizer) else ()

    return Walk({str(i): root for i, root in enumerate(roots)}, contents=False, skip=read_afresh)


def _foreign(walk: Walk) -> Iterator[str]:
    for step in walk:
        value = step.value
        if type(value) in _PLAIN or is_ours(value) or isinstance(value, _WRAPPERS):
            continue
        acts = callable(value) or hasattr(value, "step")
        if acts and not _is_passive(step):
            code = getattr(value, "__code__", None)  # `functools.wraps` copies every other name
            yield code.co_qualname if code else getattr(value, "__qualname__", type(value).__name__)


def _is_passive(step: Step) -> bool:
    """Whether the value lies inside a user's data object, which tinyreg stores but never calls."""
    while step.parent is not None:
        step = step.parent
        owner = step.value
        if is_users(owner) and not (callable(owner) or any(map(is_ours, type(owner).__mro__))):
            return True
    return False


def _held_arrays(participants: list[Any]) -> list[int]:
    modules = (m for root in participants if isinstance(root, Module) for m in root.modules())
    return [id(t._array) for m in modules for t in vars(m).values() if isinstance(t, Tensor)]
