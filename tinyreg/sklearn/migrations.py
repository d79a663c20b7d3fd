"""Brings the estimators in pickles of 0.1.0 up to date."""

import itertools
from typing import Any

import numpy as np

from tinyreg.sklearn.columns import Numbers, Scale, Style, Terms


def joined_columns(parts: list[Any], edges: np.ndarray, rotations: list[Any]) -> dict[str, Any]:
    """An encoder's state, from one with a part for each column."""
    terms, scales, style, centers = [], [], Style(), np.zeros((edges[-1], 1))
    for position, (part, start) in enumerate(zip(parts, edges.tolist(), strict=False)):
        part.position, part.start = position, start
        if isinstance(part, Terms):
            terms.append(part)
        elif part.width:
            scales.append(_scale(part))
            style, centers[start : start + part.width] = part.style, part.centers
    numbers = Numbers(scales, style)
    numbers.centers = centers[numbers.places]
    width = max(int(edges[-1]) + sum(len(block) for block, _ in rotations), 1)
    return {"terms": terms, "numbers": numbers, "rotations": rotations, "width": width}


def _scale(part: Any) -> Scale:
    scale, rise = (
        object.__new__(Scale),
        part.style.bin_scale if part.graded else part.style.flag_scale,
    )
    vars(scale).update(
        vars(part), has_gaps=part.flags_missing, height=vars(part).get("score_scale")
    )
    scale.ramps = [(low, high, rise) for low, high in itertools.pairwise(part.knots)]
    return scale
