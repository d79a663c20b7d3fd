"""Steps that move weights towards zero."""

from tinyreg.kernels.compiler import Array, Out, kernel
from tinyreg.kernels.scalar import like


@kernel
def decay(rate: Array, strength: Array, weight: Out) -> None:
    kept = like(weight, 1 - rate[0] * strength[0])
    for i in range(weight.size):
        weight.flat[i] *= kept


@kernel
def soft_threshold(size: Array, reach: Array | None, strength: Array, weight: Out) -> None:
    """Move each weight towards zero by strength · size, at most by `reach`, and stop at zero."""
    shared, scale = size.size == 1, like(weight, strength[0])
    if not shared and size.size != weight.size:
        raise RuntimeError("a step size must be one number, or one per weight")
    for i in range(weight.size):
        amount = scale * like(weight, size[0] if shared else size[i])
        if reach is not None:
            amount = min(amount, like(weight, reach[0] if shared else reach[i]))
        value = weight.flat[i]
        weight.flat[i] = value - min(max(value, -amount), amount)
