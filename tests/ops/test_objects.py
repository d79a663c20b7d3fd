"""Tensors among other Python objects, and their random draws."""

import copy
import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import tinyreg as T


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copied_parameter_is_an_independent_parameter(duplicate):
    original = T.nn.Parameter(T.ones(2))
    original.note = "kept"
    twin, same = duplicate([original, original])
    (twin * 2).sum().backward()
    twin.data.zero_()
    assert (type(twin), twin.note, twin is same) == (T.nn.Parameter, "kept", True)
    assert (twin.grad.tolist(), original.grad, original.tolist()) == ([2, 2], None, [1, 1])


def test_functions_and_dtypes_survive_pickling():
    items = [T.abs, T.tanh, T.sum, T.float32, T.FloatTensor, T.device("cpu")]
    assert pickle.loads(pickle.dumps(items)) == items


def test_numpy_takes_tensors():
    x = T.tensor([[1.0, 2], [3, 6]])
    assert (np.mean(x), np.sum(x), np.max(x), np.median(x), np.mean(list(x[0]))) == (
        3,
        12,
        6,
        2.5,
        1.5,
    )
    assert np.mean(x, axis=0).tolist() == [2, 4]
    assert (np.array([1, 2], np.float32) * x).tolist() == [[1, 4], [3, 12]]
    assert np.shares_memory(np.asarray(x), x.numpy())
    assert not np.shares_memory(np.array(x), x.numpy())


def test_matplotlib_plots_lists_of_losses():
    (line,) = Figure().subplots().plot(T.arange(2), [T.tensor(3.0), T.tensor(1.0)])
    assert line.get_xydata().tolist() == [[0, 3], [1, 1]]


def test_an_unsupported_argument_raises():
    with pytest.raises(TypeError, match="layout"):
        T.zeros(2, layout="sparse")


def test_a_saved_state_repeats_the_draws():
    state, first = T.get_rng_state(), T.rand(3)
    T.manual_seed(9)
    T.set_rng_state(state)
    assert T.equal(T.rand(3), first)
    assert T.equal(T.rand(3, generator=T.Generator().set_state(state)), first)


@pytest.mark.parametrize(
    ("draw", "law"),
    [
        (T.randn, stats.norm()),
        (lambda n: T.randn(n, dtype=T.float64), stats.norm()),
        (lambda n: T.normal(2, 3, (n,)), stats.norm(2, 3)),
        (lambda n: T.empty(n).uniform_(-1, 3), stats.uniform(-1, 4)),
        (lambda n: T.empty(n).exponential_(2), stats.expon(scale=0.5)),
        (lambda n: T.empty(n).log_normal_(0, 0.5), stats.lognorm(0.5)),
    ],
)
def test_continuous_draws_follow_their_laws(draw, law):
    values = draw(20001).numpy()
    assert stats.kstest(values, law.cdf).pvalue > 1e-3
    for lag in (1, 10000, 10001):
        assert stats.spearmanr(abs(values[lag:]), abs(values[:-lag])).pvalue > 1e-3


@pytest.mark.parametrize("dtype", [T.float32, T.float64])
def test_a_fill_is_the_plain_draw_scaled_and_shifted_to_the_last_bit(dtype):
    x = T.empty(999, dtype=dtype)
    T.manual_seed(0)
    expected = T.rand_like(x) * (0.75 + 0.1) - 0.1, T.randn_like(x) * 0.07 + 0.3
    T.manual_seed(0)
    assert x.uniform_(-0.1, 0.75).equal(expected[0]) and x.normal_(0.3, 0.07).equal(expected[1])


WEIGHTS = T.tensor([1.0, 0, 3, 6])


@pytest.mark.parametrize(
    ("draw", "shares"),
    [
        (lambda n: WEIGHTS.multinomial(n, True), [0.1, 0, 0.3, 0.6]),
        (lambda n: WEIGHTS.expand(n, 4).multinomial(1)[:, 0], [0.1, 0, 0.3, 0.6]),
        (lambda n: WEIGHTS.expand(n, 4).multinomial(2)[:, 0], [0.1, 0, 0.3, 0.6]),
        (lambda n: T.full((n,), 0.2).bernoulli(), [0.8, 0.2]),
        (lambda n: T.empty(n, dtype=T.bool).bernoulli_(0.7), [0.3, 0.7]),
        (lambda n: T.empty(n).random_(4), [0.25] * 4),
        (lambda n: T.randint(1, 3, (n,)), [0, 0.5, 0.5]),
    ],
)
def test_discrete_draws_have_their_shares(draw, shares):
    found = draw(20000).long().bincount().numpy() / 20000
    np.testing.assert_allclose(found, shares, rtol=0.07)


def test_draws_without_replacement_do_not_repeat():
    assert (WEIGHTS.expand(200, 4).multinomial(3).sort().values == T.tensor([0, 2, 3])).all()
