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

# Text that starts with a number ("$5", "5 kg"), or holds a fraction or a year ("Jan 2024").
# Ranges and serial numbers, such as "18-24", are labels.
_FORMATTED = re.compile(r"^(?!\d+-\d+$)[^\w#]*\d|\b\d+[.,:]\d| (19|20)\d\d\b")
_FULL_DATE = re.compile(r"(\d+\W+\w+|\w+\W+\d+)\W+(19|20)\d\d\b")


def infer(column: Column) -> str | Categories | Words:
    """The column's reader, or else whether it holds "numbers", "dates" or "durations"."""
    if column.cells.dtype.kind in DTYPE_KINDS and not column.categorical:
        return DTYPE_KINDS[column.cells.dtype.kind]
    cells, indices = column.distinct()
    if any(isinstance(cell, complex | np.complexfloating) for cell in cells):
        raise ValueError(f"column {column.name!r} is complex: split it into its two parts")
    counts = np.bincount(indices).tolist()
    totals: Counter[Any] = Counter()
    for cell, count in zip(cells, counts, strict=True):
        totals[parse(cell)] += count
    if column.categorical or _are_padded_codes(cells, totals):
        return Categories.learn(totals)
    values = [value for value in totals if not is_gap(value)]
    kinds = set(map(kind_of, values))
    if len(kinds) == 1 and "text" not in kinds:
        return kinds.pop()
    # scikit-learn asks that cells of any type, such as a dict among numbers, be accepted.
    if _are_quantities(values, len(indices)) and all(isinstance(c, Hashable) for c in column.cells):
        odd = max(values, key=lambda value: (isinstance(value, str), kind_of(value) == "numbers"))
        raise ValueError(
            f"column {column.name!r} holds {odd!r}, but must hold only plain numbers or only ISO "
            "dates: convert it with pd.to_datetime, pd.to_timedelta or pd.to_numeric, or pass "
            "thousands=, decimal= or na_values= to read_csv. If these are labels or identifiers, "
            'use .astype("category") or drop the column'
        )
    phrases = sum(isinstance(value, str) and " " in value for value in values)
    is_prose = phrases > max(len(indices) / 4, 20)
    return Words.learn(cells, counts) if is_prose else Categories.learn(totals)


def _are_padded_codes(cells: list[Any], values: Counter[Any]) -> bool:
    """Whether these are codes with leading zeros, such as postal codes."""
    padded = sum(isinstance(c, str) and c[:1] == "0" and c[1:].isdecimal() for c in cells)
    enough = padded > 2 or (padded > 0 and all(isinstance(value, int | None) for value in values))
    return enough and not any(is_gap(value) for value in values if value is not None)


def _are_quantities(values: list[Any], rows: int) -> bool:
    """Whether distinct values are mostly amounts or times, which as categories would be lost."""
    texts = [value for value in values if isinstance(value, str)]
    labels = [text for text in texts if not _FORMATTED.search(text)]
    # Units and months repeat a few words, unlike addresses and identifiers.
    words = set(re.findall(r"[^\W\d_]+", " ".join(texts).lower()))
    if len(labels) > len(values) / 5 or len(words) > min(MANY, len(values)):
        return False
    codes = [text for text in texts if any(map(str.isdigit, text))]
    if 2 < len(codes) < len(values) / 2 and all(map(str.isalnum, codes)):
        return False  # identifiers of which only some have a letter, such as "250" and "V57"
    return len(values) > np.clip(rows / 2, 10, MANY) or any(map(_FULL_DATE.match, texts))
