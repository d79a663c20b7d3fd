"""`op`: a forward rule and its derivative rules become one differentiable function."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from numpy import ndarray

from tinyreg import tape
from tinyreg.autograd.graph import Leaf, Node, Variable, edited_error, freed_error, tick, wrap
from tinyreg.autograd.modes import mode

Rule = Callable[..., Any]


def op(
    forward: Callable[..., Any],
    *rules: Rule | None,
    name: str = "",
    native: bool = False,
    view: bool = False,
    extras: tuple[str, ...] = (),
) -> Callable[..., Any]:
    """Make a function of tensors from `forward`, a function of arrays with positional arguments.

    Rule i gives the gradient of argument i. It takes the result's gradient, then whichever it
    names of `forward`'s arguments, `out`, and `shape` (that of argument i). Only what a rule names
    is saved. Rules get bare arrays when speed counts and tensors when they are differentiated or
    recorded, so they use only operators, plain slicing and other ops. An op whose first argument
    is an array runs on arrays alone. The engine undoes broadcasting and casts.

    native: `forward` uses only `tape` primitives and views. Otherwise a tape replays it in Python.
    view: the result shares memory with the first argument (a reshape may not).
    extras: names of further arrays that `forward` returns after `out`, for the rules alone.
    """
    arguments = list(inspect.signature(forward).parameters)
    recipe = _Recipe(name or forward.__name__.strip("_"), [*arguments, "out", *extras], rules)
    compute = forward if native or view else lambda *args: tape.call_python(forward, *args)
    count, unsaved = len(arguments), recipe.unsaved
    blank: list[Any] = [None] * (count + 1 + len(extras))

    def call(*args: Any) -> Any:
        if type(args[0]) is ndarray:
            return compute(*args)[0] if extras else compute(*args)
        values, edges, versions = list(args), blank[:], blank[:]
        on_tensors = tracked = False
        position = 0
        for arg in args:
            if isinstance(arg, Variable):
                if arg._view is not None:
                    arg._view.refresh(arg)
                values[position], versions[position], on_tensors = arg._array, arg._version, True
                if arg._node is not None and position < len(rules) and rules[position]:
                    edges[position], tracked = arg._node, True
            elif isinstance(arg, np.generic):  # NumPy's operators turn 0-d arrays into these
                values[position] = np.asarray(arg)
            position += 1  # noqa: SIM113, as enumerate is measurably slower here
        out = compute(*values)
        if extras:
            values += out
            out = out[0]
        else:
            values.append(out)
        if not on_tensors:
            return out
        result = wrap(out)
        if view and (out.flags.owndata is False or out is values[0]) and _shares(out, values[0]):
            result._version = versions[0]
            if mode.enabled:
                result._view = View(call, args)
        if tracked and mode.enabled:
            versions[count] = result._version
            for position in unsaved:
                values[position] = None
            result._node = OpNode(recipe, out, edges, values, versions)
        return result

    call.__name__ = recipe.name
    return call


def _shares(view: ndarray, array: ndarray) -> bool:
    return view.base is array or view.base is array.base or np.may_share_memory(view, array)


class View:
    """How a view was taken, so that its place in the graph can follow edits of its memory."""

    __slots__ = ("args", "parent", "take", "time")

    def __init__(self, take: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self.take, self.parent, self.args = take, args[0], args[1:]
        self.time = self.parent._version[0]

    def refresh(self, tensor: Variable) -> None:
        edited, stale = tensor._version[0], []
        while tensor._view is not None and tensor._view.time != edited:
            stale.append(tensor)
            tensor = tensor._view.parent
        for tensor in reversed(stale):
            view = tensor._view
            view.time = edited
            if view.parent._node is not None:
                enabled, mode.enabled = mode.enabled, True
                hooks = tensor._node and tensor._node.hooks
                tensor._node = view.take(view.parent, *view.args)._node
                tensor._node.hooks, mode.enabled = hooks or None, enabled  # type: ignore[union-attr]


class _Recipe:
    """What the nodes of one op have in common."""

    def __init__(self, name: str, names: list[str], rules: Sequence[Rule | None]) -> None:
        self.name, self.out = name, names.index("out")
        self.rules: list[tuple[int, Rule, Callable[[Any], Any], list[int]]] = []
        names, saved = [*names, "g", "shape"], set()
        for position, rule in enumerate(rules):
            if rule is not None:
                wanted = list(inspect.signature(rule).parameters)[1:]
                reads = [names.index(name) for name in wanted]
                pick = itemgetter(-2, *reads) if reads else itemgetter(slice(-2, -1))
                self.rules.append((position, rule, pick, [i for i in reads if i < len(names) - 2]))
                saved.update(reads)
        self.unsaved = [i for i in range(len(names) - 2) if i not in saved]


class OpNode(Node):
    __slots__ = ("recipe", "values", "versions")

    def __init__(
        self,
        recipe: _Recipe,
        out: ndarray,
        edges: list[Any],
        values: list[Any],
        versions: list[Any],
    ) -> None:
        self.shape, self.dtype, self.edges = out.shape, out.dtype, edges
        self.time, self.hooks = tick(), None
        self.recipe, self.values, self.versions = recipe, values, versions

    def backward(self, grad: Any, wanted: Sequence[Node | None], lift: bool) -> Iterable[Any]:
        values, versions = self.values, self.versions
        known = [*(map(self._lift, range(len(values))) if lift else values), grad, None]
        grads = [None] * len(wanted)
        for position, rule, pick, reads in self.recipe.rules:
            edge = wanted[position]
            if edge is not None:
                for i in reads:
                    if versions[i] is not None and versions[i][0] > self.time:
                        if values[i] is None:
                            raise freed_error(self.recipe.name)
                        raise edited_error(self.recipe.name, values[i].shape)
                known[-1] = edge.shape
                grads[position] = rule(*pick(known))
        return grads

    def release(self) -> None:
        position = 0
        for value in self.values:
            if type(value) is ndarray:
                self.values[position], self.versions[position] = None, _FREED
            position += 1  # noqa: SIM113

    def _lift(self, position: int) -> Any:
        """A saved array as a tensor at its old place in the graph."""
        value, version = self.values[position], self.versions[position]
        if type(value) is not ndarray:
            return value
        return wrap(value, self if position == self.recipe.out else self.edges[position], version)

    def __repr__(self) -> str:
        return f"<{self.recipe.name.title().replace('_', '')}Backward0>"


_FREED = [2**63]  # counts as edited after every node


def node_of(tensor: Variable) -> Node | None:
    """A tensor's place in the graph, brought up to date if it is a view."""
    if tensor._view is not None:
        tensor._view.refresh(tensor)
    return tensor._node


def is_leaf(tensor: Variable) -> bool:
    return node_of(tensor) is None or type(tensor._node) is Leaf
