"""Scores of held-out outputs."""

import math
import threading
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tinyreg._arguments import checks_flags
from tinyreg._nested import is_nest, map_leaves
from tinyreg._tensor import Tensor
from tinyreg.autograd import no_grad
from tinyreg.autograd.graph import wrap
from tinyreg.nn import Module
from tinyreg.nn.tasks import task_of
from tinyreg.reach import is_ours
from tinyreg.selection.running.trials import own_copy
from tinyreg.selection.scoring.temperature import Temperature
from tinyreg.training.evaluation import evaluate
from tinyreg.training.metrics import Metrics, NamedScorer, by_name
from tinyreg.training.scoring import Scorer

NAMES = ("loss", "accuracy", "calibrated_loss")

_FILTERS = threading.RLock()  # overlapping threads would restore each other's warning filters

Scoring = str | Callable[[Tensor, Tensor], Any]


class Score:
    """What ranks candidates. Times `sign`, lower is better."""

    @checks_flags
    def __init__(self, scoring: Scoring, loss: Any, maximize: bool | None = None) -> None:
        scorer = None if callable(scoring) or scoring in NAMES else NamedScorer(scoring, loss)
        self.scoring, self.loss, self.task = scorer or scoring, loss, task_of(loss)
        if callable(scoring) == (maximize is None):
            raise ValueError(
                "a scoring function needs maximize=True or False, and a named score needs neither"
            )
        if self.task == "regression" and scoring in NAMES[1:]:
            raise ValueError(f'regression has no {scoring}: use scoring="loss"')
        if self.task is None and scoring == "calibrated_loss":
            raise ValueError('only a built-in loss can be calibrated: use scoring="loss"')
        self.sign = -1 if maximize or scorer or scoring == "accuracy" else 1
        self.name = scoring if isinstance(scoring, str) else getattr(scoring, "__name__", "score")

    @property
    def is_known_mean(self) -> bool:
        """Whether this is sure to be a mean over rows. The user's code may compare rows instead."""
        if callable(self.scoring):
            return False
        loss = self.loss.func if isinstance(self.loss, partial) else self.loss
        return self.scoring == "accuracy" or (self.task is not None and is_ours(loss))

    def __call__(self, outputs: Any, targets: Any) -> float:
        """The score of one set of outputs, which are `tempered` already."""
        if self.scoring == "accuracy" and (is_nest(outputs) or is_nest(targets)):
            raise ValueError(
                "several outputs or targets have no single accuracy: "
                'use scoring="loss", or a function of (outputs, targets)'
            )
        output, target = map_leaves(lambda array: wrap(array.copy()), (outputs, targets))
        scorer = Scorer(own_copy(self.loss), {})
        target = scorer.line_up(output, target)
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

    def or_nan(self, outputs: Any, targets: Any) -> float:
        """The score, or NaN where it is undefined, as ROC AUC is on rows of one class."""
        try:
            with _FILTERS, warnings.catch_warnings(action="ignore"):
                return self(outputs, targets)
        except Exception:  # the user's function may refuse them in any way
            return math.nan

    def metric(self, output: Any, target: Any) -> float:
        """This score as one of `evaluate`'s metrics."""
        return self.or_nan(*map_leaves(Tensor.numpy, (output, target)))

    def tempered(self, outputs: np.ndarray, temperature: float) -> np.ndarray:
        """The outputs, with their logits divided by a temperature."""
        form: Any = "log probabilities" if self.task == "classes" else self.task
        return Temperature(temperature, form)(wrap(outputs)).numpy()


def evaluate_whole(
    model: Module, data: Any, loss: Any, metrics: Metrics | None = None
) -> dict[str, float]:
    """`evaluate`, but the user's own loss sees all rows at once, as it does in a study's folds."""
    score, key = Score("loss", loss), "loss of all rows"
    if not score.is_known_mean:
        metrics = {**by_name(metrics, loss), key: score.metric}
    scores = evaluate(model, data, loss=own_copy(loss), metrics=metrics)
    scores["loss"] = scores.pop(key, scores["loss"])
    return scores
