"""Activations, losses, dropout, initializers and `nn.utils`, beyond their rows in the table."""

import math

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import tinyreg
from tinyreg import nn, tape
from tinyreg.nn import functional as F

SWEEP = np.geomspace(1e-6, 80, 300)
KINKS = [0, 0.5, 1, 3, 6, 1000]


def value_and_slope(T, function, values, dtype):
    x = T.tensor(np.array(values, np.float32), dtype=getattr(T, dtype), requires_grad=True)
    y = function(T, x)
    y.sum().backward()
    return y.detach().numpy(), x.grad.numpy()


def assert_accurate(function, values, atol):
    """Our float32 against PyTorch's float64."""
    ours = value_and_slope(tinyreg, function, values, "float32")
    for own, exact in zip(ours, value_and_slope(torch, function, values, "float64"), strict=True):
        assert_allclose(own, exact, 2e-5, atol)


@pytest.mark.parametrize(
    "name",
    [
        "gelu",
        "silu",
        "elu",
        "selu",
        "celu",
        "softplus",
        "logsigmoid",
        "mish",
        "leaky_relu",
        "relu6",
        "hardtanh",
        "hardswish",
        "hardsigmoid",
        "hardshrink",
        "softshrink",
    ],
)
def test_activations_are_accurate_from_kinks_to_tails(name):
    def function(T, x):
        return getattr(T.nn.functional, name)(x)

    assert_accurate(function, [sign * x for x in (*SWEEP, *KINKS) for sign in (1, -1)], 2e-7)
    assert function(tinyreg, tinyreg.tensor([math.nan])).isnan().all()
    assert function(tinyreg, tinyreg.tensor([math.inf])) >= 0


@pytest.mark.parametrize("target", [0, 0.3, 1])
def test_binary_losses_are_accurate_up_to_saturation(target):
    def loss(name):
        return lambda T, x: getattr(T.nn, name)(reduction="none")(x, T.full_like(x, target))

    assert_accurate(loss("BCELoss"), [0, 1e-42, 1e-31, *SWEEP / 80, *(1 - SWEEP / 80), 1], 1e-12)
    assert_accurate(loss("BCEWithLogitsLoss"), [*SWEEP, *-SWEEP, 0, 200, -200], 1e-7)


@pytest.mark.parametrize("name", ["MSELoss", "L1Loss", "HuberLoss", "SmoothL1Loss"])
def test_regression_losses_at_ties_and_beyond_the_finite(name):
    def function(T, x):
        return getattr(T.nn, name)(reduction="none")(x, T.ones_like(x))

    assert_accurate(function, [0, 1, 2, math.inf, -math.inf], 0)
    assert function(tinyreg, tinyreg.tensor([math.nan])).isnan().all()
    assert getattr(nn, name)()(tinyreg.ones(0), tinyreg.ones(0)).isnan()


@pytest.mark.parametrize("soft", [False, True])
def test_cross_entropy_over_many_classes(soft):
    def function(T, x):
        labels = T.tensor([3, 99])
        target = T.nn.functional.one_hot(labels).to(x.dtype) if soft else labels
        return T.nn.functional.cross_entropy(x, target, reduction="none", label_smoothing=0.1)

    assert_accurate(function, 300 * np.sin(np.arange(200.0)).reshape(2, 100), 1e-7)


def test_older_arguments_choose_the_reduction():
    x, y = tinyreg.tensor([1.0, 3.0]), tinyreg.zeros(2)
    assert nn.MSELoss(False)(x, y).item() == F.mse_loss(x, y, size_average=False).item() == 10
    assert nn.L1Loss(reduce=False)(x, y).tolist() == [1, 3]
    assert nn.CrossEntropyLoss(None, False, 0).reduction == "sum"


def test_a_loss_can_be_subclassed_and_converted():
    class Doubled(nn.CrossEntropyLoss):
        factor: int = 2

        def forward(self, x, y):
            return self.factor * super().forward(x, y)

    loss = Doubled(tinyreg.ones(2), reduction="sum").double()
    assert list(loss.state_dict()) == ["weight"]
    value = loss(tinyreg.zeros(3, 2).double(), tinyreg.tensor([0, 1, 1])).item()
    assert value == pytest.approx(6 * math.log(2))


