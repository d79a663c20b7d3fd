"""Moving elements and rows about."""

from typing import Any

from tinyreg.kernels.compiler import Array, Out, helper, kernel
from tinyreg.kernels.simd import advance, pointer


@kernel
def convert(source: Array, out: Out) -> None:
    for i in range(out.size):
        out.flat[i] = source.flat[i]


@helper
def _take(source: Any, index: Any, outer: int, count: int, out: Any) -> None:
    width = source.size // max(outer * count, 1)
    for j in range(index.size):
        if not -count <= index[j] < count:
            raise IndexError("an index is out of range")
    for i in range(outer):
        for j in range(index.size):
            place = i * count + (index[j] + count if index[j] < 0 else index[j])
            line = advance(pointer(source), place * width)
            target = advance(pointer(out), (i * index.size + j) * width)
            if width == 1:  # spares the setup of a vector loop
                target[0] = line[0]
            else:
                for k in range(width):
                    target[k] = line[k]


@kernel
def take_rows(source: Array, rows: Array, out: Out) -> None:
    """out = source[rows], for a flat array of rows."""
    _take(source, rows, 1, len(source), out)


@kernel
def take_slices(source: Array, index: Array, out: Out) -> None:
    """out = source[:, index], for a flat index."""
    _take(source, index, len(source), source.shape[1], out)


@kernel
def next_rows(order: Array, cursor: Out, out: Out) -> None:
    """The next entries of `order`. The cursor returns to the start after the last one."""
    for i in range(out.size):
        out[i] = order[cursor[0]]
        cursor[0] = cursor[0] + 1 if cursor[0] + 1 < order.size else 0


@kernel
def put_slices(source: Array, index: Array, add: int, out: Out) -> None:
    """out[:, index] = source, or += with every repeat counted. `source` is flat."""
    outer, count, width = out.shape
    for i in range(outer):
        for j in range(index.size):
            if not -count <= index[j] < count:
                raise IndexError("an index is out of range")
            line, target = advance(pointer(source), (i * index.size + j) * width), out[i, index[j]]
            if width == 1:
                target[0] = target[0] + line[0] if add else line[0]
            elif add:
                for k in range(width):
                    target[k] += line[k]
            else:
                for k in range(width):
                    target[k] = line[k]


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
