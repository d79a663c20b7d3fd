"""The compiled loop that replays a tape without the GIL.

Each kernel call is encoded as a row of 64-bit words (see `jit/calling.py`). A large call is split
into parts, which the calling thread and the workers of `thread_pool` run together.
"""

from typing import Any

import numpy as np

from tinyreg.jit.calling import (
    PARTS,
    PYTHON_ERROR,
    WORD_COUNT,
    WORDS,
    address_of,
    atomic_add,
    atomic_read,
    atomic_replace,
    call_c,
    call_row,
    pass_on_error,
    thread_state,
    words_at,
    yield_core,
)
from tinyreg.jit.compiler import Array, Kernel, Out, helper, kernel
from tinyreg.jit.vectors import advance, pointer, scratch

# The fields of the job, an array through which one thread at a time shares a call with the workers:
# whether it is in use, the address of the call's row, and how many parts are not yet taken, not yet
# finished, and failed.
BUSY, ROW, UNCLAIMED, UNFINISHED, FAILURES, JOB_SIZE = range(6)

# The fields of a program. The moves come last. Each has four words: a position among the rows, the
# array that the address there must point into, an offset, and 63 to round up to a cache line, or 0.
ROWS, ROWS_END, JOB, LOCK, FAILED, MOVES_END, MOVES = range(7)

_OBJECT_HEADER, _TUPLE_HEADER = object.__basicsize__, tuple.__basicsize__
# The words of an array's C structure, and one of its flags.
_DATA, _RANK, _SHAPE, _STRIDES, _BASE, _DTYPE, _FLAGS = range(7)
_WRITABLE = 0x400


class KernelError(Exception):
    """The call at the program's index `FAILED` has raised."""


def _releasing_the_gil(function: Any) -> Kernel:
    return Kernel(function, nogil=True)


@helper
def work_on_one_part(job: Any) -> bool:
    """Try to claim a part of the job and run it. Return False if none was left."""
    left = atomic_read(job, UNCLAIMED)
    if left == 0:
        return False
    if atomic_replace(job, UNCLAIMED, left, left - 1):
        atomic_add(job, FAILURES, call_row(words_at(job[ROW]), left - 1) != 0)
        atomic_add(job, UNFINISHED, -1)
    return True


@helper
def wait_briefly(job: Any, cell: int, value: int) -> None:
    """Spin until `job[cell]` is no longer `value`. After a microsecond or two, yield the core."""
    for _ in range(4000):
        if atomic_read(job, cell) != value:
            return
    yield_core()


@helper
def call_in_parts(row: Any, job: Any) -> int:
    """Run all parts of a call, and return how many failed.

    The calling thread runs any part that no worker has claimed, so it never waits for a worker to
    wake up. If another thread is using the job, this one runs all its parts alone.
    """
    shared = atomic_replace(job, BUSY, 0, 1)
    if not shared:
        job = scratch(job, 64)
        job[UNCLAIMED] = 0
    others = row[PARTS] - 1
    job[ROW], job[UNFINISHED], job[FAILURES] = address_of(row), others, 0
    atomic_add(job, UNCLAIMED, others)
    # The caller always takes the last part, so it finds that part's data in its own cache.
    failures: int = call_row(row, others) != 0
    while atomic_read(job, UNFINISHED):
        if not work_on_one_part(job):
            wait_briefly(job, UNFINISHED, max(atomic_read(job, UNFINISHED), 1))
    failures += job[FAILURES]
    atomic_add(job, BUSY, -int(shared))
    return failures


@helper
def array_in(arrays: int, index: int) -> Any:
    """The C structure of an array in a tuple, whose `id` is `arrays`, from its data pointer on."""
    return words_at(words_at(arrays + _TUPLE_HEADER)[index] + _OBJECT_HEADER)


def layouts_of(arrays: tuple[np.ndarray, ...]) -> np.ndarray:
    """What `have_layouts` compares with."""
    words = [len(arrays)]
    for array in arrays:
        words += id(array.dtype), array.flags.writeable, array.ndim, *array.shape, *array.strides
    return np.array(words, np.int64)


