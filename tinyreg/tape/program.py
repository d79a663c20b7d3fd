"""Turns a recorder's log into a tape: assigns memory to temporaries, and encodes the calls."""

import contextlib
import gc
import itertools
import math
import struct
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from tinyreg.jit.calling import WORD_COUNT, WORDS
from tinyreg.jit.compiler import Kernel
from tinyreg.tape import player, thread_pool
from tinyreg.tape.recorder import (
    Buffer,
    Call,
    CaptureError,
    Recorder,
    Slot,
    address,
    array_at,
    recording,
    to_cache_line,
)

Arrays = tuple[np.ndarray, ...]

KEEPS_A_TENSOR = "the step keeps one of its tensors, which a replay would overwrite"


class Memory:
    """Where each buffer is in a replay, which is given a tuple of arrays.

    The `separate` buffers each have one of those. All others share the last, of `size` bytes.
    There a temporary takes over the place of one whose last use has just passed, if it is as large,
    because that memory is probably still in the cache. `kept` temporaries never give theirs up.
    """

    def __init__(
        self, calls: list[Call], separate: Sequence[Buffer] = (), kept: Collection[Buffer] = ()
    ) -> None:
        # For each buffer: which array, how far into it, and whether to count from a cache line.
        self.places = {buffer: (i, 0, buffer.aligned) for i, buffer in enumerate(separate)}
        self.size = 0
        uses = [list(_buffers_in((*call.args, *call.results))) for call in calls]
        last_use = {buffer: index for index, buffers in enumerate(uses) for buffer in buffers}
        spare: dict[int, list[int]] = defaultdict(list)
        expiring: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for index, buffers in enumerate([*uses, list(kept)]):
            for buffer in buffers:
                if buffer not in self.places:
                    size = buffer.size + -buffer.size % 64
                    if not spare[size]:
                        spare[size].append(self.size)
                        self.size += size
                    self.places[buffer] = len(separate), (start := spare[size].pop()), True
                    if buffer not in kept:
                        expiring[last_use[buffer]].append((size, start))
            for size, start in expiring.pop(index, ()):
                spare[size].append(start)
        self.size += 64

    def find(self, value: Any, arrays: Arrays) -> Any:
        """The array that a slot stands for. Tuples and lists are searched for slots."""
        if type(value) is tuple or type(value) is list:
            return type(value)([self.find(item, arrays) for item in value])
        if type(value) is not Slot:
            return value
        index, start, aligned = self.places[value.buffer]
        start += value.offset + (to_cache_line(arrays[index]) if aligned else 0)
        return array_at(arrays[index], start, value.shape, value.strides, value.dtype)


_NO_BUFFERS = Memory([])


class NativeCalls:
    """Consecutive kernel calls, which are replayed without returning to Python."""

    def __init__(self, calls: list[Call], memory: Memory = _NO_BUFFERS) -> None:
        self.calls = calls  # holding the calls keeps alive the arrays that the rows point to
        self.memory, self.parts = memory, max(call.parts for call in calls)
        words: list[int] = []
        moves: list[int] = []
        for call in calls:
            _encode(call, memory, words, moves)
        self.rows = as_words(words)
        job, end = address(thread_pool.job), player.MOVES + len(moves)
        self._program = as_words([address(self.rows), len(words), job, 0, 0, end, *moves])
        self._address = address(self._program)

    def play(self, times: int, arrays: Arrays) -> None:
        if self.parts > 1:
            thread_pool.wake(self.parts - 1)
        try:
            return player.play(self._address, times, id(arrays))
        except ValueError as error:  # from a ufunc's loop: see `primitives.apply`
            raise RuntimeError(str(error)) from None
        except player.KernelError:
            kernel, args, parts, *_ = self.calls[self._program[player.FAILED]]
        # The compiled loop reports only that the call failed. Repeating the call from Python
        # raises the kernel's own error, with its message.
        kernel(*self.memory.find((0, 1, *args[2:]) if parts > 1 else args, arrays))
        raise RuntimeError(f"the kernel {kernel.__name__} failed")


class PythonCall:
    """A call that has no kernel. Its results are copied to where later calls expect them."""

    def __init__(self, call: Call, memory: Memory) -> None:
        self.call, self.memory = call, memory

    def bound_to(self, arrays: Arrays) -> Callable[[], None]:
        args, targets = self.memory.find((self.call.args, self.call.results), arrays)
        return lambda: self._run(args, targets)

    @np.errstate(all="ignore")
    def _run(self, args: Any, targets: Any) -> None:
        result = self.call.function(*args)
        values = result if isinstance(result, tuple) else (result,)
        for target, value in zip(targets, values, strict=False):
            if np.shape(value) != target.shape:
                raise CaptureError("a shape in the step changed with the data: pass capture=False")
            target[...] = value


