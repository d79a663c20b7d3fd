"""An attachment's hooks on its model, and the stages that run in them."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import Hook, Node
from tinyreg.autograd.views import node_of
from tinyreg.nn import Module
from tinyreg.regularizers.protocol import InactiveError
from tinyreg.regularizers.runtime.origins import Origins, leaves_behind, products_behind
from tinyreg.regularizers.runtime.outline import Outline
from tinyreg.regularizers.runtime.symbols import Symbols
from tinyreg.regularizers.site import Site, Watcher, held_by

if TYPE_CHECKING:
    from tinyreg.regularizers.runtime.attachment import Attachment


class Transient(functools.partial[Any]):
    """A hook that does nothing in a copy or a pickle of its model."""

    def __new__(cls, hook: Callable[..., Any] = lambda *call: None) -> Self:
        return super().__new__(cls, hook)

    def __reduce__(self) -> tuple[Any, ...]:
        return Transient, ()

    def _reached(self) -> dict[str, Any]:
        return {}  # it runs the recipe, which callers of `reach` name themselves


class ModelHooks:
    """Keeps the hooks and the selections in step with the model's layers."""

    def __init__(self, attachment: Attachment) -> None:
        self.attachment, self.model, sites = attachment, attachment.model, attachment.stages.sites
        in_layers = dict.fromkeys(sites["layer_input"] + sites["layer_output"])
        self.in_layers = [LayerStages(site) for site in in_layers]
        self.outline = Outline(self.model)
        self._handles: list[Hook] = []

    def register(self) -> None:
        watchers = [watcher for site in self.attachment.sites for watcher in site.watchers]
        watchers += [watcher for stages in self.in_layers for watcher in stages.watchers()]
        if self.in_layers:
            watchers.append((self.model, self._before_call, self._after_call))
        for module, *hooks in watchers:
            registrars = module.register_forward_pre_hook, module.register_forward_hook
            for register, hook in zip(registrars, hooks, strict=True):
                if hook:
                    self._handles.append(register(Transient(hook), with_kwargs=True))

    def remove(self) -> None:
        while self._handles:
            self._handles.pop().remove()

    def follow_model(self) -> None:
        """Take in the layers and parameters that were added, replaced or thawed."""
        if self.outline.holds():
            return
        old, new, sites = self.outline, Outline(self.model), self.attachment.sites
        changed = old.members ^ new.members
        trained = not changed.isdisjoint(held_by(self.attachment.optimizer))
        if trained or old.parameters.keys() - new.parameters.keys():
            self.attachment.disregard_past()
        if thawed := {parameter for parameter in old.frozen if parameter.requires_grad}:
            for site in sites:
                site.admit(thawed)
        if changed:
            self.attachment.passes.symbols = Symbols(self.model)
            for site in sites:
                site.restart(changed & new.members)
            if self._handles:
                self.remove()
                self.register()
        self.outline = new

    def check_reach(self, output: Any, loss: Any = None) -> None:
        """Raise if a result came from the weights of a selected layer without a call of it.

        In the loss only products count, since it may hold a penalty on the weights of idle layers.
        """
        for stages in self.in_layers:
            if stages.uncalled and self.model.training:
                stages.check_graph(_nodes_of(output) + products_behind(_nodes_of(loss)))
                stages.in_loss = set(leaves_behind(_nodes_of(loss)))

    def _before_call(self, model: Module, args: Any, kwargs: Any) -> None:
        """For a loop that calls the model itself."""
        if model.training and not self.attachment.passes.running:
            # Other parameters alone do not count here: `functional_call` swaps them for a while.
            same = self.outline.holds() or set(model.modules()) == self.outline.layers
            self.attachment.start_epoch(follow=not same)

    def _after_call(self, model: Module, args: Any, kwargs: Any, output: Any) -> None:
        if not self.attachment.passes.running:
            self.check_reach(output)


