"""Which layers `fit` trains in which mode, and what threads that share a model see."""

import copy
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import tinyreg
from tests.training.problem import TRAIN, VALIDATION, X, assert_same_weights, fit, network
from tinyreg import nn, optim
from tinyreg import regularizers as reg


def block(norm=None):
    return nn.Sequential(nn.Linear(6, 6), norm or nn.BatchNorm1d(6), nn.Dropout(0.3))


def stacked(body=None):
    return nn.Sequential(body or block(), block(), nn.Linear(6, 3))


def resting(model, **options):
    """The names of the layers that are in evaluation mode during the steps of a `fit`."""
    seen = set()

    def note(model, args):
        if tinyreg.is_grad_enabled():
            seen.add(frozenset(name for name, m in model.named_modules() if not m.training))

    with model.register_forward_pre_hook(note):
        fit(model, epochs=2, validation=VALIDATION, **options)
    (names,) = seen
    return set(names)


BODY = {"0", "0.0", "0.1", "0.2"}


@pytest.mark.parametrize("fitted_before", [False, True])
@pytest.mark.parametrize("switch", [nn.Module.eval, lambda body: body.train(False)])
def test_a_body_in_evaluation_mode_stays_in_it(fitted_before, switch):
    model = stacked()
    if fitted_before:
        assert not resting(model)
    switch(model[0])
    assert resting(model) == BODY
    assert resting(model, metrics={"zero": lambda output, target: 0}) == BODY
    tinyreg.predict(model, X)
    assert resting(model.eval()) == BODY
    assert resting(copy.deepcopy(model)) == resting(pickle.loads(pickle.dumps(model))) == BODY
    model[0].train()
    assert not resting(model)


def test_other_ways_to_choose_modes():
    model = stacked()
    model[1][2].training = False
    assert resting(model) == resting(model) == {"1.2"}
    assert not resting(model.train())
    assert not resting(model.eval())
    model.eval()[1].train()
    assert resting(model) == resting(model) == BODY | {"2"}


def test_parts_that_fit_left_in_evaluation_mode_train_again():
    model = stacked()
    fit(model)
    model[1] = block()
    assert not resting(model)
    assert not resting(stacked(model[0]))
    assert not resting(nn.Sequential(*model))
    assert not resting(nn.Sequential(copy.deepcopy(model), nn.Linear(3, 3)))


class OwnNorm(nn.Module):
    def __init__(self):
        self.register_buffer("mean", tinyreg.zeros(6))

    def forward(self, x):
        if not self.training:
            return x - self.mean
        self.mean = 0.9 * self.mean + 0.1 * x.detach().mean(0)
        return x - x.mean(0)


NORMS = [
    lambda: nn.BatchNorm1d(6),
    lambda: nn.BatchNorm1d(6, affine=False),
    lambda: nn.Sequential(
        nn.Unflatten(1, (2, 3)), nn.InstanceNorm1d(2, track_running_stats=True), nn.Flatten()
    ),
    OwnNorm,
]


@pytest.mark.parametrize("norm", NORMS)
def test_frozen_normalization_is_left_alone_until_it_is_thawed(norm):
    model = stacked(block(norm()).requires_grad_(False))
    before = copy.deepcopy(model[0])
    for _ in range(2):
        assert len(resting(model)) == 1  # the dropout next to it is on
    assert_same_weights(model[0], before)
    assert not resting(model.requires_grad_(True))
    assert not tinyreg.equal(next(model[0].buffers()), next(before.buffers()))


def test_what_the_optimizer_does_not_hold_is_frozen():
    model = stacked()
    assert resting(model, optimizer=optim.SGD(model[1:].parameters(), lr=0.1)) == {"0.1"}


def test_a_norm_between_a_frozen_body_and_a_head_trains():
    body = block().requires_grad_(False)
    model = nn.Sequential(body, nn.BatchNorm1d(6, affine=False), nn.Linear(6, 3))
    assert resting(model) == {"0.1"}


def test_thawing_during_a_run_wakes_the_norm():
    class Thaw(reg.Regularizer):
        def end_epoch(self, site, validation_loss):
            site.model.requires_grad_(True)

    model = stacked(block().requires_grad_(False))
    fit(model, regularizers=Thaw(), epochs=2)
    assert (model[0][1].num_batches_tracked, model[1][1].num_batches_tracked) == (6, 12)


def test_a_users_own_train_method_has_its_say():
    class Net(nn.Sequential):
        tuned = False

        def train(self, mode=True):
            super().train(mode)
            self[0].train(mode and self.tuned)
            self.merged = not mode
            return self

        def forward(self, x):
            assert self.merged != self.training
            return super().forward(x)

    model = Net(*stacked())
    assert resting(model) == resting(model) == BODY
    model.tuned = True
    assert not resting(model.eval())


