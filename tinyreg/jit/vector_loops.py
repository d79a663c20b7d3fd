"""Hand-vectorized loops for short arrays, where LLVM's run-time checks would dominate the cost."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tinyreg.jit.calling import address_of
from tinyreg.jit.compiler import helper
from tinyreg.jit.vectors import INT64, Vectors, advance, emit_offset, pointer

SLACK = 16  # elements that `aligned` may skip


@helper
def aligned(array: Any) -> Any:
    """A pointer to an array's first element that starts a cache line."""
    return advance(pointer(array), -address_of(pointer(array)) % 64 // array.itemsize)


@helper
def clear(start: Any, count: int) -> None:
    for i in range(count):
        start[i] = 0


@intrinsic
def add_products(typing: Any, target: Any, a: Any, b: Any, count: Any) -> Any:
    """target[i] += a[i]·b[i] for `count` elements. `b` may also be one number."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vectors = Vectors(context, builder, target.dtype)

        def update(start: Any, mask: Any) -> None:
            def load(run: Any) -> Any:
                return vectors.load(builder.gep(run, [start]), mask=mask)

            if isinstance(b, types.CPointer):
                factor = load(args[2])
            else:
                factor = vectors.splat(context.cast(builder, args[2], b, target.dtype))
            total = vectors.multiply_add(load(args[1]), factor, load(args[0]))
            vectors.store(total, builder.gep(args[0], [start]), mask=mask)

        rest = builder.urem(args[3], INT64(vectors.lanes))
        whole = builder.sub(args[3], rest)
        with cgutils.for_range_slice(builder, INT64(0), whole, INT64(vectors.lanes)) as (start, _):
            update(start, None)
        with builder.if_then(builder.icmp_signed("!=", rest, INT64(0))):
            update(whole, vectors.first(rest))

    return types.void(target, a, b, types.int64), emit


@intrinsic
def sum_products(typing: Any, start: Any, left: Any, right: Any, size: Any, target: Any) -> Any:
    """target = start + Σᵢ leftᵢ·rightᵢ over the rows of two matrices, summed in a register.

    The matrices are (pointer, row offsets), and `size` is (rows, columns of at most one vector).
    `start` is (pointer, length), and counts as zero beyond its length.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        (first, length), *matrices, (rows, columns) = (
            cgutils.unpack_tuple(builder, arg) for arg in args[:4]
        )
        vectors = Vectors(context, builder, target.dtype)
        mask = vectors.first(columns)
        total = cgutils.alloca_once_value(builder, vectors.load(first, mask=vectors.first(length)))
        with cgutils.for_range(builder, rows) as loop:
            a, b = (
                vectors.load(builder.gep(row, [emit_offset(builder, steps, loop.index)]), mask=mask)
                for row, steps in matrices
            )
            builder.store(vectors.multiply_add(a, b, builder.load(total)), total)
        vectors.store(builder.load(total), args[4], mask=mask)

    return types.void(start, left, right, size, target), emit


@intrinsic
def largest(typing: Any, rows: Any, picks: Any, count: Any, best: Any, winner: Any) -> Any:
    """Write each lane's maximum over the vectors rows[picks[i]] to `best`, its pick to `winner`.

    The pick is stored as an integer's bits in a float. Of equal maxima the first wins. A NaN beats
    every number, and of several NaNs the last wins.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vectors = Vectors(context, builder, rows.dtype)

        def candidate(index: Any) -> tuple[Any, Any]:
            pick = builder.load(builder.gep(args[1], [index]))
            value = vectors.load(builder.gep(args[0], [builder.mul(pick, INT64(vectors.lanes))]))
            bits = vectors.splat(builder.trunc(pick, ir.IntType(rows.dtype.bitwidth)))
            return value, builder.bitcast(bits, vectors.type)

        leader = [cgutils.alloca_once_value(builder, part) for part in candidate(INT64(0))]
        with cgutils.for_range(builder, args[2], start=INT64(1)) as loop:
            value, _ = rival = candidate(loop.index)
            larger = builder.fcmp_ordered(">", value, builder.load(leader[0]))
            wins = builder.or_(larger, builder.fcmp_unordered("uno", value, value))
            for new, old in zip(rival, leader, strict=True):
                builder.store(builder.select(wins, new, builder.load(old)), old)
        for part, target in zip(leader, args[3:], strict=True):
            vectors.store(builder.load(part), target)

    return types.void(rows, picks, types.int64, best, winner), emit
