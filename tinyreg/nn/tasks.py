"""What kind of problem a loss stands for."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from tinyreg.reach import is_ours

Task = Literal["classes", "logits", "probabilities", "regression"]
Function = TypeVar("Function", bound=Callable[..., Any])


def loss_for(task: Task) -> Callable[[Function], Function]:
    """Declare the task of a built-in loss function, and so of the module that calls it."""

    def declare(function: Function) -> Function:
        inspect.unwrap(function)._task = task
        return function

    return declare


def task_of(loss: Any) -> Task | None:
    """The task of a built-in loss, as a module, subclass, function or wrapper. None for others."""
    if loss is None:
        return None
    if isinstance(loss, functools.partial):
        return task_of(loss.func)
    return _task_of_class(type(loss)) or _declared(inspect.unwrap(loss))  # type: ignore[arg-type]


@functools.lru_cache(maxsize=64)
def _task_of_class(kind: type) -> Task | None:
    return next(filter(None, map(_declared, kind.__mro__)), None)


def _declared(loss: Any) -> Task | None:
    if not is_ours(loss):
        return None
    return getattr(inspect.unwrap(getattr(loss, "_function", loss)), "_task", None)


def is_built_in(loss: Any) -> bool:
    """Whether tinyreg's own code computes a loss. A subclass with its own `forward` is a user's."""
    if isinstance(loss, functools.partial):
        return is_built_in(loss.func)
    return is_ours(getattr(type(loss), "forward", loss))


def option_of(loss: Any, name: str, default: Any = None) -> Any:
    """A setting of a loss module, or a keyword of a partial."""
    if isinstance(loss, functools.partial):
        return loss.keywords.get(name, default)
    return getattr(loss, name, default)
