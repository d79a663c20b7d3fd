"""A checkpoint tells its own script from any other, whatever the difference is hidden in."""

import copy
import datetime
import functools
import os
import random
import shutil
import subprocess
import sys
import time
import types
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import tinyreg
from tests.training.problem import TRAIN, X, Y, assert_same_weights, fit, network
from tinyreg import nn, optim
from tinyreg import regularizers as reg
from tinyreg.nn import functional as F
from tinyreg.optim import lr_scheduler
from tinyreg.optim.optimizer import register_optimizer_step_pre_hook
from tinyreg.utils.data import DataLoader, Dataset, Subset, SubsetRandomSampler, TensorDataset

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
TABLE = TensorDataset(tinyreg.tensor(X), tinyreg.tensor(Y))
NOW = int(time.perf_counter()) - 0.5
NET = """
class Base(nn.Module):
    gain = 1.0

    @property
    def shift(self):
        return 0.5

class Net(Base):
    def __init__(self):
        super().__init__()
        self.hidden, self.out = nn.Linear(6, 8), nn.Linear(8, 3)

    def forward(self, x, scale=2):
        hidden = helper(self.hidden(x)) * self.gain - self.shift
        return self.out(hidden - x[:, :1]) * scale * config.factor * options["tau"]

def helper(x):
    return sum(x.tanh() * k for k in (3, 4)) / LIMIT

LIMIT = 7
config = types.SimpleNamespace(factor=1.5, epochs=2, note="a")
options = {"tau": 0.25, "epochs": 2}
"""


def scripted(source):
    scope = {"__name__": "script", "nn": nn, "types": types}
    exec(source, scope)
    tinyreg.manual_seed(0)
    return {"model": scope["Net"]()}


class Rows(Dataset):
    def __init__(self, rows, **extras):
        self.rows = rows
        vars(self).update(extras)

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        row = self.rows.iloc[index] if hasattr(self.rows, "iloc") else self.rows[index]
        return np.array(row, "f"), index % 3


def hooked(register):
    def make(k):
        model = network()
        optimizer = optim.SGD(model.parameters(), lr=0.1)
        register(model, optimizer, k)
        return {"model": model, "optimizer": optimizer}

    return make


def scheduled(make_scheduler):
    def make(k):
        optimizer = optim.SGD((model := network()).parameters(), lr=0.1)
        return {"model": model, "optimizer": optimizer, "scheduler": make_scheduler(optimizer, k)}

    return make


def pretrained(k, frozen=False):
    model = network()
    model[0].weight.data = tinyreg.tensor(np.random.default_rng(k).normal(size=(12, 6))).float()
    model[0].requires_grad_(not frozen)
    return {"model": model}


def taught(k):
    teacher = pretrained(k)["model"]
    return {
        "loss": lambda output, target: F.cross_entropy(output + teacher[0].weight[0, 0], target)
    }


def seeded(k, seed):
    tinyreg.manual_seed(k)
    return {"model": nn.Linear(6, 3), "seed": seed}


def resting(k):
    model = network(nn.Dropout(0.5))
    model[1].train(k == 1)
    return {"model": model}


def with_op(k):
    scale = tinyreg.autograd.op.op(lambda x: x * 1, lambda g: g * k)
    return {"loss": lambda output, target: F.cross_entropy(scale(output), target)}


