"""Plays rows of kernel calls without the GIL, and shares the large ones with helper threads."""

from typing import Any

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

# The job on which one thread at a time offers the parts of a call to the others.
BUSY, ROW, UNCLAIMED, UNFINISHED, FAILURES, JOB_SIZE = range(6)


def _releasing_the_gil(function: Any) -> Kernel:
    return Kernel(function, nogil=True)


@helper
def work_on_one_part(job: Any) -> bool:
    left = atomic_read(job, UNCLAIMED)
    if left == 0:
        return False
    if atomic_replace(job, UNCLAIMED, left, left - 1):
        atomic_add(job, FAILURES, call_row(words_at(job[ROW]), left - 1) != 0)
        atomic_add(job, UNFINISHED, -1)
    return True


@helper
def wait_briefly(job: Any, cell: int, value: int) -> None:
    """Spin for a microsecond or two while a cell keeps its value, then offer the core to others."""
    for _ in range(4000):
        if atomic_read(job, cell) != value:
            return
    yield_core()


@helper
def call_in_parts(row: Any, job: Any) -> int:
    """The caller takes every part that nobody else does, so it never waits for a sleeper."""
    shared = atomic_replace(job, BUSY, 0, 1)
    if not shared:
        job = scratch(job, 64)
        job[UNCLAIMED] = 0
    others = row[PARTS] - 1
    job[ROW], job[UNFINISHED], job[FAILURES] = address_of(row), others, 0
    atomic_add(job, UNCLAIMED, others)
    failures: int = call_row(row, others) != 0  # always the same part, whose data is in this cache
    while atomic_read(job, UNFINISHED):
        if not work_on_one_part(job):
            wait_briefly(job, UNFINISHED, max(atomic_read(job, UNFINISHED), 1))
    failures += job[FAILURES]
    atomic_add(job, BUSY, -int(shared))
    return failures


@_releasing_the_gil
def play(rows: Array, times: int, job: Out, failed: Out) -> None:
    """Call each row in turn, `times` over. Stop at one that raises, and note its number."""
    for _ in range(times):
        position = number = 0
        while position < rows.size:
            row = advance(pointer(rows), position)
            status = call_in_parts(row, pointer(job)) if row[PARTS] > 1 else call_row(row, 0)
            if status:
                pass_on_error(status == PYTHON_ERROR)
                failed[0] = number
                return
            position += WORDS + row[WORD_COUNT]
            number += 1


@_releasing_the_gil
def work_until_idle(job: Out, idle_waits: int) -> None:
    """Work on offered parts until `idle_waits` waits in a row bring none."""
    idle = 0
    while idle < idle_waits:
        wait_briefly(pointer(job), UNCLAIMED, 0)
        idle = 0 if work_on_one_part(pointer(job)) else idle + 1


@kernel
def copy_failing_state(set_error: int, clear_error: int, kind: int, error: int, out: Out) -> None:
    """Copy the start of this thread's state as it is while `error` is set."""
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
    `prepare` is a C function to call first, or 0. A loop may set an exception and still report
    success, so the word `exception_index` of the thread's state is read after each call.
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
