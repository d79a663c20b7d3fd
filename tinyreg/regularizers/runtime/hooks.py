"""Hooks on a model's layers and on an optimizer's step."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, Self

from tinyreg.autograd.graph import Hook
from tinyreg.nn import Module
from tinyreg.regularizers.site import Watcher


class Transient(functools.partial[Any]):
    """A hook that does nothing in a copy or a pickle of its model."""

    def __new__(cls, hook: Callable[..., Any] = lambda *call: None) -> Self:
        return super().__new__(cls, hook)

    def __reduce__(self) -> tuple[Any, ...]:
        return Transient, ()

    def _reached(self) -> dict[str, Any]:
        return {}  # it runs the recipe, which callers of `reach` name themselves


def register(watchers: Iterable[tuple[Module, Watcher, Watcher]], handles: list[Hook]) -> None:
    """Put a hook before and after each module, where there is one, and add it to `handles`."""
    for module, before, after in watchers:
        if before:
            handles.append(module.register_forward_pre_hook(Transient(before), with_kwargs=True))
        if after:
            handles.append(module.register_forward_hook(Transient(after), with_kwargs=True))


def ahead_of_update(action: Callable[[], None], args: Any, kwargs: Any) -> Any:
    """For a hook before a step: act now, or once the step's closure has made the gradients."""
    positional = bool(args) and callable(args[0])
    if not (closure := args[0] if positional else kwargs.get("closure")):
        return action()
    pending = [action]

    def wrapped() -> Any:
        loss = closure()
        if pending:
            pending.pop()()
        return loss

    return ((wrapped, *args[1:]), kwargs) if positional else (args, kwargs | {"closure": wrapped})
