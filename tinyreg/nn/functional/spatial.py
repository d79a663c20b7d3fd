"""Padding signals and images, resizing them, and cutting them into patches."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._arguments import checks_flags
from tinyreg._tensor import Tensor
from tinyreg.autograd.op import op
from tinyreg.nn.functional.geometry import Size, per_axis, remembered, sliding, spatial_shape
from tinyreg.nn.functional.pooling import adaptive_means
from tinyreg.ops.base.dtypes import require_tensor
from tinyreg.ops.base.operands import kernel_dtype
from tinyreg.ops.layers.pooling import Mixing, Sizes, flat_positions, mix

__all__ = ["fold", "interpolate", "pad", "unfold", "upsample"]

Pairs = tuple[tuple[int, int], ...]


@remembered
def _framing(shape: Sizes, pairs: Pairs) -> tuple[Sizes, Any, Any, Pairs]:
    """The padded shape, the part of the input that is kept, its place, and the way back."""
    batch, size, kept, placed = shape[: len(shape) - len(pairs)], [], [], []
    for n, (before, after) in zip(shape[len(batch) :], pairs, strict=True):
        size.append(before + n + after)
        start, stop = max(-before, 0), max(n + min(after, 0), -before, 0)
        kept.append(slice(start, stop))
        placed.append(slice(start + before, stop + before))
    return (*batch, *size), (..., *kept), (..., *placed), tuple((-a, -b) for a, b in pairs)


def _framed(x: np.ndarray, pairs: Pairs, value: float) -> tuple[np.ndarray, Pairs]:
    shape, kept, placed, undo = _framing(x.shape, pairs)
    out, part = tape.empty(shape, x.dtype), x[kept]
    if part.size < out.size:
        tape.assign(out, value)
    tape.assign(out[placed], part)
    return out, undo


_frame: Callable[..., Any] = op(
    _framed, lambda g, undo: _frame(g, undo, 0), name="constant_pad", native=True, extras=("undo",)
)


@remembered
def _extension(size: Sizes, pairs: Pairs, mode: str) -> Mixing:
    axes = []
    for n, (before, after) in zip(size, pairs, strict=True):
        place = np.arange(-before, n + after)[:, None]
        first, kept = max(-before, 0), n + min(before, 0) + min(after, 0)
        table, most = {
            "reflect": (n - 1 - abs(n - 1 - abs(place)), n - 1),
            "replicate": (place.clip(0, n - 1), math.inf if n else 0),
            "circular": (first + (place - first) % max(kept, 1), kept),
        }[mode]
        if max(before, after) > most:
            raise RuntimeError(
                f"{mode} padding of a dimension of size {n} can be {most} at most, "
                f"not {(before, after)}"
            )
        axes.append((table, 1))
    return Mixing.separable(size, axes)


def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Pad by (before, after) for the last dimension, then the one before it, and so on.

    `mode` is "constant", "reflect", "replicate" or "circular". Negative sizes crop.
    """
    shape, amounts = require_tensor(input)._array.shape, list(map(operator.index, pad))
    if len(amounts) % 2 or len(amounts) > 2 * len(shape):
        raise RuntimeError(f"pad needs two sizes per padded dimension of {shape}, not {amounts}")
    pairs = tuple(zip(amounts[-2::-2], amounts[::-2], strict=True))
    size = shape[len(shape) - len(pairs) :]
    if any(n + min(a, 0) + min(b, 0) < 0 for n, (a, b) in zip(size, pairs, strict=True)):
        raise RuntimeError(f"the padding {amounts} crops more than there is of shape {shape}")
    if mode == "constant":
        return _frame(input, pairs, 0 if value is None else value)
    if mode not in ("reflect", "replicate", "circular") or not pairs:
        raise NotImplementedError(f"there is no padding mode {mode!r} for the sizes {amounts}")
    if value:
        raise RuntimeError(f"a value applies to mode='constant' only, not to {mode!r}")
    return mix(input, _extension(size, pairs, mode))


