"""The Gaussian with a full covariance."""

import math

import numpy as np

from tinyreg import linalg
from tinyreg._tensor import Tensor
from tinyreg.distributions.distribution import REAL, Distribution, Domain, Shape
from tinyreg.ops.random.tensors import randn
from tinyreg.ops.shape.shapes import broadcast_shapes
from tinyreg.ops.shape.views import widened

_DEFINITE = Domain(
    "symmetric and positive definite",
    lambda x: (
        (abs(x - x.mT) <= 1e-6 + 1e-5 * abs(x)).all((-2, -1)) & (np.linalg.eigvalsh(x) > 0).all(-1)
    ),
)
_TRIANGULAR = Domain(
    "lower triangular with a positive diagonal",
    lambda x: (x == np.tril(x)).all((-2, -1)) & (x.diagonal(0, -2, -1) > 0).all(-1),
)


class MultivariateNormal(Distribution):
    """A Gaussian vector. Give its covariance, the inverse of that, or its Cholesky factor."""

    has_rsample = True
    _domains = {"loc": REAL}

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = [m for m in (covariance_matrix, precision_matrix, scale_tril) if m is not None]
        if len(given) != 1:
            raise ValueError("give exactly one of covariance_matrix, precision_matrix, scale_tril")
        matrix, event = given[0], loc.shape[-1:]
        if not event or matrix.shape[-2:] != (*event, *event):
            raise ValueError(f"a mean of {loc.shape} does not fit a matrix of {matrix.shape}")
        batch = broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        self.loc = widened(loc, (*batch, *event))
        super().__init__(batch, event, validate_args)
        self._require(_DEFINITE if scale_tril is None else _TRIANGULAR, "matrix", matrix)
        if precision_matrix is not None:
            matrix = linalg.inv(matrix)
        self._root = linalg.cholesky(matrix) if scale_tril is None else matrix

    def _squared_lengths(self, rows: Tensor) -> Tensor:
        """The sum of x · covariance⁻¹ · x over the rows x of a matrix."""
        # One inverse serves every draw, where a solver would factorize the matrix for each.
        return (rows @ linalg.inv(self._root.tril()).mT).square().sum((-2, -1))

    def _log_normalizer(self) -> Tensor:
        constant = self.event_shape[0] * math.log(math.tau) / 2
        return self._root.diagonal(0, -2, -1).log().sum(-1) + constant

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        noise = randn(self._extended_shape(sample_shape), dtype=self.loc.dtype)
        return self.loc + (noise[..., None, :] @ self._root.mT)[..., 0, :]

    def log_prob(self, value: Tensor) -> Tensor:
        offsets = (self._outcome(value) - self.loc)[..., None, :]
        return -0.5 * self._squared_lengths(offsets) - self._log_normalizer()

    def entropy(self) -> Tensor:
        return (self._log_normalizer() + self.event_shape[0] / 2).expand(self.batch_shape)

    @property
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of the covariance."""
        return self._root.expand((*self.loc.shape, -1))

    @property
    def covariance_matrix(self) -> Tensor:
        """The covariance of each pair of elements."""
        return self.scale_tril @ self.scale_tril.mT

    @property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        return linalg.inv(self.covariance_matrix)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return (self.scale_tril**2).sum(-1)
