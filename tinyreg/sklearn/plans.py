"""Ways to train a network on a table: the default one, and those that a search tries."""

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
SMOOTH = Style(whitened_scale=0.5)
LINEAR = Style(bins=0, limit=20, whitened_scale=0.5)
WHITE = Style(bins=0, score_scale=0.3, whitened_scale=1, ridge=0.001)
STEPPED = Style(bins=8, bin_scale=2, flag_scale=2)
FINE = Style(bins=16, score_scale=0.5, bin_scale=1.5, flag_scale=2.5)
STEEP = Style(bins=24, score_scale=0.1, bin_scale=2, flag_scale=4)
# Variety among the encodings helps a blend more than the quality of any one of them.
STYLES = WHITE, STEPPED, SMOOTH, STEEP, Style(bins=0), SMOOTH, FINE, LINEAR, Style()
GATES = "gates.factors"
USUAL_ROWS = 240  # the numbers below suit so many training rows; `plan_at` scales them to others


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
    """A point of the search space."""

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
    width: int = 64
    activation: str = "gelu"
    steps: int = 300


# One for noisy targets, one for clean ones, and one for targets that jump at thresholds.
FOR_LABELS = [
    Point(SMOOTH, 0.016, 0.13, 0.011, 0.0024, 0.2, 0.35, input_dropout=0.1, smoothing=0.05),
    Point(SMOOTH, 0.035, 0.13, 0.0035, 0.0006, dropout=0.1, smoothing=0.05),
    Point(FINE, 0.035, 0.2, 0.012, 0.001, noise=0.3, smoothing=0.03, depth=3, activation="relu"),
]
FOR_NUMBERS = [
    Point(SMOOTH, 0.016, 0.3, 0.025, 0.005, noise=0.2, dropout=0.2, input_dropout=0.05),
    Point(LINEAR, 0.015, 0.05, 0.001, 0.0002, steps=600),
    Point(STEPPED, 0.02, 0.2, 0.005, 0.001, noise=0.05, dropout=0.05, steps=600),
]
# These rank the columns by their first layer's weights, so no input may mix columns.
FOR_RANKING = [
    Point(Style(bins=0), 0.02, 0.1, 0.008, 0, dropout=0.05, width=32, steps=400),
    Point(Style(), 0.02, 0.2, 0.016, 0, noise=0.1, dropout=0.1, width=32),
]
FOR_ERRORS = Point(
    Style(), 0.02, 0.3, 0.04, 0, noise=0.2, dropout=0.1, depth=1, width=16, steps=200
)


def usual_count(rows: int, inputs: int) -> int:
    """How many plans a search tries. It is fewer where each costs more."""
    return round(max(6, 56 * min(1, 300 / rows) ** 0.45 * min(1, 300 / inputs) ** 0.5))


def propose(rows: int, classifies: bool, count: int | None, given: dict[str, Any]) -> list[Plan]:
    """The default plans, then random ones up to any `count`. Each has the `given` settings."""
    random = np.random.default_rng(0)  # so a longer search includes every shorter one
    points = (FOR_LABELS if classifies else FOR_NUMBERS)[:count]
    points += [_draw(random, index, classifies) for index in range((count or 0) - len(points))]
    return [plan_at(point, rows, classifies, given) for point in points]


def _draw(random: np.random.Generator, index: int, classifies: bool) -> Point:
    def among(*options: Any) -> Any:
        return options[random.integers(len(options))]

    def between(low: float, high: float) -> float:
        return low * (high / low) ** random.random()

    # Numbers may be nearly free of noise, which calls for weaker recipes than labels ever do.
    force = 1 if classifies else among(1, 1, 0.3, 0.1)
    sparsity, grouped = force * between(0.25, 2.5), among(0, 0.5, 0.5, 1)
    style, gated = STYLES[index % len(STYLES)], among(False, False, True)
    sparsity /= 1 + gated
    return Point(
        style=style,
        width=among(64, 64, 64, 128),
        depth=among(0, 1, 1, 2, 2, 2, 2, 3, 3),
        activation=among("gelu", "gelu", "relu"),
        rate=between(0.01, 0.05),
        steps=300 if force == 1 else 600,
        decay=force * between(0.08, 0.5),
        group_lasso=0.016 * sparsity * grouped,
        lasso=0.004 * sparsity * (1 - grouped),
        gate_lasso=gated * force * between(0.003, 0.02),
        noise=force * style.bin_scale * among(0, 0.05, 0.1, 0.2, 0.35),
        mixup=force * among(0, 0, 0, 0, 0.4),
        dropout=force * among(0, 0.1, 0.2, 0.35),
        input_dropout=force * among(0, 0, 0.1),
        smoothing=among(0, 0.02, 0.05),
    )


def plan_at(point: Point, rows: int, classifies: bool, given: dict[str, Any]) -> Plan:
    """More rows get wider layers, more and larger batches, and weaker regularizers."""
    growth = rows / USUAL_ROWS
    more = max(growth, 1)
    layers = given.get(
        "hidden_layer_sizes", (point.width * (1 if growth < 10 else 2),) * point.depth
    )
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
