"""`save` and `load`: nested state in a safetensors file. docs/saving.md describes the format."""

import json
import os
from typing import IO, Any

from tinyreg import tape
from tinyreg.ops.base.dtypes import check_device
from tinyreg.serialization import container, files, tree

__all__ = ["load", "save"]

VERSION = 1
_VERSION, _TREE, _CHECKSUM = "tinyreg.version", "tinyreg.tree", "tinyreg.crc32"

File = str | os.PathLike[str] | IO[bytes]


def save(
    obj: Any, f: File, *, pickle_protocol: int = 2, _use_new_zipfile_serialization: bool = True
) -> None:
    """Save tensors, arrays and plain Python values, nested in any way, to a path or a binary file.

    A file at a path is replaced in one step, so a failed save leaves the old one. The two options
    select among PyTorch's file formats, and have no effect here.
    """
    tape.prevent_replay("saves a file")
    if not (isinstance(f, str | os.PathLike) or hasattr(f, "write")):
        raise TypeError(f"save takes the value and then a path or a file, not a {type(f).__name__}")
    encoder = tree.Encoder()
    text = json.dumps(encoder.encode(obj), separators=(",", ":"), allow_nan=False)
    try:
        container.check_structure(text.encode())
    except container.Unreadable as error:
        raise ValueError(f"cannot save this value: {error}; keep bulk data in tensors") from None
    checksum = container.checksum(text, encoder.arrays)
    metadata = {"format": "pt", _VERSION: str(VERSION), _TREE: text, _CHECKSUM: checksum}
    files.write(f, container.pack(encoder.arrays, metadata))


def load(
    f: File, map_location: Any = None, *, weights_only: bool | None = None, mmap: bool | None = None
) -> Any:
    """Read what `save` wrote, or any other safetensors file as a dict of tensors.

    No code from the file runs, whatever `weights_only` says. Tensors arrive in memory on the CPU.
    """
    tape.prevent_replay("loads a file")
    if not (callable(map_location) or isinstance(map_location, dict)):
        check_device(map_location)
    with files.reading(f) as stream:
        try:
            return _read(stream)
        except container.Unreadable as error:
            raise RuntimeError(f"cannot load {files.name_of(f)}: {error}") from None
        except (ValueError, TypeError, LookupError, AttributeError, RuntimeError) as error:
            reason = f"it is damaged ({error!r:.200})"
            raise RuntimeError(f"cannot load {files.name_of(f)}: {reason}") from error


def _read(stream: IO[bytes]) -> Any:
    arrays, metadata = container.unpack(stream)
    # A file with any of these keys is treated as ours. If one key is damaged, loading then fails
    # instead of taking it for a plain safetensors file.
    if not metadata.keys() & {_VERSION, _TREE, _CHECKSUM}:
        return {name: tree.as_tensor(array) for name, array in arrays.items()}
    if metadata[_VERSION] != str(VERSION):
        raise container.Unreadable(
            f"it has format version {metadata[_VERSION][:20]}, and this release reads up to "
            f"{VERSION}: upgrade tinyreg"
        )
    if metadata[_CHECKSUM] != container.checksum(metadata[_TREE], arrays):
        raise container.Unreadable("it is damaged (its contents do not match its checksum)")
    return tree.Decoder(arrays).decode(container.parse(metadata[_TREE].encode()))
