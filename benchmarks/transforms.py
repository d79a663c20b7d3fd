"""Transforms with a draw per example, beside the same written in batched PyTorch calls."""

import math

import harness


def shift(torch, x, k=1):
    """One gather from a padded batch."""
    count, axes = len(x), x.ndim - 2
    index = [torch.arange(count).view(count, *[1] * axes), slice(None)]
    for axis, size in enumerate(x.shape[2:]):
        places = torch.randint(2 * k + 1, (count, 1)) + torch.arange(size)
        index.append(places.view(count, *[size if a == axis else 1 for a in range(axes)]))
    return torch.nn.functional.pad(x, (k, k) * axes)[tuple(index)].movedim(-1, 1)


def affine(torch, x, mode="bicubic"):
    planes = x if x.ndim == 4 else x[:, :, None]
    turn, zoom, right, down = torch.rand(4, len(x)) * 2 - 1
    if x.ndim == 3:
        turn = down = torch.zeros(len(x))
    angle, scale = turn * math.radians(10), 1 + 0.1 * zoom
    cos, sin = angle.cos() / scale, angle.sin() / scale
    theta = torch.stack([cos, sin, 0.2 * right, -sin, cos, 0.2 * down], 1).view(-1, 2, 3)
    grid = torch.nn.functional.affine_grid(theta, planes.shape, align_corners=False)
    return torch.nn.functional.grid_sample(planes, grid, mode, align_corners=False)


def flip(torch, x):
    return torch.where(torch.rand(len(x), 1, 1, 1) < 0.5, x.flip(3), x)


def warp(transforms, degrees=10, mode="bicubic"):
    return transforms.RandomAffine(degrees, (0.1, 0.1), (0.9, 1.1), None, mode, subpixel=True)


DIGITS, SIGNALS, PHOTOS = (20, 1, 8, 8), (20, 1, 40), (64, 3, 32, 32)
WORKLOADS = {
    "shift, 20 × 1 × 8 × 8": (DIGITS, lambda t: t.RandomShift(1), shift),
    "bicubic affine, 20 × 1 × 8 × 8": (DIGITS, warp, affine),
    "shift, 20 × 1 × 40": (SIGNALS, lambda t: t.RandomShift(1), shift),
    "bicubic affine, 20 × 1 × 40": (SIGNALS, lambda t: warp(t, degrees=0), affine),
    "padded crop, 64 × 3 × 32 × 32": (
        PHOTOS,
        lambda t: t.RandomCrop(32, 4),
        lambda torch, x: shift(torch, x, 4),
    ),
    "flip, 64 × 3 × 32 × 32": (PHOTOS, lambda t: t.RandomHorizontalFlip(), flip),
    "bilinear affine, 64 × 3 × 32 × 32": (
        PHOTOS,
        lambda t: warp(t, mode="bilinear"),
        lambda torch, x: affine(torch, x, "bilinear"),
    ),
}


def measure(contestant, workload):
    shape, make, by_hand = workload
    framework = harness.framework(contestant)
    x = framework.rand(shape)
    if contestant.startswith("torch"):
        return harness.best_time(lambda: by_hand(framework, x), seconds=0.02)
    transform = make(framework.transforms)
    return harness.best_time(lambda: transform.batch(x), seconds=0.02)


if __name__ == "__main__":
    harness.main(measure, WORKLOADS, {"PyTorch": harness.TORCH})
