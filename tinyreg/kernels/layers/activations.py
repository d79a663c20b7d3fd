"""Activations and their gradients.

Each takes flat arrays, and writes the derivative to `slope` in the same pass, since that shares
most of its work with the value.
"""

from tinyreg.jit.compiler import Array, Out, kernel
from tinyreg.jit.scalars import exp, like
from tinyreg.kernels.tensor.special import expm1, normal_cdf, sigmoids, softplus


@kernel
def leaky_relu(x: Array, out: Out, slope: Out, negative_slope: float) -> None:
    for i in range(out.size):
        factor = like(out, 1) if x[i] > 0 else like(out, negative_slope)
        out[i], slope[i] = x[i] * factor, factor


@kernel
def hardtanh(x: Array, out: Out, slope: Out, low: float, high: float) -> None:
    floor, ceiling = like(out, low), like(out, high)
    for i in range(out.size):
        value = x[i]
        out[i] = floor if value < floor else ceiling if value > ceiling else value
        slope[i] = (value > floor) & (value < ceiling)


@kernel
def shrink(x: Array, out: Out, slope: Out, limit: float, step: float) -> None:
    """0 within ±limit, and elsewhere x moved towards 0 by `step`."""
    edge, move, zero = like(out, limit), like(out, step), like(out, 0)
    for i in range(out.size):
        value = x[i]
        out[i] = zero if abs(value) <= edge else value - move if value > 0 else value + move
        slope[i] = abs(value) > edge


@kernel
def hard_gate(x: Array, out: Out, slope: Out, times_x: int) -> None:
    """The ramp from 0 at −3 to 1 at 3, or x times that ramp."""
    zero, one, three, sixth = like(out, 0), like(out, 1), like(out, 3), like(out, 1 / 6)
    for i in range(out.size):
        value = x[i]
        gate = zero if value <= -three else one if value >= three else (value + three) * sixth
        rise = sixth if abs(value) < three else zero
        out[i], slope[i] = (value * gate, gate + value * rise) if times_x else (gate, rise)


@kernel
def elu(x: Array, out: Out, slope: Out, scale: float, depth: float, rate: float) -> None:
    """scale · x above 0, and depth · (e^(rate · x) − 1) below."""
    above, below, steepness = like(out, scale), like(out, depth), like(out, rate)
    for i in range(out.size):
        value = x[i]
        curve, growth = expm1(steepness * value), exp(steepness * value)
        out[i] = above * value if value > 0 else below * curve
        slope[i] = above if value > 0 else below * steepness * growth


@kernel
def gelu(x: Array, out: Out, slope: Out) -> None:
    for i in range(out.size):
        value = x[i]
        gate, bell = normal_cdf(value), exp(like(out, -0.5) * value * value)
        out[i], slope[i] = value * gate, gate + value * bell * like(out, 0.3989422804014327)


@kernel
def gated(x: Array, out: Out, slope: Out, linear: float, cubic: float) -> None:
    """x · σ(linear · x + cubic · x³), which covers SiLU and the tanh form of GELU."""
    a, b = like(out, linear), like(out, cubic)
    for i in range(out.size):
        value = x[i]
        bend = b * value * value if cubic else b  # 0 · ∞ would be NaN
        gate, rest = sigmoids(value * (a + bend))
        out[i], slope[i] = value * gate, gate + gate * rest * value * (a + like(out, 3) * bend)


@kernel
def smooth_relu(x: Array, out: Out, slope: Out, beta: float, threshold: float) -> None:
    """softplus(beta · x) / beta, or x itself where beta · x exceeds the threshold."""
    sharpness, width, limit = like(out, beta), like(out, 1 / beta), like(out, threshold)
    for i in range(out.size):
        value = x[i]
        z = sharpness * value
        curve, gate = softplus(z), sigmoids(z)[0]
        out[i], slope[i] = (value, like(out, 1)) if z > limit else (curve * width, gate)
