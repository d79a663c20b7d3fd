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

# The board on which one thread at a time offers the parts of a call to the others.
BUSY, ROW, UNCLAIMED, UNFINISHED, FAILURES, BOARD_SIZE = range(6)


def _releasing_the_gil(function: Any) -> Kernel:
    return Kernel(function, nogil=True)


@helper
def work_on_one_part(board: Any) -> bool:
    left = atomic_read(board, UNCLAIMED)
    if left == 0:
        return False
    if atomic_replace(board, UNCLAIMED, left, left - 1):
        atomic_add(board, FAILURES, call_row(words_at(board[ROW]), left - 1) != 0)
        atomic_add(board, UNFINISHED, -1)
    return True


@helper
def wait_briefly(board: Any, cell: int, value: int) -> None:
    """Spin for a microsecond or two while a cell keeps its value, then offer the core to others."""
    for _ in range(4000):
        if atomic_read(board, cell) != value:
            return
    yield_core()


@helper
def call_in_parts(row: Any, board: Any) -> int:
    """The caller takes every part that nobody else does, so it never waits for a sleeper."""
    shared = atomic_replace(board, BUSY, 0, 1)
    if not shared:
        board = scratch(board, 64)
        board[UNCLAIMED] = 0
    others = row[PARTS] - 1
    board[ROW], board[UNFINISHED], board[FAILURES] = address_of(row), others, 0
    atomic_add(board, UNCLAIMED, others)
    failures: int = call_row(row, others) != 0  # always the same part, whose data is in this cache
    while atomic_read(board, UNFINISHED):
        if not work_on_one_part(board):
            wait_briefly(board, UNFINISHED, max(atomic_read(board, UNFINISHED), 1))
    failures += board[FAILURES]
    atomic_add(board, BUSY, -int(shared))
    return failures


@_releasing_the_gil
def play(rows: Array, times: int, board: Out, failed: Out) -> None:
    """Call each row in turn, `times` over. Stop at one that raises, and note its number."""
    for _ in range(times):
        position = number = 0
        while position < rows.size:
            row = advance(pointer(rows), position)
            status = call_in_parts(row, pointer(board)) if row[PARTS] > 1 else call_row(row, 0)
            if status:
                pass_on_error(status == PYTHON_ERROR)
                failed[0] = number
                return
            position += WORDS + row[WORD_COUNT]
            number += 1


@_releasing_the_gil
def assist(board: Out, patience: int) -> None:
    """Work on offered parts until `patience` waits in a row bring none."""
    idle = 0
    while idle < patience:
        wait_briefly(pointer(board), UNCLAIMED, 0)
        idle = 0 if work_on_one_part(pointer(board)) else idle + 1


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
    error_cell: int,
    strides: Array,
    sizes: Array,
    a: int,
    b: int,
    c: int,
) -> None:
    """Run one of NumPy's inner loops along the first axis, at each position of the others.

    `a`, `b` and `c` are the addresses of its operands, and `strides` has a row of three per axis.
    `prepare` is a C function to call first, or 0. A loop may set an exception and still report
    success, so the word `error_cell` of the thread's state is read after each call.
    """
    if prepare:
        call_c(prepare, ())
    state = thread_state()
    operands, index = scratch(sizes, 24), scratch(sizes, 512)
    operands[0], operands[1], operands[2] = a, b, c
    for axis in range(sizes.size):
        index[axis] = 0
    steps = address_of(pointer(strides))
    lent = scratch(sizes, 24)  # SciPy's loops advance the pointers that they are given
    arguments = (context, address_of(lent), address_of(pointer(sizes)), steps, extra)
    while True:
        lent[0], lent[1], lent[2] = operands[0], operands[1], operands[2]
        status = call_c(loop, arguments)
        if address_of(state):  # a daemon thread has none once Python has shut down
            pass_on_error(state[error_cell] != 0)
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