def test_harmless_broadcasts_of_targets_pass():
    assert F.mse_loss(tinyreg.ones(()), tinyreg.tensor([3])).item() == 4
    with pytest.warns(UserWarning, match="broadcast"):
        assert F.mse_loss(tinyreg.ones(4, 2), tinyreg.zeros(2)).item() == 1


SCORES, LABELS, COLUMN = tinyreg.zeros(2, 3), tinyreg.tensor([0, 2]), tinyreg.zeros(2, 1)


@pytest.mark.parametrize(
    ("error", "message", "mistake"),
    [
        *(
            (RuntimeError, "view_as", lambda loss=loss: loss(COLUMN, COLUMN[:, 0]))
            for loss in (F.mse_loss, F.l1_loss, F.huber_loss, F.smooth_l1_loss, F.poisson_nll_loss)
        ),
        (RuntimeError, "do not match", lambda: F.mse_loss(SCORES, SCORES.T)),
        (ValueError, "'avg'", lambda: F.mse_loss(SCORES, SCORES, reduction="avg")),
        (TypeError, "ndarray", lambda: F.mse_loss(SCORES, SCORES.numpy())),
        (ValueError, "negative", lambda: F.gaussian_nll_loss(SCORES, SCORES, SCORES - 1)),
        (RuntimeError, "not 2.0.*sigmoid", lambda: F.binary_cross_entropy(COLUMN + 2, COLUMN)),
        (RuntimeError, "target.*not -1", lambda: F.binary_cross_entropy(COLUMN, COLUMN - 1)),
        (RuntimeError, "not nan", lambda: F.binary_cross_entropy(COLUMN / 0, COLUMN)),
        (RuntimeError, "float", lambda: nn.BCEWithLogitsLoss()(COLUMN, COLUMN.long())),
        (ValueError, "view_as", lambda: nn.BCEWithLogitsLoss()(COLUMN, COLUMN[:, 0])),
        (RuntimeError, "BCEWithLogitsLoss", lambda: F.cross_entropy(COLUMN, LABELS * 0)),
        (RuntimeError, "1.5", lambda: F.cross_entropy(SCORES, LABELS, label_smoothing=1.5)),
        (RuntimeError, "-0.1", lambda: F.cross_entropy(SCORES, LABELS, label_smoothing=-0.1)),
        (RuntimeError, "long", lambda: F.cross_entropy(SCORES, LABELS.float())),
        (RuntimeError, "squeeze", lambda: F.cross_entropy(SCORES, LABELS[:, None])),
        (RuntimeError, "weights", lambda: F.cross_entropy(SCORES, LABELS, tinyreg.ones(2))),
        (RuntimeError, "comes first", lambda: F.cross_entropy(LABELS, SCORES)),
        (ValueError, r"\(1,\)", lambda: F.cross_entropy(SCORES, LABELS[:1])),
        (IndexError, "label 3", lambda: F.cross_entropy(SCORES, LABELS + 1)),
        (IndexError, "label -1", lambda: F.nll_loss(SCORES, LABELS - 1)),
        (RuntimeError, "label 2", lambda: F.one_hot(LABELS, 2)),
        (RuntimeError, "float", lambda: F.gelu(LABELS)),
        (TypeError, "list", lambda: F.gelu([1.0])),
        (RuntimeError, "float", lambda: F.dropout(LABELS)),
        (ValueError, "1.5", lambda: nn.Dropout(1.5)),
        (ValueError, "biases", lambda: nn.init.xavier_uniform_(COLUMN[:, 0])),
        (ValueError, "no parameters", lambda: nn.utils.clip_grad_norm_(iter([]), 1)),
        (ValueError, "-1", lambda: nn.utils.clip_grad_value_(COLUMN, -1)),
        (RuntimeError, "2 weights", lambda: nn.utils.vector_to_parameters(SCORES[0], [COLUMN])),
    ],
)
def test_mistakes_raise_and_name_the_fix(error, message, mistake):
    with pytest.raises(error, match=message):
        mistake()


