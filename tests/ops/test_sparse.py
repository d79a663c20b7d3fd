import copy
import operator
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import tinyreg
from tinyreg import nn, optim
from tinyreg import regularizers as reg
from tinyreg.autograd import Function, gradcheck, gradgradcheck

pytestmark = pytest.mark.filterwarnings("ignore:.*[Ss]parse:UserWarning")

USES = {
    "sparse.mm": lambda t, a, x: t.sparse.mm(a, x),
    "spmm": lambda t, a, x: t.spmm(a, x),
    "operator": lambda t, a, x: (a * 2) @ x,
    "transposed": lambda t, a, x: a.t().matmul(t.mm(a, x)),
    "dense on the left": lambda t, a, x: x.t() @ a.t(),
    "csr": lambda t, a, x: a.to_sparse_csr() @ x,
    "to_dense": lambda t, a, x: a.to_dense() @ x,
    "to_sparse": lambda t, a, x: a.to_dense().to_sparse() @ x,
    "values": lambda t, a, x: a.coalesce().values() * x.sum(),
    "sums": lambda t, a, x: (t.ones(a.shape, dtype=x.dtype) + (a + a)) @ x,
    "differences": lambda t, a, x: (t.ones(a.shape, dtype=x.dtype) - (-a - a * 2)) @ x,
    "listed dimensions": lambda t, a, x: t.sparse.sum(a, [0]).to_dense() @ x * t.sparse.sum(a),
    "degrees": lambda t, a, x: t.sparse.sum(a, 0).to_dense() @ x,
    "linear": lambda t, a, x: t.nn.functional.linear(a, x.t()),
}


@pytest.mark.parametrize("name", USES)
@given(st.tuples(*[st.integers(1, 4)] * 3), st.integers(0, 8), st.integers(0, 1000))
def test_values_and_gradients(name, sizes, count, seed):
    rng, (height, depth, width) = np.random.default_rng(seed), sizes
    places = rng.integers([[height], [depth]], size=(2, count))  # unsorted, with repeats
    arrays = rng.uniform(1, 2, count), rng.normal(size=(width, depth)).T

    def use(t, values, x):
        return USES[name](t, t.sparse_coo_tensor(t.tensor(places), values, (height, depth)), x)

    results = []
    for t in (torch, tinyreg):
        inputs = [t.from_numpy(array).requires_grad_() for array in arrays]
        out = use(t, *inputs)
        grads = t.autograd.grad(out.sin().sum(), inputs)
        results.append([part.detach().numpy() for part in (out, *grads)])
    for expected, actual in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-10, strict=True)
    for check in (gradcheck, gradgradcheck):
        assert check(lambda *args: use(tinyreg, *args), inputs)


def links():
    return tinyreg.sparse_coo_tensor([[1, 0, 1], [2, 1, 2]], [1.0, 2.0, 3.0])


def test_layouts_show_the_same_entries():
    merged, rows = links().coalesce(), links().to_sparse_csr()
    assert (merged.indices().tolist(), merged.values().tolist()) == ([[0, 1], [1, 2]], [2, 4])
    assert (links()._nnz(), merged._nnz(), merged.shape) == (3, 2, (2, 3))
    assert (rows.crow_indices().tolist(), rows.col_indices().tolist()) == ([0, 1, 2], [1, 2])
    assert tinyreg.is_tensor(merged) and merged.is_sparse and rows.layout == tinyreg.sparse_csr
    for matrix in (
        tinyreg.sparse_csr_tensor([0, 1, 2], [1, 2], [2.0, 4.0]),
        tinyreg.sparse.FloatTensor(merged._indices(), merged._values(), tinyreg.Size((2, 3))),
        tinyreg.sparse_coo_tensor(merged.indices(), merged.values(), np.array([2, 3])),
        tinyreg.autograd.Variable(links().double()).type_as(merged),
        pickle.loads(pickle.dumps(rows)),
        copy.deepcopy(links()).double().to("cpu").data.type(tinyreg.float16).float(),
    ):
        assert matrix.to_dense().tolist() == [[0, 2, 0], [0, 0, 4]]
        assert (matrix @ tinyreg.ones(3)).tolist() == [2, 4]
    assert (links().to(tinyreg.int64) @ tinyreg.arange(3)).tolist() == [2, 8]


