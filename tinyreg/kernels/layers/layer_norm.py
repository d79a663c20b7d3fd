"""Standardizing each row of a matrix, with a weight and a bias for each column.

Sums are in the matrix's own dtype, so rows must be short. An empty array is an absent one.
Rows go through each pass in blocks, so that the processor can overlap their sums.
"""

import math

from tinyreg.jit.compiler import Array, Out, kernel
from tinyreg.jit.scalars import like, share
from tinyreg.jit.vector_values import (
    MOST_ROWS,
    first_lanes,
    lane_sum,
    load,
    rows_per_block,
    store,
    zeros,
)
from tinyreg.jit.vectors import advance, lanes, pointer, scratch

LONGEST_ROW = 2048
BLOCK_BYTES = 8 * MOST_ROWS


@kernel
def normalize_rows(
    part: int,
    parts: int,
    x: Array,
    weight: Array,
    bias: Array,
    centred: int,
    eps: float,
    moments: Out,
    out: Out,
) -> None:
    """`moments` gets a row of means, or zeros unless `centred`, and one of 1 / deviation."""
    width, step, block = x.shape[1], lanes(pointer(x)), rows_per_block(x.shape[1])
    means, scales = pointer(moments), advance(pointer(moments), len(x))
    begin, end = share(len(x), part, parts)
    for first in range(begin, end, block):
        last = min(first + block, end)
        for i in range(first, last):
            # Summing the differences from the first value keeps a large mean accurate.
            row, total = advance(pointer(x), i * width), zeros(x)
            for j in range(0, width, step):
                total = total + first_lanes(load(row, j, width) - row[0], width - j)
            means[i] = row[0] + lane_sum(total) / like(x, width) if centred else like(x, 0)
        for i in range(first, last):
            row, total = advance(pointer(x), i * width), zeros(x)
            for j in range(0, width, step):
                gap = first_lanes(load(row, j, width) - means[i], width - j)
                total = total + gap * gap
            scales[i] = lane_sum(total)
        for i in range(first, last):
            scales[i] = like(x, 1) / math.sqrt(scales[i] / like(x, width) + like(x, eps))
        for j in range(0, width, step):
            gain = load(pointer(weight), j, width) if weight.size else zeros(x) + 1
            shift = load(pointer(bias), j, width) if bias.size else zeros(x)
            for i in range(first, last):
                standard = (load(advance(pointer(x), i * width), j, width) - means[i]) * scales[i]
                store(advance(pointer(out), i * width), j, width, standard * gain + shift)


@kernel
def normalize_rows_gradient(
    g: Array,
    x: Array,
    weight: Array,
    centred: int,
    moments: Array,
    for_x: Out,
    for_weight: Out,
    for_bias: Out,
) -> None:
    width, step, block = x.shape[1], lanes(pointer(x)), rows_per_block(x.shape[1])
    means, scales = pointer(moments), advance(pointer(moments), len(x))
    shifts, slopes = scratch(x, BLOCK_BYTES), scratch(x, BLOCK_BYTES)
    fraction = like(x, 1 / width)
    for first in range(0, len(x), block):
        last = min(first + block, len(x))
        for i in range(first, last):
            row, seeds = advance(pointer(x), i * width), advance(pointer(g), i * width)
            total = products = zeros(x)
            for j in range(0, width, step):
                seed = load(seeds, j, width)
                seed = seed * load(pointer(weight), j, width) if weight.size else seed
                total, products = total + seed, products + seed * (load(row, j, width) - means[i])
            shifts[i - first] = lane_sum(total) * fraction if centred else like(x, 0)
            slopes[i - first] = lane_sum(products) * fraction * scales[i]
        for j in range(0, width, step):
            gain = load(pointer(weight), j, width) if weight.size else zeros(x) + 1
            total = products = zeros(x)
            for i in range(first, last):
                seed = load(advance(pointer(g), i * width), j, width)
                standard = (load(advance(pointer(x), i * width), j, width) - means[i]) * scales[i]
                total, products = total + seed, products + seed * standard
                rest = seed * gain - shifts[i - first] - standard * slopes[i - first]
                store(advance(pointer(for_x), i * width), j, width, rest * scales[i])
            if first:
                total = total + load(pointer(for_bias), j, width)
                products = products + load(pointer(for_weight), j, width)
            store(pointer(for_bias), j, width, total)
            store(pointer(for_weight), j, width, products)
