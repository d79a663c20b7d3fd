"""Converts users' data to arrays of the right dtype, or raises an error that says what is wrong."""

import dataclasses
from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.nn import Module
from tinyreg.nn.members import model_dtype
from tinyreg.nn.tasks import task_of
from tinyreg.training.sparse import SparseRows

Table = np.ndarray | SparseRows


class Converter:
    """Converts inputs to the model's dtype and targets to the loss's, without editing the data.

    The results are arrays. With `keep_sparse`, sparse data becomes `SparseRows` instead.
    """

    target_columns: list[Any] | None = None

    def __init__(self, model: Module, loss: Any = None) -> None:
        self.dtype, self.task = model_dtype(model), task_of(loss)
        self.takes_indices = any(hasattr(module, "num_embeddings") for module in model.modules())
        self.needs_indices = self.takes_indices and hasattr(_first_layer(model), "num_embeddings")
        self.columns: list[Any] | None = None

    def inputs(self, x: Any, name: str = "the inputs", keep_sparse: bool = False) -> Any:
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

    def targets(self, y: Any, name: str = "the targets", keep_sparse: bool = False) -> Any:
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
            array = _finite(array, self.dtype, name, sparse)
        if self.task in ("logits", "probabilities"):
            reason = "a binary loss needs values from 0 to 1"
            refuse(array, (array < 0) | (array > 1), name, reason, sparse)
        return dataclasses.replace(sparse, values=array) if sparse else array

    def pair(self, x: Any, y: Any, name: str, keep_sparse: bool = False) -> tuple[Any, Any]:
        inputs = self.inputs(x, f"the {name} inputs", keep_sparse)
        targets = self.targets(y, f"the {name} targets", keep_sparse)
        if len(inputs) != len(targets):
            raise ValueError(f"the {name} data has {len(inputs)} inputs but {len(targets)} targets")
        return inputs, targets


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
    array: np.ndarray, dtype: np.dtype, name: str, sparse: SparseRows | None = None
) -> np.ndarray:
    converted = tape.quietly(
        np.ascontiguousarray, array if array.flags.aligned else array.copy(), dtype
    )
    if np.count_nonzero(np.isfinite(converted)) < converted.size:
        reason = f"only finite {dtype} values can be used, so fill in, rescale or drop it"
        refuse(array, ~np.isfinite(converted), name, reason, sparse)
    return converted


def _first_layer(model: Module) -> Module:
    return next(module for module in model.modules() if not any(module.named_children()))


def _whole(array: np.ndarray) -> bool:
    return bool((array == np.floor(array)).all())
