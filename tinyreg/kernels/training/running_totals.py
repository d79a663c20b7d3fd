"""Running totals of a pass over data."""

import math

from tinyreg.jit.compiler import Array, Out, kernel

ROWS, MASS, LOSS, PENALTY, HITS, TRIES, TOTALS = range(7)


@kernel
def add_batch(
    totals: Out,
    rows: int,
    loss: Array,
    summed: int,
    penalty: Array | None,
    labels: Array | None,
    weight: Array | None,
    ignored: int,
) -> None:
    """Add a batch's loss and penalty to the totals.

    A mean loss is weighted by the total weight of its labels, so that the mean over the pass does
    not depend on the batch size.
    """
    mass = float(rows)
    if labels is not None:
        mass = 0.0
        for label in labels.flat:
            if label != ignored:
                mass += 1 if weight is None else weight[min(max(label, 0), weight.size - 1)]
    totals[ROWS] += rows
    totals[MASS] += rows if summed else mass
    if mass:
        totals[LOSS] += loss.flat[0] if summed else loss.flat[0] * mass
    if penalty is not None:
        totals[PENALTY] += penalty.flat[0] * rows


@kernel
def add_class_hits(totals: Out, scores: Array, labels: Array, ignored: int) -> None:
    """Count where the largest of scores (N, C, positions) is at labels (N, positions)."""
    for i in range(scores.shape[0]):
        for k in range(scores.shape[2]):
            best = 0
            for j in range(1, scores.shape[1]):
                best = j if scores[i, j, k] > scores[i, best, k] else best
            totals[HITS] += best == labels[i, k] and not math.isnan(scores[i, best, k])
            totals[TRIES] += labels[i, k] != ignored


@kernel
def add_binary_hits(totals: Out, scores: Array, targets: Array, threshold: float) -> None:
    for i in range(scores.size):
        score = scores.flat[i]
        totals[HITS] += score > threshold if targets.flat[i] > 0.5 else score <= threshold
    totals[TRIES] += scores.size


@kernel
def append(values: Array, cursor: Out, out: Out) -> None:
    """Write at the cursor, which returns to the start once `out` is full."""
    place = out[cursor[0] : cursor[0] + values.size]
    for i in range(place.size):
        place[i] = values[i]
    cursor[0] = (cursor[0] + place.size) % max(out.size, 1)
