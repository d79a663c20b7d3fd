"""Penalties on weights, added to the loss."""

import math
from dataclasses import field
from typing import ClassVar

from tinyreg._tensor import Tensor
from tinyreg.nn import Module
from tinyreg.regularizers.protocol import Pass, Regularizer, Strength
from tinyreg.regularizers.selectors import Selector, select_weights
from tinyreg.regularizers.site import Site


class OnWeights(Regularizer):
    """A regularizer with one strength and a selection of weights."""

    strength: Strength
    on: Selector = field(default=None, kw_only=True)
    strengths: ClassVar = {"strength": math.inf}

    def start(self, site: Site) -> None:
        site.select_weights(self.on)


class Penalty(OnWeights):
    """Adds strength · Σ value(weight) to the loss. Subclass it and define `value`."""

    def value(self, weight: Tensor) -> Tensor:
        """One weight tensor's penalty, a scalar."""
        raise NotImplementedError(f"{type(self).__name__} needs a method value(self, weight)")

    def __call__(self, model: Module) -> Tensor:
        """The penalty on a model, to add to a loss of one's own."""
        if not isinstance(model, Module):
            raise TypeError(
                f"{self} is no layer: give it to fit() or attach(), or call it on a model"
            )
        if callable(self.strength):
            raise ValueError(
                f"{self} follows a schedule, so it needs the epochs of fit() or attach()"
            )
        return self._total(select_weights(model, self.on, self)) * self.strength

    def penalty(self, site: Site, forward: Pass | None) -> Tensor:
        return self._total(site.weights) * site.levels["strength"].tensor

    def _total(self, weights: dict[str, Tensor]) -> Tensor:
        first, *others = map(self.value, weights.values())
        if not isinstance(first, Tensor) or first.ndim:
            raise ValueError(f"{type(self).__name__}.value must return a scalar tensor: add .sum()")
        return sum(others, first)


class L2(Penalty):
    """Adds strength · ½Σw². Under Adam this is not weight decay: see `WeightDecay`."""

    def value(self, weight: Tensor) -> Tensor:
        return (weight * weight).sum() / 2


class L1(Penalty):
    """Adds strength · Σ|w|. Weights hover near zero; `ProximalL1` makes them exactly zero."""

    def value(self, weight: Tensor) -> Tensor:
        return weight.abs().sum()
