"""Sources of batches. Their `run` calls a step on each batch, in a way that can be replayed."""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tinyreg import _nested, tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.kernels.tensor.copying import next_rows
from tinyreg.kernels.tensor.random import permutation
from tinyreg.ops.random.streams import Generator, drawing_from
from tinyreg.training.arrays import Converter
from tinyreg.training.capture import StepRunner
from tinyreg.training.lazy import LazyRows, gathered
from tinyreg.utils.data import DataLoader, Dataset, IterableDataset

Step = Callable[..., None]  # takes the tensors of a batch

NO_BATCHES = "the data gave no batches: it is empty, a spent iterator, or cut by drop_last"
OTHER_FORMS = (
    "put several inputs or targets in a tuple or a dict, as in ((a, b), y). A flat (a, b, y) needs "
    "a forward that requires exactly those inputs, and a lone dict needs its targets under 'labels'"
)


class Rows:
    """Batches gathered from arrays or lazy rows in memory. Each of `arrays` may be a nest."""

    def __init__(self, arrays: Sequence[Any], size: int, smallest: int = 1) -> None:
        self.arrays, self.size, self.smallest = arrays, size, smallest
        self._tables = _tables(arrays)
        self._dense = not any(isinstance(table, LazyRows) for table in self._tables)
        self.shuffle: Callable[[], None] | None = None
        self.cursor = np.zeros(1, np.int64)
        self._use_order(np.arange(len(self._tables[0])))

    def _use_order(self, order: np.ndarray) -> None:
        """Set the order of the rows, and list the batches as pairs (size, count) in `runs`.

        A last batch of fewer than `smallest` rows is merged into the one before it.
        """
        self.order = order
        whole, left = divmod(len(order), self.size)
        if whole and 0 < left < self.smallest:
            whole, left = whole - 1, left + self.size
        self.runs = [(self.size, whole)] * (whole > 0) + [(left, 1)] * (left > 0)

    def follow(
        self,
        draw_order: Callable[[], np.ndarray],
        generator: Generator,
        first: np.ndarray | None = None,
    ) -> None:
        """Before each pass, get the order of the rows from a sampler. `first` holds until then."""

        def shuffle() -> None:
            with drawing_from(generator):
                order = draw_order()
            if not len(order):
                raise ValueError(NO_BATCHES)
            if len(order) != len(self.order):  # only before the first pass
                self._use_order(order.copy())
            self.order[:] = order

        self.shuffle = shuffle
        self._use_order(self.order[:0] if first is None else first.copy())

    def run(self, step: Step, runner: StepRunner) -> None:
        if self.shuffle:
            self.shuffle()
        elif self._dense and self.size >= len(self.order):
            return runner.run(self.size, 1, _on_copies, step, self.arrays, self._tables)
        for size, times in self.runs:
            runner.run(size, times, self._gather, step, size)

    def has_nan_targets(self) -> bool:
        return _has_nan(self.arrays[1])

    def _gather(self, step: Step, size: int) -> None:
        rows = tape.empty((size,), np.int64)
        tape.run(next_rows, self.order, self.cursor, rows)
        batch = [wrap(gathered(table, rows)) for table in self._tables]
        step(*_regrouped(self.arrays, self._tables, batch))


class Stream:
    """Batches from any iterable.

    A tape reads its input from fixed addresses, so each batch is copied into arrays that are reused
    for all batches of its shape and dtype.
    """

    arrays: Sequence[np.ndarray] = ()

    def __init__(
        self,
        batches: Iterable[Any],
        convert: Callable[[Any], Sequence[Any]],
        generator: Generator | None,
    ) -> None:
        self.batches, self.convert, self.generator = batches, convert, generator
        self._fixed: dict[Any, list[np.ndarray]] = {}

    def run(self, step: Step, runner: StepRunner) -> None:
        empty = True
        for batch in self._drawn() if self.generator else self.batches:
            nests, empty = self.convert(batch), False
            arrays = _tables(nests)
            key: Any = tuple([(array.shape, array.dtype) for array in arrays])
            if arrays is not nests:
                key += tuple(path for path, _ in _nested.named_leaves(nests))
            runner.refresh()
            if key not in self._fixed and len(self._fixed) >= runner.MAX_TAPES:
                runner.run(None, 1, _on_copies, step, nests, arrays)
                continue
            fixed = self._fixed.get(key) or self._fixed.setdefault(key, [a.copy() for a in arrays])
            for target, array in zip(fixed, arrays, strict=True):
                target[...] = array
            runner.run(key, 1, _on_copies, step, fixed if arrays is nests else nests, fixed)
        if empty:
            raise ValueError(NO_BATCHES)

    def has_nan_targets(self) -> bool:
        """Judged by the latest batch of each shape. Inputs are never NaN."""
        return _has_nan(self._fixed)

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


def _tables(nests: Sequence[Any]) -> Sequence[Any]:
    """The arrays of all the nests. Without any nesting, that is the very same sequence."""
    return _nested.leaves(nests) if any(map(_nested.is_nest, nests)) else nests


def _has_nan(nest: Any) -> bool:
    return any(np.isnan(getattr(table, "values", table)).any() for table in _nested.leaves(nest))


def _regrouped(nests: Sequence[Any], tables: Sequence[Any], batch: Iterable[Tensor]) -> Any:
    return batch if tables is nests else _nested.rebuild(nests, batch)


