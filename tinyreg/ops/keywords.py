"""Keywords that many of PyTorch's functions take beside their own."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_SPELLINGS = {"axis": "dim", "keepdims": "keepdim"}
_EXTRA = frozenset([*_SPELLINGS, "out"])


def numpy_keywords(function: Callable[P, R]) -> Callable[P, R]:
    """Let a function take `axis=` for `dim=`, `keepdims=` for `keepdim=`, and `out=`."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not kwargs or _EXTRA.isdisjoint(kwargs):
            return function(*args, **kwargs)
        out = kwargs.pop("out", None)
        renamed = {new: kwargs.pop(old) for old, new in _SPELLINGS.items() if old in kwargs}
        result = function(*args, **kwargs, **renamed)
        return result if out is None else _store(result, out)

    return call


def _store(result: Any, out: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(_store(*pair) for pair in zip(result, out, strict=True))
    if result.requires_grad:
        raise RuntimeError("out= cannot be differentiated: drop it, or use `with no_grad():`")
    if out.shape != result.shape:
        out.data = out.new_empty(result.shape)
    return out.copy_(result)
