"""The log of a recording: which calls were made, on which memory."""

import ctypes
import math
import sys
import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from threading import get_ident
from typing import Any, NamedTuple, Self

import numpy as np

from tinyreg.jit.compiler import Kernel


class CaptureError(RuntimeError):
    """A step run with `capture=True` did something that a tape cannot repeat."""


@dataclass(slots=True, eq=False)
class Buffer:
    """Memory that may be elsewhere in a replay: a temporary of the step, or an argument.

    `owner` is a weak reference, which shows after the step whether any code still holds the array.
    """

    owner: "weakref.ref[np.ndarray]"
    address: int
    size: int
    aligned: bool = False  # whether it starts at the first cache line of the array that holds it


class Slot(NamedTuple):
    """Stands for an array in the log: its position and layout within a buffer."""

    buffer: Buffer
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype


class Call(NamedTuple):
    """One logged call: of a kernel at the address `entry`, or of a Python function.

    `results` are the arrays that it writes, apart from those that a kernel annotates as `Out`.
    """

    function: Callable[..., Any]
    args: tuple[Any, ...]
    parts: int = 1
    results: tuple[Any, ...] = ()
    entry: int = 0

    def written(self) -> Sequence[Any]:
        """The arrays and slots that the call may change."""
        if isinstance(self.function, Kernel):
            pairs = zip(self.args, self.function.traits, strict=True)
            return [*self.results, *(arg for arg, traits in pairs if "written" in traits)]
        return self.results or self.args


class Recorder:
    """In its `with` block, logs this thread's calls, and the first `obstacle` to replaying them.

    strict: raise `CaptureError` at an obstacle.
    whole_step: whether this is all of a training step, with its optimizer's hooks.
    knows_gradients: whether each tensor's `.grad` will be, in a replay, where it is now.
    """

    def __init__(
        self, strict: bool = False, whole_step: bool = True, knows_gradients: bool = True
    ) -> None:
        self.strict, self.whole_step, self.knows_gradients = strict, whole_step, knows_gradients
        self.differentiates = False  # whether a backward pass has run
        self.arguments: list[Buffer] = []
        self.calls: list[Call] = []
        self.buffers: list[Buffer] = []
        self.obstacle: str | None = None
        self.at_end: dict[Hashable, Callable[[], None]] = {}  # calls that are recorded last
        self._by_owner: dict[int, Buffer] = {}

    def __enter__(self) -> Self:
        recorders[get_ident()] = self
        return self

    def __exit__(self, *exception: object) -> None:
        del recorders[get_ident()]

    def borrow(self, array: np.ndarray, aligned: bool = False) -> np.ndarray:
        """Register an argument, which each replay will get anew. Compute with the result.

        That is a view with an owner of its own, so it is told from others of the same memory.
        """
        view = array_at(array, 0, array.shape, array.strides, array.dtype, _Loan)
        start = address(array) + (to_cache_line(array) if aligned else 0)
        loan = _owner(view)
        buffer = self._by_owner[id(loan)] = Buffer(weakref.ref(loan), start, 0, aligned)
        self.arguments.append(buffer)
        return view

    def adopt(self, array: np.ndarray) -> np.ndarray:
        """Register a newly allocated, dense array as a temporary of the step."""
        owner = _owner(array)
        buffer = Buffer(weakref.ref(owner), address(array), array.nbytes)
        self._by_owner[id(owner)] = buffer
        self.buffers.append(buffer)
        return array

    def buffer_of(self, array: np.ndarray) -> Buffer | None:
        """The temporary or argument that an array lies in, if any."""
        owner = array if array.base is None else _owner(array)
        buffer = self._by_owner.get(id(owner))
        return buffer if buffer and buffer.owner() is owner else None

    def log(self, call: Call) -> None:
        function, args, parts, results, _ = call
        entry = function.entry(args) if type(function) is Kernel else 0
        results = results and self._to_slots(results)
        self.calls.append(_new_tuple(Call, (function, self._to_slots(args), parts, results, entry)))

    def slot_of(self, array: np.ndarray) -> Slot | np.ndarray:
        """An array stands for itself if it is a constant, or outlives the step as a weight does."""
        if (buffer := self.buffer_of(array)) is None:
            return array
        offset = address(array) - buffer.address if array.size else 0
        return _new_tuple(Slot, (buffer, offset, array.shape, array.strides, array.dtype))

    def _to_slots(self, values: Any) -> Any:
        found = list(values)
        for position, value in enumerate(values):
            if (kind := type(value)) is int or value is None:
                continue
            if isinstance(value, np.ndarray):
                found[position] = self.slot_of(value)
            elif kind is tuple or kind is list:
                found[position] = self._to_slots(value)
        return type(values)(found)


