"""What kernels ask of their operands."""

import functools
from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg.ops.base.dtypes import require_tensor

# The cost of one element, as `tape.in_parts` counts it. It is set high, so that a layer is split
# between threads whenever the layer before it was. Each thread then has its examples in cache.
WORK_PER_ELEMENT = 24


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


def flattened(x: Any, shape: tuple[int, ...], kind: np.dtype) -> np.ndarray:
    """An array or a number, broadcast to a shape, as a dense vector of this dtype."""
    ready = type(x) is np.ndarray and x.dtype is kind and x.shape == shape and x.flags.c_contiguous
    return (x if ready else tape.full(shape, x, kind)).ravel()


def flat(array: np.ndarray | None, kind: Any) -> np.ndarray:
    """An optional array in one dimension, or an empty one: None would compile a second kernel."""
    if array is None:
        return _nothing(kind)
    return array if array.ndim == 1 else tape.reshape(array, (-1,))


_nothing = functools.cache(functools.partial(np.empty, 0))
