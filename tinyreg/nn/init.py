"""Ways to fill a parameter, in place and outside the graph."""

from tinyreg._tensor import Tensor
from tinyreg.ops.streams import Generator


def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Fill with draws from the uniform distribution on [a, b)."""
    tensor.detach().uniform_(a, b, generator=generator)
    return tensor
