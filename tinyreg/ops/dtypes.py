"""Element types, and PyTorch's rules for mixing them."""

from __future__ import annotations

import builtins
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import Variable, wrap
from tinyreg.autograd.op import op

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

BY_NUMPY: dict[np.dtype, dtype] = {}


class dtype:
    """The type of a tensor's elements."""

    def __init__(self, name: str) -> None:
        self.numpy = np.dtype(name)
        self.is_floating_point = self.numpy.kind == "f"
        self.itemsize = self.numpy.itemsize
        BY_NUMPY[self.numpy] = self

    def __repr__(self) -> str:
        return f"torch.{self.numpy.name}"  # what scripts print, and sometimes parse

    def __reduce__(self) -> str:
        return self.numpy.name


float16, float32, float64 = dtype("float16"), dtype("float32"), dtype("float64")
int8, int16, int32, int64 = dtype("int8"), dtype("int16"), dtype("int32"), dtype("int64")
uint8, bool = dtype("uint8"), dtype("bool")

_default = float32
_RANKS = {"b": 0, "u": 1, "i": 1, "f": 2}


def get_default_dtype() -> dtype:
    """The dtype that Python floats and new parameters get."""
    return _default


def set_default_dtype(d: dtype) -> None:
    """Choose the dtype that Python floats and new parameters get."""
    global _default
    if d not in (float32, float64):
        raise TypeError(f"the default dtype must be float32 or float64, not {d}")
    _default = d


def to_numpy(given: Any, otherwise: np.dtype | None = None) -> np.dtype:
    """The NumPy dtype for a `dtype=` argument."""
    if given is None:
        return _default.numpy if otherwise is None else otherwise
    known = {float: float64, int: int64, builtins.bool: bool}.get(given, given)
    if not isinstance(known, dtype):
        raise TypeError(f"dtype must be one of tinyreg's, such as tinyreg.float32, not {given!r}")
    return known.numpy


def _convert(x: np.ndarray, target: np.dtype) -> np.ndarray:
    return tape.copy(x, target)


_to_float = op(_convert, lambda g: g, name="to_copy", native=True)
_to_integer = op(_convert, native=True)


def cast(input: Tensor, target: np.dtype) -> Tensor:
    """The tensor itself if it has this NumPy dtype, or else a converted copy."""
    if input._array.dtype == target:
        return input
    return (_to_float if target.kind == "f" else _to_integer)(input, target)


def floating(input: Tensor) -> Tensor:
    """A tensor of integers or booleans in the default dtype; any other as it is."""
    return input if require_tensor(input)._array.dtype.kind == "f" else cast(input, _default.numpy)


def require_tensor(value: Any) -> Tensor:
    if not isinstance(value, Variable):
        kind = type(value).__name__
        raise TypeError(f"expected a Tensor, not {kind}: convert it with tinyreg.tensor()")
    return value  # type: ignore[return-value]


def common_dtype(*operands: Any) -> np.dtype:
    """Tensors with dimensions decide; 0-d ones and then numbers count only if of a higher kind."""
    tiers: list[Any] = [None, None, None]
    for x in operands:
        if isinstance(x, Variable):
            tier, kind = int(x._array.ndim == 0), x._array.dtype
        else:
            tier, kind = 2, _default.numpy if isinstance(x, float) else np.dtype(type(x))
        tiers[tier] = kind if tiers[tier] is None else _wider(tiers[tier], kind)
    result, *weaker = (kind for kind in tiers if kind is not None)
    for kind in weaker:
        result = kind if _RANKS[kind.kind] > _RANKS[result.kind] else result
    return result


def _wider(a: np.dtype, b: np.dtype) -> np.dtype:
    if _RANKS[a.kind] == _RANKS[b.kind]:
        return np.promote_types(a, b)
    return a if _RANKS[a.kind] > _RANKS[b.kind] else b


def promote(a: Any, b: Any, to_float: builtins.bool = False) -> tuple[Any, Any]:
    """Two operands in their common dtype. Python numbers stay so, since NumPy adapts them."""
    if isinstance(a, Variable) and (kind := a._array.dtype).kind == "f":
        if (
            type(b) is float
            or type(b) is int
            or (isinstance(b, Variable) and b._array.dtype is kind)
        ):
            return a, b
    a, b = operand(a), operand(b)
    kind = common_dtype(a, b)
    if to_float and kind.kind != "f":
        kind = _default.numpy
    if not isinstance(a, Variable) and not isinstance(b, Variable):
        return wrap(np.array(a, kind)), b
    return tuple(cast(x, kind) if isinstance(x, Variable) else x for x in (a, b))  # type: ignore[arg-type, return-value]


def operand(value: Any) -> Any:
    """A tensor or a Python number."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        tape.obstruct("computes with a NumPy array")
        return wrap(np.array(value))
    return value if isinstance(value, int | float) else require_tensor(value)


def can_hold(target: np.dtype, source: np.dtype) -> builtins.bool:
    """Whether an in-place result of dtype `source` may be stored as `target`."""
    return _RANKS[source.kind] <= _RANKS[target.kind]
