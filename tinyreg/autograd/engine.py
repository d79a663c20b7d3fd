"""The backward pass: it visits the nodes from last to first, and adds up their gradients."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray

from tinyreg import tape
from tinyreg._arguments import checks_flags, flag
from tinyreg.autograd.graph import (
    RETAIN,
    Leaf,
    Node,
    ResultGrads,
    Variable,
    mark_edited,
    tensor_types,
    wrap,
)
from tinyreg.autograd.modes import mode, set_grad_enabled
from tinyreg.autograd.views import as_view, node_of

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

    Tensors = Tensor | Iterable[Tensor]
    Seeds = Tensor | Iterable[Tensor | None] | None


def backward(
    tensors: Tensors,
    grad_tensors: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensors | None = None,
) -> None:
    """Add the gradient of `tensors` to `.grad` of each leaf, or of `inputs` alone."""
    if tape.recorders:
        tape.uses_gradients()
    owners = None if inputs is None else {_required_node(x): x for x in _listed(inputs, "inputs")}
    grads, aliased = tape.quietly(
        backward_pass, tensors, grad_tensors, owners, retain_graph, create_graph
    )
    for node, grad in grads.items():
        tensor = node.tensor() if owners is None else owners[node]
        if tensor is None or tensor._node is not node:  # deleted or frozen since the forward pass
            continue
        if owners is not None and RETAIN in (node.hooks or ()):  # `retain_grad` has set `.grad`
            continue
        if tensor._grad is None and node not in aliased:
            array = grad if type(grad) is ndarray else grad._array
            tensor._grad = wrap(array if array.flags.c_contiguous else tape.copy(array))
        else:
            accumulate(tensor, _as_tensor(grad), create_graph)


def accumulate(tensor: Tensor, grad: Tensor, create_graph: bool) -> None:
    total = tensor._grad
    if create_graph:
        with set_grad_enabled(True):
            tensor._grad = grad.clone() if total is None else total + grad
    elif total is None:
        tensor._grad = wrap(tape.copy(grad._array))
    else:
        tape.add_to(total._array, grad._array)
        mark_edited(total)


@checks_flags
def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """The gradient of `outputs` for each of `inputs`, leaving `.grad` alone.

    With `create_graph`, the gradients can be differentiated in turn.
    """
    if not only_inputs:
        raise ValueError("only_inputs=False is not supported: call backward() instead")
    nodes = [_required_node(x) for x in _listed(inputs, "inputs")]
    grads, aliased = tape.quietly(
        backward_pass, outputs, grad_outputs, nodes, retain_graph, create_graph
    )
    results = []
    for position, node in enumerate(nodes):
        found = grads.get(node)
        if found is None and materialize_grads:
            found = tape.full(node.shape, 0, node.dtype)
        elif found is None and not allow_unused:
            raise RuntimeError(
                f"input {position} was not used to compute the outputs: "
                "pass allow_unused=True to get None for it"
            )
        elif node in aliased and not create_graph:
            found = tape.copy(_as_tensor(found)._array)
        results.append(None if found is None else _as_tensor(found))
    return tuple(results)


def backward_pass(
    outputs: Tensors, seeds: Seeds, ends: Collection[Node] | None, retain: bool | None, create: bool
) -> tuple[dict[Any, Any], set[Node]]:
    """Run the backward pass as far as the nodes `ends`, or to all leaves.

    It returns the gradients of those nodes, and the nodes whose gradient may share memory with
    another array. Such a gradient must be copied before a user gets it.
    """
    create = create and flag(create, "create_graph")
    # Bare arrays are quicker, but only arithmetic on tensors is differentiated or recorded.
    as_tensors = create
    if tape.recorders and (recorder := tape.recording()):
        as_tensors = recorder.differentiates = True
    retain = create if retain is None else flag(retain, "retain_graph")
    edges, passed = _seeds(outputs, seeds, as_tensors)
    needed = None if ends is None else _nodes_leading_to(ends := set(ends), edges)
    grads: dict[Any, Any] = {}
    aliased: set[Node] = set()
    # A heap that gives the newest node first. By its turn, all users of a node's value have passed
    # their gradients on to it.
    queue: list[tuple[int, Node]] = []
    hooked: list[Node] = []
    incoming = None
    enabled, mode.enabled = mode.enabled, create
    try:
        while True:
            position = -1
            for value in passed:
                position += 1  # noqa: SIM113, as zip and enumerate are measurably slower here
                edge = edges[position]
                if edge is None or value is None:
                    continue
                # Most gradients are fresh arrays of the right shape and dtype, and skip this.
                if (
                    type(value) is not ndarray
                    or value.base is not None
                    or value is incoming
                    or value.shape != edge.shape
                    or value.dtype is not edge.dtype
                ) and type(value) is not ResultGrads:
                    value = _conform(value, edge)
                    if create or _may_be_shared(value, incoming):
                        aliased.add(edge)
                if edge in grads:
                    grads[edge] = _sum(grads[edge], value)
                    if not create:
                        aliased.discard(edge)
                    continue
                grads[edge] = value
                if type(edge) is not Leaf:
                    heappush(queue, (-edge.time, edge))
                elif edge.hooks:
                    hooked.append(edge)
            if not queue:
                break
            node = heappop(queue)[1]
            if node.call is not None:
                ordinary = needed is None and not as_tensors
                if replayed := node.call.backward(node, grads, retain, ordinary):
                    edges, passed = replayed
                    continue
            incoming, edges = grads.pop(node), node.edges
            if node.hooks:
                incoming = _run_hooks(node, incoming, as_tensors)
            if needed is not None:
                if node in ends:  # type: ignore[operator]
                    grads[node] = incoming
                    aliased.add(node)
                edges = [edge if edge in needed else None for edge in edges]
                if not any(edges):
                    passed = ()
                    continue
            passed = node.derive(node, incoming, edges, as_tensors, retain)
        for node in hooked:
            grads[node] = _run_hooks(node, grads[node], as_tensors)
            aliased.add(node)
    finally:
        mode.enabled = enabled
    return grads if ends is None else {n: g for n, g in grads.items() if n in ends}, aliased


def _seeds(outputs: Any, seeds: Any, as_tensors: bool) -> tuple[Sequence[Any], Iterable[Any]]:
    """The nodes at which the pass starts, and their gradients."""
    if seeds is None and isinstance(outputs, Variable):
        return (_required_node(outputs),), (_seed(outputs._array, None, as_tensors),)
    outputs = _listed(outputs, "outputs")
    seeds = [None] * len(outputs) if seeds is None else _listed(seeds, "gradients", True)
    if len(seeds) != len(outputs):
        raise RuntimeError(f"{len(seeds)} gradients were given for {len(outputs)} outputs")
    nodes = list(map(_required_node, outputs))
    return nodes, [_seed(outputs[i]._array, seed, as_tensors) for i, seed in enumerate(seeds)]


def _seed(output: ndarray, given: Tensor | None, as_tensors: bool) -> Any:
    if given is not None:
        if given._array.shape != output.shape:
            raise RuntimeError(
                f"a gradient of shape {given._array.shape} was given for {output.shape}"
            )
        return as_view(given, as_tensors)
    if output.size != 1:
        raise RuntimeError(
            f"backward needs a scalar, not shape {output.shape}: "
            "take .mean() or .sum() first, or pass a gradient"
        )
    ones = np.empty(output.shape, output.dtype)
    ones[()] = 1
    return as_view(wrap(ones), as_tensors) if as_tensors else ones


def _nodes_leading_to(ends: set[Node], roots: Sequence[Node]) -> set[Node]:
    """The nodes from which a gradient can reach one of `ends`."""
    if not ends:
        raise RuntimeError("inputs is empty: name the tensors whose gradients you want")
    needed, earliest = set(ends), min(node.time for node in ends)
    seen, stack = set(roots), list(roots)
    while stack:
        for edge in stack.pop().edges:
            if edge is not None and edge.time > earliest and edge not in seen:
                seen.add(edge)
                stack.append(edge)
    for node in sorted(seen, key=lambda node: node.time):
        if not needed.isdisjoint(node.edges):
            needed.add(node)
    return needed


def _conform(grad: Any, node: Node) -> Any:
    """Sum a gradient over the axes along which its value was broadcast, and cast it.

    An array goes through the same op as a tensor, so that a replay has the bits of eager mode.
    """
    if type(grad) in tensor_types:
        summed = grad if grad._array.shape == node.shape else grad.sum_to_size(node.shape)
        return summed if summed._array.dtype is node.dtype else summed._cast(node.dtype)
    grad = np.asarray(grad)
    fits = grad.shape == node.shape and grad.dtype is node.dtype
    return grad if fits else _conform(wrap(grad), node)._array


def _may_be_shared(grad: Any, incoming: Any) -> bool:
    """Whether a rule returned a view, or the gradient that it was given, and not new memory."""
    array = grad._array if isinstance(grad, Variable) else grad
    return array.base is not None or array is getattr(incoming, "_array", incoming)


def _sum(a: Any, b: Any) -> Any:
    if type(a) is ResultGrads:
        a.update({key: _sum(a[key], grad) if key in a else grad for key, grad in b.items()})
        return a
    total = a + b
    return np.asarray(total) if isinstance(total, np.generic) else total


def _run_hooks(node: Node, grad: Any, as_tensors: bool) -> Any:
    # A hook may edit its argument in place, and other edges may hold the same memory.
    grad = _as_tensor(grad).clone()
    for _, hook in sorted((node.hooks or {}).items()):
        changed = hook(grad)
        if changed is not None:
            if not isinstance(changed, Variable):
                raise TypeError(f"a hook must return a tensor or None, not {changed!r}")
            if changed.shape != node.shape:
                raise RuntimeError(
                    f"a hook turned a gradient of shape {node.shape} into {changed.shape}"
                )
            grad = changed._cast(node.dtype)
    return grad if as_tensors else grad._array


def _required_node(tensor: Variable) -> Node:
    node = node_of(tensor)
    if node is None:
        raise RuntimeError(
            "this tensor does not require grad and has no grad_fn: set requires_grad=True on "
            "its inputs, and compute it outside no_grad() and without detach()"
        )
    return node


def _listed(tensors: Any, name: str, optional: bool = False) -> list[Any]:
    if isinstance(tensors, Variable):
        return [tensors]
    items = list(tensors) if hasattr(tensors, "__iter__") else [tensors]
    for item in items:
        if not (isinstance(item, Variable) or (optional and item is None)):
            raise TypeError(f"the {name} must be tensors, not {type(item).__name__}")
    return items


def _as_tensor(grad: Any) -> Tensor:
    return wrap(grad) if type(grad) is ndarray else grad
