"""Weighs candidates by their outputs on held-out rows, which lie along the first axis."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from tinyreg.sklearn.objectives import Cost

EVENNESS = 3.0  # the strength in nats of a prior that pulls the weights towards equal shares
SMALLEST_SHARE = 0.05  # of the largest weight: less is not worth its time in `predict`
STEP, MOST_STEPS = 0.25, 6  # a scorer moves this share of the weight at a time, so often


def likeliest_shares(outputs: np.ndarray, cost_of: Callable[[np.ndarray], Cost]) -> np.ndarray:
    """A weight for each candidate. They sum to 1."""

    def cost(logits: np.ndarray) -> Cost:
        weights, prior = softmax(logits), EVENNESS * log_softmax(logits)
        value, gradient = cost_of(np.tensordot(weights, outputs, 1))
        slopes = np.tensordot(outputs, gradient, 2) + prior
        return value + weights @ prior, weights * (slopes - weights @ slopes)

    weights = softmax(minimize(cost, np.zeros(len(outputs)), jac=True, method="L-BFGS-B").x)
    weights[weights < SMALLEST_SHARE * weights.max()] = 0
    return weights / weights.sum()


def best_scoring_shares(shares: np.ndarray, score_of: Callable[[np.ndarray], float]) -> np.ndarray:
    """Move weight to one candidate at a time, for as long as that raises the score.

    Scores such as accuracy are noisy, so this starts from the likeliest shares and stays near.
    """
    best = score_of(shares)
    for _ in range(MOST_STEPS):
        moves = (1 - STEP) * shares + STEP * np.eye(len(shares))
        scores = np.array([score_of(move) for move in moves])
        if not (scores > best).any():
            break
        shares, best = moves[np.nanargmax(scores)], np.nanmax(scores)
    return shares
