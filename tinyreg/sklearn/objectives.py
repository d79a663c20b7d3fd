"""What the networks predict: each kind of target with its loss, likelihood and calibration.

Targets are labels, or a column of scaled numbers for each output.
"""

import abc
import dataclasses
import functools
import math
from typing import Any

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import expit, log_softmax, ndtr, xlogy

from tinyreg import nn
from tinyreg._tensor import Tensor
from tinyreg.ops.base.creation import full
from tinyreg.ops.base.dtypes import float32

PRIOR_STRENGTH = 5.0  # in nats, against the likelihood of all rows, so it fades as the rows grow
LARGEST_LOG = 30.0  # of a mean count over the average one, so that no exponential overflows

Cost = tuple[float, np.ndarray]  # a value, and its gradient with respect to the outputs


@dataclasses.dataclass(frozen=True)
class Objective(abc.ABC):
    """A task for networks with so many `outputs`."""

    outputs: int
    classifies = False

    @abc.abstractmethod
    def loss(self) -> Any:
        """The loss to train by."""

    @abc.abstractmethod
    def cost(self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Cost:
        """The negative log-likelihood of some weighted rows, up to a constant."""

    @property
    def alpha_scale(self) -> float:
        """Our loss over scikit-learn's, which halves squared errors and sums over the outputs."""
        return 2 / self.outputs

    def calibration(
        self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """The most probable factor and shifts for a classifier's logits, under a prior at 1 and 0.

        The shifts matter for rare classes, which a network finds less often in new rows.
        """

        def cost(point: np.ndarray) -> Cost:
            log, shifts = point[0], point[1:]
            scaled = outputs * np.exp(log)
            value, gradient = self.cost(scaled + shifts, targets, weights)
            prior = PRIOR_STRENGTH * (np.log1p(log**2) + shifts @ shifts / 2)
            slope = (gradient * scaled).sum() + PRIOR_STRENGTH * 2 * log / (1 + log**2)
            return value + prior, np.r_[slope, gradient.sum(0) + PRIOR_STRENGTH * shifts]

        best = np.zeros(1 + self.outputs)
        if self.classifies:
            best = minimize(cost, best, jac=True, bounds=[(-9, 3)] + [(-9, 9)] * self.outputs).x
        return float(np.exp(best[0])), best[1:]

    def offset(self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Any:
        """What to add to a blend's outputs, judged by those on held-out rows."""
        return 0.0

    def predictions(self, outputs: np.ndarray) -> np.ndarray:
        """A regressor's outputs, on the scale of its targets."""
        return outputs


class Classes(Objective):
    """One class for each row."""

    classifies, alpha_scale = True, 1.0

    def loss(self) -> Any:
        return nn.CrossEntropyLoss()

    def cost(self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Cost:
        logs, right = log_softmax(outputs.astype(float), 1), (np.arange(len(targets)), targets)
        gradient = np.exp(logs)
        gradient[right] -= 1
        return -weights @ logs[right], weights[:, None] * gradient


class Labels(Objective):
    """Several labels for each row, as a 0 or a 1 for each output."""

    classifies = True

    @property
    def alpha_scale(self) -> float:
        return 1 / math.sqrt(self.outputs)

    def loss(self) -> Any:
        # A plain mean over many labels would be weak beside the regularizers.
        return nn.BCEWithLogitsLoss(full((self.outputs,), math.sqrt(self.outputs), dtype=float32))

    def cost(self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Cost:
        outputs = outputs.astype(float)
        losses = np.logaddexp(0, outputs) - targets * outputs
        return weights @ losses.sum(1), weights[:, None] * (expit(outputs) - targets)


class Means(Objective):
    """Squared errors."""

    def loss(self) -> Any:
        return nn.MSELoss()

    def cost(self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Cost:
        errors = outputs - targets
        return _with_best_scale(errors**2, 2 * errors, weights / 2)


@dataclasses.dataclass(frozen=True)
class Counts(Objective):
    """Poisson deviance, for targets with a mean of 1.

    An output is the log of the mean over `spread`, so that it is about as large as a z-score.
    """

    spread: float

    def loss(self) -> Any:
        return functools.partial(_deviance, self.spread)

    def cost(self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Cost:
        means = self.predictions(outputs)
        deviances = xlogy(targets, targets / means) - targets + means
        return _with_best_scale(deviances, self.spread * (means - targets), weights / 2)

    def offset(self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Any:
        """Makes the predictions add up to the targets. A mean of logs falls short of that."""
        ratio = (weights @ targets + 1) / (weights @ self.predictions(outputs) + 1)
        return np.log(ratio) / self.spread

    def predictions(self, outputs: np.ndarray) -> np.ndarray:
        return np.exp(np.clip(self.spread * outputs.astype(float), -LARGEST_LOG, LARGEST_LOG))


@dataclasses.dataclass(frozen=True)
class Quantiles(Objective):
    """The pinball loss, for a value that the target stays below with the chance `level`."""

    level: float

    def loss(self) -> Any:
        return functools.partial(_pinball, self.level)

    def cost(self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Cost:
        slopes = (outputs > targets) - self.level
        return _with_best_scale(slopes * (outputs - targets), slopes, weights)

    def offset(self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Any:
        """Puts the right share of the targets below the predictions."""
        return np.array(
            [_quantile(errors, weights, self.level) for errors in (targets - outputs).T]
        )


def _quantile(values: np.ndarray, weights: np.ndarray, level: float) -> float:
    """A quantile of the values' distribution, smoothed by a normal kernel of the usual width.

    On small tables, the plain quantile varies more and leaves too many targets in the tail.
    """
    plain, low, high = np.quantile(
        values, [level, 0.25, 0.75], method="inverted_cdf", weights=weights
    )
    width = min(values.std(), (high - low) / 1.35) * (4 / len(values)) ** (1 / 3)
    if width < 1e-9:  # most values are equal
        return plain

    def excess(point: float) -> float:
        return np.average(ndtr((point - values) / width), weights=weights) - level

    return brentq(excess, values.min() - 10 * width, values.max() + 10 * width)


def _deviance(spread: float, output: Tensor, target: Tensor) -> Tensor:
    log = spread * output
    return (log.clamp(max=LARGEST_LOG).exp() - target * log).mean() * (2 / spread**2)


def _pinball(level: float, output: Tensor, target: Tensor) -> Tensor:
    # The factor gives the gradient the same size at any level, so that one recipe suits all.
    error, factor = output - target, 1 / math.sqrt(level * (1 - level))
    return (error.relu() - level * error).mean() * factor


def _with_best_scale(losses: np.ndarray, slopes: np.ndarray, weights: np.ndarray) -> Cost:
    """The cost of errors whose likelihood has a free scale for each output, such as a variance."""
    scales = weights @ losses / weights.sum() + 1e-12
    return weights.sum() * np.log(scales).sum(), weights[:, None] * slopes / scales