@pytest.mark.parametrize(
    "use, message",
    [
        (lambda a: a.softmax(1), "no softmax"),
        (lambda a: a + 1, r"no \+"),
        (lambda a: operator.iadd(a, tinyreg.ones(2, 3)), "makes them dense"),
        (lambda a: operator.imul(a.long(), 0.5), "changes their dtype"),
        (lambda a: a[0], "no indexing"),
        (lambda a: a == 0, "no comparisons"),
        (lambda a: a @ a.t(), "another sparse"),
        (lambda a: a * tinyreg.ones(3), "one number"),
        (lambda a: tinyreg.ones(2, 3) * a, "to_dense"),
        (tinyreg.relu, "to_dense"),
        (tinyreg.tensor, "to_dense"),
        (np.asarray, "to_dense"),
        (lambda a: a.requires_grad_(), "on its values"),
        (lambda a: a.values(), "coalesce"),
        (lambda a: a @ tinyreg.ones(2, 2), "cannot be multiplied"),
        (lambda a: a @ tinyreg.ones(3, 2).double(), "cannot multiply"),
        (lambda a: tinyreg.sparse_coo_tensor([[0], [3]], [1.0], (2, 3)), "outside"),
        (lambda a: tinyreg.sparse_coo_tensor([[-1], [0]], [1.0], (2, 3)), "outside"),
        (lambda a: tinyreg.sparse_coo_tensor([[0]], [1.0]), "matrices"),
        (lambda a: tinyreg.sparse_csr_tensor([0, 2], [0], [1.0]), "must rise"),
    ],
)
def test_the_rest_raises(use, message):
    with pytest.raises((AttributeError, TypeError, RuntimeError), match=message):
        use(links())


@pytest.mark.parametrize("edit", [operator.iadd, operator.isub, operator.imul, operator.itruediv])
def test_an_in_place_operator_edits_the_matrix_itself(edit):
    matrix, dense = links(), links().to_dense()
    takes_matrix = edit in (operator.iadd, operator.isub)
    edit(matrix, links() * 3 if takes_matrix else 4)
    assert matrix.to_dense().tolist() == edit(dense, dense * 3 if takes_matrix else 4).tolist()


def test_a_transpose_has_its_own_values():
    matrix = links()
    transposed = matrix.t()
    matrix._values().zero_()
    assert (transposed.sum((0, 1)).item(), transposed.numel()) == (6, 6)


class Product(Function):
    @staticmethod
    def forward(ctx, matrix, x):
        ctx.save_for_backward(matrix)
        return matrix @ x

    @staticmethod
    def backward(ctx, grad):
        return None, ctx.saved_tensors[0].t() @ grad


def test_a_function_saves_a_sparse_matrix_but_cannot_differentiate_it():
    x = tinyreg.ones(3, 1, requires_grad=True)
    Product.apply(links(), x).sum().backward()
    assert x.grad.flatten().tolist() == [0, 2, 4]
    with pytest.raises(NotImplementedError, match="pass its values"):
        Product.apply(links() * x.sum(), x)


NODES = 12


def graph(seed):
    places = tinyreg.randint(NODES, (2, 40), generator=tinyreg.Generator().manual_seed(seed))
    return tinyreg.sparse_coo_tensor(places, [0.3] * 40, (NODES, NODES))


