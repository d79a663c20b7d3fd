"""The sums that penalties are made of, each as one node of the graph."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.autograd.modes import mode
from tinyreg.autograd.op import op
from tinyreg.kernels.training import shrinkage
from tinyreg.ops.matrix.products import _mm


def total(terms: Iterable[Tensor]) -> Tensor:
    """The sum of at least one tensor."""
    first, *others = terms
    return sum(others, first)


def power_sum(terms: Iterable[Tensor], power: int, scale: Tensor | float = 1.0) -> Tensor:
    """scale · Σ|x|ᵖ / p over all the terms, for p of 1 or 2. The scale gets no gradient."""
    terms = list(terms)
    factor = scale._array if isinstance(scale, Tensor) else np.array(scale, terms[0]._array.dtype)
    result: Tensor = _power_sum(terms, power, factor)
    return result


def _summed(arrays: list[np.ndarray], power: int, factor: np.ndarray) -> np.ndarray:
    out, factor = tape.empty((1,), factor.dtype), factor[None]
    for position, array in enumerate(arrays):
        tape.run(shrinkage.sum_powers, tape.reshape(array, (-1,)), power, factor, position, out)
    return out.reshape(())


def _power_sum_gradients(g: Any, arrays: Any, power: int, factor: Any, wanted: Any) -> list[Any]:
    scale = g * factor
    return [
        (x * scale if power == 2 else _scaled_sign(x, scale)) if edge else None
        for x, edge in zip(arrays, wanted, strict=True)
    ]


_power_sum = op(_summed, _power_sum_gradients, name="penalty", native=True, takes_list=True)


def _scaled_sign_forward(x: np.ndarray, factor: Any) -> np.ndarray:
    out = tape.empty(x.shape, x.dtype)
    tape.run(shrinkage.scaled_sign, x, np.asarray(factor).reshape(1), out)
    return out


_scaled_sign: Callable[..., Any] = op(
    _scaled_sign_forward, lambda g: g * 0, lambda g, x: _scaled_sign(x, 1.0) * g, native=True
)


def _gram(matrix: Any) -> Any:
    """The smaller of WWᵀ and WᵀW."""
    return _mm(matrix.T, matrix) if matrix.shape[0] > matrix.shape[1] else _mm(matrix, matrix.T)


def _off_orthogonal(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    overlaps = _gram(matrix)
    tape.run(shrinkage.subtract_identity, overlaps)
    return _summed([overlaps], 2, np.array(2, matrix.dtype)), overlaps


def _off_orthogonal_gradient(g: Any, matrix: Any, overlaps: Any) -> Any:
    """The overlaps are symmetric, which saves one of the two products that autograd would take."""
    if mode.enabled:
        overlaps = _gram(matrix) - wrap(np.eye(len(overlaps), dtype=matrix._array.dtype))
    overlaps = overlaps * (4 * g)
    return _mm(matrix, overlaps) if matrix.shape[0] > matrix.shape[1] else _mm(overlaps, matrix)


# ‖WWᵀ − I‖², or ‖WᵀW − I‖² for a tall matrix.
off_orthogonal = op(_off_orthogonal, _off_orthogonal_gradient, native=True, extras=("overlaps",))
