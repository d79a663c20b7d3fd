"""What libraries built on PyTorch expect of it."""

import sys

import pytest
import torch

import tinyreg
from tinyreg import nn


def storages(T):
    found = []
    for x in (T.ones(6, 50), T.nn.Linear(50, 6).weight, T.ones(6, 50, dtype=T.uint8)):
        whole, part = x.untyped_storage(), x.detach()[2:, ::2].untyped_storage()
        assert whole.data_ptr() == part.data_ptr() == x.data_ptr()
        assert 0 < sys.getsizeof(whole) - whole.nbytes() < 100
        found += whole.nbytes(), part.size()
    return found


def conversions(T):
    seen = []

    class Total(T.nn.Module):
        def __init__(self):
            super().__init__()
            self.unregistered, self.inner = T.zeros(1), T.nn.BatchNorm1d(1)

        def _apply(self, fn):
            seen.append(fn.__qualname__.split(".")[1])
            self.unregistered = fn(self.unregistered)
            return super()._apply(fn)

    model = T.nn.Sequential(Total())
    weight = model[0].inner.weight
    weight.sum().backward()
    for convert in (model.double, lambda: model.to(T.float16), model.float):
        convert()
        tensors = model[0].unregistered, weight, weight.grad, *model.buffers()
        seen.append([str(x.dtype) for x in tensors])
    return seen, model._apply(lambda x: x * 3)[0].inner.weight is weight, weight.item()


def dictionary_with_its_own_update(T):
    class Collection(T.nn.ModuleDict):
        def update(self, predictions, targets): ...

    return len(Collection())


def far_tails(T):
    x = T.tensor([-1000.0, -1000.0, 1000.0, -T.inf, 1000.0], dtype=T.float64)
    results = x.logcumsumexp(0), x[[3, 3, 0]].logcumsumexp(0), T.special.log_ndtr(x)
    return [f"{value + 0:.6f}" for value in T.cat(results).tolist()]


@pytest.mark.parametrize("run", [storages, conversions, dictionary_with_its_own_update, far_tails])
def test_an_idiom_gives_pytorchs_result(run):
    assert run(tinyreg) == run(torch)


def test_converting_a_model_keeps_its_weights_tied():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    model[1].weight = model[0].weight
    assert model.double()[1].weight is model[0].weight and model[0].weight.dtype is tinyreg.float64