def test_the_chosen_modes_outlast_an_exception():
    model = stacked(block().eval())
    with pytest.raises(ZeroDivisionError):
        fit(model, metrics={"broken": lambda output, target: 1 / 0})
    assert not any(layer.training for layer in model.modules())
    assert resting(model) == BODY


def test_a_study_keeps_a_frozen_body():
    body = block().requires_grad_(False).eval()
    study = tinyreg.select(
        lambda: stacked(body),
        TRAIN,
        candidates=[[reg.L2(0.1)]],
        optimizer=optim.Adam,
        loss=nn.CrossEntropyLoss(),
        validation=VALIDATION,
        epochs=2,
        n_jobs=1,
        seed=0,
        progress=False,
    )
    assert_same_weights(study.model[0], body)
    assert study.model[1][1].num_batches_tracked > 0


def test_threads_that_share_layers_get_what_one_thread_gets():
    body = block()
    nn.utils.spectral_norm(body[0])
    first, second = stacked(body), stacked(body)
    calls = [
        lambda: tinyreg.predict(first, X, batch_size=2).tolist(),
        lambda: tinyreg.predict(second, X).tolist(),
        lambda: tinyreg.evaluate(second, TRAIN, loss=nn.CrossEntropyLoss()),
        lambda: reg.monte_carlo(first, X, [reg.Dropout(0.2)], samples=3, seed=0).mean.tolist(),
    ]
    before, expected = copy.deepcopy(body.state_dict()), [call() for call in calls]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(lambda call: call(), calls * 8)) == expected * 8
    finally:
        sys.setswitchinterval(interval)
    assert all(layer.training for layer in (*first.modules(), *second.modules()))
    assert all(tinyreg.equal(value, before[name]) for name, value in body.state_dict().items())


def test_another_thread_cannot_predict_with_layers_that_are_being_trained():
    shared = [block().requires_grad_(False).eval(), nn.ReLU()]
    model, other = (nn.Sequential(*shared, nn.Linear(6, 3)) for _ in range(2))
    expected, threads = tinyreg.predict(other, X), set()

    def meanwhile(*call):
        threads.add(pool.submit(threading.get_ident).result())
        assert tinyreg.equal(pool.submit(tinyreg.predict, other, X).result(), expected)
        with pytest.raises(RuntimeError, match="another thread is training"):
            pool.submit(tinyreg.predict, model, X).result()
        with pytest.raises(RuntimeError, match="another thread is training"):
            pool.submit(reg.monte_carlo, other, X).result()  # it would wake the shared dropout

    with ThreadPoolExecutor(1) as pool:
        with model.register_forward_hook(meanwhile):
            fit(model, epochs=1)
        assert threads
        assert pool.submit(tinyreg.predict, model, X).result().shape == (83, 3)


def test_models_with_one_frozen_body_can_be_fitted_side_by_side():
    body = block().requires_grad_(False).eval()
    models = [nn.Sequential(body, nn.Linear(6, 3)) for _ in range(2)]
    expected, both_inside = copy.deepcopy(models[0]), threading.Barrier(2, timeout=30)
    options = {"metrics": {"meet": lambda output, target: both_inside.wait()}}
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda model: fit(model, **options), models))
    fit(expected)
    assert_same_weights(models[0], expected, 1e-6)


class CountingDropout(nn.Module):
    def __init__(self):
        self.register_buffer("total", tinyreg.zeros(()))
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        self.total += self.training
        return nn.functional.dropout(x, 0.5, self.training)


@pytest.mark.parametrize(
    "spectral_norm", [nn.utils.spectral_norm, nn.utils.parametrizations.spectral_norm]
)
def test_monte_carlo_adds_noise_and_changes_nothing(spectral_norm):
    model = nn.Sequential(OwnNorm(), network(), CountingDropout())
    spectral_norm(model[1][0])
    plain = tinyreg.predict(model, X)
    before, calls = {k: v.clone() for k, v in model.state_dict().items()}, model[2].calls
    samples = reg.monte_carlo(model, X, samples=4, seed=0).samples
    assert 0.4 < (samples == 0).float().mean() < 0.6
    assert tinyreg.allclose(samples, 2 * plain * (samples != 0))
    assert all(tinyreg.equal(value, before[name]) for name, value in model.state_dict().items())
    assert model[2].calls == calls
    spread = reg.monte_carlo(model[:2], X, [reg.Dropout(0.0, inputs=0.5)], samples=4)
    assert spread.std.mean() > 0
