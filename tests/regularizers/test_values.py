"""Regularizers against values that are known exactly, and against other libraries' solutions."""

import math

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import linear_model, neural_network

import tinyreg
from tinyreg import nn, optim
from tinyreg import regularizers as reg
from tinyreg.kernels.training.weight_groups import group_step
from tinyreg.nn import functional as F
from tinyreg.replay.forward import Recording

X = tinyreg.tensor([[-1.0, -1.0], [1.0, -1.0]]).double()
Y = tinyreg.tensor([[0.0], [1.0]]).double()
OPTIMIZERS = {
    "sgd": lambda p: optim.SGD(p, lr=0.1),
    "momentum": lambda p: optim.SGD(p, lr=0.02, momentum=0.9),
    "adam": lambda p: optim.Adam(p, lr=0.01),
    "adagrad": lambda p: optim.Adagrad(p, lr=0.3),
}
each_optimizer = pytest.mark.parametrize("make", OPTIMIZERS.values(), ids=OPTIMIZERS)


def values(tensor):
    return tensor.detach().numpy().copy()


def half_squared(output, target):
    return ((output - target) ** 2).mean() / 2


def by_hand():
    model = nn.Sequential(nn.Linear(2, 3), nn.ReLU(), nn.Linear(3, 1)).double()
    numbers = [[[0.3, -0.3], [-0.2, -0.1], [0.2, -2]], [0.2, 0.5, 0.1], [[-0.5, 1, 0.2]], [0.2]]
    for parameter, value in zip(model.parameters(), numbers, strict=True):
        parameter.detach().numpy()[...] = value
    return model


def one_step(model, optimizer, recipe, x=X, y=Y, loss=half_squared):
    with reg.attach(model, optimizer, recipe) as active:
        total = active.loss(loss, x, y)
        total.backward()
        optimizer.step()
    return total.item()


def solve(model, recipe, x, y, make=OPTIMIZERS["momentum"], loss=half_squared, steps=2000):
    tinyreg.fit(
        model.double(), (x, y), loss=loss, optimizer=make(model.parameters()), epochs=steps,
        regularizers=recipe, batch_size=len(x), capture=True, progress=False,
    )  # fmt: skip
    return values(model.weight)


def regression(outputs=1):
    random = np.random.default_rng(0)
    x = random.normal(size=(60, 10))
    return x, x[:, :3] @ random.normal(size=(3, outputs)) + 0.1 * random.normal(size=(60, outputs))


@pytest.mark.parametrize(
    ("regularizer", "total", "first"),
    [
        ([], 0.4385, [[0.219, -0.347], [-0.038, -0.006], [0.2324, -1.9812]]),
        (reg.L2(0.1), 0.7165, [[0.213, -0.341], [-0.034, -0.004], [0.2284, -1.9412]]),
        (reg.WeightDecay(0.1), 0.4385, [[0.213, -0.341], [-0.034, -0.004], [0.2284, -1.9412]]),
        (reg.L1(0.1), 0.9185, [[0.199, -0.327], [-0.018, 0.014], [0.2124, -1.9612]]),
        (reg.ProximalL1(0.1), 0.4385, [[0.199, -0.327], [-0.018, 0], [0.2124, -1.9612]]),
    ],
    ids=repr,
)
def test_one_step_by_hand(regularizer, total, first):
    model = by_hand()
    assert_allclose(one_step(model, optim.SGD(model.parameters(), lr=0.2), regularizer), total)
    assert_allclose(values(model[0].weight), first, rtol=1e-12)


@pytest.mark.parametrize(
    ("regularizer", "second"),
    [(reg.L2(0.1), [-0.4, 0.9, 0.1]), (reg.WeightDecay(0.1), [-0.395, 0.89, 0.098])],
)
def test_one_adam_step_by_hand(regularizer, second):
    model = by_hand()
    one_step(model, optim.Adam(model.parameters(), lr=0.1), regularizer)
    assert_allclose(values(model[2].weight)[0], second, atol=1e-6)


