"""Users' models in ONNX Runtime, at sizes that the export never saw."""

import cProfile
import io
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose

import tinyreg as T
from benchmarks import own_models
from tinyreg import nn
from tinyreg.nn import functional as F
from tinyreg.onnx import Dim, ExportError, export


class Net(nn.Module):
    """`function(self, *inputs)`, with some layers."""

    def __init__(self, function, **layers):
        super().__init__()
        self.function = function
        for name, layer in layers.items():
            setattr(self, name, layer)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def exported(model, args, **options):
    export(model, args, file := io.BytesIO(), **options)
    onnx.checker.check_model(file.getvalue(), full_check=True)
    return onnxruntime.InferenceSession(file.getvalue())


def assert_matches(session, model, *inputs):
    feed = {port.name: x.numpy() for port, x in zip(session.get_inputs(), inputs, strict=True)}
    expected = T._nested.leaves(model.eval()(*[x.clone() for x in inputs]))
    for found, wanted in zip(session.run(None, feed), expected, strict=True):
        assert_allclose(found, wanted.detach().numpy(), 1e-4, 1e-5, strict=True)


def random_states():
    _, words, place, *_ = np.random.get_state()
    return T.get_rng_state().tolist(), random.getstate(), words.tolist(), place


def edits(_, x):
    out = T.zeros(len(x), 4, 6)
    first = out[:, 0]
    out[:, :2] = x[:, 2:]
    first += 1
    out[:, 3, [0, 2]] = x[:, 0, :2]
    x.transpose(1, 2)[:, 1].mul_(2).relu_()
    x[x < -1] = 0
    return out, first, x.unsqueeze_(1)


def sizes(_, x):
    b, t, c = x.shape
    rows = x.reshape(b * t, c) / b**0.5 + T.arange(b * t)[:, None] / (b + 0.0)
    return rows.view(b, -1), x[b - 1], x[T.arange(b), x[:, :, 0].argmax(1)], x.var(), T.eye(b)


def stacked_lstm(m, x):
    state = T.zeros(4, x.size(0), 5), T.ones(4, x.size(0), 5)
    out, (h, c) = m.rnn(x, state)
    return {"last": out[:, -1], "state": (h, c)}


def cells(m, x):
    h, state = None, None
    for step in x.unbind(1):
        state = m.lstm(h := m.gru(step, h), state)
    return state


def masked(m, x):
    causal = nn.Transformer.generate_square_subsequent_mask(x.size(1)).isinf()
    return m.encoder(x, causal, x[:, :, 0] > 0.5)


def heads(_, x):
    q = x.unflatten(2, (2, 3)).transpose(1, 2)
    scores = T.einsum("bhtd,bhsd->bhts", q, q).tril()
    return F.scaled_dot_product_attention(q, q, q, is_causal=True), scores


def positional(m, x):
    codes = (x[:, :, 0] > 0).long()
    return m.words(codes) + m.places(T.arange(x.size(1))), F.one_hot(codes, 3)


class Doubled(T.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return 2 * x


def encoder():
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(6, 2, 8, batch_first=True), 2)


def convolutional():
    return nn.Sequential(
        *(nn.Conv1d(6, 4, 3, padding=1), nn.BatchNorm1d(4), nn.ReLU(True), nn.AvgPool1d(2, 1, 1)),
        *(nn.GroupNorm(2, 4), nn.MaxPool1d(2), nn.Dropout(), nn.AdaptiveMaxPool1d(1), nn.Flatten()),
    )


