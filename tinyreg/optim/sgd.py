"""Stochastic gradient descent."""

from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.kernels import updates
from tinyreg.optim.fused import WORK_PER_WEIGHT, FusedOptimizer, blank
from tinyreg.optim.optimizer import Group, Params, StepSize


class SGD(FusedOptimizer):
    """v ← momentum·v + (1 − dampening)·g and w ← w − lr·v, where g includes weight_decay·w."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        defaults = {"lr": lr, "momentum": momentum, "dampening": dampening}
        defaults |= {"weight_decay": weight_decay, "nesterov": nesterov, "maximize": maximize}
        super().__init__(params, defaults)

    def settings_of(self, group: Group) -> tuple[float, ...]:
        lr, momentum, dampening = group["lr"], group["momentum"], group["dampening"]
        steady = lr * (1 - dampening) / (1 - momentum) if 0 < momentum < 1 else lr
        return (
            lr,
            group["weight_decay"],
            momentum,
            dampening,
            group["nesterov"],
            group["maximize"],
            steady,
        )

    def update(
        self,
        weight: np.ndarray,
        grad: np.ndarray,
        state: dict[str, Any],
        group: Group,
        settings: np.ndarray,
    ) -> None:
        velocity, fresh = None, False
        if group["momentum"]:
            if fresh := state.get("momentum_buffer") is None:
                state["momentum_buffer"] = blank(weight)
                tape.obstruct("starts a momentum buffer")
            velocity = state["momentum_buffer"]._array
        work = weight.size * WORK_PER_WEIGHT
        tape.run_in_parts(updates.sgd, work, settings, weight, grad, velocity, fresh)

    def step_size(self, parameter: Tensor, index: int) -> StepSize:
        return StepSize(self._settings[index][-1:])
