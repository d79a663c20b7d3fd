"""Tensors that a module trains."""

import copy
from typing import Any

import numpy as np

from tinyreg import _absent, tape
from tinyreg._arguments import checks_flags
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.ops.base import dtypes


class Parameter(Tensor):
    """A tensor that a module lists in `parameters()` once it is assigned as an attribute."""

    __slots__ = ()

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> "Parameter":
        if data is None:
            data = wrap(np.empty(0, dtypes.to_numpy(None)))
        self = object.__new__(cls)
        self._array, self._version = dtypes.require_tensor(data)._array, data._version
        self._node = self._grad = self._view = None
        self.requires_grad_(requires_grad)
        return self

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        pass

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        attributes = {name: value for name, value in vars(self).items() if name != "_frozen"}
        return _rebuild, (type(self), self._array, self.requires_grad), attributes

    def __deepcopy__(self, memo: dict[int, Any]) -> "Parameter":
        _, arguments, attributes = self.__reduce_ex__(None)
        twin = memo[id(self)] = _rebuild(*arguments)
        vars(twin).update(copy.deepcopy(attributes, memo))
        return twin


class UninitializedParameter(Parameter):
    """A parameter of a lazy layer, which becomes a `Parameter` at the layer's first call."""

    __slots__ = ()

    def numel(self) -> int:
        """Raise, since the size is not known yet."""
        raise ValueError(NOT_YET)

    def __repr__(self) -> str:
        return "<UninitializedParameter>"


NOT_YET = "a lazy layer's parameters have no shape yet: call the model on a batch first"


def is_lazy(param: Any) -> bool:
    """Whether a parameter still waits for its layer's first call."""
    return isinstance(param, UninitializedParameter)


@checks_flags
def Buffer(data: Tensor, *, persistent: bool = True) -> Tensor:
    """A tensor that a module registers as a buffer once it is assigned as an attribute."""
    buffer = dtypes.require_tensor(data).detach()
    vars(buffer)["_persistent"] = persistent
    return buffer


def blank_parameter(*shape: int, device: Any = None, dtype: Any = None) -> Parameter:
    """A parameter for a layer to initialize, aligned for the kernels."""
    if min(shape, default=0) < 0:
        raise RuntimeError(f"a layer cannot have a negative size: {shape}")
    data = wrap(tape.aligned_empty(shape, dtypes.to_numpy(dtype)))
    return Parameter(data if device is None else data.to(device))


def aligned_copy(array: np.ndarray, kind: np.dtype) -> Tensor:
    """A converted copy that a module can keep."""
    out = tape.aligned_empty(array.shape, kind)
    tape.assign(out, array)
    return wrap(out)


def _rebuild(kind: type[Parameter], array: np.ndarray, requires_grad: bool) -> Parameter:
    return Parameter.__new__(kind, aligned_copy(array, array.dtype), requires_grad)


_absent.explain(__name__)
