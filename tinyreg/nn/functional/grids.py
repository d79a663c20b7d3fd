"""Warping images by a grid of positions, on which −1 and 1 are the edges."""

from collections.abc import Sequence

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.ops import public as ops

__all__ = ["affine_grid", "grid_sample"]

_CORNERS = np.array([[0, 1, 0, 1], [0, 0, 1, 1]]).reshape(2, 1, 4, 1)  # steps in x, then in y


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The positions (N, H, W, 2) to which matrices (N, 2, 3) send the pixels of (N, C, H, W)."""
    if len(size) != 4 or theta.shape != (size[0], 2, 3):
        raise ValueError(f"theta must be (N, 2, 3) for (N, C, H, W), not {theta.shape} for {size}")
    if not theta.dtype.is_floating_point:
        raise ValueError(f"theta must be floating-point, not {theta.dtype}: call .float()")
    y, x = ((2 * np.arange(n) + 1 - n) / (max(n - 1, 1) if align_corners else n) for n in size[2:])
    pixels = np.ones((len(y), len(x), 3), theta._array.dtype)
    pixels[..., 0], pixels[..., 1] = x, y[:, None]
    return (wrap(pixels.reshape(-1, 3)) @ theta.mT).reshape(size[0], *size[2:], 2)


def _places(grid: Tensor, sizes: Tensor, padding_mode: str, align_corners: bool | None) -> Tensor:
    """The grid in pixels, as (x or y, N, 1, positions)."""
    share, last = (grid.flatten(1, 2).permute(2, 0, 1)[:, :, None].clone() + 1) / 2, sizes - 1
    if padding_mode == "reflection":
        share = 1 - (share % 2 - 1).abs()
    place = share * last if align_corners else share * sizes - 0.5
    if padding_mode == "zeros":
        return place
    return ops.where(place >= last, last, place.relu())  # on the border itself the slope is 0


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Images (N, C, H, W) read at the (x, y) positions in `grid`, of shape (N, H', W', 2)."""
    if mode not in ("bilinear", "nearest"):
        raise ValueError(f"mode must be 'bilinear' or 'nearest', not {mode!r}")
    if padding_mode not in (known := ("zeros", "border", "reflection")):
        raise ValueError(f"padding_mode must be one of {known}, not {padding_mode!r}")
    if input.ndim != 4 or grid.ndim != 4 or grid.shape[::3] != (len(input), 2):
        raise RuntimeError(
            f"expected (N, C, H, W) and (N, H', W', 2), not {input.shape} and {grid.shape}"
        )
    (count, channels, height, width), kind = input.shape, grid._array.dtype
    sizes = wrap(np.array([width, height], kind).reshape(2, 1, 1, 1))
    place = _places(grid, sizes, padding_mode, align_corners)
    if mode == "nearest":
        taps, shares = place.detach().round(), 1 + 0 * place
    else:
        steps, low = _CORNERS.astype(kind), place.detach().floor()
        taps, shares = low + wrap(steps), (place - low) * wrap(2 * steps - 1) + wrap(1 - steps)
    inside = (taps >= 0) & (taps < sizes)
    (column, row), (across, down) = ops.where(inside, taps, 0.0).long(), shares * inside
    pixels = (row * width + column).flatten(1)[:, None].expand(-1, channels, -1)
    values = input.flatten(2).gather(2, pixels).reshape(count, channels, *row.shape[1:])
    return (values * (across * down)[:, None]).sum(2).unflatten(2, grid.shape[1:3])
