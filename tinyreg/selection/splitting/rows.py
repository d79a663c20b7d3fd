"""Rows of arrays, or of tuples and dicts of arrays that all have the same number of rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyreg._nested import leaves, map_leaves, marked


def count(nest: Any) -> int:
    return len(leaves(nest)[0])


def take(nest: Any, rows: np.ndarray | slice) -> Any:
    return marked(map_leaves(lambda array: array[rows], nest))


def spread_sample(nest: Any, most: int) -> Any:
    """At most so many rows, evenly spaced."""
    return take(nest, slice(None, None, -(-count(nest) // most)))


def end_to_end(nests: Sequence[Any]) -> Any:
    return map_leaves(lambda *arrays: np.concatenate(arrays), *nests)
