"""Seconds per epoch of classic torchvision scripts, in PyTorch and under `python -m tinyreg`.

The files are synthetic, in the formats of MNIST and CIFAR-10. PyTorch is tried with each number of
threads and workers, and its best time counts. `--peer` is a Python that has torchvision.
"""

import argparse
import itertools
import pickle
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

ROWS = {"perceptron": 60_000, "cnn": 3_200, "cifar": 10_000}


def write_files(root, rows):
    """Strokes on black for MNIST, of which a fifth of the pixels are lit, and noise for CIFAR."""
    random = np.random.default_rng(0)
    labels = random.integers(10, size=rows, dtype=np.uint8)
    shapes = (random.random((10, 7, 7)) < 0.2).repeat(4, 1).repeat(4, 2)
    wrong = random.random(rows) < 0.1  # so that the loss does not fall to zero
    shown = np.where(wrong, random.integers(10, size=rows), labels)
    pixels = shapes[shown] * random.integers(256, size=(rows, 28, 28), dtype=np.uint8)
    (raw := root / "MNIST" / "raw").mkdir(parents=True)
    header = struct.pack(">4i", 2051, rows, 28, 28)
    for part in ("train", "t10k"):
        (raw / f"{part}-images-idx3-ubyte").write_bytes(header + pixels.tobytes())
        (raw / f"{part}-labels-idx1-ubyte").write_bytes(
            struct.pack(">2i", 2049, rows) + labels.tobytes()
        )
    (folder := root / "cifar-10-batches-py").mkdir()
    photos = random.integers(256, size=(min(rows, ROWS["cifar"]), 3072), dtype=np.uint8)
    batch = {"data": photos, "labels": labels[: len(photos)].tolist()}
    (folder / "batch").write_bytes(pickle.dumps(batch))
    (folder / "meta").write_bytes(pickle.dumps({"label_names": list("0123456789")}))


def train(script, root, threads, workers, epochs):
    """The script itself, which knows only PyTorch. It prints its fastest epoch."""
    import torch
    import torch.nn.functional as F
    from torch import nn, optim
    from torchvision import datasets, transforms

    class Perceptron(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc1, self.fc2 = nn.Linear(784, 128), nn.Linear(128, 10)

        def forward(self, x):
            return F.log_softmax(self.fc2(F.relu(self.fc1(x.view(-1, 784)))), dim=1)

    class CNN(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv1, self.conv2 = nn.Conv2d(1, 32, 3, 1), nn.Conv2d(32, 64, 3, 1)
            self.dropout1, self.dropout2 = nn.Dropout(0.25), nn.Dropout(0.5)
            self.fc1, self.fc2 = nn.Linear(9216, 128), nn.Linear(128, 10)

        def forward(self, x):
            x = F.max_pool2d(F.relu(self.conv2(F.relu(self.conv1(x)))), 2)
            x = F.relu(self.fc1(torch.flatten(self.dropout1(x), 1)))
            return F.log_softmax(self.fc2(self.dropout2(x)), dim=1)

    class LeNet(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv1, self.conv2 = nn.Conv2d(3, 6, 5), nn.Conv2d(6, 16, 5)
            self.fc1, self.fc2, self.fc3 = (
                nn.Linear(400, 120),
                nn.Linear(120, 84),
                nn.Linear(84, 10),
            )

        def forward(self, x):
            x = F.max_pool2d(F.relu(self.conv2(F.max_pool2d(F.relu(self.conv1(x)), 2))), 2)
            x = F.relu(self.fc2(F.relu(self.fc1(torch.flatten(x, 1)))))
            return F.log_softmax(self.fc3(x), dim=1)

    class Photos(datasets.CIFAR10):
        """Without the published files' checksums."""

        train_list = test_list = [["batch", None]]
        meta = {"filename": "meta", "key": "label_names", "md5": None}

    torch.manual_seed(0)
    if threads:
        torch.set_num_threads(threads)
    if script == "cifar":
        steps = [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip()]
        steps += [transforms.ToTensor(), transforms.Normalize((0.5,) * 3, (0.25,) * 3)]
        data = Photos(root, transform=transforms.Compose(steps))
    else:
        steps = [transforms.ToTensor(), transforms.Normalize((0.1307,), (0.3081,))]
        data = datasets.MNIST(root, transform=transforms.Compose(steps))
    start_by = "fork" if workers else None  # the classes above cannot be pickled
    loader = torch.utils.data.DataLoader(
        data, batch_size=64, shuffle=True, num_workers=workers, multiprocessing_context=start_by
    )
    model = {"perceptron": Perceptron, "cnn": CNN, "cifar": LeNet}[script]()
    if script == "cnn":
        optimizer = optim.Adadelta(model.parameters(), lr=1.0)
    else:
        optimizer = optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    times = []
    for _ in range(epochs):
        start, total = time.perf_counter(), 0.0
        for images, labels in loader:
            optimizer.zero_grad()
            loss = F.nll_loss(model(images), labels)
            loss.backward()
            optimizer.step()
            total += loss.item()
        times.append(time.perf_counter() - start)
    print(min(times))


def seconds(python, *settings):
    command = [*python, __file__, "--train", *map(str, settings)]
    return float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts", nargs="*", default=list(ROWS), help=", ".join(ROWS))
    parser.add_argument("--peer", default=sys.executable)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--workers", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--train", nargs=5, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.train:
        return train(*options.train[:2], *map(int, options.train[2:]))
    for script in options.scripts:
        with tempfile.TemporaryDirectory() as root:
            write_files(Path(root), ROWS[script])
            ours = seconds([sys.executable, "-m", "tinyreg"], script, root, 0, 0, options.epochs)
            theirs, threads, workers = min(
                (seconds([options.peer], script, root, *setting, options.epochs), *setting)
                for setting in itertools.product(options.threads, options.workers)
            )
        print(
            f"{script}, {ROWS[script]} images: PyTorch {theirs:.2f} s ({threads} threads, "
            f"{workers} workers), tinyreg {ours:.3f} s, {theirs / ours:.1f}×",
            flush=True,
        )


if __name__ == "__main__":
    main()