def test_one_dropout_step_by_hand():
    for seed in range(1000):  # one seed in 64 draws this mask
        model = by_hand()
        optimizer = optim.SGD(model.parameters(), lr=0.2)
        with reg.attach(model, optimizer, reg.Dropout(0.5), seed=seed) as active:
            active.loss(half_squared, X, Y).backward()
        if np.allclose(values(active.output)[:, 0], [0.76, 1.92]):
            break
    assert_allclose(active.data_loss.item(), 0.356)
    expected = [
        0.38,
        0.38,
        0.92,
        -0.92,
        0.032,
        -0.336,
        -0.38,
        0.92,
        0.336,
        0.152,
        0.368,
        3.56,
        0.84,
    ]
    assert_allclose(np.concatenate([values(p.grad).ravel() for p in model.parameters()]), expected)


@pytest.mark.parametrize(
    ("regularizer", "steps", "end"),
    [
        (reg.L2(0.001), 100, 0.1098),
        (reg.L2(0.1), 100, 0.1098),
        (reg.WeightDecay(0.1), 2000, 0.1637),
        (reg.WeightDecay(1), 2000, 0.0270),
    ],
)
def test_a_weight_without_a_data_gradient_under_adam(regularizer, steps, end):
    model, zeros = nn.Linear(1, 1), np.zeros((2, 1))
    nn.init.constant_(model.weight, 0.2)
    weight = solve(model, regularizer, zeros, zeros, optim.Adam, steps=steps)
    assert_allclose(weight, end, atol=6e-5)


def test_l2_scales_and_l1_thresholds_each_direction_of_a_quadratic():
    curvatures = np.array([1, 0.25])
    x = np.diag(np.sqrt(2 * curvatures))
    for regularizer, expected in (
        (reg.L2(0.3), curvatures / (curvatures + 0.3)),
        (reg.ProximalL1(0.3), np.maximum(1 - 0.3 / curvatures, 0)),
    ):
        assert_allclose(solve(nn.Linear(2, 1, False), regularizer, x, x.sum(1))[0], expected)


def test_input_noise_is_l2_for_a_linear_model():
    x, y = regression()
    noisy = solve(nn.Linear(10, 1), [reg.GaussianNoise(0.5), reg.SWA(200)], x, y)
    assert_allclose(noisy, solve(nn.Linear(10, 1), reg.L2(0.25), x, y), atol=0.01)


def test_smoothing_makes_091_the_best_probability():
    model = nn.Linear(1, 10)
    solve(model, reg.LabelSmoothing(0.1), np.ones((2, 1)), [3, 3], loss=nn.CrossEntropyLoss())
    assert_allclose(tinyreg.predict(model, [[1.0]]).softmax(1)[0, 3].item(), 0.91)


@each_optimizer
@pytest.mark.parametrize(
    ("regularizer", "reference", "outputs"),
    [
        (reg.ProximalL1(0.1), linear_model.Lasso(0.1), 1),
        (reg.ElasticNet(0.2, 0.6), linear_model.ElasticNet(0.2, l1_ratio=0.6), 1),
        (reg.GroupLasso(0.05), linear_model.MultiTaskLasso(0.15), 3),
        (
            [reg.GroupLasso(0.05), reg.ElasticNet(0.05, 0)],
            linear_model.MultiTaskElasticNet(0.3, l1_ratio=0.5),
            3,
        ),
    ],
    ids=repr,
)
def test_proximal_steps_find_scikit_learns_solutions(make, regularizer, reference, outputs):
    x, y = regression(outputs)
    ours = solve(nn.Linear(10, outputs), regularizer, x, y, make)
    theirs = reference.set_params(tol=1e-12).fit(x, y).coef_.reshape(ours.shape)
    assert_allclose(ours, theirs, atol=1e-3)
    assert_array_equal(ours == 0, theirs == 0)


def test_the_sparse_group_lasso_is_the_same_in_any_order_and_under_adam():
    recipe, problem = [reg.GroupLasso(0.03), reg.ProximalL1(0.03)], regression(3)
    plain = solve(nn.Linear(10, 3), recipe[::-1], *problem)
    assert_allclose(solve(nn.Linear(10, 3), recipe, *problem, OPTIMIZERS["adam"]), plain, atol=1e-3)


