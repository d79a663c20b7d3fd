"""Loops along the middle axis of three. Their callers see to it that the other two agree."""

from typing import Any

from tinyreg.kernels.compiler import Array, Out, helper, kernel
from tinyreg.kernels.scalar import add_in_any_order, like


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
    """The place of the first largest or smallest element, or of the first NaN."""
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
    """The places of the few largest or smallest elements, by insertion. Ties stay in order."""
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
def sum_rows(x: Array, squares: int, divisor: float, out: Out) -> None:
    """The sums of a matrix's rows, or of their squares. Long ones lose little to rounding."""
    for i in range(len(x)):
        total = 0.0
        for start in range(0, x.shape[1], 1024):
            block, part = x[i, start : start + 1024], like(x, 0)
            for j in range(len(block)):
                part = add_in_any_order(part, block[j] * block[j] if squares else block[j])
            total += part
        out[i] = total / divisor


@kernel
def dot_rows(x: Array, vector: Array, out: Out) -> None:
    """x @ vector, added up as in `sum_rows`."""
    for i in range(len(x)):
        total = 0.0
        for start in range(0, len(vector), 1024):
            block, weights = x[i, start : start + 1024], vector[start : start + 1024]
            part = like(x, 0)
            for j in range(len(block)):
                part = add_in_any_order(part, block[j] * weights[j])
            total += part
        out[i] = total


@kernel
def sum_columns(x: Array, squares: int, divisor: float, totals: Out, out: Out) -> None:
    """`sum_rows` along the middle axis, with a row of float64 to add up in."""
    for i in range(len(x)):
        for k in range(len(totals)):
            totals[k] = 0
        for j in range(x.shape[1]):
            row = x[i, j]
            for k in range(len(totals)):
                totals[k] += row[k] * row[k] if squares else row[k]
        for k in range(len(totals)):
            out[i * len(totals) + k] = totals[k] / divisor


@kernel
def accumulate(x: Array, multiply: int, out: Out) -> None:
    """Running sums or products."""
    for i in range(x.shape[0]):
        for k in range(x.shape[2]):
            total = x[i, 0, k] * 1  # as a float64 or int64, which loses less on the way
            out[i, 0, k] = total
            for j in range(1, x.shape[1]):
                total = total * x[i, j, k] if multiply else total + x[i, j, k]
                out[i, j, k] = total
