"""`fit(checkpoint=...)` continues a run exactly, and only that run."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import tinyreg
from tests.training.problem import TRAIN, VALIDATION, X, Y, assert_same_weights, fit, network
from tinyreg import nn, optim, transforms
from tinyreg import regularizers as reg
from tinyreg.optim import lr_scheduler
from tinyreg.utils.data import DataLoader, TensorDataset

FIXTURE = Path(__file__).parents[1] / "fixtures" / "checkpoint-1.safetensors"


def setup(dropout=0.2, lr=0.02, gamma=0.99):
    model = network(nn.BatchNorm1d(12), nn.Dropout(dropout))
    optimizer = optim.AdamW(model.parameters(), lr=lr)
    recipe = [
        reg.Augment(transforms.RandomShift(1), shape=(1, 6), p=0.2),
        reg.Mixup(0.2),
        reg.Dropout(0.1),
        reg.L2(lambda epoch: 0.01 / (1 + epoch)),
        reg.ProximalL1(0.01),
        reg.EMA(0.8),
        reg.EarlyStopping(10**6),
    ]
    scheduler = lr_scheduler.ExponentialLR(optimizer, gamma)
    options = {"optimizer": optimizer, "scheduler": scheduler, "regularizers": recipe}
    return {"model": model, "validation": VALIDATION, **options}


def assert_continues(path, epochs, make=setup):
    history = fit(**(resumed := make()), epochs=epochs, checkpoint=path)
    assert history == fit(**(unbroken := make()), epochs=epochs)
    assert_same_weights(resumed["model"], unbroken["model"])


def with_loader():
    data = TensorDataset(*map(tinyreg.tensor, TRAIN))
    generator = tinyreg.Generator().manual_seed(1)
    return setup() | {"data": DataLoader(data, 9, shuffle=True, generator=generator)}


@pytest.mark.parametrize("make", [setup, with_loader, lambda: setup() | {"seed": None}])
def test_a_resumed_run_equals_an_unbroken_one(make, tmp_path):
    fit(**make(), epochs=3, checkpoint=tmp_path / "run")
    assert_continues(tmp_path / "run", 8, make)
    assert_continues(tmp_path / "run", 8, make)  # nothing is left to do


@pytest.mark.parametrize("normalize", [nn.utils.weight_norm, nn.utils.spectral_norm])
def test_a_computed_weight_is_no_setting(normalize, tmp_path):
    def make():
        normalize((model := network())[0])
        return model

    fit(make(), epochs=2, checkpoint=tmp_path / "run")
    tinyreg.predict(resumed := make(), X)
    assert fit(resumed, epochs=4, checkpoint=tmp_path / "run") == fit(make(), epochs=4)


def test_the_same_objects_can_go_on(tmp_path):
    options = setup()
    fit(**options, epochs=3, checkpoint=tmp_path / "run")
    assert fit(**options, epochs=6, checkpoint=tmp_path / "run") == fit(**setup(), epochs=6)


def test_a_run_that_stopped_early_stays_stopped(tmp_path):
    def make():
        return setup(lr=0.3) | {"regularizers": reg.EarlyStopping(2)}

    assert fit(**make(), epochs=50, checkpoint=tmp_path / "run").epochs < 50
    assert_continues(tmp_path / "run", 100, make)


def test_a_killed_process_is_resumed(tmp_path):
    path = tmp_path / "run"
    code = f"from {__name__} import *; fit(**setup(), epochs=10**6, checkpoint={str(path)!r})"
    with subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parents[2]) as process:
        while process.poll() is None and not path.exists():
            time.sleep(0.05)
        time.sleep(0.6)
        process.kill()
    done = len(tinyreg.load(path)["parts"]["run"]["history"]["train_loss"])
    assert_continues(path, done + 5)


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        (lambda: setup(dropout=0.3), "model.2.p was 0.2"),
        (lambda: setup(lr=0.1), "lr was 0.02"),
        (lambda: setup(gamma=0.5), "gamma"),
        (
            lambda: {"model": network(), "validation": VALIDATION},
            "model.1 was <BatchNorm1d> and not <ReLU>",
        ),
        (lambda: setup() | {"regularizers": setup()["regularizers"][1:]}, "regularizers was"),
        (lambda: setup() | {"loss": nn.CrossEntropyLoss(label_smoothing=0.1)}, "label_smoothing"),
        (lambda: setup() | {"batch_size": 11}, "batch_size"),
        (lambda: setup() | {"seed": 1}, "seed"),
        (lambda: setup() | {"data": (X[1:54], Y[1:54])}, "data.0"),
        (lambda: setup() | {"validation": TRAIN}, "validation.0"),
    ],
)
def test_another_runs_checkpoint_is_refused_and_left_alone(changed, message, tmp_path):
    path = tmp_path / "run"
    fit(**setup(), epochs=2, checkpoint=path)
    before, options = path.read_bytes(), changed()
    with pytest.raises(ValueError, match=f"another run.*{message}"):
        fit(**options, epochs=4, checkpoint=path)
    assert path.read_bytes() == before
    assert_same_weights(options["model"], changed()["model"])


def test_other_files_are_never_overwritten(tmp_path):
    tinyreg.save(network().state_dict(), tmp_path / "weights")
    (tmp_path / "notes").write_text("keep this")
    for name in ("weights", "notes"):
        with pytest.raises((ValueError, RuntimeError), match=name):
            fit(network(), checkpoint=tmp_path / name)
    assert (tmp_path / "notes").read_text() == "keep this"


def test_a_checkpoint_of_version_1_still_continues(tmp_path):
    resumed = fit(**setup(), epochs=5, checkpoint=shutil.copy(FIXTURE, tmp_path))
    saved = tinyreg.load(FIXTURE)["parts"]["run"]["history"]["train_loss"]
    assert resumed["train_loss"][:3] == saved
    assert resumed["train_loss"] == pytest.approx(fit(**setup(), epochs=5)["train_loss"], rel=1e-2)
