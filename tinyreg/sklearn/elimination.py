"""Selects whole columns by recursive elimination.

Each fold ranks and drops columns by its own training rows. Its held-out rows then show fairly how
well so many columns do, which they could not if they had helped to choose them.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tinyreg.sklearn import plans, portfolio
from tinyreg.sklearn.trainer import Trainer, Tried

TOLERANCE = 3.0  # in nats: fewer columns are preferred unless they fit this much worse
HOPELESS = 30.0  # in nats: elimination stops once the fit is this much worse than the best


class Round(NamedTuple):
    """The columns that each fold used, each column's total importance, and the held-out cost."""

    columns: list[np.ndarray]
    importance: np.ndarray
    cost: float


def train_on_best_columns(
    trainer: Trainer, sources: np.ndarray, proposed: list[plans.Plan]
) -> tuple[np.ndarray, Trainer, list[Tried]]:
    """The columns to keep, a trainer on those, and its plans. `sources` has each field's column.

    The plans' held-out outputs are those of networks on each fold's own choice of columns.
    """
    rounds = list(_rounds(trainer, sources))
    least = min(each.cost for each in rounds)
    chosen = next(each for each in reversed(rounds) if each.cost <= least + TOLERANCE)
    columns = _strongest(np.unique(sources), chosen.importance, len(chosen.columns[0]))
    narrow = _narrowed(trainer, np.isin(sources, columns))
    tried = narrow.on_folds(proposed)
    if any(not np.array_equal(own, columns) for own in chosen.columns):
        kept = [each.member.plan for each in tried]
        folds = [one.on_folds(kept) for _, one in _on_own_columns(trainer, sources, chosen.columns)]
        fair = [{id(each.member.plan): each.outputs for each in fold} for fold in folds]
        tried = [
            Tried(member, np.concatenate([fold[id(member.plan)] for fold in fair]))
            for member, _ in tried
            if all(id(member.plan) in fold for fold in fair)  # one may have diverged
        ]
    return columns, narrow, tried


def _narrowed(trainer: Trainer, fields: np.ndarray, **changes: Any) -> Trainer:
    matrix = trainer.matrix[:, np.flatnonzero(fields)]
    return dataclasses.replace(trainer, matrix=matrix, levels=trainer.levels[fields], **changes)


def _on_own_columns(
    trainer: Trainer, sources: np.ndarray, columns: list[np.ndarray]
) -> Iterator[tuple[np.ndarray, Trainer]]:
    """For each split, the `sources` of its own columns' fields, and a trainer on those."""
    for number, (split, own) in enumerate(zip(trainer.splits, columns, strict=True)):
        fields, seed = np.isin(sources, own), trainer.seed + number
        yield sources[fields], _narrowed(trainer, fields, splits=[split], seed=seed, progress=False)


def _rounds(trainer: Trainer, sources: np.ndarray) -> Iterator[Round]:
    objective, columns = trainer.objective, [np.unique(sources)] * len(trainer.splits)
    rows, least = max(len(train) for train, _ in trainer.splits), np.inf
    rankers = [plans.plan_at(p, rows, objective.classifies, {}) for p in portfolio.FOR_RANKING]
    while True:
        outputs, importances = [], []
        for own_sources, one in _on_own_columns(trainer, sources, columns):
            tried = one.on_folds(rankers)
            outputs.append(np.mean([each.outputs for each in tried], 0))
            total = sum(_importance(one, each) for each in tried)
            importances.append(np.bincount(own_sources, total, sources.max() + 1))
        held_out = np.concatenate(outputs)
        factor, shifts = objective.calibration(held_out, *trainer.truth)
        cost = objective.cost(factor * held_out + shifts, *trainer.truth)[0]
        yield Round(columns, np.sum(importances, 0), cost)
        count, least = len(columns[0]), min(least, cost)
        if count == 1 or cost > least + HOPELESS:
            return
        count = count // 2 if count > 32 else min(count * 3 // 4, count - 1)
        columns = [_strongest(*each, count) for each in zip(columns, importances, strict=True)]


def _importance(trainer: Trainer, tried: Tried) -> np.ndarray:
    """Each field's share of the variance that the inputs give the first layer."""
    encoder = trainer.encoders[tried.member.plan.style]
    rows = trainer.splits[0][0]
    inputs = encoder(trainer.matrix[rows[:: len(rows) * encoder.width // 2**22 + 1]])
    weight = next(tried.member.networks[0].children()).weight.detach().numpy()
    # A field's inputs rise together, so their deviations add up, and not their variances.
    parts = np.linalg.norm(weight, axis=0) * inputs.std(0)
    variances = np.bincount(encoder.fields, parts, trainer.matrix.shape[1]) ** 2
    return variances / (variances.sum() or 1)


def _strongest(columns: np.ndarray, importance: np.ndarray, count: int) -> np.ndarray:
    return np.sort(columns[np.argsort(-importance[columns], kind="stable")[:count]])
