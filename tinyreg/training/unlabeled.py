"""Rows without labels: which of them may be trained on, and how a step draws its batch."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tinyreg import _nested, tape
from tinyreg.autograd.graph import wrap
from tinyreg.kernels.tensor.random import integers
from tinyreg.ops.random.streams import Generator, drawing_from, stream
from tinyreg.ops.shape.joining import cat
from tinyreg.training.arrays import Converter
from tinyreg.training.batches import Rows, Stream, uncollated
from tinyreg.training.capture import StepRunner
from tinyreg.training.copies import copies_of, side_by_side
from tinyreg.training.lazy import gathered
from tinyreg.utils.data import DataLoader, Dataset

# A step draws this many unlabelled rows for each labelled one, until it has enough.
RATIO, ENOUGH = 4, 128


class Unlabeled:
    """Draws batches from the `usable` rows of some tables, with replacement.

    So its whole state is its random stream, and an epoch remains one pass over the labelled rows.
    """

    def __init__(self, tables: Any, validation: Rows | Stream | None, generator: Generator) -> None:
        self.tables, self.generator = tables, generator
        self.usable = usable_rows(tables, _inputs_of(validation) if validation else [])

    def draw(self, input: Any) -> Any:
        """The batch to go with a labelled one, in a way that can be replayed."""
        labelled = len(_nested.leaves(input)[0])
        places = tape.empty((max(labelled, min(RATIO * labelled, ENOUGH)),), np.int64)
        tape.run(integers, self.generator.state, 0, len(self.usable), places)
        rows = gathered(self.usable, places)
        return _nested.map_leaves(lambda table: wrap(gathered(table, rows)), self.tables)


def as_tables(unlabeled: Any, converter: Converter, like: Any, keep_sparse: bool = False) -> Any:
    """The user's unlabelled rows, converted. `like` holds the labelled inputs, if known."""
    if isinstance(unlabeled, DataLoader | Iterator):
        raise TypeError(
            f"unlabeled rows are drawn at random, so a {type(unlabeled).__name__} will not do: "
            "pass arrays, or a Dataset of inputs"
        )
    if isinstance(unlabeled, Dataset):
        unlabeled = _read(unlabeled)
    tables = converter.inputs(unlabeled, "the unlabeled inputs", keep_sparse)
    if like is not None and _row_shapes(tables) != _row_shapes(like):
        raise ValueError(
            f"unlabeled rows have the shape {_row_shapes(tables)}, but training rows "
            f"{_row_shapes(like)}: pass inputs alone, in the same form"
        )
    # A dict's parts draw their noise in turn, so their order must not matter.
    return tables if like is None else _nested.map_leaves(lambda _, part: part, like, tables)


def usable_rows(tables: Any, held_out: list[Any]) -> np.ndarray:
    """The numbers of the rows that are no copies of the inputs in some held-out batches."""
    alike = [batch for batch in held_out if _row_shapes(batch) == _row_shapes(tables)]
    count = len(_nested.leaves(tables)[0])
    if not alike:
        return np.arange(count)

    def joined(rows: np.ndarray) -> np.ndarray:
        return _flat(_nested.map_leaves(lambda table: gathered(table, rows), tables))

    ordered = [_nested.map_leaves(lambda _, part: part, tables, batch) for batch in alike]
    usable = np.flatnonzero(~copies_of(np.concatenate([*map(_flat, ordered)]), joined, count))
    if not len(usable):
        raise ValueError(
            "every unlabeled row is a copy of a validation row, which must not be trained on: "
            "pass other rows"
        )
    return usable


def _read(dataset: Dataset) -> Any:
    with drawing_from(stream(0, "reading")):
        batches = list(DataLoader(dataset, 1024))
    if not batches:
        raise ValueError("the unlabeled Dataset is empty")
    inputs = uncollated(_nested.map_leaves(lambda *parts: cat(parts), *batches))
    return inputs[0] if isinstance(inputs, tuple) and len(inputs) == 1 else inputs


def _inputs_of(data: Rows | Stream) -> list[Any]:
    batches: list[Any] = []

    def keep(input: Any, *_: Any) -> None:
        batches.append(_nested.map_leaves(lambda part: part._array, input))

    with drawing_from(Generator()):  # a loader that shuffles must not move the user's stream
        data.run(keep, StepRunner(False, {}))
    return batches


def _row_shapes(tables: Any) -> Any:
    return _nested.map_leaves(lambda table: table.shape[1:], tables)


def _flat(arrays: Any) -> np.ndarray:
    table = side_by_side(arrays)
    return table.reshape(len(table), -1)
