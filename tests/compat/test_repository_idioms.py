"""Less common calls that research code makes, compared with PyTorch."""

import importlib

import pytest
import torch

import tinyreg
from tinyreg.nn.utils import prune


def device_questions(T):
    x = T.ones(2)
    return [isinstance(x, (T.cuda.FloatTensor, T.cuda.LongTensor)), x.is_xpu]


def buffers(T):
    memory = bytearray(range(12))
    x = T.frombuffer(memory, dtype=T.int16, count=3, offset=4)
    x[0] = -1
    return x.tolist(), memory


def python_functions(T):
    labels = T.arange(6).view(2, 3)
    labels.t()[1:].apply_({1: 7, 2: 7, 4: 9, 5: 0}.get)
    return labels.tolist(), T.tensor(2.0).apply_(lambda value: value / 4).item()


def importance_scores(T):
    pruning = importlib.import_module(f"{T.__name__}.nn.utils.prune")
    layers = [T.nn.Linear(4, 1) for _ in range(3)]
    for layer in layers:
        layer.weight.data.copy_(T.arange(1.0, 5.0))
    scores, places = T.tensor([[9, -8, 0.5, 2.5]]), [(layer, "weight") for layer in layers[:2]]
    pruning.global_unstructured(places, pruning.L1Unstructured, {places[0]: scores}, amount=4)
    pruning.l1_unstructured(layers[2], "weight", 1, importance_scores=scores)
    return [layer.weight.tolist() for layer in layers]


@pytest.mark.parametrize("idiom", [device_questions, buffers, python_functions, importance_scores])
def test_matches_pytorch(idiom):
    assert idiom(tinyreg) == idiom(torch)


def test_misuse_raises():
    layer = tinyreg.nn.Linear(3, 2)
    with pytest.raises(RuntimeError, match="no gradient"):
        layer.weight.apply_(abs)
    with pytest.raises(ValueError, match="must have the shape"):
        prune.l1_unstructured(layer, "weight", 1, tinyreg.ones(3, 2))
