"""Weight and spectral normalization as parametrizations."""

from tinyreg import _absent
from tinyreg._tensor import Tensor
from tinyreg.nn.module import Module
from tinyreg.nn.utils.parametrize import register_parametrization
from tinyreg.nn.utils.reparametrize import (
    M,
    first_guesses,
    largest_singular_value,
    lengths,
    output_dim,
)

WARM_UP = 15  # power iterations before the first use


class _WeightNorm(Module):
    def __init__(self, dim: int | None) -> None:
        self.dim = dim

    def forward(self, length: Tensor, direction: Tensor) -> Tensor:
        return direction * (length / lengths(direction, self.dim))

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return lengths(weight, self.dim), weight


class _SpectralNorm(Module):
    def __init__(self, weight: Tensor, n_power_iterations: int, dim: int, eps: float) -> None:
        self.n_power_iterations, self.dim, self.eps = n_power_iterations, dim, eps
        for name, start in zip(("_u", "_v"), first_guesses(weight, dim, eps), strict=True):
            self.register_buffer(name, start)
        self._norm(weight, WARM_UP)

    def _norm(self, weight: Tensor, iterations: int) -> Tensor:
        # Transposed, so that each power iteration updates u before v.
        transposed = weight.movedim(self.dim, 0).reshape(len(self._u), -1).T
        return largest_singular_value(transposed, self._v, self._u, iterations, self.eps)

    def forward(self, weight: Tensor) -> Tensor:
        return weight / self._norm(weight, self.n_power_iterations if self.training else 0)


def weight_norm(module: M, name: str = "weight", dim: int | None = 0) -> M:
    """Train a weight's length and its direction as separate parameters."""
    return register_parametrization(module, name, _WeightNorm(dim))


def spectral_norm(
    module: M,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> M:
    """Divide a weight by an estimate of its largest singular value."""
    dim = output_dim(module, dim, n_power_iterations)
    norm = _SpectralNorm(getattr(module, name), n_power_iterations, dim, eps)
    return register_parametrization(module, name, norm)


_absent.explain(__name__)
