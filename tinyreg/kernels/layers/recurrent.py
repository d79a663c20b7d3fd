"""Whole passes of a recurrent layer over a batch of sequences.

Rows are packed by time: step t owns rows starts[t] to starts[t + 1], one for each sequence that
is still running, and those are the first of the batch. Threads take different sequences.
"""

import math
from typing import Any

from tinyreg.jit.compiler import Array, Out, helper, kernel
from tinyreg.jit.scalars import exp, like, share
from tinyreg.jit.vectors import advance, pointer
from tinyreg.kernels.matmul.panels import multiply
from tinyreg.kernels.tensor.special import expm1

TANH, RELU, GRU, LSTM = range(4)


@helper
def _row(matrix: Any, index: int) -> Any:
    return advance(pointer(matrix), index * matrix.shape[1])


@helper
def _sigmoid(x: Any) -> Any:
    return like(x, 1) / (like(x, 1) + exp(-x))


@helper
def _tanh(x: Any) -> Any:
    fall = expm1(like(x, -2) * abs(x))
    return math.copysign(fall / (like(x, 2) + fall), x)


@helper
def _step(kind: int, size: int, x: Any, gates: Any, h: Any, c: Any, memo: Any) -> None:
    """Advance one sequence by one time step.

    On entry, `gates` holds the hidden state times its weights, plus the bias. On return it holds
    the gates' activations.

    Each loop does little, so that it vectorizes. `memo` keeps the other values that `_step_back`
    needs.
    """
    if kind == TANH:
        for j in range(size):
            h[j] = gates[j] = _tanh(gates[j] + x[j])
    elif kind == RELU:
        for j in range(size):
            total = gates[j] + x[j]
            h[j] = gates[j] = like(total, 0) if total <= 0 else total
    else:
        for j in range(2 * size):
            gates[j] = _sigmoid(gates[j] + x[j])
        second, third = advance(gates, size), advance(gates, 2 * size)
        if kind == GRU:  # reset, update, and the state's share of the candidate
            for j in range(size):
                memo[j] = _tanh(x[2 * size + j] + gates[j] * third[j])
            for j in range(size):
                h[j] = memo[j] + second[j] * (h[j] - memo[j])
        else:  # input, forget, candidate, output
            output, squashed = advance(gates, 3 * size), advance(memo, size)
            for j in range(size):
                third[j] = _tanh(third[j] + x[2 * size + j])
            for j in range(size):
                output[j] = _sigmoid(output[j] + x[3 * size + j])
            for j in range(size):
                memo[j] = c[j]
                c[j] = second[j] * c[j] + gates[j] * third[j]
            for j in range(size):
                squashed[j] = _tanh(c[j])
                h[j] = output[j] * squashed[j]


@helper
def _step_back(kind: int, size: int, saved: Any, dh: Any, dc: Any, dx: Any, dgates: Any) -> None:
    """The backward pass of `_step`. `dh` keeps only the gradient that bypasses the weights."""
    gates, memo, before = saved
    zero, one = like(dh[0], 0), like(dh[0], 1)
    if kind == TANH:
        for j in range(size):
            dx[j] = dh[j] * (one - gates[j] * gates[j])
    elif kind == RELU:
        for j in range(size):
            dx[j] = zero if gates[j] <= 0 else dh[j]
    else:
        second, third = advance(gates, size), advance(gates, 2 * size)
        d_second, d_third = advance(dx, size), advance(dx, 2 * size)
        if kind == GRU:
            for j in range(size):
                d_third[j] = dh[j] * (one - second[j]) * (one - memo[j] * memo[j])
            for j in range(size):
                d_second[j] = dh[j] * (before[j] - memo[j]) * second[j] * (one - second[j])
            for j in range(size):
                dx[j] = d_third[j] * third[j] * gates[j] * (one - gates[j])
            for j in range(2 * size):
                dgates[j] = dx[j]
            for j in range(size):
                dgates[2 * size + j] = d_third[j] * gates[j]
        else:
            output, squashed = advance(gates, 3 * size), advance(memo, size)
            for j in range(size):
                dx[3 * size + j] = dh[j] * squashed[j] * output[j] * (one - output[j])
            for j in range(size):
                dc[j] += dh[j] * output[j] * (one - squashed[j] * squashed[j])
            for j in range(size):
                dx[j] = dc[j] * third[j] * gates[j] * (one - gates[j])
            for j in range(size):
                d_third[j] = dc[j] * gates[j] * (one - third[j] * third[j])
            for j in range(size):
                d_second[j] = dc[j] * memo[j] * second[j] * (one - second[j])
                dc[j] *= second[j]
    for j in range(size):
        dh[j] = dh[j] * gates[size + j] if kind == GRU else zero


@kernel
def scan(
    part: int,
    parts: int,
    kind: int,
    reverse: int,
    starts: Array,
    x: Array,
    weight: Array,
    bias: Array,
    h: Out,
    c: Out,
    out: Out,
    gates: Out,
    memo: Out,
    before: Out,
) -> None:
    """Run all time steps, updating `h` and `c`. `x` is the input's contribution to the gates.

    `weight` is a (hidden, gates) matrix packed by `pack_panels`. `before` receives the hidden state
    that each row started from.
    """
    size, width, steps = h.shape[1], x.shape[1], len(starts) - 1
    first, last = share(len(h), part, parts)
    for step in range(steps):
        t = steps - 1 - step if reverse else step
        top, running = starts[t], min(last, starts[t + 1] - starts[t])
        shape = (running - first, width, size)
        multiply(_row(h, first), weight, (pointer(bias), 0), _row(gates, top + first), shape)
        for i in range(first, running):
            row = top + i
            for j in range(size):
                before[row, j] = h[i, j]
            state, cell = _row(h, i), _row(c, i)
            _step(kind, size, _row(x, row), _row(gates, row), state, cell, _row(memo, row))
            for j in range(size):
                out[row, j] = h[i, j]


@kernel
def scan_back(
    part: int,
    parts: int,
    kind: int,
    reverse: int,
    starts: Array,
    weight: Array,
    gates: Array,
    memo: Array,
    before: Array,
    dout: Array,
    dh: Out,
    dc: Out,
    dx: Out,
    dgates: Out,
) -> None:
    """The backward pass of `scan`. `weight` is a (gates, hidden) matrix packed by `pack_panels`.

    `dgates` receives the gradient of the hidden state's contribution to the gates. That equals `dx`
    except in a GRU, so for other kinds pass the same array for both.
    """
    size, width, steps = dh.shape[1], dx.shape[1], len(starts) - 1
    first, last = share(len(dh), part, parts)
    for step in range(steps):
        t = step if reverse else steps - 1 - step
        top, running = starts[t], min(last, starts[t + 1] - starts[t])
        for i in range(first, running):
            row = top + i
            for j in range(size):
                dh[i, j] += dout[row, j]
            saved = (_row(gates, row), _row(memo, row), _row(before, row))
            _step_back(
                kind, size, saved, _row(dh, i), _row(dc, i), _row(dx, row), _row(dgates, row)
            )
        target, shape = _row(dh, first), (running - first, size, width)
        multiply(_row(dgates, top + first), weight, (target, size), target, shape)
