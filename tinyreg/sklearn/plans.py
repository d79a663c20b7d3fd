"""Ways to train a network on a table: the default one, and those that a search tries."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from tinyreg import nn, optim
from tinyreg import regularizers as reg
from tinyreg.ops.dtypes import float32
from tinyreg.selection import Candidate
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
SMOOTH, STEPPED, PLAIN = Style(whitened=True), Style(8, 2.0, 2.0), Style(bins=0)
USUAL_ROWS = 240  # the numbers below suit so many training rows; `_plan` scales them to others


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

    def candidate(self, inputs: int, outputs: int) -> Candidate:
        """This plan, for a network with so many inputs and outputs."""
        cosine = functools.partial(optim.lr_scheduler.CosineAnnealingLR, T_max=self.max_iter)
        return Candidate(
            self.regularizers,
            functools.partial(SOLVERS[self.solver], lr=self.learning_rate_init),
            self.max_iter,
            self.batch_size,
            cosine if self.learning_rate == "cosine" else None,
            functools.partial(self.network, inputs, outputs),
        )

    def network(self, inputs: int, outputs: int) -> nn.Sequential:
        """A new, untrained network."""
        layers: list[nn.Module] = []
        for size in self.hidden_layer_sizes:
            layers += nn.Linear(inputs, size, dtype=float32), ACTIVATIONS[self.activation]()
            inputs = size
        return nn.Sequential(*layers, nn.Linear(inputs, outputs, dtype=float32))


class Point(NamedTuple):
    """A point of the search space. The defaults are the default recipe."""

    style: Style = SMOOTH
    depth: int = 2
    activation: str = "gelu"
    rate: float = 0.02
    steps: int = 300
    decay: float = 0.2
    group_lasso: float = 0.01
    lasso: float = 0.002
    noise: float = 0.1
    dropout: float = 0.3
    input_dropout: float = 0.05
    smoothing: float = 0.03


REGRESSION = Point(steps=500, group_lasso=0.005, lasso=0.001, noise=0, dropout=0.1, input_dropout=0)


def propose(rows: int, classifies: bool, count: int | str, given: dict[str, Any]) -> list[Plan]:
    """The default plan, then others up to `count`. Each has the `given` settings."""
    if count == "auto":
        count = round(np.clip(64 * (USUAL_ROWS / rows) ** 0.4, 6, 64))
    random = np.random.default_rng(0)  # so a longer search includes every shorter one
    points = [Point() if classifies else REGRESSION]
    points += (_draw(random, index, classifies) for index in range(int(count) - 1))
    return [_plan(point, rows, classifies, given) for point in points]


def _draw(random: np.random.Generator, index: int, classifies: bool) -> Point:
    def among(*options: Any) -> Any:
        return options[random.integers(len(options))]

    def between(low: float, high: float) -> float:
        return low * (high / low) ** random.random()

    # Numbers may be nearly free of noise, which calls for weaker recipes than labels ever do.
    force = 1 if classifies else among(1, 1, 0.3, 0.1)
    sparsity, grouped = force * between(0.25, 3), among(0, 0.5, 0.5, 1)
    styles = (
        STEPPED,
        SMOOTH,
        Style(),
        STEPPED._replace(whitened=True),
        PLAIN._replace(whitened=True),
        STEPPED,
        SMOOTH,
        PLAIN,
    )
    return Point(
        style=styles[index % len(styles)],
        depth=among(1, 2, 2, 3),
        activation=among("gelu", "gelu", "relu"),
        rate=between(0.01, 0.05),
        steps=300 if force == 1 else 600,
        decay=force * between(0.08, 1),
        group_lasso=0.016 * sparsity * grouped,
        lasso=0.004 * sparsity * (1 - grouped),
        noise=force * among(0, 0, 0.1, 0.2, 0.4),
        dropout=force * among(0, 0.1, 0.2, 0.35),
        input_dropout=force * among(0, 0, 0.1),
        smoothing=among(0, 0.02, 0.05),
    )


def _plan(point: Point, rows: int, classifies: bool, given: dict[str, Any]) -> Plan:
    """More rows get wider layers, more and larger batches, and weaker regularizers."""
    growth = rows / USUAL_ROWS
    more = max(growth, 1)
    width = 64 if growth < 10 else 128
    # Batches of nearly one size leave no tiny last one, whose gradient would be mostly noise.
    batches = math.ceil(rows / given.get("batch_size", 64 * min(more, 512) ** (1 / 3)))
    steps = point.steps * more**0.5

    def weakened(strength: float, power: float) -> float:
        return _rounded(strength / (more**power * np.clip(growth, 0.25, 1) ** 0.25))

    recipe: list[reg.Regularizer] = [reg.WeightDecay(weakened(point.decay, 0.5))]
    if point.group_lasso:
        recipe.append(reg.GroupLasso(weakened(point.group_lasso, 0.75), on="0"))
    if point.lasso:
        recipe.append(reg.ProximalL1(weakened(point.lasso, 0.75), on="0"))
    if point.noise:
        recipe.append(reg.GaussianNoise(weakened(point.noise, 0.4)))
    if point.dropout or point.input_dropout:
        recipe.append(
            reg.Dropout(weakened(point.dropout, 0.25), weakened(point.input_dropout, 0.5))
        )
    if point.smoothing and classifies:
        recipe.append(reg.LabelSmoothing(weakened(point.smoothing, 0.5)))
    return Plan(
        style=point.style,
        hidden_layer_sizes=(width,) * point.depth,
        activation=point.activation,
        regularizers=tuple(recipe),
        learning_rate_init=_rounded(point.rate / more**0.2),
        batch_size=math.ceil(rows / batches),
        max_iter=max(10, round(steps / batches)),
    )._replace(**given)


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
