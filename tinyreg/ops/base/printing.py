"""Tensors as text, laid out as in PyTorch."""

from __future__ import annotations

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg._arguments import checks_flags, require_choice
from tinyreg.autograd.graph import read
from tinyreg.ops.base import dtypes

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = ["set_printoptions"]

_DEFAULTS = {"precision": 4, "threshold": 1000, "edgeitems": 3, "linewidth": 80, "sci_mode": None}
_PROFILES: dict[str, Any] = {
    "default": _DEFAULTS,
    "short": _DEFAULTS | {"precision": 2, "edgeitems": 2},
    "full": _DEFAULTS | {"threshold": math.inf},
}
_OPENING = "tensor("

options = SimpleNamespace(**_DEFAULTS)


@checks_flags
def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Choose how tensors print. One with more than `threshold` elements shows only its edges."""
    require_choice(profile, "profile", (*_PROFILES, None))
    given = zip(_DEFAULTS, (precision, threshold, edgeitems, linewidth), strict=False)
    vars(options).update(_PROFILES[profile] if profile else {}, sci_mode=sci_mode)
    vars(options).update({name: value for name, value in given if value is not None})


def _notation(values: np.ndarray) -> tuple[Callable[[Any], str], int]:
    """One way to write all these values, and the width of their column."""
    if values.dtype.kind != "f":
        return str, max(map(len, map(str, values.ravel().tolist())), default=1)
    telling = values[np.isfinite(values) & (values != 0)].astype(float)
    sizes, whole = np.abs(telling), (telling == np.ceil(telling)).all()
    scientific = options.sci_mode if sizes.size else False
    if scientific is None:
        scientific = sizes.max() / sizes.min() > 1000 or sizes.max() > 1e8 or sizes.min() < 1e-4
    spec = f".{options.precision}e" if scientific else "#.0f" if whole else f".{options.precision}f"
    return f"{{:{spec}}}".format, max((len(format(v, spec)) for v in telling), default=1)


def _elements(array: np.ndarray) -> str:
    edge, shortened = options.edgeitems, [False] * array.ndim
    for axis, size in enumerate(array.shape if array.size > options.threshold else ()):
        if size > 2 * edge:
            array = array.take([*range(edge), *range(size - edge, size)], axis)
            shortened[axis] = True
    write, width = _notation(array)

    def block(part: Any, depth: int) -> str:
        below, indent = array.ndim - depth - 1, len(_OPENING) + depth
        if below < 0:
            return write(part).rjust(width)
        items = [block(item, depth + 1) for item in part]
        if shortened[depth]:
            items.insert(edge, "..." if below else " ...")
        if not below:
            count = max(1, (options.linewidth - indent) // (width + 2))
            items = [", ".join(items[i : i + count]) for i in range(0, len(items), count)]
        return "[" + ("," + "\n" * max(below, 1) + " " * (indent + 1)).join(items) + "]"

    return block(array.tolist(), 0)


def describe(self: Tensor) -> str:
    """The elements, then whatever of the shape, the dtype and the graph they do not show."""
    array, notes = read(self), []
    if not array.size and array.ndim != 1:
        notes.append(f"size={array.shape}")
    evident = (dtypes.int64, dtypes.bool) if array.size else ()
    if self.dtype not in (dtypes.get_default_dtype(), *evident):
        notes.append(f"dtype={self.dtype}")
    if self.requires_grad:
        notes.append("requires_grad=True" if self.is_leaf else f"grad_fn={self.grad_fn}")
    text = _OPENING + (_elements(array) if array.size else "[]")
    used = len(text.rpartition("\n")[2]) + 2
    for note in notes:
        if used + len(note) + 2 > options.linewidth:
            text, used = f"{text},\n{' ' * len(_OPENING)}{note}", len(_OPENING) + len(note)
        else:
            text, used = f"{text}, {note}", used + len(note) + 2
    return text + ")"


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    __repr__ = describe
