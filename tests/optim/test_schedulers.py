import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import tinyreg
from tests.serialization.test_saving import through_file
from tinyreg.optim import lr_scheduler

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SCHEDULES = {
    "lambda": lambda S, o: S.LambdaLR(o, [lambda e: 0.9**e, lambda e: 1 / (1 + e)]),
    "multiplicative": lambda S, o: S.MultiplicativeLR(o, lambda e: 1 - 0.01 * e),
    "step": lambda S, o: S.StepLR(o, 3, 0.5),
    "multi-step": lambda S, o: S.MultiStepLR(o, [0, 4, 4, 11], 0.5),
    "constant": lambda S, o: S.ConstantLR(o),
    "linear": lambda S, o: S.LinearLR(o, 0.1, 0.8, 7),
    "linear to zero": lambda S, o: S.LinearLR(o, 1.0, 0.0, 9),
    "exponential": lambda S, o: S.ExponentialLR(o, 0.8),
    "polynomial": lambda S, o: S.PolynomialLR(o, 12, 2.0),
    "cosine": lambda S, o: S.CosineAnnealingLR(o, 5, 0.01),
    "restarts": lambda S, o: S.CosineAnnealingWarmRestarts(o, 3, 2, 0.01),
    "one cycle": lambda S, o: S.OneCycleLR(o, [0.5, 1.0], epochs=5, steps_per_epoch=5),
    "three phases": lambda S, o: S.OneCycleLR(o, 1, 25, anneal_strategy="linear", three_phase=True),
    "cyclic": lambda S, o: S.CyclicLR(o, 0.01, [0.5, 1.0], 3, 4, "triangular2"),
    "cyclic range": lambda S, o: S.CyclicLR(o, 0.01, 1.0, 3, mode="exp_range", gamma=0.9),
    "cyclic custom": lambda S, o: S.CyclicLR(o, 0.01, 1.0, 2, scale_fn=lambda c: 1 / c),
    "chained": lambda S, o: S.ChainedScheduler([S.ConstantLR(o), S.ExponentialLR(o, 0.9)]),
    "sequential": lambda S, o: S.SequentialLR(
        o,
        [
            S.LinearLR(o, 0.1, 1.0, 4),
            S.CosineAnnealingLR(o, 9),
            S.CosineAnnealingWarmRestarts(o, 4),
        ],
        [4, 12],
    ),
}
every_schedule = pytest.mark.parametrize("make", SCHEDULES.values(), ids=SCHEDULES)


def optimizer_of(T, name="SGD"):
    a, b = (T.ones(1, requires_grad=True) for _ in range(2))
    return getattr(T.optim, name)([{"params": [a]}, {"params": [b], "lr": 0.3}], lr=0.1)


def follow(scheduler, arguments):
    seen = []
    for args in arguments:
        groups = scheduler.optimizer.param_groups
        momenta = [g["betas"][0] if "betas" in g else g["momentum"] for g in groups]
        seen.append([*scheduler.get_last_lr(), *(g["lr"] for g in groups), *momenta])
        scheduler.step(*args)
    return seen


def assert_as_in_pytorch(make, arguments, name="SGD"):
    runs = [
        follow(make(T.optim.lr_scheduler, optimizer_of(T, name)), arguments)
        for T in (tinyreg, torch)
    ]
    assert_allclose(*runs, rtol=1e-11, atol=1e-15)


@every_schedule
@pytest.mark.parametrize("name", ["SGD", "Adam"])
def test_rates_and_momenta_follow_pytorch(make, name):
    assert_as_in_pytorch(make, [()] * 24, name)


@pytest.mark.parametrize("name", [n for n in SCHEDULES if n not in ("chained", "sequential")])
def test_jumps_to_an_epoch(name):
    assert_as_in_pytorch(SCHEDULES[name], [(3,), (), (10,), (2,), (), ()])


def test_restarts_take_fractions_of_epochs():
    assert_as_in_pytorch(SCHEDULES["restarts"], [(e,) for e in np.arange(0, 12, 0.75)])


