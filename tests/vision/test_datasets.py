"""The data sets read their files, and a loader's batches equal their examples."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import tinyreg
from tests.vision import files
from tests.vision.files import DIGITS, LABELS, PHOTOS
from tinyreg import nn
from tinyreg import transforms as T
from tinyreg.utils.data import DataLoader, Dataset, Subset, default_collate, random_split
from tinyreg.vision import datasets
from tinyreg.vision.datasets.vision import ImagesInMemory


@pytest.fixture
def root(tmp_path):
    files.write(tmp_path / "MNIST/raw", files.mnist_files())
    files.write(tmp_path, files.cifar_files())
    files.write_pets(tmp_path / "pets")
    return tmp_path


@pytest.mark.parametrize("kind", [datasets.MNIST, datasets.FashionMNIST, datasets.KMNIST])
def test_mnist_and_its_relatives(tmp_path, kind):
    with pytest.raises(RuntimeError, match="Dataset not found.*download=True"):
        kind(tmp_path)
    files.write(tmp_path / kind.__name__ / "raw", files.mnist_files())
    train, test = kind(tmp_path), kind(str(tmp_path), train=False)
    assert np.array_equal(train.data, DIGITS[:10]) and train.data.dtype == tinyreg.uint8
    assert test.targets.tolist() == LABELS[10:].tolist() and test.targets.dtype == tinyreg.int64
    image, label = test[-1]
    assert np.array_equal(image, DIGITS[11]) and image.mode == "L" and type(label) is int
    assert train.class_to_idx[train.classes[9]] == 9 and "Split: Test" in repr(test)
    assert pickle.loads(pickle.dumps(test))[1] == test[1]


@pytest.mark.parametrize("damage", [lambda x: x[:-1], lambda x: x[:5], lambda x: b"\1" + x[1:]])
def test_a_damaged_idx_file_is_named(root, damage):
    path = root / "MNIST/raw/train-images-idx3-ubyte"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(RuntimeError, match="idx3-ubyte is corrupted"):
        datasets.MNIST(root)


@pytest.mark.parametrize("protocol", range(6))
def test_cifar(tmp_path, protocol):
    files.write(tmp_path, files.cifar_files(protocol))
    data = datasets.CIFAR10(tmp_path)
    assert np.array_equal(data.data, PHOTOS[:10].reshape(10, 3, 32, 32).transpose(0, 2, 3, 1))
    assert data.targets == LABELS[:10].tolist() and data.class_to_idx["c"] == 2
    assert np.array_equal(data[3][0], data.data[3]) and len(datasets.CIFAR10(tmp_path, False)) == 2


def test_cifar_100_as_python_2_pickled_it(tmp_path):
    batch = (
        b"\x80\x02}(U\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b"
        b"\x87R(K\x01K\x01M\x00\x0c\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNN"
        b"J\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89T\x00\x0c\x00\x00%btb"
        b"U\x0dcoarse_labels]K\x04aU\x0bfine_labels]K\x63au."
    ) % PHOTOS[0].tobytes()
    meta = pickle.dumps({"fine_label_names": ["apple"]})
    files.write(tmp_path / "cifar-100-python", {"train": batch, "meta": meta})
    data = datasets.CIFAR100(tmp_path)
    assert data.data.transpose(0, 3, 1, 2).tobytes() == PHOTOS[0].tobytes()
    assert data.targets == [99] and data.classes == ["apple"]


def test_cifar_runs_no_code(root):
    class Makes:
        def __reduce__(self):
            return os.mkdir, (str(root / "made"),)

    files.write(root / "cifar-10-batches-py", {"test_batch": pickle.dumps({"data": Makes()})})
    with pytest.raises(RuntimeError, match="test_batch is corrupted.*mkdir"):
        datasets.CIFAR10(root, train=False)
    assert not (root / "made").exists()


def test_image_folder(root):
    data = datasets.ImageFolder(root / "pets")
    found = [os.path.basename(path) for path, _ in data.samples]
    assert found == ["3.png", "2.BMP", "1.png"] and data.targets == [0, 1, 1]
    assert data.class_to_idx == {"ant": 0, "cat": 1} and data[0][0].mode == "RGB"
    assert list(datasets.DatasetFolder(root / "pets", os.path.getsize, ".txt"))[0] == (0, 0)
    (root / "pets/bee").mkdir()
    with pytest.raises(FileNotFoundError, match="class bee"):
        datasets.ImageFolder(root / "pets")
    assert datasets.ImageFolder(root / "pets", allow_empty=True).targets == [0, 2, 2]

    class Cats(datasets.ImageFolder):
        def find_classes(self, directory):
            return ["cat"], {"cat": 7}

    assert Cats(root / "pets").targets == [7, 7]


def test_fake_data_depends_on_the_index_alone():
    data = list(datasets.FakeData(30, (1, 4, 5), 3))
    assert data[0][0].size == (5, 4) and data[0][0] != data[1][0]
    assert {label for _, label in data} == {0, 1, 2}
    assert list(datasets.FakeData(2, (1, 4, 5), 3, random_offset=7)) == data[7:9]


class Doubled(T.ToTensor):
    def __call__(self, img):
        return 2 * super().__call__(img)


STANDARD = [T.ToTensor(), T.Normalize(0.3, 0.2)]
PIPELINES = [
    STANDARD,
    [T.PILToTensor()],
    [T.Pad(3, 9), T.RandomHorizontalFlip(1), T.Pad(2, padding_mode="reflect"), T.Compose(STANDARD)],
    [T.Resize((17, 19)), T.CenterCrop(21), *STANDARD],
    [T.RandomRotation((30, 30)), T.Grayscale(3), T.ColorJitter((0.7, 0.7)), *STANDARD],
    [*STANDARD, T.Resize((9, 9)), T.Lambda(lambda x: x.view(-1)), lambda x: x - x.mean()],
    [T.ToTensor(), T.RandomApply([T.CenterCrop(5)], 1), T.ToPILImage(), T.ToTensor()],
    [lambda image: np.asarray(image)[:9], T.ToTensor()],
    [Doubled()],
]
MAKERS = {
    "mnist": datasets.MNIST,
    "cifar": datasets.CIFAR10,
    "fake": lambda root: datasets.FakeData(4, (3, 12, 12)),
    "folder": lambda root: datasets.ImageFolder(root / "pets"),
}


def assert_loads_its_examples(data):
    examples = default_collate([data[i] for i in range(len(data))])
    for found, wanted in zip(next(iter(DataLoader(data, 99))), examples, strict=True):
        tinyreg.testing.assert_close(found, wanted, rtol=0, atol=0)
        assert found.is_contiguous()


@pytest.mark.parametrize("name", MAKERS)
@pytest.mark.parametrize("steps", PIPELINES)
def test_a_batch_equals_its_examples(root, name, steps):
    data = MAKERS[name](root)
    data.transform = T.Compose([T.CenterCrop(20)] * (name == "folder") + steps)
    assert_loads_its_examples(data)


def test_a_batch_follows_a_scripts_edits(root):
    data = datasets.MNIST(root, transform=T.ToTensor())
    data.data, data.targets = data.data[data.targets > 2], data.targets[data.targets > 2] - 3
    assert_loads_its_examples(data)
    data.data, data.targets = data.data.numpy(), data.targets.float()
    assert_loads_its_examples(data)
    data.target_transform = lambda label: tinyreg.eye(10)[label]
    assert_loads_its_examples(data)


def test_a_users_getitem_is_never_skipped(root):
    class Indexed(datasets.CIFAR10):
        def __getitem__(self, index):
            return *super().__getitem__(index), index

    class Wrapper(Dataset):
        inner = datasets.MNIST(root, transform=T.ToTensor())

        def __getattr__(self, name):
            return getattr(self.inner, name)

        def __getitem__(self, index):
            return -self.inner[index][0], 0

    assert_loads_its_examples(Indexed(root, transform=T.ToTensor()))
    assert_loads_its_examples(Subset(Wrapper(), [3, 1]))


def test_built_in_steps_see_whole_batches_and_draw_for_each_image(root, monkeypatch):
    steps = [T.RandomCrop(32, padding=4), T.RandomHorizontalFlip(), *STANDARD]
    data = datasets.CIFAR10(root, transform=T.Compose(steps))
    monkeypatch.delattr(ImagesInMemory, "_image_at")
    part, _ = random_split(Subset(data, tinyreg.full((60,), 4)), [50, 10])
    images, labels = next(iter(DataLoader(part, 50, shuffle=True)))
    assert len(np.unique(images.numpy(), axis=0)) > 30 and set(labels.tolist()) == {LABELS[4]}
    model = nn.Sequential(nn.Flatten(), nn.Linear(3072, 10))
    optimizer = tinyreg.optim.SGD(model.parameters(), lr=0.01)
    tinyreg.fit(model, part, loss=nn.CrossEntropyLoss(), optimizer=optimizer, epochs=3)
    assert (model(images).argmax(1) == labels).all()


def test_pickles_name_the_public_module(root):
    content = pickle.dumps(datasets.MNIST(root, transform=T.ToTensor()), 0)
    assert b"tinyreg.vision.datasets\nMNIST" in content and b"vision.datasets." not in content


def test_absent_data_sets_serve_in_type_tests_and_annotations():
    data = datasets.FakeData()
    assert not isinstance(data, datasets.SVHN) and not issubclass(type(data), datasets.SVHN)
    assert isinstance(data, datasets.SVHN | datasets.FakeData)
    assert isinstance(None, None | datasets.SVHN) and not isinstance(data, int | datasets.SVHN)


def test_a_path_may_start_at_home(root, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(root))
    assert len(datasets.MNIST(Path("~"))) == len(datasets.CIFAR10(Path("~"))) == 10


def test_a_subset_of_the_rows_from_nonzero(root):
    data = datasets.MNIST(root, transform=T.PILToTensor())
    [(images, labels)] = DataLoader(Subset(data, (data.targets > 2).nonzero()), 99)
    assert np.array_equal(images[:, 0], DIGITS[:10][LABELS[:10] > 2]) and labels.min() > 2
