"""Wide convolutions, which take Winograd's algorithm."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tinyreg
from tests.nn.test_convolution import (
    MORE,
    assert_as_in_pytorch,
    assert_replays_without_python,
    outcome,
    pairs,
)
from tests.table import rows
from tinyreg import nn
from tinyreg.ops.layers.convolution import Plan
from tinyreg.ops.layers.winograd import WinogradPlan


@pytest.fixture
def winograd_only(monkeypatch):
    monkeypatch.delattr(Plan, "run")


@pytest.fixture(params=[3, 5])
def side(request):
    return request.param


def normal(*shapes, dtype=np.float32):
    random = np.random.default_rng(0)
    return [random.standard_normal(shape, dtype) for shape in shapes]


def padded(F, *args):
    return F.conv2d(*args, padding="same")


@MORE
@given(
    batch=st.sampled_from([1, 3, 19]),
    sides=st.tuples(*[st.sampled_from([48, 53, 64, 131])] * 2),
    size=pairs(1, 19),
    side=st.sampled_from([3, 5]),
    padding=pairs(0, 3),
    transposed=st.booleans(),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_values_and_gradients(batch, sides, size, side, padding, transposed, dtype):
    name = "conv_transpose2d" if transposed else "conv2d"
    weight = (*(sides if transposed else sides[::-1]), side, side)
    assert_as_in_pytorch(
        lambda F, *args: getattr(F, name)(*args, padding=padding),
        *((batch, sides[0], *size), weight, sides[1:]),
        dtype=dtype,
    )


def test_float32_rounds_little(winograd_only, side):
    x, weight = normal((8, 320, 12, 12), (320, 320, side, side))
    arrays = [np.maximum(x, 0), weight]
    exact = outcome(torch, padded, [array.astype(np.float64) for array in arrays])
    for ours, theirs in zip(outcome(tinyreg, padded, arrays), exact, strict=True):
        assert_allclose(ours, theirs, 0, {3: 2e-6, 5: 1e-5}[side] * np.abs(theirs).max())


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
@pytest.mark.parametrize("name", ["conv2d", "conv_transpose2d"])
def test_a_bad_pixel_reaches_only_its_own_windows(winograd_only, side, name, value):
    x, weight = normal((49, 48, 7, 7), (48, 48, side, side))
    x[np.arange(49), 5, *np.divmod(np.arange(49), 7)] = value  # another pixel in each image
    ours, theirs = (
        getattr(T.nn.functional, name)(T.tensor(x), T.tensor(weight), padding=2).numpy()
        for T in (tinyreg, torch)
    )
    ordinary = np.abs(theirs) < 1e3
    assert_array_equal(np.abs(ours) < 1e3, ordinary)
    assert_allclose(ours[ordinary], theirs[ordinary], atol=5e-4)


@pytest.mark.parametrize(("batch", "size"), [(45, 12), (3, 9), (2, 21), (1, 30)])
def test_results_ignore_the_number_of_threads(winograd_only, side, batch, size):
    arrays = normal((batch, 100, size, size), (150, 100, side, side), 150)
    before, found = tinyreg.get_num_threads(), []
    try:
        for threads in (1, 2, 3, 19):
            tinyreg.set_num_threads(threads)
            found.append(outcome(tinyreg, padded, arrays))
    finally:
        tinyreg.set_num_threads(before)
    for alone, *shared in zip(*found, strict=True):
        assert_array_equal(shared, [alone] * len(shared))


def test_second_derivatives(winograd_only, side):
    def penalty_gradients(T):
        inputs = rows.leaves(T, normal((3, 48, 4, 6), (50, 48, side, side), 50, dtype=np.float64))
        loss = (padded(T.nn.functional, *inputs) / 20).sin().sum()
        slopes = T.autograd.grad(loss, inputs, create_graph=True)
        return T.autograd.grad(sum(slope.pow(2).sum() for slope in slopes), inputs)

    for ours, theirs in zip(penalty_gradients(tinyreg), penalty_gradients(torch), strict=True):
        assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-11)


def test_a_training_step_replays_without_python(winograd_only):
    def make_model():
        return nn.Sequential(nn.Conv2d(48, 70, 3), nn.Tanh(), nn.ConvTranspose2d(70, 50, 5))

    assert_replays_without_python(make_model, (16, 48, 10, 9), atol=1e-7)


def test_narrow_layers_need_no_second_kernel(monkeypatch):
    monkeypatch.delattr(WinogradPlan, "run")
    assert_as_in_pytorch(padded, (4, 32, 8, 8), (64, 32, 3, 3))


@pytest.mark.parametrize(("channels", "filters"), [(32, 64), (64, 32)])
def test_narrower_layers_with_many_pixels(winograd_only, side, channels, filters):
    shapes = (8, channels, 22, 24), (filters, channels, side, side), (filters,)
    assert_as_in_pytorch(padded, *shapes, dtype=np.float64)