def _on_copies(step: Step, nests: Sequence[Any], tables: Sequence[np.ndarray]) -> None:
    copies = map(wrap, map(tape.copy, tables))  # a model may edit or keep its input
    step(*_regrouped(nests, tables, copies))


def uncollated(part: Any) -> Any:
    """A loader collates tuples into lists, which would be read as rows. This turns them back."""
    if type(part) is list and isinstance(first := _first_leaf(part), Tensor) and first.ndim:
        return tuple(map(uncollated, part))
    return {k: uncollated(v) for k, v in part.items()} if type(part) is dict else part


def _first_leaf(nest: Any) -> Any:
    return next(_nested.named_leaves(nest), ((), None))[1]


def source(
    data: Any,
    converter: Converter,
    name: str,
    batch_size: int | None = None,
    generator: Generator | None = None,
    shuffle: bool = False,
    smallest: int = 2,
) -> Rows | Stream:
    """The batches of a pair (x, y), a data set, a loader or any iterable of pairs."""
    if is_pair(data, converter):
        arrays = converter.pair(data[0], data[1], name, keep_sparse=True)
        rows = Rows(arrays, batch_size or evaluation_batch_size(arrays[0]), smallest)
        if shuffle and generator:
            order = rows.order
            rows.shuffle = lambda: permutation(generator.state, order)
        return rows
    loader = batched(data, name, batch_size, shuffle)
    plain = loader.as_tensors() if isinstance(loader, DataLoader) else None
    if plain and (pair := as_pair(plain[0], converter)):
        # Invalid values may lie in rows that the loader never draws. So if the conversion fails,
        # fall back on a `Stream`, which checks only the rows that are drawn.
        with contextlib.suppress(ValueError):
            arrays = converter.pair(pair[0], pair[1], name)
            size = getattr(loader, "batch_size", 1)
            rows = Rows(arrays, size, 1 if loader is data else smallest)
            rows.follow(plain[1], generator or Generator())
            return rows

    def convert(batch: Any) -> Sequence[Any]:
        if not (pair := as_pair(batch, converter)):
            raise TypeError(
                f"each {name} batch must be a pair (x, y), not this {type(batch).__name__}: "
                f"{OTHER_FORMS}"
            )
        return converter.pair(uncollated(pair[0]), uncollated(pair[1]), name)

    return Stream(loader, convert, generator)


def as_pair(batch: Any, converter: Converter) -> Sequence[Any] | None:
    """A batch or an example as (x, y), or None if it does not show which parts are targets."""
    if is_flat(batch, converter):
        return _nested.Parts(map(uncollated, batch[:-1])), batch[-1]
    if isinstance(batch, Mapping) and "labels" in batch and len(batch) > 1:
        return {key: batch[key] for key in batch if key != "labels"}, batch["labels"]
    return batch if _has_two(batch) else None


def is_flat(batch: Any, converter: Converter) -> bool:
    """Whether this is (a, b, y), with an item for each argument that the model requires."""
    return isinstance(batch, tuple | list) and len(batch) - 1 == converter.arity[0] > 1


def batched(data: Any, name: str, batch_size: int | None, shuffle: bool = False) -> Iterable[Any]:
    """A loader for a data set, or else the data itself, which must come in batches."""
    if isinstance(data, Dataset):
        shuffle = shuffle and not isinstance(data, IterableDataset)
        return DataLoader(data, batch_size or 256, shuffle)
    if isinstance(data, str) or hasattr(data, "shape") or not isinstance(data, Iterable):
        raise TypeError(
            f"the {name} data must be a pair (x, y) or batches, not a {type(data).__name__}"
        )
    if batch_size is not None:
        raise ValueError(f"the {name} data comes in batches already: leave batch_size out")
    return data


def is_pair(data: Any, converter: Converter | None = None) -> bool:
    """Whether this is (x, y), rather than two batches.

    A tuple ((a, b), (c, d)) could be either. It is two batches if the model takes one argument.
    """
    if not _has_two(data):
        return False
    if converter and isinstance(data, list) and all(is_whole_batch(x, converter) for x in data):
        return False
    if not (is_batch(data[0]) and is_batch(data[1])):
        return True
    return isinstance(data, tuple) and (converter is None or converter.arity[1] > 1)


def is_batch(item: Any) -> bool:
    """Whether this is a batch (x, y), rather than two rows of one input."""
    if not _has_two(item) or isinstance(item, _nested.Parts):
        return False
    return getattr(item[0], "ndim", 0) > 1 or _nested.has_parts(uncollated(item[0]))


def is_whole_batch(item: Any, converter: Converter) -> bool:
    """Whether this is a flat batch or a dict with labels, rather than inputs or a row."""
    pair = as_pair(item, converter)
    return pair is not None and pair is not item and getattr(pair[1], "ndim", 0) > 0


def _has_two(data: Any) -> bool:
    return isinstance(data, (tuple, list)) and len(data) == 2


def evaluation_batch_size(inputs: Any) -> int:
    """A batch size for evaluation: large enough to hide overhead, small enough for the cache."""
    width = 0
    for table in _nested.leaves(inputs):
        width += math.prod(table.shape[1:])
    # At least 32 rows, unless the rows are so wide that 32 would take much memory.
    fewest = min(max(2**22 // width, 2), 32)
    return min(max(2**16 // width, fewest), 1024)
