"""Losses that compare flat arrays element by element.

Each writes the elements' losses to `each`, their sum to `total`, and their
derivatives with respect to x to `slope`. All three are multiplied by `scale`.
"""

from tinyreg.jit.compiler import Array, Out, helper, kernel
from tinyreg.jit.scalars import add_in_any_order, exp, like
from tinyreg.kernels.tensor.special import log, log1p, log1p_fraction, sigmoids


@helper
def _add_up(each: Out, scale: float, total: Out) -> None:
    """Sum the losses, and scale both them and their sum."""
    running = 0.0
    for i in range(each.size):
        running = add_in_any_order(running, like(running, each[i]))
        each[i] *= like(each, scale)
    total[0] = scale * running


@kernel
def huber(
    x: Array, y: Array, delta: float, scale: float, each: Out, total: Out, slope: Out
) -> None:
    """½d² up to |d| = delta, and linear beyond. A delta of 0 stands for |d|."""
    limit, factor, half = like(x, delta), like(x, scale), like(x, 0.5)
    steepness = like(x, delta if delta else 1.0)
    for i in range(x.size):
        d = x[i] - y[i]
        far = abs(d) > limit
        loss = steepness * (abs(d) - half * limit) if far else half * d * d
        slope[i] = factor * ((steepness if d > 0 else -steepness) if far else d)
        each[i] = loss
    _add_up(each, scale, total)


@kernel
def binary_cross_entropy(
    x: Array, y: Array, log_floor: float, scale: float, each: Out, total: Out, slope: Out
) -> None:
    floor, factor, one = like(x, log_floor), like(x, scale), like(x, 1)
    valid = True
    for i in range(x.size):
        p, target = x[i], y[i]
        valid &= (p >= 0) & (p <= one) & (target >= 0) & (target <= one)
        loss = (target - one) * max(log1p(-p), floor) - target * max(log(p), floor)
        slope[i] = factor * (p - target) / max(p * (one - p), like(x, 1e-12))
        each[i] = loss
    if not valid:
        raise RuntimeError("binary_cross_entropy needs inputs and targets between 0 and 1")
    _add_up(each, scale, total)


@kernel
def logistic(
    x: Array,
    y: Array,
    pos_weight: Array | None,
    scale: float,
    each: Out,
    total: Out,
    slope: Out,
) -> None:
    factor = like(x, scale)
    for i in range(x.size):
        logit, negative = x[i], like(x, 1) - y[i]
        positive = y[i] if pos_weight is None else y[i] * pos_weight[i]
        up, down = sigmoids(logit)
        tail = (negative + positive) * log1p_fraction(exp(-abs(logit)))
        loss = tail + logit * (negative if logit > 0 else -positive)
        slope[i] = factor * (negative * up - positive * down)
        each[i] = loss
    _add_up(each, scale, total)


@kernel
def refuse_negative(variances: Array) -> None:
    for variance in variances:
        if variance < 0:
            raise ValueError("a variance is negative: pass it through softplus or exp")
