"""The functions of `safetensors.torch`, for tinyreg's tensors. The runner gives it that name."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import read
from tinyreg.ops.base.dtypes import Device, check_device, require_tensor
from tinyreg.serialization import File, container, files, tree

__all__ = ["load", "load_file", "load_model", "save", "save_file", "save_model"]

Metadata = dict[str, str] | None


def save(tensors: Mapping[str, Tensor], metadata: Metadata = None) -> bytes:
    """The bytes of a safetensors file that holds these tensors and nothing of tinyreg's own."""
    arrays = {name: np.asarray(read(require_tensor(x)), order="C") for name, x in tensors.items()}
    return container.pack(arrays, metadata or {})


def save_file(tensors: Mapping[str, Tensor], filename: File, metadata: Metadata = None) -> None:
    """Write a flat dict of tensors, replacing the file in one step."""
    tape.prevent_replay("saves a file")
    files.write(filename, save(tensors, metadata))


def load(data: bytes) -> dict[str, Tensor]:
    """The tensors in the bytes of a safetensors file."""
    return load_file(io.BytesIO(data))


def load_file(filename: File, device: Device = "cpu") -> dict[str, Tensor]:
    """The tensors that a safetensors file stores, whatever its metadata says."""
    tape.prevent_replay("loads a file")
    check_device(device)
    with files.reading(filename) as stream, files.naming_errors(filename):
        arrays, _ = container.unpack(stream, container.read_exactly(stream, 9))
        return {name: tree.as_tensor(array) for name, array in arrays.items()}


def save_model(
    model: Any, filename: File, metadata: Metadata = None, force_contiguous: bool = True
) -> None:
    """Write a model's state with one name for each tied weight. The metadata lists the others."""
    state = model.state_dict()
    dropped = {name: kept for kept, *others in _tied_names(state) for name in others}
    stored = {name: tensor for name, tensor in state.items() if name not in dropped}
    save_file(stored, filename, dropped | (metadata or {}))


def load_model(
    model: Any, filename: File, strict: bool = True, device: Device = "cpu"
) -> tuple[list[str], list[str]]:
    """Load a state that has any name of each tied weight. Return the missing and surplus keys."""
    state = load_file(filename, device)
    for names in _tied_names(model.state_dict()):
        if stored := [state[name] for name in names if name in state]:
            state = dict.fromkeys(names, stored[0]) | state
    missing, unexpected = model.load_state_dict(state, strict=strict)
    return missing, unexpected


def _tied_names(state: Mapping[str, Tensor]) -> list[list[str]]:
    """The names of each tensor, in alphabetical order."""
    groups: dict[Any, list[str]] = {}
    for name in sorted(state):
        if (array := read(require_tensor(state[name]))).size:
            groups.setdefault(tree.memory_of(array), []).append(name)
    return list(groups.values())
