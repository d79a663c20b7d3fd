"""Adam and the variants that keep its two moments."""

from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.kernels.training import optimizers
from tinyreg.optim.fused import WORK_PER_WEIGHT, FusedOptimizer, State
from tinyreg.optim.optimizer import Group, Params, StepSize


class _Moments(FusedOptimizer):
    _rectified = False

    def _settings_of(self, group: Group) -> tuple[float, ...]:
        first, second = group["betas"]
        return first, second, group["eps"], group["decoupled_weight_decay"], self._rectified

    def _state_names(self, group: Group) -> tuple[str | None, ...]:
        return "step", "exp_avg", "exp_avg_sq", "max_exp_avg_sq" if group.get("amsgrad") else None

    def _update_one(
        self, weight: np.ndarray, grad: np.ndarray, state: State, group: Group, settings: np.ndarray
    ) -> None:
        try:
            step = state["step"]._array[None]  # Numba is slow to recognize a 0-d array
            mean, square = state["exp_avg"]._array, state["exp_avg_sq"]._array
            peak = state["max_exp_avg_sq"]._array if group.get("amsgrad") else None
        except KeyError:
            self._start_state(weight, state, group)
            return self._update_one(weight, grad, state, group, settings)
        update = tape.in_parts(optimizers.adam, weight.size * WORK_PER_WEIGHT)
        if update(settings, weight, grad, step, mean, square, peak):
            tape.assign(step, tape.apply(np.add, step, 1))

    def step_size(self, parameter: Tensor, index: int) -> StepSize:
        state, weight = self.state[parameter], parameter._array
        square = state.get("max_exp_avg_sq", state["exp_avg_sq"])
        size, reach = (tape.empty((weight.size,), weight.dtype) for _ in range(2))
        moments = state["step"]._array[None], state["exp_avg"]._array, square._array
        tape.run(optimizers.adam_step_size, self._settings[index], *moments, size, reach)
        return StepSize(size, reach)


class Adam(_Moments):
    """w ← w − lr·m̂ / (√v̂ + eps), for running means m and v of g and g² (Kingma and Ba, 2015).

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
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(locals())


class AdamW(Adam):
    """Adam with true decay, w ← (1 − lr·weight_decay)·w (Loshchilov and Hutter, 2019)."""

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
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        FusedOptimizer.__init__(self, locals(), decoupled_weight_decay=True)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take a copy of a saved state. The decay stays decoupled even if Adam saved it."""
        super().load_state_dict(state_dict)
        for group in self.param_groups:
            group["decoupled_weight_decay"] = True


class RAdam(_Moments):
    """Adam with a rate that grows as v becomes reliable, in place of warm-up (Liu et al., 2020)."""

    _rectified = True

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(locals())


class NAdam(_Moments):
    """Adam with Nesterov's momentum (Dozat, 2016)."""

    _kernel = optimizers.nadam
    _scalar_state = ("step", "mu_product")
    _update_one = FusedOptimizer._update_one

    def __init__(
        self,
        params: Params,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(locals())

    def _settings_of(self, group: Group) -> tuple[float, ...]:
        return *super()._settings_of(group), group["momentum_decay"]

    def _state_names(self, group: Group) -> tuple[str | None, ...]:
        return "step", "mu_product", "exp_avg", "exp_avg_sq"

    def _initial_values(self, group: Group) -> dict[str, float]:
        return {"mu_product": 1}


class SparseAdam(FusedOptimizer):
    """Adam for embeddings: a row whose gradient is 0 keeps its weights and its moments."""

    _kernel = optimizers.sparse_adam

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        maximize: bool = False,
    ) -> None:
        super().__init__(locals())

    def _settings_of(self, group: Group) -> tuple[float, ...]:
        return *group["betas"], group["eps"], False  # no decay to decouple

    def _state_names(self, group: Group) -> tuple[str | None, ...]:
        return "step", "exp_avg", "exp_avg_sq"

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.load_state_dict(self.state_dict())  # pickles of 0.1.0 count steps in a Python number
