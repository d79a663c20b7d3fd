"""Networks joined into one predictor."""

from typing import Any, NamedTuple

import numpy as np

from tinyreg import nn
from tinyreg.autograd import no_grad
from tinyreg.autograd.graph import wrap
from tinyreg.sklearn.encoding import RuleEncoder, Style
from tinyreg.sklearn.plans import Plan
from tinyreg.training import History

BLOCK = 2**18  # inputs at once: encoded rows are many times wider than those of the table


class Member(NamedTuple):
    """A plan's networks, one for each fold, with the history of the first.

    Their mean output is multiplied by `sharpness`, which calibrates it, and by `weight`.
    """

    plan: Plan
    networks: list[nn.Module]
    history: History
    sharpness: float = 1.0
    weight: float = 1.0


class Ensemble(NamedTuple):
    """Members in order of falling weight, the encoders that they need, and a constant to add."""

    members: list[Member]
    encoders: dict[Style | None, RuleEncoder]
    offset: Any = 0.0

    @no_grad()
    def __call__(self, matrix: Any) -> np.ndarray:
        """The logits, or the scaled predictions."""
        *_, head = self.members[0].networks[0].children()
        count = matrix.shape[0]
        total = np.full((count, head.out_features), self.offset)
        for style, encoder in self.encoders.items():
            encoder.check(matrix)
            members = [member for member in self.members if member.plan.style == style]
            size = min(max(BLOCK // encoder.width, 64), 2048)
            for start in range(0, count, size):
                rows = slice(start, start + size)
                inputs = wrap(encoder(matrix if count <= size else matrix[rows], float))
                for _, networks, _, sharpness, weight in members:
                    outputs = sum(network(inputs)._array for network in networks)
                    total[rows] += weight * sharpness / len(networks) * outputs
        return total
