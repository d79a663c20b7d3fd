"""Turns a matrix of numbers into inputs that a network learns well from, a batch at a time."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from tinyreg import tape
from tinyreg.kernels.training.encoding import encode_rows
from tinyreg.sklearn.encoding.histograms import CELLS, histograms
from tinyreg.sklearn.encoding.rules import (
    Learned,
    Rule,
    Style,
    common_unit,
    encoding_rules,
    rescaling_rules,
)
from tinyreg.training.lazy import LazyRows, Table
from tinyreg.training.sparse import SparseRows

MOST_STORED = 2**23  # inputs of a whole table. More are computed anew for each batch.
MOST_RAMPS = 4096  # of all fields together
FEW = 128  # so many fields of more than two values get all the inputs that the style asks for
WIDE = 1024  # a table of more fields gets neither ramps nor a whitened copy
MOST_WHITENED = 128  # z-scores at once, so that the work does not grow with their square
WHITENING_ROWS = 2**15
WHITENED_LIMIT = 12.0  # standard deviations


class RuleEncoder:
    """Applies a rule for each input, and appends a whitened copy of the inputs at `scores`.

    `fields` gives the column of the matrix behind each of the `width` inputs. If there are no
    rules, the only input is zero, and is said to come from field 0.
    """

    def __init__(self, fields: np.ndarray, rules: np.ndarray) -> None:
        self.rules = np.ascontiguousarray(rules)
        self.fields = fields if len(fields) else np.zeros(1, np.int64)
        self.scores, self.rotations, self.bound = np.zeros(0, np.int64), np.zeros((0, 1)), np.inf

    @property
    def width(self) -> int:
        return len(self.fields)

    def whiten(self, scores: np.ndarray, rotations: list[np.ndarray], bound: float) -> None:
        """Add the inputs at `scores` times a block-diagonal matrix, clipped at ±`bound`."""
        self.scores, self.fields = scores, np.concatenate([self.fields, self.fields[scores]])
        self.rotations, self.bound = np.zeros((len(scores), len(rotations[0]))), bound
        for start, block in zip(range(0, len(scores), len(rotations[0])), rotations, strict=True):
            self.rotations[start : start + len(block), : len(block)] = block.T

    def check(self, matrix: Any) -> None:
        """Raise if a matrix has cells that this encoder cannot take."""

    def __call__(self, matrix: Any, dtype: Any = np.float32) -> np.ndarray:
        """The inputs of all rows of a matrix."""
        inputs = np.empty((matrix.shape[0], self.width), dtype)
        for rows, block in _blocks(matrix):
            self.write(np.asarray(block, float), np.arange(len(block)), inputs[rows])
        return inputs

    def table(self, matrix: Any) -> Table:
        """The inputs in float32: an array if that is small, and else lazy rows."""
        if matrix.shape[0] * self.width <= MOST_STORED:
            return self(matrix)
        if sparse.issparse(matrix):
            return EncodedRows(self, SparseRows.of(matrix) or matrix.toarray())
        # Kernels have no float16 or long double.
        readable = matrix.dtype.isnative and matrix.dtype.char not in "eg" and matrix.flags.aligned
        return EncodedRows(self, matrix if readable else matrix.astype(float))

    def write(self, matrix: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
        """Put the inputs of some rows in `out`, in a way that can be replayed."""
        arrays = matrix, rows, self.fields, self.rules, self.scores, self.rotations
        # In a worker process, large arrays arrive as memory maps.
        tape.run(encode_rows, *map(np.asarray, arrays), self.bound, out)


class TableEncoder(RuleEncoder):
    """Learns z-scores, ramps and flags from some rows, on which each input has a mean of zero.

    `levels` is each field's number of categories, or 0 for a number. Wild cells do not count.
    """

    def __init__(
        self, matrix: Any, levels: np.ndarray, style: Style, rows: np.ndarray | None = None
    ) -> None:
        style, is_number = _narrowed(style, matrix, rows), np.asarray(levels) == 0
        parts = [Learned(np.zeros(0, np.int64), _NO_RULES, np.zeros(0, bool), np.zeros((0, 2)))]
        for some, seen in histograms(matrix, rows):
            part = encoding_rules(seen, is_number[some], style)
            parts.append(part._replace(fields=part.fields + some.start))
        fields, rules, is_score, tame = map(np.concatenate, zip(*parts, strict=True))
        super().__init__(fields, rules)
        if style.whitened_scale and len(scores := np.flatnonzero(is_score)):
            sample = np.arange(matrix.shape[0]) if rows is None else np.asarray(rows)
            sample = sample[:: -(-len(sample) // WHITENING_ROWS)]
            rotations = [
                _whitening(RuleEncoder(fields[block], rules[block]), matrix, sample, tame, style)
                for block in np.split(scores, range(MOST_WHITENED, len(scores), MOST_WHITENED))
            ]
            self.whiten(scores, rotations, WHITENED_LIMIT * style.whitened_scale)


class PlainEncoder(RuleEncoder):
    """Takes numbers as they are, unless their size would keep a network from learning.

    Then such columns are standardized or, without `per_column`, all are divided by one number.
    """

    def __init__(self, matrix: Any, per_column: bool) -> None:
        self.check(matrix)
        all_seen = (seen for _, seen in histograms(matrix, None))
        if per_column:
            rules = np.concatenate([*map(rescaling_rules, all_seen)])
        else:
            rules = Rule(unit=common_unit(all_seen)).table(np.ones(matrix.shape[1], bool))
        super().__init__(np.arange(len(rules)), rules)
        self.rescales = bool((rules != Rule()).any())

    def check(self, matrix: Any) -> None:
        cells = matrix if isinstance(matrix, np.ndarray) else matrix.data
        if cells.dtype.kind == "f" and np.isnan(cells.min(initial=0)):
            rows, columns = (matrix != matrix).nonzero()
            raise ValueError(
                f"the inputs hold nan at row {rows[0]}, column {columns[0]}: "
                "with encode=False, NaN and infinity must be filled in or dropped"
            )

    def __call__(self, matrix: Any, dtype: Any = np.float32) -> np.ndarray:
        if self.rescales or sparse.issparse(matrix):
            return super().__call__(matrix, dtype)
        return np.ascontiguousarray(matrix, dtype)

    def table(self, matrix: Any) -> Table:
        if not self.rescales and isinstance(matrix, np.ndarray) and matrix.dtype == np.float32:
            return self(matrix)
        return super().table(matrix)


@dataclasses.dataclass(eq=False)
class EncodedRows(LazyRows):
    """The inputs of a matrix, which is not copied."""

    encoder: RuleEncoder
    matrix: Table

    def __post_init__(self) -> None:
        self.shape = len(self.matrix), self.encoder.width

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.float32)

    def take(self, rows: np.ndarray) -> np.ndarray:
        out = tape.empty((len(rows), self.encoder.width), self.dtype)
        if isinstance(self.matrix, LazyRows):
            self.encoder.write(self.matrix.take(rows), np.arange(len(rows)), out)
        else:
            self.encoder.write(self.matrix, rows, out)
        return out


_NO_RULES = Rule().table(np.zeros(0, bool))


def _narrowed(style: Style, matrix: Any, rows: np.ndarray | None) -> Style:
    """The style, with fewer inputs for each field if the fields are many.

    A few measurements keep all their inputs beside any number of flags, such as those for words.
    """
    fields = matrix.shape[1]
    graded = (np.count_nonzero(seen.distinct > 2) for _, seen in histograms(matrix, rows))
    if fields <= FEW or all(total <= FEW for total in itertools.accumulate(graded)):
        return style
    if fields > WIDE:
        return style._replace(bins=0, whitened_scale=0, score_scale=1)
    return style._replace(bins=min(style.bins, MOST_RAMPS // fields))


def _blocks(matrix: Any, rows: np.ndarray | None = None) -> Iterator[tuple[slice, np.ndarray]]:
    """Some rows, or all, as small dense arrays, each with its place among them."""
    count, step = matrix.shape[0] if rows is None else len(rows), CELLS // (matrix.shape[1] + 1) + 1
    for start in range(0, count, step):
        some = slice(start, start + step)
        block = matrix[rows[some]] if rows is not None else matrix[some] if count > step else matrix
        yield some, block if isinstance(block, np.ndarray) else block.toarray()


def _whitening(
    scores: RuleEncoder, matrix: Any, rows: np.ndarray, tame: np.ndarray, style: Style
) -> np.ndarray:
    """The symmetric matrix that decorrelates z-scores, and so brings out their small differences.

    Rows with wild cells would hide those differences, so they are left out while most rows remain.
    """
    inputs, wild = np.empty((len(rows), scores.width)), np.empty(len(rows), int)
    lowest, highest = tame[scores.fields].T
    for some, block in _blocks(matrix, rows):
        inputs[some], cells = scores(block, float), block[:, scores.fields]
        wild[some] = ((cells < lowest) | (cells > highest)).sum(1)
    if wild.any():
        inputs = inputs[wild <= np.median(wild)]
    variances, axes = np.linalg.eigh(inputs.T @ inputs / len(inputs))
    floor = style.ridge * style.score_scale**2
    return style.whitened_scale * axes / np.sqrt(variances + floor) @ axes.T
