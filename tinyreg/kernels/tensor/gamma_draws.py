"""Gamma and Beta draws (Marsaglia and Tsang, 2000).

They work in logarithms: at a concentration of 1e-4, most gamma draws are below any float64.
"""

import math
from typing import Any

from tinyreg.jit.compiler import Array, Out, helper, kernel
from tinyreg.kernels.tensor.random import bits, reserve, unit


@helper
def log_gamma_draw(key: Any, index: int, concentration: float) -> float:
    """The log of draw `index` from Gamma(concentration, 1). NaN for an invalid concentration."""
    if not 0 < concentration < math.inf:
        return math.nan
    # Rejection sampling needs an unknown number of uniform draws, so each sample has its own key.
    own, used = bits(key, index), 1
    # Gamma(a) is Gamma(a + 1)·U^(1/a), and the method needs a ≥ 1.
    small = concentration < 1
    boost = math.log(1 - unit(own, 0)) / concentration if small else 0.0
    mode = concentration + small - 1 / 3
    while True:
        radius = math.sqrt(-2 * math.log(1 - unit(own, used)))
        x = radius * math.cos(2 * math.pi * unit(own, used + 1))
        root = 1 + x / math.sqrt(9 * mode)
        if root > 0:
            log_cube = 3 * math.log(root)
            bound = x * x / 2 + mode * (log_cube - math.expm1(log_cube))
            if math.log(1 - unit(own, used + 2)) <= bound:
                return math.log(mode) + log_cube + boost
        used += 3


@helper
def beta_draw(key: Any, index: int, a: float, b: float) -> float:
    """Draw `index` from Beta(a, b). Reserve two draws of the stream for each."""
    gap = log_gamma_draw(key, 2 * index + 1, b) - log_gamma_draw(key, 2 * index, a)
    return 1 / (1 + math.exp(gap))


@kernel
def log_gamma(state: Out, concentration: Array, out: Out) -> None:
    """The logarithm of a draw from Gamma(c, 1), for each concentration c."""
    key = reserve(state, out.size)
    for i in range(min(out.size, concentration.size)):
        out.flat[i] = log_gamma_draw(key, i, concentration.flat[i] * 1.0)


@kernel
def beta(state: Out, a: float, b: float, out: Out) -> None:
    key = reserve(state, 2 * out.size)
    for i in range(out.size):
        out.flat[i] = beta_draw(key, i, a, b)
