"""Early stopping."""

import math
import sys
from typing import ClassVar

from tinyreg.regularizers import snapshots
from tinyreg.regularizers.protocol import InactiveError, Regularizer
from tinyreg.regularizers.settings import option, require_count
from tinyreg.regularizers.site import Site, held_by

NEVER_FINITE = (
    "the validation loss was never a finite number, but NaN or infinite in every epoch. Look for "
    "validation rows outside the range that the model or the loss accepts, or labels that are all "
    "ignored"
)


class EarlyStopping(Regularizer):
    """Stops on the `patience`-th epoch in a row without a new best validation score.

    `monitor` names the score: "loss", "accuracy" or a metric. `maximize` says whether higher is
    better, and may be left out for those two and for the names of scikit-learn's scorers.

    However training ends, the best epoch's weights and buffers come back: the averaged ones, if the
    recipe averages.
    """

    patience: int = 10
    monitor: str = option("loss")
    maximize: bool | None = option(None)
    needs_validation: ClassVar = True
    sole_role: ClassVar = "choose the epoch to keep"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count(self, "patience", 1)
        if not isinstance(self.monitor, str):
            raise TypeError(f"EarlyStopping: monitor must be a score's name, not {self.monitor!r}")

    def start(self, site: Site) -> None:
        site.derived = dict(site.model.named_parameters())  # those that `best` was copied from
        site.state.update(best_loss=math.inf, best_epoch=None, waited=0, best={})

    def end_epoch(self, site: Site, validation_loss: float | None) -> bool:
        state, loss = site.state, self._as_loss(site.scores)
        if loss < state["best_loss"]:  # never so for NaN
            with site.evaluating():
                best = snapshots.snapshot(site.model)
            site.derived = dict(site.model.named_parameters())
            state.update(best_loss=loss, best_epoch=site.epoch, waited=0, best=best)
        else:
            state["waited"] += 1
        return state["waited"] >= self.patience

    def _as_loss(self, scores: dict[str, float]) -> float:
        """The monitored score, negated if higher is better."""
        name = self.monitor if self.monitor in scores else self.monitor.removeprefix("validation_")
        if name == "loss" and name not in scores:
            raise InactiveError(f"{self} needs a validation loss: pass one to end_epoch()")
        if name not in scores:
            raise InactiveError(
                f"{self} finds no {name!r} among the scores {list(scores)}: add it to fit's "
                f"metrics=, or in your own loop call end_epoch(loss, {name}=...)"
            )
        maximize = self.maximize
        if maximize is None:
            maximize = name.removeprefix("train_") != "loss"
            if maximize and not is_scorer_name(name.removeprefix("train_")):
                raise ValueError(
                    f"{self} cannot tell whether a higher {name} is better: "
                    "pass maximize=True or False"
                )
        return -scores[name] if maximize else scores[name]

    def finish(self, site: Site) -> None:
        if site.ending and site.state["waited"] and site.state["best_epoch"] is None:
            reason = NEVER_FINITE if self.monitor == "loss" else f"{self.monitor} was never finite"
            raise InactiveError(f"{self} has no epoch to keep: {reason}")
        if not (changed := _changed_since_best(site)):
            return snapshots.restore(site.model, site.state["best"])
        problem = (
            f"{self} cannot restore the best epoch, as {changed} were removed, replaced or "
            "resized since: change the model after the `with` block"
        )
        if site.ending or not (error := sys.exception()):
            raise InactiveError(problem)
        error.add_note(problem)  # the error that ended the loop matters more


def is_scorer_name(name: str) -> bool:
    """Whether scikit-learn has a scorer of this name. For all of those, higher is better."""
    if name in ("loss", "accuracy"):
        return name == "accuracy"
    from sklearn.metrics import get_scorer_names  # slow to import

    return name in get_scorer_names()


def _changed_since_best(site: Site) -> list[str]:
    """The names whose best values no longer belong in the model."""
    tensors, held = snapshots.tensors_of(site.model), held_by(site.optimizer)
    trained = {name: p for name, p in site.derived.items() if p in held}
    return [
        name
        for name, array in site.state["best"].items()
        if (tensor := tensors.get(name)) is None
        or tensor.shape != array.shape
        or trained.get(name, tensor) is not tensor
    ]
