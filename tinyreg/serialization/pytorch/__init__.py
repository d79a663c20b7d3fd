"""PyTorch's files: a pickle of the value, and the tensors' memory beside it.

The files of this package are imported on first use, to keep `import tinyreg` fast.
"""

from typing import Any

ZIP = b"PK\x03\x04"
_PICKLES = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")

safe_names: dict[str, Any] = {}  # the classes and functions that the user has allowed


def recognizes(start: bytes) -> bool:
    """Whether a file's first nine bytes are PyTorch's. In safetensors, the ninth is a brace."""
    return start.startswith((ZIP, *_PICKLES)) and start[8:] != b"{"
