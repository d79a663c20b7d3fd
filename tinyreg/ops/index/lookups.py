"""The ops that read and write at indices, of whole slices or of single elements."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.op import op
from tinyreg.kernels.tensor import lookups
from tinyreg.ops import Op
from tinyreg.ops.base.operands import flattened
from tinyreg.ops.inplace.edits import overlap
from tinyreg.ops.shape.shapes import around, in_three

Span = tuple[int, int]  # a range of axes, which an index treats as one


class Lookup:
    """The ops for one kind of index, made from its reader and its writer of arrays.

    `take(x, where, index)` reads. `put(x, values, where, index, add)` writes or adds a tensor or a
    number to a copy, and `put_` to `x` itself, for `edit_by`.
    """

    def __init__(self, name: str, read: Callable[..., Any], write: Callable[..., None]) -> None:
        def written(x: np.ndarray, *args: Any) -> np.ndarray:
            if x.flags.c_contiguous and x.dtype.char != "e":
                write(x, *args)
            else:  # kernels know no float16
                dense = tape.copy(x, np.float32 if x.dtype.char == "e" else None)
                tape.assign(x, written(dense, *args))
            return x

        def put(x: np.ndarray, values: Any, where: Any, index: np.ndarray, add: bool) -> Any:
            return written(tape.copy(x), values, where, index, add)

        def put_(x: np.ndarray, values: Any, where: Any, index: np.ndarray, add: bool) -> Any:
            return written(x, _apart(values, x), where, _apart(index, x), add)

        def spread(values: np.ndarray, size: Any, where: Any, index: np.ndarray) -> Any:
            return written(tape.full(size, 0, values.dtype), values, where, index, True)

        def of_target(g: Any, where: Any, index: Any, add: bool) -> Any:
            return g if add else self.put(g, 0, where, index, False)

        def of_values(g: Any, where: Any, index: Any) -> Any:
            return self.take(g, where, index)

        def of_source(g: Any, shape: Any, where: Any, index: Any) -> Any:
            return self.spread(g, shape, where, index)

        self.take: Op = op(read, of_source, name=name, native=True)
        self.spread: Op = op(spread, of_values, name=f"{name}_backward", native=True)
        self.put: Op = op(put, of_target, of_values, name=f"{name}_put", native=True)
        self.put_: Op = op(put_, of_target, of_values, name=f"{name}_put", native=True)


def _apart(values: Any, target: np.ndarray) -> Any:
    return tape.copy(values) if type(values) is np.ndarray and overlap(values, target) else values


def range_message(index: np.ndarray, low: int, size: int) -> str:
    wrong = index[(index < low) | (index >= size)][0]
    return f"index {wrong} is out of range for a dimension of size {size}"


def _read_slices(x: np.ndarray, where: Span, index: np.ndarray) -> np.ndarray:
    if x.dtype.char == "e":  # kernels know no float16, but can move its bits
        return _read_slices(x.view(np.int16), where, index).view(x.dtype)
    shape, vector = x.shape, index if index.ndim == 1 else tape.reshape(index, (-1,))
    out = tape.empty(shape[: where[0]] + index.shape + shape[where[1] :], x.dtype)
    try:
        if where != (0, 1):
            table = tape.reshape(x, in_three(shape, *where))
            tape.run(lookups.take_slices, table, vector, out.ravel())
        elif x.flags.c_contiguous or tape.recorders:
            tape.run(lookups.take_rows, x, vector, out)
        else:
            out[...] = x[index]  # the kernel would copy a whole data set for each batch
    except IndexError:
        size = in_three(shape, *where)[1]
        raise IndexError(range_message(index, -size, size)) from None
    return out


def _write_slices(x: np.ndarray, values: Any, where: Span, index: np.ndarray, add: bool) -> None:
    shape, vector = x.shape, index if index.ndim == 1 else tape.reshape(index, (-1,))
    picked = shape[: where[0]] + index.shape + shape[where[1] :]
    table = x.reshape(in_three(shape, *where))
    try:
        tape.run(lookups.put_slices, flattened(values, picked, x.dtype), vector, add, table)
    except ValueError:
        raise RuntimeError(f"cannot write shape {values.shape} into shape {picked}") from None
    except IndexError:
        raise IndexError(range_message(index, -table.shape[1], table.shape[1])) from None


def _read_elements(x: np.ndarray, where: int, index: np.ndarray) -> np.ndarray:
    if x.dtype.char == "e":
        return _read_elements(x.view(np.int16), where, index).view(x.dtype)
    table, out = around(x, where), tape.empty(index.shape, x.dtype)
    try:
        tape.run(
            lookups.take_elements, table, flattened(index, index.shape, index.dtype), out.ravel()
        )
    except IndexError:
        raise RuntimeError(range_message(index, 0, table.shape[1])) from None
    return out


def _write_elements(x: np.ndarray, values: Any, where: int, index: np.ndarray, add: bool) -> None:
    table, shape = around(x, where), index.shape
    source, vector = flattened(values, shape, x.dtype), flattened(index, shape, index.dtype)
    try:
        tape.run(lookups.put_elements, source, vector, add, table)
    except IndexError:
        raise RuntimeError(range_message(index, 0, table.shape[1])) from None


# `where` is a span of axes, whose place the index's dimensions take.
slices = Lookup("index", _read_slices, _write_slices)
# `where` is an axis. Along all others, the index has the shape of the tensor.
elements = Lookup("gather", _read_elements, _write_elements)
