"""`Optimizer`: parameter groups, state and hooks."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import Hook

Group = dict[str, Any]
Params = Iterable[Tensor] | Iterable[Group]


class StepSize(NamedTuple):
    """What a proximal step must know of an update: flat arrays, of one element or one per weight."""

    size: np.ndarray  # how far a steady gradient of 1 moves a weight
    reach: np.ndarray | None = None  # the furthest that a proximal step may move it


class Optimizer:
    """The base of every optimizer. Subclasses define `step`."""

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        self.defaults = defaults
        self.state: dict[Tensor, dict[str, Any]] = defaultdict(dict)
        self.param_groups: list[Group] = []
        self._pre_hooks: dict[int, Callable[..., Any]] = {}
        self._post_hooks: dict[int, Callable[..., Any]] = {}
        self._stepping = False
        groups: list[Any] = list(params)
        if not groups:
            raise ValueError("the optimizer got no parameters")
        for group in groups if isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)

    def __init_subclass__(cls) -> None:
        if "step" in vars(cls):
            cls.step = _with_hooks(cls.step)  # type: ignore[method-assign]

    def add_param_group(self, param_group: Group) -> None:
        """Add parameters, with settings of their own."""
        self.param_groups.append(
            {**self.defaults, **param_group, "params": list(param_group["params"])}
        )

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters from their gradients."""
        raise NotImplementedError(f"{type(self).__name__} has no step method")

    def step_size(self, parameter: Tensor, index: int) -> StepSize:
        """Describe the last update of a parameter of group `index`, for proximal regularizers."""
        raise NotImplementedError

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the gradients."""
        for group in self.param_groups:
            for parameter in group["params"]:
                if set_to_none:
                    parameter._grad = None
                elif parameter._grad is not None:
                    parameter._grad.detach_().zero_()

    def register_step_pre_hook(self, hook: Callable[..., Any]) -> Hook:
        """Call `hook(optimizer, args, kwargs)` before each step."""
        return Hook(self._pre_hooks, hook)

    def register_step_post_hook(self, hook: Callable[..., Any]) -> Hook:
        """Call `hook(optimizer, args, kwargs)` after each step."""
        return Hook(self._post_hooks, hook)


def _with_hooks(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def hooked(self: Optimizer, *args: Any, **kwargs: Any) -> Any:
        if self._stepping or not (self._pre_hooks or self._post_hooks):
            return step(self, *args, **kwargs)
        self._stepping = True  # a subclass may call `super().step()`
        try:
            for hook in list(self._pre_hooks.values()):
                args, kwargs = hook(self, args, kwargs) or (args, kwargs)
            result = step(self, *args, **kwargs)
            for hook in list(self._post_hooks.values()):
                hook(self, args, kwargs)
        finally:
            self._stepping = False
        return result

    return hooked
