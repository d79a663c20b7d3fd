"""Reading and writing at indices. A wrong index raises IndexError before anything is written."""

from typing import Any

from tinyreg.jit.compiler import Array, Out, helper, kernel
from tinyreg.jit.vectors import advance, pointer


@helper
def _check(index: Any, low: int, end: int) -> None:
    fine = True
    for j in range(index.size):
        fine &= (low <= index.flat[j]) & (index.flat[j] < end)
    if not fine:
        raise IndexError("an index is out of range")


@kernel
def check_range(index: Array, end: int) -> None:
    _check(index, 0, end)


@kernel
def flat_index(first: Array, rows: int, second: Array, columns: int, out: Out) -> None:
    """Convert row indices `first` and column indices `second` to indices of the flat matrix."""
    _check(first, -rows, rows)
    _check(second, -columns, columns)
    for j in range(out.size):
        row, column = first[j] + rows * (first[j] < 0), second[j] + columns * (second[j] < 0)
        out[j] = row * columns + column


@helper
def _take(source: Any, index: Any, outer: int, count: int, out: Any) -> None:
    width = source.size // max(outer * count, 1)
    _check(index, -count, count)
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
def put_slices(source: Array, index: Array, add: int, out: Out) -> None:
    """out[:, index] = source, or += with every repeat counted. `source` is flat."""
    outer, count, width = out.shape
    _check(index, -count, count)
    for i in range(outer):
        for j in range(index.size):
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
def take_elements(source: Array, index: Array, out: Out) -> None:
    """out[i, j, k] = source[i, index[i, j, k], k], where `index` and `out` are flat."""
    outer, count, width = source.shape
    _check(index, 0, count)
    size = index.size // max(outer, 1)
    for i in range(outer):
        block, k = pointer(source[i]), 0
        places, target = advance(pointer(index), i * size), advance(pointer(out), i * size)
        for j in range(size):
            target[j] = block[places[j] * width + k]
            k = k + 1 if k + 1 < width else 0


@kernel
def put_elements(source: Array, index: Array, add: int, out: Out) -> None:
    """The reverse of `take_elements`. With `add`, every repeat counts."""
    outer, count, width = out.shape
    _check(index, 0, count)
    size = index.size // max(outer, 1)
    for i in range(outer):
        places, values = advance(pointer(index), i * size), advance(pointer(source), i * size)
        # An index rather than a pointer, because Numba cannot store a boolean through a pointer.
        start, k = i * count * width, 0
        for j in range(size):
            place = start + places[j] * width + k
            out.flat[place] = out.flat[place] + values[j] if add else values[j]
            k = k + 1 if k + 1 < width else 0
