"""The other optimizers that give each weight a rate of its own."""

from tinyreg import tape
from tinyreg._arguments import require_fraction
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.kernels.training import adaptive_optimizers
from tinyreg.optim.fused import FusedOptimizer, State
from tinyreg.optim.optimizer import Group, Params, StepSize


class _Adaptive(FusedOptimizer):
    def _gain(self, state: State, *settings: Tensor) -> Tensor:
        """How far a steady gradient of 1 moves each weight, in learning rates."""
        raise NotImplementedError

    def step_size(self, parameter: Tensor, index: int) -> StepSize:
        values, state, weight = self._settings[index], self.state[parameter], parameter.detach()
        # Views of the settings and not numbers, so that a replay follows a schedule.
        lr, decay, maximize, *settings = (wrap(values[i, ...]) for i in range(len(values)))
        size = lr * self._gain(state, *settings)
        pull = (1 - 2 * maximize) * parameter.grad.detach() + decay * weight
        arrays = size._array, ((size * pull).abs() + lr)._array
        return StepSize(*(tape.copy(array, weight._array.dtype).reshape(-1) for array in arrays))


class RMSprop(_Adaptive):
    """w ← w − lr·g / (√v + eps), for a running mean v of g² (Tieleman and Hinton, 2012)."""

    _kernel = adaptive_optimizers.rmsprop

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(locals())

    def _settings_of(self, group: Group) -> tuple[float, ...]:
        return group["alpha"], group["eps"], group["momentum"]

    def _state_names(self, group: Group) -> tuple[str | None, ...]:
        velocity = "momentum_buffer" if group["momentum"] else None
        return "step", "square_avg", velocity, "grad_avg" if group["centered"] else None

    def _gain(self, state: State, *settings: Tensor) -> Tensor:
        _, eps, momentum = settings
        spread = state["square_avg"] - state.get("grad_avg", 0) ** 2
        return 1 / ((spread.sqrt() + eps) * (1 - momentum))


class Adagrad(_Adaptive):
    """w ← w − lr·g / (√s + eps), for the sum s of every g² so far (Duchi et al., 2011)."""

    _kernel = adaptive_optimizers.adagrad

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(locals())

    def _settings_of(self, group: Group) -> tuple[float, ...]:
        return group["lr_decay"], group["eps"]

    def _state_names(self, group: Group) -> tuple[str | None, ...]:
        return "step", "sum"

    def _initial_values(self, group: Group) -> dict[str, float]:
        return {"sum": group["initial_accumulator_value"]}

    def _gain(self, state: State, *settings: Tensor) -> Tensor:
        lr_decay, eps = settings
        return 1 / ((state["sum"].sqrt() + eps) * (1 + (state["step"] - 1) * lr_decay))


class Adadelta(_Adaptive):
    """Scales g by the root mean square of past moves over that of past g (Zeiler, 2012)."""

    _kernel = adaptive_optimizers.adadelta

    def __init__(
        self,
        params: Params,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(locals())

    def _check_settings(self, group: Group) -> None:
        super()._check_settings(group)
        require_fraction(group["rho"], "rho")

    def _settings_of(self, group: Group) -> tuple[float, ...]:
        return group["rho"], group["eps"]

    def _state_names(self, group: Group) -> tuple[str | None, ...]:
        return "step", "square_avg", "acc_delta"

    def _gain(self, state: State, *settings: Tensor) -> Tensor:
        _, eps = settings
        return ((state["acc_delta"] + eps) / (state["square_avg"] + eps)).sqrt()


class Adamax(_Adaptive):
    """Adam with a decaying maximum of |g| in place of √v̂ (Kingma and Ba, 2015)."""

    _kernel = adaptive_optimizers.adamax

    def __init__(
        self,
        params: Params,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(locals())

    def _settings_of(self, group: Group) -> tuple[float, ...]:
        return *group["betas"], group["eps"]

    def _state_names(self, group: Group) -> tuple[str | None, ...]:
        return "step", "exp_avg", "exp_inf"

    def _gain(self, state: State, *settings: Tensor) -> Tensor:
        return 1 / state["exp_inf"]


class Rprop(FusedOptimizer):
    """w ← w − s·sign(g), where s grows while g keeps its sign (Riedmiller and Braun, 1993).

    It suits full batches. Each s starts at `lr`, which has no effect after that.
    """

    _kernel = adaptive_optimizers.rprop

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(locals())

    def _check_settings(self, group: Group) -> None:
        super()._check_settings(group)
        if not 0 < group["etas"][0] < 1 < group["etas"][1]:
            raise ValueError(f"etas must be above 0 and on either side of 1, not {group['etas']}")

    def _settings_of(self, group: Group) -> tuple[float, ...]:
        (shrink, grow), (least, most) = group["etas"], group["step_sizes"]
        return shrink, grow, least, most

    def _state_names(self, group: Group) -> tuple[str | None, ...]:
        return "step", "prev", "step_size"

    def _initial_values(self, group: Group) -> dict[str, float]:
        return {"step_size": group["lr"]}
