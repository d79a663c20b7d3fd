"""Weighs candidates by their outputs on held-out rows.

Targets are labels, or a column of standardized numbers for each output. Each row has a `mass`.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

# Both priors are in nats, against the likelihood of all rows, so they fade as the rows grow.
EVENNESS = 1.5  # pulls weights towards equal shares
CAUTION = 5.0  # pulls a temperature towards 1, ever more weakly if the rows insist
SMALLEST_SHARE = 0.05  # of the largest weight: less is not worth its time in `predict`


def surprise(
    outputs: np.ndarray, targets: np.ndarray, mass: np.ndarray
) -> tuple[float, np.ndarray]:
    """The targets' negative log likelihood, and its gradient."""
    if targets.ndim == 2:  # normal errors, with the likeliest variance for each output
        errors = outputs - targets
        variances = mass @ errors**2 / mass.sum() + 1e-12
        return mass.sum() / 2 * np.log(variances).sum(), mass[:, None] * errors / variances
    logs, right = log_softmax(outputs.astype(float), 1), (np.arange(len(targets)), targets)
    gradient = np.exp(logs)
    gradient[right] -= 1
    return -mass @ logs[right], mass[:, None] * gradient


def sharpness(outputs: np.ndarray, targets: np.ndarray, mass: np.ndarray) -> float:
    """The factor that calibrates logits, one over their temperature. It is 1 for regression."""
    if targets.ndim == 2:
        return 1.0

    def cost(log: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = outputs * np.exp(log)
        value, gradient = surprise(scaled, targets, mass)
        prior, pull = CAUTION * np.log1p(log @ log), CAUTION * 2 * log / (1 + log @ log)
        return value + prior, (gradient * scaled).sum() + pull

    return float(np.exp(minimize(cost, np.zeros(1), jac=True, bounds=[(-9, 3)]).x[0]))


def shares(outputs: np.ndarray, targets: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """A weight for each candidate, along the first axis of `outputs`. They sum to 1."""

    def cost(logits: np.ndarray) -> tuple[float, np.ndarray]:
        weights, prior = softmax(logits), EVENNESS * log_softmax(logits)
        value, gradient = surprise(np.tensordot(weights, outputs, 1), targets, mass)
        slopes = np.tensordot(outputs, gradient, 2) + prior
        return value + weights @ prior, weights * (slopes - weights @ slopes)

    weights = softmax(minimize(cost, np.zeros(len(outputs)), jac=True, method="L-BFGS-B").x)
    weights[weights < SMALLEST_SHARE * weights.max()] = 0
    return weights / weights.sum()
