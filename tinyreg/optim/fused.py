"""The base of the built-in optimizers, each of which updates a parameter in one kernel."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import numpy as np

from tinyreg import tape
from tinyreg._arguments import flag
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import tick
from tinyreg.autograd.modes import enable_grad
from tinyreg.jit.compiler import Kernel
from tinyreg.ops.base import dtypes
from tinyreg.optim.optimizer import Group, Optimizer, lasting, require_nonnegative
from tinyreg.reach.kinds import LEAVES

# Set high, so that a weight's update is split between threads whenever its product is. Each thread
# then finds its part in its own cache.
WORK_PER_WEIGHT = 48

State = dict[str, Any]

_FLAGS = (
    *("amsgrad", "capturable", "centered", "decoupled_weight_decay", "differentiable"),
    *("foreach", "fused", "maximize", "nesterov"),
)


class FusedOptimizer(Optimizer):
    """A subclass names its kernel, that kernel's settings and the state that it keeps.

    `foreach`, `fused` and `capturable` choose among PyTorch's implementations of one rule, so they
    change nothing here.
    """

    _kernel: ClassVar[Kernel]
    _scalar_state: ClassVar[tuple[str, ...]] = ("step",)  # one number per parameter, not per weight
    _settings: tuple[np.ndarray, ...] = ()
    _known: list[tuple[float, ...]] | None = None
    _seen: tuple[list[Group] | None, Any] = None, None  # what `_refresh_settings` last found
    _transient = (*Optimizer._transient, "_settings", "_known", "_seen")
    _unread_in_steps = (*Optimizer._unread_in_steps, "_known", "_seen")

    def __init__(self, arguments: dict[str, Any], /, **fixed: Any) -> None:
        """Take the `locals()` of a subclass's constructor, whose arguments are its defaults."""
        defaults = {k: v for k, v in arguments.items() if k not in ("self", "params", "__class__")}
        # Not `checks_flags`: its wrapper would hide the arguments from libraries that read a
        # constructor's `__code__` to decide which settings to pass on.
        defaults |= {k: flag(v, k) for k, v in defaults.items() if k in _FLAGS and v is not None}
        super().__init__(arguments["params"], defaults | fixed)

    def _settings_of(self, group: Group) -> tuple[float, ...]:
        """The numbers that the kernel reads after lr, weight_decay and maximize."""
        raise NotImplementedError

    def _state_names(self, group: Group) -> tuple[str | None, ...]:
        """The names of the state that the kernel takes, with None for any that is not in use."""
        raise NotImplementedError

    def _initial_values(self, group: Group) -> dict[str, float]:
        """The first value of any state that does not start at 0."""
        return {}

    def _start_state(self, weight: np.ndarray, state: State, group: Group) -> None:
        """Create the state that a parameter lacks."""
        starts = self._initial_values(group)
        for name in filter(None, self._state_names(group)):
            if state.get(name) is None:
                shape, kind = weight.shape, weight.dtype
                if name in self._scalar_state:
                    shape, kind = (), dtypes.to_numpy(None)
                state[name] = lasting(np.full(shape, starts.get(name, 0), kind), kind)

    def _update_one(
        self, weight: np.ndarray, grad: np.ndarray, state: State, group: Group, settings: np.ndarray
    ) -> None:
        """Update one parameter."""
        try:
            arrays = [name and state[name]._array for name in self._state_names(group)]
        except KeyError:
            self._start_state(weight, state, group)
            return self._update_one(weight, grad, state, group, settings)
        tape.run(type(self)._kernel, settings, weight, grad, *arrays)

    def _refresh_settings(self) -> Any:
        """The state that each group's kernel takes decides what a step computes."""
        groups, variant = self._seen
        try:
            changed = groups != self.param_groups
        except (RuntimeError, ValueError):  # a tensor or an array took another's place
            changed = True
        if changed:
            self._current_settings()
            variant = tuple(map(self._state_names, self.param_groups))
            values = (v for group in self.param_groups for k, v in group.items() if k != "params")
            # A list or a tensor could be edited in place, and a copy would not show that.
            fixed = all(map(_is_immutable, values))
            self._seen = list(map(dict.copy, self.param_groups)) if fixed else None, variant
        return variant

    def _read_afresh(self, value: Any) -> Iterable[str]:
        if type(value) is dict and any(value is group for group in self.param_groups):
            return value.keys() - {"params"}
        return super()._read_afresh(value)

    def _current_settings(self) -> tuple[np.ndarray, ...]:
        """Each group's settings, always in the same array."""
        current = [
            (
                float(group["lr"]),
                group.get("weight_decay", 0),
                group["maximize"],
                *self._settings_of(group),
            )
            for group in self.param_groups
        ]
        if current != self._known:
            if tape.recorders:
                tape.prevent_replay("changes the optimizer's settings")
            for index, values in enumerate(current):
                if not (values[0] >= 0 and values[1] >= 0):
                    self._check_settings(self.param_groups[index])
                if index == len(self._settings):
                    self._settings += (np.empty(len(values)),)
                self._settings[index][:] = values
            self._known, self._seen = current, (None, None)
        return self._settings

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters that have gradients. `closure` computes those and the loss."""
        loss = None if closure is None else enable_grad()(closure)()
        update, states, now = self._update_one, self.state, tick()
        for group, settings in zip(self.param_groups, self._current_settings()):  # noqa: B905
            for parameter in group["params"]:
                if (grad := parameter._grad) is not None:
                    update(parameter._array, grad._array, states[parameter], group, settings)
                    parameter._version[0] = now
        return loss

    def _check_settings(self, group: Group) -> None:
        for name, default in self.defaults.items():
            if name not in group and not isinstance(default, bool | None):
                raise ValueError(f"this state has no {name}: {type(self).__name__} did not save it")
            if isinstance(default, bool):
                flag(group.get(name), name)
            if isinstance(group.get(name), str) or (name == "lr" and group[name] is None):
                raise TypeError(f"{name} must be a number, not {group[name]!r}")
            require_nonnegative(name, group.get(name))
        betas = group["betas"] if "betas" in self.defaults else (0, 0)
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"betas must be two numbers from 0 to below 1, not {betas}")
        if group.get("differentiable"):
            raise NotImplementedError(
                "differentiable=True is not supported: write the update with tensor operations "
                "on the results of autograd.grad(..., create_graph=True)"
            )

    def _restored_state(self, state: State, parameter: Tensor) -> State:
        state = super()._restored_state(state, parameter)
        for name, value in state.items():
            if name in self._scalar_state and not isinstance(value, Tensor):
                state[name] = lasting(np.array(value), dtypes.to_numpy(None))
            elif isinstance(value, Tensor):
                shape = () if name in self._scalar_state else parameter._array.shape
                if value._array.shape != shape:
                    raise ValueError(
                        f"the saved {name} has shape {value._array.shape} and not {shape}: "
                        "this state belongs to another model or another order of parameters"
                    )
        return state


def _is_immutable(value: Any) -> bool:
    return all(map(_is_immutable, value)) if type(value) is tuple else isinstance(value, LEAVES)
