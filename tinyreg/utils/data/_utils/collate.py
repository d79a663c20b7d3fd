"""From a list of examples to a batch."""

import copy
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.ops.base.creation import from_numpy
from tinyreg.ops.base.dtypes import to_numpy
from tinyreg.ops.shape.joining import stack


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack tensors, arrays and numbers along a new first axis, inside any dicts and sequences."""
    first = batch[0]
    if isinstance(first, (Tensor, np.ndarray)):
        return _stack(batch)
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, float):
        return wrap(np.array(batch, np.float64))
    if isinstance(first, int | np.generic):
        array = np.array(batch)
        mixed = isinstance(first, int) and array.dtype.kind == "f"  # as in [0, 0.5]
        return from_numpy(array.astype(to_numpy(None)) if mixed else array)
    if isinstance(first, Mapping):
        return _like_mapping(first, lambda key: default_collate([item[key] for item in batch]))
    if isinstance(first, Sequence):
        if len(lengths := set(map(len, batch))) > 1:
            raise _ragged(f"lengths {sorted(lengths)}")
        return _like_sequence(first, [*map(default_collate, zip(*batch, strict=True))])
    raise TypeError(
        "default_collate: a batch must contain tensors, NumPy arrays, numbers, dicts or lists, "
        f"not {type(first).__name__}: convert it in the dataset, or give a collate_fn"
    )


def default_convert(data: Any) -> Any:
    """Turn the NumPy values in one example into tensors."""
    if isinstance(data, np.ndarray | np.generic):
        return data if data.dtype.kind in "OSU" else from_numpy(np.asarray(data))
    if isinstance(data, Mapping):
        return _like_mapping(data, lambda key: default_convert(data[key]))
    if isinstance(data, Sequence) and not isinstance(data, str | bytes):
        return _like_sequence(data, [*map(default_convert, data)])
    return data


def _stack(batch: Sequence[Any]) -> Tensor:
    try:
        if isinstance(batch[0], Tensor):
            return stack(list(batch))
        return from_numpy(np.array(batch, order="C"))
    except (RuntimeError, ValueError):
        if len(shapes := {tuple(np.shape(example)) for example in batch}) == 1:
            raise
        raise _ragged(f"shapes {sorted(shapes)}") from None


def _ragged(sizes: str) -> RuntimeError:
    return RuntimeError(
        f"the examples of a batch must be of equal size, not of {sizes}: pad them in a collate_fn"
    )


def _like_mapping(model: Mapping[Any, Any], value_of: Callable[[Any], Any]) -> Any:
    values = {key: value_of(key) for key in model}
    if type(model) is dict or not isinstance(model, MutableMapping):
        return values
    result = copy.copy(model)
    result.update(values)
    return result


def _like_sequence(model: Any, items: list[Any]) -> Any:
    return type(model)(*items) if hasattr(model, "_fields") else items
