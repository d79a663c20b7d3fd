"""A small problem that the tests of `fit` share."""

import numpy as np
from numpy.testing import assert_allclose

import tinyreg
from tinyreg import nn, optim

_random = np.random.default_rng(0)
X = _random.normal(size=(83, 6)).astype(np.float32)
Y = (X[:, :3] + 0.5 * _random.normal(size=(83, 3))).argmax(1)
TRAIN, VALIDATION = (X[:53], Y[:53]), (X[53:], Y[53:])


def network(*middle, outputs=3):
    tinyreg.manual_seed(0)
    return nn.Sequential(nn.Linear(6, 12), *middle, nn.ReLU(), nn.Linear(12, outputs))


def fit(model, data=TRAIN, **options):
    defaults = {"loss": nn.CrossEntropyLoss(), "epochs": 4, "seed": 0, "progress": False}
    defaults["optimizer"] = optim.Adam(model.parameters(), lr=0.02)
    if isinstance(data, tuple):
        defaults["batch_size"] = 10
    return tinyreg.fit(model, data, **defaults | options)


def assert_same_weights(first, second, tolerance=0):
    for (name, a), b in zip(first.state_dict().items(), second.state_dict().values(), strict=True):
        assert_allclose(a.numpy(), b.numpy(), tolerance, tolerance, err_msg=name)
