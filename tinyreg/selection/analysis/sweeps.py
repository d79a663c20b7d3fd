"""Curves over the strength of a regularizer, and over the amount of training data."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tinyreg._nested import is_nest
from tinyreg.nn import Module
from tinyreg.regularizers.selectors import select_weights
from tinyreg.selection import report
from tinyreg.selection.candidates import Candidate
from tinyreg.selection.running.runner import Runner
from tinyreg.selection.running.trials import Trial, first_failure
from tinyreg.selection.scoring.scores import Score, evaluate_whole
from tinyreg.selection.scoring.uncertainty import HeldOut
from tinyreg.selection.splitting.folds import Fold

_LOSSES = {"train_loss", "validation_loss", "error", "bias", "variance"}  # these share an axis


class Sweep(dict[str, list[float]]):
    """Columns of figures by name, averaged over folds. The first is the one that was varied.

    `pandas.DataFrame(sweep)` makes it a frame. A run that failed is NaN, and is in `failures`.
    """

    def __init__(self) -> None:
        self.failures: list[str] = []

    def add(self, figures: dict[str, float], trials: Sequence[Trial]) -> None:
        for column, figure in figures.items():
            self.setdefault(column, []).append(figure)
        if failure := first_failure(trials):
            name, value = next(iter(figures.items()))
            self.failures.append(f"At {name} {value:g}, a run {failure}")

    def plot(self, axes: Sequence[Any] | None = None) -> Any:
        """Draw the losses in one panel, and each other column in its own. Returns the axes."""
        varied, *columns = self
        losses = [name for name in columns if name in _LOSSES]
        panels = [losses, *([name] for name in columns if name not in losses)]
        if axes is None:
            axes = report.axes(len(panels), figsize=(4.5 * len(panels), 3.5), squeeze=False)[0]
        least = min((value for value in self[varied] if value > 0), default=1)
        for ax, names in zip(axes, panels, strict=True):
            for name in names:
                ax.plot(self[varied], self[name], "o-", label=name.replace("_", " "))
            ax.set_xlabel(varied)
            if varied == "strength":
                ax.set_xscale("symlog", linthresh=least, linscale=0.5)  # has a place for zero
            ax.legend()
        return axes

    def __repr__(self) -> str:
        rows = [[f"{value:.4g}" for value in row] for row in zip(*self.values(), strict=True)]
        return "\n".join([report.aligned([list(self), *rows]), *self.failures])


class Path(Sweep):
    """`dropped` maps features, the first to go first, to the strength from which each is unused."""

    @cached_property
    def dropped(self) -> dict[Any, float]:  # `path` sets it, if it can tell
        raise AttributeError(
            "dropped names the columns of one input array, but this model takes a tuple or a dict: "
            'see the column "sparsity" instead'
        )

    def __repr__(self) -> str:
        dropped = getattr(self, "dropped", {})
        order = ", ".join(f"{name} ({strength:.3g})" for name, strength in dropped.items())
        table = super().__repr__()
        return f"{table}\nFeatures in the order they are dropped: {order}" if order else table


def path(
    make_model: Callable[[], Module],
    data: Any,
    *,
    regularizer: Callable[[float], Any],
    strengths: Iterable[float],
    optimizer: Callable[..., Any],
    epochs: int,
    batch_size: int | None = None,
    scheduler: Callable[..., Any] | None = None,
    **options: Any,
) -> Path:
    """The losses, the weights' norm and their share of exact zeros, at each strength.

    `regularizer` makes a recipe from a strength, as the class `GroupLasso` does. A feature counts
    as dropped once the first layer ignores it in most folds. `options` are `loss` and the
    arguments of `select` that say how trials are split and run.
    """
    levels = sorted_strengths(strengths)
    candidates = [
        Candidate(regularizer(s), optimizer, epochs, batch_size, scheduler) for s in levels
    ]
    runner, result = Runner(make_model, data, **options), Path()
    runner.require_use_of_unlabeled([candidate.regularizers for candidate in candidates])
    features = []
    if not is_nest(x := runner.splits.x):
        features, result.dropped = runner.converter.columns or list(range(x[0].size)), {}
    losses, sizes = _Losses(runner), np.zeros(len(features))
    for strength, candidate, trials in zip(levels, candidates, runner.run(candidates), strict=True):
        runs, norms = [], []
        for trial in () if first_failure(trials) else trials:
            model = runner.problem.model(candidate, trial)
            weights = [w._array for w in select_weights(model, None, "a path").values()]
            flat = np.concatenate([weight.ravel() for weight in weights])
            runs.append((np.linalg.norm(flat), np.mean(flat == 0)))
            if weights[0].shape[1:] == sizes.shape:
                norms.append(np.linalg.norm(weights[0], axis=0))
        norm, sparsity = np.mean(runs, axis=0).tolist() if runs else (np.nan, np.nan)
        figures = {"strength": strength} | losses(candidate, runner.splits.folds, trials)
        result.add(figures | {"norm": norm, "sparsity": sparsity}, trials)
        if norms:
            unused = np.mean(np.equal(norms, 0), axis=0) > 0.5
            # Features that drop out together are ordered by their norms at the previous strength.
            gone = dict.fromkeys(features[i] for i in np.argsort(sizes, kind="stable") if unused[i])
            still = {name: since for name, since in result.dropped.items() if name in gone}
            result.dropped = still | {name: strength for name in gone if name not in still}
            sizes = np.mean(norms, axis=0)
    return result


def sorted_strengths(strengths: Iterable[float]) -> list[float]:
    levels = sorted(map(float, strengths))
    if not levels:
        raise ValueError("strengths is empty: pass some, such as numpy.geomspace(1e-4, 1e-1, 10)")
    return levels


def learning_curve(
    make_model: Callable[[], Module],
    data: Any,
    *,
    optimizer: Callable[..., Any],
    epochs: int,
    shares: Iterable[float] = (0.1, 0.2, 0.4, 0.7, 1.0),
    regularizers: Any = (),
    batch_size: int | None = None,
    scheduler: Callable[..., Any] | None = None,
    **options: Any,
) -> Sweep:
    """The losses after training on growing `shares` of the rows, each for the same `epochs`.

    `options` are `loss` and the arguments of `select` that say how trials are split and run.
    """
    shares = sorted(shares)
    if not shares or not all(0 < share <= 1 for share in shares):
        raise ValueError(f"shares must be above 0 and at most 1, not {shares}")
    candidate = Candidate(regularizers, optimizer, epochs, batch_size, scheduler)
    runner, result = Runner(make_model, data, **options), Sweep()
    runner.require_use_of_unlabeled(candidate.regularizers)
    parts = [[_part(fold, share) for fold in runner.splits.folds] for share in shares]
    (trials,) = runner.run([candidate], [fold for folds in parts for fold in folds])
    losses, finished = _Losses(runner), iter(trials)
    for folds in parts:
        done = [next(finished) for _ in folds]
        rows = round(np.mean([len(fold.train) for fold in folds]))
        result.add({"rows": rows} | losses(candidate, folds, done), done)
    return result


def _part(fold: Fold, share: float) -> Fold:
    """A fold with fewer training rows. Smaller parts lie within larger ones."""
    shuffled = np.random.default_rng(fold.seed % 2**64).permutation(fold.train)
    return fold._replace(train=np.sort(shuffled[: max(round(share * len(shuffled)), 1)]))


class _Losses:
    """Gives both losses in evaluation mode. That of the held-out rows is a study's score."""

    def __init__(self, runner: Runner) -> None:
        self.problem = runner.problem
        self.held_out = HeldOut(runner.splits, Score("loss", runner.problem.loss))

    def __call__(
        self, candidate: Candidate, folds: Sequence[Fold], trials: Sequence[Trial]
    ) -> dict[str, float]:
        if first_failure(trials):
            return {"train_loss": np.nan, "validation_loss": np.nan}
        problem, fitted = self.problem, []
        for fold, trial in zip(folds, trials, strict=True):
            data = problem.rows(fold.train)
            fitted.append(
                evaluate_whole(problem.model(candidate, trial), data, problem.loss)["loss"]
            )
        scored = self.held_out.total(self.held_out.pool(trials)[0])
        return {"train_loss": float(np.mean(fitted)), "validation_loss": scored}
