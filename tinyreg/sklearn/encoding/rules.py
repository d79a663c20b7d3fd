"""Learns the rules by which a table's fields give a network's inputs."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from tinyreg.kernels.training.encoding import center_rules
from tinyreg.sklearn.encoding.histograms import WILD_GAP, Histograms

MOST_FLAGS = 256  # for each field, so that the width does not grow with the rows
REACH = 3.0  # z-scores follow a trend for so many training ranges beyond each end
ABSURD = 30.0  # a cell this many training ranges beyond an end counts as missing
# A network can learn from a column as it is if its root mean square is at most LARGE, its range at
# least SMALL, and its mean either within ±1 or within OFF_CENTER standard deviations of zero.
LARGE, SMALL, OFF_CENTER = 16.0, 0.02, 20.0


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


class Rule(NamedTuple):
    """How one input follows from one cell. Each setting is a number, or an array for many inputs.

    The cell is divided by `unit` and clipped to [`low`, `high`]. It is `fill` if it is missing, or
    outside [`least`, `most`]. Then `slope * (cell - origin)` is bent so that it stays within
    ±1 / `softness`. An `exact` rule instead gives `slope` if the cell needed no clipping, and
    else 0. Last, `center` is subtracted.
    """

    unit: Any = 1.0
    low: Any = -np.inf
    high: Any = np.inf
    fill: Any = 0.0
    origin: Any = 0.0
    slope: Any = 1.0
    softness: Any = 0.0
    exact: Any = False
    center: Any = 0.0
    least: Any = -np.inf
    most: Any = np.inf

    def table(self, wanted: np.ndarray) -> np.ndarray:
        """A row of settings for each true element of a mask, to which they all broadcast."""
        settings = np.empty((len(self), *wanted.shape))
        for place, setting in enumerate(self):
            settings[place] = setting
        return settings[:, wanted].T


def ramp(unit: Any, low: Any, high: Any, fill: Any, rise: Any) -> Rule:
    """Rises by `rise` from `low` to `high`, and is flat outside."""
    slope = rise / np.maximum(high - low, 1e-300)
    return Rule(unit, low, high, np.minimum(np.maximum(fill, low), high), low, slope)


def gap_flag(height: float) -> Rule:
    return Rule(low=0, high=0, fill=1, slope=height)


def category_flag(code: Any, height: float) -> Rule:
    return Rule(low=code, high=code, slope=height, exact=True)


class Learned(NamedTuple):
    """Rules in the order of their `fields`, and a mask of those that are z-scores.

    `tame` has a row for each field, with the lowest and the highest of its cells that are not wild.
    """

    fields: np.ndarray
    rules: np.ndarray
    is_score: np.ndarray
    tame: np.ndarray


def encoding_rules(seen: Histograms, is_number: np.ndarray, style: Style) -> Learned:
    """A number gives a z-score, ramps between quantiles, and flags for wild and missing cells.

    Two distinct values make only a flag, and one makes nothing. A category gives a flag.
    """
    tame = seen.without_wild_cells(is_number)
    unit, graded = tame.unit, is_number & (tame.distinct > 2)
    low, high, median = tame.lowest / unit, tame.highest / unit, tame.at(tame.known // 2) / unit
    score = _z_score(seen, tame, style.score_scale, style.limit)
    kinds = [(score, graded)]
    if style.bins > 1:
        knots = tame.quantiles(np.linspace(0, 1, style.bins + 1))
        rising = graded & (knots[1:] > knots[:-1])
        ramps = ramp(unit, knots[:-1], knots[1:], median, style.bin_scale)
        ramps = ramps._replace(least=score.least, most=score.most)
        kinds.append((ramps, rising & (rising.sum(0) > 1)))
    # A flag that is set in only one row teaches nothing, unless the rows are very few.
    binary = is_number & (tame.distinct == 2) & ((tame.unusual > 1) | (tame.known < 20))
    kinds.append((ramp(unit, low, high, median, style.flag_scale), binary))
    if tame is not seen:
        # Wild cells that recur may be a code, such as -9999 for "not measured".
        gap, owners = WILD_GAP * (high - low), seen.owners
        for wild, ends in (
            (seen.values < tame.lowest[owners], (low - gap, low - gap / 2)),
            (seen.values > tame.highest[owners], (high + gap / 2, high + gap)),
        ):
            recur = seen.reduce(np.add, seen.counts * wild) > 1
            kinds.append((ramp(unit, *ends, median, style.flag_scale), recur))
    kinds.append((gap_flag(style.flag_scale), is_number & (tame.gaps > 0)))
    parts = [(wanted.nonzero()[-1], rule.table(wanted)) for rule, wanted in kinds if wanted.any()]
    parts.append(_category_flags(tame, ~is_number, style.flag_scale))
    fields, rules = map(np.concatenate, zip(*parts, strict=True))
    order = fields.argsort(kind="stable")
    fields, rules = fields[order], np.ascontiguousarray(rules[order])
    center_rules(tame.values, tame.counts, tame.starts, tame.gaps, fields, rules)
    return Learned(fields, rules, order < graded.sum(), np.array([tame.lowest, tame.highest]).T)


def _z_score(seen: Histograms, tame: Histograms, scale: float, limit: float) -> Rule:
    (mean, deviation), low, high = tame.moments(), tame.lowest / tame.unit, tame.highest / tame.unit
    # Otherwise a nearly constant column would get huge z-scores on its few other rows.
    height = scale * np.minimum(1, 2 * np.sqrt(tame.unusual / tame.known))
    varies = (deviation > 0) & (height > 0)
    return Rule(
        tame.unit,
        # Extrapolate only beyond an end that had no outliers in training.
        low - (high - low) * REACH * (seen.lowest == tame.lowest),
        high + (high - low) * REACH * (seen.highest == tame.highest),
        fill=tame.at(tame.known // 2) / tame.unit,
        origin=mean,
        slope=height / np.where(varies, deviation, 1),
        softness=1 / (limit * np.where(varies, height, 1)),
        least=low - ABSURD * (high - low),
        most=high + ABSURD * (high - low),
    )


def _category_flags(
    seen: Histograms, is_category: np.ndarray, height: float
) -> tuple[np.ndarray, np.ndarray]:
    """The fields and rules for the common categories seen twice or more. Two share one flag."""
    places = np.flatnonzero(is_category[seen.owners])
    owners, codes = seen.owners[places], seen.values[places]
    wanted = (codes >= 0) & (codes < MOST_FLAGS) & (seen.counts[places] > 1)
    wanted &= seen.distinct[owners] > 1
    owners, codes = owners[wanted], codes[wanted]
    wanted = (seen.distinct[owners] > 2) | (np.diff(owners, prepend=-1) > 0)
    return owners[wanted], category_flag(codes, height).table(wanted)


def rescaling_rules(seen: Histograms) -> np.ndarray:
    """A rule for each field: as it is if a network can learn from that, and else a z-score."""
    mean, deviation = (moment * seen.unit for moment in seen.moments())
    half_range = seen.highest / 2 - seen.lowest / 2
    unfit = (np.hypot(mean / 2, deviation / 2) > LARGE / 2) | (
        (half_range > 0)
        & ((half_range < SMALL / 2) | ((abs(mean) > 1) & (abs(mean) / OFF_CENTER > deviation)))
    )
    rules = Rule().table(np.ones_like(unfit))
    if unfit.any():
        rules[unfit] = _z_score(seen, seen.without_wild_cells(unfit), 1, np.inf).table(unfit)
    return rules


def common_unit(all_seen: Iterable[Histograms]) -> float:
    """What to divide a whole matrix by: 1 if a network can learn from it, or else its peak."""
    peak, sizes = 0.0, []
    for seen in all_seen:
        peak = max(peak, -seen.lowest.min(), seen.highest.max())
        sizes.append(np.hypot(*seen.moments()) * seen.unit)
    root_mean_square = np.sqrt(np.mean((np.concatenate(sizes) / (peak or 1)) ** 2)) * peak
    return peak if root_mean_square > LARGE or 0 < peak < SMALL else 1.0
