"""Capture changes speed and nothing else."""

import _thread
import contextlib
import functools
import signal
import threading
import tracemalloc
import types
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import tinyreg
from tests.training.problem import TRAIN, VALIDATION, X, Y, assert_same_weights, fit, network
from tinyreg import nn, optim, tape
from tinyreg import regularizers as reg
from tinyreg.optim import lr_scheduler
from tinyreg.optim.optimizer import register_optimizer_step_pre_hook
from tinyreg.replay import World
from tinyreg.training.capture import StepRunner


def compare(make_model, make_options=lambda model: {}, capture=None):
    """Train with and without capture, and return the history of the first."""
    models = make_model(), make_model()
    captured, eager = (
        fit(model, capture=mode, **{"validation": VALIDATION, "epochs": 6} | make_options(model))
        for model, mode in zip(models, (capture, False), strict=True)
    )
    assert not eager.captured
    for name, values in eager.items():
        assert captured[name] == values, name
    assert_same_weights(*models, 0)
    return captured


class Net(nn.Module):
    def __init__(self, extra=lambda self, hidden: hidden):
        tinyreg.manual_seed(0)
        self.first, self.last, self.extra = nn.Linear(6, 12), nn.Linear(12, 3), extra
        self.calls, self.memory, self.factor = 0, tinyreg.zeros(12), 1.0

    def forward(self, x):
        self.calls += self.training
        return self.last(self.extra(self, self.first(x).tanh() * self.factor))


def scheduled(make):
    def options(model):
        optimizer = optim.SGD(model.parameters(), lr=0.1, momentum=0.5, dampening=0.1)
        return {"optimizer": optimizer, "scheduler": make(optimizer)}

    return options


def between_epochs(change):
    """Options under which `change(model, optimizer)` runs once, after the third epoch."""

    def options(model):
        optimizer, calls = optim.SGD(model.parameters(), lr=0.1), []

        def metric(output, target):
            calls.append(1)
            if len(calls) == 6:
                change(model, optimizer)
            return output.sum()

        return {"optimizer": optimizer, "metrics": {"sum": metric}}

    return options


def replace_layer(model, optimizer):
    model[-1] = nn.Linear(12, 3)
    optimizer.add_param_group({"params": model[-1].parameters()})


SITUATIONS = {
    "plain": lambda model: {},
    "batches": lambda model: {"data": [(X[:n], Y[:n]) for n in range(2, 14)]},
    "cosine": scheduled(lambda o: lr_scheduler.CosineAnnealingLR(o, 6)),
    "one cycle": scheduled(lambda o: lr_scheduler.OneCycleLR(o, 0.2, total_steps=36)),
    "cyclic": scheduled(lambda o: lr_scheduler.CyclicLR(o, 0.01, 0.1, 3, base_momentum=0)),
    "lambda": scheduled(lambda o: lr_scheduler.LambdaLR(o, lambda epoch: epoch % 2)),
    "strengths": lambda model: {
        "regularizers": [kind(lambda e: e / 20) for kind in (reg.L2, reg.Dropout, reg.WeightDecay)]
    },
    "frozen": between_epochs(lambda m, o: m[0].requires_grad_(False)),
    "new data": between_epochs(lambda m, o: setattr(m[0].weight, "data", m[0].weight.data * 0.5)),
    "new layer": between_epochs(replace_layer),
    "new rate": between_epochs(lambda m, o: setattr(m[2], "p", 0.6)),
    "momentum": between_epochs(lambda m, o: o.param_groups[0].update(momentum=0.9)),
    "new group": between_epochs(lambda m, o: o.load_state_dict(o.state_dict())),
}


@pytest.mark.parametrize("situation", SITUATIONS)
def test_a_captured_run_equals_an_eager_one(situation):
    history = compare(lambda: network(nn.BatchNorm1d(12), nn.Dropout(0.3)), SITUATIONS[situation])
    assert history.captured and history.capture_obstacle is None


@pytest.mark.parametrize(
    "change",
    [
        lambda m, o: m[0].register_forward_hook(lambda layer, args, out: out * 2),
        lambda m, o: m[0].weight.register_hook(lambda grad: grad * 2),
        lambda m, o: o.register_step_post_hook(lambda *args: m[0].bias.data.mul_(0.5)),
        lambda m, o: setattr(m[1], "forward", lambda x: x.tanh()),
    ],
)
def test_code_that_a_user_adds_midway_is_recorded_too(change):
    assert compare(network, between_epochs(change)).captured