# Each gives the arguments of a run, and of another for another k.
RUNS = {
    "subset": lambda k: {"data": DataLoader(Subset(TABLE, range(k, 40 + k)), 8)},
    "listed subset": lambda k: {"data": Subset(TABLE, [*range(39), 39 + k])},
    "sampler": lambda k: {"data": DataLoader(TABLE, 8, sampler=SubsetRandomSampler([0, 5, k]))},
    "batches": lambda k: {"data": DataLoader(TABLE, batch_sampler=[[0, 1], [3, 3 + k]])},
    "validation rows": lambda k: {"validation": DataLoader(Subset(TABLE, np.arange(k, 9 + k)), 8)},
    "lists": lambda k: {"data": Rows([*X.tolist(), [k] * 6])},
    "bulk": lambda k: {"data": Rows(X, more=[{"a": ([i], i // 1999 * k)} for i in range(2000)])},
    "frame": lambda k: {"data": Rows(pd.DataFrame(X[:9] * k))},
    "generated": lambda k: {"data": Rows(X, source=np.random.default_rng(k))},
    "list of batches": lambda k: {"data": [(X[:9] * k, Y[:9])] * 3},
    "collate": lambda k: {"data": DataLoader(TABLE, 50, collate_fn=lambda b: (X[k:], Y[k:]))},
    "sparse": lambda k: {"data": (scipy.sparse.csr_array(X * (k / 2 < X)), Y)},
    "closure": lambda k: {"regularizers": reg.Dropout(lambda epoch: 0.1 * k)},
    "partial": lambda k: {"loss": functools.partial(F.cross_entropy, label_smoothing=0.1 * k)},
    "metric": lambda k: {"metrics": {"top": lambda output, target, k=k: output.max() * k}},
    "layer hook": hooked(lambda m, o, k: m[0].register_forward_hook(lambda *call: call[2] * k)),
    "added hook": hooked(lambda m, o, k: k > 1 and m[0].register_forward_hook(lambda *call: None)),
    "tensor hook": hooked(lambda m, o, k: m[0].bias.register_hook(lambda grad: grad * k)),
    "step hook": hooked(lambda m, o, k: o.register_step_post_hook(lambda *call: k and None)),
    "patched layer": hooked(lambda m, o, k: k > 1 and setattr(m[1], "forward", tinyreg.tanh)),
    "decorated": hooked(
        lambda m, o, k: setattr(m[1], "forward", tinyreg.enable_grad()(lambda x: x * k))
    ),
    "schedule": scheduled(lambda o, k: lr_scheduler.LambdaLR(o, lambda epoch: 0.3 * k)),
    "inner schedule": scheduled(
        lambda o, k: lr_scheduler.ChainedScheduler([lr_scheduler.StepLR(o, k)])
    ),
    "frozen weights": functools.partial(pretrained, frozen=True),
    "weights to tune": pretrained,
    "teacher": taught,
    "manual_seed": functools.partial(seeded, seed=None),
    "manual_seed of the weights": functools.partial(seeded, seed=0),
    "mode": resting,
    "op": with_op,
    "added setting": hooked(lambda m, o, k: k > 1 and setattr(m[1], "temperature", 2)),
    "renamed key": lambda k: {"data": Rows(X, weights={f"class {k}": 0.5})},
    "read-only dict": lambda k: {"data": Rows(X, options=types.MappingProxyType({"k": k}))},
    "dict view": lambda k: {"data": Rows(X, options={"k": k}.values())},
    "several seeds": lambda k: {"data": Rows(X, source=np.random.default_rng([3, k]))},
    "near the clock": lambda k: {"data": Rows(X, mean=NOW - k)},
    "date": lambda k: {"data": Rows(X, since=datetime.datetime(2020, 1, k))},
    "numba": lambda k: {"data": Rows(X, transform=numba.njit(lambda x: x * k))},
}


def run(options, path, epochs=2, **more):
    options = options if "model" in options else options | {"model": network()}
    return fit(**options, **more, epochs=epochs, checkpoint=path)


@pytest.mark.parametrize("name", RUNS)
def test_the_same_run_continues_and_another_is_refused(name, tmp_path):
    run(RUNS[name](1), path := tmp_path / "run")
    before = path.read_bytes()
    with pytest.raises(ValueError, match="another run.*resume_anyway=True"):
        run(RUNS[name](2), path, 3)
    assert path.read_bytes() == before
    assert run(RUNS[name](1), path, 3) == run(RUNS[name](1), None, 3)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("tanh", "sin", "code of model.Net.forward.helper was"),
        ("hidden - x[:, :1]", "x[:, :1] - hidden", "code of model.Net.forward was"),
        ("(3, 4)", "(3, 5)", "code of model.Net.forward.helper was"),
        ("LIMIT = 7", "LIMIT = 8", "LIMIT was 7 and not 8"),
        ("scale=2", "scale=3", "defaults.0 was 2 and not 3"),
        ("gain = 1.0", "gain = 2.0", "gain was 1 and not 2"),
        ("return 0.5", "return 0.6", "code of model.Base.shift"),
        ("factor=1.5", "factor=2.5", "config.factor was 1.5"),
        ("0.25", "0.75", "options.tau was 0.25"),
    ],
)
def test_a_refusal_says_what_changed(old, new, message, tmp_path):
    run(scripted(NET), tmp_path / "run")
    with pytest.raises(ValueError, match=message):
        run(scripted(NET.replace(old, new)), tmp_path / "run")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("class Net(Base):", '\n\n# A comment.\nclass Net(Base):\n    """What it is."""'),
        ("def helper(x):", 'def helper(x):\n    """What it does."""'),
        ("(hidden - x[:, :1])", "(\n hidden\n - x[:, :1]\n)"),
        ("epochs=2", "epochs=3"),
        ('"epochs": 2', '"epochs": 3'),
        ('note="a"', 'note="b"'),
    ],
)
def test_what_training_does_not_read_may_change(old, new, tmp_path):
    assert old in NET
    run(scripted(NET), tmp_path / "run")
    assert run(scripted(NET.replace(old, new)), tmp_path / "run", 3) == run(scripted(NET), None, 3)


def test_patches_and_global_hooks_are_noticed(tmp_path, monkeypatch):
    run({}, path := tmp_path / "run")
    with register_optimizer_step_pre_hook(lambda *call: None):  # noqa: SIM117
        with pytest.raises(ValueError, match="global_hooks"):
            run({}, path)
    for owner, name in [(nn.ReLU, "forward"), (F, "relu"), (tinyreg.Tensor, "__mul__")]:
        with monkeypatch.context() as patch:
            original = getattr(owner, name)
            patch.setattr(owner, name, functools.wraps(original)(lambda *a, f=original: f(*a)))
            with pytest.raises(ValueError, match=f"{name} was absent"):
                run({}, path)


def test_a_module_imported_inside_a_function_is_read(tmp_path, monkeypatch):
    def loss(output, target):
        import my_settings

        return F.cross_entropy(output * my_settings.SCALE, target)

    (tmp_path / "my_settings.py").write_text("SCALE = 1")
    monkeypatch.syspath_prepend(tmp_path)
    run({"loss": loss}, tmp_path / "run")
    del sys.modules["my_settings"]
    assert run({"loss": loss}, tmp_path / "run", 3).epochs == 3
    sys.modules["my_settings"].SCALE = 2
    with pytest.raises(ValueError, match="SCALE was 1"):
        run({"loss": loss}, tmp_path / "run", 4)
    del sys.modules["my_settings"]


def test_epochs_cannot_be_taken_back(tmp_path):
    run({}, tmp_path / "run", 5)
    with pytest.raises(ValueError, match="holds 5 epochs"):
        run({}, tmp_path / "run", 4, resume_anyway=True)


def test_a_changed_run_continues_on_purpose(tmp_path):
    first = run(RUNS["closure"](1), path := tmp_path / "run")
    second = run(RUNS["closure"](2), path, 3, resume_anyway=True)
    assert second["train_loss"][:2] == first["train_loss"]
    assert second != run(RUNS["closure"](1), None, 3)
    assert run(RUNS["closure"](2), path, 4).epochs == 4  # the file is the new run's now


def test_the_same_objects_go_on_after_an_interruption(tmp_path):
    calls = []

    def metric(output, target):
        calls.append(time.time())
        if len(calls) == 4:
            raise KeyboardInterrupt
        return 0

    make = scheduled(lambda o, k: lr_scheduler.ExponentialLR(o, 0.5))
    options = make(1) | {"metrics": {"m": metric}}
    with pytest.raises(KeyboardInterrupt):
        run(options, tmp_path / "run", 6)
    run(options, tmp_path / "run", 6)
    run(unbroken := make(1), None, 6)
    assert_same_weights(options["model"], unbroken["model"])


class Features(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("waves", tinyreg.randn(6, 20) * 3)
        self.frozen = nn.Sequential(nn.Linear(20, 2), nn.Linear(2, 1)).requires_grad_(False)
        self.head = nn.Linear(1, 3)
        nn.init.orthogonal_(self.head.weight)

    def forward(self, x):
        self.last = self.head(self.frozen((x @ self.waves).sin()))
        return self.last


def test_an_unseeded_script_continues(tmp_path):
    def make():
        tinyreg.seed()
        start, model = time.time(), Features()
        model(tinyreg.tensor(X))
        data = Rows(X, a=np.random.default_rng(), b=random.Random(), c=np.random.RandomState())
        metrics = {"seconds": lambda output, target: time.time() - start}
        return {"model": model, "data": data, "seed": None, "metrics": metrics}

    first = run(old := make(), tmp_path / "run")
    assert run(new := make(), tmp_path / "run", 3)["train_loss"][:2] == first["train_loss"]
    assert new["model"].waves.equal(old["model"].waves)


@pytest.mark.parametrize("frozen", [False, True])
def test_an_unseeded_script_with_other_pretrained_weights_is_refused(frozen, tmp_path):
    def make(k):
        weights = pretrained(k)["model"][0].state_dict()
        tinyreg.seed()
        model = nn.Sequential(nn.Linear(6, 12).requires_grad_(not frozen), nn.Linear(12, 3))
        model[0].load_state_dict(weights)
        return {"model": copy.deepcopy(model), "seed": None}

    run(make(1), tmp_path / "run")
    assert run(make(1), tmp_path / "run", 3).epochs == 3
    with pytest.raises(ValueError, match="model.0.weight began with other values"):
        run(make(2), tmp_path / "run", 4)


@pytest.mark.parametrize("norm", [nn.utils.spectral_norm, nn.utils.parametrizations.spectral_norm])
def test_an_unseeded_script_with_spectral_norm_continues(norm, tmp_path):
    for epochs in (1, 2, 3):
        tinyreg.seed()
        model = nn.Sequential(norm(nn.Linear(6, 1)), nn.Linear(1, 3))
        options = {"model": model, "seed": None, "optimizer": optim.SGD(model.parameters(), 1e-9)}
        assert run(options, tmp_path / "run", epochs).epochs == epochs


@pytest.mark.parametrize(
    "clock", [time.time_ns, datetime.datetime.now, functools.partial(pd.Timestamp.now, "UTC")]
)
def test_a_script_may_note_when_it_started(clock, tmp_path):
    for epochs in (1, 2):
        assert run({"data": Rows(X, started=clock())}, tmp_path / "run", epochs).epochs == epochs


@pytest.mark.parametrize("name", ["shuffle", "resume_anyway", "progress"])
def test_text_is_no_flag(name, tmp_path):
    with pytest.raises(TypeError, match=f"{name} must be True or False"):
        run({name: "False"}, tmp_path / "run")


def test_an_open_archive_is_compared(tmp_path):
    def continued(rows, epochs):
        np.savez(tmp_path / "rows.npz", rows=rows)
        with np.load(tmp_path / "rows.npz") as archive:
            return run({"data": Rows(X, archive=archive)}, tmp_path / "run", epochs)

    continued(X, 1)
    assert continued(X, 2).epochs == 2
    with pytest.raises(ValueError, match="archive had other contents"):
        continued(-X, 3)


def test_a_checkpoint_does_not_grow_with_the_data(tmp_path):
    examples = [types.SimpleNamespace(tokens=[i] * 20) for i in range(3000)]
    data = Rows(X, lists=[[i] * 20 for i in range(3000)], words=dict(enumerate(examples)))
    run({"data": data}, tmp_path / "run", 1)
    assert (tmp_path / "run").stat().st_size < 50_000


def test_sets_do_not_depend_on_the_process(tmp_path):
    script = (
        "import sys; from tests.training.problem import *\n"
        "WORDS = set('the quick brown fox jumps over a lazy dog'.split())\n"
        "SIZES = {word: len(word) for word in WORDS}\n"
        "def loss(output, target):\n"
        "    scale = SIZES['a'] + ('a' in WORDS) + (sys.platform in {'x', 'y', 'z'})\n"
        "    return nn.functional.cross_entropy(output * scale, target)\n"
        "fit(nn.Linear(6, 3), loss=loss, seed=None, epochs=2, checkpoint=sys.argv[1])"
    )
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed}
        command = [sys.executable, "-c", script, tmp_path / "run"]
        subprocess.run(command, check=True, cwd=ROOT, env=environment)


def a_script(rate=0.02, rows=53, scale=3, frozen=1):
    """The run of the fixtures below, which were written after two epochs. Never change it."""
    body = pretrained(frozen, True)["model"][0]
    model = nn.Sequential(body, scripted(NET.replace("Linear(6", "Linear(12"))["model"])
    tensors = (tinyreg.tensor(part[-rows:]) for part in TRAIN)
    optimizer = optim.Adam(model.parameters(), lr=rate)
    schedule = eval(f"lambda epoch: 1 / ({scale} + epoch)")
    return {
        "model": model,
        "data": DataLoader(TensorDataset(*tensors), 9, True),
        "validation": Rows(X.tolist()),
        "optimizer": optimizer,
        "scheduler": lr_scheduler.LambdaLR(optimizer, schedule),
        "regularizers": [reg.Dropout(schedule), reg.EMA(0.8), reg.EarlyStopping(9)],
    }


@pytest.mark.parametrize("name", ["0.1.0", "0.2.0", "2-python-3.11", "2-python-3.14"])
def test_checkpoints_of_other_releases_and_pythons(name, tmp_path):
    path = shutil.copy(FIXTURES / f"checkpoint-{name}.safetensors", tmp_path)
    for change in ({"rate": 0.03}, {"rows": 52}, {"scale": 4}, {"frozen": 2}):
        with pytest.raises(ValueError, match="another run"):
            run(a_script(**change), path, 4)
    saved = tinyreg.load(path)["parts"]["run"]["history"]["train_loss"]
    losses = run(a_script(), path, 4)["train_loss"]
    assert losses[:2] == saved
    assert losses == pytest.approx(run(a_script(), None, 4)["train_loss"], rel=1e-4)
