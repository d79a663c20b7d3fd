"""`search`: find a recipe."""

import ast
import contextlib
import dataclasses
import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from html import escape
from typing import Any, cast

import numpy as np

from tinyreg import nn, regularizers, transforms
from tinyreg._ranges import ranges_in
from tinyreg.nn import Module
from tinyreg.selection import ablation
from tinyreg.selection.built_in_space import RATE
from tinyreg.selection.candidates import Candidate, brief
from tinyreg.selection.committee import Committee
from tinyreg.selection.running.runner import Runner
from tinyreg.selection.running.trials import build, monitored_scorers
from tinyreg.selection.scoring.scores import Score, Scoring
from tinyreg.selection.scoring.temperature import scaling_weights
from tinyreg.selection.search_budget import Budget, plan
from tinyreg.selection.search_space import Space
from tinyreg.selection.study import Result, Study

ROUND = 12  # recipes proposed at once. It is fixed, so that the workers do not change the result.
ELITE = 8
NUMBER_IMPORTS = {r"\bnp\.": "import numpy as np", r"\binf\b": "from math import inf"}


def search(
    make_model: Callable[[], Module],
    data: Any,
    *,
    loss: Any,
    shape: Sequence[int] | None = None,
    include: Any = None,
    fixed: Any = None,
    exclude: Any = None,
    validation: Any = None,
    unlabeled: Any = None,
    cv: Any = None,
    groups: Any = None,
    repeats: int = 1,
    trials: int | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    scoring: Scoring | None = None,
    maximize: bool | None = None,
    seed: int | None = None,
    n_jobs: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    capture: bool | None = None,
    progress: bool | None = None,
) -> "Search":
    """Find regularizers, their strengths, a learning rate and a length of training.

    shape: views a row as an image (C, H, W) or a signal (C, L), so that warps, shifts and flips are
        tried too. Validation decides whether they help.
    include: regularizers that it may switch on. Any number in them may be a `Between`.
    fixed: regularizers that are always on, in the baseline too. They may hold ranges as well.
    exclude: classes of built-in regularizers or transforms that it must not try.
    unlabeled: inputs without targets. `Consistency` and `VirtualAdversarial` are then tried too.
    trials, epochs: how many recipes the first stage tries, and how long the last one trains. By
        default both follow from the sizes of the data and the model.
    scoring: by default "calibrated_loss" for classes, which does not punish a model for being
        modest, and "loss" for other tasks, or if no weights of the model can hold a temperature.

    The other arguments are those of `select`.
    """
    score = Score("loss" if scoring is None else scoring, loss, maximize)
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
    )
    if scoring is None and _can_be_calibrated(runner):
        score = Score("calibrated_loss", loss)
    budget = plan(runner, trials, epochs, batch_size)
    space = Space(runner, shape, budget.batch_size, include, fixed, exclude)
    return Search(runner, score, budget, space)


def _can_be_calibrated(runner: Runner) -> bool:
    """Whether the model classifies, and its `state_dict()` could hold a temperature."""
    if (task := runner.converter.task) not in (None, "regression"):
        model = build(runner.problem.make_model, runner.seed)
        with contextlib.suppress(Exception):  # the trials will report a model that cannot run
            return bool(scaling_weights(model, runner.splits.x, task)[0])
    return False


