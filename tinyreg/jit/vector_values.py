"""Vectors as values in a kernel, for loops over rows too short for the compiler's own vectors.

`+`, `-` and `*` take a vector, and then a vector or a number.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from tinyreg.jit.compiler import helper
from tinyreg.jit.vectors import INT64, VECTOR_BYTES, Vectors


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(
            manager, kind, ir.VectorType(element, VECTOR_BYTES * 8 // kind.dtype.bitwidth)
        )


def _emit_access(vectors: Vectors, count: Any, access: Callable[[Any], Any]) -> None:
    """Call `access` with a mask of `count` lanes. Only AVX-512 masks a whole vector for free."""
    if VECTOR_BYTES == 64:
        return access(vectors.first(count))
    builder = vectors.builder
    with builder.if_else(builder.icmp_signed("<", count, INT64(vectors.lanes))) as branches:
        for branch, mask in zip(
            branches, (lambda: vectors.first(count), lambda: None), strict=True
        ):
            with branch:
                access(mask())


@intrinsic
def load(typing: Any, row: Any, start: Any, width: Any) -> Any:
    """The vector at row[start], with zeros from row[width] on. `width` is below 2³¹."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors, place = Vectors(context, builder, row.dtype), builder.gep(args[0], [args[1]])
        value, count = cgutils.alloca_once(builder, vectors.type), builder.sub(args[2], args[1])
        _emit_access(
            vectors, count, lambda mask: builder.store(vectors.load(place, 0, mask), value)
        )
        return builder.load(value)

    return Vector(row.dtype)(row, types.int64, types.int64), emit


@intrinsic
def store(typing: Any, row: Any, start: Any, width: Any, value: Any) -> Any:
    """Write a vector at row[start], and nothing from row[width] on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vectors, place = Vectors(context, builder, row.dtype), builder.gep(args[0], [args[1]])
        count = builder.sub(args[2], args[1])
        _emit_access(vectors, count, lambda mask: vectors.store(args[3], place, 0, mask))

    return types.void(row, types.int64, types.int64, value), emit


@intrinsic
def first_lanes(typing: Any, value: Any, count: Any) -> Any:
    """A vector with zeros after its first `count` lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors = Vectors(context, builder, value.dtype)
        return builder.select(vectors.first(args[1]), args[0], vectors.zero)

    return value(value, types.int64), emit


@intrinsic
def zeros(typing: Any, like: Any) -> Any:
    """A vector of zeros, with the dtype of an array or a pointer."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return Vectors(context, builder, like.dtype).zero

    return Vector(like.dtype)(like), emit


@intrinsic
def lane_sum(typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return Vectors(context, builder, value.dtype).sum(args[0])

    return value.dtype(value), emit


MOST_ROWS = 32


@helper
def rows_per_block(width: int) -> int:
    """How many rows stay in the first-level cache while a loop goes down their columns."""
    return max(4, min(MOST_ROWS, 4096 // max(width, 1)))


def _define(function: Callable[..., Any], instruction: str) -> None:
    @type_callable(function)
    def result_type(context: Any) -> Any:
        return lambda a, b: a if isinstance(a, Vector) else None

    @lower_builtin(function, Vector, Vector)
    @lower_builtin(function, Vector, types.Number)
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (a, b), (vector, other) = args, signature.args
        if other != vector:
            number = context.cast(builder, b, other, vector.dtype)
            b = Vectors(context, builder, vector.dtype).splat(number)
        return getattr(builder, instruction)(a, b)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
