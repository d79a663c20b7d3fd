"""The two layouts of PyTorch's files: a zip archive, and the older run of pickles and data."""

import contextlib
import io
import pickle
import struct
import zipfile
from typing import Any

import numpy as np

from tinyreg.serialization import container
from tinyreg.serialization.container import Unreadable
from tinyreg.serialization.pytorch import ZIP
from tinyreg.serialization.pytorch.object_reader import ObjectReader
from tinyreg.serialization.pytorch.plain_reader import PlainReader
from tinyreg.serialization.pytorch.tensors import Tensors
from tinyreg.serialization.pytorch.values import NeedsCode
from tinyreg.serialization.pytorch.writer import NotPlain, Stored, Writer

_OLDER_FORMAT = 0x1950A86A20F9469CFC6C  # the first value in such a file
_ALIGNMENT = 64  # of each record, for readers that map the file into memory

# The value again, with subclasses as their bases, so that it also loads without running code.
_PLAIN = "tinyreg/plain.pkl"


def pack(value: Any) -> bytes:
    storages: dict[Any, Stored] = {}
    try:
        records: dict[str, Any] = _pickles(value, storages)
    except RecursionError:
        raise container.too_deep_to_save() from None
    records |= {"byteorder": b"little", "version": b"3\n"}
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:

        def add(name: str, data: Any) -> None:
            entry = zipfile.ZipInfo(f"archive/{name}")
            # The data follows a header of 30 bytes, the name, and an extra field's header of 4.
            padding = -(stream.tell() + 34 + len(entry.filename)) % _ALIGNMENT
            entry.extra = struct.pack("<2sH", b"FB", padding) + bytes(padding)
            archive.writestr(entry, data)

        for name, data in records.items():
            add(name, data)
        for stored in storages.values():
            array = np.ascontiguousarray(stored.array, stored.array.dtype.newbyteorder("<"))
            add(f"data/{stored.key}", array.reshape(-1).view(np.uint8).data)
    return stream.getvalue()


def _pickles(value: Any, storages: dict[Any, Stored]) -> dict[str, bytes]:
    try:
        plain = (writer := Writer(storages, plain=True)).dumps(value)
        size = sum(stored.array.nbytes for stored in storages.values())
        PlainReader(io.BytesIO(plain), Tensors(size)).load()
    except (NotPlain, NeedsCode):
        return {"data.pkl": Writer(storages, plain=False).dumps(value)}
    except Unreadable as error:
        raise container.over_limit(error) from None
    if writer.simplified:
        # This fails for a subclass that is local to a function, for example.
        with contextlib.suppress(pickle.PicklingError, AttributeError, TypeError):
            return {"data.pkl": Writer(storages, plain=False).dumps(value), _PLAIN: plain}
    return {"data.pkl": plain}


def unpack(content: bytes, runs_code: bool) -> Any:
    reader = ObjectReader if runs_code else PlainReader
    if not content.startswith(ZIP):
        return _unpack_older(content, reader)
    records = _records(content)
    order = {b"little": "<", b"big": ">"}[records.get("byteorder", b"little")]
    tensors = Tensors(len(content), lambda key, new: new.fill(records.pop(f"data/{key}"), order))
    del content
    name = _PLAIN if _PLAIN in records and not runs_code else "data.pkl"
    return reader(io.BytesIO(records[name]), tensors).load()


def _records(content: bytes) -> dict[str, bytes]:
    """Every file in the archive, checked against its CRC, by its name within the top folder."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        entries = {entry.filename.partition("/")[2]: entry for entry in archive.infolist()}
        if "constants.pkl" in entries:
            raise Unreadable("it is a TorchScript program: under PyTorch, save its state_dict()")
        if "data.pkl" not in entries:
            raise Unreadable("it is damaged, or is a zip archive that torch.save did not write")
        if any(entry.compress_type != zipfile.ZIP_STORED for entry in entries.values()):
            raise Unreadable("it is damaged or compressed, and torch.save never compresses")
        if sum(max(e.file_size, e.compress_size) for e in entries.values()) > len(content):
            raise Unreadable("it is cut short or damaged (its records are larger than it)")
        return {name: archive.read(entry) for name, entry in entries.items()}


def _unpack_older(content: bytes, reader: type[ObjectReader | PlainReader]) -> Any:
    stream, tensors = io.BytesIO(content), Tensors(len(content))
    if _OLDER_FORMAT.to_bytes(10, "little") not in content[:24]:
        raise Unreadable("it is damaged, or is a pickle that torch.save did not write")
    for _ in ("format", "version", "system"):
        PlainReader(stream, tensors).load()
    value = reader(stream, tensors).load()
    keys = PlainReader(stream, tensors).load()
    if sorted(keys) != sorted(tensors.storages):
        raise Unreadable("it is damaged (its storages are not those of its tensors)")
    for storage in map(tensors.storages.__getitem__, keys):
        if stream.read(8) != storage.array.size.to_bytes(8, "little"):
            raise Unreadable("it is cut short or damaged (a storage has the wrong size)")
        storage.fill(stream.read(storage.nbytes))
    return value
