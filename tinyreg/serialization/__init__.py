"""`save` and `load`, in safetensors' format and in PyTorch's. See docs/saving.md."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from typing import IO, Any

from tinyreg import tape
from tinyreg.ops.base.dtypes import check_device
from tinyreg.serialization import container, files, native, pytorch

__all__ = ["load", "save"]

PYTORCH_EXTENSIONS = {
    *("pt", "pth", "ckpt", "chkpt", "checkpoint", "bin", "tar", "pkl", "pickle"),
    *("torch", "pytorch", "th", "t7", "model", "weights"),
}

File = str | os.PathLike[str] | IO[bytes]


def save(
    obj: Any, f: File, *, pickle_protocol: int = 2, _use_new_zipfile_serialization: bool = True
) -> None:
    """Save tensors, plain values or whole modules, nested in any way, to a path or a binary file.

    A name such as `model.pt` gets PyTorch's format, and `model.safetensors` gets that one. Any
    other gets safetensors if that can hold the value. A file at a path is replaced in one step, so
    a failed save leaves the old one. The two options have no effect.
    """
    tape.prevent_replay("saves a file")
    if not (isinstance(f, str | os.PathLike) or hasattr(f, "write")):
        raise TypeError(f"save takes the value and then a path or a file, not a {type(f).__name__}")
    files.write(f, _pack(obj, os.path.basename(files.name_of(f)).lower().split(".")[1:]))


def _pack(value: Any, extensions: list[str]) -> bytes:
    from tinyreg.serialization.pytorch import archive

    # The last known extension decides, so a draft such as `model.pt.tmp` can be renamed later.
    known = [name for name in extensions if name in PYTORCH_EXTENSIONS or name == "safetensors"]
    if known:
        return native.pack(value) if known[-1] == "safetensors" else archive.pack(value)
    with contextlib.suppress(TypeError):
        return native.pack(value)
    return archive.pack(value)


def load(
    f: File,
    map_location: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    encoding: str | None = None,
) -> Any:
    """Read what `save` or `torch.save` wrote, or any safetensors file as a dict of tensors.

    No code from the file runs unless `weights_only` is False, which a whole module needs. Tensors
    arrive in memory on the CPU.
    """
    tape.prevent_replay("loads a file")
    if not (callable(map_location) or isinstance(map_location, dict)):
        check_device(map_location)
    with files.reading(f) as stream, files.naming_errors(f):
        start = container.read_exactly(stream, 9)
        if pytorch.recognizes(start):
            from tinyreg.serialization.pytorch import archive

            return archive.unpack(start + stream.read(), runs_code=weights_only is False)
        return native.unpack(stream, start)


def add_safe_globals(safe_globals: Iterable[Any]) -> None:
    """Let `load` use these classes and functions by default. Each may be a pair with its name."""
    for entry in safe_globals:
        value, name = entry if isinstance(entry, tuple) else (entry, None)
        pytorch.safe_names[name or f"{value.__module__}.{value.__qualname__}"] = value


@contextlib.contextmanager
def safe_globals(safe_globals: Iterable[Any]) -> Iterator[None]:
    """`add_safe_globals` for the length of a `with` block."""
    before = pytorch.safe_names.copy()
    add_safe_globals(safe_globals)
    try:
        yield
    finally:
        pytorch.safe_names.clear()
        pytorch.safe_names.update(before)
