"""Every row of the table, against PyTorch, finite differences and its own replay."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.table import ROWS, rows

pytestmark = pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
SEEDS, LAYOUTS = st.integers(0, 2**16), st.sampled_from(rows.LAYOUTS)
DTYPES = st.sampled_from([np.float32, np.float64])


def test_full_examples_pass_every_check(row):
    rows.check_full_against_pytorch(row)
    rows.check_full_derivatives(row)
    rows.check_full_replays(row)


def test_a_large_example_matches_pytorch_and_its_replay(row):
    rows.check_large_against_pytorch(row)
    rows.check_large_replays(row)


@given(data=st.data(), seed=SEEDS, layout=LAYOUTS, dtype=DTYPES)
def test_values_and_gradients_match_pytorch(row, data, seed, layout, dtype):
    rows.check_against_pytorch(row, row.arrays(data.draw(row.shapes), seed, dtype), layout, dtype)


@given(data=st.data(), seed=SEEDS, layout=LAYOUTS)
def test_two_derivatives_match_finite_differences(row, data, seed, layout):
    rows.check_against_differences(row, row.arrays(data.draw(row.shapes), seed, np.float64), layout)


@given(data=st.data(), seed=SEEDS, layout=LAYOUTS, dtype=DTYPES)
def test_a_replay_matches_eager_mode(row, data, seed, layout, dtype):
    sizes = data.draw(row.shapes)
    first, later = row.arrays(sizes, seed, dtype), row.arrays(sizes, seed + 1, dtype)
    rows.check_replay(row, first, later, layout)
