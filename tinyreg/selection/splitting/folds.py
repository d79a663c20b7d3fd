"""The rows of a study, and how they are split."""

import contextlib
import datetime
import re
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from tinyreg.ops.random import streams
from tinyreg.selection.splitting.copies import Split, number_copies, originals, with_copies
from tinyreg.training.arrays import Converter
from tinyreg.training.batches import is_pair
from tinyreg.training.evaluation import positive
from tinyreg.utils.data import TensorDataset

# Dates in these forms sort as text in the order of time.
ISO_DATE = re.compile(r"\d{4}(-\d\d(-\d\d([T ]\d\d[\d:.]*Z?)?)?|-?Q\d|-?W\d\d)")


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
    positive("repeats", repeats or 0)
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
            pairs, units = _shuffled(5 if cv is None else cv, x, y, converter.task, groups, seed)
        else:
            pairs = _given(cv, x, y, groups)
            units = number_copies(x, y) if groups is None else _numbered(groups)
        if not pairs or not all(len(a) and len(b) for a, b in pairs):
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


def _numbered(groups: Any) -> np.ndarray:
    labels = np.asarray(groups)
    with contextlib.suppress(TypeError):  # None or NA among the labels
        if (labels == labels).all():
            return np.unique(labels, return_inverse=True)[1]
    raise ValueError("groups has missing or mixed labels: give every row a number, or a string")


def _shuffled(
    count: Any, x: np.ndarray, y: np.ndarray, task: str | None, groups: Any, seed: int
) -> tuple[list[Split], np.ndarray]:
    """So many folds that keep copies and groups whole, and the unit of each row."""
    copies = number_copies(x, y)
    if groups is None:
        y = y[originals(copies)]
        count = len(y) if 1 < len(y) < count <= len(x) else count
        return with_copies(list(_splitter(count, y, task, False, seed).split(y, y)), copies), copies
    units = _numbered(groups)
    joined = _joined(units, copies)
    if joined.max() + 1 >= count and np.bincount(joined).max() <= len(x) / 2:
        units = joined
    # Copies may link too many groups to join them. Then a held-out row's copies do not train.
    pairs = _splitter(count, y, task, True, seed).split(x, y, units)
    return [(a[~np.isin(copies[a], copies[b])], b) for a, b in pairs], units


def _joined(groups: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """The groups, with those that share a copy of a row made one."""
    from scipy.sparse import coo_matrix, csgraph  # slow to import

    ends, size = (groups, groups[originals(copies)[copies]]), groups.max() + 1
    links = coo_matrix((np.ones(len(groups)), ends), (size, size))
    return csgraph.connected_components(links, directed=False)[1][groups]


def _splitter(count: Any, y: np.ndarray, task: str | None, grouped: bool, seed: int) -> Any:
    from sklearn import model_selection as splitters  # slow to import

    labelled = task != "regression" and y.size == len(y) and (y % 1 == 0).all()
    if labelled and np.unique(y, return_counts=True)[1].max() >= count:
        kind = splitters.StratifiedGroupKFold if grouped else splitters.StratifiedKFold
    else:
        kind = splitters.GroupKFold if grouped else splitters.KFold
    return kind(count, shuffle=True, random_state=seed % 2**32)


def _given(cv: Any, x: np.ndarray, y: np.ndarray, groups: Any) -> list[Split]:
    """The splits of the user's splitter or list."""
    from sklearn.model_selection import TimeSeriesSplit, check_cv  # slow to import

    rows = np.arange(len(x))
    units = rows if groups is None else _numbered(groups)
    if groups is not None and isinstance(cv, TimeSeriesSplit):
        return _by_periods(cv, units, _in_time_order(np.asarray(groups), units))
    pairs = [(rows[a], rows[b]) for a, b in check_cv(cv).split(x, y, groups)]
    if any(np.isin(units[b], units[a]).any() for a, b in pairs):
        raise ValueError(
            "cv puts a row or a group on both sides of a split: give it splits that keep each "
            "group whole. If the groups are periods of time, TimeSeriesSplit does"
        )
    return pairs


def _by_periods(cv: Any, periods: np.ndarray, order: np.ndarray) -> list[Split]:
    """The splits of a `TimeSeriesSplit`, with each cut moved on to the start of a period."""
    starts = np.flatnonzero(np.diff(periods[order], prepend=-1, append=-1))
    pairs = []
    for _, held_out in cv.split(order):
        start, stop = starts[starts.searchsorted([held_out[0], held_out[-1] + 1])]
        end = starts[starts <= start - cv.gap][-1]
        begin = starts[starts.searchsorted(end - (cv.max_train_size or end))]
        if begin < end and start < stop:
            pairs.append((order[begin:end], order[start:stop]))
    if not pairs:
        raise ValueError(
            "no split of this TimeSeriesSplit has a whole period on each side: "
            "pass shorter periods as groups=, or allow more rows on each side"
        )
    return pairs


def _in_time_order(labels: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """The rows, earliest first. Dates tell the time; with other labels, the order of rows does."""
    if all(map(_is_time, labels[np.unique(periods, return_index=True)[1]])):
        return np.argsort(periods, kind="stable")
    steps = np.diff(periods)
    scattered = np.count_nonzero(steps) > periods.max()
    falls = isinstance(labels[0], Real) and (steps < 0).any() and not _wraps_around(labels)
    if scattered or falls:
        raise ValueError(
            "TimeSeriesSplit needs the rows in time order, but the periods in groups= "
            f"{'recur' if scattered else 'run backwards'}: sort the rows by time and give each "
            "period its own rising number, or pass dates as groups="
        )
    return np.arange(len(periods))


def _is_time(label: Any) -> bool:
    if isinstance(label, str):
        return bool(ISO_DATE.fullmatch(label))
    kinds = np.datetime64 | np.timedelta64 | datetime.date | datetime.timedelta
    return isinstance(label, kinds) or hasattr(label, "to_timestamp")  # pandas' periods


def _wraps_around(numbers: np.ndarray) -> bool:
    """Whether these could be months, weeks or days that start over once, at the new year."""
    restarts = numbers[1:][numbers[1:] < numbers[:-1]]
    in_a_year = numbers[-1] < numbers[0] and numbers.max() <= 366
    return len(restarts) == 1 and restarts[0] in (0, 1) and in_a_year and numbers.max() > 1