def test_code_that_counts_runs_once_per_step_unless_the_user_promises():
    model, calls = Net(), []
    assert "model.calls" in fit(model).capture_obstacle
    assert model.calls == 4 * 6

    def loss(output, target):
        calls.append(1)
        return nn.functional.cross_entropy(output, target)

    assert not fit(network(), loss=loss).captured
    assert len(calls) == 4 * 6
    assert fit(network(), loss=nn.functional.cross_entropy).captured
    assert compare(Net, capture=True).captured
    changing = between_epochs(lambda model, optimizer: setattr(model, "factor", 0.5))
    assert compare(Net, changing, capture=True).captured


def test_the_history_names_what_outdates_the_recordings():
    model = network(nn.Dropout(0.5))
    layer = next(m for m in model.modules() if type(m) is nn.Dropout)

    def anneal(output, target):
        layer.p *= 0.99
        return 0

    history = fit(model, metrics={"anneal": anneal}, epochs=12)
    assert history.capture_obstacle.endswith(".p keeps changing between steps")
    assert history.capture_obstacle in tinyreg.explain(model)


def test_a_users_optimizer_follows_its_scheduler_when_captured():
    class SignDescent(optim.Optimizer):
        @tinyreg.no_grad()
        def step(self):
            for group in self.param_groups:
                for weight in group["params"]:
                    weight -= group["lr"] * weight.grad.sign()

    def options(model):
        optimizer = SignDescent(model.parameters(), {"lr": 0.01})
        return {"optimizer": optimizer, "scheduler": lr_scheduler.StepLR(optimizer, 2)}

    assert compare(network, options, capture=True).captured


def remember(self, hidden):
    self.memory = 0.5 * self.memory + hidden.detach().mean(0)
    return hidden - self.memory


def test_a_tensor_kept_across_steps_is_never_overwritten():
    assert "keeps" in compare(lambda: Net(remember), capture=True).capture_obstacle

    def alternate(self, hidden):
        self.memory, self.other = getattr(self, "other", tinyreg.ones(12)), self.memory
        return hidden + self.memory

    assert "model.memory" in compare(lambda: Net(alternate), capture=True).capture_obstacle


@pytest.mark.parametrize(
    "peek",
    [
        lambda self, h: h * h.mean().item(),
        lambda self, h: h if h.sum() > 0 else -h,
        lambda self, h: h + h[h > 0].sum(),
        lambda self, h: h * tinyreg.from_numpy(np.random.rand(12).astype(np.float32)),
    ],
)
def test_reading_a_value_during_a_promised_recording_raises(peek):
    with pytest.raises(tape.CaptureError, match="capture=True"):
        fit(Net(peek), capture=True)
    assert not tape.recorders


def test_an_op_without_a_kernel_is_replayed_in_python():
    root = tinyreg.autograd.op.op(lambda x: np.cbrt(x), lambda g, out: g / (3 * out * out))
    assert compare(lambda: Net(lambda self, h: root(h + 2)), capture=True).captured


def test_a_long_prediction_is_replayed(monkeypatch):
    plays, play = [], tape.Tape.play
    monkeypatch.setattr(tape.Tape, "play", lambda self, n: (plays.append(n), play(self, n)))
    model = network()
    replayed = tinyreg.predict(model, X, batch_size=2)
    assert sum(plays) > 20
    assert replayed.equal(tinyreg.predict(model, X, batch_size=2, capture=False))