def test_a_replay_checks_values_too():
    p, total = tinyreg.full((2,), 0.5), tinyreg.zeros(())

    def step():
        total.copy_(F.binary_cross_entropy(p, p))

    recorded = tape.record(step)
    p.fill_(2)
    with pytest.raises(RuntimeError, match="between 0 and 1"):
        recorded.play()


class TestDropout:
    @pytest.mark.parametrize("function", [F.dropout, F.dropout1d, F.dropout2d, F.dropout3d])
    def test_forgetting_training_raises_in_eval_mode(self, function):
        class Forgetful(nn.Module):
            def forward(self, x, **options):
                return [function(x, **options) for _ in range(1)][0]

        x, model = tinyreg.ones(40, 40, 2), Forgetful()
        assert (model(x) == 0).any()
        for call in (model.eval(), model.forward):
            with pytest.raises(RuntimeError, match="training=self.training"):
                call(x)
        assert (model(x, training=True) == 0).any() and (function(x) == 0).any()

    @pytest.mark.parametrize(
        ("layer", "shape"),
        [
            (nn.Dropout1d, (2000, 3)),
            (nn.Dropout2d, (40, 50, 3, 1)),
            (nn.Dropout3d, (2000, 1, 3, 1)),
        ],
    )
    def test_channels_go_whole(self, layer, shape):
        channels = layer(0.25)(tinyreg.ones(shape)).numpy().reshape(2000, 3)
        assert_array_equal(channels.min(1), channels.max(1))
        assert (channels == 0).mean() == pytest.approx(0.25, abs=0.03)
        assert channels.max() == pytest.approx(4 / 3)

    def test_alpha_dropout_takes_pytorchs_values_and_keeps_the_moments(self):
        ours, theirs = (T.nn.AlphaDropout(0.3)(T.ones(99)).numpy() for T in (tinyreg, torch))
        assert_allclose(np.unique(ours), np.unique(theirs), 1e-5)
        x = tinyreg.randn(50_000)
        out = nn.AlphaDropout(0.3)(x).numpy()
        assert_allclose([out.mean(), out.std()], [0, 1], atol=0.02)
        assert nn.AlphaDropout(0.3).eval()(x) is x


def test_hard_gumbel_draws_follow_the_softmax():
    shares = tinyreg.tensor([0.1, 0.3, 0.6])
    draws = F.gumbel_softmax(shares.log().expand(10_000, 3), hard=True)
    assert set(draws.flatten().tolist()) == {0, 1}
    assert_allclose(draws.mean(0).numpy(), shares.numpy(), atol=0.02)


class TestInit:
    @pytest.mark.parametrize(
        ("name", "args"),
        [
            ("uniform_", (-1, 3)),
            ("normal_", (1, 2)),
            ("trunc_normal_", (0.5, 2, -1, 3)),
            ("trunc_normal_", (0, 1, 1, 3)),
            ("xavier_uniform_", (2,)),
            ("xavier_normal_", ()),
            ("kaiming_uniform_", (0.5,)),
            ("kaiming_normal_", (0, "fan_out", "tanh")),
            ("orthogonal_", (2,)),
        ],
    )
    def test_draws_are_distributed_like_pytorchs(self, name, args):
        torch.manual_seed(0)
        ours, theirs = (
            getattr(T.nn.init, name)(T.nn.Parameter(T.zeros(200, 50, 3)), *args).detach().numpy()
            for T in (tinyreg, torch)
        )
        levels = np.linspace(0.02, 0.98, 9)
        assert_allclose(
            np.quantile(ours, levels), np.quantile(theirs, levels), 0, 0.07 * ours.std()
        )

    @pytest.mark.parametrize(
        ("name", "shape", "args"),
        [("eye_", (2, 3), ()), ("dirac_", (6, 2, 3, 4), (2,)), ("constant_", (2,), (3,))],
    )
    def test_fixed_patterns(self, name, shape, args):
        filled = (getattr(T.nn.init, name)(T.ones(shape), *args).numpy() for T in (tinyreg, torch))
        assert_array_equal(*filled)

    def test_orthogonal_and_sparse_matrices(self):
        wide, tall = (nn.init.orthogonal_(tinyreg.zeros(s)).numpy() for s in ((3, 5), (5, 3)))
        assert_allclose([wide @ wide.T, tall.T @ tall], [np.eye(3)] * 2, atol=1e-6)
        assert (nn.init.sparse_(tinyreg.zeros(10, 3), 0.25) == 0).sum(0).tolist() == [3, 3, 3]


