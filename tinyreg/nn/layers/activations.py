"""Activation layers. The functions of `nn.functional` say more."""

from typing import Any

from tinyreg._tensor import Tensor
from tinyreg.nn import functional as F
from tinyreg.nn import init
from tinyreg.nn.layers.function_layer import Thin
from tinyreg.nn.module import Module
from tinyreg.nn.parameter import blank_parameter

__all__ = [
    "CELU", "ELU", "GELU", "GLU", "Hardshrink", "Hardsigmoid", "Hardswish", "Hardtanh", "LeakyReLU",
    "LogSigmoid", "LogSoftmax", "Mish", "PReLU", "RReLU", "ReLU", "ReLU6", "SELU", "SiLU",
    "Sigmoid", "Softmax", "Softmax2d", "Softmin", "Softplus", "Softshrink", "Softsign", "Tanh",
    "Tanhshrink", "Threshold",
]  # fmt: skip


class ReLU(Thin):
    """max(x, 0)."""

    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return F.relu(input, self.inplace)


class Tanh(Thin):
    """The hyperbolic tangent."""

    def forward(self, input: Tensor) -> Tensor:
        return F.tanh(input)


class Sigmoid(Thin):
    """1 / (1 + e^−x)."""

    def forward(self, input: Tensor) -> Tensor:
        return F.sigmoid(input)


class GELU(Thin):
    """x · Φ(x), with the normal distribution function Φ or its "tanh" approximation."""

    _shown = "approximate="
    approximate: str = "none"

    def forward(self, input: Tensor) -> Tensor:
        return F.gelu(input, self.approximate)


class SiLU(Thin, function=F.silu):
    """x · sigmoid(x)."""

    inplace: bool = False


class LeakyReLU(Thin, function=F.leaky_relu):
    """x above 0, and negative_slope · x below."""

    _shown = "negative_slope="
    negative_slope: float = 0.01
    inplace: bool = False


class RReLU(Thin, function=F.rrelu):
    """A leaky ReLU with random slopes in training."""

    _shown = "lower= upper="
    lower: float = 1 / 8
    upper: float = 1 / 3
    inplace: bool = False


class PReLU(Module):
    """A leaky ReLU that learns its slope: one for all, or one for each channel."""

    _shown = "num_parameters="

    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, device: Any = None, dtype: Any = None
    ) -> None:
        self.num_parameters, self.init = num_parameters, init
        self.weight = blank_parameter(num_parameters, device=device, dtype=dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set every slope to `init`."""
        init.constant_(self.weight, self.init)

    def forward(self, input: Tensor) -> Tensor:
        return F.prelu(input, self.weight)


class ELU(Thin, function=F.elu):
    """x above 0, and alpha · (e^x − 1) below."""

    _shown = "alpha="
    alpha: float = 1.0
    inplace: bool = False


class CELU(Thin, function=F.celu):
    """x above 0, and alpha · (e^(x / alpha) − 1) below."""

    _shown = "alpha="
    alpha: float = 1.0
    inplace: bool = False


class SELU(Thin, function=F.selu):
    """An ELU scaled to keep mean 0 and variance 1."""

    inplace: bool = False


class Mish(Thin, function=F.mish):
    """x · tanh(softplus(x))."""

    inplace: bool = False


class Softplus(Thin, function=F.softplus):
    """log(1 + e^(beta · x)) / beta."""

    _shown = "beta= threshold="
    beta: float = 1.0
    threshold: float = 20.0


class LogSigmoid(Thin, function=F.logsigmoid):
    """log(sigmoid(x))."""


class Softsign(Thin, function=F.softsign):
    """x / (1 + |x|)."""


class Hardtanh(Thin, function=F.hardtanh):
    """Clamps to [min_val, max_val]."""

    _shown = "min_val= max_val="
    min_val: float = -1.0
    max_val: float = 1.0
    inplace: bool = False


class ReLU6(Thin, function=F.relu6):
    """Clamps to [0, 6]."""

    inplace: bool = False


class Hardsigmoid(Thin, function=F.hardsigmoid):
    """relu6(x + 3) / 6."""

    inplace: bool = False


class Hardswish(Thin, function=F.hardswish):
    """x · hardsigmoid(x)."""

    inplace: bool = False


class Threshold(Thin, function=F.threshold):
    """x above the threshold, and `value` elsewhere."""

    threshold: float
    value: float
    inplace: bool = False


class Hardshrink(Thin, function=F.hardshrink):
    """0 within ±lambd, and x elsewhere."""

    _shown = "lambd"
    lambd: float = 0.5


class Softshrink(Thin, function=F.softshrink):
    """Moves towards 0 by lambd, and stops there."""

    _shown = "lambd"
    lambd: float = 0.5


class Tanhshrink(Thin, function=F.tanhshrink):
    """x − tanh(x)."""


class GLU(Thin, function=F.glu):
    """The first half along `dim`, times the sigmoid of the second."""

    _shown = "dim="
    dim: int = -1


class Softmax(Thin, function=F.softmax):
    """e^x, scaled to sum to 1 along `dim`."""

    _shown = "dim="
    dim: int | None = None


class LogSoftmax(Thin, function=F.log_softmax):
    """log(softmax(x))."""

    _shown = "dim="
    dim: int | None = None


class Softmin(Thin, function=F.softmin):
    """softmax(−x)."""

    _shown = "dim="
    dim: int | None = None


class Softmax2d(Thin):
    """A softmax over the channels of images."""

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim not in (3, 4):
            raise ValueError(f"Softmax2d needs (N, C, H, W) or (C, H, W), not {tuple(input.shape)}")
        return F.softmax(input, -3)
