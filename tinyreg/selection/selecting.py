"""`select`: compare given recipes."""

import functools
import os
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

from tinyreg._tensor import Tensor
from tinyreg.nn import Module
from tinyreg.ops.index import slicing
from tinyreg.optim import Optimizer
from tinyreg.selection.candidates import Candidate
from tinyreg.selection.running.runner import Runner
from tinyreg.selection.scoring.scores import Score, Scoring
from tinyreg.selection.study import Study

Function = TypeVar("Function", bound=Callable[..., Any])


def _slicing_tensors(function: Function) -> Function:
    """PyTorch has a `select(input, dim, index)`, which its scripts must find under this name."""

    @functools.wraps(function)
    def either(*args: Any, **kwargs: Any) -> Any:
        on_tensor = isinstance(args[0] if args else kwargs.get("input"), Tensor)
        return (slicing.select if on_tensor else function)(*args, **kwargs)

    return cast(Function, either)


@_slicing_tensors
def select(
    make_model: Callable[[], Module],
    data: Any,
    *,
    loss: Any,
    optimizer: Callable[..., Optimizer],
    candidates: Iterable[Any],
    epochs: int,
    batch_size: int | None = None,
    scheduler: Callable[..., Any] | None = None,
    validation: Any = None,
    unlabeled: Any = None,
    cv: Any = None,
    groups: Any = None,
    repeats: int = 1,
    scoring: Scoring = "loss",
    maximize: bool | None = None,
    seed: int | None = None,
    n_jobs: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    capture: bool | None = None,
    progress: bool | None = None,
) -> Study:
    """Train each recipe, and the empty one, from the same weights and in the same batch order.

    make_model, optimizer, scheduler: functions of nothing, of the parameters, of the optimizer.
    data, validation: pairs (x, y). With `validation`, the model trains on `data` alone.
    unlabeled: inputs without targets, for the recipes that use them. Each split leaves out the
        copies of its held-out rows.
    cv, groups: a number of shuffled folds (5 by default; stratified if there are classes) or a
        scikit-learn splitter, and a label for rows that must stay together. A number of folds
        also keeps copies of a row together. The winner is then trained on all of `data`.
    repeats: how many seeds each split is trained with.
    scoring: "loss", "accuracy", "calibrated_loss" (after fitting one temperature), the name of a
        scikit-learn scorer, or a function of (output, target), for which `maximize` says whether
        higher is better.
    n_jobs: how many trials run at once, by default one on each core. It never changes a result.
    checkpoint: a folder that keeps finished trials, so that an interrupted study can continue.

    The other arguments are those of `fit`. Given a tensor, this is PyTorch's `select` instead.
    """
    score = Score(scoring, loss, maximize)
    if isinstance(candidates, dict) or not isinstance(candidates, Iterable):
        raise TypeError(f"candidates must be a list of recipes, not {candidates!r}")
    distinct: list[Candidate] = []
    for recipe in ((), *candidates):
        candidate = Candidate(recipe, optimizer, epochs, batch_size, scheduler)
        if candidate not in distinct:
            distinct.append(candidate)
    runner = Runner(
        make_model,
        data,
        loss=loss,
        validation=validation,
        unlabeled=unlabeled,
        cv=cv,
        groups=groups,
        repeats=repeats,
        seed=seed,
        n_jobs=n_jobs,
        checkpoint=checkpoint,
        capture=capture,
        progress=progress,
        curves=True,
    )
    runner.require_use_of_unlabeled([candidate.regularizers for candidate in distinct])
    study = Study(runner, score)
    study._conclude(study._try(distinct), len(distinct) - 1)
    return study
