"""Pooling and resampling, which treat every plane (one channel of one example) alike.

The rows of small images are too short to vectorize. So several planes are transposed together, one
into each lane of a vector, and all lanes follow the same table of positions. `spare` is the
workspace for that. It has a row for each thread, with room for one vector per position of the input
and of the results.
"""

from typing import Any

from tinyreg.jit.compiler import Array, Out, helper, kernel
from tinyreg.jit.scalars import like, share
from tinyreg.jit.vector_loops import add_products, aligned, clear, largest
from tinyreg.jit.vectors import advance, lanes, pointer
from tinyreg.kernels.matmul.packing import transpose


@helper
def own_planes(x: Any, spare: Any, part: int, parts: int) -> tuple[Any, Any]:
    """The first plane of each of this part's blocks, and its row of `spare`."""
    count, parts = lanes(pointer(x)), min(parts, len(spare))
    first, last = share((len(x) + count - 1) // count, part, parts) if part < parts else (0, 0)
    return range(first * count, last * count, count), aligned(spare[min(part, parts - 1)])


@kernel
def mix(
    part: int,
    parts: int,
    x: Array,
    spare: Out,
    sources: Array,
    targets: Array,
    lengths: Array,
    weights: Array,
    out: Out,
) -> None:
    """Zero `out`, then add weighted runs of `x` to it.

    For each i and each k < lengths[i], out[:, targets[i] + k] += x[:, sources[i] + k] · weights[i].
    """
    (count, size), width = x.shape, lanes(pointer(x))
    blocks, given = own_planes(x, spare, part, parts)
    sums = advance(given, size * width)
    for first in blocks:
        planes = min(width, count - first)
        if planes * weights.size < size + out.shape[1]:  # too little work to repay a transpose
            for plane in range(first, first + planes):
                source, target = pointer(x[plane]), pointer(out[plane])
                clear(target, out.shape[1])
                for i in range(weights.size):
                    run, total = advance(source, sources[i]), advance(target, targets[i])
                    for k in range(lengths[i]):
                        total[k] += run[k] * like(out, weights[i])
            continue
        transpose((pointer(x), size, first), planes, size, (given, width, 0))
        clear(sums, out.shape[1] * width)
        for i in range(weights.size):
            source = advance(given, sources[i] * width)
            add_products(advance(sums, targets[i] * width), source, weights[i], lengths[i] * width)
        transpose((sums, width, 0), out.shape[1], planes, (pointer(out), out.shape[1], first))


@kernel
def maxima(
    part: int, parts: int, x: Array, spare: Out, windows: Array, out: Out, winners: Out
) -> None:
    """out[:, i] is the largest of x[:, windows[i]], and winners[:, i] is its position.

    `winners` is an integer array viewed as floats, so that the same transpose can move it.
    """
    (count, size), (results, taps), width = x.shape, windows.shape, lanes(pointer(x))
    blocks, given = own_planes(x, spare, part, parts)
    best, places = advance(given, size * width), advance(given, (size + results) * width)
    for first in blocks:
        planes = min(width, count - first)
        transpose((pointer(x), size, first), planes, size, (given, width, 0))
        for i in range(results):
            picks = advance(pointer(windows), i * taps)
            largest(given, picks, taps, advance(best, i * width), advance(places, i * width))
        for found, target in ((best, pointer(out)), (places, pointer(winners))):
            transpose((found, width, 0), results, planes, (target, results, first))


@kernel
def spread(part: int, parts: int, values: Array, winners: Array, out: Out) -> None:
    """Add each value to a plane of zeros, at the position that `maxima` found."""
    first, last = share(len(out), part, parts)
    for plane in range(first, last):
        target = pointer(out[plane])
        clear(target, out.shape[1])
        for i in range(values.shape[1]):
            target[winners[plane, i]] += values[plane, i]


@kernel
def pick(x: Array, winners: Array, out: Out) -> None:
    for plane in range(out.shape[0]):
        for i in range(out.shape[1]):
            out[plane, i] = x[plane, winners[plane, i]]
