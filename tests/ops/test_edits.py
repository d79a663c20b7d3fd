"""Random programs of views and in-place edits give PyTorch's values and gradients."""

import contextlib
import random

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import tinyreg

VIEWS = [
    lambda v: v[1:] if v.ndim else v[None],
    lambda v: v[..., ::2] if v.ndim else v[...],
    lambda v: v[0] if v.ndim and len(v) else v.unsqueeze(0),
    lambda v: v.transpose(0, -1),
    lambda v: v.view(-1) if v.is_contiguous() else v.unsqueeze(-1),
    lambda v: v.diagonal() if v.ndim > 1 else v.squeeze(),
    lambda v: v.expand(1, *v.shape),
]
EDITS = [
    lambda v, w: v.mul_(w),
    lambda v, w: v.add_(w, alpha=2),
    lambda v, w: v.div_(w + 2),
    lambda v, w: v.zero_(),
    lambda v, w: v.copy_(w),
    lambda v, w: v.sin_(),
    lambda v, w: v.clamp_(-0.4, 0.6),
    lambda v, w: v.masked_fill_(v > 0.3, w),
    lambda v, w: v.__setitem__(v < 0, w),
    lambda v, w: v.__setitem__([-1] if v.ndim and len(v) else ..., w),
    lambda v, w: v.__setitem__(..., v.sum() * 0.1),
    lambda v, w: v.addcmul_(v.clone(), w, value=0.5),
    lambda v, w: v.sub_(v.clone().sin() * w, alpha=0.5),
    lambda v, w: v.normal_(1, 0),
    lambda v, w: v.index_fill_(0, v.new_zeros(min(v.numel(), 1)).long(), w) if v.ndim else v,
    lambda v, w: v.scatter_add_(-1, v.new_zeros(v.shape).long(), v.clone() * w),
]
NOT_TWINS = {"bernoulli", "requires_grad", "resize"}


def run_program(T, seed):
    choose = random.Random(seed).choice
    x = T.arange(12, dtype=T.float64).sin().view(3, 4).clone().requires_grad_()
    w = T.tensor(0.7, dtype=T.float64, requires_grad=True)
    views, loss = [choose([x * 1, x.detach().clone()])], x.sum() + w
    for _ in range(8):
        views.append(choose(VIEWS)(choose(views)))
        view = choose(views)
        _ = view.grad_fn  # otherwise PyTorch can take a stale view for a leaf
        choose(EDITS)(view, choose([w, w.detach()]))
        loss = loss + choose(views).clone().square().sum()
    loss = loss + sum(view.cos().sum() for view in views)
    return [*views, *T.autograd.grad(loss, [x, w])]


@pytest.mark.parametrize("seed", range(60))
def test_views_and_edits_follow_pytorch(seed):
    for ours, theirs in zip(run_program(tinyreg, seed), run_program(torch, seed), strict=True):
        assert_allclose(ours.detach().numpy(), theirs.detach().numpy(), 1e-9, 1e-12, strict=True)


def twins():
    """The names of the methods that have an in-place form and take no more than another tensor."""
    for name in dir(tinyreg.Tensor):
        if hasattr(tinyreg.Tensor, f"{name}_") and name[0] != "_" and name not in NOT_TWINS:
            for count in (0, 1):
                with contextlib.suppress(TypeError, RuntimeError, AttributeError, IndexError):
                    x = torch.ones(2, 2, requires_grad=True)
                    getattr(x, name)(*[x] * count).sum().backward()
                    yield name, count
                    break


@pytest.mark.parametrize(("name", "count"), list(twins()))
def test_an_edit_has_the_gradient_of_its_function(name, count):
    def slope(method):
        x = tinyreg.tensor([[0.2, 0.7], [0.4, 0.5]], requires_grad=True)
        result = getattr(x * 1, method)(*[x.flip(0)] * count)
        return tinyreg.autograd.grad(result.square().sum(), x)[0].numpy()

    assert_allclose(slope(f"{name}_"), slope(name), 1e-6)


def test_an_edit_of_one_part_reaches_the_whole_and_its_gradient():
    x = tinyreg.ones(4, requires_grad=True)
    whole = x * 1
    first, second = whole.chunk(2)
    first.mul_(3)
    (whole.sum() + second.sum()).backward()
    assert (whole.tolist(), x.grad.tolist()) == ([3, 3, 1, 1], [3, 3, 2, 2])


@pytest.mark.parametrize("key", [0, [0], slice(1), tinyreg.tensor([True, False])], ids=str)
def test_an_edit_of_a_saved_value_is_refused_in_backward(key):
    data = tinyreg.ones(2)
    loss = (tinyreg.ones(2, requires_grad=True) * data).sum()
    data[key] = 5
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()


def test_read_only_memory_expands_to_an_empty_shape():
    assert tinyreg.from_numpy(np.broadcast_to(1.0, (1,))).expand(0).shape == (0,)


def test_a_bad_index_changes_nothing():
    x = tinyreg.zeros(3)
    with pytest.raises(IndexError, match="index 7 .* size 3"):
        x[[0, 7]] = 1
    with pytest.raises(RuntimeError, match="index 7 .* size 3"):
        x.scatter_(0, tinyreg.tensor([0, 7]), 1.0)
    with pytest.raises(IndexError, match="index -1 .* size 3"):
        x.index_add_(0, tinyreg.tensor([0, -1]), tinyreg.ones(2))
    assert x.tolist() == [0, 0, 0]


def test_a_tensor_that_indexes_itself_is_read_before_it_is_written():
    x = tinyreg.tensor([1, 2, 0])
    x[x] = tinyreg.tensor([70, 80, 90])
    assert x.tolist() == [90, 70, 80]


def test_assignment_reads_overlapping_memory_before_writing_it():
    x = tinyreg.arange(4)
    x[[1, 2, 3]] = x[:3]
    assert x.tolist() == [0, 0, 1, 2]


def test_an_update_reads_overlapping_memory_before_writing_it():
    x = tinyreg.ones(4)
    x[1:].add_(x[:3], alpha=2)
    assert x.tolist() == [1, 3, 3, 3]


def test_a_reshaping_edit_keeps_earlier_views_right():
    x = tinyreg.ones(2, 2, requires_grad=True)
    y = x * 1
    row = y[0]
    y.t_().mul_(tinyreg.tensor([[1.0, 2], [3, 4]]))
    row.sum().backward()
    assert (row.tolist(), x.grad.tolist()) == ([1, 3], [[1, 3], [0, 0]])