def trained_layer(T):
    layer = T.nn.Linear(3, 2)
    T.nn.utils.vector_to_parameters(T.arange(8.0).cos(), layer.parameters())
    (layer(T.ones(1, 3)) ** 2).sum().backward()
    return layer


class TestUtils:
    @pytest.mark.parametrize(
        ("name", "args"),
        [
            *(("clip_grad_norm_", args) for args in [(0.1,), (99,), (0.1, 1), (0.1, "inf")]),
            ("clip_grad_value_", (0.2,)),
        ],
    )
    def test_clipping(self, name, args):
        def clipped(T):
            layer = trained_layer(T)
            norm = getattr(T.nn.utils, name)(layer.parameters(), *args)
            flat = T.nn.utils.parameters_to_vector(p.grad for p in layer.parameters())
            return [0 if norm is None else norm.item(), *flat.tolist()]

        assert_allclose(clipped(tinyreg), clipped(torch), 1e-5)

    def test_clipping_replays(self):
        weight = nn.Parameter(tinyreg.zeros(2))
        weight.grad = tinyreg.zeros(2)

        def clip():
            nn.utils.clip_grad_norm_(weight, 1)

        recorded = tape.record(clip)
        weight.grad.copy_(tinyreg.tensor([3.0, 4.0]))
        recorded.play()
        assert_allclose(weight.grad.numpy(), [0.6, 0.8], 1e-5)

    @pytest.mark.filterwarnings("ignore::FutureWarning")
    @pytest.mark.parametrize("name", ["weight_norm", "spectral_norm"])
    def test_normalized_weights(self, name):
        def run(T):
            layer = getattr(T.nn.utils, name)(trained_layer(T))
            layer.zero_grad()
            outputs = [layer(T.ones(1, 3)) for _ in range(60)]  # the power iteration settles
            (outputs[-1] * outputs[-2]).sum().backward()
            grads = {key: p.grad.numpy() for key, p in layer.named_parameters()}
            keys = list(layer.state_dict())
            getattr(T.nn.utils, f"remove_{name}")(layer)
            return keys + list(layer.state_dict()), [*grads.values(), layer.weight.detach().numpy()]

        (keys, arrays), (their_keys, their_arrays) = run(tinyreg), run(torch)
        assert keys == their_keys
        for ours, theirs in zip(arrays, their_arrays, strict=True):
            assert_allclose(ours, theirs, 1e-3, 1e-5)


@pytest.mark.parametrize("shape", [(37,), (0, 37), (5, 37)])
@pytest.mark.parametrize("name", ["multi_margin_loss", "multilabel_margin_loss"])
def test_margin_losses_over_many_classes(name, shape):
    random = np.random.default_rng(0)
    scores = random.normal(size=shape)
    scores[..., 36] = -math.inf  # a class that is masked out
    labels = (
        random.integers(-1, 9, shape) if "label" in name else random.integers(9, size=shape[:-1])
    )

    def loss(T, x):
        return getattr(T.nn.functional, name)(x, T.tensor(labels), reduction="none")

    assert_accurate(loss, scores, 1e-6)


