"""`bias_variance`: how much of the error is systematic, and how much is the luck of the sample."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tinyreg._arguments import require_count
from tinyreg._nested import leaves
from tinyreg.autograd.graph import wrap
from tinyreg.nn import Module
from tinyreg.nn.tasks import option_of
from tinyreg.selection import report
from tinyreg.selection.analysis.sweeps import Sweep, sorted_strengths
from tinyreg.selection.candidates import Candidate
from tinyreg.selection.running.runner import Runner
from tinyreg.selection.running.trials import Trial, first_failure
from tinyreg.selection.splitting.folds import reseeded


class Decomposition(NamedTuple):
    """`error` = `bias` + `variance`. `bias` is squared, and includes the noise in the targets."""

    error: float
    bias: float
    variance: float

    def __repr__(self) -> str:
        meanings = (
            "mean squared error on the validation rows: the sum of the next two",
            "what the average model gets wrong, including the noise in the targets",
            "how much the models differ from one training sample to the next",
        )
        rows = zip(self._fields, (f"{value:.4g}" for value in self), meanings, strict=True)
        return report.aligned(list(rows))


def bias_variance(
    make_model: Callable[[], Module],
    data: Any,
    *,
    validation: Any,
    optimizer: Callable[..., Any],
    epochs: int,
    samples: int = 20,
    regularizers: Any = (),
    batch_size: int | None = None,
    scheduler: Callable[..., Any] | None = None,
    **options: Any,
) -> Decomposition:
    """Train on bootstrap `samples` of the rows, and split the squared error on `validation`.

    For classes that is the error of the probabilities, the Brier score. `options` are `loss` and
    the arguments of `select` that say how trials run.
    """
    candidate = Candidate(regularizers, optimizer, epochs, batch_size, scheduler)
    runner, (trials,) = _bootstrap(make_model, data, validation, [candidate], samples, options)
    if failure := first_failure(trials):
        raise RuntimeError(f"one of the runs {failure}")
    return _decompose(runner, trials)


def bias_variance_path(
    make_model: Callable[[], Module],
    data: Any,
    *,
    validation: Any,
    regularizer: Callable[[float], Any],
    strengths: Iterable[float],
    optimizer: Callable[..., Any],
    epochs: int,
    samples: int = 20,
    batch_size: int | None = None,
    scheduler: Callable[..., Any] | None = None,
    **options: Any,
) -> Sweep:
    """`bias_variance` at each strength, on the same samples and from the same initial weights.

    `regularizer` makes a recipe from a strength, as the class `L2` does.
    """
    levels, result = sorted_strengths(strengths), Sweep()
    candidates = [
        Candidate(regularizer(s), optimizer, epochs, batch_size, scheduler) for s in levels
    ]
    runner, runs = _bootstrap(make_model, data, validation, candidates, samples, options)
    unknown = Decomposition(np.nan, np.nan, np.nan)
    for strength, trials in zip(levels, runs, strict=True):
        parts = unknown if first_failure(trials) else _decompose(runner, trials)
        result.add({"strength": strength} | parts._asdict(), trials)
    return result


def _bootstrap(
    make_model: Callable[[], Module],
    data: Any,
    validation: Any,
    candidates: Sequence[Candidate],
    samples: int,
    options: dict[str, Any],
) -> tuple[Runner, Sequence[Sequence[Trial]]]:
    """Train each candidate on the same samples of the rows, drawn with replacement."""
    require_count(samples, "samples", least=2)
    if validation is None:
        raise ValueError("the error is measured on held-out rows: pass validation=(x, y)")
    if "repeats" in options:
        raise TypeError("each sample has its own seed: pass more samples=, not repeats=")
    runner = Runner(make_model, data, validation=validation, **options)
    runner.require_use_of_unlabeled([candidate.regularizers for candidate in candidates])
    _only(runner.splits.y, "targets")  # refuses several targets before any training
    whole, random = runner.splits.final, np.random.default_rng(runner.seed % 2**64)
    draws = enumerate(random.choice(whole.train, (samples, len(whole.train))))
    folds = [reseeded(whole, number)._replace(train=rows) for number, rows in draws]
    return runner, runner.run(candidates, folds)


def _decompose(runner: Runner, trials: Sequence[Trial]) -> Decomposition:
    outputs = np.stack([_only(trial.outputs, "outputs") for trial in trials]).astype(float)
    targets = _only(runner.splits.y, "targets")[runner.splits.final.held_out]
    task = runner.converter.task
    if task == "classes":
        outputs = np.moveaxis(wrap(outputs).softmax(2).numpy(), 2, -1)
        if targets.size == outputs[0].size:  # probabilities
            targets = np.moveaxis(targets, 1, -1)
        else:
            counted = targets != option_of(runner.problem.loss, "ignore_index", -100)
            outputs = outputs[:, counted.reshape(outputs.shape[1:-1])]
            targets = targets[counted][:, None] == np.arange(outputs.shape[-1])
    elif task == "logits":
        outputs = wrap(outputs).sigmoid().numpy()
    if targets.size != outputs[0].size:
        raise ValueError(
            f"outputs of shape {outputs.shape[1:]} do not match targets of shape {targets.shape}: "
            "for classes, use a built-in loss such as nn.CrossEntropyLoss()"
        )
    per_row = outputs.shape[-1] if task == "classes" else 1  # a Brier score sums over classes
    targets = targets.reshape(outputs.shape[1:])
    if (missing := np.isnan(targets)).any():
        outputs, targets = outputs[:, ~missing], targets[~missing]
    error = per_row * float(np.mean((outputs - targets) ** 2))
    variance = per_row * float(outputs.var(axis=0, ddof=1).mean())
    return Decomposition(error, error - variance, variance)


def _only(nest: Any, noun: str) -> np.ndarray:
    if len(parts := leaves(nest)) > 1:
        raise ValueError(
            f"bias and variance split the squared error of one output, but there are {len(parts)} "
            f"{noun}: pass a model that returns one of its heads, with that head's target and loss"
        )
    return parts[0]
