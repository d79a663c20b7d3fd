"""Optimizer updates. Settings come in an array, so that a replayed step sees them change."""

import math
from typing import Any

from tinyreg.kernels.compiler import Array, Out, helper, kernel
from tinyreg.kernels.scalar import like, share
from tinyreg.kernels.simd import advance, pointer


@helper
def flush(x: Any) -> Any:
    """Zero for a nearly subnormal number. Decaying moments end there, where arithmetic is slow."""
    return like(x, 0) if abs(x) < like(x, 1e-35 if like(x, 1e-60) == 0 else 1e-300) else x


@helper
def portion(array: Any, weight: Any, first: int) -> Any:
    if array.size != weight.size:
        raise RuntimeError("a gradient or optimizer state differs in size from its parameter")
    return advance(pointer(array), first)


@helper
def this_step(step: Any, parts: int) -> int:
    """The number of this step. Parts would race to count it, so their caller does afterwards."""
    number = int(step.flat[0]) + 1
    if parts == 1:
        step.flat[0] = number
    return number


@kernel
def sgd(
    part: int,
    parts: int,
    settings: Array,
    weight: Out,
    grad: Array,
    velocity: Out | None,
    fresh: int,
) -> None:
    rate, decay, sign = like(weight, settings[0]), like(weight, settings[1]), like(weight, 1)
    momentum, inflow = like(weight, settings[2]), like(weight, 1 if fresh else 1 - settings[3])
    nesterov, sign = settings[4] != 0, -sign if settings[5] else sign
    first, last = share(weight.size, part, parts)
    w, g = portion(weight, weight, first), portion(grad, weight, first)
    if velocity is not None:
        v = portion(velocity, weight, first)
    for i in range(last - first):
        direction = sign * g[i] + decay * w[i]
        if velocity is not None:
            v[i] = moved = flush(momentum * v[i] + inflow * direction)
            direction = direction + momentum * moved if nesterov else moved
        w[i] = flush(w[i] - rate * direction)


@helper
def adam_scales(settings: Any, weight: Any, step: int) -> Any:
    """The factors on the first moment and on the root of the second, with bias correction."""
    rate, first_decay, second_decay = settings[0], settings[3], settings[4]
    on_root = 1 / math.sqrt(1 - second_decay**step)
    return like(weight, rate / (1 - first_decay**step)), like(weight, on_root)


@kernel
def adam(
    part: int,
    parts: int,
    settings: Array,
    weight: Out,
    grad: Array,
    step: Out,
    mean: Out,
    square: Out,
    peak: Out | None,
) -> None:
    on_mean, on_root = adam_scales(settings, weight, this_step(step, parts))
    coupled, kept = like(weight, settings[1]), like(weight, 1 - settings[0] * settings[2])
    mean_rate, square_rate = like(weight, 1 - settings[3]), like(weight, 1 - settings[4])
    second_decay, eps = like(weight, settings[4]), like(weight, settings[5])
    sign = like(weight, -1 if settings[6] else 1)
    first, last = share(weight.size, part, parts)
    w, g = portion(weight, weight, first), portion(grad, weight, first)
    m, v = portion(mean, weight, first), portion(square, weight, first)
    if peak is not None:
        top = portion(peak, weight, first)
    for i in range(last - first):
        value = w[i]
        slope = sign * g[i] + coupled * value
        m[i] = moment = flush(m[i] + mean_rate * (slope - m[i]))
        v[i] = spread = flush(second_decay * v[i] + square_rate * slope * slope)
        if peak is not None:
            top[i] = spread = top[i] if top[i] > spread else spread
        w[i] = flush(kept * value - on_mean * moment / (math.sqrt(spread) * on_root + eps))


@kernel
def adam_step_size(
    settings: Array, step: Array, mean: Array, square: Array, size: Out, reach: Out
) -> None:
    on_mean, on_root = adam_scales(settings, size, int(step.flat[0]))
    rate, eps = like(size, settings[0]), like(size, settings[5])
    m, v = portion(mean, size, 0), portion(square, size, 0)
    for i in range(size.size):
        inverse = like(size, 1) / (like(size, math.sqrt(v[i])) * on_root + eps)
        size.flat[i], reach.flat[i] = rate * inverse, abs(on_mean * m[i] * inverse) + rate
