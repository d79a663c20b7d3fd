"""Decides from a column's cells what it holds, and refuses text that could be misread."""

import re
from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np

from tinyreg.sklearn.reading.cells import is_gap, kind_of, parse
from tinyreg.sklearn.reading.readers import DTYPE_KINDS, Categories, Words
from tinyreg.sklearn.reading.tables import Column

MANY = 30  # distinct values: more than a scale of grades or a list of chromosomes has

_DIGITS = r"(\d{1,3}(?P<group>[,.' ])(\d{2,3}(?P=group))*\d{3}|\d*)((?!(?P=group))[.,]\d+)?"
_SIGNS = r"([-+()% $¢-¥\u20a0-\u20cf]|\b(usd|eur|gbp|chf|r|us)\b(?=\W))*"
_MONTH = (
    r"(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|t|t?ember|ober)?"
)
_DAY = r"\d\d?[-/.]\d\d?[-/.](\d\d){1,2}|\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?/\d{4}"
_CLOCK = r"\d+:\d\d(:\d\d)?(\.\d+)? ?([ap]m)? ?(z|utc|gmt|[a-z]{1,2}[sd]?t|[-+][\d:]+)?"
_WEEKDAY = r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
_COUNT = r"\d+(st|nd|rd|th)?"
_NAMED_DAY = rf"({_WEEKDAY})?(({_COUNT}\W*)?{_MONTH}\W*{_COUNT}(\W+\d+)?|\d+\W{_MONTH})"
_AMOUNT_FIX = "pass thousands= or decimal= to read_csv, or strip the signs and use pd.to_numeric"
# Quantities whose value depends on a convention, with the fix for each.
_SPELLINGS = {
    rf"({_DAY}|{_NAMED_DAY})(,?[ t]{_CLOCK})?": "parse dates with pd.to_datetime(format=...)",
    rf"(-?\d+ days?,? \+?)?{_CLOCK}": "parse times with pd.to_timedelta or pd.to_datetime",
    rf"(?=.*\d)(?!.*\+$){_SIGNS}{_DIGITS}{_SIGNS}": _AMOUNT_FIX,
}
# Among a few values these are labels, such as ">2" and "36 months". Among many they are amounts.
_BOUND_OR_UNIT = r"[<>≤≥~]=? ?-?[\d.,]+|\d+\+|\W?([\d.,]+ |\d*[.,]\d+)[^\d\s]{1,7}"


def infer(column: Column) -> str | Categories | Words:
    """The column's reader, or else whether it holds "numbers", "dates" or "durations"."""
    if column.cells.dtype.kind in DTYPE_KINDS and not column.categorical:
        return DTYPE_KINDS[column.cells.dtype.kind]
    cells, indices = column.distinct()
    if any(isinstance(cell, complex | np.complexfloating) for cell in cells):
        raise ValueError(f"column {column.name!r} is complex: split it into its two parts")
    values, counts = list(map(parse, cells)), np.bincount(indices).tolist()
    totals: Counter[Any] = Counter()
    for value, count in zip(values, counts, strict=True):
        totals[value] += count
    if not column.categorical:
        if not _padded(cells, values) and (kind := _quantity(column, list(totals))):
            return kind
        phrases = sum(isinstance(value, str) and " " in value for value in totals)
        if phrases > max(len(indices) / 4, 20):
            return Words.learn(cells, counts)
    return Categories.learn(totals)


def _padded(cells: list[Any], values: list[Any]) -> bool:
    """Whether these are codes with leading zeros, such as postal codes, and no mark for a gap."""
    padded = sum(isinstance(c, str) and c[:1] == "0" and c[1:].isdecimal() for c in cells)
    enough = padded > 2 or (padded > 0 and all(isinstance(value, int | None) for value in values))
    return enough and not any(is_gap(value) for value in values if value is not None)


def _quantity(column: Column, values: list[Any]) -> str | None:
    """The kind of quantity that some distinct parsed cells are, or None if they are labels."""
    examples = {kind_of(value): value for value in values if not is_gap(value)}
    if len(examples) == 1 and "text" not in examples:
        return next(iter(examples))
    values = [value for value in values if not is_gap(value)]
    many = len(values) > MANY
    spellings = _SPELLINGS | ({_BOUND_OR_UNIT: _AMOUNT_FIX} if many else {})
    patterns = [(re.compile(pattern, re.IGNORECASE), fix) for pattern, fix in spellings.items()]
    words, problem = [], None
    for text in (value for value in values if isinstance(value, str)):
        if fix := next((fix for pattern, fix in patterns if pattern.fullmatch(text)), None):
            problem = problem or f"{text!r}, which is not a plain number or an ISO date: {fix}"
        else:
            words.append(text)
            if len(words) > many * len(values) / 10:
                return None
    identifiers = sum(any(map(str.isdigit, word)) for word in words) > 2
    if not values or (identifiers and not problem and "dates" not in examples):
        return None
    if not all(isinstance(cell, Hashable) for cell in column.cells):
        return None  # scikit-learn asks that cells of any type be accepted
    examples.pop("text", None)
    if words and not problem:
        problem = (
            f"{words[0]!r} among {' and '.join(examples)}: correct it, "
            "or mark it as missing with read_csv(na_values=...)"
        )
    problem = problem or f"both {' and '.join(map(str, examples.values()))}: keep to one kind"
    raise ValueError(
        f'column {column.name!r} holds {problem}. If these are categories, use .astype("category")'
    )
