"""Noise and mixing. Strengths are passed in arrays, so that they can change between replays."""

import math
from typing import Any

import numpy as np

from tinyreg.jit.compiler import Array, Out, helper, kernel
from tinyreg.jit.scalars import like
from tinyreg.jit.vectors import advance, pointer
from tinyreg.kernels.tensor.gamma_draws import beta_draw
from tinyreg.kernels.tensor.random import below, bits, reserve
from tinyreg.kernels.tensor.special import log


@helper
def normal_pair(word: Any) -> tuple[Any, Any]:
    """Two float32 normal draws from 64 bits: Box and Muller's, in a form that vectorizes."""
    f = np.float32
    radius = np.sqrt(f(-2) * log((f(np.int32(word >> np.uint64(33))) + f(0.5)) * f(2.0**-31)))
    half = f(np.int32(word)) * f(math.pi * 2.0**-32)  # half the angle, where the series are short
    s = half * half
    sine = f(1 / 120) + s * (f(-1 / 5040) + s * (f(1 / 362880) + s * f(-1 / 39916800)))
    sine = half * (f(1) + s * (f(-1 / 6) + s * sine))
    cosine = f(1 / 24) + s * (f(-1 / 720) + s * (f(1 / 40320) + s * f(-1 / 3628800)))
    cosine = f(1) + s * (f(-1 / 2) + s * cosine)
    return radius * (cosine * cosine - sine * sine), radius * f(2) * sine * cosine


@kernel
def add_normal(state: Out, deviation: Array, x: Array, out: Out) -> None:
    half, scale = out.size // 2, like(out, deviation[0])
    key, source, target = reserve(state, half + 1), pointer(x), pointer(out)
    far_source, far_target = advance(source, half), advance(target, half)
    for i in range(half):
        first, second = normal_pair(bits(key, i))
        target[i], far_target[i] = source[i] + scale * first, far_source[i] + scale * second
    if out.size % 2:
        far_target[half] = far_source[half] + scale * normal_pair(bits(key, half))[0]


@kernel
def mixing_share(state: Out, alpha: Array, out: Out) -> None:
    """A draw from Beta(α, α), or 1 if α is 0."""
    key = reserve(state, 2)
    out[0] = beta_draw(key, 0, alpha[0], alpha[0]) if alpha[0] > 0 else 1.0


@kernel
def cut_box(state: Out, share: Out, dims: int, kept: Out) -> None:
    """CutMix's mask: zero a random box that covers 1 − `share` of `kept`.

    The box is clipped at the edges, so `share` is then set to the fraction that is really kept.
    """
    (height, width), side = kept.shape, (1.0 - share[0]) ** (1 / dims)
    key = reserve(state, 2)
    rows, columns = int(height * side + 0.5) if dims == 2 else height, int(width * side + 0.5)
    top = below(key, 0, height) - rows // 2 if dims == 2 else 0
    left, count = below(key, 1, width) - columns // 2, 0
    for i in range(height):
        for j in range(width):
            kept[i, j] = not (top <= i < top + rows and left <= j < left + columns)
            count += kept[i, j]
    share[0] = count / kept.size


@kernel
def blend(own: Array, other: Array, share: Array, out: Out) -> None:
    mine, theirs = like(out, share[0]), like(out, 1 - share[0])
    for i in range(min(out.size, own.size, other.size)):
        out[i] = mine * own[i] + theirs * other[i]
