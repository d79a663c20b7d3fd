"""A model's parameters as one vector."""

from collections.abc import Iterable

from tinyreg._tensor import Tensor
from tinyreg.ops import public as ops


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """All the parameters end to end. Gradients flow back to them."""
    return ops.cat([parameter.reshape(-1) for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Make the parameters views of consecutive pieces of `vec`."""
    parameters = list(parameters)
    sizes = [parameter.numel() for parameter in parameters]
    if vec.shape != (sum(sizes),):
        raise RuntimeError(f"a vector of shape {tuple(vec.shape)} cannot fill {sum(sizes)} weights")
    for parameter, piece in zip(parameters, vec.detach().split(sizes), strict=True):
        parameter.data = piece.reshape(parameter.shape)
