"""Indices of extremes and modes along the middle axis of a 3-d array. That axis is never empty."""

from typing import Any

from tinyreg.jit.compiler import Array, Out, helper, kernel
from tinyreg.jit.scalars import like
from tinyreg.jit.vectors import advance, pointer
from tinyreg.kernels.tensor.special import larger


@helper
def _first_extreme(line: Any, largest: bool) -> int:
    best, place = line[0], 0
    for j in range(len(line)):
        if not (line[j] <= best if largest else line[j] >= best):
            best, place = line[j], j
            if best != best:
                break
    return place


@kernel
def find_extreme(x: Array, largest: int, out: Out) -> None:
    """The index of the first largest or smallest element, or of the first NaN."""
    for i in range(x.shape[0]):
        for k in range(x.shape[2]):
            line = x[i, :, k]
            place = _first_extreme(line, True) if largest else _first_extreme(line, False)
            out[i * x.shape[2] + k] = place


@helper
def _precedes(a: Any, b: Any, largest: int) -> bool:
    high, low = (a, b) if largest else (b, a)
    return not high <= low and low == low  # NaN is above every number


@kernel
def find_extremes(x: Array, largest: int, out: Out) -> None:
    """The indices of the top k elements, for a small k, by insertion. Ties keep their order."""
    count = out.shape[1]
    for i in range(x.shape[0]):
        for k in range(x.shape[2]):
            line, found = x[i, :, k], out[i, :, k]
            last = line[0]
            for j in range(len(line)):
                if j < count or _precedes(line[j], last, largest):
                    rank = min(j, count - 1)
                    while rank and _precedes(line[j], line[found[rank - 1]], largest):
                        found[rank] = found[rank - 1]
                        rank -= 1
                    found[rank] = j
                    last = line[found[min(j, count - 1)]]


@kernel
def find_mode(x: Array, ordered: Array, out: Out) -> None:
    """The last index of the most frequent value (the smallest, in a tie). `ordered` is x sorted."""
    for i in range(x.shape[0]):
        for k in range(x.shape[2]):
            line = ordered[i, :, k]
            best, longest, run = line[0], 0, 0
            for j in range(1, len(line)):
                run = run + 1 if line[j] == line[j - 1] else 0
                if run > longest:
                    best, longest = line[j], run
            place = len(line) - 1
            while place and x[i, place, k] != best:
                place -= 1
            out[i, 0, k] = place


@kernel
def extremes(x: Array, largest: int, out: Out) -> None:
    """The maxima or minima along the middle axis of three. A NaN beats every number."""
    sign, (outer, length, inner) = like(x, 1 if largest else -1), x.shape
    for i in range(outer):
        values, best = advance(pointer(x), i * length * inner), advance(pointer(out), i * inner)
        if inner == 1:
            top = sign * values[0]
            for j in range(length):
                top = larger(top, sign * values[j])
            best[0] = sign * top
            continue
        for k in range(inner):
            best[k] = values[k]
        for j in range(1, length):
            for k in range(inner):
                best[k] = sign * larger(sign * best[k], sign * values[j * inner + k])
