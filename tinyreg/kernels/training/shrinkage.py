"""Penalties on weights, and steps that move them towards zero."""

from typing import Any

from tinyreg.jit.compiler import Array, Out, helper, kernel
from tinyreg.jit.scalars import add_in_any_order, like
from tinyreg.jit.vectors import advance, pointer
from tinyreg.kernels.training.optimizers import flush

BLOCK = 4096  # terms summed in the values' own precision, before they join a float64 total


@kernel
def sum_powers(values: Array, power: int, factor: Array, add: int, out: Out) -> None:
    """factor · Σ|x|ᵖ / p for p of 1 or 2, added to `out` or in its place."""
    total = 0.0
    for first in range(0, values.size, BLOCK):
        x, part = advance(pointer(values), first), like(values, 0)
        for i in range(min(BLOCK, values.size - first)):
            part = add_in_any_order(part, x[i] * x[i] if power == 2 else abs(x[i]))
        total += part
    out[0] = (out[0] if add else 0) + factor[0] * total / power


@kernel
def subtract_identity(matrix: Out) -> None:
    for i in range(min(matrix.shape)):
        matrix[i, i] -= 1


@kernel
def scaled_sign(values: Array, factor: Array, out: Out) -> None:
    scale, zero = like(out, factor[0]), like(out, 0)
    for i in range(out.size):
        x = values.flat[i]
        out.flat[i] = (scale if x > zero else zero) - (scale if x < zero else zero)


@kernel
def decay(rate: Array, strength: Array, weight: Out) -> None:
    kept = like(weight, 1 - rate[0] * strength[0])
    for i in range(weight.size):
        weight.flat[i] = flush(weight.flat[i] * kept)


@helper
def is_shared(size: Any, reach: Any, weight: Any) -> bool:
    """Check the shapes of `size` and `reach`. Return whether all weights share one step size."""
    if size.size != 1 and size.size != weight.size:
        raise RuntimeError("a step size must be one number, or one per weight")
    if reach is not None and reach.size != size.size:
        raise RuntimeError("a step's reach must have the shape of its size")
    return size.size == 1


@helper
def clip(value: Any, bound: Any) -> Any:
    value = bound if value > bound else value
    return -bound if value < -bound else value


@kernel
def elastic_step(
    size: Array, reach: Array | None, strength: Array, ratio: float, weight: Out, left: Out | None
) -> None:
    """The proximal step of strength · (ratio·|w| + (1 − ratio)·½w²), with step size `size`.

    No weight moves further than `reach`, if that is given.

    The squared term reduces the step size that any further proximal step must use, and `left`
    receives that reduced size. If `left` is None, the squared term is skipped.
    """
    shared, one = is_shared(size, reach, weight), like(weight, 1)
    l1, l2 = like(weight, strength[0] * ratio), like(weight, strength[0] * (1 - ratio))
    w, sizes, only = pointer(weight), pointer(size), like(weight, size[0] if size.size else 0)
    for i in range(weight.size):
        step = only if shared else like(weight, sizes[i])
        move = clip(w[i], l1 * step)
        if left is not None:
            kept = one / (one + l2 * step)
            move = w[i] - (w[i] - move) * kept
            pointer(left)[i] = step * kept
        if reach is not None:
            move = clip(move, like(weight, reach[0] if shared else pointer(reach)[i]))
        w[i] -= move


@kernel
def keep_masked(kept: Array, weight: Out) -> None:
    zero = like(weight, 0)
    for i in range(min(weight.size, kept.size)):
        weight.flat[i] = weight.flat[i] if kept.flat[i] else zero
