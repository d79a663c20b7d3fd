"""Turns a table into inputs that a network learns well from."""

from typing import Any

import numpy as np

from tinyreg.sklearn import migrations, tables
from tinyreg.sklearn.columns import Numbers, Scale, Style, Terms
from tinyreg.training.arrays import numbers

MOST_WHITENED = 128  # columns at once, so that the work does not grow with their square


class Encoder:
    """Learns an encoding from a table, and applies it to tables with the same columns."""

    def __init__(self, table: Any, style: Style) -> None:
        self.terms: list[Terms] = []
        scales, self.width = [], 0
        for position, (name, column) in enumerate(tables.columns(table)):
            if tables.holds_text(column):
                self.terms.append(Terms(column, position, self.width, style))
                self.width += len(self.terms[-1].places)
            elif (scale := Scale(tables.numbers(column, name), position, self.width, style)).width:
                scales.append(
                    scale
                )  # columns without inputs are not read again: they may hold text
                self.width += scale.width
        self.numbers = Numbers(scales, style)
        self.numbers.center_on(table)
        self.width = max(self.width, 1)  # if all columns are constant, there is an input of zeros
        self.rotations: list[tuple[np.ndarray, np.ndarray]] = []
        if style.whitened_scale:
            scores, inputs = self.numbers.places[: len(self.numbers.graded)], self(table)
            for start in range(0, len(scores), MOST_WHITENED):
                block = scores[start : start + MOST_WHITENED]
                self.rotations.append((block, _whitening(inputs[:, block], style)))
            self.width += len(scores)

    def __call__(self, table: Any) -> np.ndarray:
        """The inputs, as float32 with a mean of zero over the table that was learned from."""
        inputs = np.empty((table.shape[0], self.width), np.float32)
        for rows, block in tables.blocks(table, self.width):
            inputs[rows] = self.encode(block, rows.start)
        return inputs

    def encode(self, block: Any, first_row: int) -> np.ndarray:
        """The inputs of a few rows."""
        inputs = np.zeros((self.width, block.shape[0]), np.float32)
        inputs[self.numbers.places] = self.numbers.inputs(block, first_row) - self.numbers.centers
        for terms in self.terms:
            terms.write(block, inputs)
        end = self.width
        for scores, rotation in reversed(self.rotations):
            inputs[end - len(scores) : end] = rotation @ inputs[scores]
            end -= len(scores)
        return inputs.T

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(migrations.joined_columns(**state) if "parts" in state else state)


class Unencoded:
    """Takes a table's numbers as they are."""

    def __init__(self, table: Any) -> None:
        self.width = table.shape[1]

    def __call__(self, table: Any) -> np.ndarray:
        return numbers(table, "the inputs")

    def encode(self, block: Any, first_row: int) -> np.ndarray:
        inputs = self(block)
        if not np.isfinite(inputs).all():
            row, column = np.argwhere(~np.isfinite(inputs))[0]
            raise ValueError(
                f"the inputs hold {inputs[row, column]} at row {first_row + row}, column {column}: "
                "with encode=False, NaN and infinity must be filled in or dropped"
            )
        return inputs


unencoded = Unencoded(np.empty((0, 0)))  # pickles of 0.1.0 name it


def _whitening(scores: np.ndarray, style: Style) -> np.ndarray:
    """The symmetric matrix that decorrelates columns, and so brings out their small differences."""
    variances, axes = np.linalg.eigh(scores.T.astype(float) @ scores / len(scores))
    floor = style.ridge * style.score_scale**2
    return style.whitened_scale * axes / np.sqrt(variances + floor) @ axes.T
