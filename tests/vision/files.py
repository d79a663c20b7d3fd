"""Small files in the formats of the published data sets."""

import pickle
import struct

import numpy as np
from PIL import Image

_RANDOM = np.random.default_rng(0)
DIGITS = _RANDOM.integers(256, size=(12, 28, 28), dtype=np.uint8)
PHOTOS = _RANDOM.integers(256, size=(12, 3072), dtype=np.uint8)
LABELS = _RANDOM.integers(10, size=12, dtype=np.uint8)


def idx(array):
    return struct.pack(f">{array.ndim + 1}i", 0x800 + array.ndim, *array.shape) + array.tobytes()


def mnist_files(train="train", test="t10k"):
    return {
        f"{part}-{kind}-ubyte": idx(array[rows])
        for part, rows in ((train, slice(10)), (test, slice(10, 12)))
        for kind, array in (("images-idx3", DIGITS), ("labels-idx1", LABELS))
    }


def cifar_files(protocol=2):
    names = [*(f"data_batch_{i}" for i in range(1, 6)), "test_batch"]
    batches = {
        name: {"data": PHOTOS[2 * i : 2 * i + 2], "labels": LABELS[2 * i : 2 * i + 2].tolist()}
        for i, name in enumerate(names)
    }
    batches["batches.meta"] = {"label_names": list("abcdefghij")}
    return {f"cifar-10-batches-py/{k}": pickle.dumps(v, protocol) for k, v in batches.items()}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def write_pets(folder):
    """Three images of different sizes and modes, and a file that is no image."""
    write(folder, {"cat/notes.txt": b"", "cat/old/notes.txt": b"", "ant/notes.txt": b""})
    for i, name in enumerate(("cat/old/1.png", "cat/2.BMP", "ant/3.png")):
        image = Image.fromarray(PHOTOS[i].reshape(32, 32, 3)[: 20 + i])
        image.convert("L" if i else "RGB").save(folder / name)