@pytest.mark.parametrize("kind", [reg.ProximalL1, reg.ElasticNet, reg.GroupLasso])
@pytest.mark.parametrize("dtype", [tinyreg.float32, tinyreg.float64])
def test_adam_does_not_wipe_a_weight_that_has_had_no_gradient(kind, dtype):
    model = nn.Linear(2, 2, dtype=dtype)
    nn.init.constant_(model.weight, 0.5)
    x = tinyreg.tensor([[1, 0], [2, 0]], dtype=dtype)
    one_step(model, optim.Adam(model.parameters(), lr=1e-3), kind(1e-4), x, x)
    assert_allclose(values(model.weight)[:, 1], 0.499, rtol=1e-6)


@pytest.mark.parametrize("make", [OPTIMIZERS["sgd"], OPTIMIZERS["adam"]])
@pytest.mark.parametrize("kind", [nn.Conv1d, nn.ConvTranspose1d])
@pytest.mark.parametrize("groups", [1, 2])
def test_group_lasso_removes_a_convolutions_useless_channel(make, kind, groups):
    teacher = kind(4, 6, 2, groups=groups).double()
    x = tinyreg.randn(40, 4, 5).double()
    y = teacher(x * tinyreg.tensor([[1], [1], [0], [1]])).detach()
    model = kind(4, 6, 2, groups=groups)
    solve(model, reg.GroupLasso(0.01), x, y, make, steps=1000)
    model(x.requires_grad_()).square().sum().backward()
    assert values(x.grad).any((0, 2)).tolist() == [True, True, False, True]


class TestConventions:
    @pytest.mark.parametrize(
        ("name", "strength"),
        {
            "weight_decay": 0.25, "over_rows": 0.005, "keras_l2": 0.5, "ridge_alpha": 0.005,
            "logistic_c": 0.08, "mlp_alpha": 0.025, "gaussian_variance": 0.08,
            "laplace_scale": 0.08, "keep_probability": 0.75,
        }.items(),
    )  # fmt: skip
    def test_both_ways(self, name, strength):
        assert_allclose(reg.strength_from(name, 0.25, rows=50, batch_size=10), strength)
        assert_allclose(reg.strength_to(name, strength, rows=50, batch_size=10), 0.25)

    @pytest.mark.parametrize(
        ("name", "value", "word"),
        [("ridge", 1, "ridge_alpha"), ("ridge_alpha", 1, "rows"), ("keras_l2", math.nan, "nan")],
    )
    def test_mistakes(self, name, value, word):
        with pytest.raises(ValueError, match=word):
            reg.strength_from(name, value)

    def test_ridge(self):
        x, y = regression()
        ours = solve(nn.Linear(10, 1), reg.L2(reg.strength_from("ridge_alpha", 9, rows=60)), x, y)
        assert_allclose(ours.ravel(), linear_model.Ridge(9).fit(x, y).coef_.ravel(), atol=1e-8)

    def test_logistic_regression(self):
        x, y = regression()
        penalty = reg.L2(reg.strength_from("logistic_c", 0.2, rows=60))
        ours = solve(nn.Linear(10, 1), penalty, x, y > 0, loss=nn.BCEWithLogitsLoss())
        theirs = linear_model.LogisticRegression(C=0.2, tol=1e-10).fit(x, y[:, 0] > 0)
        assert_allclose(ours, theirs.coef_, atol=1e-5)

    @pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
    def test_scikit_learns_mlp(self):
        x, y = (np.tile(part[:20], (3, 1)) for part in regression())  # three equal batches
        theirs = neural_network.MLPRegressor(
            hidden_layer_sizes=(), solver="sgd", alpha=4, batch_size=20, shuffle=False,
            learning_rate_init=0.02, max_iter=150, n_iter_no_change=150, random_state=0,
        ).fit(x, y[:, 0])  # fmt: skip
        penalty = reg.L2(reg.strength_from("mlp_alpha", 4, batch_size=20))
        assert_allclose(solve(nn.Linear(10, 1), penalty, x, y).T, theirs.coefs_[0], atol=1e-5)

    def test_pytorchs_weight_decay(self):
        x, y = regression()
        model = nn.Linear(10, 1, False).double()
        weight = torch.tensor(values(model.weight), requires_grad=True)
        optimizer = torch.optim.Adam([weight], weight_decay=0.3)
        for _ in range(20):
            optimizer.zero_grad()
            half_squared(torch.tensor(x) @ weight.T, torch.tensor(y)).backward()
            optimizer.step()
        penalty = reg.L2(reg.strength_from("weight_decay", 0.3))
        assert_allclose(solve(model, penalty, x, y, optim.Adam, steps=20), values(weight), 1e-10)


