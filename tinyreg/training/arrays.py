"""Converts users' data to arrays of the right dtype, or raises an error that says what is wrong."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from tinyreg import _nested, tape
from tinyreg._masks import is_mask
from tinyreg._tensor import Tensor
from tinyreg.nn import Module
from tinyreg.nn.members import model_dtype
from tinyreg.nn.tasks import is_built_in, task_of
from tinyreg.training.lazy import LazyRows, Table
from tinyreg.training.sparse import SparseRows


class Converter:
    """Converts inputs to the model's dtype and targets to the loss's, without editing the data.

    The results are arrays, or tuples and dicts of them. With `keep_sparse`, sparse data becomes
    `SparseRows` instead. Inputs that are `LazyRows` of the model's dtype stay as they are.
    """

    target_columns: list[Any] | None = None
    part_columns: Mapping[str, list[Any]] = {}  # those of the frames in a nest, by their part
    own_loss = False  # a loss of the user's may mask NaN targets, and take several
    arity: tuple[int, float] = (1, 1)  # the fewest and the most arguments that the model takes

    def __init__(self, model: Module, loss: Any = None, layers: list[Module] | None = None) -> None:
        """`layers` are the model's modules, if the caller has listed them already."""
        self.dtype, self.task = model_dtype(model, layers), task_of(loss)
        self.own_loss = loss is not None and not is_built_in(loss)
        self.arity = _nested.arguments(model)[1:]
        self.takes_indices = any(map(_looks_up, layers or model.modules()))
        self.needs_indices = self.takes_indices and _looks_up(_first_layer(model))
        self.columns: list[Any] | None = None

    def inputs(
        self, x: Any, name: str = "the inputs", keep_sparse: bool = False, rows: int | None = None
    ) -> Any:
        """`rows` is the number of examples, if the targets have shown it."""
        if type(x) is not np.ndarray and isinstance(x, LazyRows) and x.dtype == self.dtype:
            return x
        if _nested.is_nest(x) and _nested.has_parts(x, rows := self._count_rows(x, rows)):
            return self._parts(x, name, "input", keep_sparse, rows)
        if hasattr(x, "columns"):
            self.columns = self.columns or list(x.columns)
            _require_columns(list(x.columns), self.columns, name)
        sparse = SparseRows.of(x) if keep_sparse and type(x) is not np.ndarray else None
        array = sparse.values if sparse else numbers(x, name)
        integers = array.dtype.kind in "iu"
        if self.takes_indices and (integers or (self.needs_indices and _whole(array))):
            array = np.ascontiguousarray(array, np.int64)
        else:
            array = array[:, None] if array.ndim == 1 and not sparse else array
            array = _finite(array, self.dtype, name, sparse)
        return dataclasses.replace(sparse, values=array) if sparse else array

    def targets(
        self, y: Any, name: str = "the targets", keep_sparse: bool = False, rows: int | None = None
    ) -> Any:
        """`rows` is the number of examples, if the inputs have shown it."""
        if _nested.has_parts(y, rows):
            if self.task and not self.own_loss:
                raise TypeError(
                    f"{name} have several parts, and a built-in loss takes one array: "
                    "write a loss(output, targets) that combines them"
                )
            return self._parts(y, name, "target", keep_sparse, rows)
        if hasattr(y, "columns"):
            self.target_columns = self.target_columns or list(y.columns)
            # Columns with wholly different names say nothing about their order, so they are
            # accepted.
            if not set(y.columns).isdisjoint(self.target_columns):
                _require_columns(list(y.columns), self.target_columns, name)
        sparse = SparseRows.of(y) if keep_sparse and type(y) is not np.ndarray else None
        array = sparse.values if sparse else numbers(y, name)
        one_per_row = not sparse and array.size == len(array)
        if self.task == "classes" and one_per_row and array.dtype.kind == "f":
            if not _whole(_finite(array, array.dtype, name)):
                raise ValueError(
                    f"{name} must be whole class numbers, not {array[array % 1 != 0][0]}"
                )
            return array.astype(np.int64).reshape(-1)
        if array.dtype.kind in {"classes": "biu", None: "iu"}.get(self.task, ""):
            array = np.ascontiguousarray(array, np.int64)
        else:
            array = _finite(array, self.dtype, name, sparse, self.own_loss)
        if self.task in ("logits", "probabilities"):
            reason = "a binary loss needs values from 0 to 1"
            refuse(array, (array < 0) | (array > 1), name, reason, sparse)
        return dataclasses.replace(sparse, values=array) if sparse else array

    def pair(self, x: Any, y: Any, name: str, keep_sparse: bool = False) -> tuple[Any, Any]:
        rows = None
        if _nested.is_nest(x):
            rows = len(x) if self.is_rows(x) and _length(y) == len(x) else _nested.count_rows(y)
        inputs = self.inputs(x, f"the {name} inputs", keep_sparse, rows)
        rows = len(_nested.leaves(inputs)[0])
        targets = self.targets(y, f"the {name} targets", keep_sparse, rows)
        if rows != (count := len(_nested.leaves(targets)[0])):
            raise ValueError(f"the {name} data has {rows} inputs but {count} targets")
        return inputs, targets

    def is_rows(self, x: Any) -> bool:
        """Whether a sequence can be the rows of the model's only input."""
        if self.arity[1] != 1 or isinstance(x, Mapping | _nested.Parts):
            return False
        return len({getattr(row, "shape", None) for row in x}) == 1

    def _count_rows(self, x: Any, known: int | None) -> int | None:
        """Without targets, the model's arguments tell a sequence of inputs from one of rows."""
        if known is not None or not x or isinstance(x, Mapping):
            return known
        if self.arity[0] > 1:
            return _nested.count_rows(x[0])
        return len(x) if self.is_rows(x) else None

    def _parts(self, data: Any, whole: str, noun: str, keep_sparse: bool, rows: int | None) -> Any:
        """Each array of a nest keeps its shape and its kind: integers, booleans or floats."""
        expected = _nested.count_rows(data) if rows is None else rows

        def convert(path: _nested.Path, table: Any) -> Table:
            part = _nested.part_name(noun, path)
            name = f"the values of {whole.removesuffix(f'{noun}s')}{part}"
            if hasattr(table, "columns"):
                self.part_columns = {part: list(table.columns), **self.part_columns}
                _require_columns(list(table.columns), self.part_columns[part], name)
            sparse = SparseRows.of(table) if keep_sparse and type(table) is not np.ndarray else None
            array = sparse.values if sparse else numbers(table, name)
            if (count := len(sparse or array)) != expected:
                raise ValueError(f"in {whole}, {part} has {count} rows, not {expected}")
            if noun == "input" and array.dtype.kind == "f" and _is_additive_mask(array):
                array = tape.quietly(np.ascontiguousarray, array, self.dtype)
            elif array.dtype.kind == "f":
                array = _finite(array, self.dtype, name, sparse, noun == "target" and self.own_loss)
            else:
                array = np.ascontiguousarray(array, bool if array.dtype.kind == "b" else np.int64)
            return dataclasses.replace(sparse, values=array) if sparse else array

        return _nested.map_data(convert, data, rows)


