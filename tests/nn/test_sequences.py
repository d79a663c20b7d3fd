"""Embeddings, recurrent layers and attention, at sizes and in ways that the table leaves out."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import tinyreg
from tests.table.rows import flat, with_gradients
from tinyreg import nn, tape
from tinyreg.nn import functional as F
from tinyreg.nn.utils import rnn


def noise(T, *shape):
    return T.tensor(np.random.default_rng(shape).normal(size=shape), dtype=T.float32)


def padding(T):
    return T.arange(19) >= T.tensor([19, 3, 11, 1, 7])[:, None]


def packed(T, layer):
    utils, lengths = T.nn.utils.rnn, [5, 9, 1, 9, 3, 2, 8]
    batch = utils.pack_sequence([noise(T, n, 5) for n in lengths], enforce_sorted=False)
    output, state = layer(batch, noise(T, 4, 7, 21))
    return utils.pad_packed_sequence(output, batch_first=True), state


def translate(T, model):
    causal = model.generate_square_subsequent_mask(6)
    masks = {"src_key_padding_mask": padding(T), "memory_key_padding_mask": padding(T)}
    return model(noise(T, 5, 19, 24), noise(T, 5, 6, 24), tgt_mask=causal, **masks)


def attend(T, layer):
    x, pairs = noise(T, 19, 5, 24), T.ones(19, 19).triu(1).bool()
    return layer(x, x, x, padding(T), True, pairs, average_attn_weights=False, is_causal=True)


def on(*shape):
    return lambda T, layer: layer(noise(T, *shape))


def on_indices(T, layer):
    return layer(T.tensor([[0, 4, 4], [1, 4, 2], [4, 4, 4]], dtype=T.int32)), layer.weight * 1


MODELS = {
    "lstm": (lambda nn: nn.LSTM(9, 70, 2, batch_first=True, bidirectional=True), on(13, 11, 9)),
    "lstm-projected": (lambda nn: nn.LSTM(3, 5, 2, bidirectional=True, proj_size=2), on(4, 3)),
    "lstm-no-sequences": (lambda nn: nn.LSTM(3, 5), on(4, 0, 3)),
    "gru": (lambda nn: nn.GRU(9, 140, bias=False), on(11, 13, 9)),
    "lstm-projected-packed": (
        lambda nn: nn.LSTM(5, 6, bidirectional=True, proj_size=2),
        lambda T, layer: packed(T, lambda batch, state: layer(batch)),
    ),
    "gru-packed": (lambda nn: nn.GRU(5, 21, 2, bidirectional=True), packed),
    "rnn-packed": (lambda nn: nn.RNN(5, 21, 2, "relu", bidirectional=True), packed),
    "cell": (lambda nn: nn.LSTMCell(3, 33, bias=False), on(7, 3)),
    "attention": (lambda nn: nn.MultiheadAttention(24, 3), attend),
    "transformer": (
        lambda nn: nn.Transformer(24, 4, 2, 2, 16, 0.0, "gelu", batch_first=True),
        translate,
    ),
    "padding-row": (lambda nn: nn.Embedding(5, 3, padding_idx=-1), on_indices),
    "max-norm": (lambda nn: nn.Embedding(5, 3, max_norm=0.7, norm_type=1), on_indices),
    "by-frequency": (lambda nn: nn.Embedding(5, 3, scale_grad_by_freq=True), on_indices),
    "bag": (lambda nn: nn.EmbeddingBag(5, 3, 0.5, mode="max", padding_idx=4), on_indices),
}


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", MODELS)
def test_a_layer_with_pytorchs_weights_gives_pytorchs_results(name, threads, monkeypatch):
    monkeypatch.setattr(tape.thread_pool, "_count", threads)
    build, run = MODELS[name]
    torch.manual_seed(0)
    ours, theirs = build(nn), build(torch.nn)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict({k: tinyreg.tensor(v.numpy()) for k, v in theirs.state_dict().items()})
    found, wanted = (
        with_gradients(T, flat(run(T, layer)), list(layer.parameters()))
        for T, layer in ((tinyreg, ours), (torch, theirs))
    )
    for a, b in zip(found, wanted, strict=True):
        assert_allclose(a.detach().numpy(), b.detach().numpy(), 1e-3, 1e-4, strict=True)


@pytest.mark.parametrize("name", ["lstm", "gru", "cell", "padding-row", "max-norm"])
def test_a_layer_prints_as_in_pytorch(name):
    assert repr(MODELS[name][0](nn)) == repr(MODELS[name][0](torch.nn))


@pytest.mark.parametrize("name", ["lstm", "gru", "attention", "transformer", "max-norm"])
def test_a_layer_starts_from_weights_of_pytorchs_scale(name):
    ours, theirs = (MODELS[name][0](layers).parameters() for layers in (nn, torch.nn))
    for a, b in zip(ours, theirs, strict=True):
        assert a.std().item() == pytest.approx(b.std().item(), rel=4 / a.numel() ** 0.5)


def test_a_state_computed_from_the_input_counts_once_in_a_differentiable_gradient():
    cell, x = nn.GRUCell(3, 3), tinyreg.randn(2, 3, requires_grad=True)
    plain, lifted = (
        tinyreg.autograd.grad(cell(x, x).sum(), x, create_graph=create)[0]
        for create in (False, True)
    )
    assert_allclose(lifted.detach().numpy(), plain.numpy(), 1e-5, 1e-6)


def test_a_recurrent_graph_refuses_a_second_pass_and_edited_weights():
    layer, x = nn.GRU(2, 2), tinyreg.ones(3, 2)
    used, stale = layer(x)[0].sum(), layer(x)[0].sum()
    used.backward()
    with pytest.raises(RuntimeError, match="second time"):
        used.backward()
    nn.init.zeros_(layer.weight_hh_l0)
    with pytest.raises(RuntimeError, match="inplace"):
        stale.backward()


def test_huge_inputs_saturate_and_nan_spreads():
    output = nn.LSTM(1, 20)(tinyreg.tensor([[1e30], [-1e30], [float("nan")]]))[0]
    assert output[:2].abs().max() <= 1 and output[2].isnan().all()


@pytest.mark.parametrize(
    "layer", [nn.GRU(4, 4, 2, dropout=0.5), nn.TransformerEncoderLayer(4, 2, 8, 0.5)]
)
def test_dropout_acts_in_training_only(layer):
    x = tinyreg.randn(5, 3, 4)
    for training in (True, False):
        first, second = (flat(layer.train(training)(x))[0] for _ in range(2))
        assert tinyreg.equal(first, second) is not training


def test_a_pretrained_table_is_frozen_and_keeps_its_padding_row():
    table = tinyreg.ones(3, 2)
    layer = nn.Embedding.from_pretrained(table, padding_idx=0)
    assert not layer.weight.requires_grad and layer.weight.sum() == 6
    assert nn.EmbeddingBag.from_pretrained(table, freeze=False, mode="sum").weight.requires_grad
    assert nn.Embedding(3, 2, padding_idx=1).weight[1].tolist() == [0, 0]


def test_padding_and_packing_can_be_undone():
    lists = [[1, 2], [3], [4, 5, 6]]
    sequences = [tinyreg.tensor(items) for items in lists]
    assert [s.tolist() for s in rnn.unpack_sequence(rnn.pack_sequence(sequences, False))] == lists
    assert rnn.pad_sequence(sequences, True, -1, "left").tolist()[1] == [-1, -1, 3]


def test_a_query_with_no_keys_gives_zeros():
    x = tinyreg.randn(2, 3, requires_grad=True)
    out = F.scaled_dot_product_attention(x, x, x, tinyreg.tensor([[False, False], [True, False]]))
    out.sum().backward()
    assert out.tolist() == [[0, 0, 0], x[0].tolist()] and x.grad.isfinite().all()


X, INDICES = tinyreg.ones(3, 2, 4), tinyreg.tensor([0, 1, 2])


@pytest.mark.parametrize(
    "error, said, call",
    [
        (IndexError, "index 2 is out", lambda: nn.Embedding(2, 2)(INDICES)),
        (IndexError, "index -1 is out", lambda: nn.Embedding(3, 2)(-INDICES)),
        (IndexError, "out of range", lambda: nn.Embedding(2, 2, max_norm=1)(INDICES)),
        (IndexError, "index 2 is out", lambda: nn.EmbeddingBag(2, 2)(INDICES[None])),
        (RuntimeError, "long", lambda: nn.Embedding(3, 2)(X)),
        (AssertionError, "padding_idx", lambda: nn.Embedding(3, 2, 3)),
        (ValueError, "offsets", lambda: nn.EmbeddingBag(3, 2)(INDICES)),
        (RuntimeError, "offsets", lambda: nn.EmbeddingBag(3, 2)(INDICES, INDICES * 2)),
        (RuntimeError, "offsets", lambda: nn.EmbeddingBag(3, 2)(INDICES, INDICES[1:])),
        (RuntimeError, "4 features where 3", lambda: nn.GRU(3, 2)(X)),
        (RuntimeError, r"\(1, 2, 5\)", lambda: nn.GRU(4, 5)(X, tinyreg.ones(2, 1, 5))),
        (RuntimeError, "float64", lambda: nn.GRU(4, 5)(X, tinyreg.ones(1, 2, 5).double())),
        (TypeError, "pair", lambda: nn.LSTM(4, 5)(X, tinyreg.ones(1, 2, 5))),
        (ValueError, "proj_size", lambda: nn.GRU(4, 5, proj_size=2)),
        (RuntimeError, "batch_sizes", lambda: nn.GRU(4, 5)(rnn.PackedSequence(X[0], INDICES))),
        (RuntimeError, "enforce_sorted", lambda: rnn.pack_padded_sequence(X, [1, 2])),
        (RuntimeError, "from 1 to 3", lambda: rnn.pack_padded_sequence(X, [4, 2])),
        (RuntimeError, "do not fit", lambda: F.scaled_dot_product_attention(X, X, X[:, :1])),
        (RuntimeError, "mask", lambda: F.scaled_dot_product_attention(X, X, X, X[0])),
        (RuntimeError, "batches of 2, 1", lambda: nn.MultiheadAttention(4, 2)(X, *[X[:, :1]] * 2)),
        (RuntimeError, "first dimension", lambda: rnn.pad_sequence([X, X[:, :1]])),
        (AssertionError, "key_padding", lambda: nn.MultiheadAttention(4, 2)(X, X, X, X[..., 0])),
        (RuntimeError, "attn_mask", lambda: nn.TransformerEncoderLayer(4, 2)(X, is_causal=True)),
    ],
)
def test_bad_input_is_refused(error, said, call):
    with pytest.raises(error, match=said):
        call()


@pytest.mark.parametrize("name", [name for name in MODELS if "packed" not in name])
def test_a_step_replays_without_python(name):
    build, run = MODELS[name]
    layer, calls = build(nn), []
    layer.register_forward_pre_hook(lambda _, *call: calls.append(call), with_kwargs=True)
    run(tinyreg, layer)
    args, kwargs = calls[0]
    recorded = tape.record(lambda: _backward(layer.forward(*args, **kwargs), layer))
    assert [type(segment) for segment in recorded.segments] == [tape.program.NativeCalls]


def _backward(output, layer):
    flat(output)[0].sum().backward()
    layer.zero_grad()


@pytest.mark.parametrize(
    "shapes",
    [
        [(5, 4), (2, 3, 6, 4), (3, 6, 2)],
        [(2, 3, 5, 4), (6, 4), (2, 1, 6, 2), (3, 5, 1)],
        [(2, 1, 3, 5, 4), (2, 3, 6, 4), (6, 2), (2, 1, 1, 1, 6)],
        [(0, 2, 5, 4), (1, 2, 6, 4), (1, 2, 6, 4)],
    ],
)
def test_attention_broadcasts_over_any_batch_dimensions(shapes):
    def run(T):
        inputs = [noise(T, *shape).requires_grad_() for shape in shapes]
        return with_gradients(T, [T.nn.functional.scaled_dot_product_attention(*inputs)], inputs)

    for ours, theirs in zip(run(tinyreg), run(torch), strict=True):
        assert_allclose(ours.detach().numpy(), theirs.detach().numpy(), 1e-4, 1e-5, strict=True)


def test_a_custom_encoder_and_decoder_get_their_masks_by_keyword():
    class Part(nn.Module):
        def forward(self, x, memory=None, **masks):
            self.given = {name for name, mask in masks.items() if mask is X}
            return x

    model = nn.Transformer(custom_encoder=Part(), custom_decoder=Part())
    model(X, X, src_mask=X, memory_key_padding_mask=X)
    assert (model.encoder.given, model.decoder.given) == ({"mask"}, {"memory_key_padding_mask"})
