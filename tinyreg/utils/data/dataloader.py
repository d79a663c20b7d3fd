"""`DataLoader`: batches from a dataset."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic

import numpy as np

from tinyreg import tape
from tinyreg._arguments import checks_flags, require_range
from tinyreg._tensor import Tensor
from tinyreg.ops.random.streams import Generator
from tinyreg.utils.data._utils.collate import default_collate, default_convert
from tinyreg.utils.data.columns import batch_at, rows_of
from tinyreg.utils.data.dataset import Example, IterableDataset, as_indices, examples_at, table_of
from tinyreg.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    SequentialSampler,
    draws_at_once,
)

_FIXED = ("dataset", "batch_size", "sampler", "batch_sampler", "drop_last")


class DataLoader(Generic[Example]):
    """Iterates over a dataset in batches, each of which is a copy.

    It always loads in the calling thread, as PyTorch does with `num_workers=0`, so the options for
    workers and pinned memory change no result and `worker_init_fn` has no worker to run in.
    """

    @checks_flags
    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        require_range(num_workers, "num_workers", at_least=0)
        require_range(timeout, "timeout", at_least=0)
        orders = bool(shuffle) + (sampler is not None) + (batch_sampler is not None)
        if orders and isinstance(dataset, IterableDataset):
            raise ValueError("an IterableDataset has its own order: drop shuffle and any sampler")
        if orders > 1:
            raise ValueError("shuffle, sampler and batch_sampler each set the order: give only one")
        if batch_sampler is not None and (batch_size != 1 or drop_last):
            raise ValueError("a batch_sampler makes the batches: drop batch_size and drop_last")
        if batch_size is None and drop_last:
            raise ValueError("drop_last needs a batch_size")
        if sampler is None and isinstance(dataset, IterableDataset):
            sampler = dataset  # it yields examples where others yield indices
        elif sampler is None:
            sampler = (
                RandomSampler(dataset, generator=generator)
                if shuffle
                else SequentialSampler(dataset)
            )
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        self.sampler: Any = sampler
        self.batch_sampler: Any = batch_sampler
        self.dataset, self.batch_size, self.drop_last = dataset, batch_size, drop_last
        self.collate_fn: Callable[[Any], Any] = collate_fn or (
            default_convert if batch_sampler is None else default_collate
        )
        self.generator, self.num_workers, self.pin_memory = generator, num_workers, pin_memory
        self.timeout, self.worker_init_fn = timeout, worker_init_fn
        self.prefetch_factor, self.persistent_workers = prefetch_factor, persistent_workers

    def __setattr__(self, name: str, value: Any) -> None:
        # `__init__` sets `persistent_workers` last, so its presence shows that the loader is built.
        if name in _FIXED and "persistent_workers" in vars(self):
            raise ValueError(f"a DataLoader's {name} cannot change: make a new DataLoader")
        super().__setattr__(name, value)

    # Subclasses override these two to hand the dataset a whole batch of indices at once.
    @property
    def _auto_collation(self) -> bool:
        return self.batch_sampler is not None

    @property
    def _index_sampler(self) -> Any:
        return self.batch_sampler if self._auto_collation else self.sampler

    def __len__(self) -> int:
        return len(self._index_sampler)

    def __iter__(self) -> Iterator[Any]:
        tape.prevent_replay("iterates over a DataLoader")
        dataset, collate = self.dataset, self.collate_fn
        if isinstance(dataset, IterableDataset):
            for examples in dataset if self.batch_sampler is None else self.batch_sampler:
                yield collate(examples)
        elif not self._auto_collation:
            for index in self._index_sampler:
                yield collate(dataset[index])
        elif plan := self._plan():
            tensors, order, size = plan[0], plan[1](), self.batch_sampler.batch_size
            for start in range(0, len(order), size):
                rows = order[start : start + size]
                yield [rows_of(tensor, rows) for tensor in tensors]
        else:
            table = table_of(dataset) if collate is default_collate else None
            for batch in self._index_sampler:
                if table and (indices := as_indices(batch)) is not None:
                    yield [rows_of(tensor, table[1][indices]) for tensor in table[0]]
                elif collate is default_collate and (whole := batch_at(dataset, batch)) is not None:
                    yield whole
                else:
                    yield collate(examples_at(dataset, batch))

    def as_tensors(self) -> tuple[tuple[Tensor, ...], Callable[[], np.ndarray]] | None:
        """The loader as (tensors, draw_order), or None if iterating runs any code of the user's.

        `draw_order()` gives one epoch's rows of the tensors, with the draws that iterating makes.
        Each batch is the next `batch_size` of them.
        """
        plain = type(self) is DataLoader and self.batch_size is not None
        return self._plan() if plain and self.batch_sampler.batch_size == self.batch_size else None

    def _plan(self) -> tuple[tuple[Tensor, ...], Callable[[], np.ndarray]] | None:
        batches = self._index_sampler
        if type(batches) is not BatchSampler or not draws_at_once(batches.sampler):
            return None
        if self.collate_fn is not default_collate or not (table := table_of(self.dataset)):
            return None
        tensors, rows = table

        def draw_order() -> np.ndarray:
            order = batches.sampler.draw_order()
            count = len(order) - (len(order) % batches.batch_size if batches.drop_last else 0)
            return rows[order[:count]] if count else rows[:0]

        return tensors, draw_order


def get_worker_info() -> None:
    """None, as in PyTorch's main process: there are no workers."""
