"""Refuses a frame that was plainly read from its file in the wrong way."""

from typing import Any

import numpy as np
from scipy import sparse

from tinyreg.sklearn.reading import tables


def check_header(table: Any, names: list[Any]) -> None:
    """Raise for a wrong separator, a title taken for the header, or a header among the rows."""
    for separator in ";\t|" if len(names) == 1 else "":
        if separator in str(names[0]):
            raise ValueError(f"the only column is {names[0]!r}: pass sep={separator!r} to read_csv")
    # Under a title without separators, pandas moves all other columns into the index.
    levels = getattr(getattr(table, "index", None), "names", [])
    unnamed = [name == f"Unnamed: {place}" for place, name in enumerate(names)][1:]
    if all(unnamed) and (len(names) > 2 or (len(levels) > 1 and not any(levels))):
        raise ValueError(
            f"no column after {names[0]!r} has a name, so the header seems to be a title: "
            "pass skiprows= to read_csv, or name the columns"
        )
    if len(names) > 1:
        rows = np.arange(table.shape[0])
        for place, name in enumerate(names):
            cells = tables.column(table, place).cells[rows]
            if cells.dtype.kind not in "OU":
                return
            rows = rows[np.array([isinstance(c, str) and c == name for c in cells], bool)]
        if len(rows):
            raise ValueError(f"row {rows[0]} repeats the header ({names[0]!r}, ...): drop it")


def check_totals(matrix: Any, fields: np.ndarray, names: list[Any]) -> None:
    """Raise if one row is the sum of all the others in many of these fields of numbers."""
    if sparse.issparse(matrix) or matrix.shape[0] < 10:
        return
    totals: dict[int, list[Any]] = {}
    for field, name in zip(fields, names, strict=True):
        values = np.nan_to_num(matrix[:, field].astype(float))
        row = int(np.abs(values).argmax())
        if values.astype(bool).mean() > 0.5 and abs((values / values[row]).sum() - 2) < 1e-4:
            totals.setdefault(row, []).append(name)
    for row, summed in totals.items():
        if len(summed) >= max(2, len(fields) / 4):
            raise ValueError(
                f"row {row} holds the totals of the other rows, in columns {summed[:3]}: drop it"
            )
