"""A way to train a network on a table, and how it follows the number of rows."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tinyreg import nn, optim
from tinyreg import regularizers as reg
from tinyreg._tensor import Tensor
from tinyreg.ops.base.creation import ones
from tinyreg.ops.base.dtypes import float32
from tinyreg.selection import Candidate
from tinyreg.selection.dials import rounded
from tinyreg.sklearn.encoding import Style

ACTIVATIONS = {
    "gelu": nn.GELU,
    "identity": nn.Identity,
    "logistic": nn.Sigmoid,
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
}
SOLVERS: dict[str, Any] = {
    "adam": optim.Adam,
    "sgd": functools.partial(optim.SGD, momentum=0.9, nesterov=True),
}
GATES = "gates.factors"
USUAL_ROWS = 240


class Gates(nn.Module):
    """A learned factor for each input. An L1 penalty on these switches whole inputs off."""

    def __init__(self, inputs: int) -> None:
        self.factors = nn.Parameter(ones(inputs, dtype=float32))

    def forward(self, input: Tensor) -> Tensor:
        return input * self.factors


class Plan(NamedTuple):
    """An encoding, and the estimator's parameters with nothing left at "auto"."""

    style: Style | None
    hidden_layer_sizes: tuple[int, ...]
    activation: str
    regularizers: tuple[reg.Regularizer, ...]
    learning_rate_init: float
    batch_size: int
    max_iter: int
    solver: str = "adam"
    learning_rate: str = "cosine"

    @property
    def augments(self) -> bool:
        return any(isinstance(part, reg.Augment) for part in self.regularizers)

    def candidate(self, make_model: Callable[[], nn.Module]) -> Candidate:
        """This plan, as a study takes it."""
        cosine = functools.partial(optim.lr_scheduler.CosineAnnealingLR, T_max=self.max_iter)
        return Candidate(
            self.regularizers,
            functools.partial(SOLVERS[self.solver], lr=self.learning_rate_init),
            self.max_iter,
            self.batch_size,
            cosine if self.learning_rate == "cosine" else None,
            make_model,
        )

    def network(self, inputs: int, outputs: int) -> nn.Sequential:
        """A new network. Its layers are numbered from 0, and follow gates if the recipe asks."""
        network = nn.Sequential()
        if any(getattr(part, "on", None) == GATES for part in self.regularizers):
            network.add_module("gates", Gates(inputs))
        layers: list[nn.Module] = []
        for size in self.hidden_layer_sizes:
            layers += nn.Linear(inputs, size, dtype=float32), ACTIVATIONS[self.activation]()
            inputs = size
        for number, layer in enumerate([*layers, nn.Linear(inputs, outputs, dtype=float32)]):
            network.add_module(str(number), layer)
        return network


class Point(NamedTuple):
    """A plan's settings for `USUAL_ROWS` rows."""

    style: Style
    rate: float
    decay: float
    group_lasso: float
    lasso: float
    noise: float = 0.0
    dropout: float = 0.0
    input_dropout: float = 0.0
    smoothing: float = 0.0
    gate_lasso: float = 0.0
    mixup: float = 0.0
    depth: int = 2
    width: int = 32
    activation: str = "gelu"
    steps: int = 300


def plan_at(point: Point, rows: int, classifies: bool, given: dict[str, Any]) -> Plan:
    """More rows get wider layers, more and larger batches, and weaker regularizers."""
    growth = rows / USUAL_ROWS
    more = max(growth, 1)
    width = point.width * (1 if growth < 10 else 2 if growth < 200 else 4)
    layers = given.get("hidden_layer_sizes", (width,) * point.depth)
    # Batches of nearly one size leave no tiny last one, whose gradient would be mostly noise.
    batches = math.ceil(rows / given.get("batch_size", 64 * min(more, 512) ** (1 / 3)))
    steps = point.steps * more**0.5

    def weakened(strength: float, power: float) -> float:
        return rounded(strength / (more**power * np.clip(growth, 0.25, 1) ** 0.25))

    recipe: list[reg.Regularizer] = [reg.WeightDecay(weakened(point.decay, 0.5))]
    if point.gate_lasso:
        recipe.append(reg.ProximalL1(weakened(point.gate_lasso, 0.75), on=GATES))
    if point.group_lasso:
        recipe.append(reg.GroupLasso(weakened(point.group_lasso, 0.75), on="0"))
    if point.lasso:
        recipe.append(reg.ProximalL1(weakened(point.lasso, 0.75), on="0"))
    if point.noise:
        recipe.append(reg.GaussianNoise(weakened(point.noise, 0.4)))
    rates = weakened(point.dropout if layers else 0, 0.25), weakened(point.input_dropout, 0.5)
    if any(rates):
        recipe.append(reg.Dropout(*rates))
    if point.mixup and batches < rows:  # a batch of one has nothing to mix
        recipe.append(reg.Mixup(weakened(point.mixup, 0.5)))
    if point.smoothing and classifies:
        recipe.append(reg.LabelSmoothing(weakened(point.smoothing, 0.5)))
    return Plan(
        style=point.style,
        hidden_layer_sizes=layers,
        activation=point.activation,
        regularizers=tuple(recipe),
        learning_rate_init=rounded(point.rate / more**0.2),
        batch_size=math.ceil(rows / batches),
        max_iter=max(10, round(steps / batches)),
    )._replace(**given)
