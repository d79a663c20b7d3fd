"""Tensors that a module trains."""

from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.ops import dtypes


class Parameter(Tensor):
    """A tensor that a module lists in `parameters()` once it is assigned as an attribute."""

    __slots__ = ()

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> "Parameter":
        data = (
            wrap(np.empty(0, dtypes.to_numpy(None)))
            if data is None
            else dtypes.require_tensor(data)
        )
        self = object.__new__(cls)
        self._array, self._version = data._array, data._version
        self._node = self._grad = self._view = None
        self.requires_grad_(requires_grad)
        return self

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        pass

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


def blank_parameter(*shape: int, dtype: Any = None) -> Parameter:
    """A parameter for a layer to initialize, aligned for the kernels."""
    if min(shape, default=0) < 0:
        raise RuntimeError(f"a layer cannot have a negative size: {shape}")
    return Parameter(wrap(tape.aligned_empty(shape, dtypes.to_numpy(dtype))))
