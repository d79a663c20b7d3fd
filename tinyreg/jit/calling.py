"""Calls through raw addresses, and atomic access to memory that threads share."""

import os
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tinyreg.jit.vectors import INT32, INT64

# A tape encodes a call as a row of 64-bit words: the address of the kernel's entry function, the
# number of parts, the number of argument words, and then those words.
ENTRY, PARTS, WORD_COUNT, WORDS = range(4)
PYTHON_ERROR = -1  # Numba's status for "the exception is already set in the interpreter"

_ENTRY_TYPE = ir.FunctionType(INT32, [INT64.as_pointer(), INT64])


def emit_entry(context: Any, library: Any, description: Any, *unused: Any) -> None:
    """Give a kernel the function `entry(row, part)`, which calls it with a row's arguments.

    The entry knows the kernel's true signature, so LLVM passes each argument where the platform
    expects it. `part` is added to the first argument, which is 0 in a row of several parts.
    """
    module = context.create_module("entry")
    kind = context.call_conv.get_function_type(description.restype, description.argtypes)
    entry = ir.Function(module, _ENTRY_TYPE, description.llvm_cfunc_wrapper_name)
    builder, (row, part) = ir.IRBuilder(entry.append_basic_block()), entry.args
    results = [builder.alloca(pointer.pointee) for pointer in kind.args[:2]]  # value, exception
    arguments = [
        builder.load(builder.bitcast(builder.gep(row, [INT64(cell)]), word.as_pointer()))
        for cell, word in enumerate(kind.args[2:], WORDS)
    ]
    if arguments and arguments[0].type == INT64:
        arguments[0] = builder.add(arguments[0], part)
    kernel = ir.Function(module, kind, description.llvm_func_name)
    # Inlining the kernel into its entry function would compile it a second time.
    builder.ret(builder.call(kernel, results + arguments, attrs=("noinline",)))
    library.add_ir_module(module)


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
def call_row(typing: Any, row: Any, part: Any) -> Any:
    """Do one part of the call that a row describes. The status is nonzero if it raised."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        entry = builder.load(builder.gep(args[0], [INT64(ENTRY)]))
        return builder.call(builder.inttoptr(entry, _ENTRY_TYPE.as_pointer()), args)

    return types.int32(row, types.int64), emit


def _emit_c_call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    count = len(signature.args[1])
    kind = ir.FunctionType(context.get_value_type(signature.return_type), [INT64] * count)
    callee = builder.inttoptr(args[0], kind.as_pointer())
    return builder.call(callee, cgutils.unpack_tuple(builder, args[1], count))


@intrinsic
def call_c(typing: Any, address: Any, words: Any) -> Any:
    """Call a C function that takes a tuple's words and returns an int."""
    return types.int32(types.int64, words), _emit_c_call


@intrinsic
def call_c_for_word(typing: Any, address: Any, words: Any) -> Any:
    """Like `call_c`, for a function that returns a pointer or a size."""
    return types.int64(types.int64, words), _emit_c_call


def _call_by_name(builder: Any, name: str, result: Any) -> Any:
    kind = ir.FunctionType(result, [])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [])


@intrinsic
def thread_state(typing: Any) -> Any:
    """A pointer to CPython's state of this thread. Reading it needs no GIL."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call_by_name(builder, "PyGILState_GetThisThreadState", INT64.as_pointer())

    return types.CPointer(types.int64)(), emit


@intrinsic
def pass_on_error(typing: Any, is_set: Any) -> Any:
    """If `is_set`, leave the kernel with the exception that C code has set in the interpreter."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        with builder.if_then(args[0], likely=False):
            builder.ret(INT32(PYTHON_ERROR))

    return types.void(types.boolean), emit


@intrinsic
def yield_core(typing: Any) -> Any:
    """Let another thread have this core, if one is waiting for it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _call_by_name(builder, "SwitchToThread" if os.name == "nt" else "sched_yield", INT32)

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
    """Compare and swap: write `new` if the cell holds `old`, and return whether it did."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        cell = builder.gep(args[0], [args[1]])
        return builder.extract_value(builder.cmpxchg(cell, *args[2:], "acq_rel", "acquire"), 1)

    return types.boolean(cells, types.int64, types.int64, types.int64), emit