# Each takes (batch, length, 6).
ANY_LENGTH = {
    "sizes": lambda: Net(sizes),
    "lstm": lambda: Net(stacked_lstm, rnn=nn.LSTM(6, 5, 2, batch_first=True, bidirectional=True)),
    "gru": lambda: nn.GRU(6, 3, 2, bias=False, batch_first=True),
    "rnn": lambda: nn.RNN(6, 4, nonlinearity="relu"),
    "encoder": lambda: Net(masked, encoder=encoder()),
    "attention": lambda: Net(lambda m, x: m.a(x, x, x), a=nn.MultiheadAttention(6, 3)),
    "halves": lambda: Net(lambda _, x: (x[:, : x.size(1) // 2], x.chunk(2, 1)[0])),
    "bags": lambda: Net(lambda m, x: m.bag((x[:, :, 0] > 0).long()), bag=nn.EmbeddingBag(2, 3)),
    "decoder": lambda: Net(
        lambda m, x: m.t(x, x[:, 1:]), t=nn.Transformer(6, 2, 1, 1, 8, batch_first=True)
    ),
    "heads": lambda: Net(heads),
    "embedding": lambda: Net(positional, words=nn.Embedding(2, 3), places=nn.Embedding(20, 3)),
    "convolution": lambda: Net(lambda m, x: m.body(x.mT), body=convolutional()),
}
ANY_BATCH = ANY_LENGTH | {
    "edits": lambda: Net(edits),
    "cells": lambda: Net(cells, gru=nn.GRUCell(6, 4), lstm=nn.LSTMCell(4, 3)),
    "function": lambda: Net(lambda _, x: Doubled.apply(x).detach().data.cpu()),
    "weights": lambda: nn.utils.spectral_norm(nn.Linear(6, 2)),
    "constants": lambda: Net(lambda m, x: x @ m.w.inverse() * m.w[0, 0].item(), w=T.eye(6) + 1),
    "resized": lambda: nn.Sequential(nn.Upsample(9, mode="linear"), nn.AdaptiveAvgPool1d(4)),
}


@pytest.mark.parametrize(("rows", "opset"), [(1, 11), (4, 18)])
@pytest.mark.parametrize("name", ANY_BATCH)
def test_the_batch_is_free(name, rows, opset):
    model = ANY_BATCH[name]()
    session = exported(model, T.randn(rows, 4, 6), opset_version=opset)
    for batch in (1, 17):
        assert_matches(session, model, T.randn(batch, 4, 6))


@pytest.mark.parametrize("name", ANY_LENGTH)
def test_the_length_can_be_free_too(name):
    model = ANY_LENGTH[name]()
    session = exported(model, T.randn(4, 4, 6), dynamic_shapes=({0: Dim("rows"), 1: "steps"},))
    assert session.get_inputs()[0].shape == ["rows", "steps", 6]
    for shape in ((1, 19, 6), (10, 2, 6)):
        assert_matches(session, model, T.randn(shape))


OWN = own_models.build(T)


@pytest.mark.parametrize("name", OWN)
def test_the_classes_of_the_benchmark(name):
    make, (_, *shape) = OWN[name]
    model, draw = make(), lambda n: T.randn(n, *shape)
    if any(isinstance(layer, nn.Embedding) for layer in model.modules()):
        draw = lambda n: T.randint(10, (n, *shape))  # noqa: E731
    assert_matches(exported(model, draw(1)), model, draw(11))


def test_nested_inputs_keywords_and_names():
    class Pair(nn.Module):
        def forward(self, parts, scale, mask=None):
            return (parts["a"] + parts["b"]).masked_fill(mask, 0) * scale, None

    args, mask = ({"a": T.ones(1, 2), "b": T.ones(1, 2)}, 3), T.tensor([[True, False]])
    options = {"input_names": ["left"], "output_names": ["y"], "kwargs": {"mask": mask}}
    axes = {"left": [0], "parts_b": [0], "mask": {0: "rows"}, "y": [0]}
    session = exported(Pair(), args, dynamic_axes=axes, **options)
    ones = np.ones((5, 2), np.float32)
    (found,) = session.run(["y"], {"left": ones, "parts_b": ones, "mask": ones < [2, 0]})
    assert found.tolist() == [[0, 6]] * 5


def caught(_, x):
    try:
        return x * x.sum().item()
    except RuntimeError:
        return x


def kept(m, x):
    m.last = x.sum() + getattr(m, "last", 0)
    return x + m.last


REFUSED = {
    r"cumprod \(.*test_export.py, line \d+\).*no ONNX form": lambda _, x: x.cumprod(1),
    r"bool \(.*reads values": lambda _, x: x if x.sum() > 0 else -x,
    r"numpy \(.*reads values": lambda _, x: T.from_numpy(x.detach().numpy() * 2),
    r"item \(.*reads values": caught,
    r"getitem \(.*reads values": lambda _, x: x[x > 0],
    r"randn \(.*random": lambda _, x: x + T.randn(x.shape),
    r"from_numpy \(.*change from call": lambda _, x: x.T + T.from_numpy(np.arange(len(x))),
    r"add \(.*earlier call's values": kept,
    r"sub \(.*earlier call's values": lambda m, x: x - vars(m).setdefault("first", x.mean()),
    "after a random draw": lambda _, x: -x if T.rand(1) < 1e-6 else x,
    "Python's or NumPy's random": lambda _, x: -x if random.random() < 1e-6 else x,
    "NumPy's random": lambda _, x: -x if np.random.rand() < 1e-6 else x,
    r"add_ \(.*keeps no state": lambda m, x: x + m.count.add_(1),
    "loop over a free axis": lambda _, x: T.stack([row * 2 for row in x]),
    r"other results for .*\(1, 3\)": lambda _, x: x if len(x) == 1 else x * 2,
    "other results for": lambda _, x: x / max(len(x), 100),
    r"other results for .*\(8, 3\)": lambda _, x: x * (len(x) == 8),
    r"other results for .*\(3001, 3\)": lambda _, x: -x if len(x) > 3000 else x,
    "'n' cannot be free": lambda _, x: x.view(12),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_names_its_cause_and_leaves_all_as_it_was(message, tmp_path):
    model, path = Net(REFUSED[message], count=T.zeros(()), drop=nn.Dropout().eval()), tmp_path / "m"
    path.write_text("old")
    x = T.randn(4, 3)
    before = random_states(), set(vars(model))
    with pytest.raises(ExportError, match=message):
        export(model, x, path, input_names=["x"], dynamic_axes={"x": {0: "n"}})
    assert (path.read_text(), model.count, sys.getprofile()) == ("old", 0, None)
    assert model.training and not model.drop.training and T.is_grad_enabled()
    assert (random_states(), set(vars(model))) == before and not T.onnx.is_in_onnx_export()


def test_unused_draws_and_stored_results_are_undone():
    def noting(m, x):
        m.calls += 1
        m.seen.append(x + T.randn_like(x))
        m.last = x * 2
        return m.last

    model, x = Net(noting, calls=0, seen=[], last=None), T.randn(4, 3)
    before = random_states()
    session = exported(model, x)
    assert (model.calls, model.seen, model.last, random_states()) == (0, [], None, before)
    assert_matches(session, model, T.randn(7, 3))


def test_edits_through_data_are_undone():
    def limited(m, x):
        m.a.data.clamp_(max=1)
        m.b.data = m.b.clamp(max=1)
        return x * m.a + m.b

    model = Net(limited, a=nn.Parameter(T.arange(3.0)), b=nn.Parameter(T.arange(3.0)))
    session = exported(model, T.randn(4, 3))
    assert model.a.tolist() == model.b.tolist() == [0, 1, 2]
    assert_matches(session, model, T.randn(7, 3))


def test_messages_along_the_edges_of_a_graph():
    def summed(_, x, edges):
        return T.zeros_like(x).index_add_(0, edges[1], x.index_select(0, edges[0]))

    model, free = Net(summed), ({0: "nodes"}, {1: "edges"})
    session = exported(model, (T.randn(5, 3), T.randint(5, (2, 7))), dynamic_shapes=free)
    assert_matches(session, model, T.randn(20, 3), T.randint(20, (2, 50)))


def test_a_method_is_exported_in_eval_mode():
    model = nn.Sequential(nn.BatchNorm1d(3), nn.Dropout())
    session = exported(model.forward, T.randn(4, 3))
    assert model.training and model[0].num_batches_tracked == 0
    assert_matches(session, model, T.randn(7, 3))


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize(
    "options",
    [
        {"scale_factor": 3},
        {"scale_factor": (2, 1), "mode": "bilinear"},
        {"scale_factor": 2.0, "mode": "bilinear", "align_corners": True},
        {"size": (1, 5), "mode": "bilinear"},
        {"size": (1, 5), "mode": "bilinear", "align_corners": True},
    ],
)
def test_resizing_images_of_any_size(options, opset):
    model, free = nn.Upsample(**options), ({0: "rows", 2: "height", 3: "width"},)
    session = exported(model, T.randn(1, 2, 4, 6), dynamic_shapes=free, opset_version=opset)
    for shape in ((3, 2, 1, 5), (1, 2, 23, 14)):
        assert_matches(session, model, T.randn(shape))


def test_the_result_can_be_saved_later(tmp_path):
    model = Net(lambda _, x: x * 2 if T.onnx.is_in_onnx_export() else x)
    program = export(model, (T.randn(4, 3),), dynamo=True)
    program.optimize()
    program.save(tmp_path / "m.onnx")
    assert onnx.load(tmp_path / "m.onnx") == program.model_proto
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    assert_matches(session, Net(lambda _, x: x * 2), T.randn(7, 3))


def test_an_old_opset_is_raised_with_a_warning():
    with pytest.warns(UserWarning, match="has opset 11") as warned:
        program = export(nn.Linear(3, 2), T.randn(4, 3), opset_version=10)
    assert (program.model_proto.opset_import[0].version, warned[0].filename) == (11, __file__)


def test_lazy_layers_need_a_first_call():
    with pytest.raises(ExportError, match="call it once"):
        export(nn.LazyLinear(2), T.randn(4, 3))


def test_a_debugger_may_watch_but_its_prompt_is_refused():
    model, x, previous = nn.Linear(3, 2), T.randn(4, 3), sys.gettrace()

    def watching(frame, *_):
        return watching if frame.f_locals else None

    try:
        sys.settrace(watching)
        session = exported(model, x)
        with pytest.raises(ExportError, match="debugger's prompt"):
            sys.settrace(lambda *_: export(model, x))  # a prompt runs inside the trace function
            model(x)
    finally:
        sys.settrace(previous)
    assert_matches(session, model, T.randn(7, 3))


def test_by_default_a_model_of_one_size_keeps_it():
    with pytest.warns(UserWarning, match="only the example's shapes"):
        session = exported(Net(lambda _, x: x.view(12)), T.randn(4, 3))
    assert session.get_inputs()[0].shape == [4, 3]


def test_a_model_that_is_being_replayed_and_profiled():
    model, x = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)).eval(), T.randn(4, 3)
    with T.no_grad():
        for _ in range(50):
            model(x)
    with cProfile.Profile():
        before = sys.getprofile()
        export(model, x, file := io.BytesIO(), dynamo=False, do_constant_folding=True)
        assert sys.getprofile() is before
    assert_matches(onnxruntime.InferenceSession(file.getvalue()), model, T.randn(9, 3))
    stored = {weight.name for weight in onnx.load_from_string(file.getvalue()).graph.initializer}
    assert stored >= set(model.state_dict())


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"export_params": False}, NotImplementedError),
        ({"training": True}, NotImplementedError),
        ({"opset_version": 99}, ValueError),
        ({"dynamic_axes": {"typo": [0]}}, ValueError),
        ({"dynamic_axes": {"input": [2]}}, ValueError),
        ({"output_names": ["a", "b"]}, ValueError),
        ({"output_names": ["input"]}, ValueError),
    ],
)
def test_options_that_cannot_be_followed(options, error):
    with pytest.raises(error):
        export(nn.Linear(3, 2), T.randn(4, 3), io.BytesIO(), **options)


def test_codes_that_the_trace_cannot_follow_are_not_frozen():
    def elsewhere(self, codes):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(self.table, codes).result() + 0 * codes[..., None]

    with pytest.raises(ExportError):
        exported(Net(elsewhere, table=nn.Embedding(9, 2)), T.arange(8).view(2, 4), dynamic_axes={})
