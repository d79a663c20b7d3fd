"""Refuses a spreadsheet's row of totals, whose huge target would ruin a regression."""

from typing import Any

import numpy as np


def check_totals(matrix: np.ndarray, fields: np.ndarray, names: list[Any]) -> None:
    """Raise if one row is the sum of all the others in many of these fields of numbers."""
    totals: dict[int, list[Any]] = {}
    for field, name in zip(fields, names, strict=True):
        values = np.nan_to_num(matrix[:, field].astype(float))
        row = int(np.abs(values).argmax())
        if values.astype(bool).mean() > 0.5 and abs((values / values[row]).sum() - 2) < 1e-4:
            totals.setdefault(row, []).append(name)
    for row, summed in totals.items():
        if len(matrix) >= 10 and len(summed) >= max(2, len(fields) / 4):
            raise ValueError(
                f"row {row} holds the totals of the other rows, in columns {summed[:3]}: drop it"
            )
