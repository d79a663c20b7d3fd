"""MNIST, and the data sets that share its file format."""

import math
import os
import string
from pathlib import Path
from typing import Any

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import read, wrap
from tinyreg.vision.datasets.utils import download_and_extract_archive, extract_archive
from tinyreg.vision.datasets.vision import Change, ImagesInMemory, require_files

_KINDS = ("images-idx3-ubyte", "labels-idx1-ubyte")
_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def _resources(*checksums: str) -> list[tuple[str, str]]:
    names = [f"{part}-{kind}.gz" for part in ("train", "t10k") for kind in _KINDS]
    return list(zip(names, checksums, strict=True))


def _read_idx(path: Path, ndim: int) -> np.ndarray:
    """An IDX file of bytes: a magic number, the sizes as big-endian integers, then the values."""
    content, start = np.fromfile(path, np.uint8), 4 + 4 * ndim
    if len(content) >= start:
        magic, *shape = content[:start].view(">u4").tolist()
        if magic == 0x800 + ndim and math.prod(shape) == len(content) - start:
            return content[start:].reshape(shape)
    raise RuntimeError(f"{path} is corrupted: delete it, and pass download=True")


class MNIST(ImagesInMemory):
    """Handwritten digits, from `root/MNIST/raw`. `data` and `targets` are tensors."""

    mirrors = [
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        "http://yann.lecun.com/exdb/mnist/",
    ]
    resources = _resources(
        "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "d53e105ee54ea40749a09fcbcd1e9432",
        "9fb629c4189551a2d022fa330f9573f3",
        "ec29112dd5afa0611ce80d1b7f02629c",
    )
    classes = [f"{digit} - {name}" for digit, name in enumerate(_DIGITS)]

    # Older scripts use these names.
    train_data = test_data = property(lambda self: self.data)
    train_labels = test_labels = property(lambda self: self.targets)

    def __init__(
        self,
        root: Any,
        train: bool = True,
        transform: Change = None,
        target_transform: Change = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.train = train
        if download:
            self.download()
        self.data, self.targets = self._load_data()

    @property
    def raw_folder(self) -> str:
        """Where the files are. As in torchvision, a subclass has a folder of its own name."""
        return os.path.join(self.root, type(self).__name__, "raw")

    @property
    def class_to_idx(self) -> dict[str, int]:
        """The label of each class."""
        return {name: label for label, name in enumerate(self.classes)}

    def download(self) -> None:
        """Fetch the files that are missing, each from the first mirror that has it intact."""
        for name, md5 in self.resources:
            if Path(self.raw_folder, name.removesuffix(".gz")).is_file():
                continue
            failures = []
            for mirror in self.mirrors:
                try:
                    download_and_extract_archive(mirror + name, self.raw_folder, md5=md5)
                    break
                except RuntimeError as error:
                    failures.append(str(error))
            else:
                raise RuntimeError("\n".join([f"Error downloading {name}:", *failures]))

    def _file_names(self) -> list[str]:
        return [f"{'train' if self.train else 't10k'}-{kind}" for kind in _KINDS]

    def _load_data(self) -> tuple[Tensor, Tensor]:
        require_files(self.raw_folder, names := self._file_names())
        images = _read_idx(Path(self.raw_folder, names[0]), 3)
        labels = _read_idx(Path(self.raw_folder, names[1]), 1)
        if len(images) != len(labels):
            raise RuntimeError(f"{self.raw_folder} has {len(images)} images, {len(labels)} labels")
        return wrap(images), wrap(labels.astype(np.int64))

    def _target_at(self, index: Any) -> int:
        return int(self.targets[index])

    def _targets_at(self, rows: np.ndarray) -> Any:
        if self.target_transform is None and type(self.targets) is Tensor:
            labels = read(self.targets)
            if labels.ndim == 1 and labels.dtype == np.int64:
                return wrap(labels[rows])
        return super()._targets_at(rows)


class FashionMNIST(MNIST):
    """Zalando's pictures of clothes, from `root/FashionMNIST/raw`."""

    mirrors = ["http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"]
    resources = _resources(
        "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "25c81989df183df01b3e8a0aad5dffbe",
        "bef4ecab320f06d8554ea6380940ec79",
        "bb300cfdad3c16e7a12a480ee83cd310",
    )
    classes = [
        *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
        *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
    ]


class KMNIST(MNIST):
    """Cursive Japanese characters, from `root/KMNIST/raw`."""

    mirrors = ["http://codh.rois.ac.jp/kmnist/dataset/kmnist/"]
    resources = _resources(
        "bdb82020997e1d708af4cf47b453dcf7",
        "e144d726b3acfaa3e44228e80efcd344",
        "5c965bf0a639b31b8f53240b1b52f4d7",
        "7320c461ea6c1c855c0b718fb2a4b134",
    )
    classes = ["o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo"]


class EMNIST(MNIST):
    """Handwritten digits and letters, from `root/EMNIST/raw`, in one of the `splits`."""

    url = "https://biometrics.nist.gov/cs_links/EMNIST/gzip.zip"
    md5 = "58c8d27c78d21e728a6bc7b3cc06412e"
    classes_split_dict = {
        "byclass": [*string.digits, *string.ascii_uppercase, *string.ascii_lowercase],
        "bymerge": [*string.digits, *string.ascii_uppercase, *"abdefghnqrt"],
        "balanced": [*string.digits, *string.ascii_uppercase, *"abdefghnqrt"],
        "letters": ["N/A", *string.ascii_lowercase],
        "digits": [*string.digits],
        "mnist": [*string.digits],
    }
    splits = tuple(classes_split_dict)

    def __init__(self, root: Any, split: str, **kwargs: Any) -> None:
        if split not in self.splits:
            raise ValueError(f"split must be one of {self.splits}, not {split!r}")
        self.split, self.classes = split, self.classes_split_dict[split]
        super().__init__(root, **kwargs)

    def download(self) -> None:
        """Fetch the archive of all the splits, if this one's files are missing."""
        if all(Path(self.raw_folder, name).is_file() for name in self._file_names()):
            return
        download_and_extract_archive(self.url, self.raw_folder, md5=self.md5)
        for packed in Path(self.raw_folder, "gzip").glob("*.gz"):
            extract_archive(packed, self.raw_folder, remove_finished=True)

    def _file_names(self) -> list[str]:
        return [f"emnist-{self.split}-{'train' if self.train else 'test'}-{k}" for k in _KINDS]
