"""Looking up rows of a table, and adding them up by bag."""

from tinyreg.jit.compiler import Array, Out, kernel
from tinyreg.jit.vector_loops import clear
from tinyreg.jit.vectors import advance, pointer

NO_ROW = -(2**62)  # an index that no user gives


@kernel
def move_rows(
    source: Array,
    origins: Array | None,
    targets: Array | None,
    scales: Array | None,
    skipped_origin: int,
    skipped_target: int,
    count: int,
    out: Out,
) -> None:
    """Zero `out`, then do out[targets[i]] += scales[i] · source[origins[i]] for each i.

    `origins` or `targets` of None stand for i itself, and `scales` of None for 1.
    """
    width = out.shape[1]
    # Without `targets`, each row is cleared just before it is written, so that it is in cache.
    clear(pointer(out), 0 if targets is None else out.size)
    for i in range(count):
        if targets is None:
            clear(pointer(out[i]), width)
        origin = i if origins is None else origins[i]
        target = i if targets is None else targets[i]
        if origin == skipped_origin or target == skipped_target:
            continue
        if not (0 <= origin < len(source) and 0 <= target < len(out)):
            raise IndexError("an index is out of range for its embedding table")
        row, total = advance(pointer(source), origin * width), advance(pointer(out), target * width)
        for j in range(width):
            total[j] += row[j] if scales is None else row[j] * scales[i]


@kernel
def assign_bags(
    indices: Array, offsets: Array, closed: int, padding: int, bags: Out, shares: Out
) -> None:
    """Write each index's bag, and 1 / that bag's size. With `closed`, the last offset is an end."""
    for i in range(len(indices)):
        bags[i], shares[i] = NO_ROW, 0
    for bag in range(len(offsets) - closed):
        start, stop = offsets[bag], offsets[bag + 1] if bag + 1 < len(offsets) else len(indices)
        if offsets[0] != 0 or not start <= stop <= len(indices):
            raise RuntimeError("offsets must start at 0, never fall, and stay within the input")
        size = 0
        for i in range(start, stop):
            size += indices[i] != padding
        for i in range(start, stop):
            if indices[i] != padding:
                bags[i], shares[i] = bag, 1 / size


@kernel
def find_largest(rows: Array, bags: Array, places: Out) -> None:
    """Where in the flattened `rows` each bag has its first maximum of each column."""
    width = rows.shape[1]
    for j in range(places.size):
        places.flat[j] = NO_ROW
    for i in range(len(bags)):
        if bags[i] != NO_ROW:
            for j in range(width):
                best = places[bags[i], j]
                if best == NO_ROW or rows[i, j] > rows.flat[best]:
                    places[bags[i], j] = i * width + j


@kernel
def limit_norms(indices: Array, limit: float, power: float, table: Out) -> None:
    """Shrink the named rows to a norm of at most `limit`."""
    for i in range(len(indices)):
        if not 0 <= indices[i] < len(table):
            raise IndexError("an index is out of range for its embedding table")
    for i in range(len(indices)):
        row, total, largest = indices[i], 0.0, 0.0
        for j in range(table.shape[1]):
            size = abs(table[row, j])
            total += size * size if power == 2 else size**power
            largest = max(largest, size)
        norm = largest if power > 1e300 else total ** (1 / power)
        if norm > limit:
            for j in range(table.shape[1]):
                table[row, j] *= limit / (norm + 1e-7)
