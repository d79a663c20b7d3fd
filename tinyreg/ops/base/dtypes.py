"""Element types, PyTorch's rules for mixing them, and the one device."""

from __future__ import annotations

import builtins
import enum
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Union

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import Variable, wrap
from tinyreg.autograd.op import op
from tinyreg.ops.base.exact_reads import listeners, report

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

Operand = Union["Tensor", float]
BY_NUMPY: dict[np.dtype, dtype] = {}


class dtype:
    """The type of a tensor's elements."""

    def __init__(self, name: str) -> None:
        self.numpy = np.dtype(name)
        self.is_floating_point = self.numpy.kind == "f"
        self.is_signed, self.is_complex = self.numpy.kind in "if", False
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
LIMITS = {k: (np.iinfo(k).min, np.iinfo(k).max) for k in BY_NUMPY if k.kind in "iu"}


@dataclass(init=False, unsafe_hash=True)
class device:
    """The name of a device. Any can be named, but only the CPU holds tensors."""

    type: str
    index: int | None

    def __init__(self, type: str | int | device, index: int | None = None) -> None:
        name = f"cuda:{type}" if isinstance(type, int) else str(type)
        self.type, _, number = name.partition(":")
        if self.type not in ("cpu", "cuda", "mps", "xpu", "meta") or not (number or "0").isdigit():
            raise RuntimeError(f"{type!r} names no device: use 'cpu'")
        self.index = int(number) if number else index

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        return f"device(type={self.type!r}{'' if self.index is None else f', index={self.index}'})"


CPU = device("cpu")
Device = device | str | int | None


class memory_format(enum.Enum):
    """How a new tensor's elements lie in memory. All give the order of rows."""

    contiguous_format = enum.auto()
    preserve_format = enum.auto()
    channels_last = enum.auto()  # a hint for speed, which changes no value


class layout(enum.Enum):
    """Whether a tensor is dense, or in which form it shows its sparse entries."""

    strided = enum.auto()
    sparse_coo = enum.auto()
    sparse_csr = enum.auto()

    def __repr__(self) -> str:
        return f"torch.{self.name}"

    __str__ = __repr__


strided, sparse_coo, sparse_csr = layout


def check_device(given: Device) -> None:
    """Accept a `device=` argument that means the CPU."""
    kind = given.type if isinstance(given, device) else given
    if kind is not None and kind != "cpu" and (kind := device(kind).type) != "cpu":
        error = AssertionError if kind == "cuda" else RuntimeError  # as without a GPU in PyTorch
        raise error(f"tinyreg runs on the CPU alone, not on {kind}: use device='cpu'")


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
    if type(given) is dtype:
        return given.numpy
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
    if listeners and target.kind != "f":
        test, other = (np.equal, 0) if target.kind == "b" else (np.trunc, None)
        report(test, input, other)
    return (_to_float if target.kind == "f" else _to_integer)(input, target)


def floating(input: Tensor) -> Tensor:
    """A tensor of integers or booleans in the default dtype; any other as it is."""
    return input if require_tensor(input)._array.dtype.kind == "f" else cast(input, _default.numpy)


def require_tensor(value: Any) -> Tensor:
    if not isinstance(value, Variable):
        kind = type(value).__name__
        remedy = "to_dense()" if kind == "SparseTensor" else "tinyreg.tensor()"
        raise TypeError(f"expected a Tensor, not {kind}: convert it with {remedy}")
    return value  # type: ignore[return-value]


def common_dtype(*operands: Any) -> np.dtype:
    """Tensors with dimensions decide; 0-d ones and then numbers count only if of a higher kind."""
    tiers: list[Any] = [None, None, None]
    for x in operands:
        if isinstance(x, Variable):
            tier, kind = int(x._array.ndim == 0), x._array.dtype
        else:
            tier, kind = 2, number_dtype(type(x))
        tiers[tier] = kind if tiers[tier] is None else wider(tiers[tier], kind)
    result, *weaker = (kind for kind in tiers if kind is not None)
    for kind in weaker:
        result = kind if _RANKS[kind.kind] > _RANKS[result.kind] else result
    return result


def number_dtype(kind: type) -> np.dtype:
    """The dtype that a Python bool, int or float gets."""
    return _default.numpy if kind is float else bool.numpy if kind is builtins.bool else int64.numpy


def wider(a: np.dtype, b: np.dtype) -> np.dtype:
    """The dtype in which two others meet."""
    if _RANKS[a.kind] == _RANKS[b.kind]:
        return np.promote_types(a, b)
    return a if _RANKS[a.kind] > _RANKS[b.kind] else b


def promote(a: Any, b: Any, to_float: builtins.bool = False) -> tuple[Any, Any]:
    """Two operands in their common dtype. Python numbers stay so, since NumPy adapts them."""
    if isinstance(a, Variable):
        kind = a._array.dtype
        if isinstance(b, Variable):
            if b._array.dtype is kind and not (to_float and kind.kind != "f"):
                return a, b
        elif kind.kind == "f" and (type(b) is float or type(b) is int):
            return a, b
    elif (
        (type(a) is float or type(a) is int)
        and isinstance(b, Variable)
        and b._array.dtype.kind == "f"
    ):
        return a, b
    a, b = operand(a), operand(b)
    kind = common_dtype(a, b)
    if to_float and kind.kind != "f":
        kind = _default.numpy
    if not isinstance(a, Variable) and not isinstance(b, Variable):
        return wrap(np.array(a, kind)), b
    return _adapted(a, kind), _adapted(b, kind)


def _adapted(value: Any, kind: np.dtype) -> Any:
    if not isinstance(value, int | float):
        return cast(value, kind)
    # NumPy raises for a number that does not fit a small integer dtype. PyTorch wraps it around.
    narrow = kind.kind in "iu" and kind.itemsize < 8
    return np.array(value).astype(kind).item() if narrow else value


def operand(value: Any) -> Any:
    """A tensor or a Python number."""
    if isinstance(value, Variable):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        tape.prevent_replay("computes with a NumPy array")
        return wrap(np.array(value, supported(value.dtype)))
    return value if isinstance(value, int | float) else require_tensor(value)


def storable(value: Any, kind: np.dtype) -> Any:
    """A number as this dtype would hold it, or anything else as it is. uint8 takes −1 for 255."""
    if kind.kind == "f" or not isinstance(value, (int, float)):
        return value
    if kind.kind == "b":
        return builtins.bool(value)
    least, most = LIMITS[kind]
    if not (least or -most) <= value <= most:
        raise RuntimeError(f"{BY_NUMPY[kind]} cannot hold {value}: use a wider dtype, or .float()")
    return int(value) if least else int(value) % (most + 1)


def supported(kind: np.dtype) -> np.dtype:
    """A NumPy dtype, if tensors can have it."""
    if kind not in BY_NUMPY:
        raise TypeError(f"cannot make a tensor of {kind} values: convert them with astype()")
    return kind


def can_hold(target: np.dtype, source: np.dtype) -> builtins.bool:
    """Whether an in-place result of dtype `source` may be stored as `target`."""
    return _RANKS[source.kind] <= _RANKS[target.kind]


def as_dtype(input: Tensor, given: dtype | None) -> Tensor:
    """A tensor in the dtype of a `dtype=` argument, if there is one."""
    return require_tensor(input) if given is None else cast(require_tensor(input), to_numpy(given))


def require_floats(input: Tensor, name: str) -> Tensor:
    if require_tensor(input)._array.dtype.kind != "f":
        raise RuntimeError(f"{name} needs floating-point values, not {input.dtype}: call .float()")
    return input
