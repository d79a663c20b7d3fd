"""Loops along the middle axis of three. Their callers see to it that the other two agree."""

from tinyreg.kernels.compiler import Array, Out, kernel


@kernel
def gather(source: Array, index: Array, out: Out) -> None:
    for i in range(index.shape[0]):
        for j in range(index.shape[1]):
            for k in range(index.shape[2]):
                if not 0 <= index[i, j, k] < source.shape[1]:
                    raise IndexError("an index is out of range")
                out[i, j, k] = source[i, index[i, j, k], k]


@kernel
def scatter(source: Array, index: Array, add: int, out: Out) -> None:
    for i in range(index.shape[0]):
        for j in range(index.shape[1]):
            for k in range(index.shape[2]):
                place = index[i, j, k]
                if not 0 <= place < out.shape[1]:
                    raise IndexError("an index is out of range")
                if add:
                    out[i, place, k] += source[i, j, k]
                else:
                    out[i, place, k] = source[i, j, k]


@kernel
def find_extreme(x: Array, largest: int, out: Out) -> None:
    """The place of the first largest or smallest element, or of the first NaN."""
    for i in range(x.shape[0]):
        for k in range(x.shape[2]):
            best, place = x[i, 0, k], 0
            for j in range(1, x.shape[1]):
                value = x[i, j, k]
                if not (value <= best if largest else value >= best) and best == best:
                    best, place = value, j
            out[i * x.shape[2] + k] = place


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
