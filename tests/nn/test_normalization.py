"""Normalization layers: their running statistics, precision, replays and errors."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import tinyreg
from tests.table import rows
from tinyreg import nn, tape
from tinyreg.nn import functional as F

LAYERS = [
    ("BatchNorm1d", (300,), {}, (5, 300)),
    ("BatchNorm1d", (3,), {"momentum": None, "bias": False}, (4, 3, 7)),
    ("BatchNorm2d", (20,), {"momentum": 0.5, "affine": False}, (9, 20, 19, 19)),
    ("BatchNorm3d", (2,), {"track_running_stats": False}, (2, 2, 2, 3, 2)),
    ("LazyBatchNorm1d", (), {}, (4, 3)),
    ("LazyBatchNorm2d", (), {"affine": False}, (4, 3, 2, 2)),
    ("InstanceNorm1d", (3,), {}, (3, 7)),
    ("InstanceNorm2d", (3,), {"affine": True, "track_running_stats": True}, (4, 3, 5, 5)),
    ("InstanceNorm3d", (2,), {}, (2, 2, 2, 3, 2)),
    ("GroupNorm", (2, 6), {}, (3, 6, 5, 5)),
    ("LayerNorm", (40,), {}, (30, 10, 40)),
    ("LayerNorm", ([3, 4],), {"bias": False}, (2, 3, 4)),
    ("RMSNorm", (20,), {}, (3, 20)),
]


@pytest.mark.parametrize(("name", "args", "options", "shape"), LAYERS)
def test_training_then_evaluation_matches_pytorch(name, args, options, shape):
    def history(T):
        layer, random, seen = getattr(T.nn, name)(*args, **options), np.random.default_rng(0), []
        for training in (True, True, False):
            [x] = rows.leaves(T, [random.normal(1, 2, shape).astype(np.float32)])
            seen += rows.with_gradients(T, [layer.train(training)(x)], [x, *layer.parameters()])
        return repr(layer), list(layer.state_dict()), [*seen, *layer.state_dict().values()]

    (*names, ours), (*expected, theirs) = history(tinyreg), history(torch)
    assert names == expected
    for a, b in zip(ours, theirs, strict=True):
        assert_allclose(a.detach().numpy(), b.detach().numpy(), 1e-4, 1e-4, strict=True)


@pytest.mark.parametrize("momentum", [0.1, None])
def test_a_replay_moves_the_running_statistics(momentum):
    eager, replayed = (nn.BatchNorm1d(3, momentum=momentum) for _ in range(2))
    x = tinyreg.randn(5, 3)
    recorded = tape.record(lambda: replayed(x).shape)
    assert len(recorded.segments) == 1
    eager(x)
    for _ in range(3):
        x.normal_(2, 3)
        recorded.play()
        eager(x)
    assert replayed.num_batches_tracked.item() == 4
    for a, b in zip(eager.buffers(), replayed.buffers(), strict=True):
        assert_array_equal(a.numpy(), b.numpy())


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e4), (np.float64, 1e10)])
def test_a_large_mean_does_not_spoil_the_variance(dtype, offset):
    x = np.random.default_rng(0).normal(offset, 1, (50_000, 2)).astype(dtype)
    output = F.batch_norm(tinyreg.tensor(x), None, None, training=True, eps=1e-12)
    assert_allclose(output.numpy().std(0, dtype=np.float64), 1, 1e-6)


def test_a_constant_channel_becomes_its_bias():
    assert_array_equal(nn.BatchNorm1d(2)(tinyreg.full((7, 2), 0.1)).detach().numpy(), 0)


def test_later_updates_do_not_reach_an_earlier_gradient():
    layer, x = nn.BatchNorm1d(1, eps=0.75).eval(), tinyreg.ones(2, 1, requires_grad=True)
    layer.running_var.fill_(3.25)
    output = layer(x)
    layer.train()(tinyreg.randn(4, 1))
    output.sum().backward()
    assert x.grad.tolist() == [[0.5], [0.5]]


@pytest.mark.parametrize(
    ("x", "kind", "message"),
    [
        (tinyreg.ones(1, 3), ValueError, "drop_last=True"),
        (tinyreg.ones(2, 4), RuntimeError, "expects 3 channels"),
        (tinyreg.ones(2, 3, 2, 2), ValueError, "2D or 3D"),
        (tinyreg.ones(2, 3).double(), RuntimeError, r"\.float\(\)"),
    ],
)
def test_a_refused_batch_changes_nothing(x, kind, message):
    layer = nn.BatchNorm1d(3)
    with pytest.raises(kind, match=message):
        layer(x)
    assert [buffer.tolist() for buffer in layer.buffers()] == [[0] * 3, [1] * 3, 0]


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda x: nn.LayerNorm(2)(x), RuntimeError, "does not end in"),
        (lambda x: F.layer_norm(x, (3,), x), RuntimeError, "do not fit"),
        (lambda x: nn.GroupNorm(2, 3), ValueError, "must divide"),
        (lambda x: F.group_norm(x, 2), RuntimeError, "equal groups"),
        (lambda x: F.batch_norm(x, None, None), RuntimeError, "running_mean"),
        (lambda x: F.batch_norm(x, x[0], None, training=True), ValueError, "both"),
        (lambda x: F.instance_norm(x), ValueError, "spatial element"),
    ],
)
def test_bad_input_names_the_problem(call, kind, message):
    with pytest.raises(kind, match=message):
        call(tinyreg.ones(2, 3))


def test_an_empty_batch_is_counted_and_moves_nothing():
    layer = nn.BatchNorm1d(2)
    layer(tinyreg.zeros(0, 2))
    assert layer.num_batches_tracked.item() == 1
    assert (layer.running_mean.tolist(), layer.running_var.tolist()) == ([0, 0], [1, 1])
