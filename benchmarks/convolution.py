"""One training step of small convolutional networks, in a plain loop with Adam."""

from itertools import pairwise

import classifiers
import numpy as np

CLASSES = 10


def stack(*channels, rank=2, kernel=3, stride=1, pool="MaxPool", norm=False):
    """Convolution, perhaps batch norm, ReLU and perhaps pooling for each pair of channel counts."""

    def build(nn):
        for a, b in pairwise(channels):
            yield getattr(nn, f"Conv{rank}d")(a, b, kernel, stride, kernel // 2)
            if norm:
                yield getattr(nn, f"BatchNorm{rank}d")(b)
            yield nn.ReLU()
            if pool:
                yield getattr(nn, f"{pool}{rank}d")(2)

    return build


def separable(nn):
    yield from (nn.Conv2d(3, 32, 3, 2, 1), nn.ReLU())
    yield from (nn.Conv2d(32, 32, 3, padding=1, groups=32), nn.ReLU())
    yield from (nn.Conv2d(32, 64, 1), nn.ReLU(), nn.AdaptiveAvgPool2d(1))


def down_and_up(nn):
    yield from stack(1, 16, 32, stride=2, pool=None)(nn)
    yield from (nn.ConvTranspose2d(32, 16, 4, 2, 1), nn.ReLU(), nn.ConvTranspose2d(16, 1, 4, 2, 1))


def denoiser(nn):
    yield from stack(1, 16, 16, pool=None)(nn)
    yield nn.Conv2d(16, 1, 3, padding=1)


WORKLOADS = {  # the layers before a linear one, and the shape of a batch
    "16-32, 8×8, batch 32": (stack(1, 16, 32), (32, 1, 8, 8)),
    "16-32, 28×28, batch 64": (stack(1, 16, 32), (64, 1, 28, 28)),
    "16-32 with batch norm, 8×8, batch 32": (stack(1, 16, 32, norm=True), (32, 1, 8, 8)),
    "16-32 with batch norm, 28×28, batch 64": (stack(1, 16, 32, norm=True), (64, 1, 28, 28)),
    "4-8, 12×12, batch 16": (stack(1, 4, 8), (16, 1, 12, 12)),
    "6-16, 5×5 kernels, average pooling, 28×28, batch 32": (
        stack(1, 6, 16, kernel=5, pool="AvgPool"),
        (32, 1, 28, 28),
    ),
    "32-64, 16×16, batch 32": (stack(3, 32, 64), (32, 3, 16, 16)),
    "32-64-128, 32×32, batch 32": (stack(3, 32, 64, 128), (32, 3, 32, 32)),
    "24-48, stride 2, 28×28, batch 64": (stack(1, 24, 48, stride=2, pool=None), (64, 1, 28, 28)),
    "1-d 16-32, length 40, batch 100": (stack(1, 16, 32, rank=1, kernel=5), (100, 1, 40)),
    "1-d 32-64, length 128, batch 32": (stack(9, 32, 64, rank=1, kernel=7), (32, 9, 128)),
    "depthwise 32-64, 32×32, batch 32": (separable, (32, 3, 32, 32)),
    "16-16-1, 28×28, batch 32": (denoiser, (32, 1, 28, 28)),
    "transposed 16-32-16, 28×28, batch 64": (down_and_up, (64, 1, 28, 28)),
}


def classifier(T, workload, random):
    build, shape = workload
    x = T.from_numpy(random.standard_normal(shape, np.float32))
    body = T.nn.Sequential(*build(T.nn), T.nn.Flatten())
    model = T.nn.Sequential(*body, T.nn.Linear(body(x).shape[1], CLASSES))
    return model, lambda: model(x)


if __name__ == "__main__":
    classifiers.main(WORKLOADS, classifier)