class Tape:
    """Recorded calls. `play_on(times, arrays)` runs them on any arrays that suit `memory`."""

    def __init__(self, calls: list[Call], memory: Memory) -> None:
        self.memory = memory
        self._own_arrays: Arrays = ()
        self.segments: list[NativeCalls | PythonCall] = []
        for native, group in itertools.groupby(calls, lambda call: type(call.function) is Kernel):
            if native:
                self.segments.append(NativeCalls(list(group), memory))
            else:
                self.segments += (PythonCall(call, memory) for call in group)

    @property
    def play_on(self) -> Callable[[int, Arrays], None]:
        match self.segments:
            case [NativeCalls() as only]:
                return only.play
        return self._play_segments

    def play(self, times: int = 1) -> None:
        """Replay calls that have no separate buffers, in memory that the tape keeps."""
        if not self._own_arrays:
            self._own_arrays = (np.empty(self.memory.size, np.uint8),)
            self._own_steps = self._bound_to(self._own_arrays)
        if len(self.segments) == 1 and type(self.segments[0]) is NativeCalls:
            return self.segments[0].play(times, self._own_arrays)
        _repeat(self._own_steps, times)

    def _play_segments(self, times: int, arrays: Arrays) -> None:
        _repeat(self._bound_to(arrays), times)

    def _bound_to(self, arrays: Arrays) -> list[Callable[[], None]]:
        return [
            each.bound_to(arrays) if isinstance(each, PythonCall) else partial(each.play, 1, arrays)
            for each in self.segments
        ]


def as_words(numbers: list[int]) -> np.ndarray:
    """`np.array(numbers, np.int64)`, three times as fast."""
    return np.frombuffer(bytearray(struct.pack(f"{len(numbers)}q", *numbers)), np.int64)


def _repeat(steps: list[Callable[[], None]], times: int) -> None:
    for _ in range(times):
        for step in steps:
            step()


def record(step: Callable[[], Any], *, strict: bool = False) -> Tape | str:
    """Run `step` once, and return its tape, or a string that says why it cannot be replayed.

    The step must write its results into arrays that existed before it. If any code still holds a
    temporary afterwards, a replay would overwrite it, so no tape is made. With `strict`, an action
    that a tape cannot repeat raises `CaptureError` where it happens.
    """
    with Recorder(strict) as recorder:
        step()
        for finish in recorder.at_end.values():
            finish()
    if recorder.obstacle:
        return recorder.obstacle
    if any_alive(recorder.buffers):
        gc.collect(1)  # a cycle of the step's own objects may be all that holds it
        if any_alive(recorder.buffers):
            return KEEPS_A_TENSOR
    return Tape(recorder.calls, Memory(recorder.calls))


@contextlib.contextmanager
def recorded_if_used(values: Iterable[Any]) -> Iterator[list[Any]]:
    """Compute lazy `values` for a block. Replays skip that work if nothing uses its temporaries.

    Computing them must write only to new temporaries. The list is emptied when the block ends.
    """
    if (recorder := recording()) is None:
        yield list(values)
        return
    first_call, first_buffer = len(recorder.calls), len(recorder.buffers)
    computed = list(values)
    end, buffers = len(recorder.calls), recorder.buffers[first_buffer:]
    yield computed
    computed.clear()
    used = (b for call in recorder.calls[end:] for b in _buffers_in((*call.args, *call.results)))
    if buffers and not any_alive(buffers) and set(buffers).isdisjoint(used):
        del recorder.calls[first_call:end]


def any_alive(buffers: Iterable[Buffer]) -> bool:
    return any(buffer.owner() is not None for buffer in buffers)


def _buffers_in(values: Any) -> Iterator[Buffer]:
    for value in values:
        if type(value) is Slot:
            yield value.buffer
        elif type(value) is tuple or type(value) is list:
            yield from _buffers_in(value)


def _encode(call: Call, memory: Memory, words: list[int], moves: list[int]) -> None:
    """Add a call's row to `words`: its arguments, flattened as Numba passes them."""
    kernel: Any = call.function
    start = len(words)
    words += call.entry or kernel.entry(call.args), call.parts, 0
    for value, is_float, traits in zip(call.args, kernel.floats, kernel.traits, strict=True):
        if value is None:
            words.append(0)
        elif is_float:
            words += struct.unpack("q", struct.pack("d", value))
        elif not traits and not isinstance(value, (Slot, np.ndarray)):
            words.append(int(value))
        else:
            # Numba's array struct: meminfo and parent (unused), size, item size and data pointer.
            if traits:
                words += 0, 0, math.prod(shape := value.shape), value.dtype.itemsize
            if type(value) is Slot:
                index, offset, aligned = memory.places[value.buffer]
                moves += len(words), index, offset + value.offset, 63 * aligned
                words.append(0)
            else:
                words.append(address(value))
            if traits:
                words += shape + value.strides
    words[start + WORD_COUNT] = len(words) - start - WORDS