class GCN(nn.Module):
    def __init__(self, edge_dropout=0.0):
        super().__init__()
        self.first, self.second, self.edge_dropout = nn.Linear(5, 8), nn.Linear(8, 3), edge_dropout
        self.register_buffer("links", graph(0))

    def forward(self, x, links=None):
        links = self.links if links is None else links
        if self.edge_dropout:
            kept = nn.functional.dropout(links._values(), self.edge_dropout, self.training)
            links = tinyreg.sparse_coo_tensor(links._indices(), kept, links.shape)
        return links @ self.second(tinyreg.spmm(links, self.first(x)).relu())


def with_and_without_replay(train):
    results = []
    for capture in (True, False):
        tinyreg.set_capture(capture)
        try:
            tinyreg.manual_seed(0)
            results.append([weight.tolist() for weight in train().parameters()])
        finally:
            tinyreg.set_capture(True)
    return results


@pytest.mark.parametrize("as_argument", [False, True])
@pytest.mark.parametrize("edge_dropout", [0.0, 0.3])
def test_a_replayed_network_follows_changes_to_its_graph(as_argument, edge_dropout):
    reports = []

    def train():
        model, x = GCN(edge_dropout), tinyreg.randn(NODES, 5)
        optimizer = optim.SGD(model.parameters(), lr=0.01)
        for step in range(120):
            if step == 60:
                reports.append(str(tinyreg.explain(model)))
                model.links._values().mul_(0.5)
            if step == 70:
                model.links._indices()[0, :5] = 0
            if step in (80, 100):
                model.links = graph(step)
            optimizer.zero_grad()
            (model(x, model.links) if as_argument else model(x)).square().mean().backward()
            optimizer.step()
        return model

    replayed, eager = with_and_without_replay(train)
    assert replayed == eager
    assert "GCN: replayed" in reports[0]


@pytest.mark.parametrize("as_argument", [False, True])
@pytest.mark.parametrize("edit", [lambda a: a.__imul__(2), lambda a: a.__iadd__(graph(1))])
def test_a_replayed_network_follows_in_place_operators(as_argument, edit):
    model, x = GCN(), tinyreg.randn(NODES, 5)
    arguments = (x, model.links) if as_argument else (x,)
    for _ in range(60):
        model(*arguments).sum().backward()
    assert "GCN: replayed" in str(tinyreg.explain(model))
    edit(model.links)
    assert model(*arguments).tolist() == model.forward(x).tolist()


def test_fit_trains_a_graph_network_with_regularizers():
    reports = []

    class Nodes(GCN):
        def __init__(self):
            super().__init__(0.1)
            self.register_buffer("features", tinyreg.randn(NODES, 5))

        def forward(self, nodes):
            return super().forward(self.features)[nodes.long().flatten()]

    def train():
        model, data = Nodes(), (tinyreg.arange(NODES), tinyreg.arange(NODES) % 3)
        recipe = [reg.Dropout(0.1), reg.L2(1e-4), reg.SAM(0.01), reg.EarlyStopping(50)]
        options = {"loss": nn.CrossEntropyLoss(), "epochs": 60, "validation": data}
        optimizer = optim.Adam(model.parameters(), lr=0.01)
        history = tinyreg.fit(model, data, optimizer=optimizer, regularizers=recipe, **options)
        assert history["train_loss"][-1] < history["train_loss"][0]
        reports.append(str(tinyreg.explain(model)))
        return model

    replayed, eager = with_and_without_replay(train)
    assert replayed == eager
    assert "in fit: replayed" in reports[0]


def test_a_sparse_buffer_is_converted_saved_and_loaded(tmp_path):
    model, other = GCN(), GCN().double()
    model.links = graph(1).coalesce()
    tinyreg.save(model.state_dict(), tmp_path / "model.safetensors")
    other.load_state_dict(tinyreg.load(tmp_path / "model.safetensors"))
    assert other.links.dtype == tinyreg.float64
    assert other.links.to_dense().tolist() == model.links.to_dense().tolist()
    with pytest.raises(RuntimeError, match="links: an index lies outside"):
        other.load_state_dict(model.state_dict() | {"links.indices": model.links.indices() + 9})