class Search(Study):
    """A study of the finalists of a search, beside the best unregularized run that it found."""

    _ablated: ablation.Runs = ()  # old pickles have none

    def __init__(self, runner: Runner, score: Score, budget: Budget, space: Space) -> None:
        super().__init__(runner, score)
        self.budget, self._space = budget, space
        self._failures: list[Result] = []
        self._field: list[tuple[Result, np.ndarray]] = []  # the leaders, each with its point
        self._random = np.random.default_rng(runner.seed % 2**64)
        (_, epochs), *later = budget.stages
        plain = [
            space.training(space.fixed_at(0.5), float(f"{rate:.1g}"), length)
            for length in sorted({math.ceil(epochs / 16), math.ceil(epochs / 4), epochs})
            for rate in np.geomspace(RATE.low, RATE.high, 3)
        ]
        # Ranges in the fixed parts are tuned for the baseline too.
        positions = (0, 0.25, 0.75, 1) if ranges_in(space.fixed) else ()
        recipes = sum(count for count, _ in budget.stages)
        runs = len(plain) + len(positions) + len(later) + recipes
        with runner.expecting(runs * len(runner.splits.folds)):
            baselines = self._try(plain)
            self._raise_if_all_failed(baselines)
            best = min(baselines, key=lambda result: result.rank).candidate
            baselines += self._try(
                [dataclasses.replace(best, regularizers=space.fixed_at(at)) for at in positions]
            )
            # The baseline may train as long as any recipe, so none wins by its epochs alone.
            best = min(baselines, key=lambda result: result.rank).candidate
            baselines += self._try(
                [space.training(best.regularizers, _rate(best), length) for _, length in later]
            )
            for count, length in budget.stages:
                self._stage(count, length)
            finalists = self._field[:ELITE]
            baselines += [result for result, point in finalists if space.is_baseline(point)]
            baseline = min(baselines, key=lambda result: result.rank)
            self._conclude([baseline, *(r for r, _ in finalists if r not in baselines)], recipes)
            if self.winner is not baseline:
                self._ablated = ablation.train(self.winner, space.left_out(finalists[0][1]))
        for result in self.results:
            result.name = _outline(result.candidate)

    def _stage(self, count: int, epochs: int) -> None:
        """Train the best recipes so far (random ones at first) for `epochs`, then similar ones."""
        opening = min(count, max(math.ceil(count / 3), ELITE))
        if self._field:
            self._visit([point for _, point in self._field[:opening]], epochs)
        else:
            self._visit(self._random.random((opening, len(self._space.dials))), epochs)
        for done in range(opening, count, ROUND):
            elite = np.array([point for _, point in self._field[:ELITE]])
            self._visit(_near(elite, min(ROUND, count - done), self._random), epochs)

    def _visit(self, points: Any, epochs: int) -> list[Result]:
        results = self._try([self._space.candidate(point, epochs) for point in points])
        self._failures += [result for result in results if result.failure]
        entries = [*self._field, *zip(results, points, strict=True)]
        # More training can also do harm, so each recipe keeps its best length.
        best: dict[bytes, tuple[Result, np.ndarray]] = {}
        for result, point in sorted(entries, key=lambda entry: entry[0].rank):
            best.setdefault(point.tobytes(), (result, point))
        self._field = list(best.values())[: max(ELITE, math.ceil(self.budget.trials / 3))]
        return results

    @property
    def contributions(self) -> list[ablation.Contribution]:
        """What the winner loses without each of its parts, on the rows that chose it."""
        return ablation.contributions(self.winner, self._ablated)

    @cached_property
    def ensemble(self) -> Module:
        """The average of the finalists' networks. For classes, it gives log probabilities."""
        leaders = dict.fromkeys([self.winner, *(result for result, _ in self._field[:ELITE])])
        members = [result.model for result in leaders if not result.failure]
        classes = self._space.log_loss and self._runner.converter.task == "classes"
        return Committee(members, classes).eval()

    @property
    def code(self) -> str:
        """Python that trains the winner again, given `make_model`, `x`, `y` and `loss`.

        It also needs your own classes, and `validation` or `unlabeled` if the recipe uses those.
        A part that holds a function cannot be written out, so it is taken from `study`.
        """
        candidate, final = self.winner.candidate, self._runner.splits.final
        seed, period = final.seed, candidate.epochs
        if not len(final.held_out):
            candidate = self.winner._without_validation()
        options = ""
        unlabeled = self._space.has_unlabeled and candidate.uses_unlabeled
        # `fit` needs the validation rows to keep their copies out of the unlabelled ones.
        if candidate.needs_validation or (unlabeled and len(final.held_out)):
            options += ", validation=validation"
        if unlabeled:
            options += ", unlabeled=unlabeled"
        if metrics := monitored_scorers(candidate.regularizers):
            options += f", metrics={metrics}"
        kinds, temperature = set(_classes(candidate.regularizers)), self.winner._model_temperature
        imports = [
            f"from {package.__name__} import {', '.join(names)}"
            for package in (nn, regularizers, transforms)
            if (names := sorted(k.__name__ for k in kinds if vars(package).get(k.__name__) is k))
        ]
        written = repr(candidate.regularizers)
        imports += [line for name, line in NUMBER_IMPORTS.items() if re.search(name, written)]
        lines = [
            "import tinyreg",
            *imports,
            "",
            "recipe = [",
            *(f"    {_written(part, self.winner.recipe)}" for part in candidate.regularizers),
            "]",
            f"tinyreg.manual_seed({seed})",
            "model = make_model()",
            f"optimizer = tinyreg.optim.Adam(model.parameters(), lr={_rate(candidate)})",
            f"cosine = tinyreg.optim.lr_scheduler.CosineAnnealingLR(optimizer, {period})",
            "tinyreg.fit(model, (x, y), loss=loss, optimizer=optimizer, scheduler=cosine,",
            f"            regularizers=recipe, epochs={candidate.epochs}, "
            f"batch_size={candidate.batch_size}, seed={seed}{options})",
        ]
        if temperature != 1:
            lines.append(f"tinyreg.selection.apply_temperature(model, {temperature}, x, loss=loss)")
        return "\n".join(lines)

    def __repr__(self) -> str:
        helped = ablation.text(self.winner, self._ablated, self.scoring)
        return f"{super().__repr__()}\n\n{helped}{self.code}"

    def _repr_html_(self) -> str:
        helped = ablation.html(self.winner, self._ablated, self.scoring)
        return f"{super()._repr_html_()}{helped}<pre>{escape(self.code)}</pre>"

    @property
    def warnings(self) -> list[str]:
        """Reasons to look further than this search did."""
        warnings = []
        if self.winner.candidate.epochs == self.budget.epochs:
            warnings.append(
                f"The winner lies at the edge of the budget, at {self.budget.epochs} epochs: "
                "a larger epochs= may do better."
            )
        if self.winner is not self.baseline and (
            dials := self._space.at_their_most(self._field[0][1])
        ):
            warnings.append(
                f"The winner lies at the edge of the search space in {' and '.join(dials)}: "
                "compare larger values with select."
            )
        if self._failures:
            first = self._failures[0]
            warnings.append(
                f"{len(self._failures)} trials failed. The first, {first.name}, {first.failure}"
            )
        return warnings