class TestSmoothing:
    scores = np.random.default_rng(0).normal(size=(5, 4, 3))
    labels = np.array([[0, 1, 2], [3, -100, 1], [0, 0, 1], [2, 2, 2], [1, 3, 0]])
    weight = np.array([1.0, 2, 3, 4])

    @staticmethod
    def loss(recipe, criterion, output, target):
        model = nn.PReLU(init=1.0).double()
        with reg.attach(model, optim.SGD(model.parameters()), recipe, seed=0) as active:
            return active.loss(criterion, tinyreg.tensor(output), tinyreg.tensor(target)).item()

    def expected(self, labels, epsilon=0.2):
        arguments = map(torch.tensor, (self.scores, labels, self.weight))
        return torch.nn.functional.cross_entropy(*arguments, label_smoothing=epsilon).item()

    @pytest.mark.parametrize("epsilon", [0.2, lambda epoch: 0.2])
    @pytest.mark.parametrize("kind", [nn.CrossEntropyLoss, nn.NLLLoss])
    def test_with_class_weights_and_ignored_labels(self, kind, epsilon):
        logs, criterion = (
            values(torch.tensor(self.scores).log_softmax(1)),
            kind(tinyreg.tensor(self.weight)),
        )
        ours = self.loss(reg.LabelSmoothing(epsilon), criterion, logs, self.labels)
        assert_allclose(ours, self.expected(self.labels))

    def test_with_mixing_in_either_order(self):
        recipe = [reg.Mixup(1.0), reg.LabelSmoothing(0.2)]
        weight, batch = tinyreg.tensor(self.weight), (self.scores, self.labels)
        expected = self.loss(recipe[0], nn.CrossEntropyLoss(weight, label_smoothing=0.2), *batch)
        for ordered in (recipe, recipe[::-1]):
            assert_allclose(self.loss(ordered, nn.CrossEntropyLoss(weight), *batch), expected)

    def test_a_loss_of_ones_own_gets_probabilities(self):
        batch = self.scores, self.labels % 4
        ours = self.loss(reg.LabelSmoothing(0.2), lambda o, t: F.cross_entropy(o, t), *batch)
        assert_allclose(ours, self.loss([], nn.CrossEntropyLoss(label_smoothing=0.2), *batch))

    def test_a_subclass_with_probabilities(self):
        class Doubled(nn.CrossEntropyLoss):
            def forward(self, output, target):
                return 2 * super().forward(output, target)

        batch = self.scores, values(torch.tensor(-self.scores).softmax(1))
        plain = self.loss([], nn.CrossEntropyLoss(label_smoothing=0.2), *batch)
        assert_allclose(self.loss(reg.LabelSmoothing(0.2), Doubled(), *batch), 2 * plain)

    @pytest.mark.parametrize("criterion", [nn.BCELoss(), F.binary_cross_entropy_with_logits])
    def test_binary(self, criterion):
        output, target = np.array([0.3, 0.8]), np.array([0.0, 1.0])
        ours = self.loss(reg.LabelSmoothing(0.2), criterion, output, target)
        assert_allclose(ours, self.loss([], criterion, output, np.array([0.1, 0.9])))

    @pytest.mark.parametrize(
        ("criterion", "squash"), [(nn.BCELoss(), 1), (nn.BCEWithLogitsLoss(), 0)]
    )
    def test_the_binary_confidence_penalty(self, criterion, squash):
        chance = np.array([0.3, 0.8])
        batch = chance if squash else np.log(chance / (1 - chance)), np.array([0.0, 1.0])
        added = self.loss(reg.ConfidencePenalty(2), criterion, *batch) - self.loss(
            [], criterion, *batch
        )
        assert_allclose(added, -2 * stats.bernoulli(chance).entropy().mean())
        model = nn.Sequential(nn.Linear(2, 1), nn.Sigmoid() if squash else nn.Identity())
        reg.check(reg.ConfidencePenalty(2), X, Y, model=model, loss=criterion)


