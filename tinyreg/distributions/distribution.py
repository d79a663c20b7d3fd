"""`Distribution`, the checks of its parameters, and `Independent`."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.modes import no_grad
from tinyreg.ops.base.creation import tensor
from tinyreg.ops.base.dtypes import floating, get_default_dtype
from tinyreg.ops.shape.shapes import Size, broadcast_shapes
from tinyreg.ops.shape.views import widened

Shape = Sequence[int]


class Domain(NamedTuple):
    """The values that a parameter or an outcome may take."""

    description: str
    holds: Callable[..., Any]

    def require(self, name: str, values: np.ndarray, *bounds: np.ndarray) -> None:
        inside = np.asarray(self.holds(values, *bounds))
        if np.count_nonzero(inside) < inside.size:  # three times as fast as `all`
            shown = np.broadcast_to(values, inside.shape + values.shape[inside.ndim :])[~inside][0]
            raise ValueError(f"{name} must be {self.description}, but it holds {shown}")


REAL = Domain("free of NaN", lambda x: x == x)
POSITIVE = Domain("above 0", lambda x: x > 0)
NONNEGATIVE = Domain("0 or more", lambda x: x >= 0)
UNIT = Domain("from 0 to 1", lambda x: (x >= 0) & (x <= 1))
SIMPLEX = Domain(
    "shares that are 0 or more and add up to 1",
    lambda x: (x >= 0).all(-1) & (abs(x.sum(-1, np.float64) - 1) < 1e-5),
)


class Distribution:
    """A batch of distributions. A draw's shape is sample shape + batch shape + event shape."""

    has_rsample = False
    _domains: ClassVar[dict[str, Domain]] = {}  # by the name of the parameter
    _support: ClassVar[Domain] = REAL
    _validate_args = True

    def __init__(
        self, batch_shape: Shape = (), event_shape: Shape = (), validate_args: bool | None = None
    ) -> None:
        self.batch_shape, self.event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        for name, value in self._parameters().items():
            self._require(self._domains[name], name, value)

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Set the default of `validate_args`: whether to check parameters and outcomes."""
        Distribution._validate_args = value

    def _parameters(self) -> dict[str, Tensor]:
        return {name: vars(self)[name] for name in self._domains if name in vars(self)}

    def _require(self, domain: Domain, name: str, *tensors: Tensor) -> None:
        if self._validate_args:  # through the tape, so that a replayed step checks too
            name = f"the {name} of {type(self).__name__}"
            tape.call_python(domain.require, name, *[t._array for t in tensors])

    def _outcome(self, value: Tensor, *bounds: Tensor) -> Tensor:
        if self._validate_args:
            if not isinstance(value, Tensor):
                raise ValueError(f"an outcome must be a Tensor, not a {type(value).__name__}")
            shape = value._array.shape
            if shape[len(shape) - len(self.event_shape) :] != self.event_shape:
                raise ValueError(f"an outcome's shape must end in {self.event_shape}, not {shape}")
            own = (*self.batch_shape, *self.event_shape)
            pairs = zip(reversed(shape), reversed(own), strict=False)
            if shape != own and any(a != b and 1 not in (a, b) for a, b in pairs):
                raise ValueError(f"an outcome of shape {shape} does not broadcast with {own}")
            self._require(self._support, "outcome", value, *bounds)
        return value

    def _extended_shape(self, sample_shape: Shape = ()) -> Size:
        return Size((*sample_shape, *self.batch_shape, *self.event_shape))

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws that carry no gradient."""
        with no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws through which gradients reach the parameters."""
        raise NotImplementedError(f"{type(self).__name__} has no differentiable draws: use sample")

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density or of the probability at `value`."""
        raise NotImplementedError

    def entropy(self) -> Tensor:
        """The expected −log_prob."""
        raise NotImplementedError

    def perplexity(self) -> Tensor:
        """e to the power of the entropy."""
        return self.entropy().exp()

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        raise NotImplementedError

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        raise NotImplementedError

    @property
    def stddev(self) -> Tensor:
        """The square root of the variance."""
        return self.variance.sqrt()

    def expand(self, batch_shape: Shape) -> Self:
        """The same distributions, repeated to fill a larger batch shape."""
        if not self._domains:
            raise NotImplementedError(f"{type(self).__name__} does not define expand")
        expanded = copy.copy(self)
        expanded.batch_shape = Size(batch_shape)
        for name, value in self._parameters().items():
            own = value.shape[len(self.batch_shape) :]
            setattr(expanded, name, value.expand((*batch_shape, *own)))
        return expanded

    def __repr__(self) -> str:
        shown = [
            f"{name}: {p if p.numel() == 1 else p.shape}" for name, p in self._parameters().items()
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


class Independent(Distribution):
    """Treats the last dimensions of a batch as one event, so their log-probabilities add up."""

    def __init__(
        self,
        base_distribution: Distribution,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None:
        batch, count = base_distribution.batch_shape, reinterpreted_batch_ndims
        if not 0 <= count <= len(batch):
            raise ValueError(f"the batch shape {tuple(batch)} does not have {count} dimensions")
        self.base_dist, self.reinterpreted_batch_ndims = base_distribution, count
        self.has_rsample, split = base_distribution.has_rsample, len(batch) - count
        super().__init__(
            batch[:split], batch[split:] + base_distribution.event_shape, validate_args
        )

    def _summed(self, values: Tensor) -> Tensor:
        count = self.reinterpreted_batch_ndims
        return values.sum(tuple(range(-count, 0))) if count else values

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._summed(self.base_dist.log_prob(value))

    def entropy(self) -> Tensor:
        return self._summed(self.base_dist.entropy())

    def expand(self, batch_shape: Shape) -> Self:
        count = self.reinterpreted_batch_ndims
        return type(self)(self.base_dist.expand((*batch_shape, *self.event_shape[:count])), count)

    @property
    def mean(self) -> Tensor:
        return self.base_dist.mean

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance

    def __repr__(self) -> str:
        return f"Independent({self.base_dist}, {self.reinterpreted_batch_ndims})"


def broadcast_all(*values: Any) -> list[Tensor]:
    """Tensors of one shape. Numbers take the dtype of the first tensor."""
    tensors = [floating(value) for value in values if isinstance(value, Tensor)]
    if len(tensors) < len(values):
        if not all(isinstance(value, Tensor | int | float | np.number) for value in values):
            kinds = [type(value).__name__ for value in values]
            raise ValueError(f"parameters must be tensors or numbers, not {kinds}")
        kind = tensors[0].dtype if tensors else get_default_dtype()
        tensors = [floating(v) if isinstance(v, Tensor) else tensor(v, dtype=kind) for v in values]
    if len(shapes := {t._array.shape for t in tensors}) == 1:
        return tensors
    shape = broadcast_shapes(*shapes)
    return [widened(t, shape) for t in tensors]