def numbers(data: Any, name: str) -> np.ndarray:
    """A tensor, array, list, data frame or sparse matrix as an array of numbers with rows."""
    if isinstance(data, Tensor):
        array = data._array
    elif isinstance(data, np.ma.MaskedArray):
        array = np.ma.filled(data.astype(float), np.nan) if data.mask.any() else data.data
    else:
        try:
            array = np.asarray(data.toarray() if hasattr(data, "toarray") else data)
            if array.dtype.kind == "O":
                missing = data.isna().to_numpy() if hasattr(data, "isna") else False
                array = np.where(missing, np.nan, array).astype(float)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"{name} must be numbers in rows of one length ({error}): encode text first"
            ) from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must be numbers, not {array.dtype} values: encode them first")
    if array.ndim == 0 or array.size == 0:
        raise ValueError(f"{name} are empty: their shape is {array.shape}")
    return array


def refuse(
    array: np.ndarray, wrong: np.ndarray, name: str, reason: str, sparse: SparseRows | None = None
) -> None:
    """Raise a `ValueError` that gives the row and column of the first element that is `wrong`.

    If the data is sparse, `array` holds its stored values and `sparse` gives their positions.
    """
    if wrong.any():
        first = int(wrong.argmax())
        position, shape = (sparse.position(first), sparse.shape) if sparse else (first, wrong.shape)
        row, *rest = (int(i) for i in np.unravel_index(position, shape))
        column = f", column {rest[0] if len(rest) == 1 else tuple(rest)}" if rest else ""
        raise ValueError(f"{name} hold {array.flat[first]} at row {row}{column}: {reason}")


def _require_columns(columns: list[Any], expected: list[Any], name: str) -> None:
    if columns != expected:
        raise ValueError(f"{name} have the columns {columns}, not {expected}: reorder them")


def _finite(
    array: np.ndarray,
    dtype: np.dtype,
    name: str,
    sparse: SparseRows | None = None,
    allow_nan: bool = False,
) -> np.ndarray:
    converted = array
    if not (type(array) is np.ndarray and array.dtype == dtype and array.flags.carray):
        converted = tape.quietly(
            np.ascontiguousarray, array if array.flags.aligned else array.copy(), dtype
        )
    if np.count_nonzero(np.isfinite(converted)) < converted.size:
        reason = f"only finite {dtype} values can be used, so fill in, rescale or drop it"
        wrong = np.isinf(converted) if allow_nan else ~np.isfinite(converted)
        refuse(array, wrong, name, reason, sparse)
    return converted


def _is_additive_mask(array: np.ndarray) -> bool:
    return array.min(initial=0) == -np.inf and is_mask(array)


def _length(data: Any) -> int | None:
    return len(data) if isinstance(data, tuple | list) else _nested.count_rows(data)


def _looks_up(layer: Module) -> bool:
    kind: type = type(layer)
    return "num_embeddings" in layer.__dict__ or _declares_embeddings(kind)


@functools.lru_cache(maxsize=256)  # `hasattr` is slow when it fails, as it builds an error message
def _declares_embeddings(kind: type) -> bool:
    return hasattr(kind, "num_embeddings")


def _first_layer(model: Module) -> Module:
    return next(module for module in model.modules() if not any(module.named_children()))


def _whole(array: np.ndarray) -> bool:
    return bool((array == np.floor(array)).all())
