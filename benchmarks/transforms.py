"""Each transform through each interface, over the same by hand in PyTorch or Pillow.

"batch" is `transform.batch` on floats, and "Pillow" a call on one image. The others are whole runs
with `Augment`, as in interfaces.py.
"""

import functools
import sys
from pathlib import Path

import by_hand
import interfaces
import numpy as np
import ratios
import torch
import torch.nn.functional as F
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

import tinyreg
from tinyreg import regularizers as reg
from tinyreg import transforms as tr

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.transforms import by_hand as hand

BATCHES = {"small": (10, 3, 11, 11), "large": (48, 3, 90, 90)}
PICTURES = {"small": 30, "large": 400}
MEAN, STD = (0.4, 0.5, 0.6), (0.2, 0.3, 0.25)


def draw(low, high):
    """From PyTorch's generator, as torchvision's draws are."""
    return torch.empty(1).uniform_(low, high).item()


def crop(image, k):
    left, top = torch.randint(-k, k + 1, (2,)).tolist()
    return image.crop((left, top, left + image.width, top + image.height))


def mirror(way):
    return lambda image: image.transpose(way) if torch.rand(1) < 0.5 else image


def turn(image, mode):
    moves = draw(-0.1, 0.1) * image.width, draw(-0.1, 0.1) * image.height
    return image.rotate(draw(-10, 10), mode, translate=moves)


def resized_crop(image):
    side, stretch = draw(0.08, 1) ** 0.5 * image.width, draw(3 / 4, 4 / 3) ** 0.5
    width, height = min(side * stretch, image.width), min(side / stretch, image.height)
    left, top = draw(0, image.width - width), draw(0, image.height - height)
    return image.resize(image.size, Image.BILINEAR, (left, top, left + width, top + height))


def jitter(image):
    for kind in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        image = kind(image).enhance(draw(0.6, 1.4))
    return image


def to_tensor(image):
    return torch.from_numpy(np.array(image)).permute(2, 0, 1).contiguous().float().div_(255)


def cases(side):
    """By name: the transform, its batched form in PyTorch, and its form for a Pillow image."""
    less, moments = side * 3 // 4, torch.tensor([MEAN, STD])[..., None, None]
    middle = slice((side - less) // 2, (side + less) // 2)
    return {
        "shift": (tr.RandomShift(1), hand.shift, lambda image: crop(image, 1)),
        "padded crop": (tr.RandomCrop(side, 4), lambda x: hand.shift(x, 4), lambda i: crop(i, 4)),
        "centre crop": (
            tr.CenterCrop(less),
            lambda x: x[..., middle, middle].contiguous(),
            lambda image: image.crop((middle.start,) * 2 + (middle.stop,) * 2),
        ),
        "pad": (tr.Pad(2), lambda x: F.pad(x, [2] * 4), lambda image: ImageOps.expand(image, 2)),
        "mirror": (
            tr.RandomHorizontalFlip(),
            lambda x: hand.sometimes(x, x.flip(3)),
            mirror(Image.FLIP_LEFT_RIGHT),
        ),
        "upend": (
            tr.RandomVerticalFlip(),
            lambda x: hand.sometimes(x, x.flip(2)),
            mirror(Image.FLIP_TOP_BOTTOM),
        ),
        "rotation": (
            tr.RandomRotation(10),
            lambda x: hand.affine(x, "nearest", 0),
            lambda image: image.rotate(draw(-10, 10)),
        ),
        **{
            f"{mode} affine": (
                tr.RandomAffine(10, (0.1, 0.1), (0.9, 1.1), None, mode, subpixel=True),
                functools.partial(hand.affine, mode=mode),
                functools.partial(turn, mode=getattr(Image, mode.upper())),
            )
            for mode in ("bilinear", "bicubic")
        },
        "elastic": (tr.ElasticTransform(8, 2), lambda x: hand.elastic(x, 8, 2), None),
        "resize": (
            tr.Resize((less, less)),
            lambda x: F.interpolate(x, less, mode="bilinear", antialias=True),
            lambda image: image.resize((less, less), Image.BILINEAR),
        ),
        "resized crop": (tr.RandomResizedCrop(side), hand.resized_crop, resized_crop),
        "blur": (
            tr.GaussianBlur(5),
            lambda x: hand.blur(x, hand.uniform(x, 0.1, 2, dims=2), 5),
            lambda image: image.filter(ImageFilter.GaussianBlur(draw(0.1, 2))),
        ),
        "erasing": (tr.RandomErasing(), hand.erase, None),
        "jitter": (tr.ColorJitter(0.4, 0.4, 0.4), hand.jitter, jitter),
        "grayscale": (tr.Grayscale(), hand.gray, lambda image: image.convert("L")),
        "normalize": (tr.Normalize(MEAN, STD), lambda x: x.sub(moments[0]).div_(moments[1]), None),
        "to tensor": (tr.ToTensor(), None, to_tensor),
        "random apply": (
            tr.RandomApply([tr.RandomShift(1)]),
            lambda x: hand.sometimes(x, hand.shift(x)),
            lambda image: crop(image, 1) if torch.rand(1) < 0.5 else image,
        ),
    }


def contestants(name, size):
    found, random = {}, np.random.default_rng(0)
    transform, batched, _ = cases(BATCHES[size][-1])[name]
    if batched:
        x = random.random(BATCHES[size], np.float32)
        ours, theirs = tinyreg.from_numpy(x), torch.from_numpy(x)
        found["batch"] = functools.partial(transform.batch, ours), lambda: batched(theirs)
    transform, _, single = cases(side := PICTURES[size])[name]
    if single:
        image = Image.fromarray(random.integers(256, size=(side, side, 3), dtype=np.uint8))
        found["Pillow"] = functools.partial(transform, image), lambda: single(image)
    transform, in_loop, _ = cases(side := interfaces.SIZES[size][0])[name]
    shape = (interfaces.CHANNELS, side, side)
    if name not in ("normalize", "to tensor") and transform(tinyreg.ones(shape)).shape == shape:
        step = by_hand.on_inputs(lambda loop, x: in_loop(x.view(-1, *shape)).flatten(1))
        found |= interfaces.contestants(reg.Augment(transform, shape), step, size)
        del found["plain"]  # the steps by hand here are for PyTorch alone
    return found


if __name__ == "__main__":
    ratios.report(cases(8), contestants, ratios.parser().parse_args())
