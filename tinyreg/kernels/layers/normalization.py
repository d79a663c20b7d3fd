"""Standardizing the channels of an array (outer, channels, inner), and the gradient of that.

An empty array stands for one that is absent. Sums are float64, so one pass gives the variance.
"""

import math
from typing import Any

from tinyreg.jit.compiler import Array, Out, helper, kernel
from tinyreg.jit.scalars import add_in_any_order, share
from tinyreg.jit.vectors import advance, pointer, scratch

# Where a channel's mean and variance come from. Root-mean-square norm takes the mean to be zero.
MEASURED, UNCENTRED, GIVEN = range(3)

BLOCK = 256  # the most channels that are worked on at a time
ROWS_BYTES = 4 * BLOCK * 8


@helper
def block_size(x: Any) -> int:
    """Few enough channels that the second pass over them finds them in cache."""
    return BLOCK if x.shape[2] == 1 else min(BLOCK, 1 + 2**15 // (1 + x.shape[0] * x.shape[2]))


@helper
def sum_block(left: Any, right: Any, first: int, count: int, totals: Any, products: Any) -> None:
    """Σa and Σab for `count` channels. Each factor is (array, a value per channel to subtract)."""
    (a, a_origin), (b, b_origin) = left, right
    outer, channels, inner = a.shape
    for c in range(count):
        totals[c] = products[c] = 0
    for i in range(outer):
        start = (i * channels + first) * inner
        u, v = advance(pointer(a), start), advance(pointer(b), start)
        if inner == 1:
            for c in range(count):
                totals[c] += u[c] - a_origin[c]
                products[c] += (u[c] - a_origin[c]) * (v[c] - b_origin[c])
            continue
        for c in range(count):
            total, product = totals[c], products[c]
            for j in range(c * inner, (c + 1) * inner):
                total = add_in_any_order(total, u[j] - a_origin[c])
                product = add_in_any_order(product, (u[j] - a_origin[c]) * (v[j] - b_origin[c]))
            totals[c], products[c] = total, product


@helper
def map_block(x: Any, g: Any, first: int, count: int, terms: Any, out: Any) -> None:
    """out = (x − centre)·scale + shift + g·slope, where `g` may be None."""
    centre, scale, shift, slope = terms
    outer, channels, inner = x.shape
    for i in range(outer):
        start = (i * channels + first) * inner
        u, target = advance(pointer(x), start), advance(pointer(out), start)
        if inner == 1:
            for c in range(count):
                value = (u[c] - centre[c]) * scale[c] + shift[c]
                target[c] = value if g is None else value + g[start + c] * slope[c]
            continue
        for c in range(count):
            for j in range(c * inner, (c + 1) * inner):
                value = (u[j] - centre[c]) * scale[c] + shift[c]
                target[j] = value if g is None else value + g[start + j] * slope[c]


@helper
def four_rows(rows: Any) -> Any:
    """Scratch space as four values per channel. It must be the caller's, to outlive this call."""
    return rows, advance(rows, BLOCK), advance(rows, 2 * BLOCK), advance(rows, 3 * BLOCK)


@kernel
def normalize(
    part: int,
    parts: int,
    x: Array,
    weight: Array,
    bias: Array,
    source: int,
    eps: float,
    moments: Out,
    out: Out,
) -> None:
    """out = (x − mean) / √(variance + eps) · weight + bias.

    `moments` has a row of means and one of variances, which are written unless they are GIVEN.
    """
    totals, products, origin, _ = four_rows(scratch(pointer(moments), ROWS_BYTES))
    centre, scale, shift, _ = terms = four_rows(scratch(pointer(x), ROWS_BYTES))
    size = x.shape[0] * x.shape[2]
    begin, end = share(x.shape[1], part, parts)
    for first in range(begin, end, block_size(x)):
        count = min(block_size(x), end - first)
        if source != GIVEN:
            # Subtract the channel's first value before summing, to avoid cancellation in the
            # variance.
            for c in range(count):
                origin[c] = x[0, first + c, 0] if source == MEASURED else 0
            sum_block((x, origin), (x, origin), first, count, totals, products)
            for c in range(count):
                excess = totals[c] / size if source == MEASURED else 0
                moments[0, first + c] = origin[c] + excess
                moments[1, first + c] = products[c] / size - excess * excess
        for c in range(count):
            channel = first + c
            centre[c], shift[c] = moments[0, channel], bias[channel] if bias.size else 0
            gain = weight[channel] if weight.size else 1
            scale[c] = gain / math.sqrt(moments[1, channel] + eps)
        map_block(x, None, first, count, terms, out)


@kernel
def normalize_gradient(
    part: int,
    parts: int,
    g: Array,
    x: Array,
    weight: Array,
    source: int,
    eps: float,
    moments: Array,
    for_x: Out,
    for_weight: Out,
    for_bias: Out,
) -> None:
    totals, products, zeros, _ = four_rows(scratch(pointer(moments), ROWS_BYTES))
    centre, scale, shift, slope = terms = four_rows(scratch(pointer(x), ROWS_BYTES))
    size = x.shape[0] * x.shape[2]
    for c in range(BLOCK):
        zeros[c] = 0
    begin, end = share(x.shape[1], part, parts)
    for first in range(begin, end, block_size(x)):
        count, means = min(block_size(x), end - first), advance(pointer(moments), first)
        sum_block((g, zeros), (x, means), first, count, totals, products)
        for c in range(count):
            channel = first + c
            precision = 1 / math.sqrt(moments[1, channel] + eps)
            for_weight[channel], for_bias[channel] = products[c] * precision, totals[c]
            gain = precision * (weight[channel] if weight.size else 1)
            centre[c], slope[c] = means[c], gain
            scale[c] = 0 if source == GIVEN else -gain * products[c] * precision**2 / size
            shift[c] = -gain * totals[c] / size if source == MEASURED else 0
        if for_x.size:
            map_block(x, pointer(g), first, count, terms, for_x)


@kernel
def track(
    moments: Array, size: int, momentum: float, batches: Out, mean: Out, variance: Out
) -> None:
    """Update running statistics from a batch of `size` values per channel, and count the batch.

    A momentum of NaN stands for None, and gives the plain average of all batches.
    """
    if batches.size:
        batches[0] += 1
    if math.isnan(momentum):
        momentum = 1 / batches[0] if batches.size else 0
    for c in range(mean.size):
        mean.flat[c] = (1 - momentum) * mean.flat[c] + momentum * moments[0, c]
        unbiased = moments[1, c] * size / (size - 1)
        variance.flat[c] = (1 - momentum) * variance.flat[c] + momentum * unbiased
