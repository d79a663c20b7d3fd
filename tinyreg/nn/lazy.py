"""Layers that learn their input size from their first input."""

from typing import Any

from tinyreg._tensor import Tensor
from tinyreg.nn.module import Module
from tinyreg.nn.parameter import Parameter, UninitializedParameter, aligned_copy, is_lazy
from tinyreg.ops.base.dtypes import require_tensor
from tinyreg.reach import is_ours


class Lazy(Module):
    """Makes a layer lazy: `class LazyConv2d(Lazy, Conv2d): _input_dim = -3`.

    The layer's first argument must be its input size, and may be 0. The lazy form takes the other
    arguments. Its first call turns it into the ordinary layer, with the same `Parameter` objects.
    """

    _input_dim: int  # the dimension of the input that gives the size

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._ordinary().__init__(self, 0, *args, **kwargs)
        self._lazy_arguments = args, kwargs
        for parameter in self.parameters():
            parameter.__class__ = UninitializedParameter

    @classmethod
    def _ordinary(cls) -> Any:
        return cls.__mro__[cls.__mro__.index(Lazy) + 1]

    def has_uninitialized_params(self) -> bool:
        """Whether some parameter still waits for the first call."""
        return any(map(is_lazy, self.parameters()))

    def forward(self, input: Tensor, *args: Any, **kwargs: Any) -> Any:
        ordinary = self._ordinary()
        if hasattr(self, "_lazy_arguments"):
            self._take_size(require_tensor(input).shape[self._input_dim])
        return ordinary.forward(self, input, *args, **kwargs)

    def _take_size(self, size: int) -> None:
        ordinary, (args, kwargs) = self._ordinary(), self._lazy_arguments
        empty, sized = (vars(ordinary(n, *args, **kwargs)) for n in (0, size))
        for name, value in sized.items():
            own = vars(self).get(name)
            if not isinstance(own, Tensor):
                if isinstance(value, int | tuple) and value != empty[name]:
                    vars(self)[name] = value
            elif is_lazy(own) or not own._array.size:  # otherwise it has been loaded
                own.data = aligned_copy(value._array, own._array.dtype)
                if is_lazy(own):
                    own.__class__ = Parameter
        del self._lazy_arguments
        if is_ours(type(self)):  # a user's subclass keeps its methods
            self.__class__ = ordinary
