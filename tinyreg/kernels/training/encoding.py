"""The inputs that a table's cells give a network.

Each input has a rule, which is a row of numbers. `tinyreg.sklearn.encoding.rules` explains them.
"""

import math
from typing import Any

from tinyreg.jit.compiler import Array, Out, Strided, helper, kernel

UNIT, LOW, HIGH, FILL, ORIGIN, SLOPE, SOFTNESS, EXACT, CENTER, LEAST, MOST = range(11)


@helper
def _input(cell: float, rules: Any, j: int) -> float:
    value = cell / rules[j, UNIT]
    clipped = min(max(value, rules[j, LOW]), rules[j, HIGH])
    if rules[j, EXACT]:
        return rules[j, SLOPE] * (clipped == value)
    known = rules[j, LEAST] <= value <= rules[j, MOST]
    line = ((clipped if known else rules[j, FILL]) - rules[j, ORIGIN]) * rules[j, SLOPE]
    if rules[j, SOFTNESS]:
        bend = line * rules[j, SOFTNESS]
        return line / math.sqrt(1 + bend * bend)
    return line


@kernel
def encode_rows(
    matrix: Strided,
    rows: Array,
    fields: Array,
    rules: Array,
    scores: Array,
    rotations: Array,
    bound: float,
    out: Out,
) -> None:
    """The inputs of `matrix[rows]`: one for each rule, then a whitened copy of those at `scores`.

    `rotations` stacks the blocks of a block-diagonal matrix. Its results are clipped at ±`bound`.
    """
    ruled, size = len(rules), rotations.shape[1]
    for i in range(rows.size):
        cells, line = matrix[rows[i]], out[i]
        for j in range(ruled):
            line[j] = _input(1.0 * cells[fields[j]], rules, j) - rules[j, CENTER]
        for j in range(ruled, line.size):
            line[j] = 0
        for k in range(scores.size):
            start = ruled + k // size * size
            score, block, weights = line[scores[k]], line[start : start + size], rotations[k]
            for j in range(block.size):
                block[j] += score * weights[j]
        for j in range(ruled, line.size):
            line[j] = min(max(line[j], -bound), bound)


@kernel
def center_rules(
    values: Array, counts: Array, starts: Array, gaps: Array, fields: Array, rules: Out
) -> None:
    """Set each rule's centre to its mean input, from the histograms of the fields."""
    for j in range(len(rules)):
        count = gaps[fields[j]]
        total = count * _input(math.nan, rules, j)
        for k in range(starts[fields[j]], starts[fields[j] + 1]):
            total += counts[k] * _input(values[k], rules, j)
            count += counts[k]
        rules[j, CENTER] = total / count
