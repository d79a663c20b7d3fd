"""The work behind `Module.state_dict` and `Module.load_state_dict`."""

from __future__ import annotations

import copy
from collections import OrderedDict, defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from tinyreg import tape
from tinyreg._arguments import flag
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import mark_edited, wrap
from tinyreg.nn.members import Buffers, Children, Parameters
from tinyreg.nn.parameter import Parameter, aligned_copy, is_lazy
from tinyreg.ops.matrix.sparse import SparseTensor

if TYPE_CHECKING:
    from tinyreg.nn.module import Module

EXTRA = "_extra_state"  # the key of what a module's own `get_extra_state` returns
_ASSIGN = "assign_to_params_buffers"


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


class _VersionProxy:
    """The version counter of a tensor in a state dict, which forwards to the parameter's counter.

    It remembers the last edit made through the state dict. If the parameter's version differs from
    that, something else, such as training, has changed the shared values since.
    """

    __slots__ = ("own_edit", "version")

    def __init__(self, version: Any) -> None:
        self.version, self.own_edit = version, version[0]

    def __getitem__(self, index: int) -> int:
        return self.version[index]

    def __setitem__(self, index: int, time: int) -> None:
        self.version[index] = self.own_edit = time


Entry = tuple[str, "Module", str, Any]  # a key, the module and attribute it stands for, its value


def _saved_tensors(module: Module) -> list[tuple[str, Tensor]]:
    """The attributes that make up a module's own part of the state."""
    pairs = Parameters.of(module)
    if persistent := module._buffer_names:
        pairs += [pair for pair in Buffers.of(module) if persistent[pair[0]]]
    return [pair for pair in pairs if pair[1] is not None]


def _saved_sparse(module: Module) -> list[tuple[str, SparseTensor]]:
    """The sparse buffers in the state. Each has two dense entries, so any file can hold it."""
    return [pair for pair in Buffers.sparse(module) if module._buffer_names[pair[0]]]


def save_own(module: Module, destination: Any, prefix: str, keep_vars: bool) -> None:
    """Add this module's own entries to a state. A subclass may override it."""
    for name, value in _saved_tensors(module):
        if not flag(keep_vars, "keep_vars"):
            value = wrap(value._array, None, _VersionProxy(value._version))  # type: ignore[arg-type]
        destination[prefix + name] = value
    for name, matrix in _saved_sparse(module):
        destination[f"{prefix}{name}.indices"] = matrix._indices()
        destination[f"{prefix}{name}.values"] = matrix._values()
    if hasattr(module, "get_extra_state"):
        destination[prefix + EXTRA] = module.get_extra_state()


def load_own(
    module: Module,
    state_dict: Mapping[str, Any],
    prefix: str,
    local_metadata: Mapping[str, Any],
    strict: bool,
    missing_keys: list[str],
    unexpected_keys: list[str],
    error_msgs: list[str],
) -> None:
    """Load this module's own entries, and add to the three lists. A subclass may override it."""
    keys = IncompatibleKeys(missing_keys, unexpected_keys) if strict else IncompatibleKeys([], [])
    _store(_match(module, state_dict, prefix, keys, error_msgs), local_metadata.get(_ASSIGN, False))


def load(root: Module, state: Mapping[str, Any], strict: bool, assign: bool) -> IncompatibleKeys:
    """Check all entries before writing any, so that a failed load changes nothing.

    The exception is a module that overrides `_load_from_state_dict`: it writes when it is reached.
    """
    if not isinstance(state, Mapping):
        raise TypeError(f"expected a dict from state_dict(), not {type(state).__name__}")
    keys = IncompatibleKeys([], [])
    faults: list[str] = []
    found: list[Entry] = []
    for module, prefix, part in _parts(root, "", dict(state)):
        if getattr(module._load_from_state_dict, "__func__", None) is load_own:
            found += _match(module, part, prefix, keys, faults)
        else:
            module._load_from_state_dict(part, prefix, {_ASSIGN: assign}, True, *keys, faults)
    for kind, names in zip(("Missing", "Unexpected"), keys, strict=True):
        if strict and names:
            faults.append(f"{kind} key(s) in state_dict: {names} (strict=False skips them)")
    if faults:
        heading = f"Error(s) in loading state_dict for {type(root).__name__}:"
        raise RuntimeError("\n\t".join([heading, *faults]))
    _store(found, assign)
    return keys


