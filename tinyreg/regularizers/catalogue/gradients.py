"""Regularizers that use a gradient of the loss. Each costs about one more pass."""

import math
import operator
from collections.abc import Callable
from dataclasses import field
from typing import Any, ClassVar

from tinyreg._tensor import Tensor
from tinyreg.autograd import grad, no_grad
from tinyreg.autograd.graph import wrap
from tinyreg.autograd.modes import mode
from tinyreg.autograd.op import op
from tinyreg.nn.tasks import option_of
from tinyreg.regularizers.catalogue.batches import blend, measurements, require_floats
from tinyreg.regularizers.catalogue.sums import power_sum
from tinyreg.regularizers.inputs import float_parts, with_parts
from tinyreg.regularizers.protocol import Batch, InactiveError, Pass, Regularizer
from tinyreg.regularizers.selectors import Selector, or_all_parameters
from tinyreg.regularizers.settings import Strength, UpTo, option
from tinyreg.regularizers.site import Site

# The value of one tensor with the gradient of another.
_valued = op(lambda descended, shown: shown, lambda g: g, name="sam", native=True)


def _tracked(owner: Regularizer, site: Site, input: Any) -> Any:
    """The input with a gradient for each measurement, leaving the user's own as it is."""
    require_floats(owner, input, "there is no gradient, so use SAM or Dropout")
    if not (parts := measurements(site, input)):
        site.symbols.require_measurements(owner, input)
    untracked = {path: part for path, part in parts.items() if not part.requires_grad}
    return with_parts(input, {path: x.detach().requires_grad_() for path, x in untracked.items()})


def _slopes(site: Site, loss: Tensor, input: Any, **options: Any) -> dict[Any, Tensor]:
    """The gradient for each measurement, by its path. Of several, the model may skip some."""
    parts = measurements(site, input)
    slopes = grad(loss, list(parts.values()), materialize_grads=len(parts) > 1, **options)
    return dict(zip(parts, slopes, strict=True))


class InputGradientPenalty(Regularizer):
    """Adds strength · the mean of ‖∂loss/∂x‖² over examples (Drucker and LeCun, 1992).

    Each loss is that of one example. The penalty is zero in evaluation mode.
    """

    strength: Strength
    strengths: ClassVar = {"strength": math.inf}
    order: ClassVar = 1  # the input is the one that the model gets, after all augmentation

    def batch(self, site: Site, batch: Batch) -> Batch:
        return batch._replace(input=_tracked(self, site, batch.input))

    def penalty(self, site: Site, forward: Pass | None) -> Tensor | None:
        if forward is None:
            raise InactiveError(f"{self} needs the input: use active.loss(criterion, x, y)")
        if not (site.model.training and mode.enabled):
            return None
        input, _, criterion = forward.batch
        slopes = list(_slopes(site, forward.data_loss, input, create_graph=True).values())
        rows = len(slopes[0])
        summed = option_of(criterion, "reduction") == "sum"
        scale = 2 / rows if summed else 2 * rows  # a mean has divided each slope
        return power_sum(slopes, 2, site.levels["strength"].tensor) * scale


class Adversarial(Regularizer):
    """Also trains on x + epsilon · sign(∂loss/∂x), the FGSM attack (Goodfellow et al., 2015).

    The objective is (1 − share)·loss(x) + share·loss(x′). `epsilon` is in the input's own units,
    and x′ is not clipped to any range.
    """

    epsilon: Strength
    share: Strength = 0.5
    strengths: ClassVar = {"epsilon": math.inf, "share": UpTo(1)}

    def objective(self, site: Site, loss_at: Callable[[Any], Tensor], input: Any) -> Tensor:
        if self.epsilon == 0 or self.share == 0:
            return loss_at(input)
        tracked = _tracked(self, site, input)
        clean = loss_at(tracked)
        slopes, epsilon = (
            _slopes(site, clean, tracked, retain_graph=True),
            site.levels["epsilon"].tensor,
        )
        parts = float_parts(input)
        moved = {path: parts[path] + slope.sign() * epsilon for path, slope in slopes.items()}
        attacked = loss_at(with_parts(input, moved))
        return blend(attacked, clean, site.levels["share"].tensor)


def _size(name: str, parameter: Tensor) -> Tensor | float:
    """The unit in which ASAM measures a step of each of a parameter's elements."""
    return 1.0 if "bias" in name.rpartition(".")[2] else parameter.abs() + 0.01


class SAM(Regularizer):
    """Sharpness-aware minimization: the gradient is taken at w + rho·g/‖g‖ (Foret et al., 2021).

    g is the data loss's gradient for all parameters. Both passes see the same batch and masks, and
    batch norm's statistics move once. Penalties are taken at w, and so is the loss that is
    reported. When gradients accumulate, each call of `loss` finds its own g.

    `adaptive=True` is ASAM (Kwon et al., 2021): the step is rho·T²g/‖Tg‖, where T is |w| + 0.01
    for weights and 1 for biases. Its rho is relative to the weights, so try 0.5 to 1.
    """

    rho: Strength = 0.05
    on: Selector = field(default=None, kw_only=True)
    adaptive: bool = option(False)
    strengths: ClassVar = {"rho": math.inf}
    order: ClassVar = 1  # it perturbs the whole objective, an adversarial one too
    sole_role: ClassVar = "move the weights to where the gradient is taken"
    exact_gradient: ClassVar = False

    def start(self, site: Site) -> None:
        site.select_weights(or_all_parameters(self.on))

    def objective(self, site: Site, loss_at: Callable[[Any], Tensor], input: Any) -> Tensor:
        here = loss_at(input)
        named = {name: weight for name, weight in site.weights.items() if weight.requires_grad}
        weights = list(named.values())
        if self.rho == 0 or not weights:
            return here
        slopes: Any = grad(here, weights, retain_graph=True, materialize_grads=True)
        with no_grad():
            if self.adaptive:
                sizes = [_size(*pair) for pair in named.items()]
                slopes = list(map(operator.mul, slopes, sizes))
            norm = power_sum(slopes, 2, 2.0).sqrt()
            if self.adaptive:
                slopes = list(map(operator.mul, slopes, sizes))
            scale = site.levels["rho"].tensor / (norm + 1e-12)
            moved = [
                (weight, wrap((weight + slope * scale)._array, weight._node))
                for weight, slope in zip(weights, slopes, strict=True)
            ]
        with site.substituting(moved):
            return _valued(loss_at(input), here.detach())
