"""Gradient clipping."""

import math
from dataclasses import field
from typing import ClassVar

from tinyreg.nn.utils import get_total_norm
from tinyreg.optim import LBFGS
from tinyreg.regularizers.protocol import Regularizer
from tinyreg.regularizers.selectors import Selector, or_all_parameters
from tinyreg.regularizers.settings import Strength, UpTo
from tinyreg.regularizers.site import Site


class ClipGradients(Regularizer):
    """g ← g · min(1, max_norm / ‖g‖) before each update (Pascanu et al., 2013).

    g is the gradient of all parameters together, penalties included, as in `clip_grad_norm_`.
    """

    max_norm: Strength
    on: Selector = field(default=None, kw_only=True)
    strengths: ClassVar = {"max_norm": UpTo(math.inf)}

    def start(self, site: Site) -> None:
        if isinstance(site.optimizer, LBFGS):
            raise ValueError(
                f"{self} would spoil the curvature that LBFGS estimates from the gradients: "
                'bound its steps with line_search_fn="strong_wolfe" instead'
            )
        site.select_weights(or_all_parameters(self.on), stepped=True)

    def before_step(self, site: Site) -> None:
        gradients = [w.grad for w, _ in site.stepped_weights() if w.grad is not None]
        norm = get_total_norm(gradients) + 1e-12
        scale = (site.levels["max_norm"].tensor / norm).clamp(max=1)
        for gradient in gradients:
            gradient.mul_(scale)
