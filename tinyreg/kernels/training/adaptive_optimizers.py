"""Adaptive optimizers other than Adam. `optimizers.py` describes the array of settings."""

import math

from tinyreg.jit.compiler import Array, Out, kernel
from tinyreg.jit.scalars import like
from tinyreg.kernels.training.optimizers import (
    begin,
    blend,
    blend_square,
    flush,
    portion,
    slope,
    this_step,
)


@kernel
def adamax(settings: Array, weight: Out, grad: Array, step: Out, mean: Out, peak: Out) -> None:
    rate = like(weight, settings[0] / (1 - settings[3] ** this_step(step, 1)))
    mean_rate, decay = like(weight, 1 - settings[3]), like(weight, settings[4])
    eps = like(weight, settings[5])
    w, g, factors = begin(settings, weight, grad, 0)
    m, top = portion(mean, weight, 0), portion(peak, weight, 0)
    for i in range(weight.size):
        pull = slope(w[i], g[i], factors)
        m[i] = moment = blend(m[i], pull, mean_rate)
        old, new = decay * top[i], abs(pull) + eps
        top[i] = largest = old if old > new else new
        w[i] = flush(w[i] - rate * moment / largest)


@kernel
def rmsprop(
    settings: Array,
    weight: Out,
    grad: Array,
    step: Out,
    square: Out,
    velocity: Out | None,
    mean: Out | None,
) -> None:
    this_step(step, 1)
    rate, momentum = like(weight, settings[0]), like(weight, settings[5])
    decay, inflow = like(weight, settings[3]), like(weight, 1 - settings[3])
    eps = like(weight, settings[4])
    w, g, factors = begin(settings, weight, grad, 0)
    v = portion(square, weight, 0)
    if velocity is not None:
        u = portion(velocity, weight, 0)
    if mean is not None:
        m = portion(mean, weight, 0)
    for i in range(weight.size):
        pull = slope(w[i], g[i], factors)
        v[i] = spread = blend_square(v[i], pull, decay, inflow)
        if mean is not None:
            m[i] = center = blend(m[i], pull, inflow)
            spread -= center * center
        direction = pull / (math.sqrt(spread) + eps)
        if velocity is not None:
            u[i] = direction = flush(momentum * u[i] + direction)
        w[i] = flush(w[i] - rate * direction)


@kernel
def adagrad(settings: Array, weight: Out, grad: Array, step: Out, total: Out) -> None:
    rate = like(weight, settings[0] / (1 + (this_step(step, 1) - 1) * settings[3]))
    eps, v = like(weight, settings[4]), portion(total, weight, 0)
    w, g, factors = begin(settings, weight, grad, 0)
    for i in range(weight.size):
        pull = slope(w[i], g[i], factors)
        v[i] = spread = v[i] + pull * pull
        w[i] = flush(w[i] - rate * pull / (math.sqrt(spread) + eps))


@kernel
def adadelta(settings: Array, weight: Out, grad: Array, step: Out, square: Out, moves: Out) -> None:
    this_step(step, 1)
    rate, eps = like(weight, settings[0]), like(weight, settings[4])
    decay, inflow = like(weight, settings[3]), like(weight, 1 - settings[3])
    w, g, factors = begin(settings, weight, grad, 0)
    v, u = portion(square, weight, 0), portion(moves, weight, 0)
    for i in range(weight.size):
        pull = slope(w[i], g[i], factors)
        v[i] = spread = blend_square(v[i], pull, decay, inflow)
        move = math.sqrt((u[i] + eps) / (spread + eps)) * pull
        u[i] = blend_square(u[i], move, decay, inflow)
        w[i] = flush(w[i] - rate * move)


@kernel
def rprop(settings: Array, weight: Out, grad: Array, step: Out, previous: Out, sizes: Out) -> None:
    this_step(step, 1)
    shrink, grow, zero = like(weight, settings[3]), like(weight, settings[4]), like(weight, 0)
    least, most = like(weight, settings[5]), like(weight, settings[6])
    w, g, factors = begin(settings, weight, grad, 0)
    last, s = portion(previous, weight, 0), portion(sizes, weight, 0)
    for i in range(weight.size):
        pull = slope(w[i], g[i], factors)
        agreement = pull * last[i]
        size = s[i] * (grow if agreement > 0 else shrink if agreement < 0 else like(weight, 1))
        s[i] = size = min(max(size, least), most)
        last[i] = pull = zero if agreement < 0 else pull
        w[i] -= size if pull > 0 else -size if pull < 0 else zero
