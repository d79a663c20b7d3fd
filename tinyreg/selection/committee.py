"""Several trained networks as one model."""

import math
from collections.abc import Iterable
from typing import Any

from tinyreg._nested import map_leaves
from tinyreg.nn import Module, ModuleList
from tinyreg.ops import public as ops


class Committee(Module):
    """The mean of its members' outputs.

    With `classes`, they are scores along dimension 1, and it returns the log of the mean
    probabilities, which serves as logits too.
    """

    def __init__(self, members: Iterable[Module], classes: bool) -> None:
        super().__init__()
        self.members, self.classes = ModuleList(members), classes

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        outputs = [member(*args, **kwargs) for member in self.members]
        if self.classes:
            logs = ops.stack([output.log_softmax(1) for output in outputs])
            return logs.logsumexp(0) - math.log(len(outputs))
        return map_leaves(lambda *parts: ops.stack(parts).mean(0), *outputs)
