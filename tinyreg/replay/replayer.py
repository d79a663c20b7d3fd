"""Decides, call by call, whether to run a function eagerly, to record it, or to replay it.

Every decision counts calls and never seconds, so a program takes the same path each time.
"""

import functools
import gc
import threading
import weakref
from collections.abc import Callable, Hashable, Mapping
from itertools import repeat
from operator import is_
from typing import Any, TypeVar

from tinyreg.autograd.modes import mode
from tinyreg.ops.base.exact_reads import listeners
from tinyreg.reach.walk import Skip, skip_nothing
from tinyreg.replay import forward, switches, updates, values
from tinyreg.replay.switches import state
from tinyreg.replay.world import World
from tinyreg.tape import recorders, recording

WARM_UP = 24  # eager calls at the start, so that a short script pays for no recording
MISSES = 4  # calls of one kind that find no recording, before one is made
# Attempts to record are paid from an allowance, in units of an eager call's time. A replay adds
# what it saves, and an eager call a small share of its time, which bounds the loss if all fail.
COST, SAVING, SHARE, MOST_ALLOWANCE = 12, 0.5, 1 / 50, 100
PATIENCE = 100  # calls in a row without a replay, after which even looking for one pauses
MOST_KINDS, MOST_WORLDS = 16, 3  # of arguments that have recordings, and of worlds for each

Roots = Callable[[], Mapping[str, Any]]

# A trial swaps the arrays of its inputs, which two threads might share.
_trial_lock = threading.Lock()
_with_recordings: "weakref.WeakSet[Replayer]" = weakref.WeakSet()


