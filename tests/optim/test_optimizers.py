import copy
import inspect
import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import tinyreg
from tests.serialization.test_saving import through_file
from tinyreg import optim, tape

DECAY = {"weight_decay": 0.1, "maximize": True}
RUNS = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "dampening": 0.3, **DECAY}),
    ("SGD", {"momentum": 0.8, "nesterov": True, "foreach": True}),
    ("Adam", {"weight_decay": 0.1}),
    ("Adam", {"amsgrad": True, "betas": (0.5, 0.6), "maximize": True}),
    ("AdamW", {"weight_decay": 0.3, "eps": 0.1}),
    ("RAdam", DECAY),
    ("RAdam", {"betas": (0.8, 0.9), "weight_decay": 0.1, "decoupled_weight_decay": True}),
    ("NAdam", DECAY),
    ("NAdam", {"momentum_decay": 0.1, "weight_decay": 0.1, "decoupled_weight_decay": True}),
    ("Adamax", DECAY),
    ("RMSprop", {}),
    ("RMSprop", {"momentum": 0.5, "centered": True, "alpha": 0.9, **DECAY}),
    ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.5, **DECAY}),
    ("Adadelta", {"rho": 0.8, **DECAY}),
]
RPROP = [("Rprop", {}), ("Rprop", {"etas": (0.3, 2), "step_sizes": (0.01, 0.1), "maximize": True})]
NAMES = sorted({name for name, _ in RUNS})
every_run = pytest.mark.parametrize(("name", "options"), RUNS)


@pytest.fixture(autouse=True)
def _double_precision():
    for T in (tinyreg, torch):
        T.set_default_dtype(T.float64)
    yield
    torch.set_default_dtype(torch.float32)


def leaf(values, T=tinyreg):
    return T.from_numpy(np.array(values, order="K")).requires_grad_()


def build(name, options, T=tinyreg):
    start = np.cos(np.arange(6.0)).reshape(2, 3)
    strided, idle, vector = leaf(start.T, T), leaf([1.0], T), leaf(start[0], T)
    groups = [{"params": [strided, idle]}, {"params": vector, "lr": 0.02}]
    return getattr(T.optim, name)(groups, lr=0.05, **options)


def parameters(optimizer):
    return [p for group in optimizer.param_groups for p in group["params"]]


def weights(optimizer):
    return np.concatenate([p.detach().numpy() for p in parameters(optimizer)], axis=None)


def train(optimizer, steps=1):
    matrix, _, vector = parameters(optimizer)
    for _ in range(steps):
        optimizer.zero_grad()
        ((vector @ matrix).tanh().sum() + (matrix * matrix).mean()).backward()
        optimizer.step()
    optimizer.zero_grad()
    return weights(optimizer)


@pytest.mark.parametrize("name", [*NAMES, "LBFGS", "Rprop"])
def test_arguments_are_pytorchs(name):
    ours, theirs = (inspect.signature(getattr(T.optim, name).__init__) for T in (tinyreg, torch))
    ours, theirs = (
        [(p.name, p.kind, p.default) for p in s.parameters.values()] for s in (ours, theirs)
    )
    assert ours == theirs


@pytest.mark.parametrize(("name", "options"), RUNS + RPROP)
def test_runs_and_states_follow_pytorch(name, options):
    ours, theirs = build(name, options), build(name, options, torch)
    for _ in range(3):
        assert_allclose(train(ours, 8), train(theirs, 8), rtol=1e-12, atol=1e-14)
        for optimizer in (ours, theirs):
            optimizer.param_groups[0]["lr"] *= 0.5
    assert repr(ours) == repr(theirs)
    ours, theirs = ours.state_dict(), theirs.state_dict()
    assert ours["param_groups"] == theirs["param_groups"]
    for key, value in theirs["state"].get(2, {}).items():
        assert_allclose(ours["state"][2][key].numpy(), value.numpy(), rtol=1e-10, strict=True)


