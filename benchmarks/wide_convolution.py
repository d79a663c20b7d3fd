"""One training step of convolutional networks with 48 to 512 channels, as in convolution.py."""

import classifiers
from convolution import classifier, stack

WORKLOADS = {
    "48-48-96, 32×32, batch 32": (stack(3, 48, 48, 96), (32, 3, 32, 32)),
    "64-128-256, 28×28, batch 32": (stack(1, 64, 128, 256), (32, 1, 28, 28)),
    "64-64-64 without pooling, 16×16, batch 16": (
        stack(3, 64, 64, 64, pool=None),
        (16, 3, 16, 16),
    ),
    "96-192-192 with batch norm, 24×24, batch 32": (
        stack(3, 96, 192, 192, norm=True),
        (32, 3, 24, 24),
    ),
    "80-160-320, 16×16, batch 16": (stack(3, 80, 160, 320), (16, 3, 16, 16)),
    "256-512-512, 16×16, batch 16": (stack(3, 256, 512, 512), (16, 3, 16, 16)),
    "64-128-256, stride 2, 32×32, batch 32": (
        stack(3, 64, 128, 256, stride=2, pool=None),
        (32, 3, 32, 32),
    ),
    "64-128, 5×5 kernels, 20×20, batch 32": (stack(3, 64, 128, kernel=5), (32, 3, 20, 20)),
}

if __name__ == "__main__":
    classifiers.main(WORKLOADS, classifier)
