"""Turns a recorder's log into a tape: assigns memory to temporaries, and encodes the calls."""

import gc
import itertools
import struct
from collections import defaultdict
from collections.abc import Callable
from threading import get_ident
from typing import Any, cast

import numpy as np

from tinyreg.jit.compiler import Kernel
from tinyreg.tape import player, thread_pool
from tinyreg.tape.recorder import (
    Buffer,
    Call,
    CaptureError,
    Recorder,
    Slot,
    address,
    aligned_empty,
    recorders,
)


class NativeCalls:
    """Consecutive kernel calls, which are replayed without returning to Python."""

    def __init__(self, calls: list[Call]) -> None:
        self.calls = calls  # holding the calls keeps alive the arrays that the rows point to
        self.rows = np.frombuffer(bytearray().join(map(_encode, calls)), np.int64)
        self.parts = max(call.parts for call in calls)
        self.failed = np.array([-1])

    def play(self, times: int) -> None:
        if self.parts > 1:
            thread_pool.wake(self.parts - 1)
        try:
            player.play(self.rows, times, thread_pool.job, self.failed)
        except ValueError as error:  # from a ufunc's loop: see `primitives.apply`
            raise RuntimeError(str(error)) from None
        if self.failed[0] >= 0:
            kernel, args, parts, _ = self.calls[self.failed[0]]
            self.failed[0] = -1
            # The compiled loop reports only that the call failed. Repeating the call from Python
            # raises the kernel's own error, with its message.
            kernel(*((0, 1, *args[2:]) if parts > 1 else args))
            raise RuntimeError(f"the kernel {kernel.__name__} failed")


class PythonCall:
    """A call that has no kernel. Its results are copied to where later calls expect them."""

    def __init__(self, call: Call) -> None:
        self.call = call

    @np.errstate(all="ignore")
    def play(self, times: int) -> None:
        function, args, _, targets = self.call
        for _ in range(times):
            result = function(*args)
            for target, value in zip(
                targets, result if isinstance(result, tuple) else (result,), strict=False
            ):
                if np.shape(value) != target.shape:
                    raise CaptureError(
                        "a shape in the step changed with the data: drop capture=True"
                    )
                target[...] = value


class Tape:
    """A recorded step."""

    def __init__(self, calls: list[Call]) -> None:
        self.segments: list[NativeCalls | PythonCall] = []
        for native, group in itertools.groupby(calls, _is_native):
            if native:
                self.segments.append(NativeCalls(list(group)))
            else:
                self.segments += map(PythonCall, group)

    def play(self, times: int = 1) -> None:
        if len(self.segments) == 1:
            return self.segments[0].play(times)
        for _ in range(times):
            for segment in self.segments:
                segment.play(1)


def record(step: Callable[[], Any], *, strict: bool = False) -> Tape | str:
    """Run `step` once, and return its tape, or a string that says why it cannot be replayed.

    The step must write its results into arrays that existed before it. If any code still holds a
    temporary afterwards, a replay would overwrite it, so no tape is made. With `strict`, an action
    that a tape cannot repeat raises `CaptureError` where it happens.
    """
    recorders[get_ident()] = recorder = Recorder(strict)
    try:
        step()
        for finish in recorder.at_end.values():
            finish()
    finally:
        del recorders[get_ident()]
    if recorder.obstacle:
        return recorder.obstacle
    if _escaped(recorder.buffers):
        gc.collect()
        if _escaped(recorder.buffers):
            return "the step keeps one of its tensors, which a replay would overwrite"
    return Tape(_assign_memory(recorder.calls))


def _is_native(call: Call) -> bool:
    return isinstance(call.function, Kernel)


def _escaped(buffers: list[Buffer]) -> bool:
    return any(buffer.owner() is not None for buffer in buffers)


def _assign_memory(calls: list[Call]) -> list[Call]:
    """Replace the slots in the calls by real arrays.

    A temporary takes over the memory of one whose last use has just passed, if there is one of the
    same size, because that memory is probably still in the cache.
    """
    memory: dict[Buffer, np.ndarray] = {}
    spare: dict[int, list[np.ndarray]] = defaultdict(list)
    expiring: dict[int, list[np.ndarray]] = defaultdict(list)

    def to_arrays(value: Any) -> Any:
        if type(value) in (tuple, list):
            return type(value)([to_arrays(item) for item in value])
        if type(value) is not Slot:
            return value
        buffer = value.buffer
        if buffer not in memory:
            blocks = spare[buffer.size]
            memory[buffer] = blocks.pop() if blocks else aligned_empty((buffer.size,), np.uint8)
            expiring[buffer.last_use].append(memory[buffer])
        return np.ndarray(value.shape, value.dtype, memory[buffer], value.offset, value.strides)

    placed = []
    for index, (function, args, parts, results) in enumerate(calls):
        placed.append(Call(function, to_arrays(args), parts, to_arrays(results)))
        for block in expiring.pop(index, ()):
            spare[block.size].append(block)
    return placed


def _encode(call: Call) -> bytes:
    """The row for a call: its arguments, flattened as Numba passes them."""
    kernel = cast(Kernel, call.function)
    words: list[int] = []
    for value, is_float, traits in zip(call.args, kernel.floats, kernel.traits, strict=True):
        if value is None:
            words.append(0)
        elif traits:
            # Numba's array struct: meminfo and parent (unused), size, item size and data pointer.
            words += (0, 0, value.size, value.itemsize, address(value))
            words += value.shape + value.strides
        elif is_float:
            words += struct.unpack("q", struct.pack("d", value))
        else:
            words.append(address(value) if isinstance(value, np.ndarray) else int(value))
    return struct.pack(f"3q{len(words)}q", kernel.entry(call.args), call.parts, len(words), *words)
