from collections import OrderedDict, namedtuple

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import tinyreg
from tinyreg.utils import data as D

Pair = namedtuple("Pair", "x y")


def described(value):
    if hasattr(value, "requires_grad"):
        return str(value.dtype), tuple(value.shape), value.tolist(), value.requires_grad
    if isinstance(value, dict):
        return type(value), {key: described(item) for key, item in value.items()}
    return (type(value), [*map(described, value)]) if isinstance(value, list | tuple) else value


def table(T, count=11):
    x = T.from_numpy(np.arange(2.0 * count).reshape(2, count).T)  # not contiguous
    return T.utils.data.TensorDataset(x, T.arange(count))


def stream(T):
    class Stream(T.utils.data.IterableDataset):
        def __iter__(self):
            return iter(range(7))

    return Stream()


def doubled(T):
    class Doubled(T.utils.data.TensorDataset):
        def __getitem__(self, index):
            return 2 * super().__getitem__(index)[0]

    return Doubled(T.arange(5))


def records(T):
    return [
        OrderedDict(
            pair=Pair(np.full(2, i, np.float32), i / 2),
            rest=(f"n{i}", i, i > 1, np.int32(i), [T.ones(1) * i, i if i % 2 == 0 else 0.5]),
        )
        for i in range(5)
    ]


DATASETS = {
    "table": table,
    "subsets": lambda T: T.utils.data.Subset(
        T.utils.data.Subset(table(T), T.tensor([9, 7, -1, 3, 2])), range(4, 0, -1)
    ),
    "joined": lambda T: table(T, 3) + table(T, 4),
    "tracked": lambda T: T.utils.data.TensorDataset(T.ones(5, 2, requires_grad=True)),
    "subclass": doubled,
    "records": records,
    "array": lambda T: np.arange(10).reshape(5, 2),
    "tensor": lambda T: T.arange(5),
}
OPTIONS = [
    {},
    {"batch_size": 3},
    {"batch_size": 3, "drop_last": True},
    {"batch_size": 50, "drop_last": True},
    {"batch_size": None},
    {"batch_size": 2, "sampler": [3, 0, 0]},
    {"batch_sampler": [[1], [2, -1, 0]]},
    {"batch_size": 3, "collate_fn": len},
]


@pytest.mark.parametrize("make", DATASETS.values(), ids=DATASETS)
def test_batches_are_pytorchs(make):
    for options in OPTIONS:
        ours, theirs = (T.utils.data.DataLoader(make(T), **options) for T in (tinyreg, torch))
        assert (len(ours), described([*ours])) == (len(theirs), described([*theirs]))


@pytest.mark.parametrize("options", OPTIONS[:5])
def test_streams_are_pytorchs(options):
    loaders = [T.utils.data.DataLoader(stream(T) + stream(T), **options) for T in (tinyreg, torch)]
    ours, theirs = (described([batch for batch in loader]) for loader in loaders)  # noqa: C416
    assert ours == theirs


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize(
    "order",
    [
        lambda data: {},
        lambda data: {"shuffle": True, "num_workers": 2},
        lambda data: {"sampler": D.RandomSampler(data, True, 13)},
        lambda data: {"sampler": D.RandomSampler(data, False, 20)},
        lambda data: {"sampler": D.SubsetRandomSampler([5, 1, 2, 4])},
        lambda data: {"sampler": D.WeightedRandomSampler([1, 2, 0, 4], 7)},
    ],
)
def test_as_tensors_iterating_and_collating_agree(order, drop_last):
    data = D.Subset(table(tinyreg), [10, 8, 6, 4, 2, 0, 1, -2])

    def two_epochs(run, **options):
        tinyreg.manual_seed(3)
        loader = D.DataLoader(data, 3, drop_last=drop_last, **order(data), **options)
        return run(loader) + run(loader)

    def iterate(loader):
        return [row for _, rows in loader for row in rows.tolist()]

    planned = two_epochs(lambda loader: loader.as_tensors()[1]().tolist())
    assert planned == two_epochs(iterate)
    assert planned == two_epochs(iterate, collate_fn=lambda batch: D.default_collate(batch))


def test_as_tensors_never_skips_a_users_code():
    def own(base):
        return type("Own", (base,), {})

    data = table(tinyreg)
    loaders = [
        own(D.DataLoader)(data),
        D.DataLoader(doubled(tinyreg)),
        D.DataLoader(own(D.Subset)(data, [0])),
        D.DataLoader(data, sampler=own(D.RandomSampler)(data)),
        D.DataLoader(data, collate_fn=list),
        D.DataLoader(data, batch_size=None),
    ]
    assert [loader.as_tensors() for loader in loaders] == [None] * 6


def test_a_generator_alone_decides_the_shuffle():
    def epochs(global_seed):
        tinyreg.manual_seed(global_seed)
        generator = tinyreg.Generator().manual_seed(1)
        loader = D.DataLoader(range(20), 20, shuffle=True, generator=generator)
        return [next(iter(loader)).tolist() for _ in range(2)]

    first, second = epochs(0)
    assert [first, second] == epochs(1)
    assert first != second and sorted(first) == sorted(second) == [*range(20)]


def test_weighted_sampling():
    counts = np.bincount([*D.WeightedRandomSampler(tinyreg.tensor([1.0, 0, 3]), 8000)])
    assert_allclose(counts / 8000, [0.25, 0, 0.75], atol=0.02)
    assert sorted(D.WeightedRandomSampler([1, 0, 3, 9], 3, replacement=False)) == [0, 2, 3]


@pytest.mark.parametrize("lengths", [[0.7, 0.2, 0.1], [0.5, 0.5], [4, 7], [11, 0]])
def test_random_split(lengths):
    parts = D.random_split(range(11), lengths)
    assert [*map(len, parts)] == [*map(len, torch.utils.data.random_split(range(11), lengths))]
    assert sorted(example for part in parts for example in part) == [*range(11)]


def test_a_batch_is_a_copy():
    data = D.TensorDataset(tinyreg.zeros(4))
    for (batch,) in D.DataLoader(data, 4):
        batch += 1
    assert data.tensors[0].sum().item() == 0


@pytest.mark.parametrize(
    "misuse",
    [
        lambda T, D: D.TensorDataset(T.ones(2), T.ones(3)),
        lambda T, D: D.TensorDataset(np.ones(2)),
        lambda T, D: D.DataLoader([1], batch_size=0),
        lambda T, D: D.DataLoader([], shuffle=True),
        lambda T, D: D.DataLoader([1], shuffle=True, sampler=[0]),
        lambda T, D: D.DataLoader([1], 2, batch_sampler=[[0]]),
        lambda T, D: D.DataLoader(stream(T), shuffle=True),
        lambda T, D: setattr(D.DataLoader([1]), "batch_size", 2),
        lambda T, D: [*D.DataLoader(D.Subset(table(T), [11]))],
        lambda T, D: D.default_collate([T.ones(1), T.ones(2)]),
        lambda T, D: D.default_collate([np.ones(1), np.ones(2)]),
        lambda T, D: D.default_collate([[1], [1, 2]]),
        lambda T, D: D.default_collate([None]),
        lambda T, D: D.random_split(range(5), [2, 2]),
        lambda T, D: [*D.WeightedRandomSampler([1, -1], 2)],
    ],
)
def test_misuse_raises_as_in_pytorch(misuse):
    with pytest.raises(Exception) as theirs:  # noqa: B017
        misuse(torch, torch.utils.data)
    with pytest.raises(theirs.type):
        misuse(tinyreg, D)
