"""Elementwise activations. The common ones are kernels, and the others are composed."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._arguments import checks_flags, flag
from tinyreg._tensor import Tensor
from tinyreg.autograd.modes import mode
from tinyreg.autograd.op import op
from tinyreg.jit.compiler import Kernel
from tinyreg.kernels.layers import activations as kernels
from tinyreg.ops import public as ops
from tinyreg.ops.base.dtypes import require_tensor
from tinyreg.ops.elementwise import pointwise
from tinyreg.ops.elementwise.pointwise import _where_positive, sigmoid, tanh
from tinyreg.ops.inplace.edits import in_place

__all__ = [
    "celu", "celu_", "elu", "elu_", "gelu", "hardshrink", "hardsigmoid", "hardswish", "hardtanh",
    "hardtanh_", "leaky_relu", "leaky_relu_", "logsigmoid", "mish", "relu", "relu6", "relu_",
    "rrelu", "selu", "selu_", "sigmoid", "silu", "softplus", "softshrink", "softsign", "tanh",
    "tanhshrink", "threshold", "threshold_",
]  # fmt: skip

SELU_SCALE, SELU_DEPTH = 1.0507009873554805, 1.7580993408473766
_GELU_TANH = (math.sqrt(8 / math.pi), 0.044715 * math.sqrt(8 / math.pi))


def _fused(kernel: Kernel, rule: Callable[..., Any], name: str) -> Callable[..., Tensor]:
    """An op of `x` and a tuple of `settings`, from a kernel that also writes the `slope`."""

    def forward(x: np.ndarray, settings: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
        if type(x) is not np.ndarray or x.dtype.kind != "f":
            kind = require_tensor(x).dtype if type(x) is not np.ndarray else x.dtype
            raise RuntimeError(f"{name} needs floating-point values, not {kind}: call .float()")
        out, slope = tape.empty(x.shape, x.dtype), tape.empty(x.shape, x.dtype)
        tape.run(kernel, tape.reshape(x, (-1,)), out.ravel(), slope.ravel(), *settings)
        return out, slope

    return op(forward, rule, name=name, native=True, extras=("slope",))


def _curved(formula: Callable[..., Tensor]) -> Callable[..., Any]:
    """A rule that uses the derivative that the kernel saved, or `formula` under `create_graph`."""
    return lambda g, x, settings, slope: g * (formula(x, *settings) if mode.enabled else slope)


def _elu_slope(x: Tensor, scale: float, depth: float, rate: float) -> Tensor:
    return ops.where(x > 0, scale, depth * rate * (rate * x.clamp(max=0)).exp())


def _hardswish_slope(x: Tensor, times_x: int) -> Tensor:
    return hardsigmoid(x) + x * (x.abs() < 3) / 6


def _gelu_slope(x: Tensor) -> Tensor:
    return (1 + (x / math.sqrt(2)).erf()) / 2 + x * (-x * x / 2).exp() / math.sqrt(2 * math.pi)


def _gated_slope(x: Tensor, linear: float, cubic: float) -> Tensor:
    gate = sigmoid(x * (linear + cubic * x * x))
    return gate + gate * (1 - gate) * x * (linear + 3 * cubic * x * x)


def _softplus_slope(x: Tensor, beta: float, threshold: float) -> Tensor:
    return ops.where(beta * x > threshold, 1.0, sigmoid(beta * x))


_leaky_relu = _fused(kernels.leaky_relu, lambda g, slope: g * slope, "leaky_relu")
_hardtanh = _fused(kernels.hardtanh, lambda g, slope: _where_positive(g, slope), "hardtanh")
_shrink = _fused(kernels.shrink, lambda g, slope: _where_positive(g, slope), "shrink")
_hardsigmoid = _fused(kernels.hard_gate, lambda g, slope: g * slope, "hardsigmoid")
_hardswish = _fused(kernels.hard_gate, _curved(_hardswish_slope), "hardswish")
_elu = _fused(kernels.elu, _curved(_elu_slope), "elu")
_gelu = _fused(kernels.gelu, _curved(_gelu_slope), "gelu")
_gated = _fused(kernels.gated, _curved(_gated_slope), "silu")
_softplus = _fused(kernels.smooth_relu, _curved(_softplus_slope), "softplus")


def _edited(
    function: Callable[..., Tensor], input: Tensor, inplace: bool, *settings: Any
) -> Tensor:
    """What `inplace=True` does."""
    flag(inplace, "inplace")
    return input.copy_(function(input.clone() if mode.enabled else input, *settings))


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(input, 0)."""
    return input.relu_() if inplace and flag(inplace, "inplace") else pointwise.relu(input)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """input above 0, and negative_slope · input below."""
    out = _leaky_relu(input, (negative_slope,))
    return input.copy_(out) if inplace and flag(inplace, "inplace") else out


