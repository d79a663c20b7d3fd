"""Calls through raw addresses, and atomic access to memory that threads share."""

import os
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tinyreg.kernels.simd import INT32, INT64, emit_cases

# A call is a row of 64-bit cells: these three, its floats, then its other arguments as words.
ADDRESS, PARTS, WORD_COUNT, FLOATS = range(4)
MAX_FLOATS = 0 if os.name == "nt" else 8  # Windows passes floats in line with the words
WORDS = FLOATS + MAX_FLOATS
WORD_COUNTS = (16, 32, 48, 80, 128)


@intrinsic
def words_at(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], INT64.as_pointer())

    return types.CPointer(types.int64)(types.int64), emit


@intrinsic
def address_of(typing: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(args[0], INT64)

    return types.int64(start), emit


@intrinsic
def call_row(typing: Any, row: Any, first_word: Any) -> Any:
    """Call the kernel that a row describes, with another first word. Nonzero if it raised.

    C calling conventions pass floats apart from words and let a function ignore arguments past its
    own. So a few padded signatures serve every kernel, and none needs an adapter.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def cell(index: int) -> Any:
            return builder.load(builder.gep(args[0], [INT64(index)]))

        with builder.goto_entry_block():
            result, exception, status = (builder.alloca(kind) for kind in (INT64, INT64, INT32))
        floats = [builder.bitcast(cell(FLOATS + i), ir.DoubleType()) for i in range(MAX_FLOATS)]
        builder.store(INT32(1), status)
        for count in emit_cases(builder, cell(WORD_COUNT), WORD_COUNTS):
            words = [args[1], *(cell(WORDS + i) for i in range(1, count))]
            arguments = [result, exception, *words, *floats]
            builder.store(_call(builder, cell(ADDRESS), arguments), status)
        return builder.load(status)

    return types.int32(row, types.int64), emit


@intrinsic
def call_c(typing: Any, address: Any, words: Any) -> Any:
    """Call a C function that takes a tuple's words and returns an int."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(
            builder, args[0], [builder.extract_value(args[1], i) for i in range(len(words))]
        )

    return types.int32(types.int64, words), emit


@intrinsic
def call_kernel(typing: Any, address: Any, args: Any) -> Any:
    """Call a kernel that cannot raise, by its address. By name it would be compiled again."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        kind = context.call_conv.get_function_type(types.none, args.types)
        callee, given = builder.inttoptr(values[0], kind.as_pointer()), values[1]
        context.call_conv.call_function(
            builder, callee, types.none, args.types, cgutils.unpack_tuple(builder, given)
        )

    return types.void(types.int64, args), emit


def _call(builder: Any, address: Any, arguments: list[Any]) -> Any:
    kind = ir.FunctionType(INT32, [argument.type for argument in arguments])
    return builder.call(builder.inttoptr(address, kind.as_pointer()), arguments)


@intrinsic
def yield_core(typing: Any) -> Any:
    """Let another thread have this core, if one is waiting for it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        name = "SwitchToThread" if os.name == "nt" else "sched_yield"
        builder.call(
            cgutils.get_or_insert_function(builder.module, ir.FunctionType(INT32, []), name), []
        )

    return types.void(), emit


@intrinsic
def atomic_read(typing: Any, cells: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(builder.gep(args[0], [args[1]]), "acquire", 8)

    return types.int64(cells, types.int64), emit


@intrinsic
def atomic_add(typing: Any, cells: Any, index: Any, amount: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.atomic_rmw("add", builder.gep(args[0], [args[1]]), args[2], "acq_rel")

    return types.void(cells, types.int64, types.int64), emit


@intrinsic
def atomic_replace(typing: Any, cells: Any, index: Any, old: Any, new: Any) -> Any:
    """Write `new` if the cell holds `old`, and say whether it did."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        cell = builder.gep(args[0], [args[1]])
        return builder.extract_value(builder.cmpxchg(cell, *args[2:], "acq_rel", "acquire"), 1)

    return types.boolean(cells, types.int64, types.int64, types.int64), emit
