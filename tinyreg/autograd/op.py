"""`op`: a forward rule and its derivative rules become one differentiable function."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numpy as np
from numpy import ndarray

from tinyreg import tape
from tinyreg.autograd import codegen, graph
from tinyreg.autograd.graph import (
    NO_VALUE,
    Node,
    Port,
    ResultGrads,
    edited_error,
    freed_error,
    wrap,
)
from tinyreg.autograd.modes import mode
from tinyreg.autograd.views import View, node_of
from tinyreg.reach import is_users

Rule = Callable[..., Any]


def op(
    forward: Callable[..., Any],
    *rules: Rule | None,
    name: str = "",
    native: bool = False,
    view: bool = False,
    extras: tuple[str, ...] = (),
    joint: int = 0,
    takes_list: bool = False,
    returns_list: bool = False,
    on_tensors: bool = False,
) -> Callable[..., Any]:
    """Make a function of tensors from `forward`, a function of arrays with positional arguments.

    Rule i gives the gradient of argument i. It takes the result's gradient, then whichever it
    names of `forward`'s arguments, `out`, and `shape` (that of argument i). Only what a rule names
    is saved. Rules get bare arrays when speed counts and tensors when they are differentiated or
    recorded, so they use only operators, plain slicing and other ops. An op whose first argument
    is an array runs on arrays alone. The engine undoes broadcasting and casts. Unless it is being
    differentiated, a rule gives the same bits for arrays and tensors, which `**`, `@` and `.sum()`
    do not: a rule that needs them sets `on_tensors`.

    What a rule needs of one call reaches it by name, as arrays, numbers, immutable settings, or
    tuples and lists of those. No closure or other object may carry an array from call to rule.

    native: `forward` uses only `tape` primitives and views. Otherwise a tape replays it in Python.
    view: the result shares memory with the first argument (a reshape may not).
    extras: names of further values that `forward` returns after `out`, for the rules alone. An
        array among them is freed by the backward pass, as a saved tensor is.
    joint: a single rule returns the gradients of this many arguments. It may name `wanted`, whose
        entries are None for those that it can skip.
    takes_list: the first argument is a list of at least one tensor. The only rule returns a
        gradient for each of them, and `wanted` has an entry for each.
    returns_list: `out` is a list or tuple of arrays, and the op returns a tuple. Rules get a dict
        from positions to gradients, without the results that were not used. If these results are
        views, the caller gives each its `View`, since only it knows how to take one alone.
    on_tensors: the rules always get tensors. So do those of any op defined outside tinyreg.
    """
    name = name or forward.__name__.strip("_")
    from_user = any(map(is_users, (forward, *rules)))
    scope: dict[str, Any] = {"__name__": __name__}

    def first_call(*args: Any) -> Any:
        """Generating every op's code at import would slow each start, so first use does it."""
        reads = [rule and _names(rule)[1:] for rule in rules]
        layout = codegen.Layout(
            name=name,
            arguments=_names(forward),
            reads=reads * (joint or 1),
            extras=extras,
            joint=bool(joint),
            view=view,
            takes_list=takes_list,
            returns_list=returns_list,
        )
        compute = forward if native or view else lambda *args: tape.call_python(forward, *args)
        scope.update(_GLOBALS, Tensor=graph.tensor_type, layout=layout)
        scope.update(compute=compute, call=call)
        scope.update({f"rule{i}": rule for i, rule in enumerate(rules)})
        exec(codegen.compiled(layout), scope)
        if on_tensors or from_user:
            scope["derive"] = functools.partial(_derive_on_tensors, scope["derive"])
        call.__code__ = scope["run_op"].__code__
        call.__defaults__ = getattr(forward, "__defaults__", None)
        return call(*args)

    scope["first_call"] = first_call
    call = FunctionType(_before_first_call.__code__, scope, name)
    if from_user:
        vars(call)["rules"] = forward, *rules  # where `reach` finds them
    return call


def _before_first_call(*args: Any) -> Any:
    """An op's code until its own is generated. It runs with that op's `scope` as its globals."""
    return globals()["first_call"](*args)


def _derive_on_tensors(
    derive: Rule, node: Node, g: Any, wanted: Any, as_tensors: bool, retain: bool
) -> Any:
    if as_tensors:
        return derive(node, g, wanted, True, retain)
    g = ResultGrads({i: wrap(x) for i, x in g.items()}) if type(g) is ResultGrads else wrap(g)
    return [getattr(x, "_array", x) for x in derive(node, g, wanted, True, retain)]


def _names(function: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(function).parameters)


class OpNode(Node):
    """One call of an op, whose generated code fills it in.

    `saved` holds the values that the rules read, or is None once they are freed. `versions` holds
    the version of each that was a tensor, a list of versions for a list of tensors, or else None.
    """

    __slots__ = ("derive", "layout", "saved", "versions")

    layout: codegen.Layout
    saved: Sequence[Any] | None
    versions: Sequence[Any]

    def check(self, wanted: Sequence[Node | None]) -> None:
        """Raise if a value that a wanted gradient reads was freed or edited."""
        layout = self.layout
        if self.saved is None:
            raise freed_error(layout.name)
        for name, value, version in zip(layout.saved, self.saved, self.versions, strict=True):
            if layout.takes_list or any(wanted[i] for i in layout.readers(name)):
                arrays, versions = (
                    (value, version) if layout.is_list(name) else ([value], [version])
                )
                for array, edited in zip(arrays, versions, strict=True):
                    if edited and edited[0] > self.time:
                        raise edited_error(layout.name, array.shape)

    def saved_tensors(self) -> list[Any]:
        """The saved values, with each array as a tensor at its old place in the graph."""
        layout, values = self.layout, []
        edges = () if layout.takes_list else self.edges
        nodes = dict(zip(layout.arguments, edges, strict=False), out=self)
        for name, value, version in zip(layout.saved, self.saved or (), self.versions, strict=True):
            if type(value) is ndarray:
                value = wrap(value, nodes.get(name), version)
            elif name == "out" and layout.returns_list:
                value = [wrap(x, Port(x, self, i), version[i]) for i, x in enumerate(value)]
            elif layout.is_list(name):
                value = list(map(wrap, value, self.edges, version))
            values.append(value)
        return values

    def __repr__(self) -> str:
        return f"<{self.layout.name.title().replace('_', '')}Backward0>"


# The names that generated code uses.
_GLOBALS = {
    **{item.__name__: item for item in (ndarray, np.asarray, np.may_share_memory)},
    **{item.__name__: item for item in (OpNode, Port, View, node_of)},
    **{"tensor_types": graph.tensor_types, "scalar_types": set(np.sctypeDict.values())},
    **{"new": object.__new__, "mode": mode, "tick": graph.tick, "NO_VALUE": NO_VALUE},
}
