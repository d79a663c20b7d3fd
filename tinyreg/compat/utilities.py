"""Small helpers that scripts import from the corners of PyTorch."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.autograd import is_grad_enabled
from tinyreg.nn import functional as F
from tinyreg.ops import public as ops


@contextlib.contextmanager
def fork_rng(devices: Any = None, enabled: bool = True) -> Iterator[None]:
    """A block after which the random draws go on as if it had not run."""
    state = ops.get_rng_state()
    try:
        yield
    finally:
        if enabled:
            ops.set_rng_state(state)


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    """Call the function. Its activations are kept and not recomputed, so no memory is saved."""
    return function(*args, **kwargs)


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a `Function.backward` that has no derivative. It refuses `create_graph=True`."""

    @functools.wraps(backward)
    def guarded(*args: Any) -> Any:
        if is_grad_enabled():
            raise RuntimeError(f"{backward.__qualname__} is marked as once_differentiable")
        return backward(*args)

    return guarded


def repeater(count: int) -> Callable[[Any], tuple[Any, ...]]:
    """A function that makes a tuple of `count` from one value, and leaves several as they are."""
    return lambda value: tuple(value) if isinstance(value, Iterable) else (value,) * count


def dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """`nn.functional.dropout`, without defaults."""
    return F.dropout(input, p, train)


def for_each(method: str) -> Callable[..., Any]:
    """A tensor method for lists of tensors. An argument that is no list serves them all."""

    def call(tensors: Any, *args: Any, **options: Any) -> list[Any]:
        columns = (x if isinstance(x, list | tuple) else [x] * len(tensors) for x in args)
        rows = list(zip(tensors, *columns, strict=True))
        return [getattr(tensor, method)(*rest, **options) for tensor, *rest in rows]

    return call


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
