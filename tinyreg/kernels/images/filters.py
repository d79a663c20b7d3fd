"""Resizing and blurring, one axis at a time.

Output o of example n is Σ weights[n, o, k] · input[sources[n, o, k]].
"""

import math

import numpy as np

from tinyreg.jit.compiler import Array, Out, helper, kernel
from tinyreg.jit.vectors import advance, pointer
from tinyreg.kernels.images.crops import REFLECT, fold


@kernel
def add_filtered(x: Array, sources: Array, weights: Array, transposed: int, out: Out) -> None:
    """Filter axis 2 of a 4-d array, and add the result to `out`. Examples may share one table."""
    inner = x.shape[3]
    for n in range(len(x)):
        table = n % len(weights)
        for line in range(n * x.shape[1], (n + 1) * x.shape[1]):
            source = advance(pointer(x), line * x.shape[2] * inner)
            target = advance(pointer(out), line * out.shape[2] * inner)
            for o in range(weights.shape[1]):
                for k in range(weights.shape[2]):
                    weight, other = weights[table, o, k], sources[table, o, k]
                    i, j = (o, other) if transposed else (other, o)
                    if weight == 0:  # so that a NaN spreads no further than the filter reaches
                        continue
                    if inner == 1:
                        target[j] += weight * source[i]
                    else:
                        into, taken = advance(target, j * inner), advance(source, i * inner)
                        for b in range(inner):
                            into[b] += weight * taken[b]


@helper
def _falloff(distance: float, taps: int, a: float) -> float:
    """A triangle for two taps, and Keys's cubic for four."""
    if taps == 2:
        return max(0.0, 1 - distance)
    if distance < 1:
        return ((a + 2) * distance - (a + 3)) * distance * distance + 1
    return a * (distance - 1) * (distance - 2) ** 2 if distance < 2 else 0.0


@kernel
def resize_taps(
    boxes: Array, axis: int, taps: int, centered: int, antialias: int, sources: Out, weights: Out
) -> None:
    """The tables that stretch one axis of each box (top, left, height, width) over the output."""
    count, reach = weights.shape[1:]
    for n in range(len(boxes)):
        start, size = boxes[n, axis], boxes[n, 2 + axis]
        scale = size / count
        spread = max(scale, 1.0) if antialias else 1.0
        for o in range(count):
            if taps == 1:  # PyTorch rounds in float32
                nearest = int(np.float32(o + centered / 2) * np.float32(scale))
                sources[n, o, 0], weights[n, o, 0] = start + min(nearest, size - 1), 1
                continue
            place, total = (o + 0.5) * scale - 0.5, 0.0
            first = math.floor(place - spread * taps / 2) + 1
            for k in range(reach):
                # Pillow's filter drops what lies outside; PyTorch's plain one repeats the edge.
                weight = _falloff(
                    abs(first + k - place) / spread, taps, -0.5 if antialias else -0.75
                )
                weight = 0.0 if antialias and not 0 <= first + k < size else weight
                sources[n, o, k] = start + min(max(first + k, 0), size - 1)
                weights[n, o, k], total = weight, total + weight
            for k in range(reach):
                weights[n, o, k] /= total


@kernel
def gaussian_taps(sigmas: Array, sources: Out, weights: Out) -> None:
    """The tables of a Gaussian blur that reflects at the edges."""
    count, reach = weights.shape[1:]
    for n in range(len(sigmas) if count else 0):
        total = 0.0
        for k in range(reach):
            weights[n, 0, k] = math.exp(-0.5 * ((k - reach // 2) / sigmas[n]) ** 2)
            total += weights[n, 0, k]
        for k in range(reach):
            weight = weights[n, 0, k] / total
            for o in range(count):
                sources[n, o, k] = fold(o + k - reach // 2, count, REFLECT)
                weights[n, o, k] = weight