def _parts(module: Module, prefix: str, state: dict[str, Any]) -> Iterator[tuple[Module, str, Any]]:
    """Each module with its share of the state, which it may edit before its children see theirs."""
    yield module, prefix, state
    if children := [pair for pair in Children.of(module) if pair[1] is not None]:
        shares: dict[str, dict[str, Any]] = defaultdict(dict)
        for key, value in state.items():
            if key.startswith(prefix):
                shares[key[: key.find(".", len(prefix)) + 1]][key] = value
        for name, child in children:
            yield from _parts(child, f"{prefix}{name}.", shares[f"{prefix}{name}."])


def _match(
    module: Module, state: Mapping[str, Any], prefix: str, keys: IncompatibleKeys, faults: list[str]
) -> list[Entry]:
    """The module's own entries that can be loaded. The others are noted in `keys` and `faults`."""
    extra = [EXTRA] if hasattr(module, "get_extra_state") else []
    names = dict.fromkeys([name for name, _ in _saved_tensors(module)] + extra)
    children, found = Children(module), []
    for name in names:
        if (key := prefix + name) not in state:
            if name != "num_batches_tracked":  # scripts that average or filter states drop it
                keys.missing_keys.append(key)
        elif name != EXTRA and (fault := _fault(key, module, name, state[key])):
            faults.append(fault)
        else:
            found.append((key, module, name, state[key]))
    sparse_keys: list[str] = []
    for name, matrix in _saved_sparse(module):
        sparse_keys += (pair := [f"{prefix}{name}.indices", f"{prefix}{name}.values"])
        if missing := [key for key in pair if key not in state]:
            keys.missing_keys.extend(missing)
            continue
        try:
            found.append((pair[1], module, name, matrix._refilled(state[pair[0]], state[pair[1]])))
        except (RuntimeError, TypeError) as error:
            faults.append(f"{prefix}{name}: {error}")
    for key in state:
        name, dot, _ = key.removeprefix(prefix).partition(".")
        is_known = children.get(name) is not None if dot else name in names
        if key.startswith(prefix) and not is_known and key not in sparse_keys:
            keys.unexpected_keys.append(key)
    return found


def _store(found: list[Entry], assign: bool) -> None:
    tensors = [entry for entry in found if entry[2] != EXTRA]
    _refuse_aliased_state([(vars(module)[name], value) for _, module, name, value in tensors])
    for _, module, name, value in found:
        if name == EXTRA:  # first, since only this can still fail
            module.set_extra_state(value)
    for _, module, name, value in tensors:
        _write(module, name, value, assign)
        # A checkpoint treats loaded weights differently from randomly initialized ones.
        vars(module)["_loaded"] = True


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


def _refuse_aliased_state(pairs: list[tuple[Tensor, Any]]) -> None:
    """Raise if the state is the model's own memory, which has changed since `state_dict()`."""
    moved: dict[Tensor, bool] = {}
    for target, value in pairs:
        if isinstance(target, Parameter):
            if value._array is not target._array:
                return
            version = value._version
            unseen = type(version) is _VersionProxy and version.own_edit != version[0]
            moved[target] = unseen and moved.get(target, True)  # a tied weight has several entries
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
    elif type(value) is SparseTensor:
        vars(module)[name] = value
    elif value._array is not target._array:
        if value._array.shape != target._array.shape:
            target.data = aligned_copy(value._array, target._array.dtype)
        else:
            tape.assign(target._array, value._array)
            mark_edited(target)
        if is_lazy(target) and target._array.size:
            target.__class__ = Parameter
