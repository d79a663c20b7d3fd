"""The kernels for short rows, on lengths around the ends of their vectors and blocks."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tinyreg
from tests.table import rows
from tinyreg import tape
from tinyreg.kernels.training import class_losses, losses

SIZES = st.sampled_from([1, 2, 7, 8, 9, 12, 13, 16, 17, 25, 32, 33, 70])
DTYPES, LAYOUTS = st.sampled_from([np.float32, np.float64]), st.sampled_from(rows.LAYOUTS)


def compare(call, shapes, layout, dtype):
    row = rows.Row("", call)
    rows.check_against_pytorch(row, row.arrays(shapes, 0, dtype), layout, dtype)


@settings(max_examples=300)
@given(
    st.sampled_from([np.add, np.subtract, np.multiply, np.divide]),
    st.lists(st.integers(1, 3), max_size=4),
    SIZES,
    DTYPES,
    st.integers(0, 2**16),
)
def test_replayed_arithmetic_has_numpys_bits_and_stays_in_bounds(ufunc, outer, width, dtype, seed):
    random, shape = np.random.default_rng(seed), (*outer, width)
    inside = (slice(1, -1),) * len(shape)

    def operand():
        own = [size if random.random() < 0.7 else 1 for size in shape]
        return np.ones([size + 2 for size in own], dtype)[inside]

    a, b, guarded = operand(), operand(), np.full([size + 2 for size in shape], 7, dtype)
    recorded = tape.record(lambda: tape.assign(guarded[inside], tape.apply(ufunc, a, b)))
    for x in (a, b):
        x[...] = random.choice([0.0, -0.0, np.inf, np.nan, 1e-40, *random.normal(size=9)], x.shape)
    expected = guarded.copy()
    with np.errstate(all="ignore"):
        expected[inside] = ufunc(a, b)
    recorded.play()
    rows.assert_same_bits(guarded, expected)


@settings(max_examples=150)
@given(SIZES, SIZES, SIZES, st.integers(1, 2), LAYOUTS)
def test_products_of_heads_match_pytorch(height, depth, width, samples, layout):
    def call(T, queries, keys):
        return queries.transpose(1, 2) @ keys.permute(0, 2, 3, 1)

    compare(call, [(2, height, 3, depth), (samples, width, 3, depth)], layout, np.float64)


@settings(max_examples=100)
@given(SIZES, SIZES | st.sampled_from([300, 2048, 2049]), st.booleans(), st.booleans(), LAYOUTS)
def test_layer_norm_matches_pytorch(height, width, scaled, shifted, layout):
    def call(T, x, weight, bias):
        F, weight, bias = T.nn.functional, weight if scaled else None, bias if shifted else None
        return F.layer_norm(x, (width,), weight, bias), F.rms_norm(x, (width,), weight, 1e-5)

    compare(call, [(height, width), (width,), (width,)], layout, np.float64)


@pytest.mark.parametrize("width", [10, 2048])
def test_layer_norm_stays_accurate_far_from_zero(width):
    x = 1000 + np.random.default_rng(0).normal(size=(5, width)).astype(np.float32)
    exact = torch.nn.functional.layer_norm(torch.tensor(x).double(), (width,))
    assert_allclose(tinyreg.nn.functional.layer_norm(tinyreg.tensor(x), (width,)), exact, 0, 1e-4)


@settings(max_examples=100)
@given(SIZES, SIZES, st.sampled_from([0, 1, 2, (0, 1), (0, 2)]), LAYOUTS, DTYPES)
def test_means_and_extremes_match_pytorch(height, width, dims, layout, dtype):
    def call(T, x):
        return x.mean(dims), x.permute(1, 2, 0).mean(dims, True), x.amax(dims), x.amin(dims, True)

    compare(call, [(3, height, width)], layout, dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "call",
    [
        lambda x, y, slope, each, total: losses.huber(x, y, 9.0, 1.0, each, total[:1], slope),
        lambda x, y, slope, each, total: losses.logistic(x, y, None, 1.0, each, total[:1], slope),
        lambda x, y, slope, each, total: class_losses.soft_cross_entropy(
            x[None], y[None], total[:1], slope[None]
        ),
    ],
    ids=["huber", "logistic", "soft_cross_entropy"],
)
def test_a_loss_does_not_depend_on_how_close_its_arrays_lie(call, dtype):
    for size in range(4, 64):
        values = np.random.default_rng(size).random((5, size)).astype(dtype)
        close, apart = values.copy(), np.pad(values, ((0, 0), (0, 1000)))[:, :size]
        call(*close), call(*apart)
        rows.assert_same_bits(close, apart)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_norms_match_pytorch_over_several_blocks_of_channels(dtype):
    def call(T, rows, columns):
        F = T.nn.functional
        return F.layer_norm(rows, (2049,)), F.batch_norm(columns, None, None, training=True)

    compare(call, [(33, 2049), (9, 600)], "contiguous", dtype)
