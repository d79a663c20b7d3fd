"""The functions through which ops compute on arrays, so that a tape can record them.

Views (slicing, transposing, broadcasting) compute nothing, and need no primitive.
"""

import contextvars
import functools
from collections.abc import Callable
from threading import get_ident
from typing import Any

import numpy as np

from tinyreg.jit.compiler import Kernel
from tinyreg.kernels.tensor.copying import convert, fill
from tinyreg.tape import thread_pool, ufuncs
from tinyreg.tape.program import NativeCalls
from tinyreg.tape.recorder import Call, Recorder, prevent_replay, recorders, recording

# Overflow and NaN are silent, as in PyTorch. Entering a context costs a tenth of `np.errstate`.
_QUIET = contextvars.Context()
_QUIET.run(np.seterr, all="ignore")

# Freeing one large block makes glibc keep smaller ones for reuse. Otherwise each step returns its
# large temporaries to the system, and pays a page fault per 4 kB to get them back.
np.empty(31 << 20, np.uint8)


def quietly(function: Callable[..., Any], *args: Any) -> Any:
    """Call a function without NumPy's floating-point warnings."""
    return _QUIET.copy().run(function, *args)


def empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Allocate an array. During a recording, it is registered as a temporary of the step."""
    if recorders and (recorder := recording()):
        return recorder.adopt(np.empty(shape, dtype))
    return np.empty(shape, dtype)


def run(kernel: Kernel, *args: Any) -> None:
    """Call a kernel. It gets contiguous copies of any strided arrays that it cannot take."""
    if recorders and recording():
        _run_slow_path(kernel, 1, *args)
    else:
        kernel(*args)


def in_parts(kernel: Kernel, work: int) -> Callable[..., bool | None]:
    """A function that calls `kernel`, split between threads if it is large enough to gain.

    The kernel's first two arguments must be `part` and `parts`, which that function supplies.
    `work` is the cost of the call, measured in the multiply-adds of a matrix product that takes as
    long. The function returns a true value if it split the call.
    """
    if work < thread_pool.WORK_WORTH_SHARING and not recorders:
        return kernel.whole
    parts = thread_pool.parts_for(work)
    return functools.partial(_run_slow_path, kernel, parts, 0, parts)


def _run_slow_path(kernel: Kernel, parts: int, *args: Any) -> bool:
    """The slow way to call a kernel: recorded, shared between threads, or on strided arrays."""
    recorder, strided = recording(), kernel.strided(args)
    dense = tuple(copy(x) if i in strided else x for i, x in enumerate(args)) if strided else args
    call = Call(kernel, _unwrap_scalars(recorder, kernel, dense), parts)
    if parts > 1:
        NativeCalls([call]).play(1, ())
    else:
        kernel(*dense)
    if recorder:
        recorder.log(call)
    for position in strided:
        if "written" in kernel.traits[position]:
            assign(args[position], dense[position])
    return parts > 1


Kernel.on_copies = lambda kernel, *args: _run_slow_path(kernel, 1, *args)


def _unwrap_scalars(
    recorder: Recorder | None, kernel: Kernel, args: tuple[Any, ...]
) -> tuple[Any, ...]:
    """Replace 0-d arrays by Python numbers wherever the kernel expects a number.

    Ops pass NumPy's scalars on as 0-d arrays, and a tape would store such an array's address
    instead of its value.
    """
    for position in kernel.numbers:
        if type(arg := args[position]) is np.ndarray:
            if recorder and recorder.buffer_of(arg):
                prevent_replay("uses a computed tensor as a setting")
            args = *args[:position], arg.item(), *args[position + 1 :]
    return args


def apply(ufunc: np.ufunc, *operands: Any) -> np.ndarray:
    """Call a NumPy or SciPy ufunc on arrays and Python numbers.

    If the ufunc rejects a value, this raises `RuntimeError` as PyTorch does, and so does a replay.
    The op cannot translate NumPy's `ValueError` itself, because a replay skips the op's code.
    """
    try:
        out = _QUIET.copy().run(ufunc, *operands)
    except ValueError as error:
        if ufuncs.reaches_loop(ufunc, operands):
            raise RuntimeError(str(error)) from None
        raise
    if type(out) is not np.ndarray:
        out = np.array(out)
    if recorders and (recorder := recording()):
        recorder.adopt(out)
        if loop := ufuncs.find_loop(ufunc, operands):
            inputs = map(_as_dtype, operands, loop.dtypes)
            ufuncs.log_loop(recorder, loop, *inputs, out)
        else:
            recorder.log(Call(ufunc, operands, results=(out,)))
    return out


def reduce(ufunc: np.ufunc, array: np.ndarray, axes: tuple[int, ...], keepdims: bool) -> np.ndarray:
    """Reduce over `axes` (none negative) with a ufunc, in the array's own dtype."""
    fold: Callable[..., Any] = ufunc.reduce
    out = np.asarray(_QUIET.copy().run(fold, array, axes, array.dtype, None, True))
    if recorders and (recorder := recording()):
        first = tuple(slice(1) if axis in axes else slice(None) for axis in range(array.ndim))
        start = array[(*first, ...)] if ufunc.identity is None else ufunc.identity
        _log_assignment(recorder, recorder.adopt(out), _as_dtype(start, out.dtype))
        ufuncs.log_loop(recorder, ufuncs.builtin_loop(ufunc, array, array), out, array, out)
    return out if keepdims else out.squeeze(axes)


