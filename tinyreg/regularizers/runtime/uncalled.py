"""Finds selected layers whose weights are used without a call, which no hook can reach."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from tinyreg import _nested
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import Node
from tinyreg.autograd.views import node_of
from tinyreg.nn import Module
from tinyreg.regularizers.protocol import InactiveError
from tinyreg.regularizers.runtime.origins import leaves_behind, products_behind
from tinyreg.regularizers.runtime.runner import Calls
from tinyreg.regularizers.site import Site


class UncalledLayers:
    """Those of one site's layers that have not run yet. Usually none is left after one pass."""

    def __init__(self, site: Site) -> None:
        self.site, self.regularizer = site, site.regularizer
        self.weights: dict[Module, set[Tensor]] = {}  # of each, without those that it shares
        self.called: set[Module] = set()
        strengths = [getattr(self.regularizer, name) for name in self.regularizer.strengths]
        self.switched_off = bool(strengths) and not any(strengths)
        self._saw_graph = False
        self._in_loss: set[Tensor | None] = set()  # the last loss explains their gradients
        self._had_gradients: set[Tensor] = set()  # in this epoch

    def list_anew(self) -> None:
        modules = self.site.model.modules()
        owners = Counter(p for module in modules for p in module.parameters(recurse=False))
        uncalled = set(self.site.layers.values()) - self.called
        self.weights = {m: {p for p in m.parameters() if owners[p] == 1} for m in uncalled}

    def strike_off(self, calls: Calls) -> None:
        for site, layer, _ in calls:
            if site is self.site:
                self.called.add(layer)
                self.weights.pop(layer, None)

    def check_graph(self, output: Any, loss: Any) -> None:
        """Raise if their weights had a part in the output, or in a matrix product of the loss.

        Other uses in the loss do not count, since it may hold a penalty on idle layers.
        """
        results = _nodes_of(output) + products_behind(_nodes_of(loss))
        self._saw_graph, used = True, set(leaves_behind(results))
        origins = getattr(self.site, "origins", None)
        acts_on_input = getattr(self.regularizer, "inputs", 0)
        if origins and not acts_on_input and not self.regularizer.acts_at("layer_output"):
            for layer, weights in list(self.weights.items()):
                matrices = [weight for weight in weights & used if weight.ndim > 1]
                if matrices and all(origins.multiplies_input(w, results) for w in matrices):
                    del self.weights[layer]  # a call would have changed nothing
        self._refuse(used.__contains__)
        self._in_loss = set(leaves_behind(_nodes_of(loss)))

    def check_gradients(self, has_gradient: Callable[[Tensor], bool], penalized: bool) -> None:
        """Before a step. Penalties give gradients to idle layers too, so a graph tells more."""
        if not self._saw_graph:
            self._refuse(has_gradient)
        elif not penalized:
            weights = {w for layer, own in self.weights.items() if layer.training for w in own}
            self._had_gradients.update(filter(has_gradient, weights - self._in_loss))

    def check_epoch(self) -> None:
        """Raise if a layer was trained outside the model's call, and no later step called it."""
        weights, self._had_gradients = self._had_gradients, set()
        self._refuse(weights.__contains__, any_mode=True)

    def _refuse(self, is_used: Callable[[Tensor], bool], any_mode: bool = False) -> None:
        bypassed = [
            name
            for name, layer in self.site.layers.items()
            if (any_mode or layer.training) and any(map(is_used, self.weights.get(layer, ())))
        ]
        if bypassed and not self.switched_off:
            raise InactiveError(
                f"{self.regularizer} does not reach {bypassed}, whose weights are used without a "
                "call of the layer: write layer(x) in forward(), or leave them out with on="
            )


def _nodes_of(result: Any) -> list[Node | None]:
    """Those of a tensor, or of all in a collection."""
    return [node_of(part) for part in _nested.leaves(result) if isinstance(part, Tensor)]
