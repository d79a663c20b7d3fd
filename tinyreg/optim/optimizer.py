"""`Optimizer`: parameter groups, state and hooks."""

from __future__ import annotations

import copy
import functools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from tinyreg import tape
from tinyreg._arguments import flag
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import Hook, wrap
from tinyreg.reach import is_ours
from tinyreg.replay import replayer_of, replayers
from tinyreg.replay import state as replay_state

Group = dict[str, Any]
Params = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[Group]

required: Any = object()  # a default that makes each group give its own value
_shared_pre_hooks: dict[int, Callable[..., Any]] = {}
HOOK_TABLES = ("_global_hooks", "_pre_hooks", "_post_hooks")


class StepSize(NamedTuple):
    """What a proximal step must know of an update. Each is one number, or one for each weight.

    size: how far a steady gradient of 1 moves a weight.
    reach: the furthest that a proximal step may move it, if there is a limit.
    """

    size: Any
    reach: Any = None


class Optimizer:
    """The base of every optimizer. Subclasses define `step`."""

    _pre_hooks: dict[int, Callable[..., Any]]
    _post_hooks: dict[int, Callable[..., Any]]
    _stepping: bool
    # Set by an attached recipe just before an update, to replay that with its own stages as one.
    _with_stages: Callable[..., Any] | None
    _global_hooks: dict[int, Callable[..., Any]]  # here, so that a replay's walk finds them
    _unread_in_steps: tuple[str, ...] = (
        *("_stepping", "defaults", "add_param_group", "state_dict", "load_state_dict"),
    )
    _transient: tuple[str, ...] = (*HOOK_TABLES, "_stepping", "_with_stages")  # not copied

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)  # wrappers of other optimizers often skip `__init__`
        self._pre_hooks, self._post_hooks, self._stepping = {}, {}, False
        self._global_hooks, self._with_stages = _shared_pre_hooks, None
        return self

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("an optimizer takes an iterable of tensors: put this one in a list")
        self.defaults = defaults
        self.state: dict[Any, Any] = defaultdict(dict)
        self.param_groups: list[Group] = []
        self._check_settings(defaults)
        groups = _listed(params)
        if not groups:
            raise ValueError(
                "the optimizer got an empty parameter list: call model.parameters() anew, and "
                "keep lists of layers in an nn.ModuleList"
            )
        for group in groups if isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "step" in vars(cls):
            cls.step = _with_hooks(cls.step)  # type: ignore[method-assign]

    def add_param_group(self, param_group: Group) -> None:
        """Add parameters, or pairs of a name and a parameter, with settings of their own."""
        if not isinstance(param_group, dict):
            raise TypeError(f"a parameter group is a dict, not a {type(param_group).__name__}")
        given = param_group["params"]
        entries = [given] if isinstance(given, Tensor) else _listed(given)
        names = [entry[0] for entry in entries if isinstance(entry, tuple)]
        parameters = [entry[1] if isinstance(entry, tuple) else entry for entry in entries]
        self._check_parameters(parameters)
        group = {**param_group, "params": parameters} | ({"param_names": names} if names else {})
        group |= {name: value for name, value in self.defaults.items() if name not in group}
        named = {"param_names" in g for g in (*self.param_groups, group) if g["params"]}
        if len(named) > 1 or 0 < len(names) < len(entries):
            raise ValueError("either all of an optimizer's parameters have names, or none")
        if missing := [name for name, value in group.items() if value is required]:
            raise ValueError(f"this parameter group must set {', '.join(missing)}")
        self._check_settings(group)
        param_group.update(group)  # a wrapper and the optimizer inside it share their groups
        self.param_groups.append(param_group)

    def _check_parameters(self, parameters: list[Any]) -> None:
        seen = set(map(id, _parameters(self.param_groups)))
        for parameter in parameters:
            if not isinstance(parameter, Tensor):
                kind = type(parameter).__name__
                raise TypeError(f"only tensors can be optimized, not a {kind}: pass .parameters()")
            if not (parameter.is_leaf or "_retains_grad" in vars(parameter)):
                raise ValueError(
                    f"cannot optimize a non-leaf tensor (of shape {tuple(parameter.shape)}): "
                    "make a leaf of it with .detach().requires_grad_()"
                )
            if id(parameter) in seen:
                raise ValueError(
                    f"a parameter of shape {tuple(parameter.shape)} is listed twice, so it would "
                    "be updated twice: list it once, in one group"
                )
            seen.add(id(parameter))

    def _check_settings(self, group: Group) -> None:
        """Raise if a group's settings make no sense."""
        for name in ("lr", "weight_decay"):
            require_nonnegative(name, group.get(name))

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters from their gradients."""
        raise NotImplementedError(f"{type(self).__name__} has no step method")

    def step_size(self, parameter: Tensor, index: int) -> StepSize:
        """Describe the last update of a parameter of group `index`, for proximal regularizers."""
        raise NotImplementedError(f"{type(self).__name__} does not report its step size")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the gradients."""
        set_to_none = set_to_none is True or flag(set_to_none, "set_to_none")
        for group in self.param_groups:
            for parameter in group["params"]:
                if set_to_none:
                    parameter._grad = None
                elif parameter._grad is not None:
                    parameter._grad.detach_().zero_()

    def register_step_pre_hook(self, hook: Callable[..., Any]) -> Hook:
        """Call `hook(optimizer, args, kwargs)` before each step."""
        return Hook(self._pre_hooks, hook)

    def register_step_post_hook(self, hook: Callable[..., Any]) -> Hook:
        """Call `hook(optimizer, args, kwargs)` after each step."""
        return Hook(self._post_hooks, hook)

    def state_dict(self) -> dict[str, Any]:
        """The groups and the live state, with a number in place of each parameter."""
        numbers = {id(p): number for number, p in enumerate(_parameters(self.param_groups))}
        return {
            "state": {numbers.get(id(key), key): state for key, state in self.state.items()},
            "param_groups": [
                {**group, "params": [numbers[id(p)] for p in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take a copy of a saved state, in each parameter's dtype. An error changes nothing."""
        saved = state_dict["param_groups"]
        ours, theirs = ([len(g["params"]) for g in groups] for groups in (self.param_groups, saved))
        if ours != theirs:
            raise ValueError(
                f"the saved groups hold {theirs} parameters and this optimizer's hold {ours}: "
                "build the optimizer as the saved one was built"
            )
        settings = [copy.deepcopy({k: v for k, v in g.items() if k != "params"}) for g in saved]
        for group in settings:
            self._check_settings(group)
        owners = dict(zip(_parameters(saved), _parameters(self.param_groups), strict=True))
        restored = {
            owners.get(key, key): self._restored_state(state, owners[key])
            if key in owners
            else state
            for key, state in state_dict["state"].items()
        }
        # In place, because wrappers and schedulers hold these dictionaries.
        self.state.clear()
        self.state.update(restored)
        for group, values in zip(self.param_groups, settings, strict=True):
            group.update(values)

    def _restored_state(self, state: dict[str, Any], parameter: Tensor) -> dict[str, Any]:
        """A copy of one parameter's saved state, fit for use."""
        return {
            name: _copied(value, None if name == "step" else parameter._array.dtype)
            for name, value in state.items()
        }

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in self._transient}

    def _reached(self) -> dict[str, Any]:
        """What `reach` finds here: no caches, but the user's hooks, the global ones too."""
        return Optimizer.__getstate__(self) | self._users_hooks()

    def _users_hooks(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name in HOOK_TABLES:
            if table := getattr(self, name):
                hooks = [hook for hook in list(table.values()) if not is_ours(hook)]
                found |= {f"{name[1:]}.{i}": hook for i, hook in enumerate(hooks)}
        return found

    def _refresh_settings(self) -> Hashable:
        """Update what a replay reads afresh. Steps compute alike while the result is equal."""
        return None

    def _read_afresh(self, value: Any) -> Iterable[str]:
        """The names in `value`, this optimizer or a part of it, that may change between replays."""
        return HOOK_TABLES if value is self else ()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def __repr__(self) -> str:
        groups = "".join(
            f"\nParameter Group {number}\n"
            + "".join(f"    {name}: {group[name]}\n" for name in sorted(group) if name != "params")
            for number, group in enumerate(self.param_groups)
        )
        return f"{type(self).__name__} ({groups})"


def register_optimizer_step_pre_hook(hook: Callable[..., Any]) -> Hook:
    """Call `hook(optimizer, args, kwargs)` before each step of every optimizer."""
    return Hook(_shared_pre_hooks, hook)


def require_nonnegative(name: str, value: Any) -> None:
    if isinstance(value, Real | Tensor) and not float(value) >= 0:
        raise ValueError(f"{name} must be zero or more, not {value}")


def _parameters(groups: Iterable[Group]) -> list[Any]:
    return [parameter for group in groups for parameter in group["params"]]


def _listed(params: Any) -> list[Any]:
    if isinstance(params, set | frozenset):
        raise TypeError("a set's order changes between runs: give the parameters as a list")
    return list(params)


def _copied(value: Any, dtype: np.dtype | None) -> Any:
    if isinstance(value, Tensor):
        array = value._array
        return lasting(array, dtype if dtype and array.dtype.kind == "f" else array.dtype)
    if type(value) in (list, tuple):
        return type(value)(_copied(item, dtype) for item in value)
    return copy.deepcopy(value)


def lasting(values: np.ndarray, dtype: np.dtype) -> Tensor:
    """A copy that outlives the step, so no tape may record its making."""
    array = tape.aligned_empty(values.shape, dtype)
    array[...] = values
    return wrap(array)


def _with_hooks(step: Callable[..., Any]) -> Callable[..., Any]:
    def update(self: Optimizer, args: Any, kwargs: Any) -> Any:
        if self._with_stages is not None:
            run, self._with_stages = self._with_stages, None
            return run(step, self._refresh_settings())
        if args or kwargs or not replay_state.outermost:
            return step(self, *args, **kwargs)
        replayer = replayers.get(id(self)) or replayer_of(self)
        kind = step, self._refresh_settings()
        return replayer.update(self, step, (self,), kind, None, self._read_afresh)

    @functools.wraps(step)
    def hooked(self: Optimizer, *args: Any, **kwargs: Any) -> Any:
        if tape.recorders:
            tape.uses_gradients()
        if self._stepping or not (self._pre_hooks or self._post_hooks or _shared_pre_hooks):
            return update(self, args, kwargs)
        if tape.recorders and (recorder := tape.recording()) and not recorder.whole_step:
            tape.prevent_replay("runs the hooks of an optimizer")
        self._stepping = True  # a subclass may call `super().step()`
        try:
            for hook in (*_shared_pre_hooks.values(), *self._pre_hooks.values()):
                args, kwargs = hook(self, args, kwargs) or (args, kwargs)
            result = update(self, args, kwargs)
            for hook in list(self._post_hooks.values()):
                hook(self, args, kwargs)
        finally:
            self._stepping = False
        return result

    return hooked
