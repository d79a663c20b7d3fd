"""Schedules in which the rate also rises. They are usually stepped after each batch."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from tinyreg._arguments import checks_flags, require_choice, require_count, require_fraction
from tinyreg.optim.lr_scheduler.base import LRScheduler, function_state, per_group
from tinyreg.optim.lr_scheduler.decays import cosine_fall
from tinyreg.optim.optimizer import Group, Optimizer

PerGroup = float | Sequence[float]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Cosine decays of T_0, T_0·T_mult, … epochs (Loshchilov and Hutter, 2017)."""

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        T_0, T_mult = require_count(T_0, "T_0"), require_count(T_mult, "T_mult")
        self.T_0, self.T_i, self.T_mult, self.eta_min = T_0, T_0, T_mult, eta_min
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        height = cosine_fall(self.T_cur / self.T_i)
        return [self.eta_min + (base - self.eta_min) * height for base in self.base_lrs]

    def step(self, epoch: Any = None) -> None:
        """Set the rates for the next epoch, or for the given one, which may have a fraction."""
        if epoch is None:
            self.T_cur = self.T_cur + 1 if self.last_epoch >= 0 else 0
        elif epoch < 0:
            raise ValueError(f"the epoch must be zero or more, not {epoch}")
        else:
            self.T_cur, self.T_i = epoch % self.T_0 if self.T_mult == 1 else epoch, self.T_0
        while self.T_cur >= self.T_i:
            self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        super().step(None if epoch is None else math.floor(epoch))


class OneCycleLR(LRScheduler):
    """One rise to `max_lr` and one long fall, with momentum opposite (Smith and Topin, 2019)."""

    @checks_flags
    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.85,
        max_momentum: PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        counts: Any = (epochs, steps_per_epoch) if total_steps is None else (total_steps,)
        if not all(hasattr(count, "__index__") and count > 0 for count in counts):
            raise ValueError(
                f"give total_steps, or epochs and steps_per_epoch, as integers from 1, not {counts}"
            )
        require_fraction(pct_start, "pct_start")
        self.anneal_strategy = require_choice(anneal_strategy, "anneal_strategy", ("cos", "linear"))
        self.total_steps, self.cycle_momentum = math.prod(counts), cycle_momentum
        peaks, rise = per_group(optimizer, "max_lr", max_lr), pct_start * self.total_steps - 1
        # Each corner of the schedule: its step, and the groups' keys for its rate and momentum.
        self._corners = [
            (0, "initial_lr", "max_momentum"),
            (rise, "max_lr", "base_momentum"),
            *([(2 * rise, "initial_lr", "max_momentum")] if three_phase else []),
            (self.total_steps - 1, "min_lr", "max_momentum"),
        ]
        if cycle_momentum:
            _store_momenta(optimizer, base_momentum, max_momentum, last_epoch)
        if last_epoch == -1:
            for group, peak in zip(optimizer.param_groups, peaks, strict=True):
                first = peak / div_factor
                group.update(initial_lr=first, max_lr=peak, min_lr=first / final_div_factor)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        step, corners, phase = self.last_epoch, self._corners, 1
        if step > self.total_steps:
            raise ValueError(
                f"OneCycleLR was stepped {step} times, but total_steps is {self.total_steps}"
            )
        while step > corners[phase][0] and phase + 1 < len(corners):
            phase += 1
        start, from_lr, from_momentum = corners[phase - 1]
        end, to_lr, to_momentum = corners[phase]
        progress = (step - start) / (end - start) if end != start else 1
        left = cosine_fall(progress) if self.anneal_strategy == "cos" else 1 - progress
        rates = []
        for group in self.optimizer.param_groups:
            rates.append(group[to_lr] + (group[from_lr] - group[to_lr]) * left)
            if self.cycle_momentum:
                target = group[to_momentum]
                _set_momentum(group, target + (group[from_momentum] - target) * left)
        return rates


class CyclicLR(LRScheduler):
    """Triangles between `base_lr` and `max_lr`, with momentum opposite (Smith, 2017)."""

    @checks_flags
    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: PerGroup,
        max_lr: PerGroup,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.8,
        max_momentum: PerGroup = 0.9,
        last_epoch: int = -1,
    ) -> None:
        if scale_fn is None:
            require_choice(mode, "mode", ("triangular", "triangular2", "exp_range"))
        self.scale_mode = require_choice(scale_mode, "scale_mode", ("cycle", "iterations"))
        self.mode, self.gamma, self._scale_fn = mode, gamma, scale_fn
        self.total_size = step_size_up + (
            step_size_up if step_size_down is None else step_size_down
        )
        self.step_ratio, self.cycle_momentum = step_size_up / self.total_size, cycle_momentum
        bases = per_group(optimizer, "base_lr", base_lr)
        self.max_lrs = per_group(optimizer, "max_lr", max_lr)
        if cycle_momentum:
            _store_momenta(optimizer, base_momentum, max_momentum, last_epoch)
        if last_epoch == -1:
            for group, base in zip(optimizer.param_groups, bases, strict=True):
                group["lr"] = base
        super().__init__(optimizer, last_epoch)
        self.base_lrs = bases

    def _amplitude(self, cycle: float) -> float:
        if self._scale_fn is not None:
            return self._scale_fn(cycle + 1 if self.scale_mode == "cycle" else self.last_epoch)
        if self.mode == "exp_range":
            return self.gamma**self.last_epoch
        return 0.5**cycle if self.mode == "triangular2" else 1

    def get_lr(self) -> list[float]:
        cycle, place = divmod(self.last_epoch / self.total_size, 1)
        peak = self.step_ratio
        height = place / peak if place < peak else (1 - place) / (1 - peak)
        height *= self._amplitude(int(cycle))
        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            top = group["max_momentum"]
            _set_momentum(group, top - (top - group["base_momentum"]) * height)
        pairs = zip(self.base_lrs, self.max_lrs, strict=True)
        return [low + (high - low) * height for low, high in pairs]

    def state_dict(self) -> dict[str, Any]:
        state = function_state(self._scale_fn)  # PyTorch reads it under the second name
        return super().state_dict() | {"_scale_fn": state, "_scale_fn_custom": state}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state := state_dict.get("_scale_fn"):
            vars(self._scale_fn).update(state)
        super().load_state_dict(state_dict | {"_scale_fn": self._scale_fn})


def _store_momenta(optimizer: Optimizer, base: PerGroup, top: PerGroup, last_epoch: int) -> None:
    lows = per_group(optimizer, "base_momentum", base)
    highs = per_group(optimizer, "max_momentum", top)
    if not {"momentum", "betas"} & optimizer.defaults.keys():
        raise ValueError(f"{type(optimizer).__name__} has no momentum: pass cycle_momentum=False")
    for group, low, high in zip(optimizer.param_groups, lows, highs, strict=True):
        if last_epoch == -1 or "max_momentum" not in group:
            group.update(max_momentum=high, base_momentum=low)


def _set_momentum(group: Group, momentum: float) -> None:
    if "betas" in group:
        group["betas"] = (momentum, *group["betas"][1:])
    else:
        group["momentum"] = momentum
