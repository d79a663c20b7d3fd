"""`Module`, its containers and its state. Most situations run on PyTorch too, and must agree."""

import copy
import cProfile
import pickle
from collections import OrderedDict

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal, assert_equal

import tinyreg
from tinyreg import nn, optim


def like_pytorch(situation):
    def test():
        assert_equal(situation(tinyreg), situation(torch))

    return test


def names(pairs):
    return [name for name, _ in pairs]


def values(module):
    return {name: tensor.numpy().copy() for name, tensor in module.state_dict().items()}


def tangle(T):
    """Shared layers, tied weights, and members that are set late or left empty."""
    model, shared = T.nn.Module(), T.nn.Linear(2, 2)
    model.late = None
    model.first = T.nn.Sequential(shared, T.nn.Tanh(), shared)
    model.scale = T.nn.Parameter(T.ones(2))
    model.register_buffer("count", T.tensor(3))
    model.register_buffer("scratch", T.ones(2), persistent=False)
    model.register_buffer("absent", None)
    model.offset = T.nn.Buffer(T.zeros(2))
    model.late = T.nn.Linear(2, 2, bias=False)
    model.late.weight = shared.weight
    model.again = model.first
    return model


def step(model, optimizer=None):
    model(tinyreg.ones(1, 2)).sum().backward()
    (optimizer or optim.SGD(model.parameters(), lr=0.1)).step()


@like_pytorch
def test_members_are_listed_in_order_and_once(T):
    model = tangle(T)
    walks = [model.named_parameters, model.named_buffers, model.named_modules]
    visited = []
    model.apply(lambda module: visited.append(type(module).__name__))
    listed = [names(walk(remove_duplicate=once)) for walk in walks for once in (True, False)]
    return listed, names(model.named_children()), list(model.state_dict()), visited


@like_pytorch
def test_private_tables_are_live(T):
    model = tangle(T)
    model._modules["late"] = T.nn.ReLU()
    model._buffers["extra"] = T.ones(1)
    model._parameters["scale"] = model.scale * 2
    del model._modules["again"], model.count
    tables = [list(table) for table in (model._modules, model._parameters, model._buffers)]
    return tables, repr(model.late), model.scale.tolist(), list(model.state_dict())


@like_pytorch
def test_members_by_dotted_name(T):
    model = tangle(T)
    model.set_submodule("first.1", T.nn.GRU(1, 1, 2), strict=True)
    shapes = [[tuple(p.shape) for p in group] for group in model.first[1].all_weights]
    report = model.load_state_dict({"first.0": 0, "first.7.weight": 0}, strict=False)
    found = model.get_buffer("count").item(), len(list(model.buffers()))
    return shapes, found, sorted(report.unexpected_keys), repr(T.nn.MultiheadAttention(2, 2))[:22]


@like_pytorch
def test_printing(T):
    class Block(T.nn.Module):
        def __init__(self, width):
            super().__init__()
            self.width = width
            self.layers = T.nn.ModuleList([T.nn.GELU(), *[T.nn.Linear(2, 3, False)] * 2])

    class Labelled(T.nn.Module):
        def extra_repr(self):
            return "mine"

    kinds = "ReLU LeakyReLU ELU Softplus PReLU Dropout Dropout2d Flatten Identity MSELoss Softmax"
    layers = [getattr(T.nn, kind)() for kind in kinds.split()]
    others = [
        T.nn.ReLU(True),
        T.nn.LazyLinear(2),
        T.nn.Bilinear(1, 2, 3),
        T.nn.Unflatten(1, (2, 2)),
    ]
    return repr(T.nn.Sequential(Block(4), Labelled(), *layers, *others))


@like_pytorch
def test_conversion_keeps_parameters_and_spares_integers(T):
    model = tangle(T)
    scale, scratch = model.scale, model.scratch
    scale.sum().backward()
    model.to("cpu").to(T.float64)
    kinds = [t.dtype for t in (scale, scale.grad, scratch, model.scratch, model.count)]
    return model.scale is scale, list(map(str, kinds)), str(model.float().scale.dtype)


@like_pytorch
def test_freezing_and_zeroing(T):
    model = tangle(T)
    model.scale.sum().backward()
    model.zero_grad(set_to_none=False)
    zeroed = model.scale.grad.tolist()
    model.first.requires_grad_(False).eval()
    model.zero_grad()
    modes = [module.training for module in model.modules()]
    return zeroed, model.scale.grad, [p.requires_grad for p in model.parameters()], modes


