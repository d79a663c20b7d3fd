"""Habits of published PyTorch scripts. Each runs on both frameworks, which must agree."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.utils.prune
from scipy import stats
from scipy.special import logit

import tinyreg
from tinyreg import nn

pytestmark = pytest.mark.filterwarnings("ignore:This overload", "ignore:.*is deprecated")


def like_pytorch(situation):
    def test():
        for ours, theirs in zip(situation(tinyreg), situation(torch), strict=True):
            if isinstance(theirs, torch.Tensor):
                tinyreg.testing.assert_close(ours, theirs.detach().numpy(), rtol=1e-4, atol=1e-5)
            else:
                assert ours == theirs

    return test


def wave(T, *shape):
    return T.tensor(np.sin(np.arange(1.0, np.prod(shape) + 1) ** 2), dtype=T.float32).view(shape)


def fixed(T, model):
    for parameter in model.parameters():
        parameter.data.copy_(wave(T, *parameter.shape))
    return model


def trained(T, model, optimizer=None):
    optimizer = optimizer or T.optim.SGD(model.parameters(), 0.1)
    for _ in range(4):
        optimizer.zero_grad()
        model(wave(T, 5, 4)).tanh().square().mean().backward()
        optimizer.step()
    return [*model.state_dict(), *(value.clone() for value in model.state_dict().values())]


@like_pytorch
def test_a_scale_may_come_before_the_operands(T):
    a, b = wave(T, 3), wave(T, 3) + 2
    yield from (a.add(2, b), a.sub(2, b), a.addcmul(2, b, b))
    yield from (T.add(a, 2, b), T.eye(3).addmm_(3, -2, a[:, None], b[None]))
    yield a.add_(-0.1, b).sub_(3, b).addcmul_(0.5, b, b).addcdiv_(-2, b, b * b)


@like_pytorch
def test_channels_last_changes_no_value(T):
    layer = fixed(T, T.nn.Conv2d(2, 2, 2)).to(memory_format=T.channels_last)
    yield layer(wave(T, 1, 2, 3, 3).contiguous(memory_format=T.channels_last))


@like_pytorch
def test_scattered_extremes_share_the_gradient_among_ties(T):
    for how, own in ("amax", True), ("amax", False), ("amin", False):
        x = T.tensor([2.0, -np.inf, 7, 0], requires_grad=True)
        sent = T.tensor([2.0, 2, 1, 5, 0], requires_grad=True)
        result = x.scatter_reduce(0, T.tensor([0, 0, 0, 1, 3]), sent, how, include_self=own)
        yield from (result, *T.autograd.grad(result.sum(), [x, sent]))
    yield T.tensor([0, 0]).scatter_reduce(0, T.tensor([1, 1]), T.tensor([3, 4]), "amax")


@like_pytorch
def test_a_submodule_may_save_and_load_itself(T):
    class Renamed(T.nn.Linear):
        def state_dict(self, *args, **kwargs):
            state = super().state_dict(*args, **kwargs)
            del state[kwargs["prefix"] + "bias"]
            return state

        def _save_to_state_dict(self, state, prefix, keep_vars):
            super()._save_to_state_dict(state, prefix, keep_vars)
            state[prefix + "twice"] = 2 * state.pop(prefix + "weight")

        def _load_from_state_dict(self, state, prefix, *rest):
            state[prefix + "weight"] = state.pop(prefix + "twice") / 2
            super()._load_from_state_dict(state, prefix, *rest)
            self.total = self.weight.sum()

    first, second = (T.nn.Sequential(T.nn.Linear(2, 2), Renamed(2, 2)) for _ in range(2))
    state = fixed(T, first).state_dict()
    state["1.odd"] = state["2.odd"] = wave(T, 1)
    missing, unexpected = second.load_state_dict(state, strict=False)
    return list(state), missing, sorted(unexpected), second[0].weight, second[1].total


@like_pytorch
def test_a_state_may_lack_its_count_of_batches(T):
    norm = T.nn.BatchNorm1d(2)
    norm.load_state_dict({k: v + 1 for k, v in norm.state_dict().items() if v.ndim})
    return norm.state_dict().values()


@like_pytorch
def test_pruning_in_rounds(T):
    prune = T.nn.utils.prune
    model = T.nn.Sequential(fixed(T, T.nn.Linear(4, 5)), T.nn.Linear(5, 3, bias=False))
    model[1].weight.data = wave(T, 3, 5) * 0.9
    optimizer = T.optim.SGD(model.parameters(), 0.1)
    yield prune.is_pruned(model)
    prune.l1_unstructured(model[0], "weight", 0.3)
    prune.identity(model[0], "bias")
    for amount in (1, 0.5):
        prune.ln_structured(model[1], "weight", amount, 2, -1)
    prune.global_unstructured([(m, "weight") for m in model], prune.L1Unstructured, amount=0.2)
    yield from (prune.is_pruned(model), *trained(T, model, optimizer))
    prune.remove(model[0], "weight")
    yield from trained(T, model, optimizer)
    yield prune.random_unstructured(T.nn.Linear(4, 5), "weight", 0.25).weight_mask.sum()
    yield prune.random_structured(T.nn.Linear(4, 5), "weight", 2, 0).weight_mask.sum()


@pytest.mark.parametrize("amount", [-1, 5, 1.5])
def test_pruning_too_much_changes_nothing(amount):
    layer = nn.Linear(2, 2)
    with pytest.raises(ValueError, match="amount"):
        nn.utils.prune.l1_unstructured(layer, "weight", amount)
    assert list(layer.state_dict()) == ["weight", "bias"]


@like_pytorch
def test_parametrizations_stack_and_come_off(T):
    parametrize, layer = T.nn.utils.parametrize, fixed(T, T.nn.Linear(4, 3))
    for step in T.nn.Tanh(), fixed(T, T.nn.Linear(4, 4)):
        parametrize.register_parametrization(layer, "weight", step)
    yield from (type(layer).__name__, *trained(T, layer), copy.deepcopy(layer).weight)
    parametrize.remove_parametrizations(layer, "weight")
    yield from (type(layer).__name__, *trained(T, layer))


@like_pytorch
def test_norms_as_parametrizations(T):
    norms = T.nn.utils.parametrizations
    layer = norms.weight_norm(fixed(T, T.nn.Linear(4, 3)))
    yield from trained(T, layer)
    yield T.nn.utils.parametrize.remove_parametrizations(layer, "weight").weight
    layer = norms.spectral_norm(fixed(T, T.nn.Linear(4, 3)))
    layer.parametrizations.weight[0]._v.fill_(0.5)
    yield from trained(T, layer)
    yield norms.weight_norm(fixed(T, T.nn.GRU(4, 2)), "weight_hh_l0")(wave(T, 3, 4))[0]


def test_a_computed_weight_keeps_its_shape_and_cannot_be_assigned():
    with pytest.raises(ValueError, match="keep the shape"):
        nn.utils.parametrize.register_parametrization(nn.Linear(2, 2), "weight", nn.Flatten(0))
    with pytest.raises(RuntimeError, match="is computed"):
        nn.utils.parametrizations.weight_norm(nn.Linear(2, 2)).weight = tinyreg.eye(2)


@like_pytorch
def test_averaged_sgd(T):
    layer = fixed(T, T.nn.Linear(4, 3))
    optimizer = T.optim.ASGD(layer.parameters(), 0.5, 0.1, t0=0, weight_decay=0.1, maximize=True)
    return *trained(T, layer, optimizer), *optimizer.state[layer.weight].values()


@like_pytorch
def test_sparse_adam_leaves_unused_rows_alone(T):
    table = fixed(T, T.nn.Embedding(5, 2, sparse=True))
    optimizer = T.optim.SparseAdam(table.parameters(), 0.1)
    for rows in [0, 1, 1], [2], [0, 3]:
        optimizer.zero_grad()
        table(T.tensor(rows)).square().sum().backward()
        optimizer.step()
    yield table.weight


@like_pytorch
def test_a_functional_call_follows_ties_and_leaves_the_module_alone(T):
    model = fixed(T, T.nn.Sequential(T.nn.Linear(4, 4), T.nn.Tanh(), T.nn.Linear(4, 4)))
    model[2].weight = model[0].weight
    output = T.func.functional_call(model, {"0.weight": model[0].weight * 2}, wave(T, 2, 4))
    yield from T.autograd.grad(output.sum(), list(model.parameters()))
    yield from trained(T, model)


@like_pytorch
def test_gradients_per_example(T):
    model = fixed(T, T.nn.Linear(4, 2))
    weights = {name: p.detach() for name, p in model.named_parameters()}

    def loss(weights, x):
        return T.func.functional_call(model, weights, (x,)).square().sum()

    slopes = T.vmap(T.func.grad(loss), (None, 1))(weights, wave(T, 4, 3))
    yield from (*slopes.values(), slopes["bias"].requires_grad)
    yield T.func.grad(T.func.grad(T.sin))(T.tensor(1.0))
    slope, _ = T.func.grad(lambda x: (model(x).sum(), x), has_aux=True)(wave(T, 4))
    yield from T.autograd.grad(slope.square().sum(), model.weight)


@like_pytorch
def test_products_with_a_hessian(T):
    functional, x = T.autograd.functional, wave(T, 3)
    yield from functional.hvp(T.prod, x, x + 1)
    yield functional.hessian(T.prod, x, vectorize=True)


@like_pytorch
def test_other_spellings_of_tensor_functions(T):
    averages, latest = [wave(T, 2), wave(T, 3)], [T.ones(2), T.ones(3)]
    T._foreach_lerp_(averages, latest, 0.1)
    T._foreach_add_(averages, latest, alpha=2)
    yield from (*averages, T.special.expit(averages[0]), T.special.gammaln(averages[1]))
    x = wave(T, 1, 1, 2, 2)
    yield from (T.conv2d(x, x), T.relu_(x.clone()), T.dropout(x, 0.5, False), x.resize(4))
    yield T.nn.functional.upsample(x, scale_factor=2)


def test_the_default_dtype_by_its_old_name():
    tinyreg.set_default_tensor_type("torch.DoubleTensor")
    assert tinyreg.ones(1).dtype is tinyreg.float64
    tinyreg.set_default_tensor_type(tinyreg.FloatTensor)
    assert tinyreg.ones(1).dtype is tinyreg.float32


@pytest.mark.parametrize(
    "alter",
    [
        lambda layer: nn.utils.prune.l1_unstructured(layer, "weight", 0.5),
        nn.utils.parametrizations.weight_norm,
        nn.utils.parametrizations.spectral_norm,
    ],
)
@pytest.mark.parametrize("kind", [tinyreg.optim.SGD, tinyreg.optim.ASGD, tinyreg.optim.SparseAdam])
def test_fit_trains_computed_weights_as_a_plain_loop_does(alter, kind):
    def start():
        tinyreg.manual_seed(0)
        model = alter(nn.Linear(4, 2))
        return model, kind(model.parameters(), 0.05)

    x, y, loss = wave(tinyreg, 8, 4), wave(tinyreg, 8, 2), nn.MSELoss()
    (fitted, optimizer), (looped, twin) = start(), start()
    tinyreg.fit(fitted, (x, y), loss=loss, optimizer=optimizer, epochs=20, batch_size=8)
    for _ in range(20):
        twin.zero_grad()
        loss(looped(x), y).backward()
        twin.step()
    tinyreg.testing.assert_close(fitted.state_dict(), looped.state_dict())


def test_draws_of_the_rarer_distributions():
    tinyreg.manual_seed(0)
    D, pair = tinyreg.distributions, tinyreg.tensor([1.0, 3.0])
    mixed = D.MixtureSameFamily(D.Categorical(pair), D.Normal(pair, 0.5))
    for ours, cdf in [
        (D.Gumbel(1.0, 2.0), stats.gumbel_r(1, 2).cdf),
        (D.StudentT(3.0, 1.0, 2.0), stats.t(3, 1, 2).cdf),
        (D.RelaxedBernoulli(2.0, logits=1.0), lambda x: stats.logistic(0.5, 0.5).cdf(logit(x))),
        (mixed, lambda x: (stats.norm(1, 0.5).cdf(x) + 3 * stats.norm(3, 0.5).cdf(x)) / 4),
    ]:
        assert stats.kstest(ours.sample((4000,)).numpy(), cdf).pvalue > 1e-3
    assert D.Binomial(4, 0.25).sample((4000,)).var().item() == pytest.approx(0.75, rel=0.1)
    counts = D.Poisson(pair).sample((4000,))
    np.testing.assert_allclose([counts.mean(0), counts.var(0)], [pair, pair], rtol=0.1)
