"""Gradient clipping."""

from collections.abc import Iterable

import numpy as np

from tinyreg import tape
from tinyreg._arguments import flag
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import mark_edited, wrap
from tinyreg.kernels.training import clipping
from tinyreg.ops import public as ops

Tensors = Tensor | Iterable[Tensor]


def _listed(tensors: Tensors) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _gradients(parameters: Tensors, limit: float) -> list[Tensor]:
    if not limit >= 0:
        raise ValueError(f"gradients can only be clipped to a limit of 0 or more, not {limit}")
    if not (parameters := _listed(parameters)):
        raise ValueError(
            "there are no parameters to clip: a generator is empty after one use, "
            "so pass model.parameters() anew each time"
        )
    return [p._grad for p in parameters if p._grad is not None]


def get_total_norm(
    tensors: Tensors,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """The norm of all the tensors' elements together. `foreach` has no effect."""
    tensors, order = _listed(tensors), float(norm_type)
    if not tensors:
        return ops.zeros(())
    if order == 2:
        squares = tape.full((1,), 0, np.float64)
        for tensor in tensors:
            tape.run(clipping.add_squares, tape.reshape(tensor._array, (-1,)), squares)
        norm = wrap(tape.copy(tape.apply(np.sqrt, squares), tensors[0]._array.dtype).reshape(()))
    else:
        norm = ops.stack([tensor.detach().norm(order) for tensor in tensors]).norm(order)
    if flag(error_if_nonfinite, "error_if_nonfinite") and not norm.isfinite():
        raise RuntimeError(f"the total norm is non-finite ({norm.item()}), so it cannot be clipped")
    return norm


def _shrink(gradients: list[Tensor], max_norm: float, total_norm: Tensor) -> None:
    norm, limit = total_norm._array.reshape(1), float(max_norm)
    for gradient in gradients:
        array = gradient._array
        tape.run(clipping.shrink, array.ravel() if array.flags.c_contiguous else array, norm, limit)
        mark_edited(gradient)


def clip_grads_with_norm_(
    parameters: Tensors, max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    """Scale the gradients by max_norm / total_norm, if that is below 1."""
    _shrink(_gradients(parameters, max_norm), max_norm, total_norm)


def clip_grad_norm_(
    parameters: Tensors,
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale all gradients by one factor, so that their joint norm is at most `max_norm`.

    Returns the norm before clipping.
    """
    gradients = _gradients(parameters, max_norm)
    norm = get_total_norm(gradients, norm_type, error_if_nonfinite)
    _shrink(gradients, max_norm, norm)
    return norm


def clip_grad_value_(parameters: Tensors, clip_value: float, foreach: bool | None = None) -> None:
    """Clamp each element of the gradients to ±clip_value."""
    for gradient in _gradients(parameters, clip_value):
        gradient.detach().clamp_(-clip_value, clip_value)
