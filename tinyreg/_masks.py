"""Tells a mask that is given as floats from a measurement."""

import numpy as np

BLOCKED = -1e4  # additive masks use -inf, or a stand-in for it from here down


def is_mask(array: np.ndarray) -> bool:
    """Whether an array holds only 0 and 1, or, as an additive mask does, only 0 and -inf."""
    lowest = array.min(initial=0)
    return bool(((array == 0) | (array == (lowest if lowest <= BLOCKED else 1))).all())
