"""Optimizer updates.

Settings come in an array, so that a replayed step sees them change. It starts with the learning
rate, the weight decay and whether to maximize. The optimizer's `_settings_of` lists the rest.
"""

import math
from typing import Any

from tinyreg.jit.compiler import Array, Out, helper, kernel
from tinyreg.jit.scalars import like, share
from tinyreg.jit.vectors import advance, pointer


@helper
def flush(x: Any) -> Any:
    """Flush a nearly subnormal number to zero.

    Decaying moments would otherwise become subnormal, and arithmetic on those is very slow.
    """
    return like(x, 0) if abs(x) < like(x, 1e-35 if like(x, 1e-60) == 0 else 1e-300) else x


@helper
def portion(array: Any, weight: Any, first: int) -> Any:
    """A pointer to element `first` of an array, which must be as large as the weight."""
    if array.size != weight.size:
        raise RuntimeError("a gradient or optimizer state differs in size from its parameter")
    return advance(pointer(array), first)


@helper
def begin(settings: Any, weight: Any, grad: Any, first: int) -> Any:
    """Pointers to the weights and the gradient, and the weight decay and sign for `slope`."""
    factors = like(weight, settings[1]), like(weight, -1 if settings[2] else 1)
    return portion(weight, weight, first), portion(grad, weight, first), factors


@helper
def slope(w: Any, g: Any, factors: Any) -> Any:
    """The gradient with weight decay added, and negated first if the optimizer maximizes.

    A decay of 0 is skipped, since 0 · ∞ would turn an infinite weight, such as a mask, into NaN.
    """
    decay, sign = factors
    return sign * g + decay * w if decay else sign * g


@helper
def blend(mean: Any, value: Any, rate: Any) -> Any:
    """A running mean after one more value."""
    return flush(mean + rate * (value - mean))


@helper
def blend_square(mean: Any, value: Any, decay: Any, rate: Any) -> Any:
    """A running mean of squares. Unlike `blend`, it stays infinite after overflow, and not NaN."""
    return flush(decay * mean + rate * value * value)


@helper
def this_step(step: Any, parts: int) -> float:
    """Return the number of this step, and store it unless the call is split between threads.

    Threads would race to update the counter, so in that case the caller does it afterwards.
    """
    number = step.flat[0] + 1.0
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
    rate, momentum = like(weight, settings[0]), like(weight, settings[3])
    inflow, nesterov = like(weight, 1 if fresh else 1 - settings[4]), settings[5] != 0
    first, last = share(weight.size, part, parts)
    w, g, factors = begin(settings, weight, grad, first)
    if velocity is not None:
        v = portion(velocity, weight, first)
    for i in range(last - first):
        direction = slope(w[i], g[i], factors)
        if velocity is not None:
            v[i] = moved = flush(momentum * v[i] + inflow * direction)
            direction = direction + momentum * moved if nesterov else moved
        w[i] = flush(w[i] - rate * direction)


@kernel
def asgd(
    settings: Array, weight: Out, grad: Array, step: Out, eta: Out, mu: Out, average: Out
) -> None:
    number, rate, newest = this_step(step, 1), like(weight, eta.flat[0]), like(weight, mu.flat[0])
    w, g, (_, sign) = begin(settings, weight, grad, 0)
    factors, mean = (like(weight, settings[1] + settings[3]), sign), portion(average, weight, 0)
    for i in range(weight.size):
        w[i] = moved = flush(w[i] - rate * slope(w[i], g[i], factors))
        mean[i] = moved if newest == 1 else blend(mean[i], moved, newest)
    eta.flat[0] = settings[0] / (1 + settings[3] * settings[0] * number) ** settings[4]
    mu.flat[0] = 1 / max(1, number - settings[5])


@helper
def adam_scales(settings: Any, step: float) -> Any:
    """The update is rate·m̂ / (on_root·√v + eps), with m̂ = m / filled. Returns those four."""
    rate, second_decay, eps = settings[0], settings[4], settings[5]
    filled, second_filled = 1 - settings[3] ** step, 1 - second_decay**step
    if not settings[7]:
        return rate, filled, 1 / math.sqrt(second_filled), eps
    # RAdam scales the step down while v is an average of too few terms to be reliable.
    limit = 2 / (1 - second_decay) - 1
    terms = limit - 2 * step * (1 - second_filled) / second_filled
    if terms <= 5:
        return rate, filled, 0.0, 1.0
    trust = (terms - 4) * (terms - 2) * limit / ((limit - 4) * (limit - 2) * terms)
    return rate * math.sqrt(trust * second_filled), filled, 1.0, eps


