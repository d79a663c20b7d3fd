"""Metrics: functions of (output, target), or the names of scikit-learn's scorers."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.nn import functional as F
from tinyreg.nn.tasks import option_of, task_of

Metric = Callable[[Any, Any], Any]
Metrics = Mapping[str, Metric | str] | Sequence[str] | str


def by_name(metrics: Metrics | None, loss: Any) -> dict[str, Metric]:
    """Each metric as a function, under the name that it is reported by."""
    named: Any = [metrics] if isinstance(metrics, str) else metrics or {}
    if isinstance(named, list | tuple) and all(isinstance(name, str) for name in named):
        named = {name: name for name in named}
    if not isinstance(named, Mapping) or "loss" in named:
        raise ValueError(
            'metrics must map names other than "loss" to functions, or list the names of '
            f"scikit-learn's scorers, not {metrics}"
        )
    return {name: f if callable(f) else NamedScorer(f, loss) for name, f in named.items()}


class NamedScorer:
    """One of scikit-learn's scorers as a function of (output, target). Higher is always better."""

    def __init__(self, name: str, loss: Any) -> None:
        from sklearn.metrics import get_scorer_names  # slow to import

        if name not in (known := get_scorer_names()):
            raise ValueError(
                'a metric or scoring must be a function of (output, target), a study\'s "loss" or '
                f'"calibrated_loss", or one of {", ".join(known)}; not {name!r}'
            )
        self.__name__, self.task = name, task_of(loss)
        self.ignored = option_of(loss, "ignore_index", -100)
        is_poisson = getattr(loss, "func", loss) is F.poisson_nll_loss
        self.gives_logs = option_of(loss, "log_input", is_poisson)
        words = {"r2", "variance", "error", "deviance"}
        self.of_numbers = not words.isdisjoint(name.split("_"))
        if self.task == "regression" and not self.of_numbers:
            raise ValueError(f'{name} scores classes, but the loss is for regression: try "r2"')

    def __call__(self, output: Any, target: Any) -> float:
        from sklearn.metrics import get_scorer

        from tinyreg.training.predictions import Predictions

        if not (isinstance(output, Tensor) and isinstance(target, Tensor)):
            raise TypeError(
                f"{self.__name__} needs one output and one target: pass a function of "
                "(output, target) that picks the parts to score"
            )
        values, truth = output.detach().double(), target.detach().numpy()
        has_labels = truth.dtype.kind in "iu" and values.ndim == truth.ndim + 1
        if self.task == "classes" or (self.task is None and has_labels and values.shape[1] > 1):
            answers, truth = self._of_classes(values, truth if has_labels else truth.argmax(1))
        elif self.of_numbers and self.task in (None, "regression"):
            answers = {"predict": _by_row((values.exp() if self.gives_logs else values).numpy())}
            truth = _by_row(truth)
        else:
            answers, truth = self._of_yes_or_no(values), (_by_row(truth) > 0.5).astype(int)
        if not all(np.isfinite(answer).all() for answer in answers.values()):
            return np.nan  # as the loss of a diverged model is
        predictions = Predictions(self.__name__, answers)
        return float(get_scorer(self.__name__)(predictions, None, truth))

    def _of_classes(self, scores: Tensor, labels: np.ndarray) -> tuple[dict[str, Any], np.ndarray]:
        counted = labels.ravel() != self.ignored
        scores = scores.movedim(1, -1).reshape(-1, scores.shape[1])
        if self.task is None and scores.min() >= 0 and (scores.sum(1) - 1).abs().max() < 1e-4:
            scores = scores.log()  # the model ends in a softmax
        logs = scores.log_softmax(1).clamp(min=-1e30).numpy()[counted]
        margins = logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs
        answers = {"predict": logs.argmax(1), "predict_proba": np.exp(logs)}
        return answers | {"decision_function": margins}, labels.ravel()[counted]

    def _of_yes_or_no(self, values: Tensor) -> dict[str, Any]:
        answers = {"decision_function": _by_row(values.numpy())}
        if self.task is not None:  # a user's loss may take logits or probabilities
            yes = _by_row((values.sigmoid() if self.task == "logits" else values).numpy())
            answers["predict"] = (yes > 0.5).astype(int)
            answers["predict_proba"] = np.c_[1 - yes, yes] if yes.ndim == 1 else yes
        return answers


def _by_row(array: np.ndarray) -> np.ndarray:
    """A flat vector if each row has one value, and otherwise a matrix."""
    return array.ravel() if array.size == len(array) else array.reshape(len(array), -1)
