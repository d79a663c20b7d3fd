"""Fetches a whole batch at once from a dataset whose examples are just rows of its arrays.

A built-in dataset that does more has `_batch_at(rows)`, which returns the collated batch or None.
"""

import dis
import functools
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.autograd.views import node_of
from tinyreg.ops.base.dtypes import BY_NUMPY
from tinyreg.utils.data.dataset import Subset, as_indices

# Code made of these instructions can reach nothing but its arguments, and calls no function.
_HARMLESS = (
    *("RESUME", "NOP", "LOAD_FAST", "STORE_FAST", "LOAD_ATTR"),
    *("BINARY_SUBSCR", "BINARY_OP", "BUILD_TUPLE", "RETURN_VALUE"),
)


def batch_at(dataset: Any, indices: Any) -> Tensor | list[Tensor] | None:
    """What `default_collate` makes of these examples, or None if each must be fetched alone."""
    if type(indices) is not list:
        return None
    if type(dataset) is Subset:
        inner, chosen = dataset.dataset, dataset.indices
        chosen = chosen._array if type(chosen) is Tensor and _has_hook(inner) else chosen
        if type(chosen) not in (list, tuple, range, np.ndarray):
            return None
        if type(inner) is not Subset and not _has_hook(inner) and not _columns(inner):
            return None
        return batch_at(inner, [chosen[index] for index in indices])
    if _has_hook(dataset):
        return None if (rows := as_indices(indices)) is None else dataset._batch_at(rows)
    if not (columns := _columns(dataset)) or (rows := as_indices(indices)) is None:
        return None
    batch = [rows_of(column, rows) for column in columns]
    return batch[0] if columns[0] is dataset else batch


def _has_hook(dataset: Any) -> bool:
    # Ask the class: a user's wrapper may pass unknown attributes on to the dataset inside it.
    return hasattr(type(dataset), "_batch_at") and not hasattr(dataset, "__getitems__")


def rows_of(column: Tensor | np.ndarray, rows: np.ndarray) -> Tensor:
    """A contiguous copy of some rows."""
    if isinstance(column, Tensor):
        if node_of(column) is not None:
            return column[wrap(rows)]
        column = column._array
    if column.flags.c_contiguous:
        return wrap(column.take(rows, 0))
    return wrap(np.ascontiguousarray(column[rows]))  # `take` would first copy the whole array


def _columns(dataset: Any) -> list[Any] | None:
    if _is_column(dataset):
        return [dataset]
    kind = type(dataset)
    getitem = getattr(kind, "__getitem__", None)
    if type(getitem) is not FunctionType or not (names := _names_of_columns(getitem.__code__)):
        return None
    if kind.__getattribute__ is not object.__getattribute__ or hasattr(dataset, "__getitems__"):
        return None
    attributes = getattr(dataset, "__dict__", {})
    columns = [None if hasattr(kind, name) else attributes.get(name) for name in names]
    return columns if all(map(_is_column, columns)) else None


def _is_column(value: Any) -> bool:
    if type(value) is Tensor:
        return value.ndim > 0
    return type(value) is np.ndarray and value.ndim > 0 and value.dtype in BY_NUMPY


@functools.lru_cache(maxsize=64)
def _names_of_columns(code: CodeType) -> list[str] | None:
    """["x", "y"] for a `__getitem__` that amounts to `return self.x[index], self.y[index]`."""
    if any(name.startswith("__") for name in code.co_names):
        return None
    if not all(step.opname.startswith(_HARMLESS) for step in dis.get_instructions(code)):
        return None
    index, names, name_of = object(), set[str](), dict[object, str]()

    class Column:
        def __getitem__(self, key: object) -> object:
            if key is not index:
                raise TypeError
            name_of[row := object()] = name_of[self]
            return row

    class StandIn:
        def __getattribute__(self, name: str) -> Column:
            names.add(name)
            name_of[column := Column()] = name
            return column

    try:
        example = FunctionType(code, {})(StandIn(), index)
    except (AttributeError, LookupError, NameError, TypeError):
        return None
    if type(example) is not tuple or any(type(row) is not object for row in example):
        return None
    found = [name_of.get(row, "") for row in example]
    return found if set(found) == names else None
