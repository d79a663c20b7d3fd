"""Reading and writing with square brackets."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import Variable
from tinyreg.autograd.op import op
from tinyreg.kernels import rows
from tinyreg.ops.edits import copy_

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor


def _placed(g: np.ndarray, size: tuple[int, ...], key: tuple[Any, ...]) -> np.ndarray:
    out = tape.full(size, 0, g.dtype)
    tape.assign(out[key], g)
    return out


def _taken_rows(x: np.ndarray, index: np.ndarray) -> np.ndarray:
    out = tape.empty(index.shape + x.shape[1:], x.dtype)
    tape.run(rows.take_rows, x, index if index.ndim == 1 else tape.reshape(index, (-1,)), out)
    return out


def _added_rows(g: np.ndarray, index: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    out = np.zeros(size, g.dtype)
    np.add.at(out, index, g)
    return out


# A key holds an ellipsis, so that NumPy returns a view even of a single element.
_slice = op(
    lambda x, key: x[key], lambda g, shape, key: _place(g, shape, key), name="slice", view=True
)
_place = op(_placed, lambda g, key: _slice(g, key), native=True)
_take_rows = op(_taken_rows, lambda g, index, shape: _add_rows(g, index, shape), native=True)
_add_rows = op(_added_rows, lambda g, index: _take_rows(g, index))


def getitem(self: Tensor, key: Any) -> Tensor:
    """Integers and slices give a view; a tensor of indices gives a copy."""
    if isinstance(key, Variable):
        return _take_rows(self, key)
    key = key if isinstance(key, tuple) else (key,)
    return _slice(self, key if any(part is ... for part in key) else (*key, ...))


def setitem(self: Tensor, key: Any, value: Any) -> None:
    copy_(getitem(self, key), value)
