"""Copies and arithmetic on strided floats, which replays use in place of NumPy's loops.

NumPy's take longer to start than to run on a short row. IEEE 754 fixes each result, so both agree.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tinyreg.jit.compiler import Array, kernel
from tinyreg.jit.vectors import INT64, Vectors, emit_cases, emit_loop

# The ufuncs that `combine` stands in for, each with its instruction. `positive` copies.
INSTRUCTIONS = {
    "positive": None,
    "add": "fadd",
    "subtract": "fsub",
    "multiply": "fmul",
    "divide": "fdiv",
}
AXES = 4


@kernel
def combine(operation: int, like: Array, axes: Array, a: int, b: int, out: int) -> None:
    """out = a ∘ b, for the addresses of three operands with the dtype of `like`.

    `operation` is a position in INSTRUCTIONS. `axes` has AXES rows, the innermost first, each with
    a size and the three strides in bytes. Along the first, an operand is dense or, unless it is
    `out`, repeats one number.
    """
    case = 4 * operation + 2 * (axes[0, 1] == 0) + (axes[0, 2] == 0)
    size, steps = (axes[1, 0], axes[0, 0]), (axes[1, 1], axes[1, 2], axes[1, 3])
    for i in range(axes[3, 0]):
        for j in range(axes[2, 0]):
            starts = (
                a + i * axes[3, 1] + j * axes[2, 1],
                b + i * axes[3, 2] + j * axes[2, 2],
                out + i * axes[3, 3] + j * axes[2, 3],
            )
            _combine_rows(like, case, size, starts, steps)


@intrinsic
def _combine_rows(typing: Any, like: Any, case: Any, size: Any, starts: Any, steps: Any) -> Any:
    """One matrix of `combine`. Each case has its own loops, so that they hold no branch."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        (height, width), starts, steps = (cgutils.unpack_tuple(builder, arg) for arg in args[2:])
        vectors, kind = Vectors(context, builder, like.dtype), context.get_value_type(like.dtype)
        whole, last = vectors.split(width)

        def emit_vector(case: int, rows: list[Any], index: Any, mask: Any) -> None:
            places = [builder.gep(row, [builder.mul(index, INT64(vectors.lanes))]) for row in rows]
            a, b = (
                vectors.splat(builder.load(rows[i]))
                if repeats
                else vectors.load(places[i], 0, mask)
                for i, repeats in enumerate((case & 2, case & 1))
            )
            instruction = list(INSTRUCTIONS.values())[case // 4]
            result = getattr(builder, instruction)(a, b) if instruction else a
            vectors.store(result, places[2], 0, mask)

        for case in emit_cases(builder, args[1], range(4 * len(INSTRUCTIONS))):
            with emit_loop(builder, height) as row:
                rows = [
                    builder.inttoptr(builder.add(start, builder.mul(row, step)), kind.as_pointer())
                    for start, step in zip(starts, steps, strict=True)
                ]
                with emit_loop(builder, whole) as index:
                    emit_vector(case, rows, index, None)
                emit_vector(case, rows, whole, last)

    return types.void(like, types.int64, size, starts, steps), emit
