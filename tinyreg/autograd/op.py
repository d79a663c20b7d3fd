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
from tinyreg.autograd.graph import Node, edited_error, freed_error, wrap
from tinyreg.autograd.modes import mode
from tinyreg.autograd.views import View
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
    if any(map(is_users, (forward, *rules))):
        vars(call)["rules"] = forward, *rules  # where `reach` finds them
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


# The names that the code of `unrolled` uses.
_SHARED = {
    **{item.__name__: item for item in (ndarray, np.asarray, np.may_share_memory, OpNode, View)},
    **{"tensor_types": graph.tensor_types, "scalar_types": set(np.sctypeDict.values())},
    **{"new": object.__new__, "mode": mode, "tick": graph.tick},
}
