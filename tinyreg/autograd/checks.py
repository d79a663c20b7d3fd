"""Gradients held against finite differences."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg._arguments import checks_flags
from tinyreg.autograd.engine import grad
from tinyreg.autograd.graph import Variable, wrap
from tinyreg.autograd.modes import enable_grad
from tinyreg.autograd.views import node_of

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor


class GradcheckError(RuntimeError):
    """A gradient disagrees with finite differences."""


@enable_grad()
@checks_flags
def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Compare the Jacobian of `func(*inputs)` with central differences.

    Inputs that require a gradient should be float64, and `func` must hold any random draws fixed.
    """
    inputs = (inputs,) if isinstance(inputs, Variable) else tuple(inputs)
    varied = _varied(inputs)
    if not varied:
        raise ValueError("gradcheck needs an input with requires_grad=True")

    def values() -> np.ndarray:
        return np.concatenate([np.empty(0), *(y._array.ravel() for y in _floats(func(*inputs)))])

    exact = _jacobians(_floats(func(*inputs)), varied)
    for number, (x, jacobian) in enumerate(zip(varied, exact, strict=True)):
        for column, index in enumerate(np.ndindex(x._array.shape)):
            centre = x._array[index]
            try:
                x._array[index] = centre + eps
                above = values()
                x._array[index] = centre - eps
                estimate = (above - values()) / (2 * eps)
            finally:
                x._array[index] = centre
            if not np.allclose(jacobian[:, column], estimate, rtol, atol):
                if not raise_exception:
                    return False
                hint = "" if x._array.dtype == np.float64 else " (differences need float64 inputs)"
                raise GradcheckError(
                    f"Jacobian mismatch for input {number} at {index}{hint}:\n"
                    f"backward gives {jacobian[:, column]}\ndifferences give {estimate}"
                )
    return True


@enable_grad()
def gradgradcheck(func: Callable[..., Any], inputs: Any, **options: Any) -> bool:
    """`gradcheck` for second derivatives."""
    inputs = (inputs,) if isinstance(inputs, Variable) else tuple(inputs)
    random = np.random.default_rng(0)
    arrays = [y._array for y in _floats(func(*inputs)) if y.requires_grad]
    seeds = [wrap(random.normal(size=a.shape).astype(a.dtype)).requires_grad_() for a in arrays]

    def gradients(*args: Any) -> tuple[Any, ...]:
        outputs = [y for y in _floats(func(*inputs)) if y.requires_grad]
        return grad(outputs, _varied(inputs), seeds, create_graph=True, materialize_grads=True)

    return gradcheck(gradients, (*inputs, *seeds), **options)


def _varied(inputs: tuple[Any, ...]) -> list[Any]:
    return [x for x in inputs if isinstance(x, Variable) and node_of(x) is not None]


def _floats(result: Any) -> list[Tensor]:
    results = result if isinstance(result, tuple | list) else (result,)
    return [y for y in results if y is not None and y._array.dtype.kind == "f"]


def _jacobians(outputs: list[Tensor], inputs: list[Any]) -> list[np.ndarray]:
    """For each input, a matrix with a row per element of the outputs."""
    height = sum(y._array.size for y in outputs)
    jacobians, row = [np.zeros((height, x._array.size)) for x in inputs], 0
    for y in outputs:
        for index in np.ndindex(y._array.shape):
            if y.requires_grad:
                seed = np.zeros(y._array.shape, y._array.dtype)
                seed[index] = 1
                grads = grad(y, inputs, wrap(seed), retain_graph=True, materialize_grads=True)
                for jacobian, found in zip(jacobians, grads, strict=True):
                    jacobian[row] = found._array.ravel()
            row += 1
    return jacobians
