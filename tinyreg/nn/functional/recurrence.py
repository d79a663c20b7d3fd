"""One direction of one recurrent layer, over rows packed by time."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd import engine
from tinyreg.autograd.graph import ResultGrads, wrap
from tinyreg.autograd.modes import mode
from tinyreg.autograd.op import op
from tinyreg.kernels.layers import recurrent
from tinyreg.kernels.layers.recurrent import GRU, LSTM, TANH
from tinyreg.kernels.matmul import panels
from tinyreg.ops import public as ops
from tinyreg.ops.layers.linear import linear
from tinyreg.ops.matrix.products import _mm, _sum_rows

_MEMOS = {LSTM: 2, GRU: 1}  # values per unit that the backward pass needs besides the gates


def _panels(matrix: np.ndarray) -> np.ndarray:
    out = tape.empty((panels.panels_size(matrix),), matrix.dtype)
    tape.run(panels.pack_panels, matrix, out)
    return out


class Plan(NamedTuple):
    """The settings of a scan."""

    kind: int  # of cell
    sizes: tuple[int, ...]  # how many sequences are still running at each step
    reverse: bool


def _forward(x: Any, weight: Any, bias: Any, h: Any, c: Any, plan: Plan) -> tuple[Any, Any]:
    (rows, size), dtype = (len(x), h.shape[1]), x.dtype
    starts = np.array([0, *accumulate(plan.sizes)])
    memo = tape.empty((rows, size * _MEMOS.get(plan.kind, 0)), dtype)
    gates, previous = tape.empty(x.shape, dtype), tape.empty((rows, size), dtype)
    results = [tape.empty((rows, size), dtype), tape.copy(h)]
    results += [] if c is None else [tape.copy(c)]
    bias = np.zeros(len(weight), dtype) if bias is None else bias
    operands = x, _panels(weight.T), bias, results[1], results[-1], results[0]
    run = tape.in_parts(recurrent.scan, x.size * size)
    run(plan.kind, int(plan.reverse), starts, *operands, gates, memo, previous)
    return results, (starts, gates, memo, previous)


def _gradients(
    grads: ResultGrads,
    x: Any,
    weight: Any,
    bias: Any,
    h: Any,
    c: Any,
    plan: Plan,
    kept: Any,
    wanted: Any,
) -> Sequence[Any]:
    if mode.enabled:
        return _differentiable_gradients(grads, (x, weight, bias, h, c), plan, wanted)
    if type(x) is np.ndarray:
        return _kernel_gradients(grads, weight, bias, h, plan, kept)
    arrays = {position: grad._array for position, grad in grads.items()}
    found = _kernel_gradients(arrays, weight._array, bias, h._array, plan, kept)
    return [None if grad is None else wrap(grad) for grad in found]


def _kernel_gradients(
    grads: dict[int, np.ndarray], weight: Any, bias: Any, h: Any, plan: Plan, kept: Any
) -> Sequence[np.ndarray | None]:
    starts, gates, memo, previous = kept
    drows = grads[0] if 0 in grads else tape.full(previous.shape, 0, h.dtype)
    dh = tape.full(h.shape, grads.get(1, 0), h.dtype)
    dc = tape.full(h.shape, grads.get(2, 0), h.dtype) if plan.kind == LSTM else None
    dx = tape.empty(gates.shape, h.dtype)
    dgates = tape.empty(gates.shape, h.dtype) if plan.kind == GRU else dx
    operands = _panels(weight), gates, memo, previous, drows, dh, dh if dc is None else dc
    run = tape.in_parts(recurrent.scan_back, gates.size * h.shape[1])
    run(plan.kind, int(plan.reverse), starts, *operands, dx, dgates)
    return dx, _mm(dgates.T, previous), None if bias is None else _sum_rows(dgates), dh, dc


def _differentiable_gradients(
    grads: ResultGrads, inputs: Any, plan: Plan, wanted: Any
) -> list[Any]:
    """For `create_graph=True`: run the scan again in plain ops, and differentiate those."""
    # Each input gets a node of its own, as one may have been computed from another.
    inputs = [None if x is None else x[...] for x in inputs]
    results = scan_in_plain_ops(inputs, plan)
    used = [i for i in grads if results[i].requires_grad]
    varied = [x for x, edge in zip(inputs, wanted, strict=True) if edge]
    outputs, seeds = [results[i] for i in used], [grads[i] for i in used]
    found = iter(engine.grad(outputs, varied, seeds, create_graph=True, allow_unused=True))
    return [edge and next(found) for edge in wanted]


# Maps (x, weight, bias, h, c, plan) to (each row's h, the last h, the last c). `x` is the inputs'
# share of the gates, and only an LSTM has a `c`. The caller checks the shapes: kernels trust them.
scan = op(
    _forward, _gradients, name="scan", native=True, extras=("kept",), joint=5, returns_list=True
)


def scan_in_plain_ops(
    inputs: Sequence[Any], plan: Plan, projection: Tensor | None = None
) -> Sequence[Tensor]:
    """What `scan` computes, a step at a time. It can also project each new h."""
    x, weight, bias, *states = inputs[: 5 if plan.kind == LSTM else 4]
    order, outputs = -1 if plan.reverse else 1, []
    for rows in x.split(plan.sizes)[::order]:
        partial = len(rows) < len(states[0])
        running = [state[: len(rows)] for state in states] if partial else states
        new = _step(plan.kind, rows, linear(running[0], weight, bias), *running)
        if projection is not None:
            new[0] = linear(new[0], projection)
        outputs.append(new[0])
        if partial:
            new = [ops.cat([a, b[len(a) :]]) for a, b in zip(new, states, strict=True)]
        states = new
    return ops.cat(outputs[::order]), *states


def _step(kind: int, x: Tensor, hidden: Tensor, h: Tensor, c: Any = None) -> list[Tensor]:
    if kind == LSTM:
        admit, forget, candidate, output = (x + hidden).chunk(4, 1)
        c = forget.sigmoid() * c + admit.sigmoid() * candidate.tanh()
        return [output.sigmoid() * c.tanh(), c]
    if kind == GRU:
        reset, update, _ = (x + hidden).sigmoid().chunk(3, 1)
        candidate = (x.chunk(3, 1)[2] + reset * hidden.chunk(3, 1)[2]).tanh()
        return [candidate + update * (h - candidate)]
    return [(x + hidden).tanh() if kind == TANH else (x + hidden).relu()]
