"""`Study`: the candidates that were compared, and what the comparison shows."""

import copy
import dataclasses
import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from tinyreg.nn import Module
from tinyreg.optim.lr_scheduler import CyclicLR, LambdaLR, OneCycleLR, ReduceLROnPlateau
from tinyreg.regularizers import Regularizer
from tinyreg.selection import report
from tinyreg.selection.candidates import Candidate, edge_warnings
from tinyreg.selection.running.runner import Runner
from tinyreg.selection.running.trials import Trial, first_failure
from tinyreg.selection.scoring.scores import Score, evaluate_whole
from tinyreg.selection.scoring.temperature import apply_temperature
from tinyreg.selection.scoring.uncertainty import HeldOut, Spread
from tinyreg.selection.splitting.folds import reseeded, split, unsplit
from tinyreg.selection.splitting.reading import read, read_batch
from tinyreg.selection.splitting.rows import take
from tinyreg.training import History
from tinyreg.training.batches import batched, is_pair
from tinyreg.training.metrics import Metrics, by_name
from tinyreg.utils._optional import optional

TIE = 2.0  # standard errors


class Result:
    """One candidate's outcome. If it has a `failure`, its `score` is NaN."""

    _model_temperature = 1.0  # in old pickles, the model was not given its temperature

    def __init__(
        self, candidate: Candidate, trials: Sequence[Trial], runner: Runner, held_out: HeldOut
    ) -> None:
        self.candidate, self.trials, self.name = candidate, trials, candidate.name
        self.recipe = list(candidate.regularizers)
        self.histories: list[History] = [trial.history for trial in trials]
        self.failure = first_failure(trials)
        self.score, self.temperature, self.outputs = math.nan, 1.0, np.empty(0)
        self._runner, self._held_out = runner, held_out
        if not self.failure:
            self.outputs, self.temperature = held_out.pool(trials)
            self.score, self._model_temperature = held_out.total(self.outputs), self.temperature
            if not math.isfinite(self.score):
                self.failure = f"diverged: its score is {self.score}"
                if held_out.apart:
                    self.failure = f"has no finite {held_out.score.name} in one of the folds"
                self.score = math.nan

    @property
    def rank(self) -> float:
        """A key that sorts the best first, and failures last."""
        return math.inf if self.failure else self._held_out.score.sign * self.score

    def versus(self, other: "Result") -> tuple[float, float]:
        """This score minus the other's, and the standard error of that."""
        if self.failure or other.failure:
            return math.nan, math.nan
        return self.score - other.score, self._held_out.standard_error(self._spread, other._spread)

    @cached_property
    def model(self) -> Module:
        """The network, at its `temperature`. After cross-validation, it trains anew on all rows."""
        if self.failure:
            raise RuntimeError(f"{self.name} has no model, because it {self.failure}")
        if len(self._runner.splits.final.held_out):
            return self._calibrated(self._runner, self.trials[0])
        return self._train_final(self._runner)

    def refit(self, data: Any, *, validation: Any = None) -> Module:
        """A new network, trained by this candidate on `data` alone. See `Study.refit`."""
        if self.failure:
            raise RuntimeError(f"{self.name} cannot be refitted, because it {self.failure}")
        converter, seed = copy.copy(self._runner.converter), self._runner.seed
        if validation is None:
            return self._train_final(self._runner.on(unsplit(converter, data, seed)))
        runner = self._runner.on(split(converter, data, seed, validation))
        candidate = self._within_schedule(self.candidate, runner)
        held_out = HeldOut(runner.splits, self._held_out.score)
        return Result(candidate, runner.run([candidate])[0], runner, held_out).model

    def _train_final(self, runner: Runner) -> Module:
        candidate = self._within_schedule(self._without_validation(), runner)
        (trial,) = runner.run_jobs([(candidate, runner.splits.final)])
        if trial.failure:
            raise RuntimeError(f"trained on all rows, {self.name} {trial.failure}")
        return self._calibrated(runner, trial)

    def _calibrated(self, runner: Runner, trial: Trial) -> Module:
        problem, model = runner.problem, runner.problem.model(self.candidate, trial)
        if self._model_temperature != 1:
            x = take(problem.x, runner.splits.final.train)
            apply_temperature(model, self._model_temperature, x, loss=problem.loss)
        return model

    def _within_schedule(self, candidate: Candidate, runner: Runner) -> Candidate:
        """Under a schedule that counts steps, more rows make larger batches and not more steps."""
        scheduler = runner.problem.set_up(candidate, runner.splits.final)[2]
        before, now = (len(each.splits.final.train) for each in (self._runner, runner))
        if now <= before or not isinstance(scheduler, OneCycleLR | CyclicLR):
            return candidate
        size = candidate.batch_size or 32
        steps = math.ceil(before / size)
        return dataclasses.replace(candidate, batch_size=max(size, math.ceil(now / steps)))

    def _without_validation(self) -> Candidate:
        """The candidate for all rows. It stops, or lowers its rate, when the folds' runs did."""
        candidate, runner = self.candidate, self._runner
        if isinstance(runner.problem.set_up(candidate, runner.splits.final)[2], ReduceLROnPlateau):
            rates = max((history["learning_rate"] for history in self.histories), key=len)
            replay = partial(LambdaLR, lr_lambda=lambda e: rates[min(e, len(rates) - 1)] / rates[0])
            candidate = dataclasses.replace(candidate, scheduler=replay)
        if candidate.needs_validation:
            epochs = round(np.mean([(history.best_epoch or 0) + 1 for history in self.histories]))
            recipe = [part for part in self.recipe if not part.needs_validation]
            candidate = dataclasses.replace(candidate, regularizers=recipe, epochs=epochs)
        return candidate

    @cached_property
    def _spread(self) -> Spread:
        return self._held_out.spread(self.outputs)

    def __repr__(self) -> str:
        return f"<{self.name}: {self.failure or format(self.score, '.4g')}>"


