"""Decides when a step may be recorded, and when a recording is out of date."""

import functools
import inspect
import time
from collections.abc import Callable, Hashable, Iterator, Mapping
from types import MethodType
from typing import Any

from tinyreg import replay, tape
from tinyreg.reach import Walk, is_ours, is_users
from tinyreg.reach.snapshot import Snapshot
from tinyreg.reach.walk import Skip, Step, skip_nothing
from tinyreg.replay import World, switches
from tinyreg.replay.trial import first_change
from tinyreg.tape.program import KEEPS_A_TENSOR

SLICE_SECONDS = 0.05  # native code cannot see Ctrl-C, so it returns to Python about this often

_PLAIN = {dict, list, tuple}
_WRAPPERS = (functools.partial, MethodType, staticmethod)  # judged by the function that they wrap


class StepRunner:
    """Runs a step eagerly at first, then records it, then replays it.

    `roots` are the model, loss, optimizer and regularizers whose code the step runs, by name.
    `skip` is as for a `World`.
    """

    MAX_TAPES = 8
    WORTH_A_RECORDING = 16  # replays

    def __init__(
        self,
        capture: bool | None,
        roots: Mapping[str, Any],
        warm_up: int = 1,
        skip: Skip = skip_nothing,
    ) -> None:
        if not isinstance(capture, bool | None):
            raise ValueError(f"capture must be True, False or None, not {capture!r}")
        self.capture = capture
        self.roots, self.warm_up, self.skip = roots, warm_up, skip
        self.watched = False  # whether code of the user's runs between steps, and may change them
        self.after_each: Callable[[], None] | None = None  # Python to run between two steps
        self.refresh: Callable[[], None] = self.check  # to call after the user's code has run
        self.before_recording: Callable[[], None] = lambda: None  # if the user's code takes part
        self.has_users_code = False
        self.obstacle: str | None = None
        self.replays = 0
        self._drops, self._cause_of_drop = 0, ""
        self.tapes: dict[Hashable, tape.Tape] = {}
        self._variants: dict[Hashable, dict[Hashable, tape.Tape]] = {}
        self._world: World | None = None
        self._snapshot: Snapshot | None = None
        self._recorded = False  # whether any variant has a tape
        # The first steps run eagerly, so that lazy layers and the optimizer can allocate their
        # tensors before anything is recorded.
        self._eager_runs: float = warm_up
        self._replays_before, self._slice = 0, 16

    def _start_over(self) -> None:
        """Forget the recordings. If they did not pay, wait longer before making the next."""
        paid = self.replays - self._replays_before >= self.WORTH_A_RECORDING
        self.warm_up = 1 if paid else 2 * self.warm_up
        self._drop()
        self._replays_before = self.replays

    def _drop(self) -> None:
        """Forget recordings that are out of date, and note why."""
        if self._snapshot:
            changed = self._snapshot.name_of_change() or "something that the step reads"
            self._drops += 1
            verb = "keeps changing" if self._drops > 1 else "changed"
            self.obstacle = self._cause_of_drop = f"{changed} {verb} between steps"
        self._forget()

    def switch_to(self, variant: Hashable) -> None:
        """Use the tapes of another variant of the step, such as one with momentum."""
        if variant not in self._variants:
            self._variants[variant], self._eager_runs = {}, max(self._eager_runs, 1)
        self.tapes = self._variants[variant]
        # A scheduler may have taken a step, and the user's code may read what that changes.
        self.watched |= self._recorded and self.has_users_code

    def _forget(self) -> None:
        for tapes in (self.tapes, *self._variants.values()):
            tapes.clear()
        self._snapshot, self._recorded, self._eager_runs = None, False, self.warm_up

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
        if self.watched and self._recorded and not (self._snapshot and self._snapshot.holds()):
            self._start_over()
        if self.capture is False or (not self.capture and (reason := switches.obstacle())):
            self.obstacle = "capture=False" if self.capture is False else reason
            self._forget()
            for _ in range(times):
                replay.as_a_whole(step, args, {})
            return
        while times and key not in self.tapes:
            if self._eager_runs <= 0 and key is not None:
                replay.as_a_whole(self._record, (key, functools.partial(step, *args)), {})
            elif self.obstacle or key is None:  # the model alone may still be replayed
                step(*args)
            else:
                replay.as_a_whole(step, args, {})
            self._eager_runs -= 1
            times -= 1
        self.replays += times
        while times:
            count, start = min(times, self._slice), time.perf_counter()
            self.tapes[key].play(count)
            times -= count
            if count == self._slice:
                seconds = time.perf_counter() - start
                self._slice = max(1, min(4 * count, int(count * SLICE_SECONDS / (seconds + 1e-9))))

    def check(self) -> None:
        """Call this after running the user's code, so that the next step looks for changes."""
        self.watched = True

    def _record(self, key: Hashable, step: Callable[[], None]) -> None:
        if self._snapshot and not self._snapshot.holds():  # an eager step has changed something
            self._drop()
        # With no code of the user's in or between the steps, an earlier look still holds.
        if self._world is None or self.has_users_code or self.watched or not self._recorded:
            self._world = World(self.roots, self.skip)
        world = self._world
        if tape.recording() or (world.obstacle and not self.capture):
            self._give_up(world.obstacle or "it runs inside another recording")
            return step()
        before = None
        self.has_users_code = world.has_users_code or bool(world.obstacle)
        if self.has_users_code:
            self.before_recording()
            before = Snapshot(world.places)
        start, result = time.perf_counter(), tape.record(step, strict=bool(self.capture))
        changed = before and first_change(before, only_tensors=bool(self.capture))
        if isinstance(result, str):
            return self._give_up(changed if changed and result == KEEPS_A_TENSOR else result)
        if changed:
            return self._give_up(changed)
        self.tapes[key], self.obstacle, self._recorded = result, None, True
        if before and not self.capture:
            self._snapshot = before
        elif self.watched or before:
            self._snapshot = Snapshot(world.places)
        seconds = time.perf_counter() - start
        self._slice = max(1, min(self._slice, int(SLICE_SECONDS / seconds)))

    def _give_up(self, obstacle: str) -> None:
        """Try again much later, as the first steps of a model may be special."""
        self.obstacle, self.warm_up = obstacle, 16 * self.warm_up
        self._forget()

    def report(self, model: Any, caller: str) -> None:
        """Leave the outcome where `explain` finds it."""
        outcome = f"replayed {self.replays} steps" if self.replays else "eager"
        reason = self.obstacle or ("" if self.replays else "the run was too short")
        if reason:
            outcome += f"{', and then eager' if self.replays else ''}, because {reason}"
        elif self._drops > 1:
            outcome += f", and at times eager, because {self._cause_of_drop}"
        replay.replayer_of(model).notes[caller] = outcome


def foreign_code(roots: list[Any]) -> Iterator[str]:
    """The names of classes and functions, reachable from `roots`, that tinyreg did not write."""
    return _foreign(Walk({str(i): root for i, root in enumerate(roots)}, contents=False))


def _foreign(walk: Walk) -> Iterator[str]:
    for step in walk:
        value = step.value
        if type(value) in _PLAIN or is_ours(value) or isinstance(value, _WRAPPERS):
            continue
        acts = callable(value) or inspect.getattr_static(value, "step", None) is not None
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
