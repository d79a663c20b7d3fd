"""Penalties on activations."""

import math
from dataclasses import field
from typing import Any, ClassVar

from tinyreg._tensor import Tensor
from tinyreg.autograd.modes import mode
from tinyreg.nn import Module
from tinyreg.regularizers.catalogue.dropout import WEIGHTED
from tinyreg.regularizers.catalogue.penalties import checked_value
from tinyreg.regularizers.catalogue.sums import power_sum, total
from tinyreg.regularizers.protocol import InactiveError, Pass, Regularizer, leading
from tinyreg.regularizers.selectors import Selector
from tinyreg.regularizers.settings import Strength
from tinyreg.regularizers.site import Site


class ActivationPenalty(Regularizer):
    """Adds strength · Σ value(activations) / batch size. Subclass it and define `value`.

    By default the activations are the hidden ones that enter linear and convolution layers. With
    `on=` they are the outputs of the layers that it picks. The batch size is the length of the
    model's input. The penalty is zero in evaluation mode.
    """

    strength: Strength
    on: Selector = field(default=None, kw_only=True)
    strengths: ClassVar = {"strength": math.inf}
    order: ClassVar = -1  # it sees them before dropout and noise

    def value(self, activations: Tensor) -> Tensor:
        """The penalty on a batch of one layer's activations, summed to a scalar.

        It is divided by the batch size afterwards, so take no mean over the examples here.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method value(self, activations)")

    def acts_at(self, stage: str) -> bool:
        unused = "layer_output" if self.on is None else "layer_input"
        return super().acts_at(stage) and stage != unused

    def start(self, site: Site) -> None:
        site.watch_input()
        site.derived = set()  # for the terms so far, whether they had a gradient
        if self.on is None:
            site.select_layers(None, WEIGHTED)
        else:
            site.select_layers(self.on)

    def layer_input(self, site: Site, layer: Module, input: Tensor) -> Tensor | None:
        if site.origins.is_input(layer, input):
            return None
        self._note(site, input)
        return input

    def layer_output(self, site: Site, layer: Module, input: Any, output: Any) -> Any:
        self._note(site, leading(output).clone())  # the next layer may work in place
        return output

    def penalty(self, site: Site, forward: Pass | None) -> Tensor | None:
        if not site.notes:
            return None
        term = total(site.notes)
        if mode.enabled:
            site.derived.add(term._node is not None)
        return term * site.levels["strength"].tensor

    def verify(self, site: Site) -> None:
        if site.derived == {False}:
            problem = "has no effect while the layers that make its activations are frozen"
            if site.ending:
                raise InactiveError(f"{self} {problem}: unfreeze them, or change on=")
            site.warn(problem)  # they may yet be unfrozen

    def _note(self, site: Site, activations: Tensor) -> None:
        if mode.enabled and not site.repeating:
            rows = site.origins.rows or len(activations)  # a layer may get time steps first
            site.notes.append(checked_value(self, activations) / max(1, rows))


class ActivationL1(ActivationPenalty):
    """Adds strength · Σ|a| per example, which makes activations sparse (Glorot et al., 2011)."""

    def value(self, activations: Tensor) -> Tensor:
        return power_sum([activations], 1)


class ActivationL2(ActivationPenalty):
    """Adds strength · ½Σa² per example, which keeps activations small (Merity et al., 2017)."""

    def value(self, activations: Tensor) -> Tensor:
        return power_sum([activations], 2)
