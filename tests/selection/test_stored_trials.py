"""A study reuses exactly the trials that it would repeat, also those of earlier releases."""

import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import tinyreg
from tests.selection import wide_study
from tests.training.problem import TRAIN, VALIDATION
from tinyreg import nn, optim, reach
from tinyreg import regularizers as reg
from tinyreg.selection.old_trials import OldTrials
from tinyreg.selection.running.trials import Problem

FIXTURES = Path(__file__).parents[1] / "fixtures"


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def a_study(folder, layer=nn.Linear, optimizer=optim.SGD):
    """The study of the fixtures, which hold it for both kinds of layer. Never change it."""

    def make_model():
        model = nn.Sequential(layer(6, 4), nn.ReLU(), nn.Linear(4, 3))
        rng = np.random.default_rng(0)
        for parameter in model.parameters():  # the same bits on every processor
            parameter.data = tinyreg.tensor(rng.integers(-9, 9, parameter.shape) / 16).float()
        return model

    options = {"loss": nn.CrossEntropyLoss(), "epochs": 2, "seed": 0, "n_jobs": 1}
    options |= {"optimizer": lambda parameters: optimizer(parameters, lr=0.1), "progress": False}
    candidates = [[reg.L2(0.1), reg.Dropout(0.2)]]
    study = tinyreg.select(
        make_model,
        TRAIN,
        validation=VALIDATION,
        candidates=candidates,
        checkpoint=folder,
        **options,
    )
    return [result.score for result in study.results]


@pytest.fixture
def trained(monkeypatch):
    calls, train = [], Problem.train
    monkeypatch.setattr(Problem, "train", lambda *args: calls.append(1) or train(*args))
    return calls


def clipping(parameters, lr, limit=1e-3):
    optimizer = optim.SGD(parameters := list(parameters), lr=lr)
    optimizer.register_step_pre_hook(lambda *call: nn.utils.clip_grad_value_(parameters, limit))
    return optimizer


@pytest.mark.parametrize("layer", [nn.Linear, Doubled])
@pytest.mark.parametrize("release", ["0.1.0", "0.2.0", "2"])
def test_stored_trials_are_reused(release, layer, trained, tmp_path):
    if layer is Doubled and sys.version_info[:2] != (3, 11):
        pytest.skip("a trial is tied to the bytecode of the user's classes")
    folder = shutil.copytree(FIXTURES / f"trials-{release}", tmp_path / "trials")
    scores = a_study(folder, layer)
    assert not trained
    assert scores == pytest.approx(a_study(None, layer), rel=1e-5)


@pytest.mark.parametrize("release", ["0.2.0", "2"])
def test_hooks_and_patches_make_other_trials(release, tmp_path, monkeypatch):
    folder = shutil.copytree(FIXTURES / f"trials-{release}", tmp_path / "trials")
    for optimizer in (clipping, lambda parameters, lr: clipping(parameters, lr, 1e-2)):
        assert a_study(folder, optimizer=optimizer) == a_study(None, optimizer=optimizer)
    for function in (tinyreg.tanh, tinyreg.sin):
        monkeypatch.setattr(nn.ReLU, "forward", lambda self, x, function=function: function(x))
        assert a_study(folder) == a_study(None)


def test_old_trials_of_every_family_of_regularizers_are_reused(trained, tmp_path):
    scores = wide_study.scores(shutil.copytree(FIXTURES / "trials-0.2.0-wide", tmp_path / "trials"))
    assert not trained
    assert scores == pytest.approx(wide_study.scores(None), rel=1e-5)


def test_todays_digests_name_no_file():
    model = wide_study.make_model()
    optimizer = optim.Adam(model.parameters())
    scheduler, recipes = optim.lr_scheduler.StepLR(optimizer, 1), wide_study.candidates()
    values = [model, optimizer, scheduler, recipes, nn.functional.relu, nn.Linear, tinyreg.float64]
    facts = reach.facts({"run": values})
    assert "<Dropout>" in facts.values()
    assert not [fact for fact in facts.items() if "tinyreg" in str(fact)]


@pytest.mark.parametrize(
    ("method", "reused"),
    [("value", True), ("objective", False), ("penalty", False), ("proximal_step", False)],
)
def test_old_trials_of_a_users_stage_whose_draws_changed_are_not_reused(tmp_path, method, reused):
    own = type("Own", (reg.L2,), {method: lambda self, *arguments: None})
    trials = OldTrials(tmp_path, SimpleNamespace(loss=nn.CrossEntropyLoss()))
    assert trials._is_sound([nn.Linear(2, 2)], [own(0.1)]) == reused