@like_pytorch
def test_sequences_of_modules(T):
    model = T.nn.Sequential(OrderedDict(a=T.nn.ReLU(), b=T.nn.Tanh(), c=T.nn.Sigmoid()))
    part = model[1:]
    model[-1] = T.nn.SiLU()
    plain = T.nn.Sequential(*model).append(T.nn.ELU()).insert(1, T.nn.GELU())
    del plain[0]
    items = T.nn.ModuleList(plain)
    items += [T.nn.Mish(), None, None]
    items[-2] = T.nn.SELU()
    assert items[6] is None
    popped = items.pop(1)
    return [repr(x) for x in (model, part, plain, plain + plain, items[::2], popped)], len(items)


@like_pytorch
def test_a_container_keeps_count_through_every_kind_of_edit(T):
    model, seen = T.nn.Sequential(T.nn.ReLU()), []
    edits = [
        lambda: model.add_module("named", T.nn.Tanh()),
        lambda: setattr(model, "note", None),
        lambda: setattr(model, "note", T.nn.ELU()),
        lambda: model._modules.update(last=T.nn.GELU()),
        lambda: model._modules.update(last=T.nn.SiLU()),
        lambda: delattr(model, "named"),
        lambda: model._modules.pop("last"),
        lambda: copy.deepcopy(model).append(T.nn.Mish()),
        lambda: model.append(T.nn.SELU()),
        lambda: setattr(model, "note", None),
        lambda: (delattr(model, "note"), model.add_module("other", T.nn.Mish())),
    ]
    for edit in edits:
        edit()
        seen.append((len(model), repr(model[-1]), list(map(repr, model))))
    return seen


@like_pytorch
def test_a_container_takes_over_the_attributes_of_another(T):
    model = T.nn.Sequential()
    vars(model).update(vars(T.nn.Sequential(T.nn.ReLU(), T.nn.Tanh())))
    return len(model), repr(model[-1])


@like_pytorch
def test_none_holds_a_place_in_any_container(T):
    layers = T.nn.ModuleDict({"a": None, "b": T.nn.Linear(1, 1), "c": T.nn.Linear(1, 1)})
    layers.b = None
    weights = T.nn.ParameterDict({"v": None, "w": T.nn.Parameter(T.ones(1))})
    model = T.nn.Sequential(layers, None, weights, T.nn.ParameterList([None, T.ones(1)]))
    model = pickle.loads(pickle.dumps(model))
    model.load_state_dict(copy.deepcopy(model.state_dict()))
    with pytest.raises(TypeError, match="None"):
        model[1:](T.ones(1))
    with pytest.raises(AttributeError):
        model.get_submodule("0.a")
    sizes = [len(part) for part in (model, model[0], model[2], model[3])]
    walked = names(model.named_modules()), len(list(model.modules())), list(model.state_dict())
    return sizes, walked, repr(model[:2]), list(model[2]), model[2]["v"], repr(weights)[:14]


def test_a_pickle_need_not_list_the_gaps_of_a_list():
    layers = nn.ModuleList([None, nn.ReLU()])
    del vars(layers)["_module_names"]
    assert list(map(repr, pickle.loads(pickle.dumps(layers)))) == ["None", "ReLU()"]


def test_weights_for_a_missing_layer_are_unexpected():
    with pytest.raises(RuntimeError, match=r"Unexpected .*0\.weight"):
        nn.ModuleList([None]).load_state_dict(nn.ModuleList([nn.Linear(1, 1)]).state_dict())


