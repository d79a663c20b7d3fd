"""The inputs that columns of numbers and of text give a network."""

import itertools
import re
from collections import Counter
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from tinyreg.sklearn import tables

MOST_TERMS = 256  # for each column, so that the width does not grow with the rows


class Style(NamedTuple):
    """How to encode: the bins, the z-scores' soft limit, and the scale of each kind of input.

    Whitened inputs are a decorrelated copy of the z-scores. `ridge` bounds their magnification.
    """

    bins: int = 4
    limit: float = 3.0
    score_scale: float = 1.0
    bin_scale: float = 1.0
    flag_scale: float = 1.5
    whitened_scale: float = 0.0
    ridge: float = 0.01


class Scale:
    """What a column of numbers gives: a z-score, ramps between quantiles, and a flag for gaps.

    Two distinct values make one ramp, and one makes nothing. Its inputs begin at `start`.
    """

    def __init__(self, values: np.ndarray, position: int, start: int, style: Style) -> None:
        known = np.sort(values[~np.isnan(values)])
        self.position, self.start, self.has_gaps = position, start, 0 < len(known) < len(values)
        self.unit = np.abs(known).max(initial=0) or 1.0  # so that no square overflows
        known = known / self.unit if len(known) else np.zeros(1)
        distinct, counts = np.unique(known, return_counts=True)
        self.median, self.mean, self.deviation = known[len(known) // 2], known.mean(), known.std()
        self.graded = len(distinct) > 2
        if self.graded:
            # Otherwise a nearly constant column would get huge z-scores on its few other rows.
            self.height = style.score_scale * min(1, 2 * np.sqrt(1 - counts.max() / len(known)))
            ranks = np.linspace(0, 1, style.bins + 1) * (len(known) - 1)
            knots = np.unique(np.interp(ranks, np.arange(len(known)), known))
            knots = knots if len(knots) > 2 else knots[:1]
        else:
            # A flag that is set in only one row teaches nothing, unless the rows are very few.
            knots = distinct if counts.min() > 1 or len(known) < 20 else distinct[:1]
        rise = style.bin_scale if self.graded else style.flag_scale
        self.ramps = [(low, high, rise) for low, high in itertools.pairwise(knots)]
        self.width = self.graded + len(self.ramps) + self.has_gaps


class Numbers:
    """Applies the scales of all columns at once: their z-scores, their ramps, and their flags."""

    def __init__(self, scales: list[Scale], style: Style) -> None:
        self.style, self.positions = style, [scale.position for scale in scales]
        self.ranges = _by_field([(s.unit, s.median) for s in scales], 2)
        self.scores = _by_field([(s.mean, s.deviation, s.height) for s in scales if s.graded], 3)
        self.ramps = _by_field([ramp for s in scales for ramp in s.ramps], 3)
        rows = [(s.graded, len(s.ramps), s.has_gaps) for s in scales]
        counts = np.array(rows, int).reshape(-1, 3)
        # The column behind each input of a kind.
        self.graded, self.ramped, self.gapped = (np.arange(len(scales)).repeat(n) for n in counts.T)
        sources = np.concatenate([self.graded, self.ramped, self.gapped])
        self.places = np.empty_like(sources)
        self.places[sources.argsort(kind="stable")] = [
            place for s in scales for place in range(s.start, s.start + s.width)
        ]

    def center_on(self, table: Any) -> None:
        """Learn the inputs' means."""
        blocks = tables.blocks(table, len(self.places))
        totals = sum(self.inputs(block, rows.start).sum(1, keepdims=True) for rows, block in blocks)
        self.centers = totals / table.shape[0]

    def inputs(self, block: Any, first_row: int) -> np.ndarray:
        """A row for each of `places`, not yet centered."""
        values = tables.all_numbers(block, self.positions, first_row)
        (unit, median), missing = self.ranges, np.isnan(values)
        with np.errstate(over="ignore"):
            values = np.where(missing, median, _within(values / unit, -1e9, 1e9))
        (mean, deviation, height), (low, high, rise) = self.scores, self.ramps
        z = (values[self.graded] - mean) / deviation
        scores = height * z / np.sqrt(1 + (z / self.style.limit) ** 2)
        ramps = rise * (_within(values[self.ramped], low, high) - low) / (high - low)
        return np.concatenate([scores, ramps, self.style.flag_scale * missing[self.gapped]])


def _by_field(records: list[Any], fields: int) -> tuple[np.ndarray, ...]:
    """Each field of some records, as a column."""
    return tuple(np.array(records).reshape(-1, fields, 1).swapaxes(0, 1).copy())


def _within(values: np.ndarray, low: Any, high: Any) -> np.ndarray:
    return np.minimum(np.maximum(values, low, out=values), high, out=values)  # faster than clip


class Terms:
    """A flag for each category seen twice or more, or for each such word if the column is prose.

    A missing value is a category of its own. An unknown one raises no flag.
    """

    def __init__(self, column: Any, position: int, start: int, style: Style) -> None:
        values = tables.values(column)
        self.position, self.start, self.kinds = position, start, _kinds(values)
        phrases = {value for value in values if isinstance(value, str) and " " in value}
        self.by_word = len(phrases) > max(len(values) / 4, 20)
        counts = Counter(term for value in values for term in self._terms(value))
        common = [term for term, count in counts.most_common() if 1 < count < len(values)]
        kept = common[: 1 if len(counts) == 2 else MOST_TERMS]
        self.places = {term: place for place, term in enumerate(kept)}
        self.shares = np.array([counts[term] / len(values) for term in kept])
        self.scale = style.flag_scale

    def write(self, block: Any, inputs: np.ndarray) -> None:
        name, column = tables.column(block, self.position)
        values, out = tables.values(column), inputs[self.start : self.start + len(self.places)]
        if self.places and (kinds := _kinds(values)) and kinds.isdisjoint(self.kinds):
            raise ValueError(
                f"column {name!r} holds {kinds.pop()}, but held {min(self.kinds)} in fit, "
                "so no value would be known: give it the same dtype"
            )
        for row, value in enumerate(values):
            for term in self._terms(value):
                if term in self.places:
                    out[self.places[term], row] = 1
        out -= self.shares[:, None]
        out *= self.scale

    def _terms(self, value: Any) -> list[Any]:
        if self.by_word and isinstance(value, str):
            return list(dict.fromkeys(re.findall(r"\w+", value.lower())))
        return [value if isinstance(value, Hashable) else repr(value)]


def _kinds(values: list[Any]) -> set[str]:
    return {"text" if isinstance(v, str) else "no text" for v in values if v is not None}
