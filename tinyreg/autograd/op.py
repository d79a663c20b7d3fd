"""`op`: a forward rule and its derivative rules become one differentiable function."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numpy as np
from numpy import ndarray

from tinyreg import tape
from tinyreg.autograd import graph, unrolled
from tinyreg.autograd.graph import Leaf, Node, Variable, edited_error, freed_error, wrap
from tinyreg.autograd.modes import mode, set_grad_enabled

Rule = Callable[..., Any]


def op(
    forward: Callable[..., Any],
    *rules: Rule | None,
    name: str = "",
    native: bool = False,
    view: bool = False,
    extras: tuple[str, ...] = (),
    joint: int = 0,
    shortcut: Rule | None = None,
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
    joint: a single rule returns the gradients of this many arguments. It may name `wanted`, whose
        entries are None for those that it can skip.
    shortcut: like a joint rule, but tried before the rules and only on bare arrays, to save calls.
        It may decline with None.
    """
    name = name or forward.__name__.strip("_")
    scope: dict[str, Any] = {"__name__": __name__}

    def first_call(*args: Any) -> Any:
        """Writing out every op at import would slow each start, so this does it on first use."""
        layout = unrolled.Layout(
            _names(forward), [r and _names(r)[1:] for r in rules], extras, joint
        )
        layout.shortcut = _names(shortcut)[1:] if shortcut else None
        compute = forward if native or view else lambda *args: tape.call_python(forward, *args)
        scope.update(
            _SHARED, Tensor=graph.tensor_type, compute=compute, call=call, shortcut=shortcut
        )
        scope.update({f"rule{i}": rule for i, rule in enumerate(rules)})
        exec(compile(layout.source(view), f"<op {name}>", "exec"), scope)
        scope["recipe"] = (name, layout)
        call.__code__ = scope["written_out"].__code__
        call.__defaults__ = getattr(forward, "__defaults__", None)
        return call(*args)

    scope["first_call"] = first_call
    call = FunctionType(unrolled.STUB, scope, name)
    return call


def _names(function: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(function).parameters)


class OpNode(Node):
    """Its op fills it in: `saved` is what the rules read, and `versions` theirs if tensors."""

    __slots__ = ("derive", "recipe", "saved", "versions")

    recipe: tuple[str, unrolled.Layout]
    saved: Sequence[Any] | None
    versions: Sequence[Any]

    def check(self, wanted: Sequence[Node | None]) -> None:
        """Raise if a value that a wanted gradient reads was freed or edited."""
        name, layout = self.recipe
        if self.saved is None:
            raise freed_error(name)
        for key, value, version in zip(layout.saved, self.saved, self.versions, strict=True):
            if version and version[0] > self.time and any(wanted[i] for i in layout.readers(key)):
                raise edited_error(name, value.shape)

    def lifted(self) -> list[Any]:
        """The saved arrays as tensors, at their old places in the graph."""
        layout = self.recipe[1]
        places = dict(zip(layout.arguments, self.edges, strict=False), out=self)
        return [
            wrap(value, places.get(key), version) if type(value) is ndarray else value
            for key, value, version in zip(
                layout.saved, self.saved or (), self.versions, strict=True
            )
        ]

    def __repr__(self) -> str:
        return f"<{self.recipe[0].title().replace('_', '')}Backward0>"


class View:
    """How a view was taken, so that its place in the graph can follow edits of its memory."""

    __slots__ = ("_array", "_parent", "args", "take", "time")

    def __init__(self, take: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self.take, self.args = take, args[1:]
        self._parent = parent = args[0]
        self._array, self.time = parent._array, parent._version[0]

    @property
    def parent(self) -> Any:
        """The tensor to which an edit of the view is passed on."""
        return self._source()

    def _source(self) -> Any:
        """What the view was taken from. An edit such as `t_` turns that into a view of itself."""
        while self._parent._array is not self._array and self._parent._view is not None:
            self._parent = self._parent._view._source()
        return self._parent

    def refresh(self, tensor: Variable) -> None:
        """Bring a view, and the views that it was taken from, up to date with the last edit."""
        edited, stale = tensor._version[0], []
        while tensor._view is not None and tensor._view.time != edited:
            stale.append(tensor)
            tensor = tensor._view._source()
        while stale:
            tensor = stale.pop()
            view = tensor._view
            view.follow(tensor)
            view.time = edited

    def follow(self, tensor: Variable) -> None:
        """Take the view again, from a parent that is up to date."""
        if self.parent._node is not None:
            with set_grad_enabled(True):
                graph.move(tensor, self.take(self.parent, *self.args)._node)


def node_of(tensor: Variable) -> Node | None:
    """A tensor's place in the graph, brought up to date if it is a view."""
    if tensor._view is not None and tensor._view.time != tensor._version[0]:
        tensor._view.refresh(tensor)
    return tensor._node


def as_view(grad: Variable, lift: bool) -> Any:
    """A user's gradient for the engine, which knows that a view may be someone else's memory."""
    view = grad._array.view()
    return wrap(view, node_of(grad), grad._version) if lift else view


def is_leaf(tensor: Variable) -> bool:
    """Whether a tensor was made by the user, or outside the graph."""
    return node_of(tensor) is None or type(tensor._node) is Leaf


# The names that the code of `unrolled` uses.
_SHARED = {
    **{item.__name__: item for item in (ndarray, np.asarray, np.may_share_memory, OpNode, View)},
    **{"tensor_types": graph.tensor_types, "scalar_types": set(np.sctypeDict.values())},
    **{"new": object.__new__, "mode": mode, "tick": graph.tick},
}
