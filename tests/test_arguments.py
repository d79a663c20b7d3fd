"""The shared checks of counts, ranges and choices, and the calls that rely on them."""

import math

import numpy as np
import pytest

import tinyreg
from tinyreg import nn
from tinyreg._arguments import optional_count, require_count, require_range
from tinyreg.utils.data import DataLoader


@pytest.mark.parametrize("value", [0, -1, 2.0, "2", True, None])
def test_what_is_no_count_is_refused(value):
    with pytest.raises(ValueError, match="epochs must be a whole number of at least 1, not"):
        require_count(value, "epochs")


def test_counts_become_plain_ints():
    assert type(require_count(np.int64(3), "n")) is int
    assert require_count(0, "n", least=0) == 0
    assert optional_count(None, "n") is None


@pytest.mark.parametrize(
    ("side", "inside", "outside"),
    [("above", 2, 1), ("at_least", 1, 0), ("below", 0, 1), ("at_most", 1, 2)],
)
def test_each_bound_is_open_or_closed_as_named_and_refuses_nan(side, inside, outside):
    require_range(inside, "n", **{side: 1})
    for value in (outside, math.nan):
        with pytest.raises(ValueError, match=f"n must be {side.replace('_', ' ')} 1, not {value}"):
            require_range(value, "n", **{side: 1})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.Dropout(1.5), "probability must be from 0 to 1, not 1.5"),
        (lambda: nn.RNN(2, 2, nonlinearity="elu"), "one of 'tanh', 'relu', not 'elu'"),
        (lambda: nn.MultiheadAttention(4, 0), "num_heads must be above 0, not 0"),
        (lambda: DataLoader([1], timeout=-1), "timeout must be at least 0, not -1"),
        (lambda: tinyreg.set_num_threads(0), "threads must be at least 1, not 0"),
    ],
)
def test_errors_name_the_argument_and_its_value(call, message):
    with pytest.raises(ValueError, match=message):
        call()
