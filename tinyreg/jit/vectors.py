"""Pointers and vectors, in portable LLVM, for loops that the compiler cannot vectorize alone."""

import contextlib
import platform
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

_FEATURES = numba.config.CPU_FEATURES
_FEATURES = (get_host_cpu_features() if _FEATURES is None else _FEATURES).split(",")
VECTOR_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16
REGISTERS = 32 if VECTOR_BYTES == 64 or platform.machine() in ("arm64", "aarch64") else 16

INT32, INT64 = ir.IntType(32), ir.IntType(64)


@intrinsic
def pointer(typing: Any, array: Any) -> Any:
    """A pointer to an array's first element. Indexing it checks nothing."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return types.CPointer(array.dtype)(array), emit


@intrinsic
def advance(typing: Any, start: Any, elements: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.gep(args[0], [args[1]])

    return start(start, types.int64), emit


@intrinsic(prefer_literal=True)
def scratch(typing: Any, like: Any, size: Any) -> Any:
    """A pointer to `size` bytes (a constant) of aligned stack memory, with the dtype of `like`.

    The memory ends with the calling function, so a helper must not return it.
    """
    kind = types.CPointer(getattr(like, "dtype", like))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        memory = cgutils.alloca_once(builder, ir.IntType(8), size=size.literal_value)
        memory.align = 64
        return builder.bitcast(memory, context.get_value_type(kind))

    return kind(like, size), emit


@intrinsic
def lanes(typing: Any, start: Any) -> Any:
    """How many of a pointer's elements fill a vector."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return INT64(VECTOR_BYTES * 8 // start.dtype.bitwidth)

    return types.int64(start), emit


def emit_offset(builder: Any, offsets: Any, index: Any) -> Any:
    """Where entry `index` of an axis lies. `offsets` is its stride, or a pointer to a table."""
    if offsets.type == INT64:
        return builder.mul(offsets, index)
    return builder.load(builder.gep(offsets, [index]))


@contextlib.contextmanager
def emit_loop(builder: Any, count: Any, carried: list[Any] | None = None) -> Iterator[Any]:
    """Emit a loop that LLVM must not unroll: unrolled, it compiles slower and runs no faster.

    `carried` holds the variables that the loop updates. The body reads and replaces its items.
    """
    before, carried = builder.block, carried or []
    with cgutils.for_range(builder, count) as loop:
        with builder.goto_block(loop.index.parent):
            builder.position_after(loop.index)
            variables = [builder.phi(value.type) for value in carried]
        initial, carried[:] = list(carried), variables
        yield loop.index
        last, module = builder.block, builder.module
    for variable, first, updated in zip(variables, initial, carried, strict=True):
        variable.add_incoming(first, before)
        variable.add_incoming(updated, last)
    carried[:] = variables
    hints = ir.MDValue(module, [], str(len(module.metadata)))
    hints.operands = (hints, module.add_metadata(["llvm.loop.unroll.disable"]))  # LLVM's format
    last.terminator.set_metadata("llvm.loop", hints)


def emit_cases(builder: Any, value: Any, cases: Iterable[int]) -> Iterator[int]:
    """A switch: what the caller emits for each case runs when `value` equals it."""
    done = builder.append_basic_block()
    switch = builder.switch(value, done)
    for case in cases:
        builder.position_at_end(block := builder.append_basic_block())
        switch.add_case(INT64(case), block)
        yield case
        builder.branch(done)
    builder.position_at_end(done)


class Vectors:
    """Emits instructions on whole vectors of one float type."""

    def __init__(self, context: Any, builder: Any, element: Any) -> None:
        self.builder = builder
        self.lanes = VECTOR_BYTES * 8 // element.bitwidth
        self.type = ir.VectorType(context.get_value_type(element), self.lanes)
        self.zero = self.type(None)
        self._alignment = element.bitwidth // 8
        self._suffix = f"v{self.lanes}f{element.bitwidth}"

    def splat(self, scalar: Any) -> Any:
        kind = ir.VectorType(scalar.type, self.lanes)
        first = self.builder.insert_element(kind(ir.Undefined), scalar, INT32(0))
        return self.shuffle(first, first, [0] * self.lanes)

    def shuffle(self, a: Any, b: Any, picks: Sequence[int]) -> Any:
        return self.builder.shuffle_vector(a, b, ir.VectorType(INT32, self.lanes)(list(picks)))

    def first(self, count: Any) -> Any:
        """A mask of the first `count` lanes."""
        positions = ir.VectorType(INT32, self.lanes)(list(range(self.lanes)))
        return self.builder.icmp_signed(
            "<", positions, self.splat(self.builder.trunc(count, INT32))
        )

    def split(self, width: Any) -> tuple[Any, Any]:
        """How many vectors of a row come before its last one, and the mask of that one."""
        builder, count = self.builder, INT64(self.lanes)
        whole = builder.udiv(builder.sub(width, INT64(1)), count)
        return whole, self.first(builder.sub(width, builder.mul(whole, count)))

    def load(self, start: Any, index: int = 0, mask: Any = None) -> Any:
        address = self._address(start, index)
        if mask is None:
            return self.builder.load(address, align=self._alignment)
        arguments = [address, INT32(self._alignment), mask, self.zero]
        return self._call(f"llvm.masked.load.{self._suffix}.p0", self.type, arguments)

    def store(self, value: Any, start: Any, index: int = 0, mask: Any = None) -> None:
        address = self._address(start, index)
        if mask is None:
            self.builder.store(value, address, align=self._alignment)
        else:
            arguments = [value, address, INT32(self._alignment), mask]
            self._call(f"llvm.masked.store.{self._suffix}.p0", ir.VoidType(), arguments)

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        return self._call(f"llvm.fmuladd.{self._suffix}", self.type, [a, b, c])

    def sum(self, vector: Any) -> Any:
        for shift in (self.lanes >> power for power in range(1, self.lanes.bit_length())):
            turned = self.shuffle(vector, vector, [i + shift for i in range(self.lanes)])
            vector = self.builder.fadd(vector, turned)
        return self.builder.extract_element(vector, INT32(0))

    def _address(self, start: Any, index: int) -> Any:
        element = self.builder.gep(start, [INT64(index * self.lanes)]) if index else start
        return self.builder.bitcast(element, self.type.as_pointer())

    def _call(self, name: str, result: Any, arguments: list[Any]) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, arguments)
