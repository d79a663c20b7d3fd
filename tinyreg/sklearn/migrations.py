"""Brings the estimators in pickles of 0.1.0 to 0.3.0 up to date."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from tinyreg.sklearn.encoding import PlainEncoder, RuleEncoder, TableEncoder
from tinyreg.sklearn.encoding.rules import Rule, category_flag, gap_flag, ramp
from tinyreg.sklearn.objectives import Classes, Means
from tinyreg.sklearn.reading import Categories, Schema, Words

FARTHEST = 1e9  # those releases clipped a number at this multiple of its largest training value


class Encoder:
    """In old pickles, the encoder of one style. This class and the next four only hold state."""


class Unencoded:
    """In old pickles, what took numbers as they were."""


class Numbers:
    """In old pickles, the inputs of all columns of numbers, or in 0.1.0 those of one column."""


class Scale:
    """The statistics of a column of numbers, in 0.2.0 and 0.3.0."""


class Terms:
    """In old pickles, the flags of a column of categories or prose."""


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """The attributes of a fitted estimator, from those that it had before there were schemas."""
    state, ensemble = dict(state), state["ensemble_"]
    schema, encoders = schema_and_encoders(ensemble.encoders, state["n_features_in_"])
    columns, classes = state.pop("_columns", None), state.get("classes_")
    return state | {
        "ensemble_": ensemble._replace(encoders=encoders),
        "_schema": schema,
        "_names": None if columns is None else list(columns),
        "_objective": Means(state["_mean"].size) if classes is None else Classes(len(classes)),
    }


def schema_and_encoders(old: dict[Any, Any], width: int) -> tuple[Schema, dict[Any, RuleEncoder]]:
    """What gives the same inputs as an old ensemble's encoders, on a table of `width` columns."""
    if None in old:
        unchanged = PlainEncoder(np.zeros((1, width)), per_column=False)
        return Schema.of(width, dict.fromkeys(range(width), "any")), {None: unchanged}
    readers: dict[int, Any] = {}
    inputs: dict[Any, dict[int, list[Rule]]] = {}  # by style and column
    for style, encoder in old.items():
        inputs[style] = defaultdict(list)
        for position, rule in _number_rules(encoder):
            readers[position] = "any"
            inputs[style][position].append(rule)
        for position, terms in _terms(encoder):
            found = list(terms.places)
            readers[position] = Words(found) if terms.by_word else Categories(found, exact=True)
            for code, share in enumerate(terms.shares):
                flag = category_flag(1 if terms.by_word else code, terms.scale)
                inputs[style][position].append(flag._replace(center=terms.scale * share))
    schema = Schema.of(width, readers)
    return schema, {style: _encoder(schema, inputs[style], old[style].rotations) for style in old}


def _encoder(schema: Schema, inputs: dict[int, list[Rule]], rotations: list[Any]) -> TableEncoder:
    fields, rules = [], []
    for position, own in sorted(inputs.items()):
        first = schema.sources.searchsorted(position)
        by_word = isinstance(schema.readers[position], Words)
        fields += [first + by_word * place for place in range(len(own))]
        rules += own
    encoder = TableEncoder.__new__(TableEncoder)
    table = np.array(rules, float).reshape(-1, len(Rule._fields))
    RuleEncoder.__init__(encoder, np.array(fields, np.int64), table)
    if rotations:
        scores, blocks = zip(*rotations, strict=True)
        encoder.whiten(np.concatenate(scores), list(blocks), np.inf)
    return encoder


def _terms(encoder: Any) -> list[tuple[int, Any]]:
    """The columns of categories or prose that give any flag, with their positions."""
    if hasattr(encoder, "parts"):
        found = list(enumerate(encoder.parts))
    else:
        found = [(terms.position, terms) for terms in encoder.terms]
    return [(position, part) for position, part in found if getattr(part, "places", None)]


def _number_rules(encoder: Any) -> Iterator[tuple[int, Rule]]:
    """Each input of a column of numbers, with its position. Those of one column are in order."""
    if not hasattr(encoder, "parts"):
        yield from _joint_rules(encoder.numbers)
        return
    for position, part in enumerate(encoder.parts):
        if not hasattr(part, "places"):
            yield from ((position, rule) for rule in _column_rules(part))


def _column_rules(part: Any) -> list[Rule]:
    """From the layout of 0.1.0, which has an object for each column."""
    style, rules = part.style, []
    if part.graded:
        moments = part.mean, part.deviation, part.score_scale
        rules.append(_z_score(part.unit, part.median, *moments, style.limit))
    rise = style.bin_scale if part.graded else style.flag_scale
    for low, high in itertools.pairwise(part.knots):
        rules.append(ramp(part.unit, low, high, part.median, rise))
    rules += [gap_flag(style.flag_scale)] * part.flags_missing
    return _centered(rules, part.centers)


def _joint_rules(numbers: Any) -> Iterator[tuple[int, Rule]]:
    """From the later layout: the z-scores of all columns, then their ramps, then their flags."""
    (units, medians), style = np.array(numbers.ranges)[..., 0], numbers.style
    rules = [
        _z_score(units[i], medians[i], mean, deviation, height, style.limit)
        for i, (mean, deviation, height) in zip(
            numbers.graded, np.hstack(numbers.scores), strict=True
        )
    ]
    for i, (low, high, rise) in zip(numbers.ramped, np.hstack(numbers.ramps), strict=True):
        rules.append(ramp(units[i], low, high, medians[i], rise))
    rules += [gap_flag(style.flag_scale)] * len(numbers.gapped)
    positions = [numbers.positions[i] for i in (*numbers.graded, *numbers.ramped, *numbers.gapped)]
    return zip(positions, _centered(rules, numbers.centers), strict=True)


def _z_score(
    unit: float, median: float, mean: float, deviation: float, height: float, limit: float
) -> Rule:
    return Rule(unit, -FARTHEST, FARTHEST, median, mean, height / deviation, 1 / (limit * height))


def _centered(rules: list[Rule], centers: np.ndarray) -> list[Rule]:
    return [rule._replace(center=c) for rule, c in zip(rules, centers.ravel(), strict=True)]
