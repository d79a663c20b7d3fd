"""Paths and file objects."""

import contextlib
import io
import os
import pickle
import secrets
import shutil
from collections.abc import Iterator
from typing import IO, Any

from tinyreg.serialization.container import Unreadable


class LoadError(RuntimeError, pickle.UnpicklingError):
    """A file cannot be loaded. PyTorch raises either of the bases, so scripts catch both."""


def write(file: Any, content: bytes) -> None:
    """Write to a file object, or replace the file at a path in one step."""
    if hasattr(file, "write"):
        left = content[file.write(content) or len(content) :]
        while left:  # an unbuffered file may take only a part
            left = left[file.write(left) :]
        file.flush()
        return
    path = os.path.realpath(file)  # replace a symbolic link's target, not the link
    if os.path.exists(file) and not (os.path.isfile(file) and os.access(file, os.W_OK)):
        # Pipes and devices are written directly. For a folder or a read-only file, this raises.
        with open(file, "wb") as stream:
            return write(stream, content)
    draft = os.path.join(os.path.dirname(path), f".tinyreg-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb") as stream:
            with contextlib.suppress(OSError):
                shutil.copymode(path, draft)
            write(stream, content)
            os.fsync(stream.fileno())  # or a power cut could leave the new name without its data
        os.replace(draft, path)
    except OSError as error:
        error.filename = os.fspath(file)
        raise
    finally:
        with contextlib.suppress(OSError):
            os.remove(draft)


def reading(file: Any) -> contextlib.AbstractContextManager[IO[bytes]]:
    """The stream for a path or a file object. Only one that is opened here is closed."""
    if isinstance(file, str | os.PathLike):
        return open(file, "rb")
    if isinstance(file, io.TextIOBase) or not hasattr(file, "read"):
        raise TypeError(
            f"load takes a path or a file opened with 'rb', not a {type(file).__name__}"
        )
    return contextlib.nullcontext(file)


@contextlib.contextmanager
def naming_errors(file: Any) -> Iterator[None]:
    """Turn whatever a file's contents cause into a LoadError that names the file."""
    try:
        yield
    except Unreadable as error:
        raise LoadError(f"cannot load {name_of(file)}: {error}") from None
    except (OSError, MemoryError):
        raise
    except Exception as error:
        # A KeyError holds its key, whose text could be huge.
        details = ", ".join(part for part in error.args if isinstance(part, str))
        reason = f"it is damaged ({type(error).__name__}: {details:.200})"
        raise LoadError(f"cannot load {name_of(file)}: {reason}") from error


def name_of(file: Any) -> str:
    if isinstance(file, str | os.PathLike):
        return os.fspath(file)
    return str(getattr(file, "name", f"this {type(file).__name__}"))
