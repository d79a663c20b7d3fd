"""Tells the model's own input from hidden activations, by what happens in the forward pass."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Any

from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import Leaf, Node, Version
from tinyreg.autograd.modes import mode
from tinyreg.autograd.op import node_of
from tinyreg.nn import Module
from tinyreg.nn.layers.normalization import Normalization
from tinyreg.nn.utils.rnn import PackedSequence
from tinyreg.regularizers.site import Site

_LEAF = itemgetter(0)


def uses(result: Any) -> Iterator[tuple[Any, Node]]:
    """Each leaf behind a tensor or several, with a node that took it, nearest first."""
    if isinstance(result, Tensor):
        pending, seen = [node_of(result)], set()
        for node in pending:
            if node is not None and node not in seen:
                seen.add(node)
                for edge in node.edges:
                    if type(edge) is Leaf:
                        yield edge.tensor(), node
                    else:
                        pending.append(edge)
    elif isinstance(result, tuple | list | dict):
        for part in result.values() if isinstance(result, dict) else result:
            yield from uses(part)


class Origins:
    """A tensor is the model's input if no weight matrix had a part in it.

    The graph shows that. Frozen layers and `no_grad` leave no graph, so after one of those a tensor
    without a graph counts as input only if it shares memory with one that did.
    """

    def __init__(self, site: Site) -> None:
        self._weights: dict[Module, list[Tensor]] = {}
        self._first: Module | None = None  # marks a new pass if `forward` is called directly
        self._inside = False
        self._all_traced = True  # whether the last pass left a graph of every layer
        self.saw_input: bool | None = None  # None until `is_input` is first asked
        self.rows: int | None = None  # of the model's input, while its call lasts
        self._start_pass()
        site.watch(site.model, self._enter, self._leave)
        for module in site.model.modules():
            own: list[Tensor] = [p for p in module.parameters(recurse=False) if p.ndim >= 2]
            if own and not isinstance(module, Normalization):
                self._weights[module] = own
                site.watch(module, self._about_to_run)
        self._matrices = {weight for own in self._weights.values() for weight in own}

    def is_input(self, layer: Module, tensor: Tensor) -> bool:
        """Whether what enters a layer is the model's input, perhaps reshaped or rescaled."""
        version = tensor._version
        traced = self._untraced in ([], [layer])  # this very call has yet to produce anything
        _, known = self._verdicts.get(id(version), (None, traced))
        verdict = known and not self._reaches_weights(tensor)
        self._verdicts[id(version)] = version, verdict
        self.saw_input = self.saw_input or verdict
        return verdict

    def first_matrix(self, result: Any) -> Tensor | None:
        """The weight that went into a result before any other, and so can only have met input."""
        times = {node.time: leaf for leaf, node in uses(result) if leaf in self._matrices}
        return times[min(times)] if times and self._all_traced else None

    def _reaches_weights(self, tensor: Tensor) -> bool:
        if tensor._node is None and tensor._view is None:
            return False
        return tensor in self._matrices or not self._matrices.isdisjoint(map(_LEAF, uses(tensor)))

    def _start_pass(self) -> None:
        self._untraced: list[Module] = []  # the calls of this pass that leave no graph
        self._verdicts: dict[int, tuple[Version, bool]] = {}  # a version stands for its memory

    def _enter(self, model: Module, args: Any, kwargs: Any) -> None:
        self._start_pass()
        self._inside, self.rows = True, None
        for value in (*args, *kwargs.values()):
            if isinstance(value, Tensor):
                self._verdicts[id(value._version)] = value._version, True
                self.rows = self.rows or (value._array.shape or (1,))[0]
            elif isinstance(value, PackedSequence):
                self.rows = self.rows or int(value.batch_sizes._array[0])

    def _leave(self, *call: Any) -> None:
        self._all_traced = not self._untraced
        self._start_pass()
        self._inside, self.rows = False, None

    def _about_to_run(self, layer: Module, *call: Any) -> None:
        self._first = layer if self._first is None else self._first
        if layer is self._first and not self._inside:
            self._start_pass()
        if not (mode.enabled and any(weight._node for weight in self._weights[layer])):
            self._untraced.append(layer)
