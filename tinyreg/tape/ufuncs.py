"""Turns a ufunc's call into native calls of its own inner loop, so no ufunc needs a kernel.

Copies and plain arithmetic of floats are so common that they get a quicker loop of ours.
"""

import ctypes
import functools
from typing import Any, NamedTuple, cast

import numpy as np

from tinyreg.kernels.tensor.arithmetic import AXES, INSTRUCTIONS, combine
from tinyreg.tape.player import copy_failing_state, strided_loop
from tinyreg.tape.recorder import Call, Recorder

_FLOATS = {4: np.empty(0, np.float32), 8: np.empty(0, np.float64)}  # by their size in bytes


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
    operation: int | None  # its number in `combine`, if that kernel can stand in for it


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
    return (
        None if info.needs_python else Loop(addresses, dtypes, capsule, _operation(ufunc, dtypes))
    )


def _operation(ufunc: np.ufunc, dtypes: tuple[np.dtype, ...]) -> int | None:
    name, kind = ufunc.__name__, dtypes[0]
    fits = kind.itemsize in _FLOATS and (kind.kind == "f" or ufunc is np.positive)
    return list(INSTRUCTIONS).index(name) if fits and name in INSTRUCTIONS else None


def log_loop(recorder: Recorder, loop: Loop, *operands: np.ndarray) -> None:
    """Log a loop over operands that broadcast together, the result last."""
    size = operands[-1].itemsize
    strides, sizes, axes = _geometry(size, *[(x.shape, x.strides) for x in operands])
    if not sizes[0]:
        return
    padded = operands if len(operands) == 3 else (*operands, 0)
    if loop.operation is None or axes is None:
        arguments = (*loop.addresses, _exception_index(), strides, sizes, *padded)
        recorder.log(Call(strided_loop, arguments, results=operands[-1:]))
    else:
        arguments = (loop.operation, _FLOATS[size], axes, operands[0], *operands[-2:])
        recorder.log(Call(combine, arguments, results=operands[-1:]))


@functools.lru_cache(1024)
def _geometry(itemsize: int, *layouts: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """From each operand's shape and strides, the strides and sizes that `strided_loop` takes.

    The third result is the same as `combine` takes it, or None if that kernel cannot run the loop.
    """
    shape = np.broadcast_shapes(*[own for own, _ in layouts])
    padding = [0] * (3 - len(layouts))
    axes = [
        (size, [_stride(own, steps, axis - len(shape)) for own, steps in layouts] + padding)
        for axis, size in enumerate(shape)
        if size > 1
    ]
    # The axis with the smallest strides goes innermost. In a tie it is the one with the larger
    # stride in the first input, since scattered reads cost less than scattered writes. Axes that
    # are contiguous with each other merge into one.
    sizes, strides = [1], [[itemsize] * len(layouts) + padding]
    for size, steps in sorted(axes, key=lambda axis: (sum(map(abs, axis[1])), -abs(axis[1][0]))):
        if sizes == [1]:
            sizes, strides = [size], [steps]
        elif steps == [step * sizes[-1] for step in strides[-1]]:
            sizes[-1] *= size
        else:
            sizes, strides = [*sizes, size], [*strides, steps]
    result = len(layouts) - 1
    table = [[n, s[0], s[result - 1], s[result]] for n, s in zip(sizes, strides, strict=True)]
    dense = table[0][3] == itemsize and {*table[0][1:3]} <= {0, itemsize}
    table += [[1, 0, 0, 0]] * (AXES - len(table))
    return (
        np.array(strides, np.int64),
        np.array([0] if 0 in shape else sizes, np.int64),
        np.array(table, np.int64) if dense and len(table) == AXES else None,
    )


def _stride(shape: tuple[int, ...], strides: tuple[int, ...], axis: int) -> int:
    return strides[axis] if -axis <= len(shape) and shape[axis] > 1 else 0
