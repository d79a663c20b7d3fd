import math

import numpy as np
import pytest
import torch

import tinyreg

WAVE = np.sin(np.arange(2400.0) * 1.7)
ARRAYS = [
    *(np.array(v, np.float32) for v in (0, 1.5, 1e-6, 1e9, math.nan, [], [[]], [0, 0], [1, 2000])),
    *(np.array(v, np.float32) for v in ([math.nan, 1], [-math.inf, 0.25], [0.001, 10], [-0.0, 12])),
    *(np.array(v) for v in (3, 2.5, True, [True, False], [[1, -20], [300, 4]], [])),
    *(np.zeros((0, 2), kind) for kind in (np.int64, bool)),
    *(np.arange(n).astype(kind) for n in (30, 1001) for kind in (np.int32, np.float32, np.uint8)),
    *(WAVE[:n].astype(kind) for n in range(5, 10) for kind in (np.float16, np.float32, np.float64)),
    *(WAVE[:24].reshape(shape).astype(np.float32) for shape in ((2, 12), (2, 3, 4), (2, 1, 3, 4))),
    *(WAVE.reshape(shape).astype(np.float32) for shape in ((40, 60), (2, 1200), (10, 8, 30))),
]
OPTIONS = [
    {},
    {"precision": 2, "linewidth": 40},
    {"sci_mode": False},
    {"sci_mode": True},
    {"profile": "short"},
    {"threshold": 5, "edgeitems": 1},
]


@pytest.fixture(params=OPTIONS, ids=str)
def _options(request):
    for T in (tinyreg, torch):
        T.set_printoptions(**request.param)
    yield
    for T in (tinyreg, torch):
        T.set_printoptions(profile="default")


@pytest.mark.usefixtures("_options")
def test_tensors_print_as_in_pytorch():
    for array in ARRAYS:
        for tracked in {False, array.dtype.kind == "f"}:
            ours, theirs = (T.tensor(array, requires_grad=tracked) for T in (tinyreg, torch))
            assert repr(ours) == repr(theirs)


def test_common_results_name_their_nodes_as_in_pytorch():
    def results(T):
        x = T.nn.Parameter(T.ones(2, 2))
        return [
            x,
            x + 1,
            x * 2,
            x / 2,
            x.sum(),
            x.mean(),
            x**2,
            x.exp(),
            x.relu(),
            x @ x,
            x.softmax(1),
            T.cat([x, x]),
            x.view(4),
        ]

    assert str(results(tinyreg)) == str(results(torch))