@pytest.mark.parametrize("name", [n for n in SCHEDULES if n not in ("chained", "sequential")])
def test_resuming_by_last_epoch(name):
    def make(S, optimizer):
        class Resuming:
            def __getattr__(self, kind):
                return lambda *args, **options: getattr(S, kind)(*args, last_epoch=2, **options)

        follow(SCHEDULES[name](S, optimizer), [()] * 3)
        return SCHEDULES[name](Resuming(), optimizer)

    assert_as_in_pytorch(make, [()] * 8)


@every_schedule
def test_resuming_from_a_file(make):
    first, second = (make(lr_scheduler, optimizer_of(tinyreg)) for _ in range(2))
    follow(first, [()] * 7)
    second.optimizer.load_state_dict(through_file(first.optimizer.state_dict()))
    second.load_state_dict(through_file(first.state_dict()))
    assert follow(second, [()] * 12) == follow(first, [()] * 12)


def test_pytorch_resumes_a_cycle():
    ours, theirs = (
        T.optim.lr_scheduler.CyclicLR(optimizer_of(T), 0.01, 0.1, 4, cycle_momentum=False)
        for T in (tinyreg, torch)
    )
    follow(ours, [()] * 3)
    theirs.load_state_dict(ours.state_dict())
    ours.step(), theirs.step()
    assert_allclose(theirs.get_last_lr(), ours.get_last_lr())


@pytest.mark.parametrize("mode", ["min", "max"])
@pytest.mark.parametrize("threshold_mode", ["rel", "abs"])
def test_plateau(mode, threshold_mode):
    metrics = [3, 2, 1.99, 2.5, np.nan, 2, 3.1, 3.2, 1, 1, 1, 5, 1, 1, 1, 1, 1, 1]
    assert_as_in_pytorch(
        lambda S, o: S.ReduceLROnPlateau(o, mode, 0.5, 1, 0.05, threshold_mode, 1, [0.02, 0]),
        [(metric,) for metric in metrics],
    )


def test_a_users_scheduler():
    def make(S, optimizer):
        class Warmup(S._LRScheduler):
            def get_lr(self):
                return [base * min(1, self._step_count / 4) for base in self.base_lrs]

        return Warmup(optimizer)

    assert_as_in_pytorch(make, [()] * 6)


def test_a_chain_can_follow_a_warm_up():
    S, o = lr_scheduler, optimizer_of(tinyreg)
    chain = S.ChainedScheduler([S.ExponentialLR(o, 0.5), S.ConstantLR(o, 0.1, 2)])
    rates = follow(S.SequentialLR(o, [S.ConstantLR(o, 0.5, 9), chain], [1]), [()] * 4)
    assert_allclose([row[0] for row in rates], [0.05, 0.01, 0.005, 0.025])


@pytest.mark.parametrize(
    ("error", "make"),
    [
        (TypeError, lambda S, o: S.StepLR(o.param_groups, 1)),
        (KeyError, lambda S, o: S.StepLR(o, 1, last_epoch=3)),
        (ValueError, lambda S, o: S.StepLR(o, 0)),
        (ValueError, lambda S, o: S.ExponentialLR(o, -0.5)),
        (ValueError, lambda S, o: S.LinearLR(o, 0)),
        (ValueError, lambda S, o: S.LambdaLR(o, [abs])),
        (ValueError, lambda S, o: S.OneCycleLR(o, 1, epochs=3)),
        (ValueError, lambda S, o: follow(S.OneCycleLR(o, 1, 10), [()] * 11)),
        (ValueError, lambda S, o: S.OneCycleLR(optimizer_of(tinyreg, "Adagrad"), 1, 10)),
        (ValueError, lambda S, o: S.ReduceLROnPlateau(o, "lowest")),
        (ValueError, lambda S, o: S.SequentialLR(o, [S.StepLR(o, 1)], [2])),
        (ValueError, lambda S, o: S.ChainedScheduler([S.ReduceLROnPlateau(o)])),
    ],
)
def test_bad_settings_are_refused(error, make):
    with pytest.raises(error):
        make(lr_scheduler, optimizer_of(tinyreg))
