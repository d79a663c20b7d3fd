"""tinyreg's own format: nested state in a safetensors file. docs/saving.md describes it."""

import json
from typing import IO, Any

from tinyreg.serialization import container, tree

VERSION = 1
_VERSION, _TREE, _CHECKSUM = "tinyreg.version", "tinyreg.tree", "tinyreg.crc32"


def pack(value: Any) -> bytes:
    encoder = tree.Encoder()
    text = json.dumps(encoder.encode(value), separators=(",", ":"), allow_nan=False)
    try:
        container.check_structure(text.encode())
    except container.Unreadable as error:
        raise container.over_limit(error) from None
    checksum = container.checksum(text, encoder.arrays)
    metadata = {"format": "pt", _VERSION: str(VERSION), _TREE: text, _CHECKSUM: checksum}
    return container.pack(encoder.arrays, metadata)


def unpack(stream: IO[bytes], start: bytes) -> Any:
    arrays, metadata = container.unpack(stream, start)
    # A file with any of these keys is treated as ours. If one key is damaged, loading then fails
    # instead of taking it for a plain safetensors file.
    if not metadata.keys() & {_VERSION, _TREE, _CHECKSUM}:
        tensors = {name: tree.as_tensor(array) for name, array in arrays.items()}
        # `save_model` stores a tied weight once, and maps its other names to that one.
        return tensors | {
            name: tensors[kept].detach()
            for name, kept in metadata.items()
            if kept in tensors and name not in tensors and name != "format"
        }
    if metadata[_VERSION] != str(VERSION):
        raise container.Unreadable(
            f"it has format version {metadata[_VERSION][:20]}, and this release reads up to "
            f"{VERSION}: upgrade tinyreg"
        )
    if metadata[_CHECKSUM] != container.checksum(metadata[_TREE], arrays):
        raise container.Unreadable("it is damaged (its contents do not match its checksum)")
    return tree.Decoder(arrays).decode(container.parse(metadata[_TREE].encode()))
