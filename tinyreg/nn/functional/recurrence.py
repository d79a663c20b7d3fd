"""One direction of one recurrent layer, over rows packed by time."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.kernels.layers import recurrent
from tinyreg.kernels.layers.recurrent import GRU, LSTM, TANH
from tinyreg.kernels.matmul import panels
from tinyreg.nn.functional.fusion import Fusion
from tinyreg.ops import public as ops
from tinyreg.ops.layers.linear import linear
from tinyreg.ops.matrix.products import _mm, _sum_rows

_MEMOS = {LSTM: 2, GRU: 1}  # values per unit that the backward pass needs besides the gates


def _panels(matrix: np.ndarray) -> np.ndarray:
    out = tape.empty((panels.panels_size(matrix),), matrix.dtype)
    tape.run(panels.pack_panels, matrix, out)
    return out


class Scan(Fusion):
    """Maps (x, weight, bias, h, c) to (each row's h, the last h, the last c).

    `x` is the inputs' share of the gates, and `sizes` counts the sequences at each step. Only an
    LSTM has a `c`. The caller checks the shapes, which the kernels trust.
    """

    def __init__(self, kind: int, sizes: Sequence[int], reverse: bool = False) -> None:
        self.kind, self.sizes, self.reverse = kind, sizes, reverse
        self.starts = np.array([0, *accumulate(sizes)])

    def forward(self, *arrays: Any) -> Sequence[np.ndarray]:
        x, weight, bias, h, c = arrays
        (rows, size), dtype = (len(x), h.shape[1]), x.dtype
        memo = tape.empty((rows, size * _MEMOS.get(self.kind, 0)), dtype)
        self.saved = (tape.empty(x.shape, dtype), memo, tape.empty((rows, size), dtype))
        results = [tape.empty((rows, size), dtype), tape.copy(h)]
        results += [] if c is None else [tape.copy(c)]
        bias = np.zeros(len(weight), dtype) if bias is None else bias
        operands = (x, _panels(weight.T), bias, results[1], results[-1], results[0], *self.saved)
        self._run(recurrent.scan, x.size * size, operands)
        return results

    def gradients(self, grads: list[np.ndarray], *arrays: Any) -> Sequence[np.ndarray | None]:
        x, weight, bias, _, c = arrays
        dh, dx = tape.copy(grads[1]), tape.empty(x.shape, x.dtype)
        dc = None if c is None else tape.copy(grads[2])
        dgates = tape.empty(x.shape, x.dtype) if self.kind == GRU else dx
        carried = dh, dh if dc is None else dc
        operands = (_panels(weight), *self.saved, grads[0], *carried, dx, dgates)
        self._run(recurrent.scan_back, x.size * dh.shape[1], operands)
        return dx, _mm(dgates.T, self.saved[2]), None if bias is None else _sum_rows(dgates), dh, dc

    def _run(self, kernel: Any, work: int, operands: tuple[Any, ...]) -> None:
        tape.in_parts(kernel, work)(self.kind, int(self.reverse), self.starts, *operands)

    def composed(self, *tensors: Any, projection: Tensor | None = None) -> Sequence[Tensor]:
        x, weight, bias, *states = (*tensors[:4], *tensors[4:] * (self.kind == LSTM))
        order, outputs = -1 if self.reverse else 1, []
        for rows in x.split(self.sizes)[::order]:
            partial = len(rows) < len(states[0])
            running = [state[: len(rows)] for state in states] if partial else states
            new = self._step(rows, linear(running[0], weight, bias), *running)
            if projection is not None:
                new[0] = linear(new[0], projection)
            outputs.append(new[0])
            if partial:
                new = [ops.cat([a, b[len(a) :]]) for a, b in zip(new, states, strict=True)]
            states = new
        return ops.cat(outputs[::order]), *states

    def _step(self, x: Tensor, hidden: Tensor, h: Tensor, c: Any = None) -> list[Tensor]:
        if self.kind == LSTM:
            admit, forget, candidate, output = (x + hidden).chunk(4, 1)
            c = forget.sigmoid() * c + admit.sigmoid() * candidate.tanh()
            return [output.sigmoid() * c.tanh(), c]
        if self.kind == GRU:
            reset, update, _ = (x + hidden).sigmoid().chunk(3, 1)
            candidate = (x.chunk(3, 1)[2] + reset * hidden.chunk(3, 1)[2]).tanh()
            return [candidate + update * (h - candidate)]
        return [(x + hidden).tanh() if self.kind == TANH else (x + hidden).relu()]
