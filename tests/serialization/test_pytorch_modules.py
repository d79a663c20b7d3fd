import io
import sys

import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

import tinyreg
from tests.serialization.test_pytorch_files import both_layouts, network, theirs

LAYERS = [
    lambda: nn.Sequential(nn.Conv1d(4, 2, 3, padding=1, padding_mode="reflect"), nn.AvgPool1d(2)),
    lambda: nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(), nn.Flatten(), nn.Linear(16, 2, False)),
    lambda: nn.Sequential(nn.Conv2d(4, 2, 2, padding="same"), nn.MaxPool2d(2), nn.ReLU6()),
    lambda: nn.Sequential(nn.ConvTranspose1d(4, 2, 3, 2), nn.PReLU(), nn.AdaptiveAvgPool1d(2)),
    lambda: nn.Sequential(nn.RMSNorm(4), nn.LayerNorm(4), nn.GroupNorm(2, 4), nn.GELU("tanh")),
    lambda: nn.Sequential(nn.InstanceNorm1d(4), nn.Upsample(scale_factor=2), nn.ZeroPad1d(1)),
    lambda: nn.LSTM(4, 3, 2, batch_first=True, bidirectional=True),
    lambda: nn.RNN(4, 3, nonlinearity="relu"),
    lambda: nn.Sequential(nn.Flatten(), nn.GRUCell(16, 3), nn.RNNCell(3, 3), nn.LSTMCell(3, 2)),
    lambda: nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, activation="gelu"), 2),
    lambda: nn.DataParallel(nn.Linear(4, 2)),
]


def whole(content):
    return tinyreg.load(io.BytesIO(content), weights_only=False)


def assert_alike(ours, reference, x):
    assert_allclose(
        ours(tinyreg.tensor(x.numpy()))[0].tolist(), reference(x)[0].tolist(), atol=1e-5
    )
    assert list(ours.state_dict()) == list(reference.state_dict())


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("make", LAYERS)
def test_built_in_layers(make):
    reference = make().eval()
    assert_alike(whole(theirs(reference)), reference, torch.randn(4, 4, 4))


def define(T, monkeypatch):
    """Make `Net` in this file a user's class that is built on one library or the other."""

    class Net(T.nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.squash = network(T.nn), T.tanh
            self.shifts = T.nn.ParameterList([T.nn.Parameter(T.randn(3))])
            self.register_buffer("scale", T.tensor(2.0), persistent=False)

        def forward(self, x):
            return self.squash(self.body(x) + self.shifts[0]) * self.scale

    Net.__qualname__ = "Net"
    monkeypatch.setattr(sys.modules[__name__], "Net", Net, raising=False)
    return Net


@both_layouts
@pytest.mark.filterwarnings("ignore:Couldn't retrieve source")
def test_a_users_class(zipped, monkeypatch):
    content = theirs(reference := define(torch, monkeypatch)(), zipped)
    with pytest.raises(RuntimeError, match="Net, whose class does not derive"):
        whole(content)
    define(tinyreg, monkeypatch)
    with pytest.raises(RuntimeError, match="weights_only"):
        tinyreg.load(io.BytesIO(content))
    assert_alike(ours := whole(content), reference, torch.randn(4, 3))
    assert len([*ours.parameters()]) == len([*reference.parameters()])
    ours(tinyreg.randn(4, 3)).sum().backward()
    assert all(parameter.grad is not None for parameter in ours.parameters())


def test_what_cannot_be_rebuilt_is_named():
    (hooked := nn.ReLU()).register_forward_hook(print)
    optimizer = torch.optim.SGD(nn.Linear(1, 1).parameters())
    for value, name in [(hooked, "hooks"), (nn.LazyLinear(2), "LazyLinear"), (optimizer, "SGD")]:
        with pytest.raises(RuntimeError, match=rf"{name}.*state_dict"):
            whole(theirs(value))


def test_a_users_setstate_is_never_skipped(monkeypatch):
    content = theirs(define(torch, monkeypatch)())
    define(tinyreg, monkeypatch).__setstate__ = lambda self, state: None
    with pytest.raises(RuntimeError, match="Net with its own __setstate__"):
        whole(content)


def test_data_sets_of_tensors():
    rows = torch.utils.data.TensorDataset(torch.arange(5.0), torch.arange(5) % 2)
    loaded = whole(theirs(torch.utils.data.Subset(rows, [3, 0]) + rows))
    for data, wanted in [(loaded, [3, 0, 0, 1, 2, 3, 4]), (loaded.datasets[0], [3, 0])]:
        [(inputs, labels)] = tinyreg.utils.data.DataLoader(data, 9)
        assert inputs.tolist() == wanted and labels.tolist() == [x % 2 for x in wanted]
