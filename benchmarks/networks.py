"""The networks and data that the training benchmarks share."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

RATE, DECAY = 1e-3, 1e-2


class Workload(NamedTuple):
    """A ReLU network trained on cross-entropy in float32."""

    widths: tuple[int, ...]
    batch: int
    optimizer: str
    dropout: float = 0.0
    batches: int = 10  # in an epoch

    def __str__(self):
        dropout = f", dropout {self.dropout}" if self.dropout else ""
        widths = "-".join(map(str, self.widths))
        return f"{widths}, batch {self.batch}{dropout}, {self.optimizer}"

    def data(self):
        random = np.random.default_rng(0)
        rows = self.batch * self.batches
        x = random.normal(size=(rows, self.widths[0])).astype(np.float32)
        return x, random.integers(self.widths[-1], size=rows)

    def build(self, T):
        """The model and its optimizer, in tinyreg or in PyTorch."""
        nn, rate = T.nn, self.dropout
        *hidden, last = (nn.Linear(*pair) for pair in pairwise(self.widths))
        blocks = [[layer, nn.ReLU(), *[nn.Dropout(rate)] * bool(rate)] for layer in hidden]
        model = nn.Sequential(*sum(blocks, []), last)
        kind = getattr(T.optim, self.optimizer)
        return model, kind(model.parameters(), lr=RATE, weight_decay=DECAY, fused=True)


SMALL = [
    Workload((1, 32, 32, 10), 15, "AdamW"),
    Workload((64, 128, 128, 10), 20, "SGD", 0.3),
    Workload((64, 128, 128, 10), 20, "AdamW", 0.3),
    Workload((13, 50, 27, 3), 17, "AdamW"),
    Workload((30, 100, 2), 32, "SGD", 0.2),
    Workload((20, 24, 24, 24, 24, 24, 24, 5), 33, "AdamW"),
    Workload((40, 100, 100, 10), 50, "AdamW", 0.1),
    Workload((100, 75, 45, 7), 9, "SGD"),
]
WIDE = [
    Workload((784, 512, 512, 10), 128, "AdamW", 0.3),
    Workload((300, 1000, 20), 64, "SGD"),
    Workload((256, 384, 384, 384, 10), 256, "AdamW", 0.1),
]