class Replayer:
    """The recordings of one function. `obstacle` says why the last attempt at one failed."""

    def __init__(self) -> None:
        self.recordings: dict[Hashable, list[Any]] = {}
        self.obstacle: str | None = None
        self.replays = 0
        self.outdated, self.changed = 0, ""  # how often no recording held any more, and the cause
        self.notes: dict[str, str | Replayer] = {}  # for `explain`: larger steps that include this
        self._pause, self._allowance, self._paid, self._idle = WARM_UP, 3.0 * COST, 0, 0
        self._misses: dict[Hashable, int] = {}  # negative after an attempt has failed

    def call(
        self,
        owner: Any,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        kind: Hashable = None,
        roots: Roots | None = None,
        skip: Skip = skip_nothing,
    ) -> Any:
        """`function(*args, **kwargs)`, whose world is that of `roots()`, or else of `owner`.

        Calls of another `kind` get other recordings.
        """
        if self._pause or (recorders and recording()) or listeners or switches.obstacle():
            return self._paused(function, args, kwargs)
        inputs: list[Any] = []
        objects: list[Any] = []
        if len(args) == 1 and not kwargs:
            key: tuple[Any, ...] = kind, mode.enabled, values.describe(args[0], inputs, objects)
        else:
            given = (*args, kwargs) if kwargs else args
            parts = map(values.describe, given, repeat(inputs), repeat(objects))
            key = kind, mode.enabled, *parts, len(args)
        if len(inputs) > 1:
            inputs, shared = values.sharing(inputs)
            key += (shared,)
        for known in self.recordings.get(key, ()):
            if known.snapshot.holds() and known.world_tensors.isdisjoint(map(id, inputs)):
                if known.expansions > 2 + known.replays // 4:
                    self._give_up(key, "its graph is needed, as for create_graph, grad() or a hook")
                elif (output := known.replay(inputs)) is not forward.FAILED:
                    self.replays += 1
                    return output
                return function(*args, **kwargs)
        record = functools.partial(_record_call, owner, function, args, kwargs, roots, skip)
        return self._missed(key, record, function, args, kwargs)

    def update(
        self,
        owner: Any,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kind: Hashable,
        roots: Roots | None,
        skip: Skip = skip_nothing,
    ) -> Any:
        """`function(*args)`, which reads nothing but the world of `roots()` and its gradients."""
        if self._pause or (recorders and recording()) or listeners or switches.obstacle():
            return self._paused(function, args, {})
        key = kind, mode.enabled
        for known in self.recordings.get(key, ()):
            if known.replay():
                self.replays += 1
                return None
        record = functools.partial(_record_update, owner, function, args, roots, skip)
        return self._missed(key, record, function, args, {})

    def changing(self) -> str | None:
        """What outdates the recordings, if that happens more often than a few modes explain."""
        return f"{self.changed} keeps changing" if self.outdated >= MOST_WORLDS else None

    def _paused(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if self._pause:
            self._pause -= 1
            if self.obstacle:  # its parts may still be replayed
                return function(*args, **kwargs)
        return as_a_whole(function, args, kwargs)

    def _missed(self, key: Hashable, record: Any, function: Any, args: Any, kwargs: Any) -> Any:
        earned, self._paid = self.replays - self._paid, self.replays
        self._allowance = min(self._allowance + SAVING * earned + SHARE, MOST_ALLOWANCE)
        self._idle = 0 if earned else self._idle + 1
        if len(self._misses) > 4 * MOST_KINDS:
            self._misses.clear()
        misses = self._misses[key] = self._misses.get(key, 0) + 1
        known = self.recordings.get(key) if misses == MISSES else None
        if known and (changed := known[0].snapshot.name_of_change()):
            self.outdated, self.changed = self.outdated + 1, changed
        if self._idle > PATIENCE:
            cause = self.changing() or "its arguments or attributes keep changing"
            self._take_a_pause(self.obstacle or cause)
        if misses <= 0:
            return function(*args, **kwargs)
        if misses < MISSES or self._allowance < COST or not _trial_lock.acquire(blocking=False):
            return as_a_whole(function, args, kwargs)
        try:
            self._allowance -= COST
            output, result = as_a_whole(record, (), {})
        finally:
            _trial_lock.release()
        if isinstance(result, str):
            self._give_up(key, result)
        else:
            self._keep(key, result)
        return output

    def _keep(self, key: Hashable, result: Any) -> None:
        others = {k: v for k, v in list(self.recordings.items())[1 - MOST_KINDS :] if k != key}
        self.recordings = others | {key: [result, *self.recordings.get(key, ())][:MOST_WORLDS]}
        self.obstacle, self._misses[key] = None, 0
        _with_recordings.add(self)
        if _forget_recordings not in gc.callbacks:
            gc.callbacks.append(_forget_recordings)

    def _give_up(self, key: Hashable, reason: str) -> None:
        self.recordings = {k: v for k, v in self.recordings.items() if k != key}
        self.obstacle, self._misses[key] = reason, -2 * PATIENCE
        if not self.recordings:
            self._take_a_pause(reason)

    def _take_a_pause(self, reason: str) -> None:
        """Run eagerly until the next attempt is paid for."""
        self.recordings, self.obstacle, self._idle = {}, reason, 0
        self._pause, self._allowance = round(COST / SHARE), COST


def _record_call(
    owner: Any, function: Any, args: Any, kwargs: Any, roots: Roots | None, skip: Skip
) -> tuple[Any, Any]:
    before = values.describe((args, kwargs), tensors := list[Any](), objects := list[Any]())
    named = {f"argument {i}": value for i, value in enumerate(objects)}
    named |= {type(x).__name__: type(x) for x in tensors}  # a subclass may override their methods
    world = World({**(roots() if roots else {"self": owner}), **named}, skip)
    if world.obstacle:
        return function(*args, **kwargs), world.obstacle
    trial = forward.Trial(owner, world, values.sharing(tensors)[0])
    output, result = forward.record(trial, functools.partial(function, *args, **kwargs))
    same = values.describe((args, kwargs), after := list[Any](), []) == before
    if isinstance(result, str):
        return output, result
    result.objects = objects
    return output, result if same and all(map(is_, after, tensors)) else "it changes its arguments"


def _record_update(
    owner: Any, function: Any, args: Any, roots: Roots | None, skip: Skip
) -> tuple[Any, Any]:
    if (world := World(roots() if roots else {"self": owner}, skip)).obstacle:
        return function(*args), world.obstacle
    return updates.record(owner, world, functools.partial(function, *args))


Result = TypeVar("Result")


def as_a_whole(function: Callable[..., Result], args: Any, kwargs: Any) -> Result:
    """Call a function eagerly, and record none of the modules inside it on their own."""
    outermost, state.outermost = state.outermost, False
    try:
        return function(*args, **kwargs)
    finally:
        state.outermost = outermost


def _forget_recordings(phase: str, info: dict[str, int]) -> None:
    """A recording keeps its world alive, which may lead back to its owner. A full collection must
    be able to free that."""
    if info["generation"] == 2 and phase == "start":
        for replayer in list(_with_recordings):
            replayer.recordings = {}


# Kept apart from their owners, so that no copy, pickle or `vars()` shows them.
replayers: dict[int, Replayer] = {}


def replayer_of(owner: object) -> Replayer:
    if id(owner) not in replayers:
        replayers[id(owner)] = Replayer()
        weakref.finalize(owner, replayers.pop, id(owner), None).atexit = False
    return replayers[id(owner)]
