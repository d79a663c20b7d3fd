"""Recordings keep no model alive, and their memory is bounded."""

import gc
import tracemalloc
import weakref

import pytest

import tinyreg
from tinyreg import nn, optim
from tinyreg.replay import replayer, replayers

WIDTH = 64
ACTIVATION = 500 * WIDTH * 4  # bytes


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, 1)

    def forward(self, x):
        h = self.first(x).tanh()
        return self.last(h).mean(), h.sin().mean()


def train(net, optimizer, rows, steps=40, outputs=2):
    """Each step's loss, which takes in that many of the outputs."""
    losses = []
    for _ in range(steps):
        optimizer.zero_grad()
        results = net(tinyreg.randn(rows, WIDTH))
        losses.append(sum(results[:outputs]))
        losses[-1].backward()
        optimizer.step()
    return losses


def trained(rows=4, outputs=2):
    optimizer = optim.Adam((net := Net()).parameters())
    losses = train(net, optimizer, rows, outputs=outputs)
    assert replayers[id(net)].replays and replayers[id(optimizer)].replays
    return net, optimizer, losses


@pytest.fixture(autouse=True)
def _no_collections():
    gc.disable()
    yield
    gc.enable()
    tracemalloc.stop()


@pytest.mark.parametrize("keeps_losses", [False, True])
def test_a_deleted_model_and_its_optimizer_are_freed_at_once(keeps_losses):
    net, optimizer, losses = trained()
    weight = net.first.weight
    parts = net, net.first, weight, weight.grad, optimizer, optimizer.state[weight]["exp_avg"]
    references = list(map(weakref.ref, parts))
    del net, optimizer, weight, parts
    if not keeps_losses:
        del losses
    assert [reference() for reference in references] == [None] * 6


def test_a_recording_keeps_no_batch():
    net, references = Net(), []
    for _ in range(40):
        x = tinyreg.randn(4, WIDTH)
        references.append(weakref.ref(x._array))
        sum(net(x)).backward()
    del x
    assert replayers[id(net)].replays and all(reference() is None for reference in references)


def test_a_model_whose_world_refers_back_to_it_is_collected():
    optimizer = optim.SGD((net := Net()).parameters(), lr=0.01)
    net.first.register_forward_hook(lambda layer, args, out, net=net: out * net.training)
    losses = train(net, optimizer, 4)
    assert replayers[id(net)].replays
    reference = weakref.ref(net)
    del net, optimizer
    gc.collect()
    assert reference() is None and losses


@pytest.mark.parametrize("outputs", [1, 2])
def test_kept_losses_keep_no_saved_values(outputs):
    net, optimizer, _ = trained(500, outputs)
    tracemalloc.start()
    losses = train(net, optimizer, 500, outputs=outputs)
    assert tracemalloc.get_traced_memory()[0] < 2 * ACTIVATION < len(losses) * ACTIVATION / 10


def test_memory_is_bounded_whatever_shapes_come(monkeypatch):
    monkeypatch.setattr(replayer, "COST", 1e-3)  # so that every shape gets a recording
    net, optimizer, _ = trained()
    tracemalloc.start()
    sizes = []
    for first in (10, 10 + 2 * replayer.MOST_KINDS):
        for rows in range(first, first + 2 * replayer.MOST_KINDS):
            before = replayers[id(net)].replays
            train(net, optimizer, rows, steps=2 * replayer.MISSES + 1)
            assert replayers[id(net)].replays > before
        sizes.append(tracemalloc.get_traced_memory()[0])
    assert sizes[1] < 1.25 * sizes[0]
