"""`Site`: everything that one regularizer has in one attachment."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.nn import Module, Parameter
from tinyreg.ops import dtypes
from tinyreg.ops.streams import Generator
from tinyreg.optim import Optimizer
from tinyreg.regularizers.protocol import Regularizer
from tinyreg.regularizers.selectors import Selector, select_layers, select_weights


class Level:
    """A strength's present value, in memory that a replayed step reads afresh."""

    def __init__(self, dtype: np.dtype) -> None:
        self.array = np.zeros(1)  # for kernels
        self.tensor: Tensor = wrap(np.zeros((), dtype))  # for ops

    def set(self, value: float) -> None:
        self.array[0] = self.tensor._array[...] = value


class Site:
    """A regularizer's selection, strengths, random stream and state."""

    def __init__(
        self, regularizer: Regularizer, model: Module, optimizer: Optimizer, generator: Generator
    ) -> None:
        self.regularizer, self.model, self.optimizer = regularizer, model, optimizer
        self.generator = generator
        self.weights: dict[str, Parameter] = {}
        self.layers: dict[str, Module] = {}
        self.state: dict[str, Any] = {}  # what a checkpoint must keep
        self.levels = {name: Level(model_dtype(model)) for name in regularizer.strengths}
        self.rates: list[np.ndarray] = []  # each group's learning rate, kept up to date
        self.set_epoch(0)

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch
        for name, level in self.levels.items():
            level.set(self.regularizer.strength_at(name, epoch))

    def select_weights(self, on: Selector) -> None:
        """Fill `weights`, or raise if the optimizer trains none of those that `on` picks."""
        picked = select_weights(self.model, on, self.regularizer)
        trained = {p for group in self.optimizer.param_groups for p in group["params"]}
        if trained.isdisjoint(picked.values()):
            raise ValueError(
                f"{self.regularizer} selects {list(picked)}, but the optimizer holds none of them"
            )
        self.weights = picked

    def select_layers(self, on: Selector, usual: type | tuple[type, ...]) -> None:
        """Fill `layers`, by default with those of the `usual` types."""
        self.layers = select_layers(self.model, on, usual, self.regularizer)

    def stepped_weights(self) -> Iterator[tuple[Parameter, int]]:
        """The selected weights that this step updates, each with the number of its group."""
        selected = set(self.weights.values())
        for index, group in enumerate(self.optimizer.param_groups):
            for weight in group["params"]:
                if weight._grad is not None and weight in selected:
                    yield weight, index

    def __repr__(self) -> str:
        names = [name or "the model" for name in (*self.weights, *self.layers)]
        return f"{self.regularizer} on {', '.join(names)}" if names else repr(self.regularizer)


def model_dtype(model: Module) -> np.dtype:
    """The float type that a model computes in."""
    kinds = (p._array.dtype for p in model.parameters())
    return next((kind for kind in kinds if kind.kind == "f"), dtypes.to_numpy(None))
