"""What the table's small, smooth cases miss: long arrays, extreme values, zeros and ties."""

import math

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import tinyreg
from tests.table import rows

FLOATS = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def pairs(dtype):
    """Near multiples, small numbers, numbers of every magnitude, and all pairs of special ones."""
    random, limits = np.random.default_rng(0), np.finfo(dtype)
    a, b = random.normal(size=(2, 3000)).astype(dtype)
    yield b * random.integers(-1000, 1000, 3000).astype(dtype), b
    yield a, np.array([[0.1], [-3]], dtype)
    yield a * 1e-30, -1e20
    yield (random.normal(size=(2, 3000)) * 10 ** random.uniform(-30, 30, (2, 3000))).astype(dtype)
    edges = [0, 1, 0.1, 3, math.inf, math.nan, limits.max, limits.tiny, limits.smallest_subnormal]
    yield np.meshgrid(*[np.array(3 * (edges + [-x for x in edges]), dtype)] * 2)


@FLOATS
@pytest.mark.parametrize("name", ["floor_divide", "remainder", "fmod", "hypot"])
def test_kernels_of_pairs_agree_with_numpy(name, dtype):
    tolerance = 2 * np.finfo(dtype).eps if name == "hypot" else 0
    for a, b in pairs(dtype):
        ours = getattr(tinyreg, name)(tinyreg.tensor(a), b).numpy()
        with np.errstate(all="ignore"):
            assert_allclose(ours, getattr(np, name)(a, b), tolerance, strict=True)


@pytest.mark.parametrize(
    ("name", "values", "tolerance"),
    [
        ("erf", np.linspace(-5, 5, 9999), 1e-6),
        ("erfc", np.linspace(-5, 9, 9999), 2e-5),
        ("erfinv", np.linspace(-1, 1, 9999), 1e-6),
        ("erfinv", [1 - np.logspace(-7, -1, 99), np.logspace(-30, -1, 99)], 1e-6),
    ],
)
def test_error_functions_in_float32(name, values, tolerance):
    x = np.append(values, [0, -2, math.inf, -math.inf, math.nan]).astype(np.float32)
    exact = getattr(special, name)(x.astype(float))
    assert_allclose(getattr(tinyreg, name)(tinyreg.tensor(x)).numpy(), exact, tolerance)


@FLOATS
def test_the_slope_of_digamma(dtype):
    values = np.append(np.logspace(-5, 6, 99), [-0.3, -2.5, -40.9]).astype(dtype)
    x = tinyreg.tensor(values, requires_grad=True)
    x.digamma().sum().backward()
    exact = special.polygamma(1, values.astype(float))
    assert_allclose(x.grad.numpy(), exact, 1e-6 if dtype == np.float32 else 1e-13)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8, bool])
def test_where_gives_the_same_on_short_and_long_arrays(dtype):
    x = np.random.default_rng(0).integers(3, size=(40, 30)).astype(dtype)
    for part in (x, x.T, x[:3], x[:3].T):
        ours, theirs = (T.tensor(part).masked_fill(T.tensor(part > 0), 1) for T in (tinyreg, torch))
        assert_array_equal(ours.numpy(), theirs.numpy(), strict=True)


@pytest.mark.parametrize("dims", [(0,), (0, 2), (0, 1, 2)], ids=str)
@pytest.mark.parametrize("layout", rows.LAYOUTS)
def test_long_sums_lose_little_to_rounding(layout, dims):
    x = tinyreg.from_numpy(rows.laid_out(np.full((200_000, 2, 2), 0.1, np.float32), layout))
    size = math.prod(x.shape[dim] for dim in dims)
    assert_allclose(x.mean(dims).numpy(), 0.1, 1e-5)
    assert_allclose(x.norm(2, dims, True).numpy(), 0.1 * math.sqrt(size), 1e-5)
    assert_allclose(x.half().sum(dims[:1]).numpy(), 20_000, 2e-3)


def test_the_constant_columns_of_a_sliced_table_have_no_spread():
    assert tinyreg.full((2000, 4), 0.1)[:, :-1].std(0).tolist() == [0, 0, 0]


def test_a_factorization_survives_edits_of_its_results_and_is_freed():
    def slope(edit):
        a = tinyreg.tensor([[2.0, 1], [0, 3]], requires_grad=True)
        u, s, _ = tinyreg.linalg.svd(a)
        edit(u.detach())
        s.sum().backward()
        with pytest.raises(RuntimeError, match="second time"):
            s.sum().backward()
        return a.grad.tolist()

    assert slope(tinyreg.Tensor.zero_) == slope(tinyreg.clone)


ALONG = {
    "sums": lambda T, x, d: (x.sum(d), x.mean(d, True), x.var(d), x.nansum(d), x.count_nonzero(d)),
    "folds": lambda T, x, d: (x.amax(d), x.amin(d, True), (x > 2).any(d), x.logsumexp(d)),
    "products": lambda T, x, d: ((1 + x / 99).prod(d), (1 + x / 99).cumprod(d), x.cumsum(d)),
    "extremes": lambda T, x, d: (x.max(d), x.argmin(d, True), x.cummax(d), x.cummin(d)),
    "order": lambda T, x, d: (x.sort(dim=d, descending=True, stable=True), x.detach().mode(d)[0]),
    "ranks": lambda T, x, d: (x.detach().median(d)[0], x.detach().topk(x.shape[d] // 3, d)[0]),
    "quantiles": lambda T, x, d: [
        x.detach().quantile(x.new_tensor([0, 0.3, 1]), d, interpolation=way)
        for way in ("linear", "lower", "higher", "nearest", "midpoint")
    ],
    "neighbours": lambda T, x, d: (x.diff(2, d), T.trapezoid(x, x.cumsum(d), dim=d)),
    "broadcasts": lambda T, x, d: x * x.narrow(d, 0, 1),
    "runs": lambda T, x, d: [
        function(x.detach(), return_inverse=True, return_counts=True, dim=dim)
        for function in (T.unique, T.unique_consecutive)
        for dim in (d, None)
    ],
}


@pytest.mark.parametrize("name", ALONG)
@pytest.mark.parametrize("shape", [(4100, 2), (3, 131, 5), (40, 70)], ids=str)
def test_long_and_narrow_axes_with_ties(name, shape):
    for dim in (-2, -1):
        row = rows.Row(name, lambda T, x, dim=dim: ALONG[name](T, x, dim))
        values = np.random.default_rng(0).integers(-3, 4, shape).astype(float)
        rows.check_against_pytorch(row, [values], "contiguous", np.float64)


@pytest.mark.parametrize("values", [[2, 0, 3], [0, 2, 0, 5], [0, 0, 0]], ids=str)
def test_products_have_second_derivatives_at_zeros(values):
    row = rows.Row("products", lambda T, x: (x.prod(), x.cumprod(0)))
    rows.check_against_differences(row, [np.array(values, float)], "contiguous")


@pytest.mark.parametrize("select", [lambda x: x.max(0), lambda x: x.sort(), lambda x: x.topk(1)])
def test_an_edit_of_returned_indices_is_noticed(select):
    values, indices = select(tinyreg.tensor([2.0, 3, 1], requires_grad=True))
    indices.zero_()
    with pytest.raises(RuntimeError, match="inplace"):
        values.sum().backward()


def test_bincount_passes_gradients_to_its_weights():
    weights = tinyreg.ones(3, requires_grad=True)
    tinyreg.tensor([2, 0, 2]).bincount(weights).backward(tinyreg.tensor([5.0, 6, 7]))
    assert weights.grad.tolist() == [7, 5, 7]