@every_run
def test_a_replay_equals_eager_steps_and_follows_the_rate(name, options):
    def run(replay):
        optimizer = build(name, options)
        matrix, _, vector = parameters(optimizer)
        sizes = np.zeros(6)

        def step():
            optimizer.zero_grad()
            (vector @ matrix).tanh().sum().backward()
            optimizer.step()
            tape.assign(sizes, optimizer.step_size(matrix, 0).size)
            optimizer.zero_grad()

        step()
        again = tape.record(step).play if replay else step() or step
        for _ in range(8):
            optimizer.param_groups[0]["lr"] *= 0.9
            optimizer._refresh_settings()
            again()
        return np.concatenate([weights(optimizer), sizes])

    assert run(True).tolist() == run(False).tolist()


@pytest.mark.parametrize(
    ("name", "change", "another"),
    [
        ("SGD", {"momentum": 0.5}, True),
        ("SGD", {"lr": 0, "weight_decay": 0.1, "maximize": True}, False),
        ("Adam", {"amsgrad": True}, True),
        ("RMSprop", {"centered": True}, True),
    ],
)
def test_refresh_tells_of_another_kernel(name, change, another):
    optimizer = build(name, {})
    before = optimizer._refresh_settings()
    optimizer.param_groups[1].update(change)
    train(optimizer)
    assert (optimizer._refresh_settings() != before) == another


@pytest.mark.parametrize("name", ["Rprop", "ASGD", "SparseAdam"])
def test_those_without_a_step_size_replay_too(name):
    replayed, eager = build(name, {}), build(name, {})
    matrix, _, vector = parameters(replayed)

    def step():
        ((vector @ matrix).tanh().sum() + (matrix * matrix).mean()).backward()
        replayed.step()
        replayed.zero_grad()

    step()
    tape.record(step).play(3)
    assert_allclose(weights(replayed), train(eager, 5), rtol=0)


def test_sparse_adam_steps_a_single_number():
    weight = leaf(1.0)
    weight.grad = tinyreg.tensor(3.0, dtype=weight.dtype)
    optim.SparseAdam([weight], lr=0.25).step()
    assert weight.item() == pytest.approx(0.75)


@every_run
def test_step_size_is_how_far_a_steady_gradient_moves_a_weight(name, options):
    weight, options = leaf([0.0, 0.0]), options | {"weight_decay": 0, "maximize": False}
    optimizer = getattr(optim, name)([weight], lr=0.01, **options)
    weight.grad = tinyreg.tensor([0.5, -3.0])
    for _ in range(100):
        before = weights(optimizer)
        optimizer.step()
    (size, reach), moved = optimizer.step_size(weight, 0), before - weights(optimizer)
    assert_allclose(size * weight.grad.numpy(), moved, rtol=0.07 if name == "RMSprop" else 0.01)
    assert reach is None or np.all(reach > abs(moved) * 0.99)


@every_run
@pytest.mark.parametrize("how", ["file", "live", "deepcopy", "pickle"])
def test_a_copy_continues_alike_and_apart(name, options, how):
    first, second = build(name, options), build(name, options)
    train(first, 3)
    first.param_groups[1]["lr"] = 0.01
    if how in ("deepcopy", "pickle"):
        second = copy.deepcopy(first) if how == "deepcopy" else pickle.loads(pickle.dumps(first))
    else:
        group, state = second.param_groups[1], first.state_dict()
        second.load_state_dict(through_file(state) if how == "file" else state)
        assert second.param_groups[1] is group
        for mine, other in zip(parameters(second), parameters(first), strict=True):
            mine.data.copy_(other.data)
    assert_array_equal(train(first, 3), train(second, 3))


def test_loading_casts_and_is_all_or_nothing():
    source = build("Adam", {})
    train(source)
    singles = [p.detach().float().requires_grad_() for p in parameters(source)]
    target = optim.AdamW([{"params": singles[:2]}, {"params": singles[2:]}])
    misshapen, negative = (copy.deepcopy(source.state_dict()) for _ in range(2))
    misshapen["state"][2]["exp_avg"] = tinyreg.zeros(4)
    negative["param_groups"][1]["lr"] = -1
    others = build("SGD", {}).state_dict(), optim.Adam(singles).state_dict()
    for state in (misshapen, negative, *others):
        with pytest.raises(ValueError):
            target.load_state_dict(state)
        assert not target.state and target.param_groups[0]["lr"] == 1e-3
    target.load_state_dict(source.state_dict())
    assert target.state[singles[0]]["exp_avg"].dtype == tinyreg.float32
    assert target.param_groups[0]["decoupled_weight_decay"]


