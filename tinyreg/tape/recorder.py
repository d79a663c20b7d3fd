"""The log of a recording: which calls were made, on which memory."""

import ctypes
import math
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from threading import get_ident
from typing import Any, NamedTuple

import numpy as np


class CaptureError(RuntimeError):
    """A step run with `capture=True` did something that a tape cannot repeat."""


@dataclass(slots=True, eq=False)
class Buffer:
    """A temporary that the step allocated.

    `owner` is a weak reference, which shows after the step whether any code still holds the array.
    `last_use` is the index of the last call that reads or writes it.
    """

    owner: "weakref.ref[np.ndarray]"
    address: int
    size: int
    last_use: int = -1


class Slot(NamedTuple):
    """Stands for an array in the log: its position and layout within a temporary."""

    buffer: Buffer
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype


class Call(NamedTuple):
    """One logged call: of a kernel, or of a Python function whose output goes to `results`."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    parts: int = 1
    results: tuple[Any, ...] = ()


class Recorder:
    """Collects the calls and temporaries of one step, and the first `obstacle` to replaying it."""

    def __init__(self, strict: bool) -> None:
        self.strict = strict
        self.calls: list[Call] = []
        self.buffers: list[Buffer] = []
        self.obstacle: str | None = None
        self.at_end: dict[Hashable, Callable[[], None]] = {}  # calls that are recorded last
        self._by_owner: dict[int, Buffer] = {}

    def adopt(self, array: np.ndarray) -> np.ndarray:
        """Register a newly allocated, dense array as a temporary of the step."""
        owner = _owner(array)
        buffer = Buffer(weakref.ref(owner), address(array), array.nbytes)
        self._by_owner[id(owner)] = buffer
        self.buffers.append(buffer)
        return array

    def buffer_of(self, array: np.ndarray) -> Buffer | None:
        """The temporary that an array lies in, if any."""
        owner = _owner(array)
        buffer = self._by_owner.get(id(owner))
        return buffer if buffer and buffer.owner() is owner else None

    def log(self, call: Call) -> None:
        args, results = self._to_slots(call.args), self._to_slots(call.results)
        self.calls.append(Call(call.function, args, call.parts, results))

    def _to_slots(self, value: Any) -> Any:
        if type(value) in (tuple, list):
            return type(value)([self._to_slots(item) for item in value])
        if not isinstance(value, np.ndarray):
            return value
        buffer = self.buffer_of(value)
        if buffer is None:
            return value  # it outlives the step, like a weight, or is a constant
        buffer.last_use = len(self.calls)
        offset = address(value) - buffer.address if value.size else 0
        return Slot(buffer, offset, value.shape, value.strides, value.dtype)


# The active recorders, by thread id. Hot paths test `if recorders` before they call `recording()`,
# so they pay almost nothing while no thread records.
recorders: dict[int, Recorder] = {}


def recording() -> Recorder | None:
    """This thread's recorder, if it has one."""
    return recorders.get(get_ident())


def prevent_replay(reason: str) -> None:
    """Tell a recording that the step does something which a replay would get wrong.

    An example is reading a tensor's value into Python. `reason` continues the words "the step".
    Outside a recording this does nothing.
    """
    if recorder := recording():
        if recorder.strict:
            raise CaptureError(
                f"cannot capture a step that {reason}: move that out of the step, "
                "or drop capture=True"
            )
        recorder.obstacle = recorder.obstacle or f"the step {reason}"


def address(array: np.ndarray) -> int:
    """`array.ctypes.data`, read ten times faster from the first field of the C structure."""
    return ctypes.c_ssize_t.from_address(id(array) + object.__basicsize__).value


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array that starts on a cache line, so that no vector of it straddles two."""
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, memory, -address(memory) % 64)


def _owner(array: Any) -> Any:
    while getattr(array, "base", None) is not None:
        array = array.base
    return array