@pytest.mark.parametrize(
    ("loss", "labels", "message"),
    [
        (F.multi_margin_loss, [-1], "label -1"),
        (F.multi_margin_loss, [3], "label 3"),
        (F.multi_margin_loss, [1.0], "int64"),
        (F.multilabel_margin_loss, [[0, -2, 1]], "label -2"),
        (F.multilabel_margin_loss, [[0, -1, 3]], "label 3"),
    ],
)
def test_margin_losses_refuse_bad_labels(loss, labels, message):
    with pytest.raises(RuntimeError, match=message):
        loss(tinyreg.zeros(1, 3), tinyreg.tensor(labels))


def test_softmax2d_refuses_volumes():
    with pytest.raises(ValueError, match="C, H, W"):
        nn.Softmax2d()(tinyreg.ones(1, 2, 2, 2, 2))


def test_a_device_is_checked_even_without_weights():
    with pytest.raises(AssertionError, match="cuda"):
        nn.BatchNorm1d(2, affine=False, device="cuda")


def test_cosine_similarity_takes_counts_beside_floats():
    counts, floats = tinyreg.tensor([[3, 4]]), tinyreg.tensor([[1.0, 0.0]])
    assert F.cosine_similarity(counts, floats).item() == pytest.approx(0.6)


@pytest.mark.parametrize("p", [1, 2, 3.5])
@pytest.mark.parametrize("rows", [1, 40])
def test_pdist_is_exact_for_near_and_equal_rows(p, rows):
    points = 100 + np.random.default_rng(0).integers(-2, 3, (rows, 3)) / 64
    assert_accurate(lambda T, x: T.nn.functional.pdist(x, p), points, 1e-4)


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_glu_along_any_dimension(dim):
    def glu(T, x):
        return T.nn.functional.glu(x, dim)

    values = np.random.default_rng(0).normal(size=(4, 6, 38))
    assert_accurate(glu, values, 1e-6)
    # Where the gate saturates, 1 − sigmoid has few digits left in float32, in PyTorch too.
    runs = (tinyreg, "float32"), (torch, "float32"), (torch, "float64")
    results = [value_and_slope(T, glu, 10 * values, dtype) for T, dtype in runs]
    for own, theirs, exact in zip(*results, strict=True):
        assert abs(own - exact).max() <= 1.5 * abs(theirs - exact).max()


@pytest.mark.parametrize("shape", [(), (3,), (2, 3)])
def test_prelu_with_one_slope_for_all(shape):
    def function(T, x):
        return T.nn.functional.prelu(-x, x.flatten()[:1] / 4)

    assert_accurate(function, 1 - np.arange(math.prod(shape)).reshape(shape), 0)


def test_cross_entropy_of_sequences_whose_classes_were_moved_forward():
    def loss(T, x):
        labels = T.arange(10).view(2, 5) % 3
        return T.nn.functional.cross_entropy(x.transpose(1, 2), labels, reduction="none")

    assert_accurate(loss, np.random.default_rng(0).normal(size=(2, 5, 3)), 1e-6)


def test_the_mean_margin_of_no_rows_is_nan_and_their_sum_is_zero():
    batch = tinyreg.zeros(0, 3), tinyreg.zeros(0).long()
    assert F.multi_margin_loss(*batch).isnan() and F.multi_margin_loss(*batch, reduction="sum") == 0


def test_a_masked_class_spoils_no_second_derivative_of_the_squared_hinge():
    x = tinyreg.tensor([[0.0, 0.5, -math.inf]], requires_grad=True)
    loss = F.multi_margin_loss(x, tinyreg.tensor([0]), p=2)
    (slope,) = tinyreg.autograd.grad(loss, x, create_graph=True)
    (curvature,) = tinyreg.autograd.grad(slope[0, 1], x)
    assert_allclose(
        [slope.tolist(), curvature.tolist()], [[[-1, 1, 0]], [[-2 / 3, 2 / 3, 0]]], 1e-6
    )


def test_every_loss_has_the_base_that_users_extend():
    class Mine(nn.modules.loss._Loss):
        def __init__(self):
            super().__init__(size_average=False)

    losses = [getattr(nn, name)() for name in dir(nn) if name.endswith("Loss")]
    assert losses and all(isinstance(loss, nn.modules.loss._Loss) for loss in losses)
    assert Mine().reduction == "sum"
