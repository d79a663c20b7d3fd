"""Taking a module's state out, and putting it back."""

from __future__ import annotations

import copy
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import mark_edited, wrap
from tinyreg.nn.members import Buffers, Parameters, dotted, walk
from tinyreg.nn.parameter import Parameter, aligned_copy, is_lazy

if TYPE_CHECKING:
    from tinyreg.nn.module import Module

EXTRA = "_extra_state"  # the key of what a module's own `get_extra_state` returns


class StateDict(OrderedDict[str, Any]):
    """A module's tensors by name. They share the module's memory."""

    def copy(self) -> StateDict:
        """A snapshot, which further training leaves alone."""
        return StateDict(
            (key, value.detach().clone() if isinstance(value, Tensor) else copy.deepcopy(value))
            for key, value in self.items()
        )

    __copy__ = copy


class IncompatibleKeys(NamedTuple):
    """What `load_state_dict(strict=False)` passed over."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not any(self):
            return "<All keys matched successfully>"
        return f"_IncompatibleKeys(missing_keys={self[0]}, unexpected_keys={self[1]})"


class _Witness:
    """Stands in for a parameter's version, and tells edits through a state dict from others."""

    def __init__(self, version: Any) -> None:
        self.version, self.own_edit = version, version[0]

    def __getitem__(self, index: int) -> int:
        return self.version[index]

    def __setitem__(self, index: int, time: int) -> None:
        self.version[index] = self.own_edit = time


def _entries(root: Module) -> Iterator[tuple[str, Module, str]]:
    """Each key of the state, with the module and the attribute that it stands for."""
    for path, module in walk(root, "", set(), once=False):
        pairs = Parameters(module).pairs()
        if saved := module._buffer_names:
            pairs += [pair for pair in Buffers(module).pairs() if saved[pair[0]]]
        for name, tensor in pairs:
            if tensor is not None:
                yield dotted(path, name), module, name
        if hasattr(module, "get_extra_state"):
            yield dotted(path, EXTRA), module, EXTRA


def collect(root: Module, destination: Any, prefix: str, keep_vars: bool) -> StateDict:
    state = StateDict() if destination is None else destination
    for key, module, name in _entries(root):
        value = module.get_extra_state() if name == EXTRA else vars(module)[name]
        if name != EXTRA and not keep_vars:
            value = wrap(value._array, None, _Witness(value._version))  # type: ignore[arg-type]
        state[prefix + key] = value
    return state


def load(root: Module, state: Mapping[str, Any], strict: bool, assign: bool) -> IncompatibleKeys:
    if not isinstance(state, Mapping):
        raise TypeError(f"expected a dict from state_dict(), not {type(state).__name__}")
    places = {key: (module, name) for key, module, name in _entries(root)}
    keys = IncompatibleKeys(
        [key for key in places if key not in state], [key for key in state if key not in places]
    )
    found = [(key, *place, state[key]) for key, place in places.items() if key in state]
    tensors = [entry for entry in found if entry[2] != EXTRA]
    faults = [fault for entry in tensors if (fault := _fault(*entry))]
    for kind, names in zip(("Missing", "Unexpected"), keys, strict=True):
        if strict and names:
            faults.append(f"{kind} key(s) in state_dict: {names} (strict=False skips them)")
    if faults:
        heading = f"Error(s) in loading state_dict for {type(root).__name__}, which is unchanged:"
        raise RuntimeError("\n\t".join([heading, *faults]))
    _refuse_if_live([(vars(module)[name], value) for _, module, name, value in tensors])
    for _, module, name, value in found:
        if name == EXTRA:  # first, since only this can still fail
            module.set_extra_state(value)
    for _, module, name, value in tensors:
        _write(module, name, value, assign)
    return keys


def _fault(key: str, module: Module, name: str, value: Any) -> str | None:
    target = vars(module)[name]
    if not isinstance(value, Tensor):
        return f"{key} must be a Tensor, not {type(value).__name__}: use tinyreg.tensor()"
    if value._array.shape != target._array.shape and not _awaits_shape(module, target):
        shapes = f"{tuple(value.shape)} in the state, {tuple(target.shape)} in the model"
        return f"size mismatch for {key}: {shapes}"
    if not target._array.flags.writeable and value._array is not target._array:
        return f"{key} is read-only or expanded memory in the model: clone() it there"
    return None


def _awaits_shape(module: Module, tensor: Tensor) -> bool:
    return hasattr(module, "_lazy_arguments") and not tensor._array.size


def _refuse_if_live(pairs: list[tuple[Tensor, Any]]) -> None:
    """Raise if the parameters would be loaded onto themselves, having moved on meanwhile."""
    moved: dict[Tensor, bool] = {}
    for target, value in pairs:
        if isinstance(target, Parameter):
            if value._array is not target._array:
                return
            version = value._version
            unseen = type(version) is _Witness and version.own_edit != version[0]
            moved[target] = unseen and moved.get(target, True)  # a tied one has several entries
    if any(moved.values()):
        raise RuntimeError(
            "this state_dict() shares the model's memory and has followed it through training, so "
            "nothing would be restored: take the snapshot with model.state_dict().copy()"
        )


def _write(module: Module, name: str, value: Tensor, assign: bool) -> None:
    target = vars(module)[name]
    if assign:
        trained = isinstance(target, Parameter)
        vars(module)[name] = Parameter(value, target.requires_grad) if trained else value
    elif value._array is not target._array:
        if value._array.shape != target._array.shape:
            target.data = aligned_copy(value._array, target._array.dtype)
        else:
            tape.assign(target._array, value._array)
            mark_edited(target)
        if is_lazy(target) and target._array.size:
            target.__class__ = Parameter
