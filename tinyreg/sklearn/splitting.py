"""Splits a table's rows. Groups, copies and the repeats of a weighted row stay on one side."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinyreg.selection.splitting.splitters import joined_groups
from tinyreg.training.copies import Split, digests, number_copies


def units_of(matrix: Any, targets: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """A number for each row, from 0 up, which the rows that are not independent of it share."""
    copies = number_copies(matrix, targets) if matrix.shape[1] else np.arange(len(targets))
    if groups is None:
        return copies
    groups = np.unique(groups, return_inverse=True)[1]
    if not groups.any():
        raise ValueError("all rows are in one group, so none can be held out: leave groups out")
    return joined_groups(groups, copies, min(5, groups.max() + 1))


def split_units(
    splitter: Callable[[np.ndarray], list[Split]], targets: np.ndarray, units: np.ndarray
) -> list[Split]:
    """Split whole units. `splitter` gets each one's rarest label, or its mean first target."""
    if targets.ndim == 1:
        by_rarity = np.argsort(np.bincount(targets), kind="stable")
        rarest = np.full(units.max() + 1, len(by_rarity))
        np.minimum.at(rarest, units, by_rarity.argsort()[targets])
        strata: np.ndarray = by_rarity[rarest]
    else:
        strata = (np.bincount(units, targets[:, 0]) / np.bincount(units))[:, None]
    held_out = (np.isin(units, held) for _, held in splitter(strata))
    return [(np.flatnonzero(~held), np.flatnonzero(held)) for held in held_out]


def spread(copies: np.ndarray, splits: list[Split]) -> list[Split]:
    """The same splits, of a table that has so many `copies` of each row."""
    ends = copies.cumsum()

    def copies_of(part: np.ndarray) -> np.ndarray:
        counts = copies[part]
        return (ends[part] - counts.cumsum()).repeat(counts) + np.arange(counts.sum())

    spread = [(copies_of(train), copies_of(held_out)) for train, held_out in splits]
    if not all(len(part) for split in spread for part in split):
        raise ValueError("each split of cv needs rows on both sides whose weight is not zero")
    return spread


def in_order_of_content(splits: list[Split], matrix: Any, targets: np.ndarray) -> list[Split]:
    """Order each split's rows so that a weight of 2 is the same as a second copy anywhere."""
    ranks = np.lexsort((digests(targets.reshape(len(targets), -1)), digests(matrix))).argsort()
    return [(train[ranks[train].argsort()], held[ranks[held].argsort()]) for train, held in splits]


def without_early_ones(splits: list[Split]) -> list[Split]:
    """Of a series, the later splits. Networks trained on its first few rows show little."""
    if not moves_forward(splits):
        return splits
    *others, before_last, last = splits
    return [split for split in others if 2 * len(split[0]) > len(last[0])] + [before_last, last]


def moves_forward(splits: list[Split]) -> bool:
    """Whether the splits follow a series, so that none of them trains on its latest rows."""
    return len(splits) > 1 and not any(np.isin(splits[-1][1], train).any() for train, _ in splits)
