"""Data sets with a folder for each class."""

import os
from collections.abc import Callable
from typing import Any

from tinyreg.utils._optional import optional
from tinyreg.vision.datasets.vision import Change, LabelledImages

IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")


def has_file_allowed_extension(filename: str, extensions: Any) -> bool:
    """Whether a name ends in one of the lower-case extensions, whatever its own case."""
    return filename.lower().endswith(extensions if type(extensions) is str else tuple(extensions))


def is_image_file(filename: str) -> bool:
    """Whether a name ends in one of `IMG_EXTENSIONS`."""
    return has_file_allowed_extension(filename, IMG_EXTENSIONS)


def default_loader(path: Any) -> Any:
    """Read a file as an RGB Pillow image."""
    with optional("PIL.Image").open(path) as image:
        return image.convert("RGB")


pil_loader = default_loader


def find_classes(directory: Any) -> tuple[list[str], dict[str, int]]:
    """The sorted names of the folders in a directory, and the label of each."""
    if not (classes := sorted(entry.name for entry in os.scandir(directory) if entry.is_dir())):
        raise FileNotFoundError(f"{directory} has no class folder: put each class in a folder")
    return classes, {name: label for label, name in enumerate(classes)}


def make_dataset(
    directory: Any,
    class_to_idx: dict[str, int] | None = None,
    extensions: Any = None,
    is_valid_file: Callable[[str], bool] | None = None,
    allow_empty: bool = False,
) -> list[tuple[str, int]]:
    """(path, label) for the files at any depth in each class's folder, in sorted order."""
    if (extensions is None) == (is_valid_file is None):
        raise ValueError("give either extensions or is_valid_file")
    is_wanted = is_valid_file or (lambda path: has_file_allowed_extension(path, extensions))
    directory, samples = os.path.expanduser(directory), []
    for name, label in sorted((class_to_idx or find_classes(directory)[1]).items()):
        folders = sorted(os.walk(os.path.join(directory, name), followlinks=True))
        paths = [os.path.join(folder, x) for folder, _, files in folders for x in sorted(files)]
        found = [(path, label) for path in paths if is_wanted(path)]
        if not found and not allow_empty:
            endings = f" that ends in {extensions}" if extensions else ""
            raise FileNotFoundError(f"the class {name} in {directory} has no valid file{endings}")
        samples += found
    return samples


class DatasetFolder(LabelledImages):
    """The files in `root/<class>/`, each read by `loader`. `samples` lists (path, label)."""

    def __init__(
        self,
        root: Any,
        loader: Callable[[str], Any],
        extensions: Any = None,
        transform: Change = None,
        target_transform: Change = None,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.loader, self.extensions = loader, extensions
        self.classes, self.class_to_idx = self.find_classes(self.root)
        self.samples = self.make_dataset(
            self.root,
            class_to_idx=self.class_to_idx,
            extensions=extensions,
            is_valid_file=is_valid_file,
            allow_empty=allow_empty,
        )
        self.targets = [sample[1] for sample in self.samples]

    # A subclass may override these two.
    find_classes = staticmethod(find_classes)
    make_dataset = staticmethod(make_dataset)

    def __len__(self) -> int:
        return len(self.samples)

    def _image_at(self, index: Any) -> Any:
        return self.loader(self.samples[index][0])

    def _target_at(self, index: Any) -> Any:
        return self.samples[index][1]


class ImageFolder(DatasetFolder):
    """The images in `root/<class>/`, as RGB."""

    def __init__(
        self,
        root: Any,
        transform: Change = None,
        target_transform: Change = None,
        loader: Callable[[str], Any] = default_loader,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        extensions = None if is_valid_file else IMG_EXTENSIONS
        super().__init__(
            root, loader, extensions, transform, target_transform, is_valid_file, allow_empty
        )
        self.imgs = self.samples