class TestDraws:
    @staticmethod
    def inputs(regularizer, x, steps=1):
        model = nn.PReLU(init=1.0)
        with reg.attach(model, optim.SGD(model.parameters()), regularizer) as active:
            return np.stack([values(active.loss(lambda o, t: o, x, x)) for _ in range(steps)])

    def test_noise_is_normal_and_independent(self):
        draws = self.inputs(reg.GaussianNoise(2.0), tinyreg.ones(100_001, 1)).ravel()
        assert stats.kstest(draws, stats.norm(1, 2).cdf).pvalue > 0.01
        assert abs(stats.kurtosis(draws)) < 0.05
        for power in (1, 2):
            assert abs(np.corrcoef((draws[:-1].reshape(2, -1) - 1) ** power)[0, 1]) < 0.02

    def test_the_mixing_share_follows_beta(self):
        model, x, shares = nn.PReLU(init=1.0), tinyreg.eye(8), []
        with reg.attach(model, optim.SGD(model.parameters()), reg.Mixup(0.7)) as active:
            for _ in range(400):
                active.loss(nn.MSELoss(), x, x)
                shares.append(values(active.output).diagonal().min())
        assert stats.kstest(shares, "beta", (0.7, 0.7)).pvalue > 0.01

    def test_cutmix_cuts_one_stretch_of_a_signal_from_all_channels(self):
        model, x = nn.PReLU(init=1.0), tinyreg.arange(8.0)[:, None].repeat(1, 40)
        with reg.attach(model, optim.SGD(model.parameters()), reg.CutMix(5, (2, 20))) as active:
            active.loss(nn.MSELoss(), x, x)
        first, second = values(active.output != x).any(0).reshape(2, 20)
        assert_array_equal(first, second)
        assert np.ptp(np.flatnonzero(first)) + 1 == first.sum() < 20

    def test_augment_changes_the_share_p(self):
        changed = self.inputs(reg.Augment(lambda row: row + 1, p=0.3), tinyreg.zeros(1000, 2))
        assert_allclose(changed.mean(), 0.3, atol=0.04)


