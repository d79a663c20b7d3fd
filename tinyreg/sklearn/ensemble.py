"""Trains plans on folds, and joins their networks into one predictor."""

import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import FitFailedWarning
from sklearn.utils import gen_batches

from tinyreg import nn
from tinyreg.ops import streams
from tinyreg.selection import Candidate
from tinyreg.selection.folds import Fold
from tinyreg.selection.runner import Runner
from tinyreg.selection.trials import Problem, Trial
from tinyreg.sklearn import blending
from tinyreg.sklearn.encoding import Encoder, Style, unencoded
from tinyreg.sklearn.plans import Plan
from tinyreg.sklearn.splitting import Split
from tinyreg.training import History, predict

ROWS_AT_ONCE = 8192  # in a prediction, since encoded rows are many times wider


class Member(NamedTuple):
    """A plan's networks, one for each fold, with the history of the first.

    Their mean output is multiplied by `sharpness`, which calibrates it, and by `weight`.
    """

    plan: Plan
    networks: list[nn.Module]
    history: History
    sharpness: float = 1.0
    weight: float = 1.0


class Ensemble(NamedTuple):
    """Members, the weightiest first, and the encoders that they need."""

    members: list[Member]
    encoders: dict[Style | None, Any]

    def __call__(self, table: Any) -> np.ndarray:
        """The logits, or the standardized predictions."""
        blocks = gen_batches(table.shape[0], ROWS_AT_ONCE)
        by_position = getattr(table, "iloc", table)
        return np.concatenate([self._outputs(by_position[rows]) for rows in blocks])

    def _outputs(self, table: Any) -> np.ndarray:
        total: Any = 0
        for style, encoder in self.encoders.items():
            inputs = encoder(table).astype(float)
            for member in self.members:
                if member.plan.style == style:
                    outputs = sum(predict(network, inputs).numpy() for network in member.networks)
                    total += member.weight * member.sharpness / len(member.networks) * outputs
        return total


class Trainer:
    """Trains on one table. Its targets are labels, or a column for each output."""

    def __init__(
        self,
        table: Any,
        targets: np.ndarray,
        splits: list[Split],
        seed: int,
        n_jobs: int | None,
        progress: bool,
    ) -> None:
        self.table, self.targets, self.splits = table, targets, splits
        self.seed, self.n_jobs, self.progress = seed, n_jobs, progress
        self.loss = nn.CrossEntropyLoss() if targets.ndim == 1 else nn.MSELoss()
        self.outputs = int(targets.max()) + 1 if targets.ndim == 1 else targets.shape[1]
        self.encoders: dict[Style | None, Any] = {}

    def ensemble(self, plans: list[Plan]) -> Ensemble:
        """The blend of the plans that does best on held-out rows."""
        if not self.splits:
            return Ensemble([self._on_all_rows(plans[0])], self.encoders)
        members, outputs = zip(*self._on_folds(plans), strict=True)
        targets = self.targets[np.concatenate([held_out for _, held_out in self.splits])]
        factors = [blending.sharpness(output, targets) for output in outputs]
        weights = blending.shares(np.array(outputs) * np.array(factors)[:, None, None], targets)
        kept = [
            members[i]._replace(sharpness=factors[i], weight=float(weights[i]))
            for i in np.argsort(-weights, kind="stable")
            if weights[i]
        ]
        return Ensemble(kept, {m.plan.style: self.encoders[m.plan.style] for m in kept})

    def _on_all_rows(self, plan: Plan) -> Member:
        inputs, rows = self._encode(plan.style), np.arange(len(self.targets))
        candidate = plan.candidate(self._maker(plan, inputs))
        problem = Problem(self._maker(plan, inputs), inputs, self.targets, self.loss)
        trial = problem.train(candidate, Fold(rows, rows[:0], self.seed))
        return _member(plan, candidate, problem, [trial])

    def _on_folds(self, plans: list[Plan]) -> Iterator[tuple[Member, np.ndarray]]:
        """Each plan that did not diverge, with its outputs on the held-out rows."""
        failures = 0
        for style in dict.fromkeys(plan.style for plan in plans):
            inputs = self._encode(style)
            group = {
                index: plan.candidate(self._maker(plan, inputs))
                for index, plan in enumerate(plans)
                if plan.style == style
            }
            runner = Runner(
                self._maker(plans[min(group)], inputs),
                (inputs, self.targets),
                loss=self.loss,
                cv=self.splits,
                seed=self.seed,
                n_jobs=self.n_jobs,
                progress=self.progress,
            )
            # Unlike a comparison, a blend gains from networks that start apart.
            jobs = [
                (candidate, fold._replace(seed=streams.stream(fold.seed, index).draw_seed()))
                for index, candidate in group.items()
                for fold in runner.splits.folds
            ]
            done = zip(jobs, runner.run_jobs(jobs), strict=True)
            for index, candidate in group.items():
                own = [next(done) for _ in self.splits]
                if failed := next((pair for pair in own if pair[1].failure), None):
                    if (failures := failures + 1) == len(plans):
                        runner.problem.train(*failed[0])  # here it raises its own exception
                    message = f"{candidate.name} is left out, as it {failed[1].failure}"
                    warnings.warn(message, FitFailedWarning, stacklevel=2)
                    continue
                trials = [trial for _, trial in own]
                outputs = np.concatenate([trial.outputs for trial in trials])
                yield _member(plans[index], candidate, runner.problem, trials), outputs

    def _maker(self, plan: Plan, inputs: np.ndarray) -> Callable[[], nn.Module]:
        return functools.partial(plan.network, inputs.shape[1], self.outputs)

    def _encode(self, style: Style | None) -> np.ndarray:
        self.encoders[style] = unencoded if style is None else Encoder(self.table, style)
        return self.encoders[style](self.table)


def _member(plan: Plan, candidate: Candidate, problem: Problem, trials: list[Trial]) -> Member:
    # In double precision, a row's prediction does not depend on the rows that come with it.
    networks = [problem.model(candidate, trial).double() for trial in trials]
    return Member(plan, networks, trials[0].history)
