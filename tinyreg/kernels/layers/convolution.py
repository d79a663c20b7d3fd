"""A convolution y = x ∗ weight and both its gradients, in any number of dimensions.

A few images at a time are transposed to channels-last and padded, in memory that stays in cache.
There, the input that filter element (tap) t reads for output pixel p lies at corners[p] + taps[t].
`product` reads the matrix of patches through those two tables, so the copy that im2col would make
is not needed.
"""

from typing import Any

from tinyreg.jit.compiler import Array, Out, helper, kernel
from tinyreg.jit.scalars import add_in_any_order, like, share
from tinyreg.jit.vector_loops import add_products, aligned, clear, sum_products
from tinyreg.jit.vectors import advance, lanes, pointer
from tinyreg.kernels.matmul.packing import transpose_by_call as transpose
from tinyreg.kernels.matmul.products import product

# Which of the three arrays to compute from the other two. One kernel serves all three tasks, so
# that only one has to be compiled.
OUTPUT, INPUT, WEIGHT = range(3)
PIXELS = 240  # output pixels in one matrix product
STRIP = 48  # pixels of a depthwise convolution that stay in cache while all taps pass over them


@helper
def multiply(task: int, arrays: Any, tables: Any, sizes: Any, bias: Any) -> None:
    """One group's matrix product for some pixels. `kernels` is the weight or its gradient."""
    image, rows, kernels, patches = arrays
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
    product(left, right, start, out, size)


@helper
def add_patches(patches: Any, image: Any, corners: Any, runs: Any, pixels: int, depth: int) -> None:
    """Add each patch to the image (col2im), one run of adjacent taps at a time."""
    length = depth // runs.size
    for r in range(runs.size):
        # Visit pixels 16 apart. Neighbouring patches overlap, so each addition would have to wait
        # for the previous one's store.
        for first in range(16):
            for p in range(first, pixels, 16):
                patch = advance(patches, p * depth + r * length)
                add_products(advance(image, corners[p] + runs[r]), patch, 1, length)


@helper
def multiply_depthwise(task: int, arrays: Any, tables: Any, sizes: Any, bias: Any) -> None:
    """Where each channel has a filter of its own, the products run along the channels."""
    (image, rows, kernels), (corners, taps), (pixels, channels) = arrays[:3], tables[:2], sizes[:2]
    for top in range(0, pixels, STRIP):
        places, count = advance(pointer(corners), top), min(STRIP, pixels - top)
        for c in range(0, channels, lanes(image)):
            x, y, w = advance(image, c), advance(rows, top * channels + c), advance(kernels, c)
            width = min(lanes(image), channels - c)
            if task == OUTPUT:
                start, size = (advance(pointer(bias), c), bias.size - c), (taps.size, width)
                for p in range(count):
                    window = (advance(x, places[p]), pointer(taps))
                    sum_products(start, window, (w, channels), size, advance(y, p * channels))
                continue
            for t in range(taps.size):
                seen, tap = advance(x, taps[t]), advance(w, t * channels)
                if task == WEIGHT:
                    sum_products((tap, width), (seen, places), (y, channels), (count, width), tap)
                    continue
                for first in range(4):  # as in `add_patches`
                    for p in range(first, count, 4):
                        add_products(advance(seen, places[p]), advance(y, p * channels), tap, width)


@helper
def multiply_groups(task: int, arrays: Any, tables: Any, sizes: Any, bias: Any) -> None:
    """`multiply` for every group, in blocks of pixels."""
    image, rows, kernels, patches = arrays
    corners, taps, runs, row_starts, counting = tables
    pixels, channels, filters, groups = sizes
    blocks, depth = (pixels + PIXELS - 1) // PIXELS, taps.size
    for block in range(blocks):
        top, bottom = share(pixels, block, blocks)
        places = advance(pointer(corners), top)
        for group in range(groups):
            own, skipped = advance(image, group * channels // groups), group * filters // groups
            own_rows = advance(rows, top * filters + skipped)
            own_kernels = advance(kernels, skipped if task == WEIGHT else skipped * depth)
            multiply(
                task,
                (own, own_rows, own_kernels, patches),
                (places, pointer(taps), pointer(row_starts), pointer(counting)),
                (bottom - top, filters // groups, depth, filters),
                (advance(pointer(bias), skipped), 0 if bias.size else -1),
            )
            if task == INPUT:
                add_patches(patches, own, places, runs, bottom - top, depth)


@helper
def add_bias(bias: Any, planes: Any, size: int) -> None:
    for c in range(bias.size):
        for i in range(c * size, (c + 1) * size):
            planes[i] += bias[c]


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
    runs: Array,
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
    `ops.layers.convolution.Plan` describes the other arguments.
    """
    (chunk, x_size), y_size, depth = interior.shape, corners.shape[1], taps.size
    tables = (corners, taps, runs, row_starts, counting)
    depthwise = 1 < groups == channels == filters
    first_slice, last_slice = share(len(spare), part, parts)
    image = aligned(spare[min(first_slice, len(spare) - 1)])
    rows = advance(image, chunk * padded)  # y, channels-last
    extra = advance(rows, chunk * y_size * filters)  # patches, or the weight's gradient
    arrays = (image, rows, extra if task == WEIGHT else pointer(weight), extra)
    for piece in range(first_slice, last_slice):
        begin, end = share(count, piece, len(spare))
        if task == WEIGHT:
            clear(extra, depth * filters)
        for first in range(begin, end, chunk):
            images = min(chunk, end - first)
            if task == INPUT or first == begin:
                clear(image, chunk * padded)
            for i in range(images):
                if task != INPUT:
                    planes = (pointer(x), x_size, (first + i) * channels)
                    transpose(planes, channels, x_size, (image, pointer(interior), i * x_size))
                if task != OUTPUT:
                    planes = (pointer(y), y_size, (first + i) * filters)
                    transpose(planes, filters, y_size, (rows, filters, i * y_size))
            sizes = (images * y_size, channels, filters, groups)
            if depthwise:
                multiply_depthwise(task, arrays, tables, sizes, bias)
            else:
                multiply_groups(task, arrays, tables, sizes, bias)
            for i in range(images):
                if task == OUTPUT:
                    target = advance(pointer(out), (first + i) * filters * y_size)
                    transpose((rows, filters, i * y_size), y_size, filters, (target, y_size, 0))
                elif task == INPUT:
                    target = advance(pointer(out), (first + i) * channels * x_size)
                    pixels = (image, pointer(interior), i * x_size)
                    transpose(pixels, x_size, channels, (target, x_size, 0))
                    add_bias(bias, target, x_size)
        if task == WEIGHT:
            transpose((extra, filters, 0), depth, filters, (pointer(out), depth, piece * filters))


@kernel
def sum_planes(part: int, parts: int, x: Array, out: Out) -> None:
    """Sum (N, C, S) to (N, C)."""
    first, last = share(len(x), part, parts)
    for i in range(first, last):
        for c in range(x.shape[1]):
            total = like(x, 0)
            for j in range(x.shape[2]):
                total = add_in_any_order(total, x[i, c, j])
            out[i, c] = total
