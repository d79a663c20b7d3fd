"""Penalties on weights, added to the loss."""

import math
from dataclasses import field
from typing import Any, ClassVar

from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.autograd.modes import mode
from tinyreg.nn import Module
from tinyreg.nn.parameter import NOT_YET, is_lazy
from tinyreg.regularizers.catalogue.sums import off_orthogonal, power_sum, total
from tinyreg.regularizers.protocol import InactiveError, Pass, Regularizer
from tinyreg.regularizers.selectors import Selector, select_weights
from tinyreg.regularizers.settings import Strength, follows_schedule
from tinyreg.regularizers.site import Site


def checked_value(penalty: Any, tensor: Tensor) -> Tensor:
    """`penalty.value(tensor)`, which must be a scalar with a gradient."""
    term, kind = penalty.value(tensor), type(penalty).__name__
    if not isinstance(term, Tensor) or term._array.ndim:
        raise ValueError(
            f"{kind}.value must return a scalar tensor: end it with .sum(), and not with .item()"
        )
    if term._node is None and tensor._node is not None and mode.enabled:
        raise InactiveError(
            f"{kind}.value has no gradient: compute it from its argument with tensor operations, "
            "without .data, .detach() or NumPy"
        )
    return term


class OnWeights(Regularizer):
    """A regularizer with one strength and a selection of weights."""

    strength: Strength
    on: Selector = field(default=None, kw_only=True)
    strengths: ClassVar = {"strength": math.inf}

    def start(self, site: Site) -> None:
        site.select_weights(self.on, stepped=not self.acts_at("penalty"))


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
        if follows_schedule(self):
            raise ValueError(
                f"{self} follows a schedule, so it needs the epochs of fit() or attach()"
            )
        weights = select_weights(model, self.on, self)
        if any(map(is_lazy, weights.values())):
            raise ValueError(NOT_YET)
        return self._total(weights, self.strength_at("strength", 0))

    def penalty(self, site: Site, forward: Pass | None) -> Tensor:
        return self._total(site.weights, site.levels["strength"].tensor)

    def _total(self, weights: dict[str, Any], strength: Tensor | float) -> Tensor:
        return total([checked_value(self, weight) for weight in weights.values()]) * strength


class _Power(Penalty):
    _power: ClassVar[int]

    def value(self, weight: Tensor) -> Tensor:
        return power_sum([weight], self._power)

    def _total(self, weights: dict[str, Any], strength: Tensor | float) -> Tensor:
        if type(self).value is not _Power.value:  # a subclass has a formula of its own
            return super()._total(weights, strength)
        return power_sum(weights.values(), self._power, strength)


class L2(_Power):
    """Adds strength · ½Σw². Under Adam this is not weight decay: see `WeightDecay`."""

    _power: ClassVar = 2


class L1(_Power):
    """Adds strength · Σ|w|. Weights hover near zero; `ProximalL1` makes them exactly zero."""

    _power: ClassVar = 1


class Orthogonality(Penalty):
    """Adds strength · ‖WWᵀ − I‖², the sum of the squared entries (Bansal et al., 2018).

    W has a row for each output unit or filter. If it has more rows than columns, they cannot be
    orthogonal, and WᵀW takes the place of WWᵀ.
    """

    def value(self, weight: Tensor) -> Tensor:
        return off_orthogonal(weight if weight.ndim == 2 else weight.reshape(len(weight), -1))


class L2SP(OnWeights):
    """Adds strength · ½Σ(w − w₀)², where w₀ is the weight at the start (Li et al., 2018).

    It is for fine-tuning: select the pretrained layers with `on=`, and give a new head `L2`.
    """

    def start(self, site: Site) -> None:
        super().start(site)
        self._remember(site)

    def carry_over(self, site: Site, state: dict[str, Any], new: list[str]) -> None:
        site.state.update(state)

    def penalty(self, site: Site, forward: Pass | None) -> Tensor:
        self._remember(site)
        moves = (weight - wrap(site.state[name]) for name, weight in site.weights.items())
        return power_sum(moves, 2, site.levels["strength"].tensor)

    def _remember(self, site: Site) -> None:
        for name, weight in site.weights.items():
            if name not in site.state and not is_lazy(weight):
                site.state[name] = weight._array.copy()
