"""Regularizers that edit weights around the optimizer's update."""

from tinyreg import tape
from tinyreg.autograd.graph import mark_edited
from tinyreg.kernels import shrinkage
from tinyreg.optim import Optimizer
from tinyreg.regularizers.penalties import OnWeights
from tinyreg.regularizers.site import Site


class WeightDecay(OnWeights):
    """w ← (1 − lr · strength) · w before each update, under any optimizer."""

    def before_step(self, site: Site) -> None:
        for weight, group in site.stepped_weights():
            tape.run(
                shrinkage.decay, site.rates[group], site.levels["strength"].array, weight._array
            )
            mark_edited(weight)


class ProximalL1(OnWeights):
    """Minimizes loss + strength · Σ|w| with exact zeros, by soft thresholding after each update."""

    def start(self, site: Site) -> None:
        super().start(site)
        if type(site.optimizer).step_size is Optimizer.step_size:
            raise ValueError(
                f"{self} needs the optimizer's step size, which {type(site.optimizer).__name__} "
                "does not report: use SGD or Adam, or the penalty L1"
            )

    def after_step(self, site: Site) -> None:
        strength = site.levels["strength"].array
        for weight, group in site.stepped_weights():
            size, reach = site.optimizer.step_size(weight, group)
            tape.run(shrinkage.soft_threshold, size, reach, strength, weight._array)