@kernel
def have_layouts(arrays: int, layouts: int) -> Any:
    """Whether the arrays in a tuple have these dtypes, shapes and strides, and are as writable."""
    words, at = words_at(layouts), 1
    for index in range(words[0]):
        array = array_in(arrays, index)
        rank, writable = array[_RANK] & 0xFFFFFFFF, array[_FLAGS] & _WRITABLE != 0
        if array[_DTYPE] != words[at] or writable != words[at + 1] or rank != words[at + 2]:
            return False
        at += 3
        for axis in range(rank):
            size, stride = words_at(array[_SHAPE])[axis], words_at(array[_STRIDES])[axis]
            if size != words[at + axis] or stride != words[at + rank + axis]:
                return False
        at += 2 * rank
    return True


@_releasing_the_gil
def play(address: int, times: int, arrays: int) -> None:
    """Run all the calls of a program, `times` times, on the memory of a tuple of arrays."""
    program = words_at(address)
    rows, job = words_at(program[ROWS]), words_at(program[JOB])
    while not atomic_replace(program, LOCK, 0, 1):  # the rows can point to one place at a time
        yield_core()
    for move in range(MOVES, program[MOVES_END], 4):
        padding = program[move + 3]
        start = array_in(arrays, program[move + 1])[_DATA] + padding & ~padding
        rows[program[move]] = start + program[move + 2]
    for _ in range(times):
        position = number = 0
        while position < program[ROWS_END]:
            row = advance(rows, position)
            status = call_in_parts(row, job) if row[PARTS] > 1 else call_row(row, 0)
            if status:
                program[FAILED] = number
                atomic_add(program, LOCK, -1)
                pass_on_error(status == PYTHON_ERROR)
                raise KernelError
            position += WORDS + row[WORD_COUNT]
            number += 1
    atomic_add(program, LOCK, -1)


@_releasing_the_gil
def work_until_idle(job: Out, idle_waits: int) -> None:
    """Run parts of the job as they appear, until `idle_waits` waits in a row find none."""
    idle = 0
    while idle < idle_waits:
        wait_briefly(pointer(job), UNCLAIMED, 0)
        idle = 0 if work_on_one_part(pointer(job)) else idle + 1


@kernel
def copy_failing_state(set_error: int, clear_error: int, kind: int, error: int, out: Out) -> None:
    """Set a Python exception, copy the first words of the thread's state, and clear it again."""
    call_c(set_error, (kind, error))
    for i in range(out.size):
        out[i] = thread_state()[i]
    call_c(clear_error, ())


@kernel
def strided_loop(
    loop: int,
    context: int,
    extra: int,
    prepare: int,
    exception_index: int,
    strides: Array,
    sizes: Array,
    a: int,
    b: int,
    c: int,
) -> None:
    """Run one of NumPy's inner loops along the first axis, at each position of the others.

    `a`, `b` and `c` are the addresses of its operands, and `strides` has a row of three per axis.
    `prepare` is a C function to call first, or 0. A loop may set a Python exception and still
    report success, so after each call this checks the word of the thread's state that holds the
    exception.
    """
    if prepare:
        call_c(prepare, ())
    state = thread_state()
    operands, index = scratch(sizes, 24), scratch(sizes, 512)
    operands[0], operands[1], operands[2] = a, b, c
    for axis in range(sizes.size):
        index[axis] = 0
    steps = address_of(pointer(strides))
    copies = scratch(sizes, 24)  # SciPy's loops advance the pointers that they are given
    arguments = (context, address_of(copies), address_of(pointer(sizes)), steps, extra)
    while True:
        copies[0], copies[1], copies[2] = operands[0], operands[1], operands[2]
        status = call_c(loop, arguments)
        if address_of(state):  # a daemon thread has none once Python has shut down
            pass_on_error(state[exception_index] != 0)
        if status:
            raise RuntimeError("a NumPy loop failed")
        axis = 1
        while axis < sizes.size and index[axis] == sizes[axis] - 1:
            for i in range(3):
                operands[i] -= strides[axis, i] * index[axis]
            index[axis] = 0
            axis += 1
        if axis == sizes.size:
            return
        index[axis] += 1
        for i in range(3):
            operands[i] += strides[axis, i]
