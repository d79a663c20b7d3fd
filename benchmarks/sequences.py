"""One training step of embedding, recurrent and attention models, in a plain loop with Adam."""

import classifiers

WORDS, CLASSES = 1000, 4


def pooled(T, size):
    return [T.nn.Embedding(WORDS, size, padding_idx=0)], lambda x, embed: embed(x).mean(1)


def bag(T, size):
    return [T.nn.EmbeddingBag(WORDS, size)], lambda x, embed: embed(x)


def recurrent(name, **options):
    def build(T, size):
        hidden = size // (1 + options.get("bidirectional", False))
        layer = getattr(T.nn, name)(size // 2, hidden, batch_first=True, **options)
        return [T.nn.Embedding(WORDS, size // 2), layer], lambda x, e, rnn: rnn(e(x))[0][:, -1]

    return build


def cell_loop(T, size):
    def run(x, embed, cell):
        state = None
        for step in embed(x).unbind(1):
            state = cell(step, state)
        return state[0]

    return [T.nn.Embedding(WORDS, size // 2), T.nn.LSTMCell(size // 2, size)], run


def attention(T, size):
    def run(x, embed, heads):
        x = embed(x)
        return heads(x, x, x)[0].mean(1)

    return [T.nn.Embedding(WORDS, size), T.nn.MultiheadAttention(size, 4, batch_first=True)], run


def encoder(dropout):
    def build(T, size):
        layer = T.nn.TransformerEncoderLayer(size, 4, 2 * size, dropout, batch_first=True)
        layers = [T.nn.Embedding(WORDS, size), T.nn.TransformerEncoder(layer, 2)]
        return layers, lambda x, embed, stack: stack(embed(x)).mean(1)

    return build


WORKLOADS = {  # the model, its width, the batch size and the length
    "Embedding 32, 32×20": (pooled, 32, 32, 20),
    "EmbeddingBag 64, 64×50": (bag, 64, 64, 50),
    "RNN 64, 32×20": (recurrent("RNN"), 64, 32, 20),
    "GRU 64, 32×20": (recurrent("GRU"), 64, 32, 20),
    "LSTM 32, 16×10": (recurrent("LSTM"), 32, 16, 10),
    "LSTM 64, 32×20": (recurrent("LSTM"), 64, 32, 20),
    "LSTM 128, 64×50": (recurrent("LSTM"), 128, 64, 50),
    "LSTM 256, 16×30": (recurrent("LSTM"), 256, 16, 30),
    "LSTM 128, 1×50": (recurrent("LSTM"), 128, 1, 50),
    "LSTM 2×2×50, 32×20": (recurrent("LSTM", num_layers=2, bidirectional=True), 100, 32, 20),
    "LSTMCell 64, 32×20": (cell_loop, 64, 32, 20),
    "attention 32, 32×16": (attention, 32, 32, 16),
    "encoder 32, 32×16": (encoder(0.1), 32, 32, 16),
    "encoder 64 without dropout, 32×50": (encoder(0.0), 64, 32, 50),
}


def classifier(T, workload, random):
    build, size, batch, length = workload
    layers, run = build(T, size)
    head = T.nn.Linear(size, CLASSES)
    x = T.from_numpy(random.integers(WORDS, size=(batch, length)))
    return [*layers, head], lambda: head(run(x, *layers))


if __name__ == "__main__":
    classifiers.main(WORKLOADS, classifier)
