"""Turns a ufunc's call into native calls of its own inner loop, so no ufunc needs a kernel."""

import ctypes
import functools
from typing import Any, NamedTuple, cast

import numpy as np

from tinyreg.tape.player import copy_failing_state, strided_loop
from tinyreg.tape.recorder import Call, Recorder


class _CallInfo(ctypes.Structure):
    """Laid out as the docstring of `np.ufunc._get_strided_loop` describes."""

    _fields_ = (
        ("loop", ctypes.c_int64),
        ("context", ctypes.c_int64),
        ("extra", ctypes.c_int64),
        ("needs_python", ctypes.c_bool),
    )


_open_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _float_flag_clearer() -> int:
    """The address of `PyUFunc_clearfperr`, which has a fixed place in NumPy's C interface."""
    table = _open_capsule(cast(Any, np)._core._multiarray_umath._UFUNC_API, None)
    return (ctypes.c_int64 * 28).from_address(table)[27]


@functools.cache
def _exception_index() -> int:
    """The index of the word that holds the current exception in CPython's thread state.

    It varies with Python's version, so this sets an exception and looks where it appears.

    Calling `PyErr_Occurred` instead would need the GIL, so a replay would wait for other threads
    after each loop.
    """
    functions = ctypes.pythonapi.PyErr_SetObject, ctypes.pythonapi.PyErr_Clear
    addresses = [ctypes.cast(function, ctypes.c_void_p).value for function in functions]
    error, state = RuntimeError(), np.zeros(24, np.int64)
    marks = id(RuntimeError), id(error)
    copy_failing_state(*addresses, *marks, state)
    return [word in marks for word in state.tolist()].index(True)


class Loop(NamedTuple):
    addresses: tuple[int, int, int, int]
    dtypes: tuple[np.dtype, ...]
    capsule: Any  # owns what the addresses point to


def find_loop(ufunc: np.ufunc, operands: tuple[Any, ...]) -> Loop | None:
    """The loop that NumPy would pick, unless it cannot run without Python."""
    kinds: list[Any] = [
        type(x) if type(x) in (int, float) else np.asarray(x).dtype.str for x in operands
    ]
    return _find_loop(ufunc, *kinds)


def reaches_loop(ufunc: np.ufunc, operands: tuple[Any, ...]) -> bool:
    """Whether the operands broadcast together, and have a loop that a replay would call."""
    try:
        np.broadcast(*operands)
    except ValueError:
        return False
    return find_loop(ufunc, operands) is not None


def builtin_loop(ufunc: np.ufunc, *operands: np.ndarray) -> Loop:
    """`find_loop` for NumPy's plain arithmetic, which always has one."""
    loop = find_loop(ufunc, operands)
    assert loop is not None
    return loop


@functools.cache
def _find_loop(ufunc: Any, *kinds: Any) -> Loop | None:
    if ufunc.signature or ufunc.nin > 2:
        return None
    given = (np.dtype(kind) if isinstance(kind, str) else kind for kind in kinds)
    dtypes, capsule = ufunc._resolve_dtypes_and_context((*given, None))
    ufunc._get_strided_loop(capsule)
    info = _CallInfo.from_address(_open_capsule(capsule, b"numpy_1.24_ufunc_call_info"))
    # SciPy's loops read the processor's floating-point flags. Unless those are cleared first, they
    # report an overflow that happened in an earlier call.
    prepare = 0 if vars(np).get(ufunc.__name__) is ufunc else _float_flag_clearer()
    addresses = info.loop, info.context, info.extra, prepare
    return None if info.needs_python else Loop(addresses, dtypes, capsule)


def log_loop(recorder: Recorder, loop: Loop, *operands: np.ndarray) -> None:
    """Log a loop over operands that broadcast together, the result last."""
    shape = np.broadcast(*operands).shape
    if 0 in shape:
        return
    padding = [0] * (3 - len(operands))
    axes = [
        (size, [_stride(x, axis - len(shape)) for x in operands] + padding)
        for axis, size in enumerate(shape)
        if size > 1
    ]
    # The axis with the smallest strides goes innermost. In a tie it is the one with the larger
    # stride in the first input, since scattered reads cost less than scattered writes. Axes that
    # are contiguous with each other merge into one.
    sizes, strides = [1], [[0, 0, 0]]
    for size, steps in sorted(axes, key=lambda axis: (sum(map(abs, axis[1])), -abs(axis[1][0]))):
        if sizes == [1]:
            sizes, strides = [size], [steps]
        elif steps == [step * sizes[-1] for step in strides[-1]]:
            sizes[-1] *= size
        else:
            sizes, strides = [*sizes, size], [*strides, steps]
    geometry = np.array(strides, np.int64), np.array(sizes, np.int64)
    arguments = (*loop.addresses, _exception_index(), *geometry, *operands, *padding)
    recorder.log(Call(strided_loop, arguments, results=operands[-1:]))


def _stride(array: np.ndarray, axis: int) -> int:
    return array.strides[axis] if -axis <= array.ndim and array.shape[axis] > 1 else 0
