"""The nodes of an ONNX graph, and arithmetic that builds them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

_clock = itertools.count()


class Value:
    """The result of an ONNX op, a "Constant" with `data`, or an "Input" of the graph."""

    data: Any = None
    shape: Any = None  # known for the values of tensors, but not for the steps between them
    origin = ""  # the function and the user's line that made it

    def __init__(self, op: str, inputs: Sequence[Any], dtype: Any, **attributes: Any) -> None:
        self.op, self.inputs, self.dtype, self.attributes = op, inputs, np.dtype(dtype), attributes
        self.time = next(_clock)

    def __add__(self, other: Any) -> Value:
        return node("Add", self, other)

    def __sub__(self, other: Any) -> Value:
        return node("Sub", self, other)

    def __mul__(self, other: Any) -> Value:
        return node("Mul", self, other)

    def __truediv__(self, other: Any) -> Value:
        return node("Div", self, other)

    def to(self, dtype: Any) -> Value:
        return self if self.dtype == dtype else Value("Cast", [self], dtype, to=np.dtype(dtype))

    def reshape(self, *shape: int) -> Value:
        return node("Reshape", self, ints(shape))

    def expand(self, *shape: int) -> Value:
        return node("Expand", self, ints(shape))

    def permute(self, *order: int) -> Value:
        return self if list(order) == sorted(order) else node("Transpose", self, perm=order)

    def take(self, index: Any, axis: int = 0) -> Value:
        places = index.to(np.int64) if isinstance(index, Value) else ints(index)
        return node("Gather", self, places, axis=axis)

    def part(self, index: int, dtype: Any = None) -> Value:
        """One of the results of an op that has several."""
        return Value("Part", [self], dtype or self.dtype, index=index)


def constant(data: Any, dtype: Any = None) -> Value:
    """Python's floats keep their precision until the file is written."""
    value = Value("Constant", (), np.asarray(data).dtype if dtype is None else dtype)
    value.data = np.asarray(data)
    value.shape = value.data.shape
    return value


def ints(data: Any) -> Value:
    return constant(np.array(data, np.int64))


def node(op: str, *inputs: Any, dtype: Any = None, **attributes: Any) -> Value:
    """An op. Numbers among its inputs, and by default its result, get the first value's dtype."""
    kind = next(x.dtype for x in inputs if isinstance(x, Value))
    given = [x if x is None or isinstance(x, Value) else constant(x, kind) for x in inputs]
    return Value(op, given, kind if dtype is None else dtype, **attributes)


def positions(*shape: int) -> Value:
    """0, 1, 2 and so on, in this shape."""
    return node("Range", ints(0), math.prod(shape), 1).reshape(*shape)


def scattered(x: Value, places: Value, source: Value, add: bool = False) -> Value:
    """A copy of `x`, with `source` written or added at places in its flattened form."""
    flat = x.reshape(-1), places.reshape(-1), source.reshape(-1)
    options: dict[str, Any] = {"reduction": "add"} if add else {}
    return node("ScatterElements", *flat, **options).reshape(*x.shape)


def ancestors(ends: Iterable[Value]) -> list[Value]:
    """These values and all that they are computed from, in the order in which they were made."""
    found, waiting = set(), list(ends)
    while waiting:
        if (value := waiting.pop()) is not None and value not in found:
            found.add(value)
            waiting += value.inputs
    return sorted(found, key=lambda value: value.time)
