"""Sources of batches. Each runs a step on every batch of a pass, in a way that can be replayed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.kernels.random import permutation
from tinyreg.kernels.rows import next_rows, take_rows
from tinyreg.ops.streams import Generator, drawing_from
from tinyreg.training.arrays import Converter
from tinyreg.training.capture import Repeater
from tinyreg.utils.data import DataLoader, Dataset

Step = Callable[..., None]  # takes the tensors of a batch


class Rows:
    """Batches gathered from arrays in memory."""

    def __init__(self, arrays: Sequence[np.ndarray], size: int, smallest: int = 1) -> None:
        self.arrays, self.size, self.smallest = arrays, size, smallest
        self.shuffle: Callable[[], None] | None = None
        self.cursor = np.zeros(1, np.int64)
        self.use_order(np.arange(len(arrays[0])))

    def use_order(self, order: np.ndarray) -> None:
        """Set the rows of a pass. A leftover under `smallest` joins the last whole batch."""
        self.order = order
        whole, left = divmod(len(order), self.size)
        if whole and 0 < left < self.smallest:
            whole, left = whole - 1, left + self.size
        self.runs = [
            (size, times) for size, times in ((self.size, whole), (left, 1)) if size and times
        ]

    def run(self, step: Step, repeater: Repeater) -> None:
        if self.shuffle:
            self.shuffle()
        for size, times in self.runs:
            repeater.run(size, times, self._gather, step, size)

    def _gather(self, step: Step, size: int) -> None:
        rows = tape.empty((size,), np.int64)
        tape.run(next_rows, self.order, self.cursor, rows)
        batch = []
        for array in self.arrays:
            out = tape.empty((size, *array.shape[1:]), array.dtype)
            tape.run(take_rows, array, rows, out)
            batch.append(wrap(out))
        step(*batch)


class Stream:
    """Batches from any iterable. Each is copied to fixed memory, where a tape can find it."""

    arrays: Sequence[np.ndarray] = ()

    def __init__(
        self,
        batches: Iterable[Any],
        convert: Callable[[Any], Sequence[np.ndarray]],
        generator: Generator | None,
    ) -> None:
        self.batches, self.convert, self.generator = batches, convert, generator
        self._fixed: dict[Any, list[np.ndarray]] = {}

    def run(self, step: Step, repeater: Repeater) -> None:
        empty = True
        for batch in self._drawn() if self.generator else self.batches:
            arrays, empty = self.convert(batch), False
            key = tuple([(array.shape, array.dtype) for array in arrays])
            repeater.check()
            if key not in self._fixed and len(self._fixed) >= repeater.MAX_TAPES:
                repeater.run(None, 1, _on_copies, step, arrays)
                continue
            fixed = self._fixed.get(key) or self._fixed.setdefault(key, [a.copy() for a in arrays])
            for target, array in zip(fixed, arrays, strict=True):
                target[...] = array
            repeater.run(key, 1, _on_copies, step, fixed)
        if empty:
            raise ValueError(
                "the data gave no batches: pass a list or a DataLoader, not a spent iterator"
            )

    def _drawn(self) -> Iterator[Any]:
        assert self.generator is not None
        end = object()
        with drawing_from(self.generator):
            iterator = iter(self.batches)
        while True:
            with drawing_from(self.generator):
                batch = next(iterator, end)
            if batch is end:
                return
            yield batch


def _on_copies(step: Step, arrays: Sequence[np.ndarray]) -> None:
    step(*(wrap(tape.copy(array)) for array in arrays))  # a model may edit or keep its input


def source(
    data: Any,
    converter: Converter,
    name: str,
    batch_size: int | None,
    generator: Generator | None = None,
    shuffle: bool = False,
    smallest: int = 1,
) -> Rows | Stream:
    """The batches of a pair (x, y), a data set, a loader or any iterable of pairs."""
    if isinstance(data, Dataset):
        data = DataLoader(data, batch_size or 256, shuffle=shuffle and hasattr(data, "__len__"))
    elif is_pair(data):
        arrays = converter.pair(*data, name)
        rows = Rows(arrays, batch_size or roomy_batch(arrays[0]), smallest)
        if shuffle and generator:
            order = rows.order
            rows.shuffle = lambda: permutation(generator.state, order)
        return rows
    elif isinstance(data, Tensor | str) or hasattr(data, "shape") or not isinstance(data, Iterable):
        raise TypeError(
            f"the {name} data must be a pair (x, y) or batches, not a {type(data).__name__}"
        )
    if isinstance(data, DataLoader) and (plain := data.as_tensors()) and len(plain[0]) == 2:
        return _loader_rows(data, *plain, converter, name, generator)

    def convert(batch: Any) -> Sequence[np.ndarray]:
        if not isinstance(batch, tuple | list) or len(batch) != 2:
            raise TypeError(
                f"each {name} batch must be a pair (x, y), not this {type(batch).__name__}"
            )
        return converter.pair(batch[0], batch[1], name)

    return Stream(data, convert, generator)


def _loader_rows(
    loader: DataLoader,
    tensors: Any,
    draw_order: Any,
    converter: Converter,
    name: str,
    generator: Generator | None,
) -> Rows:
    def shuffle() -> None:
        with drawing_from(generator or Generator()):
            order = draw_order()
        if not len(order):
            raise ValueError(
                f"the {name} loader gives no batches: lower its batch_size or drop drop_last"
            )
        if len(order) != len(rows.order):  # only before the first pass
            rows.use_order(order.copy())
        rows.order[:] = order

    rows = Rows(converter.pair(*tensors, name), loader.batch_size)
    rows.shuffle = shuffle
    return rows


def is_pair(data: Any) -> bool:
    """Whether this is (x, y), rather than a list of two batches."""
    if not isinstance(data, tuple | list) or len(data) != 2:
        return False
    return not all(
        isinstance(part, tuple | list) and len(part) == 2 and np.ndim(part[0]) for part in data
    )


def roomy_batch(inputs: np.ndarray) -> int:
    """A batch size for evaluation: large enough to hide overhead, small enough for the cache."""
    return min(max(2**16 * len(inputs) // inputs.size, 32), 1024)
