"""Jacobians, Hessians and their products, for a function of a tensor or of a tuple of them.

Unlike the rest of `autograd`, this file is built on the ops, so `tinyreg` imports it after them.
"""

from collections.abc import Callable, Sequence
from typing import Any

from tinyreg import _absent
from tinyreg._tensor import Tensor
from tinyreg.autograd import enable_grad, grad
from tinyreg.ops import public as ops

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

Func = Callable[..., Any]


def _tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _like(model: Any, values: Sequence[Any]) -> Any:
    return tuple(values) if isinstance(model, tuple) else values[0]


def _evaluate(func: Func, inputs: Any, create_graph: bool) -> tuple[list[Tensor], Any]:
    varied = [
        x.view_as(x) if create_graph and x.requires_grad else x.detach().requires_grad_()
        for x in _tuple(inputs)
    ]
    return varied, func(*varied)


def grad_or_zeros(outputs: Any, inputs: Any, seeds: Any, create_graph: bool) -> Sequence[Tensor]:
    """The gradients, with zeros for whatever is constant."""
    pairs = [(y, seed) for y, seed in zip(outputs, seeds, strict=True) if y.requires_grad]
    if not pairs:
        return [ops.zeros_like(x) for x in inputs]
    outputs, seeds = zip(*pairs, strict=True)
    return grad(outputs, inputs, seeds, True, create_graph, materialize_grads=True)


def detach_unless(output: Any, create_graph: bool) -> Any:
    """A function's output, detached unless the caller asked for a graph."""
    return output if create_graph else _like(output, [y.detach() for y in _tuple(output)])


@enable_grad()
def jacobian(
    func: Func, inputs: Any, create_graph: bool = False, *, vectorize: bool = False
) -> Any:
    """The derivative of each output element by each input element. `vectorize` saves no time."""
    varied, output = _evaluate(func, inputs, create_graph)
    blocks = []
    for y in _tuple(output):
        rows = [grad_or_zeros([element], varied, [None], create_graph) for element in y.reshape(-1)]
        columns = zip(varied, *rows, strict=True)
        blocks.append(_like(inputs, [ops.stack(c).reshape(y.shape + x.shape) for x, *c in columns]))
    return _like(output, blocks)


def hessian(func: Func, inputs: Any, create_graph: bool = False, *, vectorize: bool = False) -> Any:
    """The second derivatives of a function that returns one number."""

    def gradient(*varied: Tensor) -> Any:
        return _like(inputs, grad_or_zeros([func(*varied)], varied, [None], True))

    return jacobian(gradient, inputs, create_graph)


@enable_grad()
def hvp(func: Func, inputs: Any, v: Any = None, create_graph: bool = False) -> tuple[Any, Any]:
    """The output, which is one number, and the Hessian times `v`."""
    varied, output = _evaluate(func, inputs, create_graph)
    gradient = grad_or_zeros([output], varied, [None], True)
    product = grad_or_zeros(gradient, varied, _tuple(v), create_graph)
    return detach_unless(output, create_graph), _like(inputs, product)


vhp = hvp  # a Hessian is symmetric


@enable_grad()
def vjp(func: Func, inputs: Any, v: Any = None, create_graph: bool = False) -> tuple[Any, Any]:
    """The output, and `v` times the Jacobian."""
    varied, output = _evaluate(func, inputs, create_graph)
    product = grad_or_zeros(_tuple(output), varied, _tuple(v), create_graph)
    return detach_unless(output, create_graph), _like(inputs, product)


@enable_grad()
def jvp(func: Func, inputs: Any, v: Any = None, create_graph: bool = False) -> tuple[Any, Any]:
    """The output, and the Jacobian times `v`."""
    varied, output = _evaluate(func, inputs, create_graph)
    # u ↦ u·J is linear, so its own gradient for the seed v is J·v, whatever u is.
    probes = [ops.zeros_like(y, requires_grad=True) for y in _tuple(output)]
    probes_times_jacobian = grad_or_zeros(_tuple(output), varied, probes, True)
    product = grad_or_zeros(probes_times_jacobian, probes, _tuple(v), create_graph)
    return detach_unless(output, create_graph), _like(output, product)


_absent.explain(__name__)
