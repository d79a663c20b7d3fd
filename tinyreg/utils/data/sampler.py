"""Orders in which to visit a dataset. Random ones use their generator or the current stream."""

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

import numpy as np

from tinyreg._arguments import require_count
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.kernels.tensor import random
from tinyreg.ops.random.drawing import draw
from tinyreg.ops.random.streams import Generator, current
from tinyreg.ops.random.tensors import multinomial

Index = TypeVar("Index", covariant=True)

_MOST_AT_ONCE = 2**20  # longer epochs are drawn piece by piece, unless the dataset is as long


class Sampler(Generic[Index]):
    """Yields indices. A subclass defines `__iter__`, and `__len__` if it can."""

    def __init__(self, data_source: Sized | None = None) -> None:
        pass

    def __iter__(self) -> Iterator[Index]:
        raise NotImplementedError(f"{type(self).__name__} has no __iter__ method")


class _Ordered(Sampler[int]):
    def draw_order(self) -> np.ndarray:
        """One epoch's indices."""
        raise NotImplementedError

    def __iter__(self) -> Iterator[int]:
        return iter(self.draw_order().tolist())


class SequentialSampler(_Ordered):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def draw_order(self) -> np.ndarray:
        return np.arange(len(self.data_source))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(_Ordered):
    """A fresh shuffle each epoch, or independent draws with `replacement`."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        if not isinstance(replacement, bool):
            raise TypeError(f"replacement must be True or False, not {replacement!r}")
        if len(data_source) == 0:
            raise ValueError("cannot shuffle an empty dataset (num_samples=0)")
        self.data_source, self.replacement = data_source, replacement
        self._num_samples, self.generator = num_samples, generator
        require_count(self.num_samples, "num_samples")

    @property
    def num_samples(self) -> int:
        """The number of indices in an epoch."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def draw_order(self) -> np.ndarray:
        return self._draw(self.num_samples, self.generator)

    def _draw(self, wanted: int, generator: Generator | None) -> np.ndarray:
        count = len(self.data_source)
        if self.replacement and count:
            return draw(random.integers, (wanted,), np.int64, generator, 0, count)._array
        if wanted == count:
            return _shuffled(count, generator)
        rounds = [_shuffled(count, generator) for _ in range(0, wanted, count)]
        return np.concatenate(rounds)[:wanted]

    def _is_long(self) -> bool:
        return self.num_samples > max(len(self.data_source), _MOST_AT_ONCE)

    def __iter__(self) -> Iterator[int]:
        if not self._is_long():
            return super().__iter__()
        # Whole shuffles, from draws reserved now: the order is the one that `draw_order` gives.
        wanted, unit = self.num_samples, 1 if self.replacement else len(self.data_source)
        size = unit * max(1, 4096 // unit)
        source = (self.generator or current.generator).set_aside(wanted + -wanted % unit)
        pieces = (self._draw(min(size, wanted - done), source) for done in range(0, wanted, size))
        return itertools.chain.from_iterable(piece.tolist() for piece in pieces)

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(_Ordered):
    """The given indices, freshly shuffled each epoch."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def draw_order(self) -> np.ndarray:
        indices = self.indices._array if isinstance(self.indices, Tensor) else self.indices
        return np.asarray(indices)[_shuffled(len(indices), self.generator)]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(_Ordered):
    """`num_samples` indices, drawn in proportion to their weights."""

    def __init__(
        self,
        weights: Any,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        require_count(num_samples, "num_samples")
        if not isinstance(replacement, bool):
            raise ValueError(f"replacement must be True or False, not {replacement!r}")
        self.weights = wrap(np.array(weights, np.float64))
        if self.weights.ndim != 1:
            raise ValueError(f"give one weight per example, not shape {tuple(self.weights.shape)}")
        self.num_samples, self.replacement, self.generator = num_samples, replacement, generator

    def draw_order(self) -> np.ndarray:
        order = multinomial(
            self.weights, self.num_samples, self.replacement, generator=self.generator
        )
        return order._array

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[Any]]):
    """Groups another sampler's indices into lists."""

    def __init__(self, sampler: Iterable[Any], batch_size: int, drop_last: bool) -> None:
        require_count(batch_size, "batch_size")
        if not isinstance(drop_last, bool):
            raise ValueError(f"drop_last must be True or False, not {drop_last!r}")
        self.sampler: Any = sampler
        self.batch_size, self.drop_last = batch_size, drop_last

    def __iter__(self) -> Iterator[list[Any]]:
        indices = iter(self.sampler)
        while batch := list(itertools.islice(indices, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch

    def __len__(self) -> int:
        full, rest = divmod(len(self.sampler), self.batch_size)
        return full + bool(rest and not self.drop_last)


def draws_at_once(sampler: Any) -> bool:
    """Whether `draw_order()` can replace iterating over a sampler. A subclass may do more."""
    if type(sampler) is RandomSampler:
        return not sampler._is_long()
    return type(sampler) in (SequentialSampler, SubsetRandomSampler, WeightedRandomSampler)


def _shuffled(count: int, generator: Generator | None) -> np.ndarray:
    return draw(random.permutation, (count,), np.int64, generator)._array