class Study:
    """What `select` and `search` return. Print it for the report.

    `results` has a `Result` for each candidate, starting with the unregularized `baseline`.
    `compared` counts the candidates that the winner had to beat.
    """

    def __init__(self, runner: Runner, score: Score) -> None:
        self.results: list[Result] = []
        self.scoring, self.compared = score.name, 0
        self._runner, self._held_out = runner, HeldOut(runner.splits, score)

    def _try(self, candidates: Sequence[Candidate]) -> list[Result]:
        pairs = zip(candidates, self._runner.run(candidates), strict=True)
        return [Result(*pair, self._runner, self._held_out) for pair in pairs]

    def _conclude(self, results: list[Result], compared: int) -> None:
        self.results, self.compared = results, compared
        self.baseline, self.winner = results[0], min(results, key=lambda result: result.rank)
        self._raise_if_all_failed(results)

    def _raise_if_all_failed(self, results: list[Result]) -> None:
        if all(result.failure for result in results):
            # The cause is common to all. Repeat one trial here, to raise the original exception.
            self._runner.problem.train(results[0].candidate, self._runner.splits.folds[0])
            raise RuntimeError(f"every candidate failed; the first {results[0].failure}")

    @property
    def best(self) -> list[Regularizer]:
        """The winning recipe."""
        return list(self.winner.recipe)

    @property
    def model(self) -> Module:
        """The winner's trained network."""
        return self.winner.model

    def refit(self, data: Any, *, validation: Any = None) -> Module:
        """A new network, trained as the winner was, on `data` alone: a pair or a `Dataset`.

        It trains for the winner's epochs and gets its temperature. What watched held-out rows,
        such as `EarlyStopping`, repeats what it did in the study. With `validation`, it watches
        those rows instead, and they set the temperature. The study does not change.
        """
        return self.winner.refit(data, validation=validation)

    def test(self, data: Any, *, metrics: Metrics | None = None) -> dict[str, float]:
        """Score the winner on rows that had no part in the choice. Do it once, at the end.

        The figures are those of `evaluate`, and the score that chose the winner under its name.
        """
        # The converter checks a frame's columns against those of the training data.
        converter = copy.copy(self._runner.converter)
        if is_pair(data, converter):
            data = read(converter, data, "test")
        else:
            data = (read_batch(converter, b, "test") for b in batched(data, "test", None))
        score = self._held_out.score
        if callable(score.scoring):
            name = "score" if score.name == "loss" else score.name
            metrics = {name: score.metric, **by_name(metrics, score.loss)}
        scores = evaluate_whole(self.model, data, score.loss, metrics)
        tempered = self.winner._model_temperature == self.winner.temperature
        if score.scoring == "calibrated_loss" and tempered:
            scores.setdefault(score.name, scores["loss"])
        return scores

    @cached_property
    def beats_chance(self) -> bool:
        """Whether the winner's outputs detectably carry information about the targets."""
        return self._held_out.beats_chance(self.winner.outputs, self.compared)

    @cached_property
    def benefit(self) -> bool:
        """Whether the winner beats both chance and the baseline, by more than luck explains.

        A lead from a single run may be the luck of its seed, so both are then trained twice more.
        """
        if not (self._leads(self.winner, self.baseline) and self.beats_chance):
            return False
        runner, pair = self._runner, (self.winner.candidate, self.baseline.candidate)
        first, *others = runner.splits.folds
        if others:
            return True
        folds = [reseeded(first, index) for index in (1, 2)]
        held_out = HeldOut(runner.splits._replace(folds=folds), self._held_out.score)
        trials = zip(pair, runner.run(pair, folds), strict=True)
        return self._leads(*(Result(*each, runner, held_out) for each in trials))

    def _leads(self, result: Result, other: Result) -> bool:
        difference, error = result.versus(other)
        gain = -self._held_out.score.sign * difference
        return gain > self._held_out.threshold(self.compared) * error

    @property
    def warnings(self) -> list[str]:
        """Reasons to look further than these candidates."""
        return edge_warnings(self.winner.candidate, [result.candidate for result in self.results])

    def rows(self) -> list[report.Row]:
        """The table of the report, best first."""
        rows = []
        for result in sorted(self.results, key=lambda result: result.rank):
            behind, error = result.versus(self.winner)
            tied = "tied" if abs(behind) <= TIE * error else ""
            status = result.failure or ("best" if result is self.winner else tied)
            rows.append(
                report.Row(result.name, result.score, *result.versus(self.baseline), status)
            )
        return rows

    def notes(self) -> list[str]:
        """The sentences of the report: the verdict, then what to keep in mind."""
        held_out, runs = self._held_out, len(self._held_out.runs)
        luck = (
            f"{runs} runs" if runs > 1 else "one seed; pass repeats=3 to include the luck of seeds"
        )
        watchers = {type(p).__name__ for r in self.results for p in r.recipe if p.needs_validation}
        return [
            self._verdict(),
            f"The winner's validation {self.scoring.replace('_', ' ')} is optimistic, because it "
            "was chosen on those rows: study.test(...) gives a fair figure.",
            *(
                f"{name} watches the rows that score it, which flatters it beside other recipes."
                for name in sorted(watchers)
            ),
            f"Differences are from the baseline, ± one paired standard error over "
            f'{held_out.distinct_rows} rows and {luck}. "tied" is within {TIE:g} standard errors '
            "of the best.",
            *self._scored_apart(),
            *self.warnings,
        ]

    def _scored_apart(self) -> list[str]:
        scored, runs = len(self._held_out.apart), len(self._held_out.runs)
        if not scored:
            return []
        rest = f" It is undefined in {runs - scored} of the {runs}, which are left out."
        return [f"The {self.scoring} is taken in each run, and averaged." + rest * (scored < runs)]

    def _verdict(self) -> str:
        difference, error = self.winner.versus(self.baseline)
        if math.isnan(self.winner.versus(self.winner)[1]):
            return "There is no detectable benefit: too few rows or groups are held out to tell."
        if not self.beats_chance:
            return "There is no detectable benefit: even the winner is not clearly above chance."
        if self.baseline.failure:
            return "The baseline failed, so there is nothing to measure the winner against."
        if self.winner is self.baseline:
            return "There is no detectable benefit: no candidate beats the baseline."
        gain, among = f"{abs(difference):.3g} ± {error:.2g}", f"the best of {self.compared}"
        if self.benefit:
            return f"The winner beats the baseline by {gain}, more than luck gives {among}."
        if self._leads(self.winner, self.baseline):
            return f"There is no detectable benefit: a lead of {gain} did not hold with new seeds."
        return f"There is no detectable benefit: luck could give {among} its lead of {gain}."

    def to_frame(self) -> Any:
        """The table as a pandas data frame."""
        return optional("pandas").DataFrame(self.rows()).rename(columns={"score": self.scoring})

    def plot(self, ax: Any = None) -> Any:
        """Draw each difference from the baseline, ± two standard errors. Returns the axes."""
        return report.plot(self.rows(), self.scoring, ax)

    def __repr__(self) -> str:
        return report.text(report.cells(self.rows(), self.scoring), self.notes())

    def _repr_html_(self) -> str:
        rows, scoring = self.rows(), self.scoring
        return report.html(report.cells(rows, scoring), report.svg(rows, scoring), self.notes())