@pytest.fixture
def interruptible():
    """A process started in the background ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_ends_a_replay_and_leaves_a_usable_model(interruptible):
    model, recipe = network(), [reg.Dropout(0.5), reg.EarlyStopping(10**9)]
    fit(model, regularizers=recipe, validation=VALIDATION)  # nothing is left to compile
    threading.Timer(0.5, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt) as caught:
        fit(model, regularizers=recipe, validation=VALIDATION, epochs=10**6)
    restored = tinyreg.evaluate(model, VALIDATION, loss=nn.CrossEntropyLoss())["loss"]
    assert restored == pytest.approx(min(caught.value.history["validation_loss"]), abs=0.01)
    x = tinyreg.tensor(X)
    assert model.train()(x).equal(model.eval()(x))


def test_memory_does_not_grow_with_the_number_of_steps():
    def peak(epochs):
        tracemalloc.start()
        fit(network(), (np.tile(TRAIN[0], (100, 1)), np.tile(TRAIN[1], 100)), epochs=epochs)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(2)
    assert peak(200) < peak(2) + 100_000  # over 100,000 steps: the history grows, and nothing else


def warming_up(model):
    optimizer = optim.SGD(model.parameters(), lr=0.0)

    class Loader:
        def __iter__(self):
            for _ in range(5):
                group = optimizer.param_groups[0]
                group["lr"] += 0.01
                group["momentum"] = 0.5 * (group["lr"] > 0.12)
                yield TRAIN

    return {"optimizer": optimizer, "data": Loader(), "regularizers": reg.WeightDecay(0.5)}


def test_settings_that_a_loader_changes_reach_the_next_step():
    assert compare(network, warming_up).captured


def test_a_layer_whose_class_is_assigned_is_recorded_anew():
    def losses(capture):
        model, epochs = network(nn.Softsign()), iter(range(4))
        layer = next(m for m in model.modules() if type(m) is nn.Softsign)

        class Loader:
            def __iter__(self):
                layer.__class__ = nn.Sigmoid if next(epochs) > 1 else nn.Softsign
                return iter([(X[:10], Y[:10])] * 3)

        return fit(model, Loader(), capture=capture)["train_loss"]

    assert losses(None) == pytest.approx(losses(False))


def test_a_wrapper_under_a_builtin_name_runs_on_every_step():
    calls = []

    @functools.wraps(nn.functional.cross_entropy)
    def counted(*args):
        calls.append(1)
        return nn.functional.cross_entropy(*args)

    history = fit(network(), loss=counted, validation=VALIDATION)
    assert len(calls) == 4 * 7 and "calls" in history.capture_obstacle
    assert "validation_accuracy" in history


@pytest.mark.parametrize("when", [0, 3])
@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (nn.Tanh, "forward"),
        (nn.Module, "__call__"),
        (nn.CrossEntropyLoss, "forward"),
        (optim.Adam, "step"),
        (reg.Dropout, "layer_input"),
        (tinyreg.Tensor, "backward"),
        (nn.functional, "dropout"),
        (None, "a hook on every optimizer"),
    ],
)
def test_patches_and_global_hooks_run_on_every_step(owner, name, when):
    def count(capture):
        calls, epochs = [], []

        def patch(output=None, target=None):
            epochs.append(1)
            if len(epochs) == when + 1 and owner is None:
                stack.enter_context(register_optimizer_step_pre_hook(lambda *_: calls.append(1)))
            elif len(epochs) == when + 1:
                original = getattr(owner, name)
                spy = functools.wraps(original)(
                    lambda *a, **k: calls.append(1) or original(*a, **k)
                )
                stack.enter_context(mock.patch.object(owner, name, spy))
            return 0

        with contextlib.ExitStack() as stack:
            patch()
            model, options = network(nn.Tanh(), nn.Dropout(0.1)), {"metrics": {"patch": patch}}
            fit(model, regularizers=reg.Dropout(0.1), epochs=6, capture=capture, **options)
        return len(calls)

    assert count(None) == count(False) >= 3 * 6


def test_a_promised_step_follows_a_global_that_changes_between_epochs():
    settings = {}

    def options(model):
        settings["gain"] = 1.0
        return between_epochs(lambda *_: settings.update(gain=0.2))(model)

    assert compare(lambda: Net(lambda self, h: h * settings["gain"]), options, True).captured


def test_an_unchanged_step_is_recorded_once(monkeypatch):
    records, record = [], StepRunner._record
    monkeypatch.setattr(StepRunner, "_record", lambda *args: records.append(1) or record(*args))
    model = network(nn.BatchNorm1d(12))
    model.notes = types.SimpleNamespace(frame=np.ones(3), path=Path("."))
    options = scheduled(lambda o: lr_scheduler.LambdaLR(o, lambda epoch: 0.9**epoch))(model)
    recipe = [reg.Dropout(lambda epoch: epoch / 50), reg.EMA(), reg.EarlyStopping(99)]
    data = [TRAIN] * 3
    assert fit(model, data, regularizers=recipe, validation=data, epochs=9, **options).captured
    assert len(records) == 2  # one for training and one for validation


def test_a_built_in_recipe_is_walked_once_and_never_compared(monkeypatch):
    walks = []
    monkeypatch.setattr("tinyreg.training.capture.Snapshot", None)
    monkeypatch.setattr(World, "_visit", lambda w, visit=World._visit: walks.append(visit(w)))
    model, x = nn.Linear(3, 1), tinyreg.randn(50, 3)
    optimizer = optim.Adam(model.parameters())
    options = {"optimizer": optimizer, "scheduler": optim.lr_scheduler.StepLR(optimizer, 1)}
    options["regularizers"] = [reg.WeightDecay(0.1), reg.GaussianNoise(0.1)]
    assert tinyreg.fit(model, (x, x[:, :1]), loss=nn.MSELoss(), epochs=5, **options).captured
    assert len(walks) == 1
