"""Penalties on weights, added to the loss."""

import math
from collections.abc import Callable, Iterable
from dataclasses import field
from typing import Any, ClassVar

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.autograd.modes import mode
from tinyreg.autograd.op import op
from tinyreg.kernels import shrinkage
from tinyreg.nn import Module
from tinyreg.nn.parameter import NOT_YET, is_lazy
from tinyreg.regularizers.protocol import InactiveError, Pass, Regularizer, Strength
from tinyreg.regularizers.selectors import Selector, select_weights
from tinyreg.regularizers.site import Site


def _sum_powers(x: np.ndarray, squares: bool) -> np.ndarray:
    out = tape.empty((), x.dtype)
    tape.run(shrinkage.sum_powers, tape.reshape(x, (-1,)), int(squares), out.reshape(1))
    return out


def _scaled_sign_forward(x: np.ndarray, factor: Any) -> np.ndarray:
    out = tape.empty(x.shape, x.dtype)
    tape.run(shrinkage.scaled_sign, x, np.asarray(factor).reshape(1), out)
    return out


_scaled_sign: Callable[..., Any] = op(
    _scaled_sign_forward, lambda g: g * 0, lambda g, x: _scaled_sign(x, 1.0) * g, native=True
)
half_squares = op(lambda x: _sum_powers(x, True), lambda g, x: x * g, name="l2", native=True)
magnitudes = op(
    lambda x: _sum_powers(x, False), lambda g, x: _scaled_sign(x, g), name="l1", native=True
)


def _overlaps(rows: Tensor) -> Tensor:
    return rows @ rows.T - wrap(np.eye(len(rows), dtype=rows._array.dtype))


def _off_orthogonal_gradient(g: Any, rows: Any, overlaps: Any) -> Any:
    """The overlaps are symmetric, which saves one of the two products that autograd would take."""
    return ((_overlaps(rows) if mode.enabled else overlaps) * (2 * g)) @ rows


_off_orthogonal = op(
    lambda rows, overlaps: _sum_powers(overlaps, True),
    _off_orthogonal_gradient,
    name="orthogonality",
    native=True,
)


def total(terms: Iterable[Tensor]) -> Tensor:
    """The sum of at least one tensor."""
    first, *others = terms
    return sum(others, first)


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
        if callable(getattr(self, "strength", None)):
            raise ValueError(
                f"{self} follows a schedule, so it needs the epochs of fit() or attach()"
            )
        weights = select_weights(model, self.on, self)
        if any(map(is_lazy, weights.values())):
            raise ValueError(NOT_YET)
        return self._total(weights) * self.strength_at("strength", 0)

    def penalty(self, site: Site, forward: Pass | None) -> Tensor:
        return self._total(site.weights) * site.levels["strength"].tensor

    def _total(self, weights: dict[str, Any]) -> Tensor:
        terms = [self.value(weight) for weight in weights.values()]
        for term, weight in zip(terms, weights.values(), strict=True):
            if not isinstance(term, Tensor) or term._array.ndim:
                raise ValueError(
                    f"{type(self).__name__}.value must return a scalar tensor: "
                    "end it with .sum(), and not with .item()"
                )
            if term._node is None and weight._node is not None and mode.enabled:
                raise InactiveError(
                    f"{type(self).__name__}.value has no gradient: compute it from the weight "
                    "with tensor operations, without .data, .detach() or NumPy"
                )
        return total(terms)


class L2(Penalty):
    """Adds strength · ½Σw². Under Adam this is not weight decay: see `WeightDecay`."""

    def value(self, weight: Tensor) -> Tensor:
        return half_squares(weight)


class L1(Penalty):
    """Adds strength · Σ|w|. Weights hover near zero; `ProximalL1` makes them exactly zero."""

    def value(self, weight: Tensor) -> Tensor:
        return magnitudes(weight)


class Orthogonality(Penalty):
    """Adds strength · ‖WWᵀ − I‖², the sum of the squared entries (Bansal et al., 2018).

    W has a row for each output unit or filter. If it has more rows than columns, they cannot be
    orthogonal, and WᵀW takes the place of WWᵀ.
    """

    def value(self, weight: Tensor) -> Tensor:
        rows = weight.reshape(len(weight), -1)
        rows = rows if rows.shape[0] <= rows.shape[1] else rows.T
        return 2 * _off_orthogonal(rows, _overlaps(rows.detach()))


class L2SP(OnWeights):
    """Adds strength · ½Σ(w − w₀)², where w₀ is the weight at the start (Li et al., 2018).

    It is for fine-tuning: select the pretrained layers with `on=`, and give a new head `L2`.
    """

    def start(self, site: Site) -> None:
        super().start(site)
        self._remember(site)

    def penalty(self, site: Site, forward: Pass | None) -> Tensor:
        self._remember(site)
        terms = (half_squares(w - wrap(site.state[name])) for name, w in site.weights.items())
        return total(terms) * site.levels["strength"].tensor

    def _remember(self, site: Site) -> None:
        for name, weight in site.weights.items():
            if name not in site.state and not is_lazy(weight):
                site.state[name] = weight._array.copy()