def _written(part: regularizers.Regularizer, recipe: Sequence[regularizers.Regularizer]) -> str:
    """A part of the winner's recipe as an item of a list in Python."""
    try:
        ast.parse(repr(part))
    except SyntaxError:
        return f"study.winner.recipe[{recipe.index(part)}],  # your {type(part).__name__}"
    return f"{part!r},"


def _classes(value: Any) -> Iterator[type]:
    """The classes of a recipe's regularizers, and of the transforms and layers that they name."""
    if isinstance(value, type):
        yield value
    elif dataclasses.is_dataclass(value):
        yield type(value)
        value = list(vars(value).values())
    for part in value if isinstance(value, list | tuple) else ():
        yield from _classes(part)


def _outline(candidate: Candidate) -> str:
    """A name that fits in a table. `Result.recipe` has every setting."""
    kinds = " + ".join(map(brief, candidate.regularizers)) or "none"
    return f"{kinds}; rate {_rate(candidate)}, {candidate.epochs} epochs"


def _rate(candidate: Candidate) -> float:
    return cast(partial[Any], candidate.optimizer).keywords["lr"]


def _near(elite: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """New points: each coordinate is that of a leading point plus noise, or rarely random."""
    shape = count, elite.shape[1]
    parents = random.triangular(0, 0, len(elite), shape).astype(int)
    points = np.take_along_axis(elite, parents, axis=0) + random.normal(0, 0.1, shape)
    return np.where(random.random(shape) < 0.08, random.random(shape), points.clip(0, 1))
