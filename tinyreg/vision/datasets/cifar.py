"""CIFAR-10 and CIFAR-100. Their files are pickles, which are read without running any code."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from tinyreg.vision.datasets.utils import download_and_extract_archive
from tinyreg.vision.datasets.vision import Change, ImagesInMemory, require_files


class _Call:
    """Stands for a NumPy function that a pickle calls, and only notes what it is given."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        of_arrays = name in ("_reconstruct", "_frombuffer", "ndarray", "dtype", "scalar")
        if (of_arrays and module.partition(".")[0] == "numpy") or module == "_codecs":
            return type(name, (_Call,), {})
        raise pickle.UnpicklingError(f"it names {module}.{name}, which is not plain data")


def _plain(value: Any) -> Any:
    """The arrays, numbers and bytes that the noted calls would have made."""
    if isinstance(value, list):
        return [_plain(item) for item in value]
    match type(value).__name__:
        case "encode":
            return value.arguments[0].encode("latin1")
        case "scalar":
            return _array(value.arguments[1], value.arguments[0], (), "C").item()
        case "_frombuffer":
            return _array(*value.arguments)
        case "_reconstruct":
            _, shape, kind, by_columns, content = value.state
            return _array(content, kind, shape, "F" if by_columns else "C")
    return value


def _array(content: Any, kind: _Call, shape: Any, order: Any) -> np.ndarray:
    content = content.encode("latin1") if isinstance(content, str) else _plain(content)
    dtype = np.dtype(kind.state[1] + kind.arguments[0])
    return np.frombuffer(content, dtype).reshape(shape, order=order)


def _read(path: Path, *keys: str) -> list[Any]:
    """The values of those keys that the file's dict has."""
    with path.open("rb") as stream:
        try:
            entries = _Unpickler(stream, encoding="latin1").load()
            return [_plain(entries[key]) for key in keys if key in entries]
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise RuntimeError(f"{path} is corrupted ({error}): delete it") from error


class CIFAR10(ImagesInMemory):
    """Small colour photographs, from `root/cifar-10-batches-py`.

    `data` is an (N, 32, 32, 3) array, and `targets` a list.
    """

    base_folder = "cifar-10-batches-py"
    url = "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz"
    filename = "cifar-10-python.tar.gz"
    tgz_md5 = "c58f30108f718f92721af3b95e74349a"
    train_list = [
        ["data_batch_1", "c99cafc152244af753f735de768cd75f"],
        ["data_batch_2", "d4bba439e000b95fd0a9bffe97cbabec"],
        ["data_batch_3", "54ebc095f3ab1f0389bbae665268c751"],
        ["data_batch_4", "634d18415352ddfa80567beed471001a"],
        ["data_batch_5", "482c414d41f54cd18b22e5b47cb7c3cb"],
    ]
    test_list = [["test_batch", "40351d587109b95175f43aff81a1287e"]]
    meta = {"filename": "batches.meta", "key": "label_names"}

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
        folder = Path(self.root, self.base_folder)
        names = [name for name, _ in (self.train_list if train else self.test_list)]
        require_files(str(folder), [*names, self.meta["filename"]])
        batches, self.targets = [], []
        for name in names:
            match _read(folder / name, "data", "labels", "fine_labels"):
                case [np.ndarray() as pixels, labels, *_] if pixels.size == len(labels) * 3072:
                    batches.append(pixels.reshape(-1, 3, 32, 32))
                    self.targets.extend(labels)
                case _:
                    raise RuntimeError(f"{folder / name} does not hold labelled 32×32 images")
        self.data = np.concatenate(batches).transpose(0, 2, 3, 1)
        [self.classes] = _read(folder / self.meta["filename"], self.meta["key"])
        self.class_to_idx = {name: label for label, name in enumerate(self.classes)}

    def download(self) -> None:
        """Fetch and unpack the archive, if any of its files is missing."""
        names = [name for name, _ in self.train_list + self.test_list] + [self.meta["filename"]]
        if not all(Path(self.root, self.base_folder, name).is_file() for name in names):
            download_and_extract_archive(self.url, self.root, None, self.filename, self.tgz_md5)


class CIFAR100(CIFAR10):
    """Like `CIFAR10`, with 100 classes, from `root/cifar-100-python`."""

    base_folder = "cifar-100-python"
    url = "https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz"
    filename = "cifar-100-python.tar.gz"
    tgz_md5 = "eb9058c3a382ffc7106e4002c42a8d85"
    train_list = [["train", "16019d7e3df5f24257cddd939b257f8d"]]
    test_list = [["test", "f0ef6b0ae62326f3e7ffdfab6717acfc"]]
    meta = {"filename": "meta", "key": "fine_label_names"}
