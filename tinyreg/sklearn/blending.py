"""Weighs candidates by their outputs on held-out rows.

Targets are labels, or a column of standardized numbers for each output.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from tinyreg.selection.scoring.calibration import negative_log_likelihood

EVENNESS = 1.5  # the strength in nats of a prior that pulls the weights towards equal shares
SMALLEST_SHARE = 0.05  # of the largest weight: less is not worth its time in `predict`


def shares(outputs: np.ndarray, targets: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
    """A weight for each candidate, along the first axis of `outputs`. They sum to 1."""

    def cost(logits: np.ndarray) -> tuple[float, np.ndarray]:
        weights, prior = softmax(logits), EVENNESS * log_softmax(logits)
        blend = np.tensordot(weights, outputs, 1)
        value, gradient = negative_log_likelihood(blend, targets, row_weights)
        slopes = np.tensordot(outputs, gradient, 2) + prior
        return value + weights @ prior, weights * (slopes - weights @ slopes)

    weights = softmax(minimize(cost, np.zeros(len(outputs)), jac=True, method="L-BFGS-B").x)
    weights[weights < SMALLEST_SHARE * weights.max()] = 0
    return weights / weights.sum()
