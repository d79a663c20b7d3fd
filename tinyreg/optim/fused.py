"""The base of the built-in optimizers, each of which updates a parameter in one kernel."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import tick, wrap
from tinyreg.autograd.modes import enable_grad
from tinyreg.optim.optimizer import Group, Optimizer, Params

WORK_PER_WEIGHT = 16  # an update moves memory for as long as this many multiply-adds take


class FusedOptimizer(Optimizer):
    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        self._settings: list[np.ndarray] = []
        self._known: list[tuple[float, ...]] = []
        super().__init__(params, defaults)

    def settings_of(self, group: Group) -> tuple[float, ...]:
        """A group's numbers in the order that the kernel reads them, the learning rate first."""
        raise NotImplementedError

    def update(
        self,
        weight: np.ndarray,
        grad: np.ndarray,
        state: dict[str, Any],
        group: Group,
        settings: np.ndarray,
    ) -> None:
        """Update one parameter. State that is missing starts here, from `blank`."""
        raise NotImplementedError

    def refresh(self) -> list[np.ndarray]:
        """Bring each group's array of settings up to date. Tapes read these same arrays."""
        current = [*map(self.settings_of, self.param_groups)]
        if current != self._known:
            self._settings += [np.empty(len(values)) for values in current[len(self._settings) :]]
            for array, values in zip(self._settings, current, strict=False):
                array[:] = values
            self._known = current
        return self._settings

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. `closure` computes them and returns the loss."""
        loss = None if closure is None else enable_grad()(closure)()
        update, states, now = self.update, self.state, tick()
        for group, settings in zip(self.param_groups, self.refresh()):  # noqa: B905
            for parameter in group["params"]:
                if (grad := parameter._grad) is not None:
                    update(parameter._array, grad._array, states[parameter], group, settings)
                    parameter._version[0] = now
        return loss


def blank(like: np.ndarray) -> Tensor:
    """Zeros that outlive the step, so no tape may record their making."""
    array = tape.aligned_empty(like.shape, like.dtype)
    array.fill(0)
    return wrap(array)
