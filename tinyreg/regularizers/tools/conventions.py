"""Strengths as other libraries and papers write them.

Ours is λ in: mean data loss + λ·½Σw² (or λ·Σ|w|), and for dropout the probability of dropping.
With n training `rows`:

    "weight_decay"        d of PyTorch's SGD or Adam                    d
    "over_rows"           c in a penalty written c/(2n)·Σw²             c / n
    "keras_l2"            c of Keras's L2                               2c
    "ridge_alpha"         scikit-learn's Ridge, for ½ squared error     alpha / n
    "logistic_c"          scikit-learn's LogisticRegression             1 / (C·n)
    "mlp_alpha"           scikit-learn's MLPClassifier                  alpha / batch_size
    "gaussian_variance"   σ² of a Gaussian prior                        1 / (n·σ²)
    "laplace_scale"       β of a Laplace prior, for L1                  1 / (n·β)
    "keep_probability"    q of dropout                                  1 − q
"""

import math
from typing import NamedTuple

from tinyreg._arguments import require_range


class _Rule(NamedTuple):
    """λ = factor · value / count, or with `inverse`, 1 / (value · count)."""

    over: str = ""  # the name of the count
    inverse: bool = False
    factor: float = 1.0


_RULES = {
    "weight_decay": _Rule(),
    "over_rows": _Rule("rows"),
    "keras_l2": _Rule(factor=2.0),
    "ridge_alpha": _Rule("rows"),
    "logistic_c": _Rule("rows", inverse=True),
    "mlp_alpha": _Rule("batch_size"),
    "gaussian_variance": _Rule("rows", inverse=True),
    "laplace_scale": _Rule("rows", inverse=True),
}


def strength_from(
    convention: str, value: float, *, rows: int | None = None, batch_size: int | None = None
) -> float:
    """Our strength for another convention's value: `strength_from("logistic_c", 1, rows=200)`."""
    return _convert(convention, value, {"rows": rows, "batch_size": batch_size}, 1)


def strength_to(
    convention: str, strength: float, *, rows: int | None = None, batch_size: int | None = None
) -> float:
    """Another convention's value for our strength: the inverse of `strength_from`."""
    return _convert(convention, strength, {"rows": rows, "batch_size": batch_size}, -1)


def _convert(convention: str, value: float, counts: dict[str, int | None], direction: int) -> float:
    if convention == "keep_probability":
        if not 0 <= value <= 1:
            raise ValueError(f"a probability lies from 0 to 1, not at {value}")
        return 1 - value
    if convention not in _RULES:
        known = [*_RULES, "keep_probability"]
        raise ValueError(f"there is no convention {convention!r}: choose one of {known}")
    require_range(value, "a strength", at_least=0)
    rule = _RULES[convention]
    count = counts.get(rule.over, 1)
    if count is None or not count >= 1:
        raise ValueError(f"{convention!r} depends on {rule.over}: pass that, not {count}")
    if rule.inverse:
        return 1 / (value * count) if value else math.inf
    return value * (rule.factor / count) ** direction