@pytest.mark.parametrize(
    "use",
    [
        lambda layers: [layers.append(nn.ReLU()) for _ in layers],
        lambda layers: [(layers[-1], layers[len(layers) // 2]) for _ in layers],
        lambda layers: layers.load_state_dict(layers.state_dict().copy()),
        copy.deepcopy,
    ],
)
def test_work_grows_linearly_with_depth(use):
    def calls(depth):
        layers = nn.Sequential(*(nn.Linear(1, 1) for _ in range(depth)))
        with cProfile.Profile() as profile:
            use(layers)
        return sum(entry.callcount for entry in profile.getstats())

    assert calls(200) < 11 * calls(20)


@like_pytorch
def test_dictionaries_and_lists_of_parameters(T):
    model = T.nn.ModuleDict({"b": T.nn.Linear(1, 1), "a": T.nn.ReLU()})
    model["list"] = T.nn.ParameterList([T.ones(2), T.nn.Parameter(T.ones(1))])
    model.update({"dict": T.nn.ParameterDict({key: T.nn.Parameter(T.ones(3)) for key in "wv"})})
    model["list"].append(T.ones(4))
    model.pop("a")
    sizes = [len(p) for p in model["list"]]
    return list(model.keys()), "a" in model, "training" in model, list(model.state_dict()), sizes


@like_pytorch
def test_forward_hooks(T):
    class Scale(T.nn.Module):
        def forward(self, x, by=1):
            return x * by

    layer, seen = Scale(), []
    layer.register_forward_pre_hook(lambda m, args: args[0] + 1)
    layer.register_forward_pre_hook(lambda m, a, k: (a, {"by": k["by"] * 2}), with_kwargs=True)
    handle = layer.register_forward_hook(lambda m, args, out: out - 5)
    layer.register_forward_hook(lambda m, a, k, out: out * k["by"], prepend=True, with_kwargs=True)
    layer.register_forward_hook(lambda m, args, out: seen.append(out), always_call=True)
    layer(1, by=3)
    handle.remove()
    layer(1, by=3)
    with pytest.raises(TypeError):
        layer(1.0, by="no")
    return seen, len(Scale()._forward_hooks)


@like_pytorch
def test_backward_hooks(T):
    class Product(T.nn.Module):
        def forward(self, a, b, number):
            return a * b, a * number

    def look(module, grad_input, grad_output):
        seen.append([None if g is None else g.tolist() for g in grad_input + grad_output])
        return tuple(None if g is None else g * 10 for g in grad_input)

    layer, seen, a = Product(), [], T.tensor([2.0], requires_grad=True)
    layer.register_full_backward_pre_hook(lambda m, grads: (grads[0] * 2, grads[1]))
    layer.register_full_backward_hook(look)
    sum(layer(a, T.tensor([3.0]), 4)).backward()
    return seen, a.grad.tolist()


def test_a_backward_hook_runs_when_no_input_needs_a_gradient():
    layer, seen = nn.Linear(2, 1), []
    layer.register_full_backward_hook(lambda m, into, out: seen.append((into, out[0].tolist())))
    step(layer)
    assert seen == [((None,), [[1.0]])]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_copies_are_independent_and_keep_their_ties(clone):
    model = tangle(tinyreg)
    model.scale.requires_grad_(False)
    twin, before = clone(model), values(model)
    assert_equal(values(twin), before)
    assert twin.late.weight is twin.first[0].weight and twin.again is twin.first
    assert type(twin.scale) is nn.Parameter and not twin.scale.requires_grad
    step(twin.first)
    assert_equal(values(model), before)
    assert not np.array_equal(values(twin)["late.weight"], before["late.weight"])


@pytest.mark.parametrize("T", [tinyreg, torch])
@pytest.mark.parametrize(
    ("error", "mistake"),
    [
        (TypeError, lambda T, m: setattr(m, "scale", T.ones(2))),
        (TypeError, lambda T, m: setattr(m, "scale", T.nn.ReLU())),
        (TypeError, lambda T, m: setattr(m, "late", abs)),
        (TypeError, lambda T, m: setattr(m, "count", 3)),
        (TypeError, lambda T, m: m.register_parameter("p", T.ones(1))),
        (TypeError, lambda T, m: T.nn.Sequential([T.nn.ReLU()])),
        (TypeError, lambda T, m: T.nn.ModuleList([T.nn.ReLU])),
        (TypeError, lambda T, m: m.to(T.int64)),
        (KeyError, lambda T, m: m.add_module("a.b", T.nn.ReLU())),
        (KeyError, lambda T, m: m.register_buffer("scale", T.ones(1))),
        (KeyError, lambda T, m: T.nn.ModuleDict({"train": T.nn.ReLU()})),
        (AttributeError, lambda T, m: m.get_submodule("first.7")),
        (AttributeError, lambda T, m: m.get_parameter("count")),
        (IndexError, lambda T, m: m.first[3]),
        (ValueError, lambda T, m: m.train("yes")),
        (ValueError, lambda T, m: T.nn.init.zeros_(T.nn.LazyLinear(2).weight)),
        (NotImplementedError, lambda T, m: m(1)),
    ],
)
def test_mistakes_raise(T, error, mistake):
    with pytest.raises(error):
        mistake(T, tangle(T))


class TestState:
    def test_a_copy_is_a_snapshot(self):
        model = nn.Linear(2, 2)
        before, snapshots = (
            values(model),
            [model.state_dict().copy(), copy.copy(model.state_dict())],
        )
        for snapshot in [*snapshots, copy.deepcopy(model.state_dict())]:
            step(model)
            model.load_state_dict(snapshot)
            assert_equal(values(model), before)

    @pytest.mark.parametrize("keep", [dict, lambda s: {k: v.detach().cpu() for k, v in s.items()}])
    def test_a_state_that_followed_training_is_refused(self, keep):
        model = nn.Linear(2, 2)
        live = keep(model.state_dict())
        model.load_state_dict(live)
        step(model)
        with pytest.raises(RuntimeError, match=r"state_dict\(\).copy\(\)"):
            model.load_state_dict(live)
        other = nn.Linear(2, 2)
        other.load_state_dict(live)
        assert_equal(values(other), values(model))

    def test_edits_through_a_state_can_be_loaded_and_are_seen_by_the_graph(self):
        model = tangle(tinyreg)
        state, loss = model.state_dict(), (model.scale * model.scale).sum()
        state["late.weight"].zero_()
        state["scale"] *= 3
        model.load_state_dict(state)
        assert model.scale.tolist() == [3, 3]
        with pytest.raises(RuntimeError, match="inplace"):
            loss.backward()

    @pytest.mark.parametrize(
        ("message", "damage"),
        [
            ("size mismatch for 1.bias", lambda s: s.update({"1.bias": tinyreg.ones(1)})),
            ("1.bias must be a Tensor", lambda s: s.update({"1.bias": np.ones(2)})),
            ("Missing.*1.bias", lambda s: s.pop("1.bias")),
            ("Unexpected.*extra", lambda s: s.update(extra=tinyreg.ones(1))),
        ],
    )
    def test_a_failed_load_changes_nothing(self, message, damage):
        model, other = (nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)) for _ in range(2))
        before, state = values(model), other.state_dict()
        damage(state)
        with pytest.raises(RuntimeError, match=message):
            model.load_state_dict(state)
        assert_equal(values(model), before)

    def test_a_lenient_load_reports_what_it_skipped(self):
        model, state = nn.Linear(1, 1), {"weight": tinyreg.ones(1, 1).double(), "x": 0}
        assert model.load_state_dict(state, strict=False) == (["bias"], ["x"])
        assert model.weight.item() == 1 and model.weight.dtype is tinyreg.float32
        model.load_state_dict(state, strict=False, assign=True)
        assert model.weight.dtype is tinyreg.float64 and model.weight.requires_grad

    def test_extra_state_makes_the_round_trip(self):
        class Counting(nn.Module):
            def get_extra_state(self):
                return 7

            def set_extra_state(self, state):
                self.loaded = state

        model = nn.Sequential(Counting())
        model.load_state_dict(model.state_dict())
        assert model[0].loaded == 7


class TestLazy:
    def test_an_optimizer_made_earlier_trains_the_layer(self):
        layer = nn.LazyLinear(3).double()
        optimizer = optim.SGD(layer.parameters(), lr=0.1)
        output = layer(tinyreg.ones(1, 2).double())
        assert (type(layer), layer.in_features) == (nn.Linear, 2)
        assert type(layer.weight) is nn.Parameter and layer.bias.detach().abs().min() > 0
        before = values(layer)
        output.sum().backward()
        optimizer.step()
        assert_array_equal(values(layer)["weight"], before["weight"] - 0.1)

    def test_loaded_weights_survive_the_first_call(self):
        source, layer = nn.Linear(2, 3), copy.deepcopy(nn.LazyLinear(3))
        layer.load_state_dict(source.state_dict())
        layer(tinyreg.ones(1, 2))
        assert_equal(values(layer), values(source))


def test_a_sequential_runs_the_hooks_and_the_current_forward_of_its_layers(monkeypatch):
    model, x, seen = nn.Sequential(nn.Linear(2, 40), nn.ReLU()), tinyreg.ones(1, 2), []
    with model[0].register_forward_hook(lambda layer, args, output: seen.append(output)):
        assert model(x).min() == 0 > seen[0].min()
    model = nn.Sequential(nn.Linear(2, 40), nn.ReLU())
    monkeypatch.setattr(nn.ReLU, "forward", lambda self, x: x)
    assert model(x).min() < 0
