"""Classification losses. Each also writes its gradient with respect to the scores to `slope`."""

import math
from typing import Any

from tinyreg.jit.compiler import Array, Out, helper, kernel
from tinyreg.jit.scalars import add_in_any_order, exp, like
from tinyreg.kernels.layers.softmax import largest, row_sum


@helper
def _total_weight(labels: Any, weight: Any, ignored: int, classes: int) -> float:
    """Check the labels, and return their total weight, which is the divisor of a mean loss.

    The callers index with the labels unchecked, so they must call this first.
    """
    total = 0.0
    for label in labels:
        if label != ignored:
            if not 0 <= label < classes:
                raise IndexError("a class label is out of range")
            total += 1 if weight is None else weight[label]
    return total


@helper
def _exponentiate(logits: Any, out: Any, tops: Any) -> None:
    """Each row's largest logit, and e^(logits − largest)."""
    rows, classes = logits.shape
    for i in range(rows):
        tops[i] = top = largest(logits, i)
        for j in range(classes):
            out[i, j] = logits[i, j] - top
    for i in range(out.size):  # one long loop vectorizes where short rows would not
        out.flat[i] = exp(out.flat[i])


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
    """Each row's loss, or the total if `losses` has one element, and the gradient of the logits.

    A row's loss is −Σ t·log softmax(logits) for its weighted, smoothed target t, and its slope is
    mass·softmax(logits) − t, where mass = Σ t.
    """
    rows, classes = logits.shape
    divisor = _total_weight(labels, weight, ignored, classes)
    divisor = divisor if mean else 1.0
    _exponentiate(logits, slope, mass)
    total, scale = 0.0, 1 / divisor
    for i in range(rows):
        label, loss, top = labels[i], 0.0, mass[i]
        if label == ignored:
            mass[i] = 0
            for j in range(classes):
                slope[i, j] = 0
        else:
            norm = row_sum(slope, i)
            log_norm = math.log(norm)
            own = scale * (1 - smoothing) * (1 if weight is None else weight[label])
            loss, spread, row_mass = own * (top - logits[i, label] + log_norm), 0.0, own
            if smoothing:
                spread = scale * smoothing / classes
                for j in range(classes):
                    target = spread * (1 if weight is None else weight[j])
                    loss = add_in_any_order(loss, target * (top - logits[i, j] + log_norm))
                    row_mass = add_in_any_order(row_mass, target)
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


@kernel
def soft_cross_entropy(logits: Array, targets: Array, losses: Out, slope: Out) -> None:
    """Each row's loss and slope, as in `cross_entropy`, for targets t that are given in full."""
    _exponentiate(logits, slope, losses)
    for i in range(len(logits)):
        top, norm, mass = losses[i], row_sum(slope, i), row_sum(targets, i)
        loss, factor = like(slope, 0), mass / norm
        for j in range(logits.shape[1]):
            loss = add_in_any_order(loss, targets[i, j] * (top - logits[i, j]))
        for j in range(logits.shape[1]):
            slope[i, j] = slope[i, j] * factor - targets[i, j]
        losses[i] = loss + mass * math.log(norm)


@kernel
def negative_log_likelihood(
    scores: Array,
    labels: Array,
    weight: Array | None,
    ignored: int,
    mean: int,
    losses: Out,
    slope: Out,
) -> None:
    """As `cross_entropy`, for log-probabilities (examples, classes, positions) and flat labels.

    `slope` is flat, and may be empty.
    """
    examples, classes, positions = scores.shape
    divisor = _total_weight(labels, weight, ignored, classes)
    total, divisor = 0.0, divisor if mean else 1.0
    for i in range(slope.size):
        slope[i] = 0
    for i in range(examples):
        for j in range(positions):
            label, loss = labels[i * positions + j], 0.0
            if label != ignored:
                factor = -(1 if weight is None else weight[label]) / divisor
                loss = factor * scores[i, label, j]
                if slope.size:
                    slope[(i * classes + label) * positions + j] = factor
            total += loss
            if losses.size > 1:
                losses[i * positions + j] = loss
    if losses.size == 1:
        losses[0] = total if divisor else math.nan


@kernel
def hinges(
    scores: Array,
    labels: Array,
    weight: Array,
    lowest: int,
    margin: float,
    power: int,
    scale: float,
    losses: Out,
    slope: Out,
    rival: Out,
) -> None:
    """scale · Σ weight[label] · max(0, margin − the label's score + a rival's)^power by rows.

    A row's labels end at the first −1, if `lowest` allows one. An empty `weight` stands for ones.
    `losses` gets the total if it has one element, and `rival` is room for one row.
    """
    rows, classes = scores.shape
    zero, one, running = like(slope, 0), like(slope, 1), 0.0
    for i in range(rows):
        for j in range(classes):
            slope[i, j], rival[j] = 0, 1
        count, row_loss = 0, zero
        for k in range(labels.shape[1]):
            if not lowest <= labels[i, k] < classes:
                raise IndexError("a class label is out of range")
            if count == k and labels[i, k] >= 0:
                count, rival[labels[i, k]] = k + 1, 0
        for k in range(count):
            label, loss, total = labels[i, k], zero, zero
            head_start = like(slope, margin) - scores[i, label]
            share = like(slope, scale * (weight[label] if weight.size else 1))
            for j in range(classes):
                gap = head_start + scores[i, j]
                short = (gap > zero) & (rival[j] > zero)
                term, rise = (gap, one) if power == 1 else (gap * gap, gap + gap)
                loss = add_in_any_order(loss, term if short else zero)
                total = add_in_any_order(total, rise if short else zero)
            for j in range(classes):
                gap = head_start + scores[i, j]
                short = (gap > zero) & (rival[j] > zero)
                slope[i, j] += (one if power == 1 else gap + gap) * share if short else zero
            slope[i, label] -= total * share
            row_loss += loss * share
        running += row_loss
        if losses.size > 1:
            losses[i] = row_loss
    if losses.size == 1:
        losses[0] = running if rows else 0 * scale  # which is NaN for the mean of no rows


@kernel
def one_hot(labels: Array, out: Out) -> None:
    for i in range(out.size):
        out.flat[i] = 0
    for i in range(labels.size):
        if not 0 <= labels[i] < out.shape[1]:
            raise IndexError("a class label is out of range")
        out[i, labels[i]] = 1
