"""Scores of held-out outputs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.autograd import no_grad
from tinyreg.autograd.graph import wrap
from tinyreg.nn.tasks import task_of
from tinyreg.selection.trials import own_copy
from tinyreg.training.scoring import Scorer

NAMES = ("loss", "accuracy", "calibrated_loss")

Scoring = str | Callable[[Tensor, Tensor], Any]


class Score:
    """What ranks candidates. Times `sign`, lower is better."""

    def __init__(self, scoring: Scoring, loss: Any, maximize: bool | None = None) -> None:
        self.scoring, self.loss, self.task = scoring, loss, task_of(loss)
        if not callable(scoring) and scoring not in NAMES:
            raise ValueError(
                f"scoring must be one of {NAMES} or a function of (output, target), not {scoring!r}"
            )
        if callable(scoring) == (maximize is None):
            raise ValueError(
                "a scoring function needs maximize=True or False, and a named score needs neither"
            )
        if self.task == "regression" and scoring in NAMES[1:]:
            raise ValueError(f'regression has no {scoring}: use scoring="loss"')
        if self.task is None and scoring == "calibrated_loss":
            raise ValueError('only a built-in loss can be calibrated: use scoring="loss"')
        self.sign = -1 if maximize or scoring == "accuracy" else 1
        self.name = scoring if isinstance(scoring, str) else getattr(scoring, "__name__", "score")

    def __call__(self, outputs: np.ndarray, targets: np.ndarray) -> float:
        """The score of outputs that `calibrate` has seen."""
        scorer, output = Scorer(own_copy(self.loss), {}), wrap(outputs.copy())
        target = scorer.line_up(output, wrap(targets.copy()))
        with no_grad():
            if callable(self.scoring):
                return float(self.scoring(output, target))
            scorer.add(target, scorer.loss(output, target), None)
        if self.scoring != "accuracy":
            return scorer.collect()[0]
        scorer.add_hits(output, target)
        if (accuracy := scorer.collect()[2]) is None:
            raise ValueError('these targets are no classes, so use scoring="loss"')
        return accuracy

    def calibrate(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, float]:
        """The outputs at the temperature with the lowest loss, if this score fits one, and that."""
        if self.scoring != "calibrated_loss":
            return outputs, 1.0
        from scipy.optimize import minimize_scalar  # slow to import

        best = minimize_scalar(
            lambda log: self(self._tempered(outputs, np.exp(log)), targets),
            bounds=(-4, 6),
            options={"xatol": 0.01},
        )
        temperature = float(np.exp(best.x))
        return self._tempered(outputs, temperature), temperature

    def _tempered(self, outputs: np.ndarray, temperature: float) -> np.ndarray:
        output = wrap(outputs)
        if self.task == "probabilities":
            return (output.logit(1e-7) / temperature).sigmoid().numpy()
        scaled = output / temperature
        return (scaled.log_softmax(1) if self.task == "classes" else scaled).numpy()
