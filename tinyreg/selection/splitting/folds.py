"""The rows of a study, and how they are split."""

from typing import Any, NamedTuple

import numpy as np

from tinyreg._arguments import require_count
from tinyreg.ops.random import streams
from tinyreg.selection.splitting.reading import read, with_validation
from tinyreg.selection.splitting.rows import count
from tinyreg.selection.splitting.splitters import (
    check_groups,
    given_splits,
    number_groups,
    shuffled_splits,
    strata,
)
from tinyreg.training.arrays import Converter
from tinyreg.training.copies import number_copies, side_by_side


class Fold(NamedTuple):
    """Rows to train on, rows to score, and the seed of the weights, batch order and noise."""

    train: np.ndarray
    held_out: np.ndarray
    seed: int


class Splits(NamedTuple):
    """All rows, validation rows included, with their folds.

    `final` is the run that makes the user's model. Rows of one `unit` are not independent.
    """

    x: Any
    y: Any
    folds: list[Fold]
    final: Fold
    units: np.ndarray


def split(
    converter: Converter,
    data: Any,
    seed: int,
    validation: Any = None,
    cv: Any = None,
    groups: Any = None,
    repeats: int = 1,
) -> Splits:
    """Hold out `validation`, or else cross-validate. Each split is run with `repeats` seeds."""
    require_count(repeats, "repeats")
    x, y = read(converter, data, "training")
    rows = np.arange(count(x))
    if validation is not None:
        if cv is not None or groups is not None:
            raise ValueError("pass either validation=, or cv= with its groups=, not both")
        x, y = with_validation((x, y), read(converter, validation, "validation"))
        units, pairs = number_copies(x, y), [(rows, np.arange(len(rows), count(x)))]
    else:
        check_groups(groups, len(rows))
        if isinstance(cv, int | np.integer | None):
            pairs, units = shuffled_splits(
                5 if cv is None else cv, x, y, converter.task, groups, seed
            )
        else:
            units = number_copies(x, y) if groups is None else number_groups(groups)
            pairs = given_splits(cv, side_by_side(x), strata(y), groups)
        if not all(len(a) and len(b) for a, b in pairs):
            raise ValueError("cv must give at least one split, with rows on both sides of each")
    folds = [reseeded(Fold(a, b, seed), index) for index, (a, b) in enumerate(pairs * repeats)]
    return Splits(
        x, y, folds, Fold(rows, rows[:0], seed) if validation is None else folds[0], units
    )


def unsplit(converter: Converter, data: Any, seed: int) -> Splits:
    """All rows to train on, and none held out."""
    x, y = read(converter, data, "training")
    rows = np.arange(count(x))
    return Splits(x, y, [], Fold(rows, rows[:0], seed), rows)


def reseeded(fold: Fold, index: int) -> Fold:
    """The same rows under another seed. Index 0 keeps it, so that `fit` can repeat that run."""
    seed = streams.stream(fold.seed, "fold", index).draw_seed() if index else fold.seed
    return fold._replace(seed=seed)
