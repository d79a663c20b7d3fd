"""Changes of pixel values. Jitter takes images (C, pixels) that run from 0 to `white`."""

from typing import Any

import numpy as np

from tinyreg.jit.compiler import Array, Out, helper, kernel
from tinyreg.jit.scalars import add_in_any_order, like
from tinyreg.jit.vectors import advance, pointer
from tinyreg.kernels.tensor.random import below, reserve, unit

BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)
LUMA = (0.299, 0.587, 0.114)  # ITU-R BT.601


@kernel
def standardize(images: Array, means: Array, deviations: Array, out: Out) -> None:
    count, channels, height, width = out.shape
    source, target, pixels = pointer(images), pointer(out), height * width
    for plane in range(count * channels):
        mean, deviation = means[plane % channels], deviations[plane % channels]
        for i in range(pixels):
            target[i] = (source[i] - mean) / deviation
        source, target = advance(source, pixels), advance(target, pixels)


@kernel
def round_within(values: Array, low: float, high: float, out: Out) -> None:
    least, most = like(values, low), like(values, high)
    for i in range(min(values.size, out.size)):
        value = values[i] if values[i] > least else least
        out[i] = np.rint(value if value < most else most)


@helper
def _clamp(value: Any, high: Any) -> Any:
    zero = like(value, 0)
    return zero if value < zero else high if value > high else value


@helper
def _gray(r: Any, g: Any, b: Any) -> Any:
    return like(r, LUMA[0]) * r + like(r, LUMA[1]) * g + like(r, LUMA[2]) * b


@helper
def _channel(phase: Any, top: Any, chroma: Any) -> Any:
    six = like(top, 6)
    phase -= six * np.floor(phase / six)
    return top - chroma * _clamp(min(phase, like(top, 4) - phase), like(top, 1))


@helper
def _turn_hue(r: Any, g: Any, b: Any, sixths: Any) -> Any:
    top = max(r, g, b)
    chroma = top - min(r, g, b)
    lean = g - b if top == r else b - r if top == g else r - g
    hue = like(r, 0) if top == r else like(r, 2) if top == g else like(r, 4)
    hue += sixths + (lean / chroma if chroma > 0 else chroma)
    return (
        _channel(hue + like(r, 5), top, chroma),
        _channel(hue + like(r, 3), top, chroma),
        _channel(hue + like(r, 1), top, chroma),
    )


@helper
def _adjust(r: Any, colors: int, pixels: int, kind: int, factor: Any, white: Any) -> None:
    gap = pixels if colors == 3 else 0
    g, b, rest = advance(r, gap), advance(r, 2 * gap), like(factor, 1) - factor
    if kind <= CONTRAST:
        total = like(factor, 0)
        for i in range(pixels if kind == CONTRAST else 0):
            total = add_in_any_order(total, _gray(r[i], g[i], b[i]))
        base = rest * total / like(factor, pixels)
        for i in range(colors * pixels):
            r[i] = _clamp(factor * r[i] + base, white)
    elif kind == SATURATION:
        for i in range(gap):
            base = rest * _gray(r[i], g[i], b[i])
            r[i] = _clamp(factor * r[i] + base, white)
            g[i] = _clamp(factor * g[i] + base, white)
            b[i] = _clamp(factor * b[i] + base, white)
    else:
        for i in range(gap):
            r[i], g[i], b[i] = _turn_hue(r[i], g[i], b[i], like(factor, 6) * factor)


@kernel
def jitter(state: Out, bounds: Array, white: float, images: Out) -> None:
    """Make the four adjustments in a random order, each by a factor from its row of `bounds`.

    One or two channels are gray, and three or four are RGB. The channel left over is alpha.
    """
    channels, pixels = images.shape[1:]
    key = reserve(state, 8 * len(images))
    for n in range(len(images)):
        image, waiting = advance(pointer(images), n * channels * pixels), 0x3210
        for turn in range(4):
            # `waiting` lists the remaining adjustments, one per hexadecimal digit. Remove one at
            # random.
            digit = 4 * below(key, 8 * n + turn, 4 - turn)
            kind = waiting >> digit & 15
            waiting = (waiting >> (digit + 4) << digit) | (waiting & ((1 << digit) - 1))
            low, high = bounds[kind, 0], bounds[kind, 1]
            if not low == high == (0 if kind == HUE else 1):
                factor = like(images, low + (high - low) * unit(key, 8 * n + 4 + kind))
                _adjust(image, 3 if channels > 2 else 1, pixels, kind, factor, like(images, white))
