"""Values that differ between two runs of the same script: clock readings and generator states.

A checkpoint must ignore those differences when it decides whether a run is the same.
"""

import datetime
import random
import time
from typing import Any

import numpy as np

from tinyreg.ops.random import streams

_IMPORTED = time.time()
_BEFORE_IMPORT = 600  # seconds that a script may have been running before it imported tinyreg


def describe_volatile(value: Any) -> str | None:
    """A description of such a value that is the same in every run, or None for other values."""
    if _is_clock_reading(value):
        return "a time"
    if isinstance(value, streams.Generator):
        return "a generator" + ("" if value.unseeded else f" with the seed {value.initial_seed()}")
    if isinstance(value, np.random.Generator):
        seed = getattr(value.bit_generator.seed_seq, "entropy", None)
        if seed is None or (isinstance(seed, int) and seed >= 2**64):  # NumPy drew 128 bits itself
            return "a generator"
        return f"a generator with the seed {seed}"
    return "a generator" if isinstance(value, random.Random | np.random.RandomState) else None


def _is_clock_reading(value: Any) -> bool:
    """Whether the value looks like a time that was read while this script was running."""
    if isinstance(value, datetime.datetime) and value.year > 2000:
        ages = [(datetime.datetime.now(value.tzinfo) - value).total_seconds()]
    elif type(value) in (int, float) and 100 < value < 1e20:
        ages = [time.time() - value, time.time() - value / 1e9]
        # A reading of `perf_counter` is small enough to be mistaken for a setting. It is recognized
        # by having more than four decimals and at most nine (whole nanoseconds).
        if round(value, 4) != value == round(value, 9):
            ages.append(time.perf_counter() - value)
    else:
        return False
    return any(0 <= age < time.time() - _IMPORTED + _BEFORE_IMPORT for age in ages)
