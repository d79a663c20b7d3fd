"""The plans that the estimators try: the default ones, and the random ones of a search.

The default ones were picked greedily from random ones, for the test loss of their blend on the
development suite of `benchmarks/tables.py`. Variety helps a blend more than any one plan's quality.
"""

from typing import Any

import numpy as np

from tinyreg.sklearn.encoding import Style
from tinyreg.sklearn.plans import Plan, Point, plan_at

LONG = 50_000  # on more rows, a blend gains too little to pay for more than four plans

SMOOTH = Style(whitened_scale=0.5)
LINEAR = Style(bins=0, limit=20, whitened_scale=0.5)
WHITE = Style(bins=0, score_scale=0.3, whitened_scale=1, ridge=0.001)
STEPPED = Style(bins=8, bin_scale=2, flag_scale=2)
FINE = Style(bins=16, score_scale=0.5, bin_scale=1.5, flag_scale=2.5)
STEEP = Style(bins=24, score_scale=0.1, bin_scale=2, flag_scale=4)
BINNED = Style(bins=16, bin_scale=0.7, whitened_scale=0.3)
FINEST = Style(bins=32, bin_scale=0.6, flag_scale=2)
STRAIGHT = Style(bins=0, limit=np.inf, score_scale=0.5, whitened_scale=0.5, ridge=0.001)
STYLES = WHITE, STEPPED, SMOOTH, STEEP, Style(bins=0), BINNED, FINE, LINEAR, FINEST, Style()

# After the style: rate, decay, group lasso, lasso, noise, dropout, input dropout and smoothing.
FOR_LABELS = [
    Point(BINNED, 0.021, 0.53, 0.0074, 0.0018, 0, 0.35, smoothing=0.02),
    Point(LINEAR, 0.047, 0.033, 0.0013, 0.00033, 0.12, 0.087, smoothing=0.05, width=48),
    Point(
        FINEST, 0.032, 0.12, 0.0014, 0, 0.025, 0.087, 0.025, depth=1, width=48, activation="relu"
    ),
    Point(
        WHITE,
        0.016,
        0.085,
        0,
        0.00092,
        0.013,
        0.087,
        0.025,
        0.05,
        mixup=0.4,
        width=48,
        activation="relu",
        steps=600,
    ),
    Point(
        LINEAR,
        0.044,
        0.47,
        0.0063,
        0,
        0.05,
        0.2,
        smoothing=0.05,
        gate_lasso=0.0041,
        depth=1,
        steps=600,
    ),
    Point(STEEP, 0.042, 0.087, 0, 0.0016, 0.05, 0.05, width=64, activation="tanh"),
    Point(STEPPED, 0.019, 0.07, 0, 0.00059, 0.087, smoothing=0.02, mixup=0.4, depth=0),
]
FOR_NUMBERS = [
    Point(FINEST, 0.02, 0.2, 0.005, 0.001, 0.05, 0.05, steps=400),
    Point(LINEAR, 0.021, 0.53, 0.0074, 0.0018, 0, 0.35),
    Point(STEPPED, 0.02, 0.2, 0.005, 0.001, steps=400),
    Point(STRAIGHT, 0.03, 0.01, 0, 0.0005, depth=0, steps=600),  # follows a trend to new values
    Point(STEEP, 0.035, 0.01, 0.00053, 0, 0.01, 0.02, 0.01, depth=1, activation="relu", steps=900),
    Point(LINEAR, 0.024, 0.02, 0, 0.00031, 0.02, 0.035, activation="tanh"),
    Point(BINNED, 0.024, 0.14, 0.0038, 0.00096, 0.5, 0, 0.1, depth=0),
]
ALONE_FOR_LABELS = Point(SMOOTH, 0.016, 0.13, 0.011, 0.0024, 0.2, 0.35, 0.1, 0.05, width=64)
ALONE_FOR_NUMBERS = Point(SMOOTH, 0.016, 0.3, 0.025, 0.005, 0.2, 0.2, 0.05, width=64)
# These rank the columns by their first layer's weights, so no input may mix columns.
FOR_RANKING = [
    Point(Style(bins=0), 0.02, 0.1, 0.008, 0, 0, 0.05, steps=400),
    Point(Style(), 0.02, 0.2, 0.016, 0, 0.1, 0.1),
]
FOR_ERRORS = Point(Style(), 0.02, 0.3, 0.04, 0, 0.2, 0.1, depth=1, width=16, steps=200)


def usual_count(rows: int, inputs: int) -> int:
    """How many plans a search tries. It is fewer where each costs more."""
    return round(max(12, 56 * min(1, 300 / rows) ** 0.45 * min(1, 300 / inputs) ** 0.5))


def propose(rows: int, classifies: bool, count: int | None, given: dict[str, Any]) -> list[Plan]:
    """The default plans, then random ones up to any `count`. Each has the `given` settings."""
    random = np.random.default_rng(0)  # so a longer search includes every shorter one
    points = FOR_LABELS if classifies else FOR_NUMBERS
    points = points[: count or (4 if rows > LONG else None)]
    points += [_draw(random, index, classifies) for index in range((count or 0) - len(points))]
    return [plan_at(point, rows, classifies, given) for point in points]


def alone(rows: int, classifies: bool, given: dict[str, Any]) -> Plan:
    """The plan for a user's own recipe, or for a single network."""
    point = ALONE_FOR_LABELS if classifies else ALONE_FOR_NUMBERS
    return plan_at(point, rows, classifies, given)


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
        width=among(32, 32, 48, 64),
        depth=among(0, 1, 1, 2, 2, 2, 2, 3, 3),
        activation=among("gelu", "gelu", "relu", "tanh"),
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
