"""Trains plans on folds, and joins their networks into one predictor."""

import dataclasses
import functools
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import FitFailedWarning

from tinyreg import nn
from tinyreg.autograd import no_grad
from tinyreg.autograd.graph import wrap
from tinyreg.ops.random import streams
from tinyreg.selection.running.runner import Runner
from tinyreg.selection.running.trials import Problem
from tinyreg.selection.scoring.calibration import inverse_temperature
from tinyreg.selection.splitting.folds import Fold
from tinyreg.sklearn import blending, tables
from tinyreg.sklearn.columns import Style
from tinyreg.sklearn.encoding import Encoder, Unencoded
from tinyreg.sklearn.plans import Plan
from tinyreg.training import History
from tinyreg.training.copies import Split

STEPS_WORTH_RECORDING = 16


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
    """Members in order of falling weight, and the encoders that they need."""

    members: list[Member]
    encoders: dict[Style | None, Encoder | Unencoded]

    @no_grad()
    def __call__(self, table: Any) -> np.ndarray:
        """The logits, or the standardized predictions."""
        *_, head = self.members[0].networks[0].children()
        total = np.zeros((table.shape[0], head.out_features))
        for style, encoder in self.encoders.items():
            members = [member for member in self.members if member.plan.style == style]
            for rows, block in tables.blocks(table, encoder.width):
                inputs = wrap(np.ascontiguousarray(encoder.encode(block, rows.start), float))
                for _, networks, _, sharpness, weight in members:
                    outputs = sum(network(inputs)._array for network in networks)
                    total[rows] += weight * sharpness / len(networks) * outputs
        return total


@dataclasses.dataclass
class Trainer:
    """Trains on one table. Its targets are labels, or a column for each output."""

    table: Any
    targets: np.ndarray
    outputs: int
    weights: np.ndarray | None
    splits: list[Split]
    seed: int
    n_jobs: int | None
    progress: bool

    def __post_init__(self) -> None:
        self.loss = nn.CrossEntropyLoss() if self.targets.ndim == 1 else nn.MSELoss()
        self.encoders: dict[Style | None, Encoder | Unencoded] = {}

    def ensemble(self, plans: list[Plan]) -> Ensemble:
        """The blend of the plans that does best on held-out rows."""
        members = self._blend(plans) if self.splits else [self._on_all_rows(plans[0])]
        for member in members:
            for network in member.networks:
                network.double()  # so that a row's prediction does not depend on the other rows
        needed = {member.plan.style: self.encoders[member.plan.style] for member in members}
        return Ensemble(members, needed)

    def _blend(self, plans: list[Plan]) -> list[Member]:
        members, outputs = zip(*self._on_folds(plans), strict=True)
        rows = np.concatenate([held_out for _, held_out in self.splits])
        truth = (
            self.targets[rows],
            np.ones(len(rows)) if self.weights is None else self.weights[rows],
        )
        factors = [inverse_temperature(output, *truth) for output in outputs]
        shares = blending.shares(np.array(outputs) * np.array(factors)[:, None, None], *truth)
        return [
            members[i]._replace(sharpness=factors[i], weight=float(shares[i]))
            for i in np.argsort(-shares, kind="stable")
            if shares[i]
        ]

    def _on_all_rows(self, plan: Plan) -> Member:
        inputs, rows = self._encode(plan.style), np.arange(len(self.targets))
        candidate = self._candidate(plan)
        brief = plan.max_iter * len(rows) < STEPS_WORTH_RECORDING * min(plan.batch_size, len(rows))
        problem = Problem(candidate.make_model, inputs, self.targets, self.loss)
        problem.weights, problem.capture = self.weights, False if brief else None
        network, history = problem.fit(candidate, Fold(rows, rows[:0], self.seed))
        return Member(plan, [network], history)

    def _on_folds(self, plans: list[Plan]) -> Iterator[tuple[Member, np.ndarray]]:
        """Each plan that did not diverge, with its outputs on the held-out rows."""
        failures = 0
        for style in dict.fromkeys(plan.style for plan in plans):
            inputs = self._encode(style)
            group = {
                i: self._candidate(plan) for i, plan in enumerate(plans) if plan.style == style
            }
            runner = Runner(
                group[min(group)].make_model,
                (inputs, self.targets),
                loss=self.loss,
                cv=self.splits,
                groups=np.arange(len(inputs)),  # saves looking for copies again
                seed=self.seed,
                n_jobs=self.n_jobs,
                progress=self.progress,
            )
            runner.problem.weights = self.weights
            # A study gives all candidates the same seeds, but a blend gains from different ones.
            jobs = [
                (candidate, fold._replace(seed=streams.stream(fold.seed, index).draw_seed()))
                for index, candidate in group.items()
                for fold in runner.splits.folds
            ]
            done = zip(jobs, runner.run_jobs(jobs), strict=True)
            for index, candidate in group.items():
                own = [next(done) for _ in self.splits]
                for job, trial in own:
                    if trial.failure:
                        if (failures := failures + 1) == len(plans):
                            runner.problem.train(*job)  # here it raises its own exception
                        message = f"{candidate.name} is left out, as it {trial.failure}"
                        warnings.warn(message, FitFailedWarning, stacklevel=2)
                        break
                else:
                    trials = [trial for _, trial in own]
                    networks = [runner.problem.model(candidate, trial) for trial in trials]
                    outputs = np.concatenate([trial.outputs for trial in trials])
                    yield Member(plans[index], networks, trials[0].history), outputs

    def _candidate(self, plan: Plan) -> Any:
        width = self.encoders[plan.style].width
        return plan.candidate(functools.partial(plan.network, width, self.outputs))

    def _encode(self, style: Style | None) -> np.ndarray:
        self.encoders[style] = Encoder(self.table, style) if style else Unencoded(self.table)
        return self.encoders[style](self.table)
