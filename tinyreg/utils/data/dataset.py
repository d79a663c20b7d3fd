"""Collections of examples."""

from __future__ import annotations

import itertools
import math
import operator
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.ops.random.streams import Generator
from tinyreg.ops.random.tensors import randperm

Example = TypeVar("Example", covariant=True)


class Dataset(Generic[Example]):
    """Examples by index. A subclass defines `__getitem__` and `__len__`."""

    def __getitem__(self, index: Any) -> Example:
        raise NotImplementedError(f"{type(self).__name__} has no __getitem__ method")

    def __add__(self, other: Any) -> Dataset[Example]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[Example]):
    """A stream of examples. A subclass defines `__iter__`."""

    def __iter__(self) -> Iterator[Example]:
        raise NotImplementedError(f"{type(self).__name__} has no __iter__ method")

    def __add__(self, other: Any) -> Dataset[Example]:
        return ChainDataset([self, other])


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Example i is row i of each tensor."""

    def __init__(self, *tensors: Tensor) -> None:
        if not tensors or not all(isinstance(tensor, Tensor) for tensor in tensors):
            kinds = [type(tensor).__name__ for tensor in tensors]
            raise TypeError(f"expected tensors, not {kinds}: convert them with tinyreg.tensor()")
        if len(set(lengths := [len(tensor) for tensor in tensors])) > 1:
            raise AssertionError(f"Size mismatch between tensors: they have {lengths} rows")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple([tensor[index] for tensor in self.tensors])

    def __len__(self) -> int:
        return len(self.tensors[0])


class Subset(Dataset[Example]):
    """The examples of a dataset at the given indices."""

    def __init__(self, dataset: Dataset[Example], indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, index: Any) -> Example:
        if isinstance(index, list):
            return self.dataset[[self.indices[i] for i in index]]
        return self.dataset[self.indices[index]]

    def __getitems__(self, indices: list[int]) -> list[Example]:
        if type(self).__getitem__ is not Subset.__getitem__:
            return [self[index] for index in indices]
        return examples_at(self.dataset, [self.indices[index] for index in indices])

    def __len__(self) -> int:
        return len(self.indices)


class ConcatDataset(Dataset[Example]):
    """Several datasets, end to end."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets or any(isinstance(d, IterableDataset) for d in self.datasets):
            raise AssertionError("give one dataset or more; ChainDataset joins iterable ones")
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, index: Any) -> Example:
        if (index := operator.index(index)) < -len(self):
            raise ValueError(f"index {index} is out of range for {len(self)} examples")
        index += len(self) if index < 0 else 0
        part = bisect_right(self.cumulative_sizes, index)
        return self.datasets[part][index - (self.cumulative_sizes[part - 1] if part else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset(IterableDataset[Example]):
    """Several streams, one after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)

    def __iter__(self) -> Iterator[Example]:
        return itertools.chain.from_iterable(self.datasets)

    def __len__(self) -> int:
        return sum(map(len, self.datasets))


def random_split(
    dataset: Any, lengths: Sequence[float], generator: Generator | None = None
) -> list[Subset[Any]]:
    """Disjoint random subsets, of the given sizes or of fractions that add up to 1."""
    count, sizes = len(dataset), list[Any](lengths)
    if math.isclose(sum(sizes), 1) and sum(sizes) <= 1 + 1e-12:
        sizes = [math.floor(count * fraction) for fraction in sizes]
        for spare in range(count - sum(sizes)):
            sizes[spare % len(sizes)] += 1
    if sum(sizes) != count or min(sizes) < 0:
        raise ValueError(
            f"cannot split {count} examples into {list(lengths)}: "
            f"give sizes that add up to {count}, or fractions that add up to 1"
        )
    order = randperm(count, generator=generator)._array.tolist()
    bounds = itertools.pairwise([0, *itertools.accumulate(sizes)])
    return [Subset(dataset, order[start:end]) for start, end in bounds]


def examples_at(dataset: Any, indices: Any) -> list[Any]:
    """Several examples, through the dataset's own `__getitems__` if it has one."""
    if fetch := getattr(dataset, "__getitems__", None):
        return fetch(indices)
    return [dataset[index] for index in indices]


def table_of(dataset: Any) -> tuple[tuple[Tensor, ...], np.ndarray] | None:
    """The tensors behind a plain `TensorDataset` or `Subset`s of one, and each example's row."""
    if type(dataset) is TensorDataset:
        return dataset.tensors, np.arange(len(dataset), dtype=np.int64)
    if type(dataset) is Subset and (table := table_of(dataset.dataset)):
        # A pandas Series is indexed by label, so only plain sequences count.
        plain = isinstance(dataset.indices, list | tuple | range | np.ndarray | Tensor)
        if plain and (indices := as_indices(dataset.indices)) is not None:
            return table[0], table[1][indices]
    return None


def as_indices(values: Any) -> np.ndarray | None:
    """A flat array of integers, or None if `values` are something else."""
    array = values._array if isinstance(values, Tensor) else np.asarray(values)
    return array if array.ndim == 1 and array.dtype.kind == "i" else None
