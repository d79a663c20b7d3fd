"""Three ways to propose recipes, in the same stages and with the same number of runs.

The last needs Optuna, which tinyreg itself does not use: `pip install optuna`.
"""

import argparse
from unittest import mock

import numpy as np
import optuna
from search import digits, measure

from tinyreg.selection import Search


def halving(first_stage):
    """A stage that fills the field with `first_stage`, and later only promotes its leaders."""

    def stage(search, count, epochs):
        if search._field:
            search._visit([point for _, point in search._field[:count]], epochs)
        else:
            first_stage(search, count, epochs)

    return stage


def at_random(search, count, epochs):
    search._visit(search._random.random((count, len(search._space.dials))), epochs)


def by_optuna(search, count, epochs):
    sampler = optuna.samplers.TPESampler(seed=0, multivariate=True, constant_liar=True)
    study = optuna.create_study(sampler=sampler)
    dials = dict.fromkeys(search._space.dials, optuna.distributions.FloatDistribution(0, 1))
    for done in range(0, count, 8):
        trials = [study.ask(dials) for _ in range(min(8, count - done))]
        points = [np.array([trial.params[name] for name in dials]) for trial in trials]
        for trial, result in zip(trials, search._visit(points, epochs), strict=True):
            study.tell(trial, result.rank)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="*", default=range(100, 104))
    seeds = parser.parse_args().seeds
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    stages = {"tinyreg": Search._stage, "random": halving(at_random), "Optuna": halving(by_optuna)}
    losses = {name: [] for name in stages}
    for seed in seeds:
        for name, stage in stages.items():
            with mock.patch.object(Search, "_stage", stage):
                study, _, _ = measure(digits, seed, trials=72, epochs=1800)
            losses[name].append(study.winner.score)
            print(f"split {seed}, {name}: validation loss {study.winner.score:.4f}", flush=True)
    for name, values in losses.items():
        print(f"{name}: {np.mean(values):.4f}")


if __name__ == "__main__":
    main()
