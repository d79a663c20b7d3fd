"""Adam (Kingma and Ba, 2015) and AdamW (Loshchilov and Hutter, 2019)."""

from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.kernels import updates
from tinyreg.optim.fused import WORK_PER_WEIGHT, FusedOptimizer, blank
from tinyreg.optim.optimizer import Group, Params, StepSize


class Adam(FusedOptimizer):
    """w ← w − lr·m̂ / (√v̂ + eps), for running means m and v of g and g².

    Its `weight_decay` joins the gradient, so it is an L2 penalty and not true decay.
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
    ) -> None:
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        defaults |= {"amsgrad": amsgrad, "maximize": maximize}
        super().__init__(params, defaults | {"decoupled_weight_decay": decoupled_weight_decay})

    def settings_of(self, group: Group) -> tuple[float, ...]:
        decay = group["weight_decay"]
        decays = (0, decay) if group["decoupled_weight_decay"] else (decay, 0)
        return group["lr"], *decays, *group["betas"], group["eps"], group["maximize"]

    def update(
        self,
        weight: np.ndarray,
        grad: np.ndarray,
        state: dict[str, Any],
        group: Group,
        settings: np.ndarray,
    ) -> None:
        if not state:
            state["step"] = wrap(np.zeros((), np.float32))
            state["exp_avg"], state["exp_avg_sq"] = blank(weight), blank(weight)
            if group["amsgrad"]:
                state["max_exp_avg_sq"] = blank(weight)
        step, mean, square = (
            state["step"]._array,
            state["exp_avg"]._array,
            state["exp_avg_sq"]._array,
        )
        peak = state["max_exp_avg_sq"]._array if group["amsgrad"] else None
        work = weight.size * WORK_PER_WEIGHT
        if (
            tape.run_in_parts(updates.adam, work, settings, weight, grad, step, mean, square, peak)
            > 1
        ):
            tape.assign(step, tape.apply(np.add, step, 1))

    def step_size(self, parameter: Tensor, index: int) -> StepSize:
        state, weight = self.state[parameter], parameter._array
        square = state.get("max_exp_avg_sq", state["exp_avg_sq"])
        size, reach = (tape.empty((weight.size,), weight.dtype) for _ in range(2))
        moments = state["step"]._array, state["exp_avg"]._array, square._array
        tape.run(updates.adam_step_size, self._settings[index], *moments, size, reach)
        return StepSize(size, reach)


class AdamW(Adam):
    """Adam with true decay: w ← (1 − lr·weight_decay)·w before each update."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        settings = (lr, betas, eps, weight_decay, amsgrad)
        super().__init__(params, *settings, maximize=maximize, decoupled_weight_decay=True)
