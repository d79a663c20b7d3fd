"""Stochastic gradient descent."""

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.kernels.training import optimizers
from tinyreg.optim.fused import WORK_PER_WEIGHT, FusedOptimizer, State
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
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(locals())

    def _check_settings(self, group: Group) -> None:
        super()._check_settings(group)
        if group.get("nesterov") and (group["dampening"] or not group["momentum"]):
            raise ValueError(
                "nesterov=True needs a momentum above 0 and no dampening, "
                f"not {group['momentum']} and {group['dampening']}"
            )

    def _settings_of(self, group: Group) -> tuple[float, ...]:
        lr, momentum, dampening = group["lr"], group["momentum"], group["dampening"]
        steady = lr * (1 - dampening) / (1 - momentum) if 0 < momentum < 1 else lr
        return momentum, dampening, group["nesterov"], float(steady)

    def _state_names(self, group: Group) -> tuple[str | None, ...]:
        return ("momentum_buffer" if group["momentum"] else None,)

    def _update_one(
        self, weight: np.ndarray, grad: np.ndarray, state: State, group: Group, settings: np.ndarray
    ) -> None:
        velocity, fresh = None, 0
        if group["momentum"]:
            if state.get("momentum_buffer") is None:
                tape.prevent_replay("starts a momentum buffer")
                self._start_state(weight, state, group)
                fresh = 1
            velocity = state["momentum_buffer"]._array
        work = weight.size * WORK_PER_WEIGHT
        tape.in_parts(optimizers.sgd, work)(settings, weight, grad, velocity, fresh)

    def step_size(self, parameter: Tensor, index: int) -> StepSize:
        return StepSize(self._settings[index][-1:])


class ASGD(FusedOptimizer):
    """SGD at a falling rate. `state[p]["ax"]` is the mean weight since step `t0` (Polyak, 1992)."""

    _kernel = optimizers.asgd
    _scalar_state = ("step", "eta", "mu")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        super().__init__(locals())

    def _settings_of(self, group: Group) -> tuple[float, ...]:
        return group["lambd"], group["alpha"], group["t0"]

    def _state_names(self, group: Group) -> tuple[str | None, ...]:
        return "step", "eta", "mu", "ax"

    def _initial_values(self, group: Group) -> dict[str, float]:
        return {"eta": group["lr"], "mu": 1}
