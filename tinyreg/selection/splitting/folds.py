"""The rows of a study, and how they are split."""

from typing import Any, NamedTuple

import numpy as np

from tinyreg._arguments import require_count
from tinyreg.ops.random import streams
from tinyreg.selection.splitting.copies import number_copies
from tinyreg.selection.splitting.splitters import given_splits, number_groups, shuffled_splits
from tinyreg.training.arrays import Converter
from tinyreg.training.batches import is_pair
from tinyreg.utils.data import TensorDataset


class Fold(NamedTuple):
    """Rows to train on, rows to score, and the seed of the weights, batch order and noise."""

    train: np.ndarray
    held_out: np.ndarray
    seed: int


class Splits(NamedTuple):
    """All rows, validation rows included, with their folds.

    `final` is the run that makes the user's model. Rows of one `unit` are not independent.
    """

    x: np.ndarray
    y: np.ndarray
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
    x, y = _pair(converter, data, "training")
    rows = np.arange(len(x))
    if validation is not None:
        if cv is not None or groups is not None:
            raise ValueError("pass either validation=, or cv= with its groups=, not both")
        x_held, y_held = _pair(converter, validation, "validation")
        if x_held.shape[1:] != x.shape[1:] or y_held[0].size != y[0].size:
            raise ValueError(
                f"validation rows have the shapes {x_held.shape[1:]} and {y_held.shape[1:]}, "
                f"but training rows {x.shape[1:]} and {y.shape[1:]}"
            )
        x, y = np.concatenate([x, x_held]), np.concatenate([y, y_held.reshape(-1, *y.shape[1:])])
        units, pairs = number_copies(x, y), [(rows, np.arange(len(rows), len(x)))]
    else:
        if groups is not None and np.shape(groups) != rows.shape:
            raise ValueError(
                f"groups has the shape {np.shape(groups)}, but there are {len(x)} rows"
            )
        if isinstance(cv, int | np.integer | None):
            count = 5 if cv is None else cv
            pairs, units = shuffled_splits(count, x, y, converter.task, groups, seed)
        else:
            units = number_copies(x, y) if groups is None else number_groups(groups)
            pairs = given_splits(cv, x, y, groups)
            whole = rows if groups is None else units
            if any(np.isin(whole[b], whole[a]).any() for a, b in pairs):
                raise ValueError(
                    "cv puts a row or a group on both sides of a split: give it splits that keep "
                    "each group whole. If the groups are periods of time, TimeSeriesSplit does"
                )
        if not all(len(a) and len(b) for a, b in pairs):
            raise ValueError("cv must give at least one split, with rows on both sides of each")
    folds = [reseeded(Fold(a, b, seed), index) for index, (a, b) in enumerate(pairs * repeats)]
    return Splits(
        x, y, folds, Fold(rows, rows[:0], seed) if validation is None else folds[0], units
    )


def reseeded(fold: Fold, index: int) -> Fold:
    """The same rows under another seed. Index 0 keeps it, so that `fit` can repeat that run."""
    seed = streams.stream(fold.seed, "fold", index).draw_seed() if index else fold.seed
    return fold._replace(seed=seed)


def _pair(converter: Converter, data: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    data = data.tensors if isinstance(data, TensorDataset) else data
    if not is_pair(data):
        raise TypeError(
            f"a study needs its {name} data as a pair (x, y), not a {type(data).__name__}"
        )
    return converter.pair(data[0], data[1], name)