@helper
def follow_moments(settings: Any, arrays: Any, peak: Any, scales: Any, bounds: Any) -> None:
    """Update m and v, then w ← w − (on_mean·m + on_slope·g) / (on_root·√v + eps)."""
    (weight, grad, mean, square), (first, last) = arrays, bounds
    on_mean, on_slope = like(weight, scales[0]), like(weight, scales[1])
    on_root, eps = like(weight, scales[2]), like(weight, scales[3])
    mean_rate, square_rate = like(weight, 1 - settings[3]), like(weight, 1 - settings[4])
    second_decay, kept = like(weight, settings[4]), like(weight, 1)
    w, g, factors = begin(settings, weight, grad, first)
    if settings[6]:  # the decay is decoupled
        kept, factors = like(weight, 1 - settings[0] * settings[1]), (like(weight, 0), factors[1])
    m, v = portion(mean, weight, first), portion(square, weight, first)
    if peak is not None:
        top = portion(peak, weight, first)
    for i in range(last - first):
        value = w[i]
        pull = slope(value, g[i], factors)
        m[i] = moment = blend(m[i], pull, mean_rate)
        v[i] = spread = blend_square(v[i], pull, second_decay, square_rate)
        if peak is not None:
            top[i] = spread = top[i] if top[i] > spread else spread
        move = (on_mean * moment + on_slope * pull) / (math.sqrt(spread) * on_root + eps)
        w[i] = flush(kept * value - move)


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
    rate, filled, on_root, eps = adam_scales(settings, this_step(step, parts))
    scales, bounds = (rate / filled, 0.0, on_root, eps), share(weight.size, part, parts)
    follow_moments(settings, (weight, grad, mean, square), peak, scales, bounds)


@kernel
def adam_step_size(
    settings: Array, step: Array, mean: Array, square: Array, size: Out, reach: Out
) -> None:
    """Each weight's step size in Adam's last update, for a proximal step to use.

    `reach` receives the size of that update plus the learning rate, which limits the proximal step.
    """
    scales = adam_scales(settings, step.flat[0] * 1.0)
    rate, on_mean = like(size, scales[0]), like(size, scales[0] / scales[1])
    on_root, eps, slack = like(size, scales[2]), like(size, scales[3]), like(size, settings[0])
    m, v = portion(mean, size, 0), portion(square, size, 0)
    for i in range(size.size):
        inverse = like(size, 1) / (like(size, math.sqrt(v[i])) * on_root + eps)
        size.flat[i], reach.flat[i] = rate * inverse, abs(on_mean * m[i] * inverse) + slack


@kernel
def nadam(
    settings: Array, weight: Out, grad: Array, step: Out, product: Out, mean: Out, square: Out
) -> None:
    number = this_step(step, 1)
    rate, _, on_root, eps = adam_scales(settings, number)
    momentum = settings[3] * (1 - 0.5 * 0.96 ** (number * settings[8]))
    coming = settings[3] * (1 - 0.5 * 0.96 ** ((number + 1) * settings[8]))
    product.flat[0] = past = flush(product.flat[0] * like(product, momentum))
    scales = rate * coming / (1 - past * coming), rate * (1 - momentum) / (1 - past), on_root, eps
    follow_moments(settings, (weight, grad, mean, square), None, scales, (0, weight.size))


@kernel
def sparse_adam(
    settings: Array, weight: Out, grad: Array, step: Out, mean: Out, square: Out
) -> None:
    number, g = this_step(step, 1), portion(grad, weight, 0)
    rate = settings[0] * math.sqrt(1 - settings[4] ** number) / (1 - settings[3] ** number)
    arrays, scales = (weight, grad, mean, square), (rate, 0.0, 1.0, settings[5])
    width = max(1, weight.size // max(1, (*weight.shape, 1)[0]))  # a 0-d weight is one row
    for first in range(0, weight.size, width):
        row, used = advance(g, first), False
        for j in range(width):
            used |= row[j] != 0
        if used:
            follow_moments(settings, arrays, None, scales, (first, first + width))