def _samples(size: int, out: int, scale: float, mode: str, corners: bool, kind: Any) -> Any:
    """One axis's table and weights. Rounding decides between neighbours, so it is PyTorch's."""
    if (out == size and "linear" in mode) or (out in (size, 2 * size) and mode == "nearest"):
        return np.arange(out)[:, None] * size // out, 1  # whatever the scale was
    real = np.float32 if mode.startswith("nearest") else kind.type
    index, step = np.arange(out, dtype=real)[:, None], real(1 / scale if scale else size / out)
    if mode.startswith("nearest"):
        place = (index + (0.5 if mode == "nearest-exact" else 0)) * step
        return np.minimum(place.astype(int), size - 1), 1
    place = index * real((size - 1) / max(out - 1, 1)) if corners else (index + 0.5) * step - 0.5
    if mode == "bicubic":
        table = np.floor(place) + np.arange(-1, 3)
        d = abs(table - place)  # Keys's kernel, with a = −0.75
        weights = np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (d - 1) * (d - 2) ** 2)
    else:
        table = np.floor(place := place.clip(0)) + np.arange(2)
        weights = 1 - abs(table - place)
    return table.astype(int).clip(0, size - 1), weights


_RANKS = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}


@remembered
def _resizing(size: Sizes, out: Any, factor: Any, mode: str, *options: Any) -> Mixing:
    (corners, recompute, kind), rank = options, len(size)
    if mode not in ("nearest", "nearest-exact", "area") and _RANKS.get(mode) != rank:
        raise NotImplementedError(f"there is no mode {mode!r} for {rank} spatial dimension(s)")
    if corners is not None and mode not in _RANKS:
        raise ValueError(f"align_corners applies to the modes {list(_RANKS)}, not to {mode!r}")
    if (out is None) == (factor is None) or (recompute and factor is None):
        raise ValueError(f"give either a size or a scale_factor, not {out} and {factor}")
    given = out if factor is None else factor
    values = given if isinstance(given, tuple) else (given,) * rank
    if len(values) != rank:
        raise ValueError(f"{given} does not give one value for each of the dimensions {size}")
    if factor is not None:
        out = [math.floor(n * scale) for n, scale in zip(size, values, strict=True)]
    out = per_axis(out, rank, "the output size", 1)
    if 0 in size:
        raise RuntimeError(f"cannot resize an empty input of size {size}")
    if mode == "area":
        return adaptive_means(size, out)
    axes = zip(size, out, (0,) * rank if factor is None or recompute else values, strict=True)
    return Mixing.separable(size, [_samples(*axis, mode, corners, kind) for axis in axes])


@checks_flags
def interpolate(
    input: Tensor,
    size: Size | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize the dimensions after (N, C), to `size` or by `scale_factor`.

    `mode` is "nearest", "nearest-exact", "linear", "bilinear", "trilinear", "bicubic" or "area".
    """
    shape = require_tensor(input)._array.shape
    if antialias:
        raise NotImplementedError("antialias=True is not supported: shrink with mode='area'")
    if not 3 <= len(shape) <= 5:
        raise NotImplementedError(f"interpolate needs (N, C) and 1 to 3 more sizes, not {shape}")
    kind = None if mode.startswith("nearest") else kernel_dtype(f"mode={mode!r}", input)
    options = (align_corners, recompute_scale_factor, kind)
    return mix(input, _resizing(shape[2:], size, scale_factor, mode, *options))


upsample = interpolate  # the name in many published scripts


@remembered
def _patches(size: Any, kernel: Any, dilation: Any, padding: Any, stride: Any) -> Mixing:
    size = per_axis(size, 2, "output_size", 1)
    kernel, stride = per_axis(kernel, 2, "kernel_size", 1), per_axis(stride, 2, "stride", 1)
    padding, dilation = per_axis(padding, 2, "padding", 0), per_axis(dilation, 2, "dilation", 1)
    positions = flat_positions(size, list(map(sliding, size, kernel, stride, padding, dilation))).T
    return Mixing.of(size, positions.shape, positions.reshape(-1, 1))


def unfold(
    input: Tensor, kernel_size: Size, dilation: Size = 1, padding: Size = 0, stride: Size = 1
) -> Tensor:
    """Each window of (N, C, H, W) as a column of (N, C · window size, windows)."""
    size = spatial_shape(input, 2, "unfold")
    return mix(input, _patches(size, kernel_size, dilation, padding, stride)).flatten(-3, -2)


def fold(
    input: Tensor,
    output_size: Size,
    kernel_size: Size,
    dilation: Size = 1,
    padding: Size = 0,
    stride: Size = 1,
) -> Tensor:
    """Add the columns that `unfold` makes back into images."""
    patches = _patches(output_size, kernel_size, dilation, padding, stride)
    (area, count), shape = patches.out, require_tensor(input)._array.shape
    if spatial_shape(input, 1, "fold") != (count,) or shape[-2] % area:
        raise RuntimeError(f"fold needs an input of shape (N, C · {area}, {count}), not {shape}")
    return mix(input.reshape(*shape[:-2], shape[-2] // area, area, count), patches.transposed())