_new_tuple = tuple.__new__  # twice as fast as a named tuple's own constructor

# The active recorders, by thread id. Hot paths test `if recorders` before they call `recording()`,
# so they pay almost nothing while no thread records.
recorders: dict[int, Recorder] = {}


def recording() -> Recorder | None:
    """This thread's recorder, if it has one."""
    return recorders.get(get_ident())


def prevent_replay(reason: str, unless_promised: bool = False) -> None:
    """Tell a recording that the step does something which a replay would get wrong.

    An example is reading a tensor's value into Python. `reason` continues the words "the step".
    Outside a recording this does nothing. `unless_promised` lets it pass under `capture=True`.
    """
    if (recorder := recording()) and not (unless_promised and recorder.strict):
        if recorder.strict:
            raise CaptureError(
                f"cannot capture a step that {reason}: move that out of the step, "
                "or drop capture=True"
            )
        recorder.obstacle = recorder.obstacle or f"the step {reason}{_users_line()}"


def uses_gradients() -> None:
    """Tell a recording that the step reads or sets a tensor's `.grad`."""
    if (recorder := recording()) and not recorder.knows_gradients:
        prevent_replay("uses a tensor's .grad")


def _users_line() -> str:
    """The innermost line of the present call that is not tinyreg's."""
    frame: Any = sys._getframe(1)
    while frame and str(frame.f_globals.get("__name__")).startswith("tinyreg."):
        frame = frame.f_back
    return f" ({frame.f_code.co_filename}, line {frame.f_lineno})" if frame else ""


_FIRST_FIELDS = ctypes.cast(object.__basicsize__, ctypes.POINTER(ctypes.c_int64))


def address(array: np.ndarray) -> int:
    """`array.ctypes.data`, read many times faster from the first field of the C structure."""
    return _FIRST_FIELDS[id(array) >> 3]


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array that starts on a cache line, so that no vector of it straddles two."""
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, memory, to_cache_line(memory))


def to_cache_line(array: np.ndarray) -> int:
    """The number of bytes from an array's start to the next cache line."""
    return -address(array) % 64


class _Loan:
    """Describes some memory to NumPy, and keeps it alive."""

    def __init__(self, array: np.ndarray, interface: dict[str, Any]) -> None:
        self.array, self.__array_interface__ = array, interface


class _View(_Loan):
    @property
    def base(self) -> np.ndarray:
        """So `_owner` looks through it."""
        return self.array


def unborrowed(array: np.ndarray) -> np.ndarray:
    """The array that `Recorder.borrow` was given, if this is its result."""
    return array.base.array if type(array.base) is _Loan else array


def array_at(
    memory: np.ndarray, offset: int, shape: Any, strides: Any, dtype: np.dtype, kind: Any = _View
) -> np.ndarray:
    """A view that starts `offset` bytes after the first element of `memory`, of any layout."""
    if kind is _View and memory.flags.c_contiguous:
        return np.ndarray(shape, dtype, memory, offset, strides)
    data = address(memory) + offset, not memory.flags.writeable
    interface = {"data": data, "shape": shape, "strides": strides, "typestr": dtype.str}
    return np.asarray(kind(memory, interface))


def _owner(array: Any) -> Any:
    while getattr(array, "base", None) is not None:
        array = array.base
    return array
