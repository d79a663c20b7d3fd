"""Which studies run in threads."""

import os
import threading
from functools import partial

import joblib
import numpy as np
import pytest

import tinyreg
from tinyreg import nn, optim
from tinyreg import regularizers as reg
from tinyreg.selection.running import runner
from tinyreg.selection.running.trials import Problem
from tinyreg.sklearn import MLPClassifier

X = np.random.default_rng(0).normal(size=(60, 8))
DATA = X, (X[:, 0] > 0).astype(int)
calls = 0


class Net(nn.Module):
    def __init__(self, effect=lambda self, hidden: None):
        super().__init__()
        self.first, self.last, self.effect = nn.Linear(8, 16), nn.Linear(16, 2), effect

    def forward(self, x):
        hidden = self.first(x).tanh()
        self.effect(self, hidden)
        return self.last(hidden)


class Descent(optim.Optimizer):
    def __init__(self, params, effect=lambda: None):
        super().__init__(params, {"lr": 0.1})
        self.effect = effect

    @tinyreg.no_grad()
    def step(self):
        self.effect()
        for group in self.param_groups:
            for weight in group["params"]:
                weight.sub_(group["lr"] * weight.grad)


class Quiet(reg.Regularizer):
    def start(self, site):
        site.state["scale"] = tinyreg.tensor(np.full(1, 0.01, np.float32))

    def penalty(self, site, forward):
        return site.state["scale"][0] * (forward.output**2).mean()


class CountsEpochs(reg.Regularizer):
    def end_epoch(self, site, validation_loss):
        count()
        return False


def own_loss(output, target):
    return nn.functional.cross_entropy(output, target) + 0.01 * output.abs().mean()


def count(*args):
    global calls
    calls += 1


def counting_loss(output, target):
    count()
    return own_loss(output, target)


def counter_in_a_closure():
    seen = 0

    def effect(self, hidden):
        nonlocal seen
        seen += 1

    return effect


def counter_in_a_tensor():
    seen = tinyreg.zeros(())
    return lambda self, hidden: seen.add_(1)


TRAINING = {"loss": own_loss, "epochs": 4, "cv": 2, "seed": 0, "n_jobs": 2, "progress": False}


def select(make_model=Net, **options):
    usual = {"optimizer": Descent, "candidates": [reg.L2(0.1), Quiet()]}
    return tinyreg.select(make_model, DATA, **TRAINING | usual | options)


@pytest.fixture
def trials(monkeypatch):
    """For each trial in this process, whether it ran in another thread, and was replayed."""
    seen, train = [], Problem.train

    def noted(*args):
        trial = train(*args)
        seen.append(
            (threading.current_thread() is not threading.main_thread(), trial.history.captured)
        )
        return trial

    monkeypatch.setattr(Problem, "train", noted)
    return seen


OWN = TRAINING | {"optimizer": Descent}
STUDIES = {
    "select": select,
    "a late start": lambda: select(candidates=[reg.SWA(4)], epochs=8),
    "search": lambda: tinyreg.search(Net, DATA, trials=3, **TRAINING | {"epochs": 700}),
    "path": lambda: tinyreg.path(Net, DATA, regularizer=reg.L1, strengths=[0, 0.1], **OWN),
    "learning_curve": lambda: tinyreg.learning_curve(Net, DATA, regularizers=Quiet(), **OWN),
    "bias_variance": lambda: tinyreg.bias_variance(
        Net, DATA, validation=DATA, samples=3, **OWN | {"cv": None, "loss": nn.CrossEntropyLoss()}
    ),
    "estimator": lambda: MLPClassifier(regularizers=[Quiet()], max_iter=5, cv=2, n_jobs=2).fit(
        *DATA
    ),
}


@pytest.mark.parametrize("study", STUDIES)
def test_your_own_code_is_replayed_in_threads(study, trials, recwarn):
    STUDIES[study]()
    assert not recwarn
    assert set(trials) == {(True, True)}


def with_effect(effect):
    return {"make_model": lambda: Net(effect)}


UNSUITED = {
    "a global counter": with_effect(count),
    "a counter in a closure": with_effect(counter_in_a_closure()),
    "a counter in a shared tensor": with_effect(counter_in_a_tensor()),
    "a counter in evaluation": with_effect(lambda self, hidden: self.training or count()),
    "a kept activation": with_effect(lambda self, hidden: setattr(self, "kept", hidden)),
    "a value that is read": with_effect(lambda self, hidden: hidden.sum().item()),
    "a call of the system": with_effect(lambda self, hidden: os.getpid()),
    "a loss that counts": {"loss": counting_loss},
    "an optimizer that counts": {"optimizer": lambda params: Descent(params, count)},
    "an optimizer that reads values": {"optimizer": partial(optim.LBFGS, max_iter=2)},
    "an optimizer whose rate is recorded, and changes": {
        "scheduler": partial(optim.lr_scheduler.ExponentialLR, gamma=0.9)
    },
    "a later recipe that counts": {"candidates": [Quiet(), CountsEpochs()]},
}


@pytest.mark.parametrize("case", UNSUITED)
def test_other_code_stays_out_of_threads(case, trials):
    study = select(**UNSUITED[case])
    assert not any(result.failure for result in study.results)
    assert {in_thread for in_thread, _ in trials} == {False}


def test_results_are_the_same_on_any_workers():
    def outputs(**options):
        return [result.outputs.tobytes() for result in select(**options).results]

    alone = outputs(n_jobs=1)
    assert outputs() == alone and outputs(capture=False) == alone
    with joblib.parallel_config(backend="loky"):
        assert outputs() == alone


def test_set_capture_reaches_processes_and_is_lifted_there():
    def obstacles():
        with joblib.parallel_config(backend="loky"):
            return {h.capture_obstacle for result in select().results for h in result.histories}

    tinyreg.set_capture(False)
    try:
        assert obstacles() == {"set_capture(False) is in force"}
    finally:
        tinyreg.set_capture(True)
    assert obstacles() == {None}


def test_a_search_probes_each_kind_of_regularizer_once(monkeypatch):
    probed = []
    monkeypatch.setattr(runner, "suits_threads", lambda _, one, fold: not probed.append(one))
    tinyreg.search(Net, DATA, trials=30, **TRAINING)
    kinds = {type(part) for candidate in probed for part in candidate.regularizers}
    assert 1 < len(probed) <= 1 + len(kinds)
