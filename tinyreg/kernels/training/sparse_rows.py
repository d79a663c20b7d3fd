"""Rows of a sparse matrix."""

from tinyreg.jit.compiler import Array, Out, kernel


@kernel
def expand_rows(starts: Array, columns: Array, values: Array, rows: Array, out: Out) -> None:
    """out = matrix[rows], dense, for a matrix in compressed sparse row form."""
    for i in range(rows.size):
        line = out[i]
        line[:] = 0
        for k in range(starts[rows[i]], starts[rows[i] + 1]):
            line[columns[k]] = values[k]
