"""Finds copies of a row. A network that trained on one copy must not be scored on another.

Rows of a few discrete columns are often equal without being copies. New data will repeat them too,
so a fair split has them on both sides. Any other rows with equal inputs count as copies.
"""

import functools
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
    """A number for each row, which only its copies share. Without copies, that is its position.

    `x` may be a SciPy matrix of sparse rows.
    """
    x, y = (table.reshape(table.shape[0], -1) for table in map(side_by_side, (x, y)))
    inputs, first, counts = _equal_rows(x)
    if len(first) == len(inputs):
        return inputs
    pairs, first_pair, _ = _equal_rows(np.c_[inputs, _equal_rows(y)[0]])
    targets_differ = np.bincount(inputs[first_pair]) > 1
    natural = _repeat_by_nature(x[first], counts) | (targets_differ & (counts > MANY_REPEATS))
    alone = -1 - np.arange(len(inputs))
    if targets_differ[counts > 1].mean() > 0.5:
        # Equal inputs mostly have different targets here, so an equal continuous target is a copy.
        measured = _any_own_measurement(y[first_pair])
        alone = np.where(measured[pairs], -1 - first_pair[pairs], alone)
    return _equal_rows(np.where(natural[inputs], alone, inputs)[:, None])[0]


def copies_of(
    known: np.ndarray, rows_at: Callable[[np.ndarray], np.ndarray], count: int
) -> np.ndarray:
    """Which of `count` flat rows are copies of `known` ones. They are fetched a block at a time."""
    hashes, equal = digests(known), np.zeros(count, bool)
    for block in np.array_split(np.arange(count), min(count * known.shape[1] // BLOCK + 1, count)):
        equal[block] = np.isin(digests(rows_at(block)), hashes)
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


def _equal_rows(rows: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's kind, numbered in order of appearance, and each kind's first row and count."""
    _, first, kinds, counts = np.unique_all(digests(rows))
    order = first.argsort()
    numbers = np.empty_like(order)
    numbers[order] = np.arange(len(order))
    return numbers[kinds], first[order], counts[order]


def digests(rows: Any) -> np.ndarray:
    """A 64-bit hash of each row: the sum of its cells' hashes, of which those of zeros are 0."""
    (count, width), dense = rows.shape, isinstance(rows, np.ndarray)
    salts, hashes = _mixed(np.arange(1, width + 1, dtype=np.uint64)), np.empty(count, np.uint64)
    of_zeros, step = _mixed(salts.copy()), BLOCK * count // (rows.size + 1) + 1
    for start in range(0, count, step):
        block = rows[start : start + step]
        if dense:
            hashes[start : start + step] = (_mixed(_bits(block) ^ salts) - of_zeros).sum(1)
        else:
            block.sum_duplicates()
            cells = _mixed(_bits(block.data) ^ salts[block.indices]) - of_zeros[block.indices]
            totals = np.concatenate([np.zeros(1, np.uint64), cells.cumsum()])
            hashes[start : start + step] = np.diff(totals[block.indptr])
    return hashes


def _bits(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind != "f":
        return values.astype(np.uint64)
    plain = np.add(values, 0, dtype=float)  # -0.0 becomes 0.0
    plain[np.isnan(plain)] = np.nan  # NaN has many bit patterns
    return plain.view(np.uint64)


def _mixed(words: np.ndarray) -> np.ndarray:
    """Scramble words in place, with the finalizer of SplitMix64."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        words ^= words >> shift
        words *= factor
    return words


def _dense_blocks(rows: Any) -> Iterator[np.ndarray]:
    step = BLOCK // rows.shape[1] + 1
    for start in range(0, rows.shape[0], step):
        block = rows[start : start + step]
        yield block if isinstance(block, np.ndarray) else block.toarray()


def _columns(rows: Any) -> Iterator[np.ndarray]:
    for block in _dense_blocks(rows.T if isinstance(rows, np.ndarray) else rows.T.tocsr()):
        yield from block


def _repeat_by_nature(distinct: Any, counts: np.ndarray) -> np.ndarray:
    """For each distinct row, whether independent draws could well have given it several times."""
    rows, categorical = counts.sum(), counts.mean() > MANY_REPEATS
    if categorical and len(counts) <= FEW_KINDS:
        return np.ones(len(counts), bool)
    # How often each row would occur, if its values were drawn one column at a time.
    expected, needed = np.full(len(counts), float(rows)), EXPLAINED * np.mean(counts > 1)
    for column in _variables(distinct):
        expected *= _frequencies(column) / len(counts)
        if not categorical:
            expected[_own_measurements(column)] = 0
        if expected[counts > 1].max() < needed:
            break
    natural = expected >= needed
    common = counts > COMMON * rows
    if common.sum() > 1:  # a table has one blank row; several of measurements were oversampled
        common &= ~_any_own_measurement(distinct)
    # Columns that agree, as answers to similar questions do, repeat far more often than that.
    for kind in np.flatnonzero(counts > max(TYPICAL * rows, MANY_REPEATS)):
        [row] = _dense_blocks(distinct[kind : kind + 1])
        variations = sum(
            np.count_nonzero(((block < row) | (block > row)).sum(1) == 1)
            for block in _dense_blocks(distinct)
        )
        natural[kind] |= variations > 1 or common[kind]
    return natural


def _variables(rows: Any) -> Iterator[np.ndarray]:
    """The columns, with each run of one-hot flags as the one category that it stands for."""
    category = np.zeros(rows.shape[0])
    for place, column in enumerate(_columns(rows), start=1):
        raised = column > column.min()
        if not raised.any() or column[raised].min() < column.max():
            yield column
            continue
        if category[raised].any():
            yield category
            category = np.zeros(rows.shape[0])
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


def _any_own_measurement(rows: Any) -> np.ndarray:
    return functools.reduce(np.logical_or, map(_own_measurements, _columns(rows)))
