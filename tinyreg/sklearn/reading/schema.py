"""What each column of a table holds, and how the table becomes a matrix."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from scipy import sparse

from tinyreg.sklearn.reading import tables
from tinyreg.sklearn.reading.inference import infer
from tinyreg.sklearn.reading.readers import Categories, Words, read_numbers
from tinyreg.sklearn.reading.row_numbers import is_row_numbers
from tinyreg.sklearn.reading.totals import check_totals

MOST_DENSE_FLAGS = 2**22  # 32 MB

Reader = str | Categories | Words


class Schema:
    """Learns what a table's columns hold, and reads such tables as a matrix of fields.

    A column gives one field, or one for each word if it is prose. It gives none, and is not read
    again, if it is constant or numbers the rows. The targets serve only to find row numbers.
    Without `encode`, every column gives a field, and text is refused.

    sources: the position of the column behind each field, in rising order.
    levels: each field's number of categories, or 0 for a number.
    readers: by position, how to read each column that does not hold plain numbers.
    """

    def __init__(self, table: Any, targets: np.ndarray | None = None, encode: bool = True) -> None:
        width, readers = table.shape[1], {}
        for place in range(width) if tables.plain_numbers(table) is None else ():
            readers[place] = infer(column := tables.column(table, place))
            if not (encode or isinstance(readers[place], str)):
                raise ValueError(
                    f"column {column.name!r} must hold numbers, as the columns are not encoded: "
                    "convert it, or pass encode=True"
                )
        self._arrange(width, np.arange(width), readers)
        if not encode:
            return
        matrix = self.read(table)
        used = np.unique(self.sources[_varies(matrix)])
        if names := tables.names(table):
            places = np.setdiff1d(used, list(self.readers)).tolist()
            fields = self.sources.searchsorted(places)
            if not sparse.issparse(matrix):
                check_totals(matrix, fields, [names[place] for place in places])
            for place, field in zip(places, fields, strict=True):
                if is_row_numbers(tables.column(table, place), matrix, field, targets):
                    used = used[used != place]
        self._arrange(width, used, self.readers)

    @classmethod
    def of(cls, width: int, readers: Mapping[int, Reader]) -> Self:
        """A schema for `width` columns that reads only those with a reader.

        A column of quantities has "numbers", "dates", "durations" or "any" for its reader.
        """
        self = cls.__new__(cls)
        self._arrange(width, np.array(sorted(readers), int), readers)
        return self

    def without(self, columns: Iterable[int]) -> Self:
        """The same schema, except that the columns at these positions give no field."""
        other = type(self).__new__(type(self))
        other._arrange(self.width, np.setdiff1d(self.sources, list(columns)), self.readers)
        return other

    @property
    def unused(self) -> np.ndarray:
        """The positions of the columns that give no field."""
        return np.setdiff1d(np.arange(self.width), self.sources)

    def read(self, table: Any) -> Any:
        """An array or a CSR matrix of rows by fields, which may be the table's own data."""
        if table.shape[1] != self.width:
            raise ValueError(f"the table has {table.shape[1]} columns, but had {self.width} in fit")
        plain = not self.readers or all(reader == "any" for reader in self.readers.values())
        matrix = tables.plain_numbers(table) if plain else None
        if matrix is None:
            matrix = self._read_columns(table)
        elif len(self.sources) < self.width:
            matrix = matrix[:, self.sources]
        stored = matrix if isinstance(matrix, np.ndarray) else matrix.data
        if stored.dtype.kind == "f" and np.count_nonzero(np.isinf(stored)):
            rows, fields = (abs(matrix) == np.inf).nonzero()
            name = tables.column(table, int(self.sources[fields[0]])).name
            raise ValueError(
                f"column {name!r} holds infinity at row {rows[0]}: "
                "clip it, or mark it as missing with NaN"
            )
        return matrix

    def _arrange(self, width: int, used: np.ndarray, readers: Mapping[int, Reader]) -> None:
        fields, levels = np.zeros((2, width), int)
        fields[used] = 1
        self.readers = {p: r for p, r in readers.items() if fields[p] and r != "numbers"}
        for place, reader in self.readers.items():
            if isinstance(reader, Words):
                fields[place] = len(reader.places)
            elif isinstance(reader, Categories):
                levels[place] = len(reader.codes)
        self.width, self.sources = width, np.arange(width).repeat(fields)
        self.levels = levels[self.sources]

    def _read_columns(self, table: Any) -> Any:
        rows = table.shape[0]
        places, starts, sizes = np.unique(self.sources, return_index=True, return_counts=True)
        parts = (self._read_column(table, place) for place in places.tolist())
        if rows * (len(self.sources) - len(places)) > MOST_DENSE_FLAGS:
            return sparse.hstack([sparse.csr_array(part, dtype=float) for part in parts], "csr")
        matrix = np.empty((rows, len(self.sources)), order="F")
        for start, size, part in zip(starts, sizes, parts, strict=True):
            matrix[:, start : start + size] = part.toarray() if sparse.issparse(part) else part
        return matrix

    def _read_column(self, table: Any, place: int) -> Any:
        column, reader = tables.column(table, place), self.readers.get(place, "numbers")
        part = read_numbers(column, reader) if isinstance(reader, str) else reader.read(column)
        return part[:, None] if part.ndim == 1 else part


def _varies(matrix: Any) -> np.ndarray:
    """Whether each field has two different values. A gap counts as a value."""
    if sparse.issparse(matrix):
        matrix = matrix.tocsc()
        low, high = matrix.min(0).toarray().ravel(), matrix.max(0).toarray().ravel()
        matrix.data = np.isnan(matrix.data)
        return (low != high) & (np.ravel(matrix.sum(0)) < matrix.shape[0])
    return (matrix.min(0) != matrix.max(0)) & ~np.isnan(np.fmax.reduce(matrix))
