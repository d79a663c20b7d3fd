"""Whether operations join the graph. Each thread decides for itself."""

import functools
import inspect
import threading
from collections.abc import Callable, Generator
from typing import Any

from tinyreg._arguments import flag


class _Mode(threading.local):
    enabled = True


mode = _Mode()


def is_grad_enabled() -> bool:
    """Whether operations in this thread are being differentiated."""
    return mode.enabled


class _Switch:
    """A context manager and decorator that sets the mode and puts it back."""

    enabled: bool

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if args and callable(args[0]):  # used as a decorator without parentheses
            return cls()(args[0])
        return super().__new__(cls)

    def __init__(self, function: Callable[..., Any] | None = None) -> None:
        self._previous: list[bool] = []

    def __enter__(self) -> None:
        self._previous.append(mode.enabled)
        mode.enabled = self.enabled

    def __exit__(self, *exception: object) -> None:
        mode.enabled = self._previous.pop()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def switched(*args: Any, **kwargs: Any) -> Any:
            with set_grad_enabled(self.enabled):
                return function(*args, **kwargs)

        def switched_generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            generator, sent = function(*args, **kwargs), None
            while True:
                try:
                    with set_grad_enabled(self.enabled):
                        item = generator.send(sent)
                except StopIteration as stop:
                    return stop.value
                sent = yield item

        wrapper = switched_generator if inspect.isgeneratorfunction(function) else switched
        return functools.wraps(function)(wrapper)


class no_grad(_Switch):
    """Compute without building a graph, in a `with` block or a decorated function."""

    enabled = False


class enable_grad(_Switch):
    """Build a graph again inside `no_grad`."""

    enabled = True


class inference_mode(_Switch):
    """The same as `no_grad`."""

    def __init__(self, mode: bool = True) -> None:
        super().__init__()
        self.enabled = not flag(mode, "mode")


class set_grad_enabled(_Switch):
    """Set the mode at once, or for a `with` block or a decorated function."""

    def __init__(self, mode: bool) -> None:
        self.enabled, self._previous = flag(mode, "mode"), []
        super().__enter__()

    def __enter__(self) -> None:
        mode.enabled = self.enabled

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        self.__exit__()
        return super().__call__(function)
