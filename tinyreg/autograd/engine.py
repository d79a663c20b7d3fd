"""The backward pass: ordering, accumulation and the undoing of broadcasts."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray

from tinyreg import tape
from tinyreg.autograd.graph import Bundle, Leaf, Node, Variable, mark_edited, wrap
from tinyreg.autograd.modes import mode
from tinyreg.autograd.op import as_view, node_of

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
    owners = None if inputs is None else {_required_node(x): x for x in _listed(inputs)}
    grads, borrowed = _walk(tensors, grad_tensors, owners, retain_graph, create_graph)
    for node, grad in grads.items():
        tensor = owners[node] if owners else node.tensor()
        if tensor is None:
            continue
        if tensor._grad is None and node not in borrowed:
            grad = grad if type(grad) is ndarray else grad._array
            tensor._grad = wrap(grad if grad.flags.c_contiguous else tape.copy(grad))
        else:
            accumulate(tensor, _as_tensor(grad), create_graph)


def accumulate(tensor: Tensor, grad: Tensor, create_graph: bool) -> None:
    enabled, mode.enabled = mode.enabled, create_graph
    try:
        if tensor._grad is None:
            tensor._grad = grad.clone()
        elif create_graph:
            tensor._grad = tensor._grad + grad
        else:
            tape.assign(tensor._grad._array, tape.apply(np.add, tensor._grad._array, grad._array))
            mark_edited(tensor._grad)
    finally:
        mode.enabled = enabled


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
    nodes = [_required_node(x) for x in _listed(inputs)]
    grads, borrowed = _walk(outputs, grad_outputs, dict.fromkeys(nodes), retain_graph, create_graph)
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
        elif node in borrowed and not create_graph:
            found = tape.copy(_as_tensor(found)._array)
        results.append(None if found is None else _as_tensor(found))
    return tuple(results)


@np.errstate(all="ignore")
def _walk(
    outputs: Tensors, seeds: Seeds, ends: dict[Node, Any] | None, retain: bool | None, create: bool
) -> tuple[dict[Any, Any], set[Node]]:
    """The gradients at `ends` (or at all leaves), and which of them may share memory with others."""
    lift = create or (bool(tape.recorders) and tape.recording() is not None)
    retain = create if retain is None else retain
    grads: dict[Any, Any] = {}
    borrowed: set[Node] = set()
    queue: list[tuple[int, Node]] = []
    hooked: list[Node] = []
    node: Node
    enabled, mode.enabled = mode.enabled, create
    try:
        roots, passed = _seeds(outputs, seeds, lift)
        useful = None if ends is None else _leading_to(ends, roots)
        edges: Sequence[Node | None] = roots
        incoming = None
        while True:
            for edge, value in zip(edges, passed):  # noqa: B905, as they always match
                if edge is None or value is None:
                    continue
                if (
                    type(value) is not ndarray
                    or value.base is not None
                    or value is incoming
                    or value.shape != edge.shape
                    or value.dtype is not edge.dtype
                ) and type(value) is not Bundle:
                    value = _conform(value, edge)
                    if create or _may_be_shared(value, incoming):
                        borrowed.add(edge)
                if edge in grads:
                    total = grads[edge]
                    grads[edge] = (
                        total.merge(value) if type(total) is Bundle else _sum(total, value)
                    )
                    continue
                grads[edge] = value
                if type(edge) is not Leaf:
                    heappush(queue, (-edge.time, edge))
                elif edge.hooks:
                    hooked.append(edge)
            if not queue:
                break
            node = heappop(queue)[1]
            incoming, edges = grads.pop(node), node.edges
            if node.hooks:
                incoming = _run_hooks(node, incoming, lift)
            if ends is not None and useful is not None:
                if node in ends:
                    grads[node] = incoming
                    borrowed.add(node)
                edges = [edge if edge in useful else None for edge in edges]
                if not any(edges):
                    continue
            passed = node.backward(incoming, edges, lift)
            if not retain:
                node.release()
        for node in hooked:
            grads[node] = _run_hooks(node, grads[node], lift)
            borrowed.add(node)
    finally:
        mode.enabled = enabled
    return grads if ends is None else {n: g for n, g in grads.items() if n in ends}, borrowed


def _seeds(outputs: Tensors, seeds: Seeds, lift: bool) -> tuple[list[Node], Iterable[Any]]:
    outputs = _listed(outputs)
    roots, grads = [], []
    given = [None] * len(outputs) if seeds is None else _listed(seeds)
    for output, seed in zip(outputs, given, strict=True):
        roots.append(_required_node(output))
        array = output._array
        if seed is None:
            if array.size != 1:
                raise RuntimeError(
                    f"backward needs a scalar, not shape {array.shape}: "
                    "take .mean() or .sum() first, or pass a gradient"
                )
            ones = np.array(1, array.dtype, ndmin=array.ndim)
            grads.append(wrap(ones) if lift else ones)
        elif seed.shape != array.shape:
            raise RuntimeError(
                f"a gradient of shape {seed.shape} was given for shape {array.shape}"
            )
        else:
            grads.append(as_view(seed, lift))
    return roots, grads


def _leading_to(ends: Iterable[Node], roots: list[Node]) -> set[Node]:
    """The nodes from which a gradient can reach one of `ends`."""
    useful = set(ends)
    earliest = min(node.time for node in useful)
    seen, stack = set(roots), list(roots)
    while stack:
        for edge in stack.pop().edges:
            if edge is not None and edge.time > earliest and edge not in seen:
                seen.add(edge)
                stack.append(edge)
    for node in sorted(seen, key=lambda node: node.time):
        if not useful.isdisjoint(node.edges):
            useful.add(node)
    return useful


def _conform(grad: Any, node: Node) -> Any:
    """Sum a gradient over the axes along which its value was broadcast, and cast it."""
    lifted = isinstance(grad, Variable)
    array = grad._array if lifted else np.asarray(grad)
    if array.shape != node.shape:
        extra = array.ndim - len(node.shape)
        axes = (*range(extra), *(extra + i for i, size in enumerate(node.shape) if size == 1))
        if lifted:
            grad = grad.sum(axes, keepdim=True).reshape(node.shape)
        else:
            array = np.asarray(np.add.reduce(array, axes)).reshape(node.shape)
    return grad._cast(node.dtype) if lifted else array.astype(node.dtype, copy=False)


def _may_be_shared(grad: Any, incoming: Any) -> bool:
    """Whether a rule's result is anything but fresh memory."""
    array, source = (g._array if isinstance(g, Variable) else g for g in (grad, incoming))
    return array is source or array.base is not None


def _sum(a: Any, b: Any) -> Any:
    total = a + b
    return np.asarray(total) if isinstance(total, np.generic) else total


def _run_hooks(node: Node, grad: Any, lift: bool) -> Any:
    # A hook may edit its argument in place, and other edges may hold the same memory.
    grad = _as_tensor(grad).clone()
    for hook in list((node.hooks or {}).values()):
        changed = hook(grad)
        if changed is not None:
            if changed.shape != node.shape:
                raise RuntimeError(
                    f"a hook turned a gradient of shape {node.shape} into {changed.shape}"
                )
            grad = changed._cast(node.dtype)
    return grad if lift else grad._array


def _required_node(tensor: Tensor) -> Node:
    node = node_of(tensor)
    if node is None:
        raise RuntimeError(
            "this tensor does not require grad and has no grad_fn: set requires_grad=True on "
            "its inputs, and compute it outside no_grad() and without detach()"
        )
    return node


def _listed(tensors: Any) -> list[Any]:
    return [tensors] if isinstance(tensors, Variable) else list(tensors)


def _as_tensor(grad: Any) -> Tensor:
    return wrap(grad) if type(grad) is ndarray else grad
