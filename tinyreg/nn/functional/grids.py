"""Warping images by a grid of positions, on which −1 and 1 are the edges."""

from collections.abc import Sequence

from tinyreg._tensor import Tensor
from tinyreg.ops import public as ops

__all__ = ["affine_grid", "grid_sample"]


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The positions (N, H, W, 2) to which matrices (N, 2, 3) send the pixels of (N, C, H, W)."""
    if len(size) != 4 or theta.shape != (size[0], 2, 3):
        raise ValueError(f"theta must be (N, 2, 3) for (N, C, H, W), not {theta.shape} for {size}")
    rows, columns = (
        (2 * ops.arange(n, dtype=theta.dtype) + 1 - n) / (max(n - 1, 1) if align_corners else n)
        for n in size[2:]
    )
    y, x = ops.meshgrid(rows, columns, indexing="ij")
    return ops.stack([x, y, ops.ones_like(x)], -1) @ theta.mT.unsqueeze(1)


def _neighbours(
    position: Tensor, size: int, mode: str, padding_mode: str, align_corners: bool | None
) -> list[tuple[Tensor, Tensor]]:
    """The pixels that each position reads along one axis, and their weights."""
    share = (position + 1) / 2
    if padding_mode == "reflection":
        share = 1 - (share % 2 - 1).abs()
    place = share * (size - 1) if align_corners else share * size - 0.5
    if padding_mode != "zeros":
        place = place.clamp(0, size - 1)
    low = place.detach().floor()
    taps = [(low, low + 1 - place), (low + 1, place - low)]
    if mode == "nearest":
        taps = [(place.detach().round(), 1 + 0 * place)]
    return [(i.long().clamp(0, size - 1), w * ((i >= 0) & (i < size))) for i, w in taps]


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
    _, channels, height, width = input.shape
    x, y = grid.flatten(1, 2).unsqueeze(1).unbind(-1)
    rows = _neighbours(y, height, mode, padding_mode, align_corners)
    columns = _neighbours(x, width, mode, padding_mode, align_corners)
    first, *others = (
        input.flatten(2).gather(2, (row * width + column).expand(-1, channels, -1)) * (a * b)
        for row, a in rows
        for column, b in columns
    )
    return sum(others, first).unflatten(2, grid.shape[1:3])
