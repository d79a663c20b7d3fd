"""Turns the columns of a table into inputs that a network learns well from."""

import re
from collections import Counter
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from tinyreg.sklearn import tables
from tinyreg.training.arrays import numbers

MOST_TERMS = 256  # for each column, so that the width does not grow with the rows
MOST_WHITENED = 128  # columns at once, so that the work does not grow with their square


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


class Encoder:
    """Learns an encoding from a table, and applies it to tables with the same columns."""

    def __init__(self, table: Any, style: Style) -> None:
        self.parts = [
            (Terms if tables.holds_text(column) else Numbers)(column, name, style)
            for name, column in tables.columns(table)
        ]
        self.edges = np.cumsum([0, *(part.width for part in self.parts)])
        self.rotations: list[tuple[np.ndarray, np.ndarray]] = []
        if style.whitened_scale:
            scores = self.edges[:-1][[part.graded for part in self.parts]]
            inputs = self(table)
            for start in range(0, len(scores), MOST_WHITENED):
                block = scores[start : start + MOST_WHITENED]
                self.rotations.append((block, _whitening(inputs[:, block], style)))

    @property
    def width(self) -> int:
        """How many inputs. If all columns are constant, there is one, of zeros."""
        return max(1, int(self.edges[-1]) + sum(len(block) for block, _ in self.rotations))

    def __call__(self, table: Any) -> np.ndarray:
        """The inputs, as float32 with a mean of zero over the table that was learned from."""
        inputs = np.zeros((self.width, table.shape[0]), np.float32)
        for index, (_, column) in enumerate(tables.columns(table)):
            self.parts[index].write(column, inputs[self.edges[index] : self.edges[index + 1]])
        start = self.edges[-1]
        for block, rotation in self.rotations:
            inputs[start : start + len(block)] = rotation @ inputs[block]
            start += len(block)
        return np.ascontiguousarray(inputs.T)


def unencoded(table: Any) -> np.ndarray:
    """A table's numbers as they are."""
    return numbers(table, "the inputs")


class Numbers:
    """A z-score with soft limits, ramps between quantiles, and a flag for missing values.

    Two distinct values make one flag, and one makes nothing.
    """

    def __init__(self, column: Any, name: Any, style: Style) -> None:
        values = tables.numbers(column, name)
        known = np.sort(values[~np.isnan(values)])
        self.name, self.style, self.flags_missing = name, style, 0 < len(known) < len(values)
        self.unit = np.abs(known).max(initial=0) or 1.0  # so that no square overflows
        known = known / self.unit if len(known) else np.zeros(1)
        distinct, counts = np.unique(known, return_counts=True)
        self.median, self.mean, self.deviation = known[len(known) // 2], known.mean(), known.std()
        self.graded = len(distinct) > 2
        if self.graded:
            # A column that is nearly always the same would else shout on its few other rows.
            variety = min(1, 2 * np.sqrt(1 - counts.max() / len(known)))
            self.score_scale = style.score_scale * variety
            knots = np.unique(np.quantile(known, np.linspace(0, 1, style.bins + 1)))
            self.knots = knots if len(knots) > 2 else knots[:1]
        else:
            # A flag raised once teaches nothing, unless the rows are very few.
            self.knots = distinct if counts.min() > 1 or len(known) < 20 else distinct[:1]
        self.width = self.graded + len(self.knots) - 1 + self.flags_missing
        self.centers = self._inputs(values).mean(1, keepdims=True)

    def write(self, column: Any, out: np.ndarray) -> None:
        if self.width:  # a column that was empty may turn out to hold text
            out[:] = self._inputs(tables.numbers(column, self.name)) - self.centers

    def _inputs(self, values: np.ndarray) -> np.ndarray:
        inputs, missing = np.empty((self.width, len(values))), np.isnan(values)
        with np.errstate(over="ignore"):
            values = np.where(missing, self.median, (values / self.unit).clip(-1e9, 1e9))
        if self.graded:
            z = (values - self.mean) / self.deviation
            inputs[0] = self.score_scale * z / np.sqrt(1 + (z / self.style.limit) ** 2)
        low, high = self.knots[:-1, None], self.knots[1:, None]
        scale = self.style.bin_scale if self.graded else self.style.flag_scale
        inputs[int(self.graded) :][: len(low)] = (
            scale * (values.clip(low, high) - low) / (high - low)
        )
        if self.flags_missing:
            inputs[-1] = self.style.flag_scale * missing
        return inputs


class Terms:
    """A flag for each category seen twice or more, or for each such word if the column is prose.

    A missing value is a category of its own. An unknown one raises no flag.
    """

    graded = False

    def __init__(self, column: Any, name: Any, style: Style) -> None:
        values = tables.values(column)
        self.name, self.kinds = name, _kinds(values)
        phrases = {value for value in values if isinstance(value, str) and " " in value}
        self.by_word = len(phrases) > max(len(values) / 4, 20)
        counts = Counter(term for value in values for term in self._terms(value))
        common = [term for term, count in counts.most_common() if 1 < count < len(values)]
        kept = common[: 1 if len(counts) == 2 else MOST_TERMS]
        self.places = {term: place for place, term in enumerate(kept)}
        self.shares = np.array([counts[term] / len(values) for term in kept])
        self.width, self.scale = len(kept), style.flag_scale

    def write(self, column: Any, out: np.ndarray) -> None:
        values = tables.values(column)
        if self.width and (kinds := _kinds(values)) and kinds.isdisjoint(self.kinds):
            raise ValueError(
                f"column {self.name!r} holds {kinds.pop()}, but held {min(self.kinds)} in fit, "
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


def _whitening(scores: np.ndarray, style: Style) -> np.ndarray:
    """The symmetric matrix that decorrelates columns, and so brings out their small differences."""
    variances, axes = np.linalg.eigh(scores.T.astype(float) @ scores / len(scores))
    floor = style.ridge * style.score_scale**2
    return style.whitened_scale * axes / np.sqrt(variances + floor) @ axes.T
