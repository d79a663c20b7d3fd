"""Early stopping."""

import math
import numbers
from typing import ClassVar

from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.regularizers.protocol import Regularizer
from tinyreg.regularizers.site import Site


class EarlyStopping(Regularizer):
    """Stops on the `patience`-th epoch in a row without a new best validation loss.

    However training ends, the best epoch's weights and buffers come back.
    """

    patience: int = 10
    needs_validation: ClassVar = True

    def __post_init__(self) -> None:
        if not isinstance(self.patience, numbers.Integral) or self.patience < 1:
            raise ValueError(
                f"patience must be a whole number of at least 1, not {self.patience!r}"
            )

    def start(self, site: Site) -> None:
        site.state.update(best_loss=math.inf, waited=0, best={})

    def end_epoch(self, site: Site, validation_loss: float | None) -> bool:
        state = site.state
        if validation_loss is None:
            raise ValueError(f"{self} needs a validation loss: pass one to end_epoch()")
        if validation_loss < state["best_loss"]:  # never so for NaN
            best = {name: tensor._array.copy() for name, tensor in _tensors(site).items()}
            state.update(best_loss=validation_loss, waited=0, best=best)
        else:
            state["waited"] += 1
        return state["waited"] >= self.patience

    def finish(self, site: Site) -> None:
        tensors = _tensors(site)
        for name, array in site.state["best"].items():
            tensors[name].copy_(wrap(array))


def _tensors(site: Site) -> dict[str, Tensor]:
    return dict((*site.model.named_parameters(), *site.model.named_buffers()))
