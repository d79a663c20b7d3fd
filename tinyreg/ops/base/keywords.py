"""Keywords that many of PyTorch's functions take beside their own."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from tinyreg.ops.base.dtypes import can_hold, require_tensor, wider

P = ParamSpec("P")
R = TypeVar("R")

_SPELLINGS = {"axis": "dim", "keepdims": "keepdim"}
_EXTRA = frozenset([*_SPELLINGS, "out"])
# These may store float64 as float32, or int64 as int32, but no float as an integer.
_MAY_ROUND = {
    "add", "cat", "cumprod", "cumsum", "diff", "div", "exp", "logsumexp", "max", "mean", "min",
    "mul", "nanmean", "nansum", "pow", "prod", "sqrt", "stack", "std", "sub", "sum", "var",
}  # fmt: skip
# These make their values in the dtype of `out`.
CREATORS = ("arange", "eye", "full", "ones", "rand", "randn", "zeros")


def numpy_keywords(function: Callable[P, R]) -> Callable[P, R]:
    """Let a function take `axis=` for `dim=`, `keepdims=` for `keepdim=`, and `out=`."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not kwargs or _EXTRA.isdisjoint(kwargs):
            return function(*args, **kwargs)
        out = kwargs.pop("out", None)
        if out is not None and function.__name__ in CREATORS:
            kwargs.setdefault("dtype", require_tensor(out).dtype)
        renamed = {new: kwargs.pop(old) for old, new in _SPELLINGS.items() if old in kwargs}
        result = function(*args, **kwargs, **renamed)
        return result if out is None else _store(result, out, function.__name__ in _MAY_ROUND)

    return call


def _store(result: Any, out: Any, may_round: bool = False) -> Any:
    if isinstance(result, tuple):
        return tuple(_store(*pair) for pair in zip(result, out, strict=True))
    if result.requires_grad:
        raise RuntimeError("out= cannot be differentiated: drop it, or use `with no_grad():`")
    source, target = result._array.dtype, require_tensor(out)._array.dtype
    if not (can_hold(target, source) if may_round else wider(target, source) == target):
        raise RuntimeError(
            f"a result of {result.dtype} cannot be stored in an out= of {out.dtype}: "
            f"pass one of {result.dtype}"
        )
    if out.shape != result.shape:
        out.data = out.new_empty(result.shape)
    return out.copy_(result)
