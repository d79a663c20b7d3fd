"""The rows of a study, and how they are split."""

import contextlib
from typing import Any, NamedTuple

import numpy as np

from tinyreg.ops import streams
from tinyreg.training.arrays import Converter
from tinyreg.training.batches import is_pair
from tinyreg.training.evaluation import positive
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
        units = np.arange(len(x))
        pairs = [(rows, units[len(rows) :])]
    else:
        units = rows if groups is None else _numbered(groups)
        if units.shape != rows.shape:
            raise ValueError(f"groups has the shape {units.shape}, but there are {len(x)} rows")
        splitter = _splitter(5 if cv is None else cv, y, converter.task, groups is not None, seed)
        pairs = [(rows[a], rows[b]) for a, b in splitter.split(x, y, groups)]
        if not pairs or not all(len(a) and len(b) for a, b in pairs):
            raise ValueError("cv must give at least one split, with rows on both sides of each")
        if any(np.isin(units[b], units[a]).any() for a, b in pairs):
            raise ValueError(
                "cv puts a row or a group on both sides of a split: pass a number of folds, "
                "or a splitter such as GroupKFold"
            )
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


def _splitter(cv: Any, y: np.ndarray, task: str | None, grouped: bool, seed: int) -> Any:
    from sklearn import model_selection as splitters  # slow to import

    if not isinstance(cv, int | np.integer):
        return splitters.check_cv(cv)
    labelled = task != "regression" and y.size == len(y) and (y % 1 == 0).all()
    if labelled and np.unique(y, return_counts=True)[1].max() >= cv:
        kind = splitters.StratifiedGroupKFold if grouped else splitters.StratifiedKFold
    else:
        kind = splitters.GroupKFold if grouped else splitters.KFold
    return kind(cv, shuffle=True, random_state=seed % 2**32)