class TestEnsembles:
    def test_the_mean_of_the_subnetworks(self):
        for p in (0.2, 0.5):
            assert_allclose(
                values(reg.subnetworks(by_hand(), X, "2", p).mean())[:, 0], [1.28, 0.66]
            )
        unscaled = reg.subnetworks(by_hand(), X, "2", 0.5, scaled=False)
        assert unscaled.masks.shape == (8, 3)
        assert_allclose(values(unscaled.mean())[:, 0], [0.74, 0.43])

    def test_before_a_softmax_their_geometric_mean_is_the_network(self):
        model = nn.Sequential(
            nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 3), nn.LogSoftmax(1)
        ).double()
        logs = reg.subnetworks(model, X, model[2], 0.3).mean()
        assert_allclose(values(logs.log_softmax(1)), values(model(X)))

    def test_classic_and_inverted_weights(self):
        inverted = reg.classic_to_inverted(by_hand(), {"2": 0.5})
        assert_allclose(values(inverted(X))[:, 0], [0.74, 0.43])
        assert_allclose(
            values(reg.inverted_to_classic(inverted, {"2": 0.5})(X))[:, 0], [1.28, 0.66]
        )

    def test_monte_carlo_approaches_the_enumeration(self):
        exact = values(reg.subnetworks(by_hand(), X, "2", 0.5).outputs)
        recipe = [reg.Dropout(0.5), reg.L2(1), reg.GaussianNoise(9), reg.EMA()]
        spread = reg.monte_carlo(by_hand(), values(X), recipe, samples=2000, seed=0)
        assert_allclose(values(spread.mean), exact.mean(0), atol=0.07)
        assert_allclose(values(spread.std), exact.std(0), atol=0.05)

    def test_monte_carlo_leaves_batch_norm_and_the_modes_alone(self):
        model = nn.Sequential(nn.Linear(2, 8), nn.BatchNorm1d(8), nn.Dropout()).eval()
        runs = [reg.monte_carlo(model, [[1, 2]], transform=tinyreg.sigmoid, seed=1) for _ in "ab"]
        assert_array_equal(*(values(run.samples) for run in runs))
        assert runs[0].std.min() > 0 and runs[0].samples.min() > 0
        assert model[1].num_batches_tracked == 0 and not any(m.training for m in model.modules())

    @pytest.mark.parametrize("recipe", [[], [reg.Dropout(0.2), reg.DropConnect(0.2)]])
    def test_monte_carlo_replays_your_own_class(self, recipe, monkeypatch):
        class Net(nn.Linear):
            def forward(self, x):
                return nn.functional.dropout(super().forward(x), 0.3, self.training)

        model, replays, replay = nn.Sequential(Net(2, 4), nn.Linear(4, 1)), [], Recording.replay
        monkeypatch.setattr(Recording, "replay", lambda *args: replays.append(1) or replay(*args))
        replayed = reg.monte_carlo(model, X, recipe, seed=0).samples
        assert len(replays) > 50
        tinyreg.set_capture(False)
        try:
            assert tinyreg.equal(reg.monte_carlo(model, X, recipe, seed=0).samples, replayed)
        finally:
            tinyreg.set_capture(True)

    def test_monte_carlo_refuses_a_model_without_noise(self):
        with pytest.raises(reg.InactiveError, match="recipe"):
            reg.monte_carlo(by_hand(), X)


@pytest.mark.parametrize("kind", [reg.L1, reg.L2, reg.Orthogonality])
@pytest.mark.parametrize("shape", [(2, 3), (3, 2)])
def test_fused_penalties_have_second_derivatives(kind, shape):
    weight = tinyreg.randn(shape).double().requires_grad_()
    assert tinyreg.autograd.gradcheck(kind(1).value, weight)
    assert tinyreg.autograd.gradgradcheck(kind(1).value, weight)


@pytest.mark.parametrize("shape", [(40, 30), (8, 5, 3)])
@pytest.mark.parametrize("by", ["input", "output"])
def test_the_group_step_under_adam_is_as_good_in_float32(shape, by):
    random, results = np.random.default_rng(0), []
    start = 0.02 * random.normal(size=shape)
    slope = random.normal(size=shape) * 10 ** random.uniform(-3, 0, shape)
    for dtype in (tinyreg.float32, tinyreg.float64):
        model = nn.ParameterList([tinyreg.tensor(start, dtype=dtype)])
        optimizer = optim.Adam(model.parameters(), lr=0.01)
        with reg.attach(model, optimizer, reg.GroupLasso(0.3, by)):
            for _ in range(5):
                model[0].grad = tinyreg.tensor(slope, dtype=dtype)
                optimizer.step()
        results.append(values(model[0]))
    assert_allclose(*results, atol=1e-5)


def test_the_group_step_also_solves_the_few_groups_that_need_more_rounds():
    random = np.random.default_rng(0)
    before, sizes = random.normal(size=(20, 64)), np.full((20, 64), 1e-9)
    sizes[:, [3, 40]] = 10 ** random.uniform(-1, 2, size=(20, 2))
    after = before.copy()
    work = np.empty((4, 64))
    group_step(sizes.ravel(), None, np.array([0.5]), work, after.reshape(1, 20, 64, 1))
    assert_allclose(after + 0.5 * sizes * after / np.linalg.norm(after, axis=0), before, atol=1e-10)
