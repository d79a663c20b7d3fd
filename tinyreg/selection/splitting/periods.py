"""Splits in the order of time that keep each period whole."""

import datetime
import re
from numbers import Real
from typing import Any

import numpy as np

from tinyreg.training.copies import Split

# Dates in these forms sort as text in the order of time.
ISO_DATE = re.compile(r"\d{4}(-\d\d(-\d\d([T ]\d\d[\d:.]*Z?)?)?|-?Q\d|-?W\d\d)")


def period_splits(cv: Any, labels: np.ndarray, periods: np.ndarray) -> list[Split]:
    """The splits of a `TimeSeriesSplit`, with each cut moved on to the start of a period.

    `labels` name each row's period as the user did, and `periods` number them in sorted order.
    """
    order = _in_time_order(labels, periods)
    starts = np.flatnonzero(np.diff(periods[order], prepend=-1, append=-1))
    pairs = []
    for _, held_out in cv.split(order):
        start, stop = starts[starts.searchsorted([held_out[0], held_out[-1] + 1])]
        end = starts[starts <= start - cv.gap][-1]
        begin = starts[starts.searchsorted(end - (cv.max_train_size or end))]
        if begin < end and start < stop:
            pairs.append((order[begin:end], order[start:stop]))
    if not pairs:
        raise ValueError(
            "no split of this TimeSeriesSplit has a whole period on each side: "
            "pass shorter periods as groups=, or allow more rows on each side"
        )
    return pairs


def _in_time_order(labels: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """The rows, earliest first. Dates tell the time; with other labels, the order of rows does."""
    if all(map(_is_time, labels[np.unique(periods, return_index=True)[1]])):
        return np.argsort(periods, kind="stable")
    steps = np.diff(periods)
    scattered = np.count_nonzero(steps) > periods.max()
    falls = isinstance(labels[0], Real) and (steps < 0).any() and not _wraps_around(labels)
    if scattered or falls:
        raise ValueError(
            "TimeSeriesSplit needs the rows in time order, but the periods in groups= "
            f"{'recur' if scattered else 'run backwards'}: sort the rows by time and give each "
            "period its own rising number, or pass dates as groups="
        )
    return np.arange(len(periods))


def _is_time(label: Any) -> bool:
    if isinstance(label, str):
        return bool(ISO_DATE.fullmatch(label))
    kinds = np.datetime64 | np.timedelta64 | datetime.date | datetime.timedelta
    return isinstance(label, kinds) or hasattr(label, "to_timestamp")  # pandas' periods


def _wraps_around(numbers: np.ndarray) -> bool:
    """Whether these could be months, weeks or days that start over once, at the new year."""
    restarts = numbers[1:][numbers[1:] < numbers[:-1]]
    in_a_year = numbers[-1] < numbers[0] and numbers.max() <= 366
    return len(restarts) == 1 and restarts[0] in (0, 1) and in_a_year and numbers.max() > 1