@checks_flags
def rrelu(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
) -> Tensor:
    """A leaky ReLU whose slopes are drawn from [lower, upper) in training, and their mean after."""
    if lower > upper:
        raise RuntimeError(f"rrelu needs lower <= upper, not {lower} and {upper}")
    if not training:
        return leaky_relu(input, (lower + upper) / 2, inplace)
    out = input * ops.where(input > 0, 1.0, ops.rand_like(input) * (upper - lower) + lower)
    return input.copy_(out) if inplace and flag(inplace, "inplace") else out


def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """Clamp to [min_val, max_val]. Unlike with `clamp`, the gradient at the limits is 0."""
    if min_val > max_val:
        raise ValueError(f"hardtanh needs min_val <= max_val, not {min_val} and {max_val}")
    out = _hardtanh(input, (min_val, max_val))
    return input.copy_(out) if inplace and flag(inplace, "inplace") else out


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """Clamp to [0, 6]."""
    return hardtanh(input, 0.0, 6.0, inplace)


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """relu6(input + 3) / 6."""
    return _edited(hardsigmoid, input, inplace) if inplace else _hardsigmoid(input, (0,))


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """input · hardsigmoid(input)."""
    return _edited(hardswish, input, inplace) if inplace else _hardswish(input, (1,))


def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """input above the threshold, and `value` elsewhere."""
    out = input.masked_fill(input <= threshold, value)
    return input.copy_(out) if inplace and flag(inplace, "inplace") else out


def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """0 within ±lambd, and input elsewhere."""
    return _shrink(input, (lambd, 0.0))


def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """Move towards 0 by lambd, and stop there."""
    if lambd < 0:
        raise RuntimeError(f"softshrink needs lambd >= 0, not {lambd}")
    return _shrink(input, (lambd, lambd))


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """input above 0, and alpha · (e^input − 1) below."""
    return _edited(elu, input, inplace, alpha) if inplace else _elu(input, (1.0, alpha, 1.0))


def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """input above 0, and alpha · (e^(input / alpha) − 1) below."""
    if alpha == 0:
        raise RuntimeError("celu divides by alpha, which cannot be 0")
    return _edited(celu, input, inplace, alpha) if inplace else _elu(input, (1.0, alpha, 1 / alpha))


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """An ELU scaled to keep mean 0 and variance 1 (Klambauer et al., 2017)."""
    return _edited(selu, input, inplace) if inplace else _elu(input, (SELU_SCALE, SELU_DEPTH, 1.0))


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """input · Φ(input), with the normal distribution function Φ or its "tanh" approximation."""
    if approximate == "none":
        return _gelu(input, ())
    if approximate != "tanh":
        raise RuntimeError(f"approximate must be 'none' or 'tanh', not {approximate!r}")
    return _gated(input, _GELU_TANH)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """input · sigmoid(input)."""
    return _edited(silu, input, inplace) if inplace else _gated(input, (1.0, 0.0))


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """log(1 + e^(beta · input)) / beta, or input itself where beta · input > threshold."""
    return _softplus(input, (beta, threshold))


def logsigmoid(input: Tensor) -> Tensor:
    """log(sigmoid(input)), without overflow."""
    return _softplus(input, (-1.0, math.inf))


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """input · tanh(softplus(input))."""
    return _edited(mish, input, inplace) if inplace else input * tanh(softplus(input))


def softsign(input: Tensor) -> Tensor:
    """input / (1 + |input|)."""
    return input / (input.abs() + 1)


def tanhshrink(input: Tensor) -> Tensor:
    """input − tanh(input)."""
    return input - tanh(input)


relu_ = Tensor.relu_
celu_, elu_, selu_ = in_place(celu), in_place(elu), in_place(selu)
hardtanh_, leaky_relu_, threshold_ = in_place(hardtanh), in_place(leaky_relu), in_place(threshold)
