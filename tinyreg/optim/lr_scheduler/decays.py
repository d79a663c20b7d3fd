"""Schedules that scale the rate as epochs pass.

Most work from the current rate and not from the initial one, so they combine with each other and
with edits by hand.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tinyreg._arguments import require_fraction, require_range
from tinyreg.optim.lr_scheduler.base import LRScheduler, function_state, per_group
from tinyreg.optim.optimizer import Optimizer, require_nonnegative

Factor = Callable[[int], float]


class LambdaLR(LRScheduler):
    """lr = initial lr · lr_lambda(epoch)."""

    def __init__(
        self, optimizer: Optimizer, lr_lambda: Factor | Sequence[Factor], last_epoch: int = -1
    ) -> None:
        self.lr_lambdas = per_group(optimizer, "lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        pairs = zip(self.base_lrs, self.lr_lambdas, strict=True)
        return [base * factor(self.last_epoch) for base, factor in pairs]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"lr_lambdas": list(map(function_state, self.lr_lambdas))}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for function, state in list(zip(self.lr_lambdas, state_dict["lr_lambdas"], strict=True)):
            if state:
                vars(function).update(state)
        super().load_state_dict(state_dict | {"lr_lambdas": self.lr_lambdas})


class MultiplicativeLR(LambdaLR):
    """lr ← lr · lr_lambda(epoch)."""

    def get_lr(self) -> list[float]:
        pairs = zip(self.optimizer.param_groups, self.lr_lambdas, strict=True)
        return [g["lr"] * (1 if self._is_initial else f(self.last_epoch)) for g, f in pairs]


class _Scaling(LRScheduler):
    def factor_at(self, epoch: int) -> float:
        """The rate at an epoch over the initial rate."""
        raise NotImplementedError

    def change_at(self, epoch: int) -> float:
        """The rate at an epoch over the rate just before it."""
        if self._is_initial or epoch == 0:
            return 1 if epoch else self.factor_at(0)
        before = self.factor_at(epoch - 1)
        return self.factor_at(epoch) / before if before else 1

    def get_lr(self) -> list[float]:
        change = self.change_at(self.last_epoch)
        return [group["lr"] * change for group in self.optimizer.param_groups]

    def _get_closed_form_lr(self) -> list[float]:
        return [base * self.factor_at(self.last_epoch) for base in self.base_lrs]


class StepLR(_Scaling):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        require_range(step_size, "step_size", above=0)
        require_nonnegative("gamma", gamma)
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def factor_at(self, epoch: int) -> float:
        return self.gamma ** (epoch // self.step_size)

    def change_at(self, epoch: int) -> float:
        return self.gamma if epoch and epoch % self.step_size == 0 else 1


class MultiStepLR(_Scaling):
    """Multiplies the rate by `gamma` at each milestone."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        require_nonnegative("gamma", gamma)
        self.milestones, self.gamma = Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def factor_at(self, epoch: int) -> float:
        return self.gamma ** sum(count for at, count in self.milestones.items() if at <= epoch)

    def change_at(self, epoch: int) -> float:
        return self.gamma ** self.milestones.get(epoch, 0)


class ExponentialLR(_Scaling):
    """Multiplies the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        require_nonnegative("gamma", gamma)
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def factor_at(self, epoch: int) -> float:
        return self.gamma**epoch

    def change_at(self, epoch: int) -> float:
        return 1 if self._is_initial else self.gamma


class ConstantLR(_Scaling):
    """Holds the rate at `factor` times its value for the first `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        require_fraction(factor, "factor")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def factor_at(self, epoch: int) -> float:
        return self.factor if epoch < self.total_iters else 1

    def change_at(self, epoch: int) -> float:
        if epoch == 0:
            return self.factor
        return 1 / self.factor if epoch == self.total_iters else 1


class LinearLR(_Scaling):
    """Moves the rate's factor from `start_factor` to `end_factor` in `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not (0 < start_factor <= 1 and 0 <= end_factor <= 1):
            raise ValueError(
                "start_factor must be in (0, 1] and end_factor in [0, 1], "
                f"not {start_factor} and {end_factor}"
            )
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def factor_at(self, epoch: int) -> float:
        done = _progress(epoch, self.total_iters)
        return self.start_factor * (1 - done) + self.end_factor * done


class PolynomialLR(_Scaling):
    """lr = initial lr · (1 − epoch / total_iters)^power, and 0 after that."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def factor_at(self, epoch: int) -> float:
        return (1 - _progress(epoch, self.total_iters)) ** self.power


def _progress(epoch: int, total: int) -> float:
    return epoch / total if epoch < total else 1 if total else 0


class CosineAnnealingLR(LRScheduler):
    """Lowers the rate to `eta_min` along half a cosine, in `T_max` epochs. Then it rises again."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        require_range(T_max, "T_max", above=0)
        require_nonnegative("eta_min", eta_min)
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        groups, floor, epoch = self.optimizer.param_groups, self.eta_min, self.last_epoch
        if self._is_initial:
            return [group["lr"] for group in groups]
        now, before = cosine_fall(epoch / self.T_max), cosine_fall((epoch - 1) / self.T_max)
        if before:
            return [floor + (group["lr"] - floor) * now / before for group in groups]
        # The last rate was the minimum, so the next cannot be found by scaling the distance to it.
        pairs = zip(groups, self.base_lrs, strict=True)
        return [group["lr"] + (base - floor) * now for group, base in pairs]

    def _get_closed_form_lr(self) -> list[float]:
        height = cosine_fall(self.last_epoch / self.T_max)
        return [self.eta_min + (base - self.eta_min) * height for base in self.base_lrs]


def cosine_fall(progress: float) -> float:
    """From 1 at 0 to 0 at 1."""
    return (1 + math.cos(math.pi * progress)) / 2
