"""Reads a column as numbers, as categories or by word."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from scipy import sparse

from tinyreg.sklearn.reading.cells import as_float, is_gap, is_missing, kind_of, parse
from tinyreg.sklearn.reading.tables import Column

MOST_WORDS = 1000  # for each column, so that the width does not grow with the rows
DTYPE_KINDS = dict.fromkeys("biuf", "numbers") | {"M": "dates", "m": "durations"}


def read_numbers(column: Column, kind: str) -> np.ndarray:
    """A column of "numbers", "dates", "durations" or "any" of them, with NaN for each gap."""
    cells, found = column.cells, DTYPE_KINDS.get(column.cells.dtype.kind)
    if found and kind in (found, "any"):
        if found == "numbers":
            return cells
        times = cells.astype(f"{cells.dtype.kind}8[us]")
        return np.where(np.isnat(times), np.nan, times.view(np.int64) / 1e6)
    distinct, indices = column.distinct()
    floats = np.full(len(distinct), np.nan)
    for index, value in enumerate(map(parse, distinct)):
        if not is_gap(value):
            if isinstance(value, str) or kind not in (kind_of(value), "any"):
                raise ValueError(
                    f"column {column.name!r} must hold {kind.replace('any', 'numbers')}, as it did "
                    f"in fit, but holds {distinct[index]!r}: convert it, or mark a gap with NaN"
                )
            floats[index] = as_float(value)
    return floats[indices]


class Categories:
    """Gives each category its code, and -1 to any other value. None stands for a missing value.

    `any_case` holds the codes that text gets by its lower case if its spelling is not in `codes`.
    With `exact`, cells are looked up as they are: "2" is not 2, and "a " is not "a".
    """

    def __init__(self, categories: Iterable[Any], exact: bool = False) -> None:
        self.codes = {category: code for code, category in enumerate(categories)}
        self.any_case: dict[str, int] = {}
        self.exact = exact

    @classmethod
    def learn(cls, counts: Counter[Any]) -> Self:
        """The categories of some parsed cells, from the most common to the least."""
        spellings = defaultdict(list)
        for value in _by_frequency(counts):
            if isinstance(value, str):
                spellings[value.casefold()].append(value)
        counts, usual = counts.copy(), {}
        for folded, (first, *others) in spellings.items():
            # In short codes, such as the genotypes "Aa" and "aa", case often is the meaning.
            short = len(folded) <= 2
            least = max(2, 0 if short else sum(counts[text] for text in (first, *others)) / 10)
            for text in others:
                if counts[text] < least:
                    counts[first] += counts.pop(text)
            if not (short and any(text in counts for text in others)):
                usual[folded] = first
        self = cls(_by_frequency(counts))
        self.any_case = {folded: self.codes[text] for folded, text in usual.items()}
        return self

    def read(self, column: Column) -> np.ndarray:
        """The code of each row."""
        cells, indices = column.distinct()
        values = [None if is_missing(c) else c if self.exact else parse(c) for c in cells]
        codes = [self._code(value) for value in values]
        present = [each for each in zip(cells, values, codes, strict=True) if each[1] is not None]
        if -1 in codes and present and self._changed_kind(column, *zip(*present, strict=True)):
            known = next((category for category in self.codes if category is not None), None)
            raise ValueError(
                f"column {column.name!r} holds {present[0][0]!r}, but held categories such as "
                f"{known!r} in fit: pass the categories themselves, not codes for them, "
                'and use .astype("category") if they are new ones'
            )
        return np.array(codes)[indices]

    def _code(self, value: Any) -> int:
        code = self.codes.get(value, -1)
        if code >= 0 or self.exact or not isinstance(value, str):
            return code
        return self.any_case.get(
            value.casefold(), self.codes.get(None, -1) if is_gap(value) else -1
        )

    def _changed_kind(self, column: Column, cells: Any, values: Any, codes: Any) -> bool:
        """Whether unknown values are another kind of thing, rather than new categories."""
        kinds, text = set(map(kind_of, values)), any(isinstance(cell, str) for cell in cells)
        if "text" in kinds and not self.exact:
            return False
        known = {kind_of(category) for category in self.codes if category is not None}
        if known and known.isdisjoint(kinds):
            return not text or len(values) > 1 or self.exact
        if self.exact or text or column.categorical or len(values) == 1:
            return False
        # Numbers of which none is known, or exactly 0 to n - 1, are codes for the categories.
        own_codes = set(range(len(self.codes) - (None in self.codes)))
        return max(codes) < 0 or (min(codes) < 0 and set(values) - {-1} == own_codes)


class Words:
    """Gives a flag for each of some lower-case words. None stands for a missing value."""

    def __init__(self, words: Iterable[Any]) -> None:
        self.places = {word: place for place, word in enumerate(words)}

    @classmethod
    def learn(cls, cells: list[Any], counts: list[int]) -> Self:
        """The commonest words of some distinct cells, among those in two rows but not in all."""
        found: Counter[Any] = Counter()
        for cell, count in zip(cells, counts, strict=True):
            for word in _words(cell):
                found[word] += count
        rows = sum(counts)
        useful = {word: count for word, count in found.items() if 1 < count < rows}
        return cls(_by_frequency(useful)[:MOST_WORDS])

    def read(self, column: Column) -> Any:
        """A sparse row of flags for each row."""
        cells, indices = column.distinct()
        present = [cell for cell in cells if not is_missing(cell)]
        if len(present) > 1 and not any(isinstance(cell, str) for cell in present):
            raise ValueError(
                f"column {column.name!r} holds {present[0]!r}, but held text in fit: pass the text"
            )
        places, ends = [], [0]
        for cell in cells:
            places += sorted(self.places[word] for word in _words(cell) if word in self.places)
            ends.append(len(places))
        shape = len(cells), len(self.places)
        return sparse.csr_array((np.ones(len(places)), places, ends), shape)[indices]


def _words(cell: Any) -> set[Any]:
    if isinstance(cell, str):
        return set(re.findall(r"\w+", cell.lower()))
    return {None if is_missing(cell) else cell}


def _by_frequency(counts: dict[Any, int]) -> list[Any]:
    """Ties are in alphabetical order, so that the order of the rows does not matter."""
    alphabetical = sorted(counts, key=lambda value: (str(value).casefold(), repr(value)))
    return sorted(alphabetical, key=counts.__getitem__, reverse=True)
