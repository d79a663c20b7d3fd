"""Ways to fill a parameter, in place and outside the graph."""

import math
from typing import Any

import numpy as np

from tinyreg import _absent, tape
from tinyreg._arguments import require_choice
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import read, wrap
from tinyreg.nn.parameter import NOT_YET, is_lazy
from tinyreg.ops.base import dtypes
from tinyreg.ops.random import tensors
from tinyreg.ops.random.streams import Generator

_LINEAR = ["linear", "sigmoid", *(f"conv{t}{n}d" for t in ("", "_transpose") for n in (1, 2, 3))]
_GAINS = dict.fromkeys(_LINEAR, 1) | {"tanh": 5 / 3, "relu": math.sqrt(2), "selu": 3 / 4}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The scale that makes up for an activation. `param` is the slope of "leaky_relu"."""
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"unknown nonlinearity {nonlinearity!r}: use 'leaky_relu' or {[*_GAINS]}")
    return _GAINS[nonlinearity]


def _values(tensor: Tensor, least_dims: int = 0, most_dims: float = math.inf) -> Tensor:
    """Check the tensor, and return a detached view of it to fill."""
    if is_lazy(tensor):
        raise ValueError(NOT_YET)
    if not least_dims <= dtypes.require_tensor(tensor).ndim <= most_dims:
        raise ValueError(
            f"this initializer needs {least_dims} to {most_dims} dimensions, not shape "
            f"{tuple(tensor.shape)}: fill biases with zeros_, constant_ or uniform_"
        )
    return tensor.detach()


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    outputs, inputs, *window = _values(tensor, 2).shape
    return inputs * math.prod(window), outputs * math.prod(window)


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    require_choice(mode.lower(), "mode", ("fan_in", "fan_out"))
    return _calculate_fan_in_and_fan_out(tensor)[mode.lower() == "fan_out"]


def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill with one value."""
    _values(tensor).fill_(val)
    return tensor


def zeros_(tensor: Tensor) -> Tensor:
    """Fill with zeros."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Fill with ones."""
    return constant_(tensor, 1)


def eye_(tensor: Tensor) -> Tensor:
    """Fill a matrix with the identity."""
    _values(tensor, 2, 2).copy_(wrap(np.eye(tensor.shape[0], tensor.shape[1])))
    return tensor


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Fill a convolution's weight so that it passes its input channels through."""
    outputs, inputs, *window = _values(tensor, 3, 5).shape
    if outputs % groups:
        raise ValueError(f"{outputs} output channels cannot be split into {groups} groups")
    identity = np.zeros(tensor.shape)
    centre: Any = (..., *[n // 2 for n in window])
    identity[centre] = np.tile(np.eye(outputs // groups, inputs), (groups, 1))
    tensor.detach().copy_(wrap(identity))
    return tensor


def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Fill with draws from the uniform distribution on [a, b)."""
    _values(tensor).uniform_(a, b, generator=generator)
    return tensor


def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Fill with draws from a normal distribution."""
    _values(tensor).normal_(mean, std, generator=generator)
    return tensor


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Fill with draws from the part of a normal distribution that lies in [a, b]."""
    from scipy.special import ndtr, ndtri

    if a > b or std <= 0:
        raise ValueError(f"trunc_normal_ needs a <= b and std > 0, not {a=}, {b=} and {std=}")
    # Sample from the lower tail, mirrored if need be: the CDF loses precision near 1.
    scale = -std if a > mean else std
    low, high = (float(ndtr((bound - mean) / scale)) for bound in (a, b))
    shares = tensors.rand(tensor.shape, generator=generator, dtype=dtypes.float64)
    draws = wrap(tape.apply(ndtri, (shares * (high - low) + low)._array)) * scale + mean
    _values(tensor).copy_(draws.clamp(a, b))
    return tensor


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_calculate_fan_in_and_fan_out(tensor)), 1))


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Uniform draws of variance gain² · 2 / (fan_in + fan_out) (Glorot and Bengio, 2010)."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Normal draws of variance gain² · 2 / (fan_in + fan_out)."""
    return normal_(tensor, 0, _xavier_std(tensor, gain), generator)


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    return calculate_gain(nonlinearity, a) / math.sqrt(max(_calculate_correct_fan(tensor, mode), 1))


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Uniform draws of variance gain² / fan (He et al., 2015). `a` is the leaky ReLU's slope."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Normal draws of variance gain² / fan. `a` is the leaky ReLU's slope."""
    return normal_(tensor, 0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """Fill with random orthonormal rows, or columns if there are fewer (Saxe et al., 2014)."""
    rows, *rest = _values(tensor, 2).shape
    columns = math.prod(rest)
    tall = tensors.randn(max(rows, columns), min(rows, columns), generator=generator)
    q, r = np.linalg.qr(read(tall).astype(np.float64))
    q *= gain * np.sign(np.diag(r))  # correcting the signs makes the distribution uniform
    tensor.detach().copy_(wrap((q.T if rows < columns else q).reshape(tensor.shape)))
    return tensor


def sparse_(
    tensor: Tensor, sparsity: float, std: float = 0.01, generator: Generator | None = None
) -> Tensor:
    """Fill a matrix with normal draws, and zero the share `sparsity` of each column."""
    rows = len(_values(tensor, 2, 2))
    ranks = read(tensors.rand(tensor.shape, generator=generator)).argsort(axis=0)
    normal_(tensor, 0, std, generator).detach().mul_(wrap(ranks >= math.ceil(sparsity * rows)))
    return tensor


# PyTorch still accepts these old names, and many published scripts use them.
constant, uniform, normal, orthogonal = constant_, uniform_, normal_, orthogonal_
xavier_uniform, xavier_normal = xavier_uniform_, xavier_normal_
kaiming_uniform, kaiming_normal = kaiming_uniform_, kaiming_normal_

_absent.explain(__name__)
