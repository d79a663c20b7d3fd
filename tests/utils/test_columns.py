"""A batch that is fetched at once equals one collated from single examples."""

import numpy as np
import pytest

import tinyreg
from tinyreg.utils.data import DataLoader, Dataset, Subset, default_collate
from tinyreg.utils.data.columns import batch_at

X, Y = np.arange(30, dtype=np.float32).reshape(3, 10).T, np.arange(10) % 3


class Pairs(Dataset):
    def __init__(self, x=X, y=Y):
        self.x, self.y, self.order, self.calls = x, y, np.arange(10)[::-1], 0

    def __len__(self):
        return 10

    def __getitem__(self, index):
        return self.x[index], self.y[index]


class Swapped(Pairs):
    def __getitem__(self, i):
        features = self.x[i]
        label = self.y[i]
        return label, features


class Counting(Pairs):
    def __getitem__(self, i):
        self.calls += 1
        return self.x[i], self.y[i]


class Computed(Pairs):
    x = property(lambda self: 2 * X, lambda self, value: None)


class Batched(Pairs):
    def __getitems__(self, indices):
        return [self[9 - i] for i in indices]


def with_getitem(function):
    return type("Custom", (Pairs,), {"__getitem__": function})()


AT_ONCE = [
    Pairs(),
    Pairs(tinyreg.tensor(X), tinyreg.tensor(Y)),
    Pairs(X.astype(np.float64)[:, 0], Y > 0),
    Swapped(),
    Subset(Subset(Pairs(), range(9, 1, -1)), np.array([4, -1, 0, 2, 2])),
    X,
    tinyreg.tensor(X),
]
ONE_BY_ONE = [
    Pairs(y=Y.tolist()),
    Counting(),
    Computed(),
    Batched(),
    with_getitem(lambda self, i: (self.x[self.order[i]], self.y[i])),
    with_getitem(lambda self, i: (self.x[i] + self.y[i], self.y[i])),
    with_getitem(lambda self, i: (self.x[i], self.y)),
    with_getitem(lambda self, i: (self.x[i], i)),
    with_getitem(lambda self, i: (self.x[i].T, self.y[i])),
    with_getitem(lambda self, i: self.x[i]),
]


def described(batch):
    if isinstance(batch, list):
        return [described(part) for part in batch]
    return batch.dtype, batch.is_contiguous(), batch.tolist()


@pytest.mark.parametrize(
    ("dataset", "at_once"), [(d, True) for d in AT_ONCE] + [(d, False) for d in ONE_BY_ONE]
)
def test_batches_equal_collated_examples(dataset, at_once):
    assert (batch_at(dataset, [0, 1]) is not None) == at_once
    singly = DataLoader(dataset, 4, collate_fn=lambda examples: default_collate(examples))
    assert described(list(DataLoader(dataset, 4))) == described(list(singly))


def test_a_column_may_be_replaced_within_an_epoch():
    batches = iter(DataLoader(dataset := Pairs(), 5))
    next(batches)
    dataset.y = -Y
    assert next(batches)[1].tolist() == (-Y[5:]).tolist()


def test_gradients_reach_a_column():
    x = tinyreg.ones(10, requires_grad=True)
    next(iter(DataLoader(Pairs(x), 4)))[0].sum().backward()
    assert x.grad.tolist() == [1] * 4 + [0] * 6
