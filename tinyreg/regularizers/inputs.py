"""Lets a regularizer treat one input and several alike."""

from collections.abc import Mapping
from typing import Any

from tinyreg import _nested
from tinyreg._tensor import Tensor


def is_float(value: Any) -> bool:
    return isinstance(value, Tensor) and value._array.dtype.kind == "f"


def float_parts(input: Any) -> dict[_nested.Path, Tensor]:
    """The floating-point tensors of an input. The others are codes and masks.

    Each key is the tuple of positions or names that leads to the tensor, and () for a lone one.
    """
    return {path: part for path, part in _nested.named_leaves(input) if is_float(part)}


def with_parts(input: Any, parts: Mapping[_nested.Path, Any]) -> Any:
    """An input with some of its tensors replaced. The keys are as in `float_parts`."""
    return _nested.map_named(parts.get, input)
