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


@kernel
def put_rows(source: Array, rows: Array, add: int, out: Out) -> None:
    """out[rows] = source, or += with every repeat counted, for matrices."""
    for i in range(rows.size):
        if not -len(out) <= rows[i] < len(out):
            raise IndexError("an index is out of range")
        row, target = source[i], out[rows[i]]
        if add:
            for j in range(len(row)):
                target[j] += row[j]
        else:
            for j in range(len(row)):
                target[j] = row[j]


@kernel
def append_index(index: Array, size: int, out: Out) -> None:
    """Turn flat positions in some dimensions into those in one more, of this size."""
    for i in range(out.size):
        if not -size <= index[i] < size:
            raise IndexError("an index is out of range")
        out[i] = out[i] * size + (index[i] + size if index[i] < 0 else index[i])


@kernel
def choose(condition: Array, a: Array, b: Array, out: Out) -> None:
    """out = a where the condition holds, else b. An operand of one element stands for all."""
    size = out.size
    if condition.size == a.size == size and b.size == 1:  # the common cases vectorize
        for i in range(size):
            first, second = a[i], b[0]
            out[i] = first if condition[i] else second
    elif condition.size == b.size == size and a.size == 1:
        for i in range(size):
            first, second = a[0], b[i]
            out[i] = first if condition[i] else second
    elif condition.size == a.size == b.size == size:
        for i in range(size):
            first, second = a[i], b[i]
            out[i] = first if condition[i] else second
    else:
        for i in range(size):
            first, second = a[min(i, a.size - 1)], b[min(i, b.size - 1)]
            out[i] = first if condition[min(i, condition.size - 1)] else second
