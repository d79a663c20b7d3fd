"""Finding copies in large and sparse tables."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from tinyreg.training.copies import number_copies

draw = np.random.default_rng


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_copies_are_numbered_in_order_of_appearance(store):
    x = draw(0).normal(size=(40, 4))
    x[:4] = [[1.5, 2.5, 0, np.nan], [2.5, 1.5, 0, np.nan], [-1.5, -2.5, 0, np.nan], x[3]]
    x = np.r_[x, x[[3, 1]], [[1.5, 2.5, -0.0, -np.nan]]]
    assert number_copies(store(x), np.zeros(43)).tolist() == [*range(40), 3, 1, 0]


@pytest.mark.parametrize("width", [2, 5, 30])
@pytest.mark.parametrize("dtype", [bool, int, np.float32])
def test_sparse_storage_changes_nothing(width, dtype, monkeypatch):
    rows = draw(0).integers(200, size=300)
    x, y = draw(1).poisson(0.3, (200, width)).astype(dtype)[rows], rows % 2
    expected = number_copies(x, y)
    monkeypatch.setattr("tinyreg.training.copies.BLOCK", 100)
    assert_array_equal(number_copies(sparse.csr_matrix(x), y), expected)


def test_a_wide_sparse_matrix_is_not_made_dense():
    places = np.arange(50_000) // 10, draw(0).integers(20_000, size=50_000)
    x = sparse.csr_array((draw(1).random(50_000), places))[np.arange(6000) % 5000]
    tracemalloc.start()
    copies, peak = number_copies(x, np.zeros(6000)), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(copies, np.arange(6000) % 5000)
    assert peak < 30e6
