"""Trains plans on the folds of a table, and blends them."""

import dataclasses
import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import FitFailedWarning

from tinyreg.ops.random import streams
from tinyreg.selection import Candidate
from tinyreg.selection.running.runner import Runner
from tinyreg.selection.running.trials import Problem
from tinyreg.selection.splitting.folds import Fold
from tinyreg.sklearn import blending
from tinyreg.sklearn.encoding import PlainEncoder, RuleEncoder, Style, TableEncoder
from tinyreg.sklearn.ensemble import Ensemble, Member
from tinyreg.sklearn.objectives import Objective
from tinyreg.sklearn.plans import Plan
from tinyreg.sklearn.splitting import moves_forward
from tinyreg.training import History
from tinyreg.training.copies import Split
from tinyreg.training.lazy import Table

STEPS_WORTH_RECORDING = 16

Scorer = Callable[[np.ndarray], float]  # of a blend's outputs on the held-out rows


class Tried(NamedTuple):
    """A member, and its outputs on the held-out rows of one split after another."""

    member: Member
    outputs: np.ndarray


@dataclasses.dataclass
class Trainer:
    """Trains on one matrix, whose fields have so many `levels` as a `Schema` gives."""

    matrix: Any
    levels: np.ndarray
    targets: np.ndarray
    objective: Objective
    weights: np.ndarray | None
    splits: list[Split]
    seed: int
    n_jobs: int | None
    progress: bool

    def __post_init__(self) -> None:
        self.encoders: dict[Style | None, RuleEncoder] = {}

    @functools.cached_property
    def held_out(self) -> np.ndarray:
        """The rows that the splits hold out, one split after another."""
        return np.concatenate([held_out for _, held_out in self.splits])

    @functools.cached_property
    def truth(self) -> tuple[np.ndarray, np.ndarray]:
        """The targets and the weights of the held-out rows.

        A row that several splits hold out shares its weight among them, and so counts once.
        """
        rows = self.held_out
        weights = (1 if self.weights is None else self.weights[rows]) / np.bincount(rows)[rows]
        return self.targets[rows], weights

    def alone(self, plan: Plan) -> Ensemble:
        """One uncalibrated network, trained on all rows."""
        return self._joined([self._on_all_rows(Member(plan, [], History()), 1)], 0.0)

    def blend(
        self, tried: list[Tried], scorer: Scorer | None = None
    ) -> tuple[Ensemble, np.ndarray]:
        """The blend that does best on the held-out rows, and its outputs on those."""
        objective, truth = self.objective, self.truth
        factors, shifts = zip(*(objective.calibration(o, *truth) for _, o in tried), strict=True)
        calibrated = np.array([f * t.outputs for f, t in zip(factors, tried, strict=True)])
        calibrated += np.array(shifts)[:, None]

        def blended(shares: np.ndarray) -> tuple[np.ndarray, Any]:
            outputs = np.tensordot(shares, calibrated, 1)
            offset = objective.offset(outputs, *truth)
            return outputs + offset, shares @ shifts + offset

        shares = blending.likeliest_shares(calibrated, lambda mix: objective.cost(mix, *truth))
        if scorer:
            shares = blending.best_scoring_shares(shares, lambda each: scorer(blended(each)[0]))
        members = [
            tried[i].member._replace(sharpness=factors[i], weight=float(shares[i]))
            for i in np.argsort(-shares, kind="stable")
            if shares[i]
        ]
        outputs, offset = blended(shares)
        if moves_forward(self.splits):
            # The folds' networks have missed the latest rows, and their bias was due to that.
            members, offset = [self._up_to_date(member) for member in members], 0.0
        return self._joined(members, offset), outputs

    def on_folds(self, plans: list[Plan]) -> list[Tried]:
        """Each plan that did not diverge. If all did, the last one's error is raised."""
        tried, errors = [], []
        for runner, group in self._by_style(plans):
            # A study gives all candidates the same seeds, but a blend gains from different ones.
            jobs = [
                (candidate, fold._replace(seed=streams.stream(fold.seed, index).draw_seed()))
                for index, candidate in group.items()
                for fold in runner.splits.folds
            ]
            done = zip(jobs, runner.run_jobs(jobs), strict=True)
            for index, candidate in group.items():
                own = [next(done) for _ in self.splits]
                if failed := next((each for each in own if each[1].failure), None):
                    errors.append(f"{candidate.name} is left out, as it {failed[1].failure}")
                    if len(errors) == len(plans):
                        runner.problem.train(*failed[0])  # here it raises its own exception
                    continue
                trials = [trial for _, trial in own]
                networks = [runner.problem.model(candidate, trial) for trial in trials]
                outputs = np.concatenate([trial.outputs for trial in trials])
                tried.append(Tried(Member(plans[index], networks, trials[0].history), outputs))
        for message in errors:
            warnings.warn(message, FitFailedWarning, stacklevel=2)
        return tried

    def _by_style(self, plans: list[Plan]) -> Iterator[tuple[Runner, dict[int, Candidate]]]:
        """A runner on each encoding in turn, with the candidates that use it by their number."""
        runner = None
        for style in dict.fromkeys(plan.style for plan in plans):
            alike = {index: plan for index, plan in enumerate(plans) if plan.style == style}
            inputs = self._inputs(alike[min(alike)])
            group = {index: self._candidate(plan) for index, plan in alike.items()}
            if runner:  # it knows already which kinds of recipe can run in threads
                runner = runner.on(runner.splits._replace(x=inputs))
            else:
                runner = Runner(
                    group[min(group)].make_model,  # type: ignore[arg-type]
                    (inputs, self.targets),
                    loss=self.objective.loss(),
                    cv=self.splits,
                    groups=np.arange(len(inputs)),  # saves looking for copies again
                    seed=self.seed,
                    n_jobs=self.n_jobs,
                    progress=self.progress,
                )
                runner.problem.weights = self.weights
            yield runner, group

    def _up_to_date(self, member: Member) -> Member:
        if any(part.needs_validation for part in member.plan.regularizers):
            return member._replace(networks=member.networks[-1:])
        return self._on_all_rows(member, len(member.networks))

    def _on_all_rows(self, member: Member, count: int) -> Member:
        plan, rows = member.plan, np.arange(len(self.targets))
        inputs, candidate = self._inputs(plan), self._candidate(plan)
        brief = plan.max_iter * len(rows) < STEPS_WORTH_RECORDING * min(plan.batch_size, len(rows))
        problem = Problem(candidate.make_model, inputs, self.targets, self.objective.loss())  # type: ignore[arg-type]
        problem.weights, problem.capture = self.weights, False if brief else None
        runs = [problem.fit(candidate, Fold(rows, rows[:0], self.seed + i)) for i in range(count)]
        return member._replace(networks=[network for network, _ in runs], history=runs[0][1])

    def _joined(self, members: list[Member], offset: Any) -> Ensemble:
        for member in members:
            for network in member.networks:
                network.double()  # so that a row's prediction does not depend on the other rows
        needed = {member.plan.style: self.encoders[member.plan.style] for member in members}
        return Ensemble(members, needed, offset)

    def _candidate(self, plan: Plan) -> Candidate:
        width = self.encoders[plan.style].width
        return plan.candidate(functools.partial(plan.network, width, self.objective.outputs))

    def _inputs(self, plan: Plan) -> Table:
        if plan.style not in self.encoders:
            self.encoders[plan.style] = (
                TableEncoder(self.matrix, self.levels, plan.style)
                if plan.style
                else PlainEncoder(self.matrix, per_column=not plan.augments)
            )
        return self.encoders[plan.style].table(self.matrix)
