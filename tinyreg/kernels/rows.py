"""Moving elements and rows about."""

from tinyreg.kernels.compiler import Array, Out, kernel
from tinyreg.kernels.simd import advance, pointer


@kernel
def convert(source: Array, out: Out) -> None:
    for i in range(out.size):
        out.flat[i] = source.flat[i]


@kernel
def take_rows(source: Array, rows: Array, out: Out) -> None:
    """out = source[rows], for a flat array of rows."""
    count, width = len(source), source.size // max(len(source), 1)
    for i in range(rows.size):
        if not -count <= rows[i] < count:
            raise IndexError("an index is out of range")
        row = advance(pointer(source), (rows[i] + count if rows[i] < 0 else rows[i]) * width)
        target = advance(pointer(out), i * width)
        for j in range(width):
            target[j] = row[j]


@kernel
def next_rows(order: Array, cursor: Out, out: Out) -> None:
    """The next entries of `order`. The cursor returns to the start after the last one."""
    for i in range(out.size):
        out[i] = order[cursor[0]]
        cursor[0] = cursor[0] + 1 if cursor[0] + 1 < order.size else 0
