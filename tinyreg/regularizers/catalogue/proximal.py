"""Decay and proximal steps, which edit weights around the optimizer's update."""

import math
import numbers
from typing import ClassVar, Literal

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import mark_edited, wrap
from tinyreg.kernels.training import shrinkage, weight_groups
from tinyreg.optim.optimizer import StepSize
from tinyreg.regularizers.catalogue.groups import edit_as, grouped_shape, owners
from tinyreg.regularizers.catalogue.penalties import OnWeights
from tinyreg.regularizers.settings import require_choice
from tinyreg.regularizers.site import Site


def _flat(step: StepSize) -> tuple[np.ndarray, np.ndarray | None]:
    """A step size as the kernels take it."""
    size, reach = step
    return size._array.ravel(), None if reach is None else reach._array.ravel()


class WeightDecay(OnWeights):
    """w ← (1 − lr · strength) · w before each update, under any optimizer.

    This is AdamW's rule (Loshchilov and Hutter, 2019). It adds to the optimizer's own
    `weight_decay`, which for AdamW is 0.01 by default.
    """

    def start(self, site: Site) -> None:
        super().start(site)
        if any(math.isnan(group.get("lr", math.nan)) for group in site.optimizer.param_groups):
            raise ValueError(f'{self} needs an "lr" in each of the optimizer\'s groups: use L2')

    def before_step(self, site: Site) -> None:
        for weight, rate in site.stepped_weights():
            tape.run(shrinkage.decay, rate._array, site.levels["strength"].array, weight._array)
            mark_edited(weight)


class ProximalL1(OnWeights):
    """Minimizes loss + strength · Σ|w| with exact zeros, by soft thresholding after each update.

    The threshold is the strength times the optimizer's own step size for that weight. With a
    ½ squared-error loss, the strength is `alpha` of scikit-learn's `Lasso`.
    """

    makes_zeros: ClassVar = True

    def proximal_step(self, site: Site, weight: Tensor, step: StepSize) -> None:
        strength = site.levels["strength"].array
        tape.run(shrinkage.elastic_step, *_flat(step), strength, 1.0, weight._array, None)


class ElasticNet(OnWeights):
    """Minimizes loss + strength · (l1_ratio · Σ|w| + (1 − l1_ratio) · ½Σw²), with exact zeros.

    It takes proximal steps (Zou and Hastie, 2005). With a ½ squared-error loss, the strength is
    `alpha` of scikit-learn's `ElasticNet`.
    """

    l1_ratio: float = 0.5
    makes_zeros: ClassVar = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.l1_ratio, numbers.Real) or not 0 <= self.l1_ratio <= 1:
            raise ValueError(f"l1_ratio must be a number from 0 to 1, not {self.l1_ratio!r}")

    def proximal_step(self, site: Site, weight: Tensor, step: StepSize) -> StepSize:
        array, strength = weight._array, site.levels["strength"].array
        left = tape.empty((array.size,), array.dtype)
        tape.run(shrinkage.elastic_step, *_flat(step), strength, float(self.l1_ratio), array, left)
        size = step.size._array
        return StepSize(wrap(left[: size.size].reshape(size.shape)), step.reach)


class GroupLasso(OnWeights):
    """Minimizes loss + strength · Σ‖group‖ by proximal steps (Yuan and Lin, 2006).

    A group is all of a layer's weights from one input (a feature, channel or embedded token), or
    with `by="output"` all into one unit, without its bias. Whole groups become exactly zero.
    To select features only, name the first layer with `on=`.
    """

    by: Literal["input", "output"] = "input"
    makes_zeros: ClassVar = True
    order: ClassVar = 1  # after the steps on single weights, it is the exact step of their sum

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice(self, "by", "input", "output")

    def start(self, site: Site) -> None:
        super().start(site)
        site.derived = owners(site.model)

    def proximal_step(self, site: Site, weight: Tensor, step: StepSize) -> None:
        shape = grouped_shape(weight, site.derived[weight], self.by)
        work = tape.empty((4, shape[2]), weight._array.dtype)
        edit_as(
            weight,
            shape,
            weight_groups.group_step,
            *_flat(step),
            site.levels["strength"].array,
            work,
        )
