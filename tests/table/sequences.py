import numpy as np

from tests.table.rows import Row, below, boolean, normal, sized
from tinyreg.ops.random.streams import Generator, drawing_from


def built(T, name, like, *args, **options):
    """A layer whose weights are fixed waves, the same in both frameworks."""
    key = (T, name, like.dtype, args, *options.items())
    if key not in _BUILT:
        with drawing_from(Generator()):  # or the first call would get other masks than later ones
            _BUILT[key] = layer = getattr(T.nn, name)(*args, **options, dtype=like.dtype)
        for i, (_, parameter) in enumerate(layer.named_parameters()):
            wave = np.sin(1.7 * np.arange(parameter.numel()) + i).reshape(parameter.shape)
            parameter.requires_grad_(False).copy_(T.tensor(0.6 * wave))
    return _BUILT[key]


_BUILT = {}


def cell(name, **options):
    def call(T, x, weight, bias, *state):
        layer = built(T, name, x, 2, 2, **options)
        layer._parameters["weight_hh"], layer._parameters["bias_hh"] = weight, bias
        try:
            return layer(x, state if name == "LSTMCell" else state[0])
        finally:
            layer._parameters["weight_hh"] = layer._parameters["bias_hh"] = None

    return call


def layer(name, *args, **options):
    return lambda T, x, *rest: built(T, name, x, *args, **options)(x, *rest)


def packed(name):
    def call(T, x):
        rnn = T.nn.utils.rnn
        sequences = rnn.pack_padded_sequence(x, [1, 3, 2], enforce_sorted=False)
        output, state = built(T, name, x, 1, 2, bidirectional=True)(sequences)
        return rnn.pad_packed_sequence(output, padding_value=2.0, total_length=4), state

    return call


def bag(mode, **options):
    def call(T, table, indices, scales=None):
        offsets = T.tensor([0, 2, 2, 5])
        return T.nn.functional.embedding_bag(
            indices, table, offsets, mode=mode, per_sample_weights=scales, **options
        )

    return call


def attention(**options):
    return lambda T, *tensors: T.nn.functional.scaled_dot_product_attention(*tensors, **options)


def heads(*args, **options):
    def call(T, query, key, *masks):
        padding, pairs = (*masks, None, None)[:2]
        return built(T, "MultiheadAttention", query, *args, **options)(
            query, key, key * 2, padding, attn_mask=pairs
        )

    return call


def small(*patterns):
    return sized(*patterns, high=2)


TABLE, MASKED = (normal, below(4), normal), (normal, normal, normal, boolean)
ROWS = [
    Row("embedding", lambda T, w, i: T.nn.functional.embedding(i, w), sized("4d", "ab"), TABLE),
    *(Row(f"bag-{mode}", bag(mode), sized("4d", "5"), TABLE) for mode in ("sum", "mean", "max")),
    Row("bag-padding", bag("mean", padding_idx=1), sized("4d", "5"), TABLE),
    Row("bag-closed", bag("max", include_last_offset=True), sized("4d", "5"), TABLE),
    Row("bag-weighted", bag("sum", padding_idx=0), small("4d", "5", "5"), TABLE),
    Row("bag-rows", lambda T, w, i: T.nn.functional.embedding_bag(i, w), sized("4d", "ab"), TABLE),
    Row("rnn-cell", cell("RNNCell"), small("n2", "22", "2", "n2")),
    Row("gru-cell", cell("GRUCell"), sized("2", "62", "6", "2")),
    Row("lstm-cell", cell("LSTMCell"), sized("N2", "82", "8", "N2", "N2")),
    Row("rnn", layer("RNN", 1, 2, 2, "relu", batch_first=True), small("nt1", "2n2")),
    Row("gru", layer("GRU", 1, 2, bidirectional=True, bias=False), small("t1", "22")),
    Row("lstm", layer("LSTM", 1, 2, 2), small("tn1")),
    Row("lstm-projected", layer("LSTM", 1, 2, proj_size=1), small("tn1")),
    Row("lstm-dropout", layer("LSTM", 1, 2, 2, dropout=0.5), small("tN1"), random=True),
    Row("lstm-packed", packed("LSTM"), sized("331"), reads_values=True),
    Row(
        "pad-sequence", lambda T, *xs: T.nn.utils.rnn.pad_sequence(xs, False, 3), sized("ad", "bd")
    ),
    Row("attention", attention(), small("n2l2", "n1s2", "n1sV")),
    Row("attention-causal", attention(is_causal=True, scale=0.3), small("N2lE", "N2sE", "N2sd")),
    Row("attention-boolean", attention(), small("nlE", "nsE", "nsV", "nls"), MASKED),
    Row("attention-bias", attention(), small("N2lE", "N2sE", "N2sV", "21s")),
    Row("attention-grouped", attention(enable_gqa=True), sized("4LE", "22E", "22V")),
    Row("attention-dropout", attention(dropout_p=0.4), small("l2", "s2", "s2"), random=True),
    Row("multihead", heads(2, 2, batch_first=True), small("nl2", "ns2")),
    Row("multihead-masks", heads(2, 2, kdim=1, vdim=1), small("l2", "s1", "s", "2ls")),
    Row(
        "multihead-extra-keys",
        heads(2, 1, add_bias_kv=True, add_zero_attn=True),
        small("Ln2", "sn2", "ns"),
        (normal, normal, boolean),
    ),
    Row("encoder-layer", layer("TransformerEncoderLayer", 3, 1, 2, 0.0), small("lN3")),
    Row(
        "decoder-layer",
        layer("TransformerDecoderLayer", 3, 3, 2, 0.0, norm_first=True),
        small("LN3", "sN3"),
    ),
]
