"""Calling a module, with the hooks around its forward and backward passes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tinyreg._arguments import checks_flags
from tinyreg._tensor import Tensor
from tinyreg.autograd.function import Function
from tinyreg.autograd.graph import Hook
from tinyreg.autograd.modes import mode
from tinyreg.reach import is_ours
from tinyreg.replay import replayer_of, replayers, state

Callback = Callable[..., Any]


class _NoHooks(dict[int, Callback]):
    """The empty table of hooks that all modules without hooks share. It must stay empty."""

    def __setitem__(self, key: int, hook: Callback) -> None:
        raise TypeError("add hooks with register_forward_hook() and its relatives")


@dataclass
class _WithOptions:
    """A hook that was registered with options. Others are stored as they are."""

    hook: Callback
    with_kwargs: bool = False
    always_call: bool = False
    before_backward: bool = False


class Hookable:
    """The part of `Module` that calls `forward`."""

    _forward_pre_hooks: dict[int, Any] = _NoHooks()
    _forward_hooks: dict[int, Any] = _NoHooks()
    _backward_hooks: dict[int, Any] = _NoHooks()

    # An attached recipe may make the call itself, to replay it with its hooks on the layers.
    _around: Callback | None = None

    training = True
    _worth_replaying = True  # False for a built-in layer that is only an op or two

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__base__ is not None and cls.__base__.__base__ is Hookable and is_ours(cls):
            cls._worth_replaying = vars(cls).get("_worth_replaying", False)

    def _missing_forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the output. Call the module itself, so that its hooks run."""
        raise NotImplementedError(f"{type(self).__name__} has no forward method")

    # Declared as an attribute, so that type checkers let subclasses choose their own arguments.
    forward: Callback = _missing_forward

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._forward_pre_hooks or self._forward_hooks or self._backward_hooks:
            if self._around and state.outermost and (found := self._around(self, args, kwargs)):
                return found[0]
            return self._call_with_hooks(args, kwargs)
        if self._worth_replaying and state.outermost:
            replayer = replayers.get(id(self)) or replayer_of(self)
            return replayer.call(self, self.forward, args, kwargs, self.training)
        # Python makes a plain call much faster than one that unpacks its arguments.
        if kwargs or not 0 < len(args) < 3:
            return self.forward(*args, **kwargs)
        return self.forward(args[0]) if len(args) == 1 else self.forward(args[0], args[1])

    @checks_flags
    def register_forward_pre_hook(
        self, hook: Callback, *, prepend: bool = False, with_kwargs: bool = False
    ) -> Hook:
        """Call `hook(module, args)` before `forward`. What it returns replaces the arguments.

        With `with_kwargs` it is `hook(module, args, kwargs)`, and returns both or None.
        """
        return self._add_hook("_forward_pre_hooks", hook, prepend, with_kwargs=with_kwargs)

    @checks_flags
    def register_forward_hook(
        self,
        hook: Callback,
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> Hook:
        """Call `hook(module, args, output)` after `forward`. Its result replaces the output.

        With `with_kwargs` it is `hook(module, args, kwargs, output)`. With `always_call` it also
        runs when `forward` raises.
        """
        options = {"with_kwargs": with_kwargs, "always_call": always_call}
        return self._add_hook("_forward_hooks", hook, prepend, **options)

    @checks_flags
    def register_full_backward_pre_hook(self, hook: Callback, prepend: bool = False) -> Hook:
        """Call `hook(module, grad_output)` first. It may return a new `grad_output`."""
        return self._add_hook("_backward_hooks", hook, prepend, before_backward=True)

    @checks_flags
    def register_full_backward_hook(self, hook: Callback, prepend: bool = False) -> Hook:
        """Call `hook(module, grad_input, grad_output)`. It may return a new `grad_input`."""
        return self._add_hook("_backward_hooks", hook, prepend)

    register_backward_hook = register_full_backward_hook

    def _add_hook(self, table: str, hook: Callback, prepend: bool, **options: bool) -> Hook:
        hooks = vars(self).setdefault(table, {})
        earlier = list(hooks) if prepend else []
        handle = Hook(hooks, _WithOptions(hook, **options) if any(options.values()) else hook)  # type: ignore[arg-type]
        for key in earlier:
            hooks[key] = hooks.pop(key)
        return handle

    def _call_with_hooks(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        for hook in list(self._forward_pre_hooks.values()):
            if type(hook) is _WithOptions:
                args, kwargs = hook.hook(self, args, kwargs) or (args, kwargs)
            elif (changed := hook(self, args)) is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        backward = _BackwardHooks(self) if self._backward_hooks and mode.enabled else None
        if backward:
            args = backward.watch_inputs(args)
        try:
            if self._worth_replaying and state.outermost:
                output = replayer_of(self).call(self, self.forward, args, kwargs, self.training)
            else:
                output = self.forward(*args, **kwargs)
        except Exception:
            for hook in list(self._forward_hooks.values()):
                if type(hook) is _WithOptions and hook.always_call:
                    with contextlib.suppress(Exception):  # the first error is the one to report
                        self._after_forward(hook, args, kwargs, None)
            raise
        for hook in list(self._forward_hooks.values()):
            if (changed := self._after_forward(hook, args, kwargs, output)) is not None:
                output = changed
        return backward.watch_output(output) if backward else output

    def _after_forward(self, hook: Any, args: Any, kwargs: Any, output: Any) -> Any:
        if type(hook) is not _WithOptions:
            return hook(self, args, output)
        return hook.hook(self, args, *([kwargs] if hook.with_kwargs else []), output)


class _BackwardHooks:
    """Runs a module's backward hooks for one of its calls."""

    def __init__(self, module: Hookable) -> None:
        self.module, self.hooks = module, list(module._backward_hooks.values())
        self.grad_output: tuple[Any, ...] | None = None

    def watch_inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        self.count, self.inputs_tracked = len(args), any(map(_is_tracked, args))
        return _watched(args, self.at_inputs)

    def watch_output(self, output: Any) -> Any:
        if not isinstance(output, tuple):
            return _watched((output,), self.at_output)[0]
        return getattr(output, "_make", tuple)(_watched(output, self.at_output))

    def at_output(self, grads: tuple[Any, ...]) -> tuple[Any, ...]:
        for hook in self.hooks:
            if type(hook) is _WithOptions:
                grads = _replaced(grads, hook.hook(self.module, grads))
        self.grad_output = grads
        if not self.inputs_tracked:
            self.at_inputs((None,) * self.count)
        return grads

    def at_inputs(self, grads: tuple[Any, ...]) -> tuple[Any, ...]:
        grad_output, self.grad_output = self.grad_output, None
        for hook in self.hooks:
            if type(hook) is not _WithOptions and grad_output is not None:
                grads = _replaced(grads, hook(self.module, grads, grad_output))
        return grads


def _replaced(grads: tuple[Any, ...], changed: Any) -> tuple[Any, ...]:
    if changed is not None and (isinstance(changed, Tensor) or len(changed) != len(grads)):
        raise RuntimeError(f"a backward hook must return None or a tuple of {len(grads)} gradients")
    return grads if changed is None else tuple(changed)


def _is_tracked(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _watched(values: tuple[Any, ...], on_gradients: Callback) -> tuple[Any, ...]:
    """The same values, wrapped so that backward passes all their gradients to `on_gradients`."""
    watched = _Watch.apply(on_gradients, *(v if isinstance(v, Tensor) else None for v in values))
    return tuple(new if _is_tracked(old) else old for old, new in zip(values, watched, strict=True))


class _Watch(Function):
    @staticmethod
    def forward(ctx: Any, on_gradients: Callback, *tensors: Tensor | None) -> Any:
        ctx.on_gradients = on_gradients
        return tensors

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        return None, *ctx.on_gradients(grads)
