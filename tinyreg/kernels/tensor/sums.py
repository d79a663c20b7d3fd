"""Sums along rows and down columns."""

from tinyreg.jit.compiler import Array, Out, kernel
from tinyreg.jit.scalars import add_in_any_order, like
from tinyreg.jit.vector_values import load, rows_per_block, store, zeros
from tinyreg.jit.vectors import advance, lanes, pointer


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
def sum_short_columns(x: Array, divisor: float, out: Out) -> None:
    """The sums along the middle axis of three, in registers and in the array's own dtype."""
    count, height, width = x.shape
    block = rows_per_block(width)
    for i in range(count):
        matrix, sums = advance(pointer(x), i * height * width), advance(pointer(out), i * width)
        for top in range(0, max(height, 1), block):  # summing in blocks loses less to rounding
            for j in range(0, width, lanes(sums)):
                total = zeros(x)
                for row in range(top, min(top + block, height)):
                    total = total + load(advance(matrix, row * width), j, width)
                store(sums, j, width, total + load(sums, j, width) if top else total)
    if divisor != 1:
        for k in range(out.size):
            out[k] /= like(x, divisor)


@kernel
def sum_columns(x: Array, squares: int, divisor: float, totals: Out, out: Out) -> None:
    """`sum_rows` down the columns of matrices, each of which is flattened into a row of `x`.

    `totals` is a float64 workspace as long as one or more rows. Narrow rows are summed several at a
    time, so that they fill a vector.
    """
    width = out.shape[1]
    for i in range(len(x)):
        for k in range(len(totals)):
            totals[k] = 0
        for start in range(0, x.shape[1], len(totals)):
            rows = x[i, start : start + len(totals)]
            for k in range(len(rows)):
                totals[k] += rows[k] * rows[k] if squares else rows[k]
        for k in range(len(totals) - 1, width - 1, -1):
            totals[k - width] += totals[k]
        for k in range(width):
            out[i, k] = totals[k] / divisor
