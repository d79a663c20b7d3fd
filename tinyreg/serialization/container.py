"""Named arrays in safetensors' layout: a header's length, the header in JSON, then the data."""

import json
import zlib
from typing import IO, Any

import numpy as np

MAX_HEADER_BYTES = 32 << 20
MAX_BRACKETS = 2_000_000  # lists and objects in JSON, each of which takes far more memory than text
MAX_DEPTH = 100  # of the containers in a saved value

CODES = {
    np.dtype(f"<{kind}{size}"): f"{kind.upper()}{8 * size}"
    for kind, sizes in {"f": (2, 4, 8), "i": (1, 2, 4, 8), "u": (1, 2, 4, 8)}.items()
    for size in sizes
} | {np.dtype(bool): "BOOL"}
_DTYPES = {code: dtype for dtype, code in CODES.items()}


class Unreadable(ValueError):
    """Why a file cannot be loaded."""


def checksum(text: str, arrays: dict[str, np.ndarray]) -> str:
    """A CRC-32 of the text and of each array's name, dtype, shape and bytes."""
    crc = zlib.crc32(text.encode())
    for name, array in sorted(arrays.items()):
        label = "\0".join(["", name, CODES[array.dtype], ",".join(map(str, array.shape)), ""])
        crc = zlib.crc32(array.reshape(-1).data, zlib.crc32(label.encode(), crc))
    return f"{crc:08x}"


def pack(arrays: dict[str, np.ndarray], metadata: dict[str, str]) -> bytes:
    """A file's bytes. The arrays must be C-contiguous: safetensors scrambles others silently."""
    import safetensors.numpy

    size = sum(map(len, metadata.values()))
    if size <= MAX_HEADER_BYTES:
        content = safetensors.numpy.save(arrays, metadata)
        if (size := int.from_bytes(content[:8], "little")) <= MAX_HEADER_BYTES:
            return content
    raise ValueError(
        f"the strings, numbers and names in this value take {size:,} bytes, over the limit of "
        f"{MAX_HEADER_BYTES:,}: keep bulk data in a few tensors or arrays"
    )


def unpack(stream: IO[bytes], start: bytes) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """The arrays and the metadata of a file, whose first nine bytes have been read."""
    import safetensors

    size = int.from_bytes(start[:8], "little")
    if start[8:] != b"{":
        raise Unreadable("it is damaged, or is neither a safetensors file nor PyTorch's")
    if size > MAX_HEADER_BYTES:
        raise Unreadable(f"its header of {size:,} bytes is over the limit of {MAX_HEADER_BYTES:,}")
    start += read_exactly(stream, size - 1)
    header = parse(start[8:])
    metadata = header.pop("__metadata__", None) or {}
    length = max((entry["data_offsets"][1] for entry in header.values()), default=0)
    content = read_exactly(stream, length, start)
    if stream.read(1):
        raise Unreadable("it is damaged (it goes on after its data)")
    try:
        entries = dict(safetensors.deserialize(content))
    except safetensors.SafetensorError as error:
        raise Unreadable(f"it is damaged ({error!s:.200})") from None
    return {name: _as_array(**entries[name]) for name in header}, metadata


def parse(text: bytes) -> Any:
    check_structure(text)
    return json.loads(text.decode())


def check_structure(text: bytes) -> None:
    """Refuse JSON that would exhaust the parser's stack or memory, without parsing it."""
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, bytes({*range(256)} - {*b'"[]{}'})), np.uint8)
    quotes = marks == ord('"')
    brackets = marks[~(np.logical_xor.accumulate(quotes) | quotes)]
    if len(brackets) > 2 * MAX_BRACKETS:
        raise too_many()
    steps = np.where((brackets == ord("[")) | (brackets == ord("{")), np.int8(1), np.int8(-1))
    # Each level of a saved value is two levels of JSON: a tagged object and a list.
    if steps.cumsum(dtype=np.int32).max(initial=0) > 2 * MAX_DEPTH + 3:
        raise too_deep()


def too_many() -> Unreadable:
    return Unreadable(f"its number of containers is over the limit of {MAX_BRACKETS:,}")


def over_limit(reason: Unreadable) -> ValueError:
    return ValueError(f"cannot save this value: {reason}; keep bulk data in tensors")


def too_deep_to_save() -> ValueError:
    return ValueError(f"cannot save a value that holds itself or nests over {MAX_DEPTH} deep")


def too_deep() -> Unreadable:
    return Unreadable(f"its nesting is over the limit of {MAX_DEPTH} levels")


def read_exactly(stream: IO[bytes], count: int, before: bytes = b"") -> bytes:
    """Read `count` bytes in pieces, so that a damaged count cannot allocate huge memory."""
    pieces = [before]
    while count > 0:
        pieces.append(stream.read(min(count, 1 << 24)))
        if not pieces[-1]:
            raise Unreadable("it is empty, cut short or damaged")
        count -= len(pieces[-1])
    return b"".join(pieces)


def widen_bfloat16(bits: np.ndarray) -> np.ndarray:
    """A bfloat16 is the upper half of a float32."""
    return (bits.astype(np.uint32) << 16).view(np.float32)


def _as_array(dtype: str, shape: list[int], data: Any) -> np.ndarray:
    if dtype == "BF16":
        return widen_bfloat16(np.frombuffer(data, "<u2")).reshape(shape)
    if dtype not in _DTYPES:
        raise Unreadable(f"it holds {dtype} values, which tinyreg lacks: convert them to float32")
    return np.require(np.frombuffer(data, _DTYPES[dtype]).reshape(shape), requirements=["A", "W"])
