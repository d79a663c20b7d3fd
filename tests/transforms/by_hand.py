"""Transforms with a draw per image, as batched PyTorch calls. The benchmarks time these too."""

import math

import torch
import torch.nn.functional as F


def uniform(x, low, high, dims=4):
    return torch.empty(len(x), *[1] * (dims - 1), dtype=x.dtype).uniform_(low, high)


def shift(x, k=1):
    """One gather from a padded batch of images or signals."""
    count, axes = len(x), x.ndim - 2
    index = [torch.arange(count).view(count, *[1] * axes), slice(None)]
    for axis, size in enumerate(x.shape[2:]):
        places = torch.randint(2 * k + 1, (count, 1)) + torch.arange(size)
        index.append(places.view(count, *[size if a == axis else 1 for a in range(axes)]))
    return F.pad(x, (k, k) * axes)[tuple(index)].movedim(-1, 1)


def sometimes(x, changed):
    return torch.where(uniform(x, 0, 1) < 0.5, changed, x)


def sample(x, theta, mode, moves=None):
    grid = F.affine_grid(theta.view(-1, 2, 3), x.shape, align_corners=False)
    return F.grid_sample(x, grid if moves is None else grid + moves, mode, align_corners=False)


def affine(x, mode, spread=0.1):
    turn, zoom, right, down = torch.rand(4, len(x)) * 2 - 1
    angle, scale = turn * math.radians(10), 1 + spread * zoom
    cos, sin = angle.cos() / scale, angle.sin() / scale
    theta = torch.stack([cos, sin, 2 * spread * right, -sin, cos, 2 * spread * down], 1)
    return sample(x, theta, mode)


def resized_crop(x):
    """Without antialiasing, which enlarging does not need."""
    area, ratio, right, down = torch.rand(4, len(x))
    side, stretch = (0.08 + 0.92 * area).sqrt(), (0.29 * ratio - 0.145).exp()
    width, height, zero = (side * stretch).clamp(max=1), (side / stretch).clamp(max=1), 0 * area
    right, down = (2 * right - 1) * (1 - width), (2 * down - 1) * (1 - height)
    return sample(x, torch.stack([width, zero, right, zero, height, down], 1), "bilinear")


def blur(x, sigmas, size):
    """Each image with its own sigma, one axis after the other."""
    places = torch.arange(size, dtype=x.dtype) - size // 2
    bells = (-0.5 * (places / sigmas) ** 2).softmax(1).repeat_interleave(x.shape[1], 0)
    planes = F.pad(x.flatten(0, 1)[None], [size // 2] * 4, "replicate")
    planes = F.conv2d(planes, bells[:, None, None], groups=len(bells))
    return F.conv2d(planes, bells[:, None, :, None], groups=len(bells)).view(x.shape)


def elastic(x, alpha, sigma):
    noise = torch.rand(len(x), 2, *x.shape[2:], dtype=x.dtype) * 2 - 1
    noise = blur(noise, x.new_full((len(x), 1), sigma), 8 * sigma + 1).permute(0, 2, 3, 1)
    still = torch.eye(2, 3, dtype=x.dtype).repeat(len(x), 1, 1)
    return sample(x, still, "bilinear", noise * (alpha / x.new_tensor(x.shape[:1:-1])))


def erase(x, p=0.5):
    area, ratio = uniform(x, 0.02, 0.33), uniform(x, -1.2, 1.2).exp()
    inside = uniform(x, 0, 1) < p
    for share, size, view in ((area * ratio, x.shape[2], (-1, 1)), (area / ratio, x.shape[3], -1)):
        length = share.sqrt().clamp(max=1) * size
        places = torch.arange(size).view(view) - uniform(x, 0, 1) * (size - length)
        inside = inside & (places >= 0) & (places < length)
    return x.masked_fill(inside, 0)


def gray(x):
    return 0.299 * x[:, :1] + 0.587 * x[:, 1:2] + 0.114 * x[:, 2:]


def jitter(x):
    """Brightness, contrast and saturation, in a fixed order."""
    x = (x * uniform(x, 0.6, 1.4)).clamp(0, 1)
    x = gray(x).mean((2, 3), True).lerp(x, uniform(x, 0.6, 1.4)).clamp(0, 1)
    return gray(x).lerp(x, uniform(x, 0.6, 1.4)).clamp(0, 1)
