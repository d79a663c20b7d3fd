"""Arguments that give a size for each spatial dimension."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.ops.base.dtypes import require_tensor

Size = int | Sequence[int]
Function = TypeVar("Function", bound=Callable[..., Any])


def per_axis(value: Any, rank: int, name: str, least: int | None = None) -> tuple[int, ...]:
    """One integer for each of `rank` axes, from one for all or from a sequence."""
    items = value if isinstance(value, Sequence) or np.ndim(value) else (value,)
    sizes = tuple(map(operator.index, items))
    if len(sizes) not in (1, rank):
        raise RuntimeError(f"{name} must be one integer or {rank} of them, not {value}")
    if least is not None and min(sizes) < least:
        raise RuntimeError(f"{name} must be at least {least}, not {value}")
    return sizes * (rank // len(sizes))


def spatial_shape(input: Tensor, rank: int, name: str) -> tuple[int, ...]:
    """The last `rank` sizes of an input that has channels before them, and perhaps a batch."""
    shape = require_tensor(input)._array.shape
    if len(shape) - rank not in (1, 2):
        axes = ("L", "H, W", "D, H, W")[rank - 1]
        raise RuntimeError(
            f"{name} needs an input of shape (N, C, {axes}) or (C, {axes}), not {shape}"
        )
    return shape[-rank:]


def remembered(function: Function) -> Function:
    """Cache what depends on shapes and settings alone. Lists count as tuples."""
    cached = functools.lru_cache(64, typed=True)(function)

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        try:
            return cached(*args)
        except TypeError:
            return cached(*map(_hashable, args))

    return cast(Function, call)


def _hashable(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(value) if isinstance(value, list) else value


def named(function: Callable[..., Any], rank: int) -> Callable[..., Any]:
    """Give a function that was made for `rank` dimensions its public name."""
    function.__name__ = function.__qualname__ = f"{function.__name__}{rank}d"
    return function


def sliding(
    size: int, kernel: int, stride: int, padding: int, dilation: int, ceil_mode: bool = False
) -> np.ndarray:
    """The positions that each window along one axis covers, padding included."""
    room = size + 2 * padding - dilation * (kernel - 1) - 1
    count = (room + (stride - 1 if ceil_mode else 0)) // stride + 1
    if ceil_mode and (count - 1) * stride >= size + padding:
        count -= 1  # no window starts in the padding at the end
    if min(count, size) < 1:
        raise RuntimeError(
            f"an input of size {size} is too small for a window of size {kernel} "
            f"with padding {padding} and dilation {dilation}"
        )
    return np.arange(count)[:, None] * stride + np.arange(kernel) * dilation - padding
