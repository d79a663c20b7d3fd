"""The block of memory behind a tensor, for code that measures it or looks for tied weights."""

from typing import Any

import numpy as np

from tinyreg.tape.recorder import to_cache_line, unborrowed


class Storage:
    """The address and size of the memory that a tensor shares with its views. It has no values."""

    def __init__(self, array: np.ndarray) -> None:
        owner = unborrowed(array)
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        self._owner, self._start, self._size = owner, owner.ctypes.data, owner.nbytes
        if owner.dtype == np.uint8 != array.dtype:  # perhaps padded by `aligned_empty`
            start, size = self._start + to_cache_line(owner), self._size - 64
            if start <= array.ctypes.data <= start + size - array.nbytes:
                self._start, self._size = start, size

    def data_ptr(self) -> int:
        """The address of the first byte."""
        return self._start

    def nbytes(self) -> int:
        """The number of bytes."""
        return self._size

    size = __len__ = __sizeof__ = nbytes


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    def untyped_storage(self: Any) -> Storage:
        """Where the tensor's memory is, and how large."""
        return Storage(self._array)
