"""Finds copies of a row. A network that trained on one copy must not be scored on another.

Rows of a few discrete columns are often equal without being copies. New data will repeat them too,
so a fair split has them on both sides. Any other rows with equal inputs count as copies.
"""

import hashlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tinyreg._nested import leaves

Split = tuple[np.ndarray, np.ndarray]  # rows to train on, and rows held out

BLOCK = 2**18  # values at once, so that a large data set is not held twice
SAMPLE = 1000  # rows that are enough to tell whether repeats are natural
EXPLAINED = 0.25  # repeats are natural if independent columns would give this share of them
MANY_REPEATS = 10  # inputs that are seen more often than this may be a category
FEW_KINDS = 12  # and if the data has no more different inputs than this, they are
COMMON = 0.2  # a row that makes up more of the data than this is simply a usual one
TYPICAL = 0.02  # and so is one with this share, if other rows are slight variations of it
MANY_LEVELS = 20  # fractions with more different values than this are measurements


def number_copies(x: Any, y: Any) -> np.ndarray:
    """A number for each row, which only its copies share. Without copies, that is its position."""
    x, y = (table.reshape(len(table), -1) for table in map(side_by_side, (x, y)))
    inputs, first, counts = _equal_rows(x)
    if len(first) == len(x):
        return np.arange(len(x))
    pairs, first_pair, _ = _equal_rows(np.c_[inputs, _equal_rows(y)[0]])
    targets_differ = np.bincount(inputs[first_pair]) > 1
    natural = _repeat_by_nature(x[first], counts) | (targets_differ & (counts > MANY_REPEATS))
    alone = -1 - np.arange(len(x))
    if targets_differ[counts > 1].mean() > 0.5:
        # Equal inputs mostly have different targets here, so an equal continuous target is a copy.
        measured = np.any([_own_measurements(column) for column in y[first_pair].T], axis=0)
        alone = np.where(measured[pairs], -1 - first_pair[pairs], alone)
    return _equal_rows(np.where(natural[inputs], alone, inputs)[:, None])[0]


def copies_of(
    known: np.ndarray, rows_at: Callable[[np.ndarray], np.ndarray], count: int
) -> np.ndarray:
    """Which of `count` flat rows are copies of `known` ones. They are fetched a block at a time."""
    digests, equal = set(_digests(known)), np.zeros(count, bool)
    for block in np.array_split(np.arange(count), min(count * known.shape[1] // BLOCK + 1, count)):
        equal[block] = [digest in digests for digest in _digests(rows_at(block))]
    if equal.any():
        examined = np.union1d(np.flatnonzero(equal), np.arange(0, count, count // SAMPLE + 1))
        both = np.concatenate([known, rows_at(examined)])
        numbers = number_copies(both, np.zeros(len(both)))
        equal[examined] = np.isin(numbers[len(known) :], numbers[: len(known)])
    return equal


def side_by_side(nest: Any) -> np.ndarray:
    """All parts as the columns of one table. A single array keeps its shape."""
    parts = leaves(nest)
    return parts[0] if len(parts) == 1 else np.hstack([p.reshape(len(p), -1) for p in parts])


def originals(copies: np.ndarray) -> np.ndarray:
    """The first row with each of the numbers from `number_copies`."""
    return np.unique(copies, return_index=True)[1]


def split_with_copies(
    splitter: Callable[[np.ndarray], list[Split]], targets: np.ndarray, copies: np.ndarray
) -> list[Split]:
    """Split the `originals` by their targets, and put each copy on the side of its original."""
    splits = splitter(targets[originals(copies)])
    if copies.max() + 1 == len(copies):
        return splits  # in the order that they were dealt
    return [
        (np.flatnonzero(np.isin(copies, train)), np.flatnonzero(np.isin(copies, held_out)))
        for train, held_out in splits
    ]


def _equal_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's kind, numbered in order of appearance, and each kind's first row and count."""
    seen: dict[bytes, int] = {}
    numbers = [seen.setdefault(digest, len(seen)) for digest in _digests(rows)]
    _, first, kinds, counts = np.unique_all(numbers)
    return kinds, first, counts


def _digests(rows: np.ndarray) -> Iterator[bytes]:
    for block in np.array_split(rows, rows.size // BLOCK + 1):
        plain = np.add(block, 0, order="C")  # -0.0 becomes 0.0
        if plain.dtype.kind == "f":
            plain[np.isnan(plain)] = np.nan  # NaN has many bit patterns
        yield from (hashlib.sha256(row).digest() for row in plain)


def _repeat_by_nature(distinct: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each distinct row, whether independent draws could well have given it several times."""
    rows, categorical = counts.sum(), counts.mean() > MANY_REPEATS
    if categorical and len(distinct) <= FEW_KINDS:
        return np.ones(len(distinct), bool)
    # How often each row would occur, if its values were drawn one column at a time.
    expected, needed = np.full(len(distinct), float(rows)), EXPLAINED * np.mean(counts > 1)
    for column in _variables(distinct):
        expected *= _frequencies(column) / len(distinct)
        if not categorical:
            expected[_own_measurements(column)] = 0
        if expected[counts > 1].max() < needed:
            break
    natural = expected >= needed
    common = counts > COMMON * rows
    if common.sum() > 1:  # a table has one blank row; several of measurements were oversampled
        common &= ~np.any([_own_measurements(column) for column in distinct.T], axis=0)
    # Columns that agree, as answers to similar questions do, repeat far more often than that.
    for kind in np.flatnonzero(counts > max(TYPICAL * rows, MANY_REPEATS)):
        variations = np.count_nonzero(
            ((distinct < distinct[kind]) | (distinct > distinct[kind])).sum(1) == 1
        )
        natural[kind] |= variations > 1 or common[kind]
    return natural


def _variables(rows: np.ndarray) -> Iterator[np.ndarray]:
    """The columns, with each run of one-hot flags as the one category that it stands for."""
    category = np.zeros(len(rows))
    for place, column in enumerate(rows.T, start=1):
        raised = column > column.min()
        if not raised.any() or column[raised].min() < column.max():
            yield column
            continue
        if category[raised].any():
            yield category
            category = np.zeros(len(rows))
        category[raised] = place
    yield category


def _frequencies(column: np.ndarray) -> np.ndarray:
    _, levels, counts = np.unique(column, return_inverse=True, return_counts=True)
    return counts[levels]


def _own_measurements(column: np.ndarray) -> np.ndarray:
    """Which values of a continuous column occur only once. Chance would not hit them again."""
    levels = np.unique(column[np.isfinite(column)])
    continuous = len(levels) > MANY_LEVELS and (levels % 1).any()
    return continuous & (_frequencies(column) == 1)
