"""One graph from the traces of several sizes. Each number that differs must follow from a shape."""

import functools
import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tinyreg.onnx import ExportError
from tinyreg.onnx.tracing import Trace
from tinyreg.onnx.values import Value, constant, node

Lengths = dict[tuple[int, ...], Value]  # an axis's length in each trace, and its value in the graph
_MOST_NUMBERS = 16  # a larger constant is data, and not a shape


def require_same_steps(traces: Sequence[Trace]) -> None:
    graphs = [trace.values() for trace in traces]
    forms = [_forms(graph, trace) for graph, trace in zip(graphs, traces, strict=True)]
    for i, steps in enumerate(itertools.zip_longest(*forms)):
        if any(step != steps[0] for step in steps):
            origin = next(filter(None, (x.origin for g in graphs for x in g[i:])), "the outputs")
            raise ExportError(
                f"cannot export {origin}: the steps differ from call to call, as in a loop over a "
                "free axis or a branch on its size. Leave that axis out of dynamic_axes"
            )


def generalize(traces: Sequence[Trace]) -> None:
    """Rewrite the first of several traces with the same steps, so that it stands for all."""
    lengths: Lengths = {}
    for twins in zip(*(trace.values() for trace in traces), strict=True):
        value = twins[0]
        if value.op == "Constant":
            if not all(_same(value.data, twin.data) for twin in twins):
                formula = _explained(twins, lengths)
                value.op, value.inputs, value.data = "Identity", [formula], None
        elif value.shape and len({len(twin.shape) for twin in twins}) == 1:
            for axis, seen in enumerate(zip(*(twin.shape for twin in twins), strict=True)):
                if len(set(seen)) > 1 and seen not in lengths:
                    lengths[seen] = node("Shape", value, dtype=np.int64).take(axis)


def _forms(graph: list[Value], trace: Trace) -> list[Any]:
    place = {value: i for i, value in enumerate(graph)}
    steps = [(x.op, x.dtype, x.attributes, [place.get(y) for y in x.inputs]) for x in graph]
    return [*steps, [place[x] for x in trace.outputs]]


def _same(a: np.ndarray, b: np.ndarray) -> bool:
    return a is b or np.array_equal(a, b, equal_nan=True)


def _explained(twins: Sequence[Value], lengths: Lengths) -> Value:
    first = twins[0]
    if first.data.size <= _MOST_NUMBERS and all(x.data.shape == first.data.shape for x in twins):
        columns = np.array([twin.data.ravel() for twin in twins]).T
        found: list[Any] = [_formula(column, lengths) for column in columns]
        if all(found):
            parts = [part.to(first.dtype).reshape(1) for part in found]
            return node("Concat", *parts, axis=0).reshape(*first.data.shape)
    raise ExportError(
        f"cannot export {first.origin}: it has values that change from call to call. If they are "
        "random or kept from an earlier call, pass them as an input. If they depend on the size of "
        "a free axis, leave that axis out of dynamic_axes"
    )


def _formula(seen: np.ndarray, lengths: Lengths) -> Value | None:
    """`scale * term + shift`, for the simplest term of the lengths that gives these numbers."""
    if (seen == seen[0]).all():
        return constant(seen[0])
    if seen.dtype.kind not in "if" or not np.isfinite(seen).all():
        return None
    whole = seen.dtype.kind == "i"
    for term, value in _terms(lengths, whole):
        low, high = term.argmin(), term.argmax()
        if len(set(term)) < 3:  # a line passes through any two points
            continue
        scale = (seen[high] - seen[low]) / (term[high] - term[low])
        scale = round(scale) if whole else scale
        shift = seen[low] - scale * term[low]
        if np.allclose(scale * term + shift, seen, 0 if whole else 1e-6, 0):
            value = value if scale == 1 else value * scale
            return value + shift if shift else value
    return None


def _terms(lengths: Lengths, whole: bool) -> Iterator[tuple[np.ndarray, Value]]:
    """Each candidate's numbers in the traces, and its value in the graph."""
    for count in (1, 2, 3):
        for factors in itertools.combinations_with_replacement(lengths, count):
            term = np.prod(factors, 0)
            value = functools.reduce(operator.mul, [lengths[seen] for seen in factors])
            if whole:
                yield term, value
            elif term.all():
                for power in (1.0, -1.0, 0.5, -0.5):
                    yield term**power, node("Pow", value.to(np.float64), power)
    for seen, divisor in itertools.product(lengths if whole else (), range(2, 17)):
        for spare in (0, divisor - 1):  # rounded down, and up
            quotient = node("Div", lengths[seen] + spare, divisor)
            yield (np.array(seen) + spare) // divisor, quotient
