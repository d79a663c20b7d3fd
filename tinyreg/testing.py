"""Comparison of tensors in tests."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from tinyreg import _absent
from tinyreg.ops import public as ops

__all__ = ["assert_close"]

_TOLERANCES = {ops.float16: (1e-3, 1e-5), ops.float32: (1.3e-6, 1e-5), ops.float64: (1e-7, 1e-7)}


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_dtype: bool = True,
    msg: str = "",
) -> None:
    """Raise unless two tensors, numbers, or lists or dicts of them, agree up to rounding."""
    if (rtol is None) != (atol is None):
        raise ValueError("give both rtol and atol, or neither")
    check = functools.partial(
        assert_close, rtol=rtol, atol=atol, equal_nan=equal_nan, check_dtype=check_dtype, msg=msg
    )
    if isinstance(expected, Mapping):
        if actual.keys() != expected.keys():
            raise AssertionError(msg or f"the keys {list(actual)} are not {list(expected)}")
        return check([actual[key] for key in expected], list(expected.values()))
    if isinstance(expected, list | tuple):
        if len(actual) != len(expected):
            raise AssertionError(msg or f"{len(actual)} items are not {len(expected)}")
        for pair in zip(actual, expected, strict=True):
            check(*pair)
        return None
    a, b = (
        ops.as_tensor(np.float64(x) if isinstance(x, int | float) else x)
        for x in (actual, expected)
    )
    if a.shape != b.shape or (check_dtype and a.dtype != b.dtype):
        raise AssertionError(msg or f"{a.dtype} of {a.shape} is not {b.dtype} of {b.shape}")
    loosest = max(_TOLERANCES.get(x.dtype, (0.0, 0.0)) for x in (a, b))
    tolerances = loosest if rtol is None or atol is None else (rtol, atol)
    np.testing.assert_allclose(a.detach().numpy(), b.detach().numpy(), *tolerances, equal_nan, msg)
    return None


_absent.explain(__name__)
