"""Fused losses."""

import math

from tinyreg.kernels.compiler import Array, Out, kernel
from tinyreg.kernels.scalar import add_in_any_order, exp, like


@kernel
def cross_entropy(
    logits: Array,
    labels: Array,
    weight: Array | None,
    smoothing: float,
    ignored: int,
    mean: int,
    losses: Out,
    slope: Out,
    mass: Out,
) -> None:
    """Each row's loss, or their total if `losses` has one element, with its slope in the logits.

    A row's loss is −Σ t·log softmax(logits) for its weighted, smoothed target t, and its slope is
    mass·softmax(logits) − t, where mass = Σ t.
    """
    rows, classes = logits.shape
    divisor = 0.0 if mean else 1.0
    for i in range(rows):
        if labels[i] != ignored:
            if not 0 <= labels[i] < classes:
                raise IndexError("a class label is out of range")
            if mean:
                divisor += 1 if weight is None else weight[labels[i]]
        top = logits[i, 0]
        for j in range(1, classes):
            top = logits[i, j] if logits[i, j] > top else top
        mass[i] = top
        for j in range(classes):
            slope[i, j] = logits[i, j] - top
    for i in range(slope.size):  # one long loop vectorizes where short rows would not
        slope.flat[i] = exp(slope.flat[i])
    total, scale = 0.0, 1 / divisor
    for i in range(rows):
        label, loss, top, norm = labels[i], 0.0, mass[i], like(slope, 0)
        if label == ignored:
            mass[i] = 0
            for j in range(classes):
                slope[i, j] = 0
        else:
            for j in range(classes):
                norm = add_in_any_order(norm, slope[i, j])
            log_norm = math.log(norm)
            own = scale * (1 - smoothing) * (1 if weight is None else weight[label])
            loss, spread, row_mass = own * (top - logits[i, label] + log_norm), 0.0, own
            if smoothing:
                spread = scale * smoothing / classes
                for j in range(classes):
                    target = spread * (1 if weight is None else weight[j])
                    loss += target * (top - logits[i, j] + log_norm)
                    row_mass += target
            mass[i], factor = row_mass, like(slope, row_mass / norm)
            for j in range(classes):
                other = like(slope, spread) if weight is None else like(slope, spread) * weight[j]
                slope[i, j] = slope[i, j] * factor - other
            slope[i, label] -= own
        total += loss
        if losses.size > 1:
            losses.flat[i] = loss
    if losses.size == 1:
        losses.flat[0] = total if divisor else math.nan
