"""Less common calls that research code makes, compared with PyTorch."""

import importlib
import inspect
import itertools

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


def batches_read_at_once(T):
    class Loader(T.utils.data.DataLoader):
        _auto_collation = False
        _index_sampler = property(lambda self: self.batch_sampler)

    data = T.utils.data.TensorDataset(T.arange(5), -T.arange(5))
    loader = Loader(data, 2, collate_fn=lambda batch: batch)
    return len(loader), [[column.tolist() for column in batch] for batch in loader]


def trees(T):
    pytree, tree = T.utils._pytree, (1, {"b": [2, None], "a": ()}, "text")
    leaves, structure = pytree.tree_flatten(tree)
    with pytest.raises(ValueError, match="leaves"):
        pytree.tree_unflatten([*leaves, 3], structure)
    rebuilt = pytree.tree_unflatten(reversed(leaves), structure)
    return leaves, rebuilt, pytree.tree_map("{}{}".format, tree, rebuilt)


def legacy_reductions(T):
    name = importlib.import_module(f"{T.__name__}.nn._reduction").legacy_get_string
    flags = (None, True, False)
    return [name(average, reduce, emit_warning=False) for average in flags for reduce in flags]


@pytest.mark.parametrize(
    "idiom",
    [
        *(device_questions, buffers, python_functions, importance_scores),
        *(batches_read_at_once, legacy_reductions, trees),
    ],
)
def test_matches_pytorch(idiom):
    assert idiom(tinyreg) == idiom(torch)


def lists_of_tensors(T):
    xs, ys = [T.tensor([1.0, 4.0]), T.tensor([9.0])], [T.tensor([2.0, -3.0]), T.tensor([0.5])]
    T._foreach_addcmul_(xs, ys, ys, value=0.5)
    roots = T._foreach_sqrt(xs)
    T._foreach_addcdiv_(xs, roots, ys, value=0.1)
    T._foreach_sqrt_(xs)
    results = T._foreach_div(T._foreach_add(xs, ys, alpha=2), [2.0, 4.0])
    results += T._foreach_sub(T._foreach_mul(xs, 3.0), ys)
    T._foreach_sign_(ys)
    T._foreach_zero_(roots)
    return [*xs, *ys, *roots, *results]


def triangular_systems(T):
    A = T.tensor([[2.0, 3.0], [-1.0, 4.0]], requires_grad=True)
    b, results = T.arange(12.0).view(2, 2, 3), []
    for flags in itertools.product((True, False), repeat=3):
        x, copy = T.triangular_solve(b, A, *flags)
        results += [x, copy, *T.autograd.grad(x.square().sum(), A)]
    return results


def vector_jacobian_products(T):
    def function(x, rest):
        return {"a": x.sin() * rest["scale"], "b": x.square().sum()}, x + 1

    results = []
    for tracked in (False, True):
        x = T.tensor([0.5, 2.0], requires_grad=tracked)
        output, multiply, aux = T.func.vjp(function, x, {"scale": T.tensor(3.0)}, has_aux=True)
        for seed in (T.tensor([1.0, -2.0]), T.tensor([0.0, 1.0], requires_grad=True)):
            by_x, by_rest = multiply({"a": seed, "b": T.tensor(0.5)})
            results += [by_x, by_rest["scale"], T.tensor(float(by_x.requires_grad))]
            if sources := [source for source in (x, seed) if source.requires_grad]:
                results += T.autograd.grad(by_x.sum(), sources, retain_graph=True)
        results += [output["a"], aux, T.tensor(float(output["a"].requires_grad))]
    with T.no_grad():
        results += T.func.vjp(T.exp, x)[1](T.ones(2))
    return results


@pytest.mark.filterwarnings("ignore:torch.triangular_solve is deprecated")
@pytest.mark.parametrize("idiom", [lists_of_tensors, triangular_systems, vector_jacobian_products])
def test_is_close_to_pytorch(idiom):
    for ours, theirs in zip(idiom(tinyreg), idiom(torch), strict=True):
        torch.testing.assert_close(torch.tensor(ours.tolist()), theirs.detach())


def test_the_code_of_an_optimizer_names_its_settings():
    """torchtuples passes on only the settings that it finds there, and drops the rest silently."""
    classes = [x for x in vars(tinyreg.optim).values() if hasattr(x, "zero_grad")]
    assert len(classes) > 10
    for constructor in (cls.__init__ for cls in classes):
        settings = inspect.signature(constructor).parameters
        assert set(settings) <= set(constructor.__code__.co_varnames), constructor


def test_misuse_raises():
    layer = tinyreg.nn.Linear(3, 2)
    with pytest.raises(RuntimeError, match="no gradient"):
        layer.weight.apply_(abs)
    with pytest.raises(ValueError, match="must have the shape"):
        prune.l1_unstructured(layer, "weight", 1, tinyreg.ones(3, 2))
