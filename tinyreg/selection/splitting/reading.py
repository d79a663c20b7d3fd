"""Reads a study's data into memory, where any rows can be picked from it."""

import itertools
from typing import Any

import numpy as np

from tinyreg._nested import layout, leaves, map_leaves, marked, named_leaves, part_name
from tinyreg.ops.random import streams
from tinyreg.selection.splitting.rows import end_to_end
from tinyreg.training.arrays import Converter
from tinyreg.training.batches import OTHER_FORMS, as_pair, is_pair, uncollated
from tinyreg.utils.data import DataLoader, Dataset, IterableDataset, default_collate
from tinyreg.utils.data.dataset import examples_at

REREAD = 64  # examples that are read twice, to find random transforms


def read(converter: Converter, data: Any, name: str) -> tuple[Any, Any]:
    """The inputs and targets of a pair or a `Dataset`."""
    if isinstance(data, Dataset):
        with streams.drawing_from(streams.stream(0, "reading")):
            return read_batch(converter, _all_examples(converter, data, name), name)
    if not is_pair(data, converter):
        hint = ": pass its .dataset, and batch_size=" * isinstance(data, DataLoader)
        raise TypeError(
            f"a study needs its {name} data as a pair (x, y) or a Dataset, "
            f"not a {type(data).__name__}{hint}"
        )
    x, y = converter.pair(data[0], data[1], name)
    return marked(x), marked(y)


def read_batch(converter: Converter, batch: Any, name: str) -> Any:
    """A loader's batch, converted. One that is no pair is left for `evaluate` to refuse."""
    if not (pair := as_pair(batch, converter)):
        return batch
    x, y = (marked(uncollated(part)) if type(part) is list else part for part in pair)
    x, y = converter.pair(x, y, name)
    return marked(x), marked(y)


def with_validation(training: tuple[Any, Any], validation: tuple[Any, Any]) -> tuple[Any, Any]:
    """The validation rows after the training rows, if they are of the same form."""
    (x, y), (x_held, y_held) = training, validation
    for noun, nest, held in (("input", x, x_held), ("target", y, y_held)):
        if layout(nest) != layout(held):
            raise ValueError(
                f"the validation {noun}s are {_parts(noun, held)}, "
                f"but the training {noun}s are {_parts(noun, nest)}"
            )
    # A target may be a column in one set, and flat in the other.
    y_held = map_leaves(
        lambda a, b: b.reshape(-1, *a.shape[1:]) if a[0].size == b[0].size else b, y, y_held
    )
    if _row_shapes((x, y)) != _row_shapes((x_held, y_held)):
        raise ValueError(
            f"validation rows have the shapes {_row_shapes(x_held)} and {_row_shapes(y_held)}, "
            f"but training rows {_row_shapes(x)} and {_row_shapes(y)}"
        )
    return marked(end_to_end([x, x_held])), marked(end_to_end([y, y_held]))


def _parts(noun: str, nest: Any) -> str:
    names = [part_name(noun, path) for path, _ in named_leaves(nest) if path]
    return ", ".join(names) or "one array"


def _row_shapes(nest: Any) -> Any:
    return map_leaves(lambda array: array.shape[1:], nest)


def _all_examples(converter: Converter, dataset: Any, name: str) -> Any:
    if isinstance(dataset, IterableDataset):
        examples = list(dataset)
    else:
        examples = examples_at(dataset, list(range(len(dataset))))
        first = list(range(min(len(examples), REREAD)))
        if not all(map(_are_equal, examples, examples_at(dataset, first))):
            raise ValueError(
                f"the {name} Dataset gives other values each time it is read, but a study reads "
                "it once: move its random transforms into the recipe, as reg.Augment(transform)"
            )
    if not examples:
        raise ValueError(f"the {name} Dataset is empty")
    if not as_pair(examples[0], converter):
        given = str(layout(examples[0])).replace("Ellipsis", "...")
        raise TypeError(
            f"each example of the {name} Dataset must be a pair (x, y), not {given}: {OTHER_FORMS}"
        )
    try:
        return default_collate(examples)
    except RuntimeError as error:
        problem = str(error).removesuffix(" in a collate_fn")
        raise ValueError(f"a study reads the {name} Dataset as one batch, and {problem}") from None


def _are_equal(first: Any, second: Any) -> bool:
    pairs = itertools.zip_longest(leaves(first), leaves(second))
    return all(np.asarray(a).tobytes() == np.asarray(b).tobytes() for a, b in pairs)