def assign(target: np.ndarray, source: Any) -> None:
    """target[...] = source, for an array or a number of any dtype."""
    if recorders and (recorder := recording()):
        if isinstance(source, np.ndarray) and np.may_share_memory(source, target):
            source = copy(source)
        _log_assignment(recorder, target, source)
    # The first two cases cannot overflow, so they skip the cost of silencing NumPy's warnings.
    if type(source) is np.ndarray and source.dtype is target.dtype:
        target[...] = source
    elif type(source) in (int, float, bool) and 0 <= source < 128:
        target.fill(source)
    else:
        _QUIET.copy().run(np.copyto, target, source, "unsafe")


def add_to(total: np.ndarray, term: np.ndarray) -> None:
    """total += term, for two arrays of one dtype that do not overlap."""
    _QUIET.copy().run(np.add, total, term, total)
    if recorders and (recorder := recording()):
        ufuncs.log_loop(recorder, ufuncs.builtin_loop(np.add, total, term), total, term, total)


def copy(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    """A contiguous copy, converted if a dtype is given."""
    if dtype is None and not recorders:
        return array.copy()
    out = empty(array.shape, dtype or array.dtype)
    assign(out, array)
    return out


def full(shape: tuple[int, ...], value: Any, dtype: Any) -> np.ndarray:
    """An array filled with `value`, which is a number or an array that broadcasts to `shape`."""
    if type(value) is int and value == 0 and not recorders:
        return np.zeros(shape, dtype)
    out = empty(shape, dtype)
    assign(out, value)
    return out


def reshape(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A view if possible, or else a copy. The copy that NumPy would make could not be recorded."""
    if array.flags.c_contiguous:
        return array.reshape(shape)
    try:
        return array.reshape(shape, copy=False)
    except ValueError:
        return copy(array).reshape(shape)


def call_python(function: Callable[..., Any], *args: Any) -> Any:
    """Call any Python function on arrays. A replay returns to Python to call it again.

    It returns an array, a tuple of arrays, or None if it writes into an argument. Every array that
    it reads must be among `args`, and the shapes of its results must not depend on their values.
    """
    recorder = recorders.pop(get_ident(), None) if recorders else None
    try:
        result = _QUIET.copy().run(function, *args)
    finally:
        if recorder:
            recorders[get_ident()] = recorder
    if type(result) is np.ndarray and not recorder:
        return result
    several = isinstance(result, tuple)
    results = result if several else () if result is None else (result,)
    arrays = tuple(map(np.array if recorder else np.asarray, results))
    if recorder:
        recorder.log(Call(function, args, results=tuple(map(recorder.adopt, arrays))))
    return arrays if several else arrays[0] if arrays else None


def _as_dtype(operand: Any, dtype: np.dtype) -> np.ndarray:
    if not isinstance(operand, np.ndarray):
        return _QUIET.copy().run(np.array(operand).astype, dtype)
    return operand if operand.dtype == dtype else copy(operand, dtype)


def _log_assignment(recorder: Recorder, target: np.ndarray, source: Any) -> None:
    if not isinstance(source, np.ndarray):
        source = _as_dtype(source, target.dtype)
    dense = source.shape == target.shape and source.flags.c_contiguous and target.flags.c_contiguous
    if source.dtype == target.dtype:
        bits = np.dtype(f"u{target.itemsize}")  # `positive` copies, but has no loop for booleans
        source, target = source.view(bits), target.view(bits)
        if source.size == 1 < target.size and target.flags.c_contiguous:
            recorder.log(Call(fill, (source.reshape(1), target.reshape(-1))))
        else:
            ufuncs.log_loop(recorder, ufuncs.builtin_loop(np.positive, source), source, target)
    elif np.float16 in (source.dtype, target.dtype):
        recorder.log(Call(np.copyto, (target, source, "unsafe")))
    elif dense:
        recorder.log(Call(convert, (source.reshape(-1), target.reshape(-1))))
    else:
        _log_assignment(recorder, target, copy(copy(source), target.dtype))
