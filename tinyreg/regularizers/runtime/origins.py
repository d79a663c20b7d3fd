"""Tells the model's own input from hidden activations, by what happens in the forward pass."""

from collections.abc import Callable, Iterator
from typing import Any

from tinyreg import _nested
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import Leaf, Node, Version
from tinyreg.autograd.modes import mode
from tinyreg.autograd.op import OpNode
from tinyreg.autograd.views import node_of
from tinyreg.nn import Module
from tinyreg.nn.layers.normalization import Normalization
from tinyreg.nn.utils.rnn import PackedSequence

_PRODUCTS = ("mm", "addmm", "bmm", "convolution")  # the names of their ops


def nodes_behind(nodes: list[Node | None]) -> Iterator[Node]:
    """Some nodes and the graph behind them, the nearest first."""
    seen, nodes = set(), list(nodes)
    for node in nodes:  # it grows
        if node is not None and node not in seen:
            seen.add(node)
            yield node
            nodes += node.edges


def leaves_behind(nodes: list[Node | None]) -> Iterator[Tensor | None]:
    return (node.tensor() for node in nodes_behind(nodes) if type(node) is Leaf)


def products_behind(nodes: list[Node | None]) -> list[Node | None]:
    """The matrix products and convolutions in a graph."""
    return [node for node in nodes_behind(nodes) if _is_product(node)]


def _is_product(node: Node) -> bool:
    return type(node) is OpNode and node.layout.name in _PRODUCTS


class Origins:
    """A tensor is the model's input if no weight matrix had a part in it.

    The graph shows that. Frozen layers and `no_grad` leave no graph, so after one of those a tensor
    without a graph counts as input only if it shares memory with one that did.
    """

    def __init__(self, model: Module, watch: Callable[..., None]) -> None:
        self._weights: dict[Module, list[Tensor]] = {}
        self._first: Module | None = None  # marks a new pass if `forward` is called directly
        self._inside = self._ran_frozen = False
        self.seen: dict[Module, bool] = {}  # for each layer asked about: did it ever get the input?
        self.rows: int | None = None  # of the model's input, while its call lasts
        self._untraced: list[Module] = []  # the calls of this pass that leave no graph
        self._verdicts: dict[int, tuple[Version, bool]] = {}  # views share their base's version
        watch(model, self._enter, self._leave)
        for module in model.modules():
            own: list[Tensor] = [p for p in module.parameters(recurse=False) if p.ndim >= 2]
            if own and not isinstance(module, Normalization):
                self._weights[module] = own
                watch(module, self._about_to_run)
        self._matrices = {weight for own in self._weights.values() for weight in own}

    def is_input(self, layer: Module, tensor: Tensor) -> bool:
        """Whether what enters a layer is the model's input, perhaps reshaped or rescaled."""
        version = tensor._version
        if id(version) in self._verdicts:
            verdict = self._verdicts[id(version)][1]
        else:  # this very call has yet to produce anything
            verdict = not self._untraced or self._untraced == [layer]
        if verdict and (node := node_of(tensor)) is not None:
            verdict = self._matrices.isdisjoint(leaves_behind([node]))
        self._verdicts[id(version)] = version, verdict
        self.seen[layer] = verdict or self.seen.get(layer, False)
        return verdict

    def multiplies_input(self, weight: Tensor, results: list[Node | None]) -> bool:
        """Whether a matrix that is used without its layer meets only the model's own input."""
        if self._ran_frozen:
            return False  # a frozen layer's output would look like the input
        graph, forms = list(nodes_behind(results)), [weight._node]
        for form in forms:  # it grows by transposes and the like
            users = [node for node in graph if form in node.edges]
            others = [edge for node in users for edge in node.edges if edge is not form]
            if not users or not self._matrices.isdisjoint(leaves_behind(others)):
                return False
            forms += (user for user in users if not _is_product(user))
        return True

    def _start_pass(self) -> None:
        self._untraced.clear()
        self._verdicts.clear()

    def _enter(self, model: Module, args: Any, kwargs: Any) -> None:
        self._start_pass()
        self._inside, self.rows = True, None
        for value in _nested.leaves((args, kwargs)):
            if isinstance(value, Tensor):
                self._verdicts[id(value._version)] = value._version, True
                self.rows = self.rows or (value._array.shape or (1,))[0]
            elif isinstance(value, PackedSequence):
                self.rows = self.rows or int(value.batch_sizes._array[0])

    def _leave(self, *call: Any) -> None:
        self._start_pass()
        self._inside, self.rows = False, None

    def _about_to_run(self, layer: Module, *call: Any) -> None:
        if not self._inside:
            self._first = layer if self._first is None else self._first
            if layer is self._first:
                self._start_pass()
        if mode.enabled:
            for weight in self._weights[layer]:
                if weight._node is not None:
                    return
            self._ran_frozen = True
        self._untraced.append(layer)
