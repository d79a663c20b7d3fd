"""What even an unchanged script does not repeat: readings of a clock, and generators' states."""

import datetime
import random
import time
from typing import Any

import numpy as np

from tinyreg.ops.random import streams

_IMPORTED = time.time()
_BEFORE_IMPORT = 600  # seconds by which a script's first lines may come before that


def describe_volatile(value: Any) -> str | None:
    """What does stay the same about such a value, or None for any other value."""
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
    """Whether a clock showed this while the script was running."""
    if isinstance(value, datetime.datetime) and value.year > 2000:
        ages = [(datetime.datetime.now(value.tzinfo) - value).total_seconds()]
    elif type(value) in (int, float) and 100 < value < 1e20:
        ages = [time.time() - value, time.time() - value / 1e9]
        # `perf_counter` gives numbers of an everyday size, but always in whole nanoseconds.
        if round(value, 4) != value == round(value, 9):
            ages.append(time.perf_counter() - value)
    else:
        return False
    return any(0 <= age < time.time() - _IMPORTED + _BEFORE_IMPORT for age in ages)