class LayerStages:
    """Runs a regularizer's `layer_input` and `layer_output`, and notices if they never act."""

    def __init__(self, site: Site) -> None:
        self.site, self.regularizer = site, site.regularizer
        self.uncalled: dict[Module, set[Tensor]] = {}  # each with the weights that it alone has
        self.called: set[Module] = set()
        self.in_loss: set[Tensor | None] = set()  # the last loss explains their gradients
        self._had_gradients: set[Tensor] = set()  # of uncalled layers, in this epoch
        self.acted = self.ever_acted = self.saw_graph = False
        strengths = [getattr(self.regularizer, name) for name in self.regularizer.strengths]
        self._zero = bool(strengths) and not any(strengths)
        if not site.layers:
            raise InactiveError(
                f"{self.regularizer} has no layers to act on: call site.select_layers() in start()"
            )

    def watchers(self) -> list[tuple[Module, Watcher, Watcher]]:
        layers, modules = self.site.layers.values(), self.site.model.modules()
        owners = Counter(p for module in modules for p in module.parameters(recurse=False))
        uncalled = set(layers) - self.called
        self.uncalled = {m: {p for p in m.parameters() if owners[p] == 1} for m in uncalled}
        before = self._before if self.regularizer.acts_at("layer_input") else None
        after = self._after if self.regularizer.acts_at("layer_output") else None
        return [(layer, before, after) for layer in layers]

    def check_graph(self, results: list[Node | None]) -> None:
        self.saw_graph, used, origins = True, set(leaves_behind(results)), self.site.derived
        spares_input = isinstance(origins, Origins) and not getattr(self.regularizer, "inputs", 0)
        if spares_input and not self.regularizer.acts_at("layer_output"):
            for layer, weights in list(self.uncalled.items()):
                matrices = [weight for weight in weights & used if weight.ndim > 1]
                if matrices and all(origins.multiplies_input(w, results) for w in matrices):
                    del self.uncalled[layer]  # a call would have changed nothing
        self.refuse_bypassed(used.__contains__)

    def refuse_bypassed(self, is_used: Callable[[Tensor], bool], any_mode: bool = False) -> None:
        bypassed = [
            name
            for name, layer in self.site.layers.items()
            if (any_mode or layer.training) and any(map(is_used, self.uncalled.get(layer, ())))
        ]
        if bypassed and not self._zero:
            raise InactiveError(
                f"{self.regularizer} does not reach {bypassed}, whose weights are used without a "
                "call of the layer: write layer(x) in forward(), or leave them out with on="
            )

    def check_epoch(self) -> None:
        """Raise if a layer was trained outside the model's call, and no later step called it."""
        weights, self._had_gradients = self._had_gradients, set()
        self.refuse_bypassed(weights.__contains__, any_mode=True)

    def check_step(self) -> None:
        """Raise if a step is about to be taken without the regularizer."""
        acted, self.acted = self.acted, False
        self.ever_acted |= acted
        if self.uncalled and acted:
            # A penalty gives gradients to idle layers too, so the graph is the better witness.
            attachment = self.site.attachment
            if not self.saw_graph:
                self.refuse_bypassed(attachment.updates.has_new_gradient)
            elif not attachment.stages["penalty"]:
                weights = {w for m, own in self.uncalled.items() if m.training for w in own}
                weights -= self.in_loss
                self._had_gradients.update(filter(attachment.updates.has_new_gradient, weights))
        if acted or self._zero or (self.ever_acted and self.site.model.training):
            return  # a branch may sit a step out
        layers = self.site.layers
        if self.ever_acted or not any(layer.training for layer in layers.values()):
            advice = "they are in evaluation mode, so call model.train()"
        elif self.called:
            advice = (
                "none of their calls was one for it. The model's own input is not a hidden "
                "activation, so set its rate (such as Dropout's inputs=), or change on="
            )
        else:
            advice = "none was called as a module, so set on= to layers that forward() calls"
        raise InactiveError(
            f"{self.regularizer} had no effect on the layers {list(layers)}: {advice}"
        )

    def _before(self, layer: Module, args: Any, kwargs: Any) -> Any:
        if not layer.training:
            return None
        input = args[0] if args else next(iter(kwargs.values()), None)
        if not isinstance(input, Tensor):
            raise TypeError(
                f"{self.regularizer} needs a tensor as the first argument of "
                f"{type(layer).__name__}, not a {type(input).__name__}: leave it out with on="
            )
        changed = self._run(self.regularizer.layer_input, layer, input)
        if changed is None or changed is input:
            return None
        if len(args) == 1 and not kwargs:
            return (changed,), kwargs
        # Self-attention takes the same tensor three times.
        kwargs = {name: changed if value is input else value for name, value in kwargs.items()}
        return tuple(changed if value is input else value for value in args), kwargs

    def _after(self, layer: Module, args: Any, kwargs: Any, output: Any) -> Any:
        if not layer.training:
            return None
        input = args[0] if args else next(iter(kwargs.values()), None)
        return self._run(self.regularizer.layer_output, layer, input, output)

    def _run(self, stage: Callable[..., Any], layer: Module, *args: Any) -> Any:
        if not self.site.attachment.epoch_started:
            self.site.attachment.start_epoch(follow=False)
        changed = self.site.run(stage, layer, *args)
        if self.uncalled:
            self.called.add(layer)
            self.uncalled.pop(layer, None)
        self.acted |= changed is not None
        return changed


def _nodes_of(result: Any) -> list[Node | None]:
    """Those of a tensor, or of all in a collection."""
    if isinstance(result, Tensor):
        return [node_of(result)]
    parts = list(result.values()) if isinstance(result, dict) else result
    return [n for part in parts for n in _nodes_of(part)] if isinstance(parts, tuple | list) else []
