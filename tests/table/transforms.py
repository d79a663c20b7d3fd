"""Transforms with their draws pinned, beside what `torch.nn.functional` makes of them."""

import math

import torch
import torch.nn.functional as F
from hypothesis import strategies as st

from tests import transforms_by_hand as hand
from tests.rows import Row
from tinyreg import transforms as tr

IMAGES = st.sampled_from([((1, 1, 3, 4),), ((2, 2, 2, 3),)])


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


def blur(x):
    bell = torch.exp(-0.5 * torch.tensor([-1, 0, 1], dtype=x.dtype) ** 2)
    kernel = (bell[:, None] * bell / bell.sum() ** 2).expand(x.shape[1], 1, 3, 3)
    return F.conv2d(F.pad(x, (1, 1, 1, 1), "reflect"), kernel, groups=x.shape[1])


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
    row("grayscale", tr.Grayscale(), hand.gray, st.just(((1, 3, 2, 2),))),
    row("shift", tr.RandomShift(1), hand.shift, random=True),
    row("elastic", tr.ElasticTransform(3, 1), lambda x: hand.elastic(x, 3, 1), random=True),
    row("erasing", tr.RandomErasing(1), lambda x: hand.erase(x, 1), random=True),
]