@every_run
def test_nan_spreads_to_its_own_weight_and_a_mask_stays(name, options):
    weight = leaf([1.0, 1.0, -np.inf])
    optimizer = getattr(optim, name)([weight], **options | {"weight_decay": 0})
    weight.grad = tinyreg.tensor([np.nan, 1.0, 0.0])
    optimizer.step()
    assert_array_equal(np.isnan(weights(optimizer)), [True, False, False])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("name", "options"),
    [("SGD", {"momentum": 0.3}), ("Adam", {"betas": (0.3, 0.3)}), ("RMSprop", {"alpha": 0.3})],
)
def test_decaying_state_never_turns_subnormal(name, options, dtype):
    weight = leaf(np.ones(1, dtype))
    optimizer = getattr(optim, name)([weight], **options)
    weight.grad = tinyreg.from_numpy(np.ones(1, dtype))
    for _ in range(650):
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)
        values = [value.item() for key, value in optimizer.state[weight].items() if key != "step"]
        assert all(value == 0 or value >= np.finfo(dtype).tiny for value in values)
    assert not any(values)


@pytest.mark.parametrize("name", ["SGD", "Adam"])
def test_a_large_update_on_several_threads(name):
    def run(T):
        weight = leaf(np.cos(np.arange(1_000_001.0)), T)
        optimizer = getattr(T.optim, name)([weight], weight_decay=0.1)
        weight.grad = weight.detach() * 2
        optimizer.step()
        optimizer.step()
        return weights(optimizer)

    threads = tinyreg.get_num_threads()
    tinyreg.set_num_threads(2)
    try:
        assert_allclose(run(tinyreg), run(torch), atol=1e-14)
    finally:
        tinyreg.set_num_threads(threads)


@pytest.mark.parametrize(
    ("name", "decay", "steps", "end"),
    [
        ("Adam", 0.001, 100, 0.1098),
        ("Adam", 0.1, 100, 0.1098),
        ("AdamW", 0.1, 2000, 0.1637),
        ("AdamW", 1, 2000, 0.0270),
    ],
)
def test_coupled_decay_ignores_its_strength_and_true_decay_does_not(name, decay, steps, end):
    weight = leaf([0.2])
    optimizer = getattr(optim, name)([weight], weight_decay=decay)
    weight.grad = tinyreg.zeros(1)
    for _ in range(steps):
        optimizer.step()
    assert weight.item() == pytest.approx(end, abs=5e-5)


@pytest.mark.parametrize(("steps", "distance"), [(10, 0.2067), (40, 0.2531), (160, 0.0894)])
def test_stopping_descent_early_is_close_to_l2(steps, distance):
    cos, sin = np.cos(np.pi / 6), np.sin(np.pi / 6)
    axes = np.array([[cos, -sin], [sin, cos]])
    curvature, weight = axes @ np.diag([1, 0.05]) @ axes.T, leaf([0.0, 0.0])
    optimizer = optim.SGD([weight], lr=0.1)
    for _ in range(steps):
        weight.grad = tinyreg.from_numpy(curvature @ (weights(optimizer) - 1))
        optimizer.step()
    ridge = np.linalg.solve(curvature + np.eye(2) / (0.1 * steps), curvature.sum(1))
    assert np.linalg.norm(weights(optimizer) - ridge) == pytest.approx(distance, abs=5e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"lr": 0.3, "max_iter": 6, "history_size": 3},
        {"line_search_fn": "strong_wolfe", "max_iter": 5, "max_eval": 100},
        {"line_search_fn": "strong_wolfe", "lr": 0.01, "max_iter": 5, "max_eval": 100},
        {"line_search_fn": "strong_wolfe", "lr": 30, "max_iter": 5, "max_eval": 100},
        {"line_search_fn": "strong_wolfe"},
    ],
)
def test_lbfgs_follows_pytorch(options):
    def run(T):
        x, y = leaf([-1.2, 0.5], T), leaf(1.0, T)
        optimizer = T.optim.LBFGS([x, y, leaf([2.0], T)], **options)

        def closure():
            optimizer.zero_grad()
            loss = ((1 - x) ** 2 + 10 * (y - x * x) ** 2).sum()
            loss.backward()
            return loss

        losses = [optimizer.step(closure).item() for _ in range(2)]
        optimizer.load_state_dict(optimizer.state_dict())
        return [*losses, optimizer.step(closure).item(), *weights(optimizer)]

    assert_allclose(run(tinyreg), run(torch), rtol=1e-6, atol=1e-8)


