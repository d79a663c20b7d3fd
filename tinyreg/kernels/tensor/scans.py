"""Cumulative operations along the middle axis of a 3-d array. That axis is never empty."""

from typing import Any

from tinyreg.jit.compiler import Array, Out, helper, kernel


@helper
def _steps(x: Any, backward: int) -> tuple[int, int]:
    """Where a scan starts, and which way it goes."""
    return (x.shape[1] - 1, -1) if backward else (0, 1)


@kernel
def accumulate(x: Array, multiply: int, backward: int, out: Out) -> None:
    """Running sums or products."""
    first, step = _steps(x, backward)
    for i in range(x.shape[0]):
        for k in range(x.shape[2]):
            total = x[i, first, k] * 1  # widens the total, to reduce rounding and overflow
            out[i, first, k] = total
            for count in range(1, x.shape[1]):
                j = first + step * count
                total = total * x[i, j, k] if multiply else total + x[i, j, k]
                out[i, j, k] = total


@kernel
def carry(x: Array, factors: Array, backward: int, out: Out) -> None:
    """Running sums, in which each step first multiplies the total by its factor."""
    first, step = _steps(x, backward)
    for i in range(x.shape[0]):
        for k in range(x.shape[2]):
            total = out[i, first, k] = x[i, first, k]
            for count in range(1, x.shape[1]):
                j = first + step * count
                total = out[i, j, k] = total * factors[i, j, k] + x[i, j, k]


@helper
def _mark_records(line: Any, largest: bool, places: Any) -> None:
    best, place = line[0], 0
    for j in range(len(line)):
        beaten = line[j] < best if largest else line[j] > best
        if not beaten and (best == best or line[j] != line[j]):
            best, place = line[j], j
        places[j] = place


@kernel
def find_records(x: Array, largest: int, out: Out) -> None:
    """The indices for `cummax` or `cummin`. The last of equal values wins, and NaN beats all."""
    for i in range(x.shape[0]):
        for k in range(x.shape[2]):
            if largest:
                _mark_records(x[i, :, k], True, out[i, :, k])
            else:
                _mark_records(x[i, :, k], False, out[i, :, k])
