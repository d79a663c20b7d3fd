"""Transforms with their draws pinned, beside what `torch.nn.functional` makes of them."""

import math

import torch
import torch.nn.functional as F
from hypothesis import strategies as st

from tests.table.rows import Row, sized
from tests.transforms import by_hand as hand
from tinyreg import transforms as tr

IMAGES = sized("nchw")._replace(drawn=st.sampled_from([((1, 1, 3, 4),), ((2, 2, 2, 3),)]))


def row(name, transform, reference, shapes=IMAGES, **options):
    def call(T, x):
        return reference(x) if T is torch else transform.batch(x)

    return Row(f"transforms-{name}", call, shapes, **options)


def sample(x, inverse, mode):
    """`grid_sample` at a 2 × 3 map of pixel places from the centre."""
    half = torch.tensor([x.shape[3] / 2, x.shape[2] / 2, 1], dtype=x.dtype)
    theta = torch.as_tensor(inverse, dtype=x.dtype) * half / half[:2, None]
    grid = F.affine_grid(theta.expand(len(x), 2, 3), x.shape, align_corners=False)
    return F.grid_sample(x, grid, mode, align_corners=False)


def rotation(mode):
    cos, sin = math.cos(math.radians(25)), math.sin(math.radians(25))
    turn = tr.RandomRotation((25, 25), mode, fill=2)
    return row(mode, turn, lambda x: sample(x - 2, [[cos, -sin, 0], [sin, cos, 0]], mode) + 2)


def blur(x, reach=1):
    bell = torch.exp(-0.5 * torch.arange(-reach, reach + 1, dtype=x.dtype) ** 2)
    kernel = (bell[:, None] * bell / bell.sum() ** 2).expand(x.shape[1], 1, -1, -1)
    return F.conv2d(F.pad(x, [reach] * 4, "reflect"), kernel, groups=x.shape[1])


def elastic(x):
    """Moves of 1.5 pixels times blurred noise. The blur needs five pixels a side."""
    noise = torch.rand(len(x), 2, *x.shape[2:], dtype=x.dtype) * 2 - 1
    moves = blur(noise, 4).permute(0, 2, 3, 1) * 3 / x.new_tensor(x.shape[:1:-1])
    still = F.affine_grid(torch.eye(2, 3, dtype=x.dtype).expand(len(x), 2, 3), x.shape, False)
    return F.grid_sample(x, still + moves, align_corners=False)


def erased(x):
    """A box of half the side, anywhere in each square image."""
    half = x.shape[-1] // 2
    places = torch.arange(2 * half) - torch.randint(half + 1, (2, len(x), 1, 1))
    down, across = (places >= 0) & (places < half)
    return x.masked_fill(down[..., None] & across[..., None, :], 0)


ROWS = [
    *map(rotation, ("nearest", "bilinear", "bicubic")),
    row("flip", tr.RandomHorizontalFlip(1), lambda x: x.flip(3)),
    row("pad", tr.Pad(1, padding_mode="reflect"), lambda x: F.pad(x, (1, 1, 1, 1), "reflect")),
    row(
        "resize",
        tr.Resize((4, 2)),
        lambda x: F.interpolate(x, (4, 2), mode="bilinear", antialias=True),
    ),
    row("blur", tr.GaussianBlur(3, 1), blur),
    row("normalize", tr.Normalize(0.5, 2), lambda x: (x - 0.5) / 2),
    row("grayscale", tr.Grayscale(), hand.gray, sized("N322")),
    row("shift", tr.RandomShift(1), hand.shift, random=True),
    row("elastic", tr.ElasticTransform(3, 1), elastic, sized("NC55", most=2), random=True),
    row("erasing", tr.RandomErasing(1, (0.25, 0.25), (1, 1)), erased, sized("NC44"), random=True),
]
