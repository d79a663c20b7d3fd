"""Finds out, by training for a few steps, whether trials can run in threads.

They can if their steps are replayed, which releases the interpreter's lock, and if their code
changes nothing that they share.
"""

import dataclasses
import functools
import threading
import warnings
from types import FunctionType, MethodType
from typing import Any

from tinyreg.autograd.graph import tick
from tinyreg.reach.snapshot import Snapshot
from tinyreg.regularizers.protocol import STAGES, scheduled
from tinyreg.replay import World
from tinyreg.selection.candidates import Candidate
from tinyreg.selection.running.trials import Problem
from tinyreg.selection.splitting.folds import Fold
from tinyreg.training import History
from tinyreg.training.capture import foreign_code

EPOCHS = 3  # of one step each: the first allocates, the second is recorded, the third replayed

_filters_lock = threading.Lock()  # overlapping `catch_warnings` blocks would leave a filter behind


def suits_threads(problem: Problem, candidate: Candidate, fold: Fold) -> bool:
    """Whether a short trial is replayed, and leaves all that other trials can reach as it was."""
    try:
        # These two are never trained, so only what they share with the trial can change.
        model, optimizer, _ = problem.set_up(candidate, fold)
    except Exception:  # the trials will report it
        return False
    recipe = candidate.regularizers
    in_steps = {"code": [model, optimizer, problem.loss, recipe]}
    if World(in_steps, scheduled).obstacle:
        return False
    # Code that runs between steps is never replayed, so it may call anything.
    stages = [getattr(type(part), stage) for part in recipe for stage in ("start", *STAGES)]
    world = World(in_steps | {"stages": stages})
    before, began = Snapshot(world.places), tick()
    return (
        _first_steps(problem, candidate, fold).captured
        and not any(before.changes())
        and all(tensor._version[0] <= began for tensor in world.tensors)
    )


def ingredients(candidate: Candidate) -> list[Any]:
    """What a probe of this candidate vouches for. tinyreg's own parts count with any settings."""
    parts = candidate.make_model, candidate.optimizer, candidate.scheduler, *candidate.regularizers
    return [part if any(foreign_code([part])) else _kind(part) for part in parts]


def _kind(part: Any) -> Any:
    if isinstance(part, functools.partial):
        return _kind(part.func)
    if isinstance(part, MethodType):
        return part.__func__
    return part if part is None or isinstance(part, type | FunctionType) else type(part)


def _first_steps(problem: Problem, candidate: Candidate, fold: Fold) -> History:
    """The history of a few epochs of one batch, each followed by an evaluation."""
    size = candidate.batch_size or 32
    fold = fold._replace(train=fold.train[:size], held_out=fold.held_out[:size])
    problem = dataclasses.replace(problem, curves=True, weights=None)
    with _filters_lock, warnings.catch_warnings():
        # A regularizer whose time has not come in so short a run would say so.
        warnings.filterwarnings("ignore", category=UserWarning, module="tinyreg")
        try:
            return problem.fit(dataclasses.replace(candidate, epochs=EPOCHS), fold)[1]
        except Exception as error:
            history: Any = getattr(error, "history", History())
            return history
