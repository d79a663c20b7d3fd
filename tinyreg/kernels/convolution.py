"""A convolution y = x ∗ weight and both its gradients, in any number of dimensions.

A few images at a time are turned channels-last and padded, in memory that stays in cache. There,
the value that tap t of output pixel p reads lies at corners[p] + taps[t]. So the patches are a
matrix that `product` reads through two tables, and they are never copied out.
"""

from typing import Any

from tinyreg.kernels.compiler import Array, Out, helper, kernel
from tinyreg.kernels.products import product
from tinyreg.kernels.runs import add_products, aligned, clear
from tinyreg.kernels.scalar import add_in_any_order, like, share
from tinyreg.kernels.simd import advance, pointer
from tinyreg.kernels.tile import transpose

# Which of the three arrays is computed from the other two. One kernel does all, to compile once.
OUTPUT, INPUT, WEIGHT = range(3)
PIXELS = 240  # of the output, in one matrix product


@helper
def multiply(task: int, arrays: Any, tables: Any, sizes: Any, bias: Any) -> None:
    """One group's matrix product for some pixels. `kernels` is the weight or its gradient."""
    image, rows, patches, kernels = arrays
    corners, taps, row_starts, counting = tables
    pixels, filters, depth, stride = sizes
    if task == OUTPUT:  # rows = patches @ weightᵀ + bias
        left, right, start = (image, corners, taps), (kernels, 1, depth), bias
        out, size = (rows, stride), (pixels, filters, depth)
    elif task == WEIGHT:  # weightᵀ += patchesᵀ @ rows
        left, right, start = (image, taps, corners), (rows, stride, 1), (kernels, stride)
        out, size = (kernels, stride), (depth, filters, pixels)
    else:  # patches = rows @ weight
        left, right, start = (rows, row_starts, counting), (kernels, depth, 1), (rows, -1)
        out, size = (patches, depth), (pixels, depth, filters)
    product(left, right, start, out, size, 0, 1)


@helper
def multiply_depthwise(task: int, arrays: Any, tables: Any, sizes: Any) -> None:
    """The same where each channel has its own filter, as products along the channels."""
    (image, rows, kernels), (corners, taps), (pixels, area, channels) = arrays, tables, sizes
    for p in range(pixels):
        y = advance(rows, p * channels)
        for t in range(area):
            x, w = advance(image, corners[p] + taps[t]), advance(kernels, t * channels)
            target, a, b = (
                (y, x, w) if task == OUTPUT else (x, y, w) if task == INPUT else (w, x, y)
            )
            add_products(target, a, b, channels)


@kernel
def convolve(
    part: int,
    parts: int,
    task: int,
    x: Array,
    weight: Array,
    y: Array,
    bias: Array,
    out: Out,
    spare: Out,
    interior: Array,
    corners: Array,
    taps: Array,
    row_starts: Array,
    counting: Array,
    count: int,
    channels: int,
    filters: int,
    groups: int,
    padded: int,
) -> None:
    """Compute one of `x`, `weight` and `y` into `out`. All are flat, and that one is not read.

    `spare` has a row for each slice of the batch, and for WEIGHT `out` gets a gradient per slice.
    `ops.convolution.Plan` describes the other arguments.
    """
    (chunk, x_size), y_size, depth = interior.shape, corners.shape[1], taps.size
    own_channels, own_filters = channels // groups, filters // groups
    area, depthwise = depth // own_channels, 1 < groups == channels == filters
    first_slice, last_slice = share(len(spare), part, parts)
    image = aligned(spare[min(first_slice, len(spare) - 1)])
    rows = advance(image, chunk * padded)
    extra = advance(rows, chunk * y_size * filters)  # patches, or the weight's gradient
    kernels = extra if task == WEIGHT else pointer(weight)
    for piece in range(first_slice, last_slice):
        begin, end = share(count, piece, len(spare))
        if task == WEIGHT:
            clear(extra, depth * filters)
        for first in range(begin, end, chunk):
            images = min(chunk, end - first)
            pixels = images * y_size
            if task == INPUT or first == begin:
                clear(image, chunk * padded)
            for i in range(images):
                if task != INPUT:
                    planes = (pointer(x), x_size, (first + i) * channels)
                    transpose(planes, channels, x_size, (image, pointer(interior), i * x_size))
                if task != OUTPUT:
                    planes = (pointer(y), y_size, (first + i) * filters)
                    transpose(planes, filters, y_size, (rows, filters, i * y_size))
            if task == INPUT and bias.size:
                for p in range(images * x_size):
                    add_products(advance(image, interior.flat[p]), pointer(bias), 1, channels)
            if depthwise:
                if task == OUTPUT:
                    clear(rows, pixels * filters)
                    for p in range(pixels):
                        add_products(advance(rows, p * filters), pointer(bias), 1, bias.size)
                tables = (pointer(corners), pointer(taps))
                multiply_depthwise(task, (image, rows, kernels), tables, (pixels, area, channels))
            blocks = 0 if depthwise else (pixels + PIXELS - 1) // PIXELS
            for block in range(blocks * groups):
                group = block % groups
                top, bottom = share(pixels, block // groups, blocks)
                own, places = advance(image, group * own_channels), advance(pointer(corners), top)
                skipped = group * own_filters
                arrays = (
                    own,
                    advance(rows, top * filters + skipped),
                    extra,
                    advance(kernels, skipped if task == WEIGHT else skipped * depth),
                )
                multiply(
                    task,
                    arrays,
                    (places, pointer(taps), pointer(row_starts), pointer(counting)),
                    (bottom - top, own_filters, depth, filters),
                    (advance(pointer(bias), skipped), 0 if bias.size else -1),
                )
                for t in range(area if task == INPUT else 0):
                    for p in range(bottom - top):
                        patch = advance(extra, p * depth + t * own_channels)
                        add_products(advance(own, places[p] + taps[t]), patch, 1, own_channels)
            for i in range(images):
                if task == OUTPUT:
                    planes = (pointer(out), y_size, (first + i) * filters)
                    transpose((rows, filters, i * y_size), y_size, filters, planes)
                elif task == INPUT:
                    planes = (pointer(out), x_size, (first + i) * channels)
                    transpose((image, pointer(interior), i * x_size), x_size, channels, planes)
        if task == WEIGHT:
            transpose((extra, filters, 0), depth, filters, (pointer(out), depth, piece * filters))


@kernel
def sum_channels(part: int, parts: int, x: Array, out: Out) -> None:
    """Sum (N, C, S) to (C,)."""
    first, last = share(len(out), part, parts)
    for c in range(first, last):
        total = 0.0
        for i in range(len(x)):
            plane = like(x, 0)
            for j in range(x.shape[2]):
                plane = add_in_any_order(plane, x[i, c, j])
            total += plane
        out[c] = total
