"""Fits a temperature to held-out logits. SciPy's optimizers make this module slow to import."""

import math
from collections.abc import Callable

from scipy.optimize import brentq, minimize_scalar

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
