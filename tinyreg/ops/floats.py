"""What the layers' kernels ask of their operands."""

import functools
from typing import Any

import numpy as np

from tinyreg.ops.dtypes import require_tensor


def kernel_dtype(name: str, input: Any, *others: Any) -> np.dtype:
    """The float dtype that the operands must share. Any but the first may be None."""
    kind = require_tensor(input)._array.dtype
    for other in others:
        if other is not None and require_tensor(other)._array.dtype != kind:
            raise RuntimeError(
                f"{name} got an input of {input.dtype} and weights of {other.dtype}: "
                "convert one with .float() or .double()"
            )
    if kind.char not in "fd":
        raise RuntimeError(f"{name} needs float32 or float64, not {input.dtype}: call .float()")
    return kind


@functools.cache
def absent(kind: Any) -> np.ndarray:
    """Stands in for an optional array. None would make a kernel compile a second time."""
    return np.empty(0, kind)
