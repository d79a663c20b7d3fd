"""Matrix products that skip the left factor's zeros.

After ReLU and dropout, most activations and most of their gradients are zero. The other terms are
added in the dense product's order, so the results are the same.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tinyreg.jit.compiler import helper, large_helper
from tinyreg.jit.vector_loops import clear
from tinyreg.jit.vectors import (
    INT64,
    VECTOR_BYTES,
    Vectors,
    advance,
    emit_cases,
    emit_loop,
    lanes,
    scratch,
)
from tinyreg.kernels.matmul.packing import as_panel, corner

DEPTH = 64  # rows in a panel, so that a 64-bit word can mark the nonzero terms of a row
VECTORS = 8  # vectors in a panel's row: this many independent sums keep the CPU's multipliers busy
ROWS = 256  # rows of the left factor whose bit masks are kept at one time
ROW_BYTES = VECTORS * VECTOR_BYTES
PANEL_BYTES, WORDS_BYTES = DEPTH * ROW_BYTES, ROWS * 8


@helper
def has_many_zeros(left: Any, size: Any) -> bool:
    """Estimate from four rows or columns of `left` whether skipping zeros will be faster.

    A wider result saves more for each zero, so it needs fewer of them.
    """
    (data, rows, columns), (height, width, depth) = left, size
    vectors = (width + lanes(data) - 1) // lanes(data)
    if vectors < 4 or min(height, depth) < 12 or (rows != 1 and columns != 1):
        return False
    length, step = (min(depth, 64), rows) if columns == 1 else (min(height, 64), columns)
    terms = 0
    for i in range(4):
        terms += _count_bits(_nonzero_bits(advance(data, i * step), length))
    return bool(3 * terms < length * min(vectors, 7))


@large_helper
def sparse_product(left: Any, right: Any, start: Any, out: Any, size: Any) -> None:
    """As `products.product`. One stride of `left` must be 1, and `start` a bias or absent."""
    (data, rows, step), (height, width, depth) = left, size
    spare, zeros = scratch(data, PANEL_BYTES), scratch(data, ROW_BYTES)
    words, stride = scratch(rows, WORDS_BYTES), VECTORS * lanes(data)
    clear(zeros, stride)
    for low in range(0, height, ROWS):
        count = min(ROWS, height - low)
        for top in range(0, depth, DEPTH):
            block, inner = advance(data, low * rows + top * step), min(DEPTH, depth - top)
            _mark_terms(block, rows, step, count, inner, words)
            for first in range(0, width, stride):
                columns = min(stride, width - first)
                panel = as_panel(corner(right, top, first), inner, columns, spare, stride)
                bias = zeros if start[1] < 0 else advance(start[0], first)
                # Zero times infinity is NaN, so zeros may be skipped only if the panel is finite.
                # The first row uses all its terms, and the others skip only if its result is
                # finite.
                every = (2 << (inner - 1)) - 1
                for i in range(count):
                    row, target = (
                        advance(block, i * rows),
                        advance(out[0], (low + i) * out[1] + first),
                    )
                    source = target if top else bias
                    _multiply_row(row, step, words[i] | every, panel, source, target, columns)
                    if i == 0 and _is_finite(target, columns):
                        every = 0


@large_helper
def _mark_terms(data: Any, rows: int, step: int, height: int, depth: int, words: Any) -> None:
    """Set bit k of word i where data[i, k] is not zero. The inner loop runs along the memory."""
    if step == 1:
        for i in range(height):
            words[i] = _nonzero_bits(advance(data, i * rows), depth)
    else:
        clear(words, height)
        for k in range(depth):
            for i in range(height):
                words[i] |= (data[k * step + i] != 0) << k


@helper
def _is_finite(values: Any, count: int) -> bool:
    finite = True
    for i in range(count):
        finite &= values[i] - values[i] == 0
    return finite


@intrinsic
def _nonzero_bits(typing: Any, line: Any, count: Any) -> Any:
    """A word whose bit k is set if line[k] is not zero, for k below `count`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors, word = Vectors(context, builder, line.dtype), INT64(0)
        for index, first in enumerate(range(0, 64, vectors.lanes)):
            values = vectors.load(args[0], index, vectors.first(builder.sub(args[1], INT64(first))))
            flags = builder.fcmp_unordered("!=", values, vectors.zero)
            bits = builder.zext(builder.bitcast(flags, ir.IntType(vectors.lanes)), INT64)
            word = builder.or_(word, builder.shl(bits, INT64(first)))
        return word

    return types.int64(line, types.int64), emit


@intrinsic
def _count_bits(typing: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def _multiply_row(
    typing: Any, row: Any, step: Any, word: Any, panel: Any, start: Any, out: Any, width: Any
) -> Any:
    """out = start + the sum of row[k · step] · panel[k], over the bits k of `word`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vectors = Vectors(context, builder, row.dtype)
        whole, mask = vectors.split(args[-1])
        for unmasked in emit_cases(builder, whole, range(VECTORS)):
            _emit_row(vectors, [None] * unmasked + [mask], *args[:-1])

    return types.void(row, types.int64, types.int64, panel, start, out, types.int64), emit


def _emit_row(vectors: Vectors, masks: list[Any], *args: Any) -> None:
    builder, (row, step, word, pair, start, out) = vectors.builder, args
    panel, stride = cgutils.unpack_tuple(builder, pair)
    carried = [word, *(vectors.load(start, j, mask) for j, mask in enumerate(masks))]
    with emit_loop(builder, builder.ctpop(word), carried):
        bits, *sums = carried
        carried[0] = builder.and_(bits, builder.sub(bits, INT64(1)))
        k = builder.cttz(bits, cgutils.true_bit)
        value = vectors.splat(builder.load(builder.gep(row, [builder.mul(k, step)])))
        line = builder.gep(panel, [builder.mul(k, stride)])
        for j, total in enumerate(sums):
            carried[1 + j] = vectors.multiply_add(value, vectors.load(line, j), total)
    for j, total in enumerate(carried[1:]):
        vectors.store(total, out, j, masks[j])
