"""Layers whose weight is computed from other tensors train the same with and without capture."""

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinyreg
from tests.training.problem import VALIDATION, fit
from tinyreg import nn, tape
from tinyreg import regularizers as reg
from tinyreg.nn import utils

KINDS = {
    "weight_norm": utils.weight_norm,
    "spectral_norm": utils.spectral_norm,
    "pruned": lambda layer: utils.prune.l1_unstructured(layer, "weight", 0.3),
    "parametrized weight_norm": utils.parametrizations.weight_norm,
    "parametrized spectral_norm": utils.parametrizations.spectral_norm,
}


class Tied(nn.Sequential):
    """Calls its middle layer twice, and then reads that layer's weight."""

    def forward(self, x):
        first, middle, last = self
        return last(middle(middle(first(x)).tanh()) @ middle.weight)


@pytest.mark.parametrize(
    ("stack", "capture", "options"),
    [
        (nn.Sequential, None, {}),
        (nn.Sequential, None, {"validation": VALIDATION, "regularizers": [reg.SAM(0.05)]}),
        (Tied, True, {"validation": VALIDATION}),
    ],
)
@pytest.mark.parametrize("kind", KINDS)
def test_capture_changes_nothing(kind, stack, capture, options):
    def train(capture):
        tinyreg.manual_seed(0)
        model = stack(nn.Linear(6, 8), KINDS[kind](nn.Linear(8, 8)), nn.Linear(8, 3))
        history = fit(model, capture=capture, epochs=5, **options)
        return history.captured, [model[1].weight.detach(), *model.state_dict().values()]

    (captured, ours), (_, eager) = train(capture), train(False)
    assert captured
    for a, b in zip(ours, eager, strict=True):
        assert_allclose(a.numpy(), b.numpy(), 1e-4, 1e-6)


def test_a_recording_of_the_first_call_leaves_the_parameter_alone():
    layer, x = utils.spectral_norm(nn.Linear(3, 3)), tinyreg.ones(1, 3)
    before = layer.weight_orig.detach().numpy().copy()
    assert "keeps" in tape.record(lambda: layer(x))
    assert_array_equal(layer.weight_orig.detach().numpy(), before)
