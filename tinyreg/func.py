"""Modules and derivatives as pure functions of tensors, or of dicts and lists of them."""

import contextlib
from typing import Any

from tinyreg import _absent, autograd, nn
from tinyreg._nested import leaves, map_leaves
from tinyreg._tensor import Tensor
from tinyreg.autograd.functional import Func, detach_unless, grad_or_zeros
from tinyreg.autograd.graph import Leaf
from tinyreg.autograd.views import node_of
from tinyreg.ops import public as ops

__all__ = ["functional_call", "grad", "grad_and_value", "vjp", "vmap"]


def functional_call(
    module: nn.Module, parameter_and_buffer_dicts: Any, args: Any = (), kwargs: Any = None
) -> Any:
    """Call a module with other tensors in place of its own, named in one dict or several."""
    given = parameter_and_buffer_dicts
    tables = [given] if isinstance(given, dict) else given
    named = {name: tensor for table in tables for name, tensor in table.items()}
    own: dict[str, Tensor] = dict(module.named_parameters(remove_duplicate=False))
    own |= module.named_buffers(remove_duplicate=False)
    if unknown := named.keys() - own.keys():
        raise RuntimeError(f"the module has no {sorted(unknown)}, only {list(own)}")
    tied = {own[name]: tensor for name, tensor in named.items()}
    with contextlib.ExitStack() as undo:
        for name, old in own.items():
            path, _, key = name.rpartition(".")
            owner = module.get_submodule(path)
            members = owner._buffers if key in owner._buffers else owner._parameters
            before = {key: members[key], "_parameter_names": owner._parameter_names}
            undo.callback(vars(owner).update, before)
            members[key] = named.get(name, tied.get(old, old))
        return module(*args if isinstance(args, tuple) else (args,), **kwargs or {})


def _depends_on_others(value: Tensor, inputs: list[Tensor]) -> bool:
    """Whether a leaf that is not among the inputs would get a gradient from the value."""
    seen, stack = {node_of(x) for x in inputs if x.is_leaf}, [node_of(value)]
    while stack:
        if (node := stack.pop()) is not None and node not in seen:
            if isinstance(node, Leaf):
                return True
            seen.add(node)
            stack += node.edges
    return False


def _vary(x: Tensor) -> Tensor:
    """A tensor of the same values to differentiate by, still in any graph that is being built."""
    tracked = autograd.is_grad_enabled() and x.requires_grad
    return x.view_as(x) if tracked else x.detach().requires_grad_()


def grad_and_value(func: Func, argnums: Any = 0, has_aux: bool = False) -> Func:
    """A function that gives the gradient of `func` by its arguments `argnums`, and its result."""

    def both(*args: Any, **kwargs: Any) -> Any:
        tracking, varied = autograd.is_grad_enabled(), list(args)

        for number in leaves(argnums):
            varied[number] = map_leaves(_vary, args[number])
        chosen = map_leaves(varied.__getitem__, argnums)
        with autograd.enable_grad():
            result = func(*varied, **kwargs)
        value, inputs = result[0] if has_aux else result, leaves(chosen)
        create_graph = tracking and _depends_on_others(value, inputs)
        slopes = dict(
            zip(inputs, grad_or_zeros([value], inputs, [None], create_graph), strict=True)
        )
        return map_leaves(slopes.get, chosen), map_leaves(
            lambda y: detach_unless(y, create_graph), result
        )

    return both


def grad(func: Func, argnums: Any = 0, has_aux: bool = False) -> Func:
    """A function that gives the gradient of `func`, and with `has_aux` its second result."""

    def gradient(*args: Any, **kwargs: Any) -> Any:
        slopes, result = grad_and_value(func, argnums, has_aux)(*args, **kwargs)
        return (slopes, result[1]) if has_aux else slopes

    return gradient


def vjp(func: Func, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """The output, a function that multiplies a vector by its Jacobian, and any second result."""
    varied = map_leaves(_vary, primals)
    with autograd.enable_grad():
        result = func(*varied)
    output, *aux = result if has_aux else (result,)
    inputs, outputs = leaves(varied), leaves(output)
    tracked = autograd.is_grad_enabled() and any(_depends_on_others(y, inputs) for y in outputs)

    def multiply(cotangents: Any) -> Any:
        # Matching by structure pairs the entries of dicts by key, whatever their order.
        seeds = leaves(map_leaves(lambda _, seed: seed, output, cotangents))
        create_graph = autograd.is_grad_enabled() and (
            tracked or any(seed.requires_grad for seed in seeds)
        )
        slopes = grad_or_zeros(outputs, inputs, seeds, create_graph)
        return map_leaves(dict(zip(inputs, slopes, strict=True)).get, varied)

    value, *aux = map_leaves(lambda y: detach_unless(y, tracked), [output, *aux])
    return value, multiply, *aux


def vmap(func: Func, in_dims: Any = 0, out_dims: int = 0, randomness: str = "error") -> Func:
    """Map a function over a dimension of its arguments. It is a loop, so it saves no time."""
    if randomness not in ("error", "different"):
        raise NotImplementedError(f"randomness must be 'error' or 'different', not {randomness!r}")

    def mapped(*args: Any, **kwargs: Any) -> Any:
        dims = in_dims if isinstance(in_dims, tuple) else (in_dims,) * len(args)
        pairs = list(zip(args, dims, strict=True))
        sizes = {x.shape[dim] for arg, dim in pairs if dim is not None for x in leaves(arg)}
        if len(sizes) != 1:
            raise ValueError(f"the mapped dimensions must have one size, not {sorted(sizes)}")

        def part(arg: Any, dim: int | None, index: int) -> Any:
            return arg if dim is None else map_leaves(lambda x: x.select(dim, index), arg)

        rows = [func(*(part(*pair, i) for pair in pairs), **kwargs) for i in range(*sizes)]
        return map_leaves(lambda *results: ops.stack(results, out_dims), *rows)

    return mapped


_absent.explain(__name__)