def test_a_users_optimizer_and_wrappers():
    def run(T):
        class Signs(T.optim.Optimizer):
            def __init__(self, params, **settings):
                super().__init__(params, settings)
                self.inner = T.optim.SGD(self.param_groups, momentum=0.5)

            def step(self):
                for p in parameters(self):
                    p.grad = None if p.grad is None else p.grad.sign()
                self.inner.step()

        class Wrapper(T.optim.Optimizer):
            def __init__(self, inner):
                self.inner, self.param_groups = inner, inner.param_groups
                self.zero_grad = inner.zero_grad

            def step(self):
                self.inner.step()

        optimizer = Wrapper(Signs(parameters(build("SGD", {}, T)), lr=0.1))
        optimizer.param_groups[0]["lr"] = 0.01
        return train(optimizer, 3)

    assert_allclose(run(tinyreg), run(torch))


def test_hooks_run_once_around_a_subclasss_step():
    class Counting(optim.SGD):
        def step(self):
            events.append("step")
            super().step()

    optimizer, events = Counting([leaf([1.0])]), []
    optimizer.register_step_pre_hook(lambda *_: events.append("before"))
    with optimizer.register_step_post_hook(lambda *_: events.append("after")):
        optimizer.step()
    optimizer.step()
    assert events == ["before", "step", "after", "before", "step"]


def test_a_subclass_may_use_everyday_names():
    names = dict.fromkeys(["update", "restore", "start", "kernel", "slots"])
    optimizer = type("Own", (optim.RMSprop,), names)(parameters(build("SGD", {})))
    train(optimizer)
    optimizer.load_state_dict(optimizer.state_dict())
    assert_array_equal(train(optimizer), train(optim.RMSprop(parameters(build("SGD", {}))), 2))


def test_named_parameters():
    optimizer = optim.SGD(tinyreg.nn.Linear(1, 1).named_parameters())
    assert optimizer.state_dict()["param_groups"][0]["param_names"] == ["weight", "bias"]


def step_at(lr, optimizer):
    optimizer.param_groups[0]["lr"] = lr
    optimizer.step()


@pytest.mark.parametrize(
    ("error", "misuse"),
    [
        (TypeError, lambda w: optim.SGD(w)),
        (TypeError, lambda w: optim.SGD({w})),
        (TypeError, lambda w: optim.SGD([tinyreg.nn.Linear(1, 1)])),
        (TypeError, lambda w: optim.SGD([w], lr="1e-3")),
        (ValueError, lambda w: optim.SGD([])),
        (ValueError, lambda w: optim.SGD([w * 2])),
        (ValueError, lambda w: optim.SGD([w, w])),
        (ValueError, lambda w: optim.SGD([w]).add_param_group({"params": w})),
        (ValueError, lambda w: optim.SGD([("w", w), leaf([1.0])])),
        (ValueError, lambda w: optim.SGD([{"params": w, "weight_decay": -1}])),
        (ValueError, lambda w: optim.Adam([{"params": w, "eps": np.nan}])),
        (ValueError, lambda w: optim.Adam([w], betas=(0.9, 1))),
        (ValueError, lambda w: optim.SGD([w], nesterov=True)),
        (ValueError, lambda w: optim.Optimizer([w], {"lr": optim.optimizer.required})),
        (ValueError, lambda w: step_at(-0.1, optim.SGD([w]))),
        (NotImplementedError, lambda w: optim.Adam([w], differentiable=True)),
    ],
)
def test_misuse_is_refused(error, misuse):
    with pytest.raises(error):
        misuse(leaf([1.0]))
