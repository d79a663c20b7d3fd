"""Fits a temperature to held-out logits. SciPy's optimizers make this module slow to import.

A study takes the temperature with the lowest loss, whatever the loss is. An estimator may have very
few rows, so it uses their likelihood and a prior.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq, minimize, minimize_scalar
from scipy.special import log_softmax

PRIOR_STRENGTH = 5.0  # in nats, against the likelihood of all rows, so it fades as the rows grow
LEAST_LOSS = 3.0  # in nats over all rows: no error in n rows shows only a rate below 3 / n


def best_temperature(loss_at: Callable[[float], float]) -> float:
    """The temperature with the lowest loss, rounded so that a printed recipe repeats it exactly."""
    best = minimize_scalar(
        lambda log: loss_at(math.exp(log)), bounds=(-4, 6), options={"xatol": 0.01}
    )
    return float(f"{math.exp(best.x):.4g}")


def supported_temperature(loss_at: Callable[[float], float], best: float, rows: int) -> float:
    """`best`, unless that makes a model surer than so few rows can justify.

    If every row is right, the loss falls without end as the temperature does, and the model's first
    mistake on new data would then cost hundreds of nats.
    """
    least = LEAST_LOSS / rows
    if best >= 1 or not loss_at(best) < least:
        return best
    if loss_at(1.0) <= least:
        return 1.0
    return float(f"{brentq(lambda t: loss_at(t) - least, best, 1.0, xtol=1e-4):.4g}")


def negative_log_likelihood(
    outputs: np.ndarray, targets: np.ndarray, row_weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """Its value and its gradient, for labels or for a column of numbers for each output."""
    if targets.ndim == 2:  # normal errors, with the likeliest variance for each output
        errors = outputs - targets
        variances = row_weights @ errors**2 / row_weights.sum() + 1e-12
        return row_weights.sum() / 2 * np.log(variances).sum(), row_weights[
            :, None
        ] * errors / variances
    logs, right = log_softmax(outputs.astype(float), 1), (np.arange(len(targets)), targets)
    gradient = np.exp(logs)
    gradient[right] -= 1
    return -row_weights @ logs[right], row_weights[:, None] * gradient


def inverse_temperature(outputs: np.ndarray, targets: np.ndarray, row_weights: np.ndarray) -> float:
    """The most probable factor for the logits, under a prior around 1. It is 1 for regression."""
    if targets.ndim == 2:
        return 1.0

    def cost(log: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = outputs * np.exp(log)
        value, gradient = negative_log_likelihood(scaled, targets, row_weights)
        prior = PRIOR_STRENGTH * np.log1p(log @ log)
        pull = PRIOR_STRENGTH * 2 * log / (1 + log @ log)
        return value + prior, (gradient * scaled).sum() + pull

    return float(np.exp(minimize(cost, np.zeros(1), jac=True, bounds=[(-9, 3)]).x[0]))
