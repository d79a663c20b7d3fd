"""The stages that run inside the model, as hooks on its layers."""

import contextlib
from collections.abc import Callable
from typing import Any

from tinyreg._tensor import Tensor
from tinyreg.nn import Module
from tinyreg.regularizers.protocol import InactiveError
from tinyreg.regularizers.site import Site


class Transient:
    """A hook that does nothing in a copy or a pickle of its model."""

    __slots__ = ("hook",)

    def __init__(self, hook: Callable[..., Any] | None = None) -> None:
        self.hook = hook

    def __call__(self, *args: Any) -> Any:
        return self.hook and self.hook(*args)

    def __reduce__(self) -> tuple[Any, ...]:
        return Transient, ()


def register_watchers(site: Site, handles: contextlib.ExitStack) -> None:
    for module, *hooks in site.watchers:
        registrars = module.register_forward_pre_hook, module.register_forward_hook
        for register, hook in zip(registrars, hooks, strict=True):
            if hook:
                handles.enter_context(register(Transient(hook), with_kwargs=True))


class LayerStages:
    """Runs a regularizer's `layer_input` and `layer_output`, and notices if they never act."""

    def __init__(self, site: Site) -> None:
        self.site, self.regularizer = site, site.regularizer
        self.called: set[Module] = set()
        self.acted = self.ever_acted = False
        before = self._before if self.regularizer.acts_at("layer_input") else None
        after = self._after if self.regularizer.acts_at("layer_output") else None
        if not site.layers:
            raise InactiveError(
                f"{self.regularizer} has no layers to act on: call site.select_layers() in start()"
            )
        for layer in site.layers.values():
            site.watch(layer, before, after)

    def check_step(self) -> None:
        """Raise if a step is about to be taken without the regularizer."""
        acted, self.acted = self.acted, False
        if acted and not self.ever_acted:
            self.ever_acted = True
            self._warn_of_bypassed_layers()
        regularizer, layers = self.regularizer, self.site.layers
        if acted or (self.ever_acted and self.site.model.training):  # a branch may sit a step out
            return
        strengths = [getattr(regularizer, name) for name in regularizer.strengths]
        if strengths and not any(strengths):
            return
        if self.ever_acted or not any(layer.training for layer in layers.values()):
            advice = "they are in evaluation mode, so call model.train()"
        elif self.called:
            advice = (
                "none of their calls was one for it. The model's own input is not a hidden "
                "activation, so set its rate (such as Dropout's inputs=), or change on="
            )
        else:
            advice = "none was called as a module, so set on= to layers that forward() calls"
        raise InactiveError(f"{regularizer} had no effect on the layers {list(layers)}: {advice}")

    def _warn_of_bypassed_layers(self) -> None:
        bypassed = [
            name
            for name, layer in self.site.layers.items()
            if layer.training
            and layer not in self.called
            and any(p._grad is not None for p in layer.parameters())
        ]
        if bypassed:
            self.site.warn(
                f"does not reach {bypassed}, whose weights are used without a call of the layer: "
                "write layer(x) in forward(), or leave them out with on="
            )

    def _before(self, layer: Module, args: Any, kwargs: Any) -> Any:
        if not layer.training:
            return None
        input = _first(args, kwargs)
        if not isinstance(input, Tensor):
            raise TypeError(
                f"{self.regularizer} needs a tensor as the first argument of "
                f"{type(layer).__name__}, not a {type(input).__name__}: leave it out with on="
            )
        changed = self._run(self.regularizer.layer_input, layer, input)
        if changed is None:
            return None
        # Self-attention takes the same tensor three times.
        kwargs = kwargs and {k: changed if v is input else v for k, v in kwargs.items()}
        return tuple([changed if value is input else value for value in args]), kwargs

    def _after(self, layer: Module, args: Any, kwargs: Any, output: Any) -> Any:
        if not layer.training:
            return None
        return self._run(self.regularizer.layer_output, layer, _first(args, kwargs), output)

    def _run(self, stage: Callable[..., Any], layer: Module, *args: Any) -> Any:
        self.site.attachment.start_epoch()
        changed = self.site.run(stage, layer, *args)
        self.called.add(layer)
        self.acted |= changed is not None
        return changed


def _first(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return args[0] if args else next(iter(kwargs.values()), None)
